"""Overlaps of two networks, up to the relabellings of units that leave the tree unchanged."""

import math
from collections.abc import Sequence

import numpy as np

from ucmdist.modelling.jit import kernel
from ucmdist.physics.ucm.gibbs.instance import Doubles
from ucmdist.physics.ucm.gibbs.network import Indices
from ucmdist.physics.ucm.gibbs.patterns import Singles
from ucmdist.physics.ucm.tree import Teacher


@kernel
def _dot(first: Singles, second: Singles) -> float:
    total = 0.0
    for i in range(len(first)):
        total += np.float64(first[i]) * second[i]
    return total


@kernel
def cosines(first: Singles, second: Singles) -> Doubles:
    """Of the angle between each unit of one network and each unit of another."""
    found = np.empty((len(first), len(second)))
    for column in range(len(second)):
        length = math.sqrt(_dot(second[column], second[column]))
        for row in range(len(first)):
            found[row, column] = _dot(first[row], second[column]) / length
    for row in range(len(first)):
        length = math.sqrt(_dot(first[row], first[row]))
        for column in range(len(second)):
            found[row, column] /= length
    return found


def best_relabelling(overlaps: Doubles, branching: Sequence[int]) -> Indices:
    """The automorphism of the tree that, applied to the columns, gives the largest trace."""
    from scipy.optimize import linear_sum_assignment

    scores, matchings = overlaps, []
    for children in branching:
        blocks = len(scores) // children
        pairs = scores.reshape(blocks, children, blocks, children).swapaxes(1, 2)
        flat = pairs.reshape(-1, children, children)
        matching = np.array([linear_sum_assignment(pair, maximize=True)[1] for pair in flat])
        matched = flat[np.arange(len(flat))[:, None], np.arange(children), matching]
        scores = matched.sum(axis=1).reshape(blocks, blocks)
        matchings.append(matching.reshape(blocks, blocks, children))
    order = np.zeros(1, np.int64)
    for matching in reversed(matchings):
        order = (order[:, None] * matching.shape[2] + matching[range(len(order)), order]).ravel()
    return order


def aligned(first: Singles, second: Singles, tree: Teacher) -> Doubles:
    overlaps = cosines(first, second)
    return overlaps[:, best_relabelling(overlaps, tree.branching)]


def block_sums(overlaps: Doubles, tree: Teacher) -> Doubles:
    """For m = 0 … L, the sum over the pairs of units that share an ancestor at level m."""
    return np.array(
        [
            overlaps.reshape(tree.width // size, size, -1, size).trace(axis1=0, axis2=2).sum()
            for size in tree.block_sizes
        ]
    )


def by_layer(sums: Doubles, tree: Teacher) -> Doubles:
    """Scaled overlaps from `block_sums` along the last axis; NaN where no two units meet.

    That of layer j is K_1 ⋯ K_j times the mean over the pairs that meet at level j, and that of
    layer 0 is what the diagonal has more than the nearest such pairs.
    """
    sizes = np.array(tree.block_sizes)
    pairs = tree.width * np.diff(sizes, prepend=0)
    means = np.diff(sums, prepend=0) / np.where(pairs > 0, pairs, np.nan)
    scaled = means * sizes
    for nearest in np.flatnonzero(pairs)[1:2]:
        scaled[..., 0] -= means[..., nearest]
    return scaled


def by_eigenspace(sums: Doubles, tree: Teacher) -> Doubles:
    """The mean overlap in each eigenspace of Ω, from `block_sums`; NaN where that is empty."""
    traces = -np.diff(sums / tree.block_sizes, append=0)
    return traces / np.where(tree.multiplicities > 0, tree.multiplicities, np.nan)
