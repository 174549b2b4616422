"""Measure how long points take, and work out from that how large a block should be."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ucmdist.engine.policy.blocks import Block

BLOCKS_PER_SECOND = 64
"""The rate of results that one driver can take in with CPU to spare."""
_BLOCK_SECONDS = 1.0
_SHORTEST_SHARE = 1 / 32
"""The shortest block, as a share of a usual one. Below it, the round trip outweighs the work."""
_GROWTH = 32
"""A block has at most so many times the points of the largest that has been timed."""
_BLOCK_POINTS = 2**18
_BLOCK_BYTES = 5_000_000
_BYTES_UNDER_WAY = 500_000_000
"""The most bytes of results of all running tasks, since they may reach the driver at once."""


def block_seconds(slots: int) -> float:
    """The usual duration of a block. It grows with the pool, so that the driver can keep up."""
    return max(_BLOCK_SECONDS, slots / BLOCKS_PER_SECOND)


class Limits(NamedTuple):
    """The limits on the size of one task.

    Attributes:
        seconds: About how long the task should take.
        most: The most points that it may have.
        longest: A first point is taken even if it exceeds `seconds`, but not if it exceeds this.
    """

    seconds: float
    most: int
    longest: float


@dataclass
class _Rate:
    """A running average of the seconds for each unit of cost. It is 0 until a block is timed."""

    seconds: float = 0.0
    cost: float = 0.0

    @property
    def per_cost(self) -> float:
        return self.seconds / self.cost if self.cost else 0.0

    def record(self, seconds: float, cost: float, slots: int) -> None:
        """Add a timed block. Earlier blocks fade, since the first ones include compiling.

        Their weight halves each time that half of the slots have reported.
        """
        fading = 0.5 ** (1 / max(1, slots // 2))
        self.seconds, self.cost = self.seconds * fading + seconds, self.cost * fading + cost


class Pace:
    """Converts the costs that a model declares to seconds, from the times of finished tasks.

    Points and set-ups are timed apart, since a model may misjudge one of them. `point_bytes` is the
    size of one point's results.
    """

    def __init__(self, point_bytes: int) -> None:
        self._point_bytes = point_bytes
        self._points, self._setups = _Rate(), _Rate()
        self._largest_timed = 0

    @property
    def seconds_per_cost(self) -> float:
        """The seconds per unit of a point's cost; 0 until a task without a set-up has ended."""
        return self._points.per_cost

    def seconds(self, cost: float, setup_cost: float = 0.0) -> float:
        """The time of points and set-ups with these costs. A kind that is not timed counts as 0."""
        return cost * self._points.per_cost + setup_cost * self._setups.per_cost

    def expected(self, cost: float, setup_cost: float = 0.0) -> float:
        """Like `seconds`, but a kind that has not been timed is assumed to have the other's pace.

        If neither has been timed, a unit of cost counts as one second.
        """
        points, setups = self._points.per_cost, self._setups.per_cost
        return cost * (points or setups or 1.0) + setup_cost * (setups or points or 1.0)

    def record(self, block: Block, setup_cost: float, seconds: float, slots: int) -> None:
        """Take in the `seconds` of a task that computed this block, and set-ups of this cost.

        The set-ups get the time that the points do not explain. A task that is quicker than its
        points alone should be shows that those have become quicker.
        """
        if setup_cost:
            expected = self.seconds(block.cost)
            rest = max(seconds - expected, _SHORTEST_SHARE * seconds)
            self._setups.record(rest, setup_cost, slots)
            if seconds < expected:
                self._points.record(seconds - rest, block.cost, slots)
        else:
            self._points.record(seconds, block.cost, slots)
        self._largest_timed = max(self._largest_timed, len(block))

    def limits(self, time_left: float, waiting: float, slots: int, longest: float) -> Limits:
        """The limits for the next task.

        Args:
            time_left: The seconds that its worker can still be used for.
            waiting: The seconds of all the work that has not begun.
            slots: The size of the pool.
            longest: Is passed on as `Limits.longest`.
        """
        usual = block_seconds(slots)
        # Shorter towards the end, so that all slots finish together.
        seconds = min(time_left, usual, max(waiting / (2 * slots), usual * _SHORTEST_SHARE))
        by_bytes = min(_BLOCK_BYTES, _BYTES_UNDER_WAY // slots) // self._point_bytes
        most = min(_BLOCK_POINTS, by_bytes, self._largest_timed * _GROWTH)
        return Limits(seconds, max(1, most), longest)

    def count(self, block: Block, seconds: float, most: int) -> int:
        """How many of a block's first points fit into `seconds`: at least 1, and at most `most`."""
        costs = block.costs[:most]
        if self.seconds(costs.sum()) <= seconds:
            return len(costs)
        ends = np.cumsum(costs) * self.seconds_per_cost
        return max(1, int(np.searchsorted(ends, seconds, "right")))
