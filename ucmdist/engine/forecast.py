"""How long work will take, as a range that says how little may be known of it."""

import math
from collections import deque

_RECENT = 1 / 3
"""The share of a run's time over which its present speed is measured."""
_SAMPLES = 100
_NARROW = 2
"""A range whose ends are within this factor is shown as one figure."""

Range = tuple[float, float]


def widened(low: float, high: float, timed: int) -> Range:
    """By two standard errors, if the times of `timed` points scatter by as much as their mean."""
    factor = 1 + 2 / math.sqrt(timed)
    return low / factor, high * factor


def figures(low: float, high: float) -> list[float]:
    """Both ends, or just the middle."""
    return [low, high] if high > _NARROW * low else [math.sqrt(low * high)]


class Forecast:
    """The time left of a run, between that at its average speed and that at its present one."""

    def __init__(self) -> None:
        self._past: deque[tuple[float, float]] = deque([(0.0, 0.0)])

    def left(self, seconds: float, share: float, finished: int, longest: float) -> Range | None:
        """After `seconds`, so many points have `finished`, which are that `share` of the work.

        A task has been running for the `longest` seconds, and may need as many again.
        """
        if seconds > self._past[-1][0] * (1 + 1 / _SAMPLES):
            self._past.append((seconds, share))
        while len(self._past) > 1 and self._past[1][0] < (1 - _RECENT) * seconds:
            self._past.popleft()
        if not (seconds and share and finished):
            return None
        then, share_then = self._past[0]
        # If no point has ended lately, the next may be about to.
        gained = max(share - share_then, share / finished)
        paces = seconds / share, (seconds - then) / gained
        to_do = max(0, 1 - share)
        low, high = widened(min(paces) * to_do, max(paces) * to_do, finished)
        return low, max(high, longest)
