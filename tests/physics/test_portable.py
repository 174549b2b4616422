import numpy as np
import pytest

from ucmdist.physics import portable


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "cosh"])
@pytest.mark.parametrize("shape", [(), (0,), (4, 3)])
def test_functions_agree_with_numpy(name, shape):
    x = np.random.default_rng(0).uniform(0, 9, shape)
    np.testing.assert_allclose(getattr(portable, name)(x), getattr(np, name)(x), rtol=1e-15)


@pytest.mark.parametrize(
    "shapes", [[(3,), (3,)], [(4, 3), (3,)], [(3,), (3, 5, 2)], [(3, 3), (3, 3)], [(4, 0), (0, 2)]]
)
def test_dot_agrees_with_numpy(shapes):
    left, right = map(np.random.default_rng(0).random, shapes)
    expected = np.tensordot(left, right, 1)
    np.testing.assert_allclose(portable.dot(left, right), expected, rtol=1e-15, strict=True)
