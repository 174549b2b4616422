"""Follow the free student's curve of solutions down from infinite load, by pseudo-arclength steps.

Other curves of solutions pass close by. A step counts only if it needs little correction, turns
little and keeps the orientation, which a jump to a neighbouring curve reverses.
"""

import math
from typing import NamedTuple

import numpy as np

from ucmdist.modelling.jit import kernel
from ucmdist.physics.linear import dot, moved, solve
from ucmdist.physics.ucm.infinite.free.equations import (
    NO_STATE,
    State,
    Teacher,
    linearise,
    residuals,
    state_of,
)
from ucmdist.physics.ucm.infinite.free.layers import Floats

LOAD, ABOVE_PLATEAU, LOAD_SLOPE = range(3)
"""The quantities whose crossings can be found."""

_SHORTEST_STEP = 1e-7
_MOST_NODES = 20_000


class Node(NamedTuple):
    unknowns: Floats
    tangent: Floats
    orientation: float  # ±1, or 0 if there is no solution
    load_slope: float  # d ln α̂ / ds
    state: State


@kernel
def _failed(node: Node) -> Node:
    return Node(node.unknowns, node.tangent, 0.0, node.load_slope, NO_STATE)


@kernel
def _corrected(teacher: Teacher, guess: Floats, direction: Floats) -> Node:
    """The solution on the plane through `guess` that is normal to `direction`."""
    unknowns, previous, converged = guess, math.inf, False
    jacobian = linearise(teacher, unknowns, direction)[0]
    for _ in range(20):
        correction = residuals(teacher, unknowns)
        correction[-1] = 0
        solve(jacobian, correction)
        unknowns = moved(unknowns, correction, -1.0)
        size = math.sqrt(dot(correction, correction))
        if size < 1e-13 or not size < 0.4 * previous:
            converged = size < 1e-10
            break
        previous = size

    jacobian, load_gradient = linearise(teacher, unknowns, direction)
    tangent = np.zeros(len(guess))
    tangent[-1] = 1
    orientation = solve(jacobian, tangent)
    tangent = moved(np.zeros(len(guess)), tangent, 1 / math.sqrt(dot(tangent, tangent)))
    slope = dot(load_gradient, tangent)
    node = Node(unknowns, tangent, orientation, slope, state_of(teacher, unknowns))
    return node if converged and math.isfinite(slope) else _failed(node)


@kernel
def _quantity(node: Node, which: int) -> float:
    if which == LOAD:
        return math.log(node.state.load)
    return node.state.above_plateau if which == ABOVE_PLATEAU else node.load_slope


@kernel
def _crosses(start: Node, end: Node, which: int, target: float) -> bool:
    return (_quantity(start, which) - target) * (_quantity(end, which) - target) <= 0


@kernel
def _locate(teacher: Teacher, start: Node, end: Node, which: int, target: float) -> Node:
    """Where a quantity crosses its target between two neighbours (Anderson–Björck method)."""
    chord = moved(end.unknowns, start.unknowns, -1.0)
    span = dot(chord, start.tangent)
    old, new, node = 0.0, span, end
    at_old, at_new = _quantity(start, which) - target, _quantity(end, which) - target
    tolerance = 1e-9 if which == LOAD_SLOPE else 1e-13
    for _ in range(100):
        step = at_new * (old - new) / (at_new - at_old)
        if at_new == 0 or abs(step) < tolerance:
            return node
        guess = moved(start.unknowns, chord, (new + step) / span)
        node = _corrected(teacher, guess, start.tangent)
        if node.orientation != start.orientation:
            break
        value = _quantity(node, which) - target
        if value * at_new < 0:
            old, at_old = new, at_new
        else:
            at_old *= 1 - value / at_new if value / at_new < 0.9 else 0.5
        new, at_new = new + step, value
    return _failed(node)


@kernel
def _follows(last: Node, node: Node, step: float) -> bool:
    chord = moved(node.unknowns, last.unknowns, -1.0)
    if node.orientation != last.orientation:
        return False
    if dot(node.tangent, last.tangent) < 0.98 or dot(chord, chord) > 1.02 * step**2:
        return False
    # Unless the step is tiny, the load must not have had room to turn twice (Fritsch and Carlson).
    mean_slope = math.log(node.state.load / last.state.load) / step
    first, second = last.load_slope / mean_slope, node.load_slope / mean_slope
    return step < 1e-4 or first * second < 0 or (0 < first < 3 and second < 3)


@kernel
def _finished(node: Node, least_load: float) -> bool:
    """Whether no state of interest lies further along the curve."""
    if len(node.unknowns) == 3:  # The top level.
        return node.state.load < least_load
    if node.load_slope < 0 or node.tangent[-1] > 0 or node.state.above_plateau < 0:
        return False
    # Past the spinodal, only an upper layer that is far from matched can fold the curve back.
    mismatch = node.unknowns[1:-2]
    return dot(mismatch, mismatch) < 0.02**2 or node.unknowns[-1] < -4


@kernel
def trace(teacher: Teacher, least_load: float) -> list[Node]:
    """Nodes between which the load is monotone. The last has orientation 0 after a failure.

    They run from a load above 1e9 to beyond the spinodal, or at the top level to `least_load`.
    """
    start, down = np.zeros(len(teacher.odds) + 2), np.zeros(len(teacher.odds) + 2)
    start[-1], down[-1] = 24 + 2 * math.log1p(teacher.odds[0] + teacher.t_limit), -1.0
    nodes, step = [_corrected(teacher, start, down)], 1.0
    while nodes[-1].orientation != 0 and not _finished(nodes[-1], least_load):
        last = nodes[-1]
        step = min(1.6 * step, 0.5 + 0.15 * abs(last.unknowns[-1]))
        while True:
            node = _corrected(teacher, moved(last.unknowns, last.tangent, step), last.tangent)
            if _follows(last, node, step):
                break
            step /= 2
            if step < _SHORTEST_STEP:
                break
        if step < _SHORTEST_STEP or len(nodes) > _MOST_NODES:
            node = _failed(node)
        elif _crosses(last, node, LOAD_SLOPE, 0.0):
            nodes.append(_locate(teacher, last, node, LOAD_SLOPE, 0.0))
            if nodes[-1].orientation == 0:
                break
        nodes.append(node)
    return nodes


@kernel
def best_crossing(teacher: Teacher, nodes: list[Node], which: int, target: float) -> Node:
    """Of the crossings, that with the lowest f at a given load, or else that at the lowest load."""
    best, best_rank = _failed(nodes[0]), math.inf
    if nodes[-1].orientation == 0:
        return best
    for index in range(1, len(nodes)):
        if _crosses(nodes[index - 1], nodes[index], which, target):
            node = _locate(teacher, nodes[index - 1], nodes[index], which, target)
            if node.orientation == 0:
                return node
            rank = node.state.above_plateau if which == LOAD else node.state.load
            if not rank >= best_rank:
                best, best_rank = node, rank
    return best
