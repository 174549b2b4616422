"""Ways to name teachers and to ask for their results."""

import numpy as np
import pytest

from ucmdist.modelling import Status, compute, compute_point
from ucmdist.physics.ucm.infinite.models import critical, curve


def point(zeta, level, **more):
    members = {f"zeta_{j}": value for j, value in enumerate(zeta, 1)}
    return {"L": len(zeta), "level": level, **members, **more}


def transition(zeta, level, **more):
    return compute_point(critical, point(zeta, level, **more))


def state(zeta, level, alpha_hat, **more):
    return compute_point(curve, point(zeta, level, alpha_hat=alpha_hat, **more))


def solved(model, points):
    results = compute(model, points, catch=False)
    assert (results.status == Status.DONE).all(), results.causes
    return results.values


def random_teachers(seed, count, *, deepest=16, largest=1e12, lowest_level=0, top_level=False):
    """Sparse and dense overlaps of mixed magnitudes, with the ends of the domain among them."""
    rng = np.random.default_rng(seed)
    depth = rng.integers(1 + (lowest_level and not top_level), deepest + 1, count)
    level = depth if top_level else rng.integers(lowest_level, depth)
    level = np.where(rng.random(count) < 0.2, depth if top_level else lowest_level, level)
    density, smallest = rng.choice([0.1, 0.5, 1], count), rng.choice([1e-12, 0.01, largest], count)
    return {"L": depth, "level": level} | {
        f"zeta_{j}": smallest * (largest / smallest) ** rng.random(count) * present
        for j, present in enumerate(rng.random((deepest, count)) < density, 1)
    }


def rows_of(points, rows):
    return {name: value[rows] if np.ndim(value) else value for name, value in points.items()}


def assert_agree(found, expected, rel):
    for name, value in expected.items():
        assert found[name] == pytest.approx(float(value), rel=rel, abs=0), name
