import numpy as np
import pytest

from tests.figures.sweeps import error_bars, line_like, made_up
from ucmdist.figures import plates
from ucmdist.physics.ucm.amp import figures

pytestmark = pytest.mark.filterwarnings("error")
TEACHER = {"L": 1, "level": 0, "branching": 3, "zeta": 1.0}


def test_the_critical_load_is_drawn_against_one_over_n_with_the_theory():
    sizes = np.array([50, 100, 200])
    values = {"alpha_hat_c": 5.2 + 6 / sizes[:, None] + [-0.1, 0.1], "converged": 1}
    ds = made_up(values, "ucm.amp_critical", N=sizes, sample=np.arange(2))
    ax = next(iter(plates(ds.assign_coords(TEACHER)))).figure.axes[0]
    ((x, y, error),) = error_bars(ax)
    np.testing.assert_allclose([x, y, error], [1 / sizes, 5.2 + 6 / sizes, [0.1] * 3])
    assert line_like(ax, linestyle="--")[1] == pytest.approx(5.21, rel=0.01)


def test_learning_curves_have_the_theory_of_the_matched_student():
    axes = {"alpha_hat": [1.0, 10.0], "sample": np.arange(2)}
    ds = made_up({"eps_g": [[0.22, 0.23], [0.05, 0.06]], "converged": 1}, "ucm.amp", **axes)
    ax = figures.learning_curves(ds.assign_coords(TEACHER | {"N": 100})).figure.axes[0]
    x, y = line_like(ax, color="black", linestyle="-")
    assert (x[-1], y[-1]) == pytest.approx((10, 0.065), rel=0.05)
