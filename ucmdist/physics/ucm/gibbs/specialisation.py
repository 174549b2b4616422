"""Which of the teacher's eigenspaces a student has learned. No theory enters."""

import math

import numpy as np

from ucmdist.physics.ucm.gibbs.instance import Doubles, spectrum
from ucmdist.physics.ucm.gibbs.measure import Stretch
from ucmdist.physics.ucm.gibbs.overlaps import by_eigenspace
from ucmdist.physics.ucm.tree import Teacher

LEARNED = 0.5
"""At a transition the share jumps from 0 to between 0.6 and 1."""


def learned_shares(stretch: Stretch, tree: Teacher) -> Doubles:
    """x_m [snapshot, half, chain, m]: the cosine of student and teacher in each eigenspace."""
    mixed = by_eigenspace(stretch.to_teacher.overlaps, tree)
    return mixed / np.sqrt(by_eigenspace(stretch.own_overlaps, tree) * spectrum(tree))


def threshold(tree: Teacher, level: int, inputs: int) -> float:
    """The share above which a level counts as learned: `LEARNED` and chance, added in squares.

    Under one relabelling a random student's share has the variance 1/(d_m N). Alignment takes the
    best of G relabellings, which lies up to √(2 ln G) standard deviations above zero.
    """
    layers = zip(tree.branching[level:], tree.block_sizes[level + 1 :], strict=True)
    log_count = sum(math.lgamma(children + 1) * tree.width / size for children, size in layers)
    return math.sqrt(LEARNED**2 + 2 * log_count / (tree.multiplicities[level] * inputs))


def has_learned(stretch: Stretch, tree: Teacher, level: int, inputs: int) -> Doubles:
    """1 or 0 for each snapshot; NaN at a level that has no transition."""
    shares = learned_shares(stretch, tree)[..., level]
    if level == tree.depth or tree.branching[level] == 1:
        return np.full_like(shares, np.nan)
    return (shares > threshold(tree, level, inputs)).astype(float)
