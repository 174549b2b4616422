"""States of lower free energy that lie off the curve which `continuation` follows.

Far above level ℓ, a layer of the free student has two ways to be stationary: T_m near the matched
value, or collapsed by orders of magnitude. Most mixtures of the two lie on the folds of the one
curve, but some form closed loops of their own. These are found by switching layers over.
"""

import math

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

_LOWEST_LAYER = 4
"""Counted from level ℓ. The lowest collapse seen in a state of least f is at 6."""
_LEAST_MISMATCH = 0.01
"""With a smaller |η|, a layer has no reason to collapse."""
_COLLAPSED = -9.0


@kernel
def _solved_at(teacher: Teacher, guess: Floats, load: float) -> tuple[Floats, State]:
    """Newton's method at a fixed load, with steps of limited length."""
    unknowns = guess
    for _ in range(30):
        jacobian, load_gradient = linearise(teacher, unknowns, np.zeros(len(guess)))
        correction = residuals(teacher, unknowns)
        correction[-1] -= math.log(load)
        for column in range(len(guess)):
            jacobian[-1, column] = load_gradient[column]
        solve(jacobian, correction)
        size = math.sqrt(dot(correction, correction))
        if not math.isfinite(size):
            break
        unknowns = moved(unknowns, correction, -min(1.0, 2 / size))
        if size < 1e-9:
            return unknowns, state_of(teacher, unknowns)
    return unknowns, NO_STATE


@kernel
def _switched(unknowns: Floats, first: int, last: int) -> Floats:
    """A guess in which the layers from `first` to `last` take the way that `first` has not."""
    guess = unknowns.copy()
    collapse = unknowns[first] > -2
    for index in range(first, last + 1):
        guess[index] = min(unknowns[index], _COLLAPSED) if collapse else 0.0
    return guess


@kernel
def best_at_load(teacher: Teacher, unknowns: Floats, state: State) -> tuple[Floats, State]:
    """Switch one layer, or all from one upwards, for as long as that lowers f."""
    top, load = len(teacher.odds) - 2, state.load  # The output layer has one way only.
    improved = math.isfinite(load)
    while improved:
        improved = False
        for first in range(top, _LOWEST_LAYER - 1, -1):
            if abs(unknowns[first]) < _LEAST_MISMATCH:
                continue
            for last in range(first, top + 1, max(top - first, 1)):
                found, rival = _solved_at(teacher, _switched(unknowns, first, last), load)
                apart = moved(found, unknowns, -1.0)
                if rival.above_plateau < state.above_plateau and dot(apart, apart) > 1e-4:
                    unknowns, state, improved = found, rival, True
    return unknowns, state


@kernel
def earliest_transition(teacher: Teacher, unknowns: Floats, state: State) -> State:
    """Given a state that is level with the plateau, move to any rival that gets there sooner."""
    for _ in range(len(unknowns)):
        unknowns, rival = best_at_load(teacher, unknowns, state)
        if not rival.above_plateau < state.above_plateau:
            return state
        for _ in range(5):  # Newton's method, as df/dα̂ = −W.
            break_even = rival.entropy_loss / (rival.entropy_loss - rival.above_plateau)
            unknowns, rival = _solved_at(teacher, unknowns, break_even * rival.load)
        if not abs(rival.above_plateau) < 1e-9 * rival.entropy_loss:
            break
        state = rival
    return NO_STATE
