import numpy as np
import pytest

from ucmdist.physics.ucm.gibbs.measure import pooled


@pytest.mark.parametrize("slow", [0, 1])
def test_the_error_covers_a_mode_that_is_slower_than_the_run(slow):
    snapshots, trials = 32, 4000
    rng = np.random.default_rng(0)
    frozen_in_each_chain = slow * rng.normal(size=(2, trials))
    _, error = pooled(rng.normal(size=(snapshots, 2, 2, trials)) + frozen_in_each_chain)
    exact = np.sqrt(1 / (4 * snapshots) + slow**2 / 2)
    assert 0.97 * exact < np.sqrt(np.mean(error**2)) < 1.45 * exact
