import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from ucmdist.physics.hopfield import lanes


@numba.njit
def exercise(wide, narrow):
    block = lanes.load(wide, (1, 3)) * lanes.load(narrow, (0,)) - 7 + lanes.like(wide, 2)
    lanes.store(wide, (0, 1), lanes.minimum(block, 100))
    return lanes.lane_sum(block), lanes.sign_bits(block), lanes.count_ones(lanes.sign_bits(block))


@pytest.mark.parametrize(("wide", "narrow"), [(np.int32, np.int8), (np.int64, np.int16)])
def test_blocks_compute_as_numpy_does(wide, narrow):
    rng = np.random.default_rng(0)
    table, factors = rng.integers(-999, 999, (2, 70), wide), rng.integers(-99, 99, 64, narrow)
    block, expected = table[1, 3:67] * factors - 5, table.copy()
    expected[0, 1:65] = np.minimum(block, 100)
    negative = np.flatnonzero(block < 0).tolist()
    assert exercise(table, factors) == (block.sum(), sum(1 << n for n in negative), len(negative))
    np.testing.assert_array_equal(table, expected)


@pytest.mark.slow
def test_a_cpu_without_extensions_gives_the_pinned_results(tmp_path):
    root = Path(__file__).parents[3]
    generic = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "UCMDIST_CACHE": str(tmp_path),
    }
    tests = ["tests/physics/test_conformance.py", "-k", "hopfield and version"]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests]
    subprocess.run(command, cwd=root, env=os.environ | generic, check=True)
