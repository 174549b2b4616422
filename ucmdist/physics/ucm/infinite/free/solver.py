"""The free student's outputs, for teachers of one depth and level."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ucmdist.modelling.jit import kernel
from ucmdist.physics.ucm.infinite.free.continuation import (
    ABOVE_PLATEAU,
    LOAD,
    Node,
    best_crossing,
    trace,
)
from ucmdist.physics.ucm.infinite.free.equations import (
    NO_STATE,
    State,
    Teacher,
    describe,
    plateau_energy,
)
from ucmdist.physics.ucm.infinite.free.layers import Floats
from ucmdist.physics.ucm.infinite.free.rivals import best_at_load, earliest_transition
from ucmdist.physics.ucm.infinite.matched import solver as matched

Rows = NDArray[np.int64]

_LINEAR_BELOW = 1e-24
"""Below this load, at the top level, q, r and f are linear in it, and t is quadratic."""


def critical(depth: int, level: int, zeta: Floats, rows: Rows, out: Floats) -> None:
    """Fill the columns `rows` of `out`, which has a row for each output of `ucm.critical`."""
    matched.critical(depth, level, zeta, rows, out)  # The plateau and the floor are the same.
    alpha_hat_s, alpha_hat_c, q_s, q_c, _, eps_c, _, r_c, t_c = out
    for teacher, alike in _unmatched_teachers(depth, level, zeta, rows):
        onset, jump = _critical(teacher)
        alpha_hat_s[alike], q_s[alike] = onset.load, onset.q
        alpha_hat_c[alike], eps_c[alike] = jump.load, jump.error
        q_c[alike], r_c[alike], t_c[alike] = jump.q, jump.r, jump.t


def curve(depth: int, level: int, zeta: Floats, alpha_hat: Floats, rows: Rows, out: Floats) -> None:
    """The same for `ucm.curve`."""
    matched.curve(depth, level, zeta, alpha_hat, rows, out)
    fill = _smooth_curve if level == depth else _curve_with_plateau
    for teacher, alike in _unmatched_teachers(depth, level, zeta, rows):
        fill(teacher, alpha_hat, alike, out)


def _unmatched_teachers(
    depth: int, level: int, zeta: Floats, rows: Rows
) -> Iterator[tuple[Teacher, Rows]]:
    """Each teacher, once, whose free student differs from its matched one, and its rows."""
    rows = rows[np.any(zeta[rows, :level] != 0, axis=1)]
    rows = rows[np.lexsort(zeta[rows, :depth].T)]
    changes = np.flatnonzero(np.any(np.diff(zeta[rows, :depth], axis=0) != 0, axis=1)) + 1
    for alike in np.split(rows, changes) if len(rows) else []:
        yield describe(zeta[alike[0], :depth], level), alike


@kernel
def _specialised(teacher: Teacher, nodes: list[Node], load: float) -> State:
    node = best_crossing(teacher, nodes, LOAD, math.log(load))
    return best_at_load(teacher, node.unknowns, node.state)[1]


@kernel
def _spinodal_and_transition(teacher: Teacher, nodes: list[Node]) -> tuple[State, State]:
    onset = nodes[0].state
    for node in nodes:
        if node.state.load < onset.load:
            onset = node.state
    jump = best_crossing(teacher, nodes, ABOVE_PLATEAU, 0.0)
    return onset, earliest_transition(teacher, jump.unknowns, jump.state)


@kernel
def _critical(teacher: Teacher) -> tuple[State, State]:
    return _spinodal_and_transition(teacher, trace(teacher, 0.0))


@kernel
def _curve_with_plateau(teacher: Teacher, loads: Floats, rows: Rows, out: Floats) -> None:
    nodes, plateau = trace(teacher, 0.0), plateau_energy(teacher)
    onset, jump = _spinodal_and_transition(teacher, nodes)
    for row in rows:
        load, eps_plateau = loads[row], out[5, row]
        exists = not load < onset.load
        state = _specialised(teacher, nodes, load) if exists else NO_STATE
        if math.isnan(jump.load) or (exists and math.isnan(state.load)):
            stable = NO_STATE
        elif load < jump.load:
            stable = State(load, 0.0, 0.0, 0.0, eps_plateau, plateau, 0.0, 0.0)
        else:
            stable = state
        _report(stable, load, state.error, row, out)


@kernel
def _smooth_curve(teacher: Teacher, loads: Floats, rows: Rows, out: Floats) -> None:
    nodes = trace(teacher, _LINEAR_BELOW)
    for row in rows:
        load = loads[row]
        state = _specialised(teacher, nodes, max(load, _LINEAR_BELOW))
        if load < _LINEAR_BELOW:
            part = load / _LINEAR_BELOW
            q, r, t = part * state.q, part * state.r, part**2 * state.t
            state = State(load, q, r, t, state.error, state.energy, 0.0, math.nan)
        _report(state, load, state.error, row, out)


@kernel
def _report(stable: State, load: float, eps_specialised: float, row: int, out: Floats) -> None:
    out[0, row], out[1, row], out[2, row], out[3, row] = stable.error, stable.q, stable.r, stable.t
    out[4, row], out[6, row] = stable.entropy_loss - load * stable.energy, eps_specialised
