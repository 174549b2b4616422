"""A tree's margin: the median of medians of its fields.

The tree's output is the sign of the margin, and adding a constant to every field adds it to the
margin. The pivot is the first-layer unit whose field the margin equals.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ucmdist.modelling.jit import kernel
from ucmdist.physics.simd import (
    aligned_zeros,
    fma,
    full,
    lean_kernel,
    load,
    maximum,
    minimum,
    store,
    where,
)

Floats = NDArray[np.float32]

LANES = 16
"""Draws per vector. Half of the draws of noise must fill whole vectors."""


class Wiring(NamedTuple):
    """Layer j finds its medians with the comparators `pairs[starts[j] : starts[j + 1]]`."""

    branching: NDArray[np.int64]
    pairs: NDArray[np.int64]
    starts: NDArray[np.int64]


class Workspace(NamedTuple):
    """One row per unit and one column per draw. Each layer overwrites the one below it."""

    field: Floats
    white_sum: Floats
    pivot: NDArray[np.uint32]
    ranked: Floats


@cache
def wiring(branching: tuple[int, ...]) -> Wiring:
    networks = [median_network(children) for children in branching]
    starts = np.cumsum([0, *map(len, networks)])
    return Wiring(np.array(branching), np.concatenate(networks), starts)


def workspace(branching: Sequence[int], draws: int) -> Workspace:
    if draws % (2 * LANES):
        raise ValueError(f"the draws of noise must be a multiple of {2 * LANES}, not {draws}")
    shape = int(np.prod(branching)), draws
    field, white_sum = aligned_zeros((2, *shape), np.float32)
    ranked = aligned_zeros((max(branching), draws), np.float32)
    return Workspace(field, white_sum, aligned_zeros(shape, np.uint32), ranked)


def median_network(size: int) -> NDArray[np.int64]:
    """The comparators of a sorting network on which the middle place depends."""
    needed, kept = {size // 2}, []
    for pair in reversed(list(_merge_exchange(size))):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return np.array(kept[::-1], np.int64).reshape(-1, 2)


def _merge_exchange(size: int) -> Iterator[tuple[int, int]]:
    """Batcher's sorting network for any size."""
    bits = [1 << power for power in reversed(range((size - 1).bit_length()))]
    for bit in bits:
        passes = [(bit, 0), *((higher - bit, bit) for higher in bits if higher > bit)]
        for distance, wanted in passes:
            yield from ((i, i + distance) for i in range(size - distance) if i & bit == wanted)


def margin(fields: NDArray[np.float64], branching: Sequence[int]) -> NDArray[np.float64]:
    """The margin of each row of fields."""
    for children in branching:
        siblings = fields.reshape(len(fields), -1, children)
        fields = np.sort(siblings)[..., children // 2]
    return fields[:, 0]


@lean_kernel
def noisy_margins(
    known: Floats,
    pool: Floats,
    offsets: NDArray[np.uint16],
    steps: Floats,
    tree: Wiring,
    work: Workspace,
) -> None:
    """Leave the margins and pivots of many draws in row 0 of `work.field` and `work.pivot`.

    Unit k has the field known[k] + Σ_j steps[j] × (the sum of white noise over its block of level
    j). Its own white noise is read from `pool`, from offsets[k] on.
    """
    units, draws = work.field.shape
    for unit in range(units):
        offset, centre, step = offsets[unit], known[unit], steps[0]
        for i in range(0, draws, LANES):
            white = load(pool, offset + i, LANES)
            store(work.white_sum, (unit, i), white)
            store(work.field, (unit, i), fma(white, step, centre))
            store(work.pivot, (unit, i), full(LANES, np.uint32(unit)))
    for layer, children in enumerate(tree.branching):
        units //= children
        pairs = tree.pairs[tree.starts[layer] : tree.starts[layer + 1]]
        for parent in range(units):
            _vote(parent, children, pairs, steps[layer + 1], work)


@kernel(inline="always")
def _vote(
    parent: int, children: int, pairs: NDArray[np.int64], step: float, work: Workspace
) -> None:
    """Give a parent the median of its children's fields, that child's pivot, and its own noise."""
    field, white_sum, pivot, ranked = work
    first, draws = parent * children, field.shape[1]
    for child in range(children):
        for i in range(0, draws, LANES):
            store(ranked, (child, i), load(field, (first + child, i), LANES))
    for pair in range(len(pairs)):
        low, high = pairs[pair, 0], pairs[pair, 1]
        for i in range(0, draws, LANES):
            one, other = load(ranked, (low, i), LANES), load(ranked, (high, i), LANES)
            store(ranked, (low, i), minimum(one, other))
            store(ranked, (high, i), maximum(one, other))
    for i in range(0, draws, LANES):
        median = load(ranked, (children // 2, i), LANES)
        white, chosen = load(white_sum, (first, i), LANES), load(pivot, (first, i), LANES)
        for child in range(first + 1, first + children):
            white += load(white_sum, (child, i), LANES)
            is_median = load(field, (child, i), LANES) == median
            chosen = where(is_median, load(pivot, (child, i), LANES), chosen)
        store(field, (parent, i), fma(white, step, median))
        store(white_sum, (parent, i), white)
        store(pivot, (parent, i), chosen)
