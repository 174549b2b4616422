"""How long points take, as measured, and from that how large a block should be."""

import numpy as np

from ucmdist.engine.policy.blocks import Block

BLOCKS_PER_SECOND = 64
"""What one driver takes in with CPU to spare."""
_BLOCK_SECONDS = 1.0
_SHORTEST_SHARE = 1 / 32
"""Of a usual block. In shorter ones the round trip would outweigh the work."""
_GROWTH = 32
"""A block has at most so many times the points of the largest that has been timed."""
_BLOCK_POINTS = 2**18
_BLOCK_BYTES = 5_000_000
_BYTES_UNDER_WAY = 500_000_000
"""The results of all running tasks, which may reach the driver at once."""


def block_seconds(slots: int) -> float:
    """Blocks lengthen with the pool, so that their rate stays one that the driver can bear."""
    return max(_BLOCK_SECONDS, slots / BLOCKS_PER_SECOND)


class Pace:
    def __init__(self, point_bytes: int) -> None:
        self._point_bytes = point_bytes
        self._seconds = self._cost = 0.0
        self._largest_timed = 0

    @property
    def seconds_per_cost(self) -> float:
        """0 until a first block has been timed."""
        return self._seconds / self._cost if self._cost else 0.0

    def record(self, block: Block, seconds: float, slots: int) -> None:
        """Each round of blocks halves the weight of the earlier ones, since the first compile."""
        fading = 0.5 ** (1 / max(1, slots // 2))
        self._seconds = self._seconds * fading + seconds
        self._cost = self._cost * fading + block.cost
        self._largest_timed = max(self._largest_timed, len(block))

    def size(self, block: Block, time_left: float, cost_waiting: float, slots: int) -> int:
        """How many of a block's first points make one task: at least one."""
        usual = block_seconds(slots)
        # Shorter towards the end, so that all slots finish together.
        share = cost_waiting * self.seconds_per_cost / (2 * slots)
        seconds = min(time_left, usual, max(share, usual * _SHORTEST_SHARE))
        by_bytes = min(_BLOCK_BYTES, _BYTES_UNDER_WAY // slots) // self._point_bytes
        most = min(_BLOCK_POINTS, by_bytes, self._largest_timed * _GROWTH)
        costs = block.costs[:most]
        if costs.sum() * self.seconds_per_cost <= seconds:
            return max(1, len(costs))
        ends = np.cumsum(costs) * self.seconds_per_cost
        return max(1, int(np.searchsorted(ends, seconds, "right")))
