from itertools import product

import numpy as np
import pytest

from tests.physics.ucm.finite.plain import margin, output
from ucmdist.physics.ucm.finite.medians import noisy_margins, wiring, workspace
from ucmdist.physics.ucm.finite.networks import LARGEST_NETWORK, median_network


def middle_after_network(values):
    for low, high in median_network(len(values)):
        values[[low, high]] = np.sort(values[[low, high]], axis=0)
    return values[len(values) // 2]


@pytest.mark.parametrize("size", range(1, LARGEST_NETWORK + 1, 2))
def test_the_network_finds_the_median_of_every_binary_input_and_so_of_every_input(size):
    values = np.array(list(product([0, 1], repeat=size))).T
    np.testing.assert_array_equal(middle_after_network(values.copy()), np.median(values, axis=0))


@pytest.mark.parametrize("size", [*range(1, 20, 2), 33, 101, 1099])
@pytest.mark.parametrize("distinct", [1, 2, 3, 10, 1000])
def test_a_vote_of_any_size_finds_the_median_despite_ties(size, distinct):
    rng, draws = np.random.default_rng(size), 256
    values = rng.normal(size=distinct) * 10.0 ** rng.integers(-12, 3, distinct)
    pool = rng.choice(values, 9000).astype("f4")
    offsets = rng.integers(8000, size=size, dtype=np.uint16)
    work, steps = workspace([size], draws), np.array([1, 0], "f4")
    noisy_margins(np.zeros(size, "f4"), pool, offsets, steps, wiring((size,)), work)
    fields = pool[offsets + np.arange(draws)[:, None]]
    np.testing.assert_array_equal(work.field[0], np.median(fields, axis=1))
    np.testing.assert_array_equal(work.field[0], fields[range(draws), work.pivot[0]])


@pytest.mark.parametrize("branching", [(1,), (7,), (5, 3), (3, 1, 5), (1, 3, 3, 3), (3, 17)])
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
