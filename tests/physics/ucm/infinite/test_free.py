"""The free student's choice among the roots of its equations."""

import math

import numpy as np
import pytest
from scipy.optimize import fsolve

from tests.physics.ucm.infinite.teachers import point, solved, state, transition
from ucmdist.physics.ucm.infinite.free import continuation, equations
from ucmdist.physics.ucm.infinite.models import curve

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*reflected list")


def solution_at(teacher, xi, guess):
    """The other unknowns and the load at that ξ, by SciPy's solver."""

    def residuals(shifted):  # The shift keeps fsolve's relative steps sensible near zero.
        return equations.residuals(teacher, np.append(shifted - 9, xi))

    shifted = fsolve(lambda each: residuals(each)[:-1], guess + 9, xtol=1e-10)
    return shifted - 9, math.exp(residuals(shifted)[-1])


@pytest.mark.parametrize(("zeta", "level"), [([1e3, 0], 1), ([50, 900, 0, 4], 2), ([1e3] * 6, 5)])
def test_the_branch_is_the_one_that_grows_out_of_the_matched_one(zeta, level):
    found = transition(zeta, level, student="free")
    xi = math.log(found["q_c"] / (1 + found["t_c"] - found["q_c"]))
    unknowns = np.zeros(len(zeta) - level + 2)
    for part in np.geomspace(1e-6, 1, 120):
        unknowns, load = solution_at(equations.describe(part * np.array(zeta), level), xi, unknowns)
    assert load == pytest.approx(found["alpha_hat_c"], rel=1e-9)


@pytest.mark.parametrize(("zeta", "level"), [([4.0, 2], 1), ([1e3, 0, 30, 1], 3)])
def test_the_spinodal_is_where_the_load_is_least(zeta, level):
    teacher = equations.describe(np.array(zeta), level)
    start = min(continuation.trace(teacher, 0.0), key=lambda node: node.state.load).unknowns
    before, at, after = (
        solution_at(teacher, start[-1] + h, start[:-1])[1] for h in (-5e-4, 0, 5e-4)
    )
    vertex = 5e-4 * (before - after) / (2 * (before - 2 * at + after))
    assert min(before, after) > at and abs(vertex) < 1e-7
    found = transition(zeta, level, student="free")
    assert found["alpha_hat_s"] == pytest.approx(at, rel=1e-11)
    assert found["q_s"] == equations.state_of(teacher, start).q


def test_the_free_energy_is_concave_where_the_curve_folds():
    # A minimum over states is concave in the load; a switch to the wrong state would break that.
    zeta, level = [1.312] + [0] * 11, 1
    nodes = continuation.trace(equations.describe(np.array(zeta), level), 0.0)
    turns = np.diff(np.sign(np.diff([node.state.load for node in nodes])))
    assert np.count_nonzero(turns) > 1
    loads = np.linspace(2500, 7000, 46)
    found = solved(curve, point(zeta, level, alpha_hat=loads, student="free"))
    assert np.diff(found["free_energy"], 2).max() < 1e-10


def test_a_lower_state_off_the_curve_is_found():
    zeta, level = [22.6] + [0] * 11, 2
    teacher = equations.describe(np.array(zeta), level)
    nodes = continuation.trace(teacher, 0.0)
    on_curve = continuation.best_crossing(teacher, nodes, continuation.ABOVE_PLATEAU, 0.0).state
    assert transition(zeta, level, student="free")["alpha_hat_c"] < on_curve.load - 0.1
    found = state(zeta, level, on_curve.load, student="free")
    assert found["free_energy"] < on_curve.entropy_loss - on_curve.load * on_curve.energy - 1e-6
