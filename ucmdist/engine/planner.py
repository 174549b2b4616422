"""Hand out the missing points in blocks that take a given time, costly points first."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ucmdist.modelling import Status
from ucmdist.store.create import point_bytes
from ucmdist.store.plan import RunPlan
from ucmdist.store.store import Store
from ucmdist.sweep.grid import Points

_BLOCK_BYTES = 10_000_000
_BLOCK_POINTS = 2**17
_WINDOW_POINTS = 2**17
_GROWTH = 32
_BRIEF_SECONDS = 0.02


@dataclass(frozen=True)
class Block:
    """`costs` are in the model's own units. A block that was on a crashed worker is `suspect`.

    One that went down with a whole job has a `largest_crowd`: the most blocks, itself included,
    that its next job may hold at once. `at_least` is how many seconds it ran before a walltime
    cut it short.
    """

    points: Points
    costs: NDArray[np.float64]
    suspect: bool = False
    largest_crowd: float = math.inf
    at_least: float = 0.0

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Block":
        return replace(self, points=self.points[rows], costs=self.costs[rows])

    def for_sending(self) -> Points | range:
        first, last = int(self.points[0]), int(self.points[-1])
        consecutive = last - first == len(self) - 1 and bool((np.diff(self.points) == 1).all())
        return range(first, last + 1) if consecutive else self.points


class Planner:
    """Holds a window of the missing points at a time, so its memory does not grow with the grid."""

    def __init__(self, plan: RunPlan, store: Store) -> None:
        self._plan, self._store = plan, store
        self._chunks: deque[int] = deque()
        self.total = 0
        self.store_has_results = False
        for number, (chunk, status) in enumerate(plan.statuses()):
            self.store_has_results |= bool((status == Status.DONE).any())
            if count := len(plan.to_compute(chunk, status)):
                self._chunks.append(number)
                self.total += count
        self.waiting = self._unread = self.total
        self._blocks: deque[Block] = deque()
        self._scouted: Points = np.empty(0, np.int64)
        by_bytes = _BLOCK_BYTES // point_bytes(plan.sweep.model, plan.lengths)
        self._largest = max(1, min(_BLOCK_POINTS, by_bytes))
        self._proven = 0
        self._cost_read = self._cost_done = 0.0
        self._recent_seconds = self._recent_cost = 0.0

    def take(self, seconds: float, seats: int, crowd: int) -> Block | None:
        """At least one point, and about that many seconds, for a job that holds `crowd` blocks."""
        place = self._first_that_can_join(crowd)
        if place is None:
            self._read_window()
            place = self._first_that_can_join(crowd)
        if place is None:
            return None
        block = self._blocks[place]
        del self._blocks[place]
        # Small until the pace is known, and again at the end, so that all seats finish together.
        ends = np.cumsum(block.costs[: min(self._largest, self._proven * _GROWTH)])
        brief, fitting = np.searchsorted(ends * self._pace, [_BRIEF_SECONDS, seconds], "right")
        count = int(max(1, min(fitting, max(brief, math.ceil(self.waiting / seats)))))
        if count < len(block):
            self._blocks.insert(place, block[count:])
        self.waiting -= count
        return block[:count]

    def give_back(self, block: Block) -> None:
        if len(block):
            self._blocks.appendleft(block)
            self.waiting += len(block)

    def record(self, block: Block, seconds: float) -> None:
        """Learn from a finished block. Earlier ones fade fast, since the first ones compile."""
        cost = float(block.costs.sum())
        self._recent_seconds = self._recent_seconds / 2 + seconds
        self._recent_cost = self._recent_cost / 2 + cost
        self._cost_done += cost
        self._proven = max(self._proven, len(block))

    def expected(self, block: Block) -> float:
        """Seconds; 0 until a first block has been timed."""
        return max(block.at_least, float(block.costs.sum()) * self._pace)

    @property
    def share_done(self) -> float:
        """By cost, taking the points not yet read to be like those that are."""
        read = self.total - self._unread
        return self._cost_done / self._cost_read * read / self.total if read else 0.0

    def scout(self, count: int) -> Points:
        """Put points from all over the grid at the front."""
        rng = np.random.default_rng(0)
        chunks = rng.permutation(self._chunks)[:count].tolist()
        share = math.ceil(count / max(1, len(chunks) + len(self._blocks)))
        scouts = []
        for place, block in enumerate(list(self._blocks)):
            chosen = rng.permutation(len(block)) < share
            scouts.append(block[chosen])
            self._blocks[place] = block[~chosen]
        for number in chunks:
            scouts.append(self._priced(rng.permutation(self._points_of(number))[:share]))
            self._scouted = np.append(self._scouted, scouts[-1].points)
        self._blocks = deque(block for block in (*scouts, *self._blocks) if len(block))
        return np.concatenate([block.points for block in scouts])

    @property
    def _pace(self) -> float:
        return self._recent_seconds / self._recent_cost if self._recent_cost else 0.0

    def _first_that_can_join(self, crowd: int) -> int | None:
        return next((i for i, b in enumerate(self._blocks) if crowd < b.largest_crowd), None)

    def _points_of(self, number: int) -> Points:
        chunk = self._store.chunking[number]
        points = self._plan.to_compute(chunk, self._store.read_chunk("status", chunk))
        return points[~np.isin(points, self._scouted)] if self._scouted.size else points

    def _priced(self, points: Points) -> Block:
        block = Block(points, self._plan.grid.costs(self._plan.sweep.model, points))
        self._unread -= len(block)
        self._cost_read += float(block.costs.sum())
        return block

    def _read_window(self) -> None:
        parts: list[Points] = []
        while self._chunks and sum(map(len, parts)) < _WINDOW_POINTS:
            parts.append(self._points_of(self._chunks.popleft()))
        if sum(map(len, parts)):
            window = self._priced(np.concatenate(parts))
            if np.ptp(window.costs):
                # Points of like cost stay in their order, so that a block fills few chunks.
                window = window[np.argsort(-np.rint(np.log2(window.costs)), kind="stable")]
            self._blocks.append(window)
