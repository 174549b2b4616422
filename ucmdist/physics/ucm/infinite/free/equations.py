"""The free student's saddle-point equations, with the load eliminated.

The unknowns are η for the layers ℓ to L (see `layers`), then ln(B/A) and ξ = ln A, where
A = y/(1 − y) and B = x²/(y − x²). There is one equation fewer, so the solutions form a curve.
It ends, at infinite load, where ξ = ∞ and all the others are zero.
"""

import math
from typing import NamedTuple

import numpy as np

from ucmdist.modelling.jit import kernel
from ucmdist.physics.ucm.infinite.free.energy import Overlap, energy
from ucmdist.physics.ucm.infinite.free.layers import C, Floats, angle, climb, descend, from_odds

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_SMALL_OVERLAP = 0.6
_DIFFERENCE = 1e-5


class Teacher(NamedTuple):
    odds: Floats  # σ/(1 − σ) for the layers ℓ to L
    z: float  # Z_ℓ
    t_limit: float  # T_ℓ at infinite load


class State(NamedTuple):
    load: float
    q: float
    r: float
    t: float
    error: float
    energy: float  # W
    entropy_loss: float  # f + α̂W
    above_plateau: float  # f − f(plateau), below the top level


NO_STATE = State(*[math.nan] * len(State._fields))


def describe(zeta: Floats, level: int) -> Teacher:
    """For a level above 0."""
    sums = np.cumsum(np.append(1.0, zeta))
    common = C ** np.arange(len(sums)) * sums
    private = (1 - C) * np.cumsum(common)
    t_limit = sums[level] * (1 - C**level) / private[level - 1]
    return Teacher(common[level:] / private[level - 1 : -1], float(sums[level]), float(t_limit))


@kernel
def _overlaps(unknowns: Floats) -> tuple[Overlap, Overlap, float]:
    """y, x and (y − x²)/(1 − y)."""
    a = math.exp(unknowns[-1])
    y, explained = from_odds(a), from_odds(a * math.exp(unknowns[-2]))
    x = math.sqrt(y.value * explained.value)
    return y, Overlap(x, (y.rest + y.value * explained.rest) / (1 + x)), a * explained.rest


@kernel
def residuals(teacher: Teacher, unknowns: Floats) -> Floats:
    """The equations' residuals, followed by ln α̂."""
    y, x, unexplained = _overlaps(unknowns)
    result, scale = np.empty(len(unknowns)), np.empty(len(teacher.odds))
    gradient = descend(climb(teacher.odds, unknowns, y, x), result, scale)
    load = x.value / (y.rest * gradient.by_x)
    result[0] -= (teacher.t_limit * math.exp(unknowns[0]) - 1) / (2 * load)
    for index in range(len(scale)):
        result[index] /= scale[index]
    result[-2] = unexplained / x.value + 2 * gradient.by_y / gradient.by_x
    result[-1] = math.log(load)
    return result


@kernel
def linearise(teacher: Teacher, unknowns: Floats, direction: Floats) -> tuple[Floats, Floats]:
    """The equations' Jacobian with `direction` as its last row, and the gradient of ln α̂."""
    size, shifted = len(unknowns), unknowns.copy()
    jacobian, load_gradient = np.empty((size, size)), np.empty(size)
    for column in range(size):
        shifted[column] = unknowns[column] + _DIFFERENCE
        above = residuals(teacher, shifted)
        shifted[column] = unknowns[column] - _DIFFERENCE
        below = residuals(teacher, shifted)
        shifted[column] = unknowns[column]
        for row in range(size):
            jacobian[row, column] = (above[row] - below[row]) / (2 * _DIFFERENCE)
        load_gradient[column], jacobian[-1, column] = jacobian[-1, column], direction[column]
    return jacobian, load_gradient


@kernel
def plateau_energy(teacher: Teacher) -> float:
    """W at q = r = 0, below the top level."""
    nothing = Overlap(0.0, 1.0)
    top = climb(teacher.odds, np.zeros(len(teacher.odds)), nothing, nothing)[-1]
    return energy(top.q, top.c)[0]


@kernel
def _integrated_gain(teacher: Teacher, unknowns: Floats, y: Overlap, x: Overlap) -> float:
    """W − W(plateau) as the gradient's integral along a ray, where subtracting would cancel."""
    count = len(teacher.odds)
    eta, by_eta, scale = unknowns.copy(), np.empty(count), np.empty(count)
    gain = 0.0
    for node in range(len(_NODES)):
        along = 0.5 * (1 + _NODES[node])
        for index in range(1, count):
            eta[index] = along * unknowns[index]
        y_here = Overlap(along * y.value, 1 - along * y.value)
        x_here = Overlap(along * x.value, 1 - along * x.value)
        gradient = descend(climb(teacher.odds, eta, y_here, x_here), by_eta, scale)
        slope = gradient.by_y * y.value + gradient.by_x * x.value
        for index in range(1, count):
            slope += by_eta[index] * unknowns[index]
        gain += 0.5 * _WEIGHTS[node] * slope
    return gain


@kernel
def state_of(teacher: Teacher, unknowns: Floats) -> State:
    """What a solution of the equations means."""
    y, x, unexplained = _overlaps(unknowns)
    count = len(teacher.odds)
    layers, by_eta = climb(teacher.odds, unknowns, y, x), np.empty(count)
    gradient = descend(layers, by_eta, np.empty(count))
    load = x.value / (y.rest * gradient.by_x)
    # At small loads T − 1 would cancel, and its own equation gives it instead.
    t = 2 * load * by_eta[0] if load < 1 else teacher.t_limit * math.exp(unknowns[0]) - 1
    entropy_loss = 0.5 * (math.log1p(y.value / y.rest) - unexplained + t - math.log1p(t))
    if count == 1:
        gain = math.nan
    elif max(layers[0].q.value, layers[0].c.value) < _SMALL_OVERLAP:
        gain = _integrated_gain(teacher, unknowns, y, x)
    else:
        gain = gradient.energy - plateau_energy(teacher)
    return State(
        load,
        y.value * (1 + t),
        x.value * math.sqrt((1 + t) * teacher.z),
        t,
        angle(layers[-1].c) / math.pi,
        gradient.energy,
        entropy_loss,
        entropy_loss - load * gain,
    )
