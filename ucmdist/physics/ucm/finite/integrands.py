"""What one draw of the student's fields ω contributes to the averages of the theory.

The part of ω and of the noise that all units share only shifts the margin, so it is integrated
rather than drawn: the noise's part in closed form, and ω's part on a few nodes across the boundary.
Sums run over explicit vectors, not under `fastmath`, so that their order is the same on every CPU.
"""

import math

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from ucmdist.modelling.jit import kernel
from ucmdist.physics.simd import (
    Lanes,
    astype,
    fma,
    full,
    inlined,
    lane_sum,
    lean_kernel,
    load,
    minimum,
    store,
    where,
)
from ucmdist.physics.ucm.finite.medians import LANES, Floats, Wiring, Workspace, noisy_margins

ERROR, ENTROPY, INFORMATION = range(3)
"""Columns of the result. |Π_m ∇p|² / (p (1 − p)) is in column INFORMATION + m."""

_NODES = 8
_NODE_SPACING = 1.15
# The share of the margins' variance that is moved into the shared noise, times the draws.
_SMOOTHING = 8.0
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_LARGEST_Z = 8.0
"""Beyond it φ is taken as constant, which keeps p above zero."""
_SQUARINGS = 5
_EXP_SERIES = (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0)
# H(z) / φ(z) is a polynomial in t = 1 / (1 + scale × z): Abramowitz and Stegun, 26.2.17.
_TAIL_SCALE = 0.2316419
_TAIL_SERIES = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)

Doubles = NDArray[np.float64]


@kernel
def integrands(
    known: Floats,
    centres: Doubles,
    node_shifts: Doubles,
    shared_known: float,
    shared_noise: float,
    pool: Floats,
    offsets: NDArray[np.uint16],
    steps: Floats,
    tree: Wiring,
    work: Workspace,
) -> Doubles:
    """The sum of the contributions of the rows of ω = known + centres.

    `shared_known` and `shared_noise` are the standard deviations of the two shared parts.
    """
    units, draws = work.field.shape
    total = np.zeros(INFORMATION + len(steps))
    nodes, weights = np.empty(_NODES), np.empty(_NODES)
    pair_weights, same_draw = np.empty(_NODES), np.empty(_NODES)
    density, gradient = np.empty((_NODES, draws), float32), np.empty((units, _NODES))
    margins, pivots = work.field[0], work.pivot[0]
    for row in range(len(known)):
        noisy_margins(known[row], pool, offsets[row], steps, tree, work)
        mean, variance = _moments(margins)
        boundary, blur = centres[row] + mean, math.sqrt(variance + shared_noise**2)
        _place_nodes(boundary, blur, shared_known, node_shifts[row], nodes, weights)
        # Both biases, of the nesting and of the smoothing, double in a half: extrapolate them away.
        half = draws // 2
        for start, stop, share in ((0, draws, 2.0), (0, half, -0.5), (half, draws, -0.5)):
            count = stop - start
            moved = _SMOOTHING / count
            bandwidth = math.sqrt(shared_noise**2 + moved * variance)
            scale = math.sqrt(1 - moved) / bandwidth
            for node in range(_NODES):
                shift = nodes[node] / bandwidth - scale * mean
                plus, minus, same_draw[node] = _smooth(
                    margins[start:stop], scale, shift, density[node]
                )
                weight = share * weights[node]
                total[ERROR] += weight * 2 * plus * minus
                total[ENTROPY] -= weight * (plus * math.log(plus) + minus * math.log(minus))
                pair_weights[node] = weight / (plus * minus * count * (count - 1) * bandwidth**2)
            _sum_by_pivot(density, pivots[start:stop], gradient)
            _add_information(gradient, same_draw, pair_weights, tree, total)
    return total


@lean_kernel
def _moments(margins: Floats) -> tuple[float, float]:
    total = squares = full(LANES, 0.0)
    for i in range(0, len(margins), LANES):
        values = astype(load(margins, i, LANES), np.float64)
        total, squares = total + values, fma(values, values, squares)
    mean = lane_sum(total) / len(margins)
    return mean, max(lane_sum(squares) / len(margins) - mean**2, 0.0)


@kernel
def _place_nodes(
    boundary: float, blur: float, spread: float, shift: float, nodes: Doubles, weights: Doubles
) -> None:
    """A randomly shifted trapezoid rule for a mean margin that is N(boundary, spread²).

    It covers the range where that density and the doubt about the label, of width `blur`, overlap.
    """
    both = math.hypot(blur, spread)
    peak, spacing = -boundary * spread / both**2, _NODE_SPACING * blur / both
    for node in range(_NODES):
        z = peak + spacing * (node + shift - _NODES / 2)
        nodes[node] = boundary + spread * z
        weights[node] = spacing * math.exp(-z * z / 2) / _ROOT_TWO_PI


@lean_kernel
def _smooth(
    margins: Floats, scale: float, shift: float, density: Floats
) -> tuple[float, float, float]:
    """The means of Φ(z) and Φ(−z), and Σ φ(z)², for z = scale × margin + shift.

    `density` gets each φ(z).
    """
    plus = minus = squares = full(LANES, float32(0))
    count = len(margins)
    for i in range(0, count, LANES):
        z = fma(load(margins, i, LANES), scale, shift)
        phi, tail = _normal(abs(z))
        store(density, i, phi)
        plus += where(z > 0, 1 - tail, tail)
        minus += where(z > 0, tail, 1 - tail)
        squares = fma(phi, phi, squares)
    return lane_sum(plus) / count, lane_sum(minus) / count, np.float64(lane_sum(squares))


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """The coefficient of the highest power comes first."""
    value = full(LANES, float32(coefficients[0]))
    for coefficient in coefficients[1:]:
        value = fma(value, x, coefficient)
    return value


@inlined
def _normal(z: Lanes) -> tuple[Lanes, Lanes]:
    """φ(z) and H(z) for z ≥ 0, to 1e-5. The exponential is a short series, squared repeatedly."""
    z = minimum(z, _LARGEST_Z)
    power = _polynomial(_EXP_SERIES, z * z * (-0.5 / 2**_SQUARINGS))
    for _ in range(_SQUARINGS):
        power *= power
    density = power * (1 / _ROOT_TWO_PI)
    t = 1 / fma(z, _TAIL_SCALE, 1)
    return density, density * t * _polynomial(_TAIL_SERIES, t)


@lean_kernel
def _sum_by_pivot(density: Floats, pivots: NDArray[np.uint32], gradient: Doubles) -> None:
    """∇p at each node, but for a factor: a draw's margin moves with its pivot's field alone."""
    gradient[:] = 0
    for i in range(len(pivots)):
        pivot = pivots[i]
        for node in range(_NODES):
            gradient[pivot, node] += density[node, i]


@lean_kernel
def _add_information(
    gradient: Doubles, same_draw: Doubles, weights: Doubles, tree: Wiring, total: Doubles
) -> None:
    """Add weights × |Π_m ∇p|² for each m, from the products of distinct draws alone.

    Π_m is the mean over blocks of level m less that over blocks of level m + 1.
    """
    blocks, size, depth = len(gradient), 1, len(tree.branching)
    for level in range(depth + 1):
        by_node = -load(same_draw, 0, _NODES)
        for block in range(blocks):
            sums = load(gradient, block, _NODES)
            by_node = fma(sums, sums, by_node)
        squares = lane_sum(by_node * load(weights, 0, _NODES))
        total[INFORMATION + level] += squares / size
        if level:
            total[INFORMATION + level - 1] -= squares / size
        if level < depth:
            children = tree.branching[level]
            blocks, size = blocks // children, size * children
            for block in range(blocks):
                sums = load(gradient, block * children, _NODES)
                for child in range(block * children + 1, (block + 1) * children):
                    sums += load(gradient, child, _NODES)
                store(gradient, block, sums)
