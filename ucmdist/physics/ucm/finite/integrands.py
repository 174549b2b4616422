"""What one draw of the student's fields ω contributes to the averages of the theory.

The part of ω and of the noise that all units share only shifts the margin, so it is integrated
rather than drawn: the noise's part in closed form, and ω's part on a few nodes across the boundary.
Sums run over explicit vectors, not under `fastmath`, so that their order is the same on every CPU.

A vector holds eight nodes for each of four estimates: from all draws of noise, from their first
half, an unused one, and from their second half. The biases of the nesting and of the smoothing both
double in a half, so twice the first estimate less the mean of the halves has neither.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from ucmdist.physics.simd import (
    Lanes,
    aligned_zeros,
    astype,
    fma,
    full,
    inlined,
    lane_max,
    lane_sum,
    lean_kernel,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from ucmdist.physics.ucm.finite.functions import normal, x_log_x
from ucmdist.physics.ucm.finite.medians import (
    LANES,
    Floats,
    Offsets,
    Wiring,
    Workspace,
    noisy_margins,
)

Doubles = NDArray[np.float64]

ERROR, ENTROPY, INFORMATION = range(3)
"""Columns of the sums. Those from INFORMATION on have one per level."""

_NODES = 8
_NODE_SPACING = 1.15
_SMOOTHING = 8.0
"""The share of the margins' variance that is moved into the shared noise, times the draws."""
_PER_BANDWIDTH, _PER_DEVIATION = 0.6, 0.4
"""A bin's greatest width, in the smoothing's bandwidth and in the margins' standard deviation."""
_FINEST_BIN = 1e-6
"""Relative to the blur. It matters only where all margins are equal."""

_HALF, _ALL = 2 * _NODES, 4 * _NODES
"""The lanes that one half of the draws adds to, and all lanes."""
_NODE = np.tile(np.arange(_NODES, dtype=float32) - _NODES / 2, 4)
_SHARE, _PART, _MOVED = np.repeat(
    np.array([[2, -0.5, 0, -0.5], [1, 0.5, 0.5, 0.5], [1, 2, 1, 2]], float32), _NODES, axis=1
)
"""Of each lane's estimate: its weight, its part of the draws, and its multiple of the smoothing."""


class Parts(NamedTuple):
    """The steps are as in `noisy_margins`. The shared parts are standard deviations."""

    known_steps: Floats
    noise_steps: Floats
    no_steps: Floats
    shared_known: float
    shared_noise: float


class Scratch(NamedTuple):
    """`nodes` has, in units of the blur, each lane's mean margin, bin width and bandwidth.

    `table` has φ and Φ of each bin of margins, then their steps to the next bin. `sums` has a row
    per unit, then the row of Σ Φ and that of Σ (factor × φ)².
    """

    known: Floats
    nodes: Floats
    bins: NDArray[np.int32]
    fractions: Floats
    factors: Floats
    table: Floats
    sums: Floats


def scratch(units: int, draws: int) -> Scratch:
    return Scratch(
        known=np.zeros(units, float32),
        nodes=aligned_zeros((3, _ALL), float32),
        bins=aligned_zeros((draws,), np.int32),
        fractions=aligned_zeros((draws,), float32),
        factors=aligned_zeros((draws,), float32),
        table=aligned_zeros((2 * draws, 4, _HALF), float32),
        sums=aligned_zeros((units + 2, _ALL), float32),
    )


@lean_kernel
def integrands(
    white: Floats,
    node_shifts: Doubles,
    pool: Floats,
    offsets: Offsets,
    parts: Parts,
    tree: Wiring,
    work: Workspace,
    noiseless: Workspace,
    own: Scratch,
    total: Doubles,
) -> None:
    """Add up the contributions of one ω per row of `white`.

    Row 0 of `total` gets ε_g, S and, for each level, Σ g² / (p (1 − p)) over its blocks, where g is
    the derivative of p by a shift of the block's fields. Row 1 + m, if there is one, gets the same
    sums for a shift by the block's white noise in eigenspace m.
    """
    known_steps, noise_steps, no_steps, shared_known, shared_noise = parts
    units, draws = work.field.shape
    for row in range(len(white)):
        _mix(white[row], known_steps, tree, own.known)
        # Measured from their margin, the fields that matter are small: float32 resolves any noise.
        noisy_margins(own.known, pool, offsets[row], no_steps, tree, noiseless)
        centre = noiseless.field[0, 0]
        for unit in range(units):
            own.known[unit] -= centre
        noisy_margins(own.known, pool, offsets[row], noise_steps, tree, work)
        mean, variance = _moments(work.field)
        boundary, blur = centre + mean, math.sqrt(variance + shared_noise**2)

        # A randomly shifted trapezoid rule for a mean margin that is N(boundary, shared_known²).
        # It covers the range where that density and the doubt about the label overlap.
        both = math.sqrt(blur**2 + shared_known**2)
        places = (load(_NODE, 0, _ALL) + node_shifts[row]) * _NODE_SPACING
        density, _ = normal(fma(places, blur / both, -boundary * shared_known / both**2))
        weights, unit_weight = density * load(_SHARE, 0, _ALL), _NODE_SPACING * blur / both
        store(own.nodes, 0, fma(places, shared_known / both, boundary * blur / both**2))

        # Interpolation between the bins smooths the margins too, with the variance width² / 6.
        spread = variance / blur**2
        least = 1 - spread + _SMOOTHING / draws * spread
        width = math.sqrt(min(_PER_BANDWIDTH**2 * least, _PER_DEVIATION**2 * spread)) + _FINEST_BIN
        moved = load(_MOVED, 0, _ALL) * (_SMOOTHING / draws)
        squared_bandwidths = fma(moved, spread + width**2 / 6, 1 - spread - width**2 / 6)
        store(own.nodes, 1, sqrt(1 - moved) * width)
        store(own.nodes, 2, sqrt(squared_bandwidths))
        _tabulate(work.field, mean, width * blur, own)

        counts = load(_PART, 0, _ALL) * draws
        for index in range(len(total)):
            _set_factors(index - 1, pool, offsets[row], tree, work, own.factors)
            _sum_by_pivot(work.pivot, own)
            rare = load(own.sums, units, _ALL) / counts
            doubt = rare * (1 - rare)
            entropy = -x_log_x(rare) - x_log_x(1 - rare)
            total[index, ERROR] += unit_weight * 2 * lane_sum(weights * doubt)
            total[index, ENTROPY] += unit_weight * lane_sum(weights * entropy)
            by_lane = weights / (doubt * counts * (counts - 1) * squared_bandwidths)
            _add_squares(own.sums, by_lane, unit_weight / blur**2, tree, total[index])


@inlined
def _mix(white: Floats, steps: Floats, tree: Wiring, fields: Floats) -> None:
    """fields[k] = Σ_j steps[j] × (the sum of `white` over the block of level j that holds k)."""
    for unit in range(len(white)):
        fields[unit] = steps[0] * white[unit]
    size = 1
    for layer in range(len(tree.branching)):
        size *= tree.branching[layer]
        for first in range(0, len(white), size):
            block = float32(0)
            for unit in range(first, first + size):
                block += white[unit]
            for unit in range(first, first + size):
                fields[unit] += steps[layer + 1] * block


@inlined
def _moments(margins: Floats) -> tuple[float, float]:
    draws = margins.shape[1]
    total = squares = full(LANES, 0.0)
    for i in range(0, draws, LANES):
        values = astype(load(margins, (0, i), LANES), np.float64)
        total, squares = total + values, fma(values, values, squares)
    mean = lane_sum(total) / draws
    return mean, max(lane_sum(squares) / draws - mean**2, 0.0)


@inlined
def _tabulate(margins: Floats, mean: float, width: float, own: Scratch) -> None:
    """Place the margins among the bins, and fill the table for the bins that they span.

    Φ is the probability of the label that is the rarer at each node, which keeps its digits.
    """
    draws = margins.shape[1]
    middle = draws  # No margin lies more than √draws deviations from the mean.
    above = below = full(LANES, np.int32(0))
    for i in range(0, draws, LANES):
        place = fma(load(margins, (0, i), LANES) - mean, 1 / width, middle)
        place = minimum(maximum(0, place), 2 * middle - 2)  # Even NaN stays inside the table.
        bins = astype(place, np.int32)
        store(own.bins, i, bins)
        store(own.fractions, i, place - astype(bins, float32))
        above, below = maximum(above, bins - middle), maximum(below, middle - bins)
    nodes, bandwidths = load(own.nodes, 0, _HALF), load(own.nodes, 2, _HALF)
    start = -abs(nodes) / bandwidths
    slope = load(own.nodes, 1, _HALF) / where(nodes > 0, -bandwidths, bandwidths)
    next_density = next_chance = start
    for each in range(middle + lane_max(above) + 1, middle - lane_max(below) - 1, -1):
        z = fma(slope, each - middle, start)
        density, tail = normal(z)
        chance = where(z > 0, 1 - tail, tail)
        store(own.table, (each, 0), density)
        store(own.table, (each, 1), chance)
        store(own.table, (each, 2), next_density - density)
        store(own.table, (each, 3), next_chance - chance)
        next_density, next_chance = density, chance


@inlined
def _set_factors(
    level: int, pool: Floats, offsets: Offsets, tree: Wiring, work: Workspace, factors: Floats
) -> None:
    """Each draw's white noise in eigenspace `level` at its pivot; or ones, for level −1."""
    if level < 0:
        for i in range(0, len(factors), LANES):
            store(factors, i, full(LANES, float32(1)))
        return
    size = 1
    for layer in range(level):
        size *= tree.branching[layer]
    larger = size * tree.branching[level]
    for i in range(len(factors)):
        pivot = work.pivot[0, i]
        if level:
            own = work.white_sum[tree.starts[level - 1] + pivot // size, i]
        else:
            own = pool[offsets[pivot] + i]
        factors[i] = own / size - work.white_sum[tree.starts[level] + pivot // larger, i] / larger


@inlined
def _sum_by_pivot(pivots: NDArray[np.uint32], own: Scratch) -> None:
    """∇p at each node, but for a factor: a draw's margin moves with its pivot's field alone."""
    sums, half = own.sums, len(own.bins) // 2
    for row in range(len(sums)):
        store(sums, row, full(_ALL, float32(0)))
    first = second = (full(_HALF, float32(0)), full(_HALF, float32(0)))
    for i in range(half):
        # The halves take turns, since one alone would often wait for its last sum to be stored.
        pivot, other = pivots[0, i], pivots[0, half + i]
        density, first = _interpolate(own, i, first)
        other_density, second = _interpolate(own, half + i, second)
        store(sums, (pivot, 0), load(sums, (pivot, 0), _HALF) + density)
        store(sums, (other, _HALF), load(sums, (other, _HALF), _HALF) + other_density)
    store(sums, (len(sums) - 2, 0), first[0])
    store(sums, (len(sums) - 1, 0), first[1])
    store(sums, (len(sums) - 2, _HALF), second[0])
    store(sums, (len(sums) - 1, _HALF), second[1])
    for row in range(len(sums)):
        store(sums, row, load(sums, row, _NODES) + load(sums, (row, _HALF), _NODES))


@inlined
def _interpolate(
    own: Scratch, i: int, totals: tuple[Lanes, Lanes]
) -> tuple[Lanes, tuple[Lanes, Lanes]]:
    """A draw's factor × φ, and the totals of Φ and of (factor × φ)² with this draw added."""
    table, each, fraction = own.table, own.bins[i], own.fractions[i]
    density = fma(load(table, (each, 2), _HALF), fraction, load(table, (each, 0), _HALF))
    chance = fma(load(table, (each, 3), _HALF), fraction, load(table, (each, 1), _HALF))
    density *= own.factors[i]
    return density, (totals[0] + chance, fma(density, density, totals[1]))


@inlined
def _add_squares(sums: Floats, weights: Lanes, scale: float, tree: Wiring, total: Doubles) -> None:
    """For each level, the squares of its blocks' sums, from products of distinct draws alone."""
    blocks, same_draw = len(sums) - 2, load(sums, len(sums) - 1, _ALL)
    for level in range(len(tree.branching) + 1):
        children = tree.branching[level - 1] if level else 1
        blocks, squares = blocks // children, -same_draw
        for block in range(blocks):
            summed = load(sums, block * children, _ALL)
            for child in range(block * children + 1, (block + 1) * children):
                summed += load(sums, child, _ALL)
            store(sums, block, summed)
            squares = fma(summed, summed, squares)
        total[INFORMATION + level] += scale * lane_sum(squares * weights)
