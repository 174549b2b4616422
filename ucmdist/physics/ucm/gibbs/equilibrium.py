"""The diagnostics behind `equilibrated`."""

import math
from typing import NamedTuple

import numpy as np

from ucmdist.physics.ucm.finite.branch import Unresolved
from ucmdist.physics.ucm.finite.models import finite
from ucmdist.physics.ucm.gibbs.instance import Doubles, spectrum
from ucmdist.physics.ucm.gibbs.measure import Stretch, mean_and_error
from ucmdist.physics.ucm.gibbs.overlaps import by_eigenspace
from ucmdist.physics.ucm.tree import Teacher

LARGEST_GAP = 0.04
"""For the retention, the drift and the gap between the chains."""
LARGEST_R_Q_GAP = 4.0
"""In standard deviations of one student's r: the teacher is itself only one draw."""
_THEORY_DRAWS = 4096


class Theory(NamedTuple):
    """What the finite-width theory says of the stable state."""

    branch: float
    learned: Doubles
    """x_m"""


def consult_theory(tree: Teacher, load: float, student: str) -> Theory:
    """All NaN where the theory cannot tell which branch is stable."""
    unknown = Theory(math.nan, np.full(tree.depth + 1, np.nan))
    if tree.width == 1:
        return Theory(tree.depth, unknown.learned)
    shape = tree.depth, tree.branching, tree.zeta
    try:
        found = finite(*shape, tree.depth, load, _THEORY_DRAWS, disorder=np.random.default_rng(0))
    except Unresolved:
        return unknown
    # The theory is the matched student's. The free prior raises the free energy of a branch by
    # up to the divergence of the two priors, so the stable branch must lead by that much.
    divergence = -(tree.multiplicities * np.log(spectrum(tree))).sum() / 2
    stable, energies = found["stable_branch"], found["branch_free_energy"]
    leads = np.delete(energies, stable) - energies[stable]
    if student == "free" and divergence > 0 and np.any(leads < divergence):
        return unknown
    return Theory(stable, found["x"])


class Mixing(NamedTuple):
    """Differences that vanish if the chains forget their state within half a stretch."""

    retention: float
    drift: float
    chain_gap: float

    @property
    def good(self) -> bool:
        return all(gap <= LARGEST_GAP for gap in self)


def mixing(stretch: Stretch, tree: Teacher) -> Mixing:
    teacher, own, other = (
        np.stack([pairs.disagreement, pairs.overlaps[..., 0] / tree.width], axis=-1)
        for pairs in (stretch.to_teacher, stretch.to_own_past, stretch.to_other_past)
    )
    return Mixing(
        retention=_gap(own.mean(axis=1), other.mean(axis=1)),
        drift=_gap(*teacher.mean(axis=2).swapaxes(0, 1)),
        chain_gap=_gap(*teacher.mean(axis=1).swapaxes(0, 1)),
    )


def _gap(first: Doubles, second: Doubles) -> float:
    """A difference plus its standard error: of the disagreement (relative) or of the overlap.

    The larger counts, because on a plateau ε_g is nearly blind to what the overlap remembers.
    """
    difference, error = mean_and_error(first - second)
    scale = np.array([max(first[:, 0].mean(), second[:, 0].mean()), 1])
    with np.errstate(invalid="ignore"):  # Chains that have not moved give NaN, and fail.
        return np.max((abs(difference) + error) / scale)


def r_q_gap(stretch: Stretch) -> float:
    r, q = (pairs.overlaps[..., 0] for pairs in (stretch.to_teacher, stretch.to_other_past))
    with np.errstate(divide="ignore", invalid="ignore"):
        return (r.mean() - q.mean()) / r.std()


def learned_shares(stretch: Stretch, tree: Teacher) -> Doubles:
    """x_m of each chain: the cosine between it and the teacher, in each eigenspace."""
    mixed, own = (
        by_eigenspace(sums.mean(axis=(0, 1)), tree)
        for sums in (stretch.to_teacher.overlaps, stretch.own_overlaps)
    )
    return mixed / np.sqrt(own * spectrum(tree))


def on_stable_branch(stretch: Stretch, tree: Teacher, inputs: int, theory: Theory) -> bool:
    """Whether both chains have learned the eigenspaces that the stable state has, and no others."""
    levels = np.flatnonzero(tree.multiplicities[:-1])
    # What alignment makes of pure noise: the best of K_j! matchings, in each block.
    children = np.array(tree.branching)[levels]
    by_chance = np.sqrt(2 * np.log(children) / inputs)
    shares, expected = learned_shares(stretch, tree)[:, levels], theory.learned[levels]
    unlearned = shares < by_chance + 0.2
    learned = shares > (by_chance + expected) / 2
    return bool(np.where(levels < theory.branch, unlearned, learned).all())
