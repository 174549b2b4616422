"""What one draw of the student's fields ω contributes to the averages of the theory.

The part of ω and of the noise that all units share only shifts the margin, so it is integrated
rather than drawn: the noise's part in closed form, and ω's part on a few nodes across the boundary.
"""

import math

import numpy as np
from numpy import float32
from numpy.typing import NDArray

from ucmdist.modelling.jit import kernel
from ucmdist.physics.ucm.finite.medians import Floats, Wiring, Workspace, noisy_margins

ERROR, ENTROPY, INFORMATION = range(3)
"""Columns of the result. |Π_m ∇p|² / (p (1 − p)) is in column INFORMATION + m."""

_NODES = 8
_NODE_SPACING = 1.15
# The share of the margins' variance that is moved into the shared noise, times the draws.
_SMOOTHING = 8.0
_ROOT_TWO_PI = math.sqrt(2 * math.pi)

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


@kernel(fastmath=True)
def _moments(margins: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(len(margins)):
        total += margins[i]
        squares += float(margins[i]) ** 2
    mean = total / len(margins)
    return mean, max(squares / len(margins) - mean**2, 0.0)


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


@kernel(fastmath=True)
def _smooth(
    margins: Floats, scale: float, shift: float, density: Floats
) -> tuple[float, float, float]:
    """The means of Φ(z) and Φ(−z), and Σ φ(z)², for z = scale × margin + shift.

    `density` gets each φ(z).
    """
    plus = minus = squares = float32(0)
    for i in range(len(margins)):
        z = float32(scale) * margins[i] + float32(shift)
        density[i], tail = _normal(abs(z))
        plus += float32(1) - tail if z > 0 else tail
        minus += tail if z > 0 else float32(1) - tail
        squares += density[i] * density[i]
    return float(plus) / len(margins), float(minus) / len(margins), float(squares)


@kernel(fastmath=True, inline="always")
def _normal(z: float32) -> tuple[float32, float32]:
    """φ(z) and H(z) for z ≥ 0, to 1e-5, in arithmetic that vectorises."""
    z = min(z, float32(8))
    y = z * z * float32(-1 / 64)
    root = float32(1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        root = root * y + float32(coefficient)
    for _ in range(5):
        root *= root
    density = root * float32(1 / _ROOT_TWO_PI)
    # Abramowitz and Stegun, 26.2.17.
    t = float32(1) / (float32(1) + float32(0.2316419) * z)
    ratio = float32(0)
    for coefficient in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530):
        ratio = (ratio + float32(coefficient)) * t
    return density, density * ratio


@kernel(fastmath=True)
def _sum_by_pivot(density: Floats, pivots: NDArray[np.uint32], gradient: Doubles) -> None:
    """∇p at each node, but for a factor: a draw's margin moves with its pivot's field alone."""
    gradient[:] = 0
    for i in range(len(pivots)):
        pivot = pivots[i]
        for node in range(_NODES):
            gradient[pivot, node] += density[node, i]


@kernel(fastmath=True)
def _add_information(
    gradient: Doubles, same_draw: Doubles, weights: Doubles, tree: Wiring, total: Doubles
) -> None:
    """Add weights × |Π_m ∇p|² for each m, from the products of distinct draws alone.

    Π_m is the mean over blocks of level m less that over blocks of level m + 1.
    """
    blocks, size, depth = len(gradient), 1, len(tree.branching)
    for level in range(depth + 1):
        squares = 0.0
        for node in range(_NODES):
            squares -= weights[node] * same_draw[node]
        for block in range(blocks):
            for node in range(_NODES):
                squares += weights[node] * gradient[block, node] ** 2
        total[INFORMATION + level] += squares / size
        if level:
            total[INFORMATION + level - 1] -= squares / size
        if level < depth:
            children = tree.branching[level]
            blocks, size = blocks // children, size * children
            for block in range(blocks):
                for node in range(_NODES):
                    gradient[block, node] = gradient[block * children, node]
                for child in range(block * children + 1, (block + 1) * children):
                    for node in range(_NODES):
                        gradient[block, node] += gradient[child, node]
