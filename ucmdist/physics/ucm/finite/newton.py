"""Solve s_m = α F_m(s) at the load α = s / F of one further pair s and F, of which s is fixed."""

from collections.abc import Callable, Sequence

import numpy as np

from ucmdist.modelling.statistics import standard_error
from ucmdist.physics import portable
from ucmdist.physics.linear import solve
from ucmdist.physics.ucm.finite.integrands import Doubles
from ucmdist.physics.ucm.finite.sampling import BATCHES, FEW_BATCHES

LOAD, ODDS = 2, 3
"""A solution's columns are the logarithms of ε_g, S, α and each s, the fixed one first."""

_STEPS = 12
_TOLERANCE = 0.1  # The last step is taken to first order, which leaves its square.
_JACOBIAN_STEP = 0.2
_SIGNIFICANT = 4.0
"""An average that is not this many errors above zero is hidden by the noise."""


class Hidden(RuntimeError):
    """The noise hides the solution. The F that sets the load is at most `largest`."""

    def __init__(self, largest: float) -> None:
        super().__init__(largest)
        self.largest = largest


def newton(
    averages: Callable[[Doubles, int], Doubles],
    columns: Callable[[Doubles], Sequence[int]],
    log_odds: Doubles,
) -> tuple[Doubles, Doubles]:
    """Newton's method with a rough Jacobian.

    Args:
        averages: From each ln s and a number of batches to a row of averages per batch.
        columns: From those rows to the columns that hold ε_g, S and the F of each s.
        log_odds: Each ln s. The first is fixed, and the others are guesses.

    Returns:
        The solution, with a row per batch, and the last rows of averages.
    """
    own, others = LOAD, slice(LOAD + 1, None)
    for _ in range(_STEPS):
        rows = averages(log_odds, BATCHES)
        found = rows[:, (chosen := columns(rows))]
        mean, error = found.mean(0), standard_error(found)
        if not np.all(mean > _SIGNIFICANT * error):
            break
        logs = portable.log(mean) + found / mean - 1
        slopes = _derivatives(averages, log_odds, rows[:FEW_BATCHES])[:, chosen] / mean
        residuals = logs[:, others] - logs[:, [own]] - (log_odds[1:] - log_odds[0])
        jacobian = np.eye(len(slopes)) - (slopes[:, others] - slopes[:, [own]])
        steps = np.array(residuals, order="C")
        for of_batch in steps:
            solve(jacobian.T.copy(), of_batch)
        longest = abs(steps.mean(0)).max(initial=0)
        if longest < _TOLERANCE:
            logs += portable.dot(steps, slopes)
            log_load = log_odds[0] - logs[:, [own]]
            solved = log_odds + np.pad(steps, [(0, 0), (1, 0)])
            return np.hstack([logs[:, :own], log_load, solved]), rows
        log_odds = log_odds + np.pad(steps.mean(0), (1, 0)) / max(1, longest)
    raise Hidden(abs(mean[own]) + 3 * error[own])


def _derivatives(
    averages: Callable[[Doubles, int], Doubles], log_odds: Doubles, rows: Doubles
) -> Doubles:
    """How the averages change with each ln s but the first."""
    shifted = log_odds + _JACOBIAN_STEP * np.eye(len(log_odds))[1:]
    changes = [(averages(each, len(rows)) - rows).mean(0) for each in shifted]
    return np.reshape(changes, (len(shifted), rows.shape[1])) / _JACOBIAN_STEP


def by_batch(logs: Doubles) -> Doubles:
    """The values themselves, still to first order in each batch's deviation."""
    mean = logs.mean(0)
    return np.asarray(portable.exp(mean) * (1 + logs - mean))
