"""A tree's margin: the median of medians of its fields.

The tree's output is the sign of the margin, and adding a constant to every field adds it to the
margin. The pivot is the first-layer unit whose field the margin equals.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ucmdist.physics.simd import (
    Lanes,
    aligned_zeros,
    bits_of,
    fma,
    full,
    inlined,
    lean_kernel,
    load,
    maximum,
    minimum,
    store,
    subroutine,
    where,
)
from ucmdist.physics.ucm.finite.networks import LARGEST_NETWORK, median_of_rows

Floats = NDArray[np.float32]
Offsets = NDArray[np.uint16]

LANES = 16
"""Draws per vector."""


class Wiring(NamedTuple):
    """Layer j has `branching[j]` children per parent, and its first parent is `starts[j]`.

    The parents of all layers are numbered in one run, from the layer nearest the input up.
    `ancestors[j, k]` is the parent in layer j above the first-layer unit k.
    """

    branching: NDArray[np.int64]
    starts: NDArray[np.int64]
    ancestors: NDArray[np.uint32]


class Workspace(NamedTuple):
    """One column per draw.

    `field` and `pivot` have a row per unit, and each layer overwrites the one below it. `white_sum`
    has a row for every parent in the tree. `siblings` holds one vote's fields.
    """

    field: Floats
    white_sum: Floats
    pivot: NDArray[np.uint32]
    siblings: Floats


@cache
def wiring(branching: tuple[int, ...]) -> Wiring:
    sizes = np.cumprod(branching)
    starts = np.cumsum([0, *sizes[-1] // sizes])
    ancestors = starts[:-1, None] + np.arange(sizes[-1]) // sizes[:, None]
    return Wiring(np.array(branching), starts, ancestors.astype(np.uint32))


def workspace(branching: Sequence[int], draws: int) -> Workspace:
    if draws % LANES:
        raise ValueError(f"the draws of noise must be a multiple of {LANES}, not {draws}")
    shape = int(np.prod(branching)), draws
    return Workspace(
        field=aligned_zeros(shape, np.float32),
        white_sum=aligned_zeros((wiring(tuple(branching)).starts[-1], draws), np.float32),
        pivot=aligned_zeros(shape, np.uint32),
        siblings=aligned_zeros((max(branching), LANES), np.float32),
    )


@subroutine
def vote(
    known: Floats, pool: Floats, offsets: Offsets, steps: Floats, tree: Wiring, work: Workspace
) -> None:
    """Leave the margins and pivots of many draws in row 0 of `work.field` and `work.pivot`.

    Unit k has the field known[k] + Σ_j steps[j] × (the sum of white noise over its block of level
    j). Its own white noise is read from `pool`, from offsets[k] on.
    """
    field, white_sum, pivot, siblings = work
    for layer in range(len(tree.branching)):
        children, step, start = tree.branching[layer], steps[layer + 1], tree.starts[layer]
        source = known, pool, offsets, steps[0], work, tree.starts[layer - 1] if layer else -1
        for parent in range(tree.starts[layer + 1] - start):
            first = parent * children
            for i in range(0, field.shape[1], LANES):
                own, white, chosen = _read(source, first, i)
                if children == 3:  # Deep trees are made of these, and they fit in registers.
                    second, white_2, pivot_2 = _read(source, first + 1, i)
                    third, white_3, pivot_3 = _read(source, first + 2, i)
                    median = maximum(minimum(own, second), minimum(maximum(own, second), third))
                    white = white + white_2 + white_3
                    chosen = where(second == median, pivot_2, chosen)
                    chosen = where(third == median, pivot_3, chosen)
                else:
                    store(siblings, 0, own)
                    for child in range(1, children):
                        own, more, _ = _read(source, first + child, i)
                        store(siblings, child, own)
                        white += more
                    if children <= LARGEST_NETWORK:
                        median = median_of_rows(siblings, children, LANES)
                    else:
                        median = _median_by_bisection(siblings, children)
                    for child in range(1, children):
                        is_median = load(siblings, child, LANES) == median
                        chosen = where(is_median, _read(source, first + child, i)[2], chosen)
                store(field, (parent, i), fma(white, step, median))
                store(white_sum, (start + parent, i), white)
                store(pivot, (parent, i), chosen)


noisy_margins = lean_kernel(vote)
"""`vote` for calls from Python. Kernels do without it, since its interface is slow to compile."""


@inlined
def _read(
    source: tuple[Floats, Floats, Offsets, float, Workspace, int], unit: int, i: int
) -> tuple[Lanes, Lanes, Lanes]:
    """A child's field, white sum and pivot. Those of first-layer units are made on the spot."""
    known, pool, offsets, step, work, start = source
    if start < 0:
        white = load(pool, offsets[unit] + i, LANES)
        return fma(white, step, known[unit]), white, full(LANES, np.uint32(unit))
    white = load(work.white_sum, (start + unit, i), LANES)
    return load(work.field, (unit, i), LANES), white, load(work.pivot, (unit, i), LANES)


@inlined
def _median_by_bisection(rows: Floats, count: int) -> Lanes:
    """Find a threshold in a gap next to the median, and then the median as its neighbour."""
    least = most = load(rows, 0, LANES)
    for row in range(1, count):
        values = load(rows, row, LANES)
        least, most = minimum(least, values), maximum(most, values)
    low, high, half = least, most, count // 2
    while True:
        threshold, below = (low + high) * 0.5, full(LANES, np.int32(0))
        for row in range(count):
            below += where(load(rows, row, LANES) < threshold, np.int32(1), np.int32(0))
        # In either gap both bounds move, so that lane stands still. So does one that is tied.
        low, high = where(below <= half + 1, threshold, low), where(below >= half, threshold, high)
        if not bits_of(abs((low + high) * 0.5 - threshold) > 0):
            break
    under, over = least, most
    for row in range(count):
        values = load(rows, row, LANES)
        under = maximum(under, where(values < threshold, values, least))
        over = minimum(over, where(values < threshold, most, values))
    return where(below > half, under, over)
