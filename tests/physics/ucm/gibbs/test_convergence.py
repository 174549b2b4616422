import math

import numpy as np
import pytest
from scipy.signal import lfilter

from ucmdist.physics.ucm.gibbs.convergence import r_hat_and_ess


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_an_autoregressive_series_has_its_known_effective_size(memory):
    series = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(4, 200_000)))
    r_hat, ess = r_hat_and_ess(series)
    assert r_hat == pytest.approx(1, abs=0.002)
    assert ess == pytest.approx(series.size * (1 - memory) / (1 + memory), rel=0.1)


def test_chains_that_mix_well_in_different_states_count_as_a_few_samples():
    r_hat, ess = r_hat_and_ess(np.random.default_rng(0).normal([[0], [0], [1], [1]], 1, (4, 4000)))
    assert r_hat == pytest.approx(math.sqrt(1 + 1 / 3), rel=0.02)
    assert ess < 10


def test_chains_that_have_not_moved_say_nothing():
    assert np.isnan(r_hat_and_ess(np.ones((4, 16)))).all()
