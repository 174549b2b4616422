import numpy as np
import pytest

from tests.physics.ucm.amp.plain import one_layer
from tests.physics.ucm.finite.plain import output, projectors
from ucmdist.physics.ucm.amp.branch import Branch
from ucmdist.physics.ucm.tree import Teacher


def near_the_boundary(units, spread, reach, count):
    fields = spread * np.random.default_rng(units).normal(size=(units, count))
    return (fields - np.median(fields, axis=0) + np.linspace(-reach, reach, count)).astype("f4")


@pytest.mark.parametrize(
    ("width", "variances", "largest_error"),
    [
        (3, [0.11, 0.035], 1e-3),  # At the transitions.
        (5, [0.1, 0.03], 1e-3),
        (9, [0.07, 0.025], 1e-3),
        (3, [0.01, 0.009], 4e-4),  # At a high load.
        (5, [0.2, 3], 4e-4),  # At a low load, for ζ = 4.
    ],
)
def test_p_of_one_layer_is_the_exact_integral(width, variances, largest_error):
    fields = near_the_boundary(width, 1, 3 * np.sqrt(max(variances)), 96)
    likelihood = Branch(Teacher([width], [0]), 0).likelihood(np.array(variances))
    assert abs(likelihood(fields.copy()) - one_layer(fields, variances)).max() < largest_error


@pytest.mark.parametrize("width", [3, 5, 9])
def test_p_on_the_plateau_is_the_exact_integral(width):
    field = np.linspace(-1, 1, 32, dtype="f4")[None]
    likelihood = Branch(Teacher([width], [0]), 1).likelihood(np.array([0.05 / width]))
    exact = one_layer(field.repeat(width, axis=0), [1, 0.05])
    assert abs(likelihood(field) - exact).max() < 3e-3


TREES = [
    ([5, 3], [0.5, 1], 0, [0.1, 0.03, 0.01]),
    ([5, 3], [0.5, 1], 1, [0.2, 0.02]),
    ([3, 3], [1, 0], 0, [0.6, 1.2, 0.05]),
    ([3, 3, 3], [0, 0, 0], 0, [0.2, 0.06, 0.02, 0.005]),
    ([3, 1, 3], [1, 0, 0.5], 2, [0.3, 0.04]),
]


@pytest.mark.parametrize(("branching", "zeta", "index", "variances"), TREES)
def test_p_of_a_deep_tree_is_the_share_of_drawn_labels(branching, zeta, index, variances):
    teacher, draws = Teacher(branching, zeta), 10_000
    branch = Branch(teacher, index)
    fields = near_the_boundary(teacher.width // branch.block, 0.7, 0.3, 16)
    spectrum = np.where(teacher.multiplicities > 0, teacher.eigenvalues, 0)
    spectrum[branch.levels] = variances
    root = np.tensordot(np.sqrt(spectrum), projectors(branching), 1)
    noise = np.random.default_rng(0).normal(size=(draws, teacher.width)) @ root
    known = fields.T.repeat(branch.block, axis=1)
    drawn = [np.mean(output(each + np.vstack([noise, -noise]), branching) > 0) for each in known]
    found = branch.likelihood(np.array(variances) / branch.block)(fields)
    assert np.ptp(found) > 0.5
    np.testing.assert_allclose(found, drawn, atol=0.01)  # Three errors of the draws.


@pytest.mark.parametrize(("branching", "zeta", "index", "variances"), TREES)
def test_the_score_is_the_gradient_of_ln_p(branching, zeta, index, variances):
    branch = Branch(Teacher(branching, zeta), index)
    likelihood = branch.likelihood(np.array(variances) / branch.block)
    fields = near_the_boundary(branch.sizes[-1], 0.7, 0.2, 16)
    step = 0.005 * np.random.default_rng(1).normal(size=fields.shape).astype("f4")
    change = np.log(likelihood(fields + step) / likelihood(fields - step)) / 2
    likelihood(fields)
    np.testing.assert_allclose((fields * step).sum(axis=0), change, atol=0.02 * change.std())
