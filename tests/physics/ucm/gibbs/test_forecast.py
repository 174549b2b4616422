import numpy as np
import pytest

from ucmdist.physics.ucm.finite.phases import phases
from ucmdist.physics.ucm.finite.sampling import Sampling
from ucmdist.physics.ucm.gibbs.forecast import SLOWDOWN, cost, rough_transitions
from ucmdist.physics.ucm.tree import Teacher


def seconds(width=5, inputs=128, alpha_hat=8, sweeps=0, budget=60):
    return cost([width], [0], 0, alpha_hat, inputs, "matched", "auto", sweeps, budget) / SLOWDOWN


def test_a_perceptron_has_no_transition():
    assert rough_transitions(Teacher([1], [0])) == []


def test_the_cost_grows_with_the_size_and_the_sweeps():
    larger = seconds(width=9), seconds(inputs=256) / 2, seconds(sweeps=10**5) / 10
    assert seconds() < min(larger)


def test_the_cost_does_not_jump_where_ladders_become_unlikely():
    """Ladders cost several times more, and the load from which none is needed is known roughly."""
    costs = np.array([seconds(3, 32, alpha_hat) for alpha_hat in np.linspace(6, 20, 141)])
    assert costs[0] > 3 * costs.min()
    assert abs(np.diff(np.log(costs))).max() < np.log(1.5)


@pytest.mark.parametrize("budget", [60, 3600])
def test_at_a_transition_a_large_student_costs_about_its_budget(budget):
    assert budget / 4 < seconds(alpha_hat=4.8, budget=budget) < 1.1 * budget


@pytest.mark.parametrize(
    "teacher", [Teacher([7], [1.5]), Teacher([3, 3], [1.5, 0.5]), Teacher([1, 3], [0, 1])], ids=str
)
def test_rough_transitions_lie_near_those_of_the_theory(teacher):
    """None of these teachers is among those that were fitted."""
    exact = [each.load.mean() for each in phases(teacher, Sampling(0, 1024)).transitions]
    assert sorted(load for load, _ in rough_transitions(teacher)) == pytest.approx(exact, rel=0.25)
