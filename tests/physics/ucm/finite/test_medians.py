from itertools import product

import numpy as np
import pytest

from tests.physics.ucm.finite.plain import output
from ucmdist.physics.ucm.finite.medians import (
    margin,
    median_network,
    noisy_margins,
    wiring,
    workspace,
)


def middle_after_network(values):
    for low, high in median_network(len(values)):
        values[[low, high]] = np.sort(values[[low, high]], axis=0)
    return values[len(values) // 2]


@pytest.mark.parametrize("size", range(1, 16, 2))
def test_the_network_finds_the_median_of_every_binary_input_and_so_of_every_input(size):
    values = np.array(list(product([0, 1], repeat=size))).T
    np.testing.assert_array_equal(middle_after_network(values.copy()), np.median(values, axis=0))


@pytest.mark.parametrize("size", [17, 31, 33, 63, 101, 257])
def test_wide_networks_find_the_median(size):
    values = np.random.default_rng(size).normal(size=(size, 200))
    np.testing.assert_array_equal(middle_after_network(values.copy()), np.median(values, axis=0))


@pytest.mark.parametrize("branching", [(1,), (7,), (5, 3), (3, 1, 5), (1, 3, 3, 3)])
def test_the_margin_is_the_pivots_field_and_has_the_sign_of_the_output(branching):
    rng, sizes, draws = np.random.default_rng(0), np.cumprod([1, *branching]), 64
    known, pool, steps = (rng.normal(size=n).astype("f4") for n in (sizes[-1], 999, len(sizes)))
    offsets = rng.integers(900, size=sizes[-1], dtype=np.uint16)
    white = pool[offsets + np.arange(draws)[:, None]].astype(float)
    fields = known + sum(
        step * white.reshape(draws, -1, size).sum(-1).repeat(size, axis=1)
        for step, size in zip(steps, sizes, strict=True)
    )
    work = workspace(branching, draws)
    noisy_margins(known, pool, offsets, steps, wiring(branching), work)
    np.testing.assert_allclose(work.field[0], margin(fields, branching), atol=1e-4)
    np.testing.assert_allclose(work.field[0], fields[range(draws), work.pivot[0]], atol=1e-4)
    np.testing.assert_array_equal(np.sign(work.field[0]), output(fields, branching))
