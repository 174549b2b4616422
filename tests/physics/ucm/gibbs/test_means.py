"""Means of `ucm.gibbs` must not repeat the theory by which its runs are chosen."""

import csv
import json

import numpy as np
import pytest

from tests.figures.sweeps import made_up
from tests.tools import ROOT
from ucmdist import InputError

SMALL = {"L": 1, "branching": 3, "N": 16}

with (ROOT / "tests/reference/ucm_small.csv").open() as table:
    TEMPERED = {float(row["alpha_hat"]): row for row in csv.DictReader(table)}


def agreeing_runs(samples, **axes):
    """Runs that all pass for equilibrated, as planted chains can."""
    values = {"eps_g": 0.2, "eps_g_error": 0.001, "equilibrated": 1}
    ds = made_up(values, "ucm.gibbs", **axes, sample=np.arange(samples))
    ds = ds.assign_coords({name: value for name, value in SMALL.items() if name not in axes})
    return ds.assign_attrs(layout=json.dumps({"coordinates": list(ds.coords)}))


@pytest.mark.parametrize("samples", [1, 32])
def test_near_a_transition_there_is_no_mean_even_if_every_run_agrees(samples):
    ds = agreeing_runs(samples, N=[16, 1024], alpha_hat=[1.0, *TEMPERED, 10.0])
    given = ds.ucm.mean().eps_g.notnull()
    assert given.sel(N=16).values.tolist() == [True, False, False, False, False, True]
    assert given.sel(N=1024, alpha_hat=[1, 3, 5, 10]).all()
    assert ds.ucm.mean(min_share=0).eps_g.notnull().all()
    assert "too near a transition" in ds.ucm.plot("eps_g").get_suptitle().replace("\n", " ")


def test_one_instance_has_no_error_of_the_mean():
    assert agreeing_runs(1, alpha_hat=[1.0]).ucm.mean().eps_g_error.isnull()


def test_a_coordinate_that_decides_must_stay():
    with pytest.raises(InputError, match="coordinate alpha_hat"):
        agreeing_runs(2, alpha_hat=[3.5]).sel(alpha_hat=3.5, drop=True).ucm.mean()


def test_teachers_that_have_no_transition_or_do_not_exist():
    ds = agreeing_runs(2, branching=[1, 4, 99], alpha_hat=[0.0, 3.5])
    assert ds.ucm.mean().eps_g.notnull().all()


@pytest.mark.slow
def test_runs_above_the_transition_pass_and_yet_are_biased(run):
    ds = run({"model": "ucm.gibbs", "samples": 48, "parameters": SMALL | {"alpha_hat": 5}})
    anyway, exact = ds.ucm.mean(min_share=0), TEMPERED[5]
    error = np.hypot(anyway.eps_g_error, float(exact["eps_g_sem"]))
    assert anyway.equilibrated > 0.85
    assert anyway.eps_g < float(exact["eps_g"]) - 2 * error
    assert ds.ucm.mean().eps_g.isnull()
