"""Which nodes of one slice the contours need.

The edges of the coarse lattice that a contour crosses are bisected. From each crossing, the contour
is followed from cell to cell. Each such step is a generator that yields the nodes that it needs and
is sent their estimates. It depends on nothing else, so the order of the steps does not matter.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import fmean
from typing import Any

from ucmdist.sweep.refinement.lattice import Box, Lattice, Node, edges
from ucmdist.sweep.refinement.sampler import Estimate

Question = tuple[Node, bool]
"""A node, and whether its estimate must be precise: it places a contour, and not only finds one."""
_Step = Generator[list[Question], list[Estimate], None]

_NO_SIDE = -1
_CLEAR = 6.0
"""Two values differ if they are this many errors apart.

With fewer, outliers would draw extra vertices to themselves, and two errors would cover too little.
"""
_STEEP = 2.0
"""A cell is wider than the noise if the output changes by this many errors across it."""
_LONGEST_RIM = 32
"""A contour that ends among points without a value is sought again for so many cells."""


@dataclass(slots=True)
class _Waiting:
    step: _Step
    questions: list[Question]
    unanswered: int


class Tracer:
    """Asks for nodes through `advance`, and learns of them through `answer`."""

    def __init__(self, lattice: Lattice, at: Sequence[float]) -> None:
        self._lattice, self._at = lattice, sorted(at)
        self._answers: dict[Question, Estimate] = {}
        self._waiting: dict[Question, list[_Waiting]] = {}
        self._ready: list[tuple[_Step, list[Estimate] | None]] = []
        self._begun: set[tuple[Any, ...]] = set()
        self._reach: dict[tuple[Box, int], int] = {}
        for node in lattice.coarse():
            self._ready.append((self._start(node), None))

    def answer(self, question: Question, estimate: Estimate) -> None:
        self._answers[question] = estimate
        for each in self._waiting.pop(question):
            each.unanswered -= 1
            if not each.unanswered:
                self._ready.append((each.step, [self._answers[asked] for asked in each.questions]))

    def advance(self) -> list[Question]:
        """Go on as far as the answers allow. Returns the new questions."""
        new: list[Question] = []
        while True:
            if not self._ready and not self._waiting:
                self._close_gaps()
            if not self._ready:
                return new
            step, estimates = self._ready.pop()
            try:
                questions = next(step) if estimates is None else step.send(estimates)
            except StopIteration:
                continue
            if open_ones := [each for each in questions if each not in self._answers]:
                waiting = _Waiting(step, questions, len(open_ones))
                new += [each for each in open_ones if each not in self._waiting]
                for each in open_ones:
                    self._waiting.setdefault(each, []).append(waiting)
            else:
                self._ready.append((step, [self._answers[each] for each in questions]))

    def _begin(self, step: Callable[..., _Step], *arguments: Any) -> None:
        if (key := (step.__name__, *arguments)) not in self._begun:
            self._begun.add(key)
            self._ready.append((step(*arguments), None))

    def _side(self, estimate: Estimate) -> int:
        """How many contours lie below the value. A tie counts as below, as in the analysis."""
        return bisect_left(self._at, estimate.mean) if math.isfinite(estimate.mean) else _NO_SIDE

    def _is_crossed(self, one: Estimate, other: Estimate) -> bool:
        sides = self._side(one), self._side(other)
        return sides[0] != sides[1] and _NO_SIDE not in sides

    def _start(self, node: Node) -> _Step:
        around = self._lattice.neighbours(node, 0)
        for other in around:
            if node < other:
                self._begin(self._span, node, other, 0, False)
        here, *others = yield _rough(node, *around)
        for sign in (1, -1):
            # Of equal nodes only the first is a peak, or each node of a plateau would be one.
            is_peak = all(
                sign * here.mean > sign * there.mean or (here.mean == there.mean and node < other)
                for other, there in zip(around, others, strict=True)
            )
            if is_peak and _is_clear(sign * here.mean - _lowest(sign, others), here, *others):
                self._begin(self._climb, node, sign)

    def _climb(self, node: Node, sign: int) -> _Step:
        """Seek a small closed contour around a coarse peak or, for a `sign` of −1, a pit."""
        (here,) = yield _rough(node)
        side = self._side(here)
        if side == _NO_SIDE or not 0 <= side + sign <= len(self._at):
            return
        goal = self._at[min(side, side + sign)]
        for level in range(1, self._lattice.finest + 1):
            origin = node
            while True:
                around = self._lattice.neighbours(node, level)
                others = yield _rough(*around)
                pairs = zip(others, around, strict=True)
                higher = [pair for pair in pairs if sign * pair[0].mean > sign * here.mean]
                if not higher:
                    break
                there, best = max(higher, key=lambda pair: sign * pair[0].mean)
                if self._side(there) != side:
                    self._begin(self._span, *sorted((node, best)), level, False)
                    return
                node, here = best, there
            fall = sign * here.mean - _lowest(sign, [here, *others])
            out_of_reach = node == origin and abs(goal - here.mean) > fall
            if out_of_reach or not _is_clear(fall, here):
                return

    def _span(self, low: Node, high: Node, level: int, precise: bool) -> _Step:
        """Find where the contours cross between two nodes of a line, at `level` or finer."""
        one, other = yield [(low, precise), (high, precise)]
        if self._side(one) == self._side(other):
            return
        lattice, crossed = self._lattice, self._is_crossed(one, other)
        noisy = crossed and not _is_clear(abs(one.mean - other.mean), one, other)
        level = max(level, *map(lattice.level_of, (low, high))) if noisy else level
        middle = lattice.cut(low, high)
        if middle and (not noisy or lattice.level_of(middle) <= level):
            self._begin(self._span, low, middle, level, precise)
            self._begin(self._span, middle, high, level, precise)
        elif crossed:
            level = level if noisy else lattice.finest
            for box in lattice.cells_around(low, high, level):
                self._begin(self._cell, box, level)

    def _cell(self, box: Box, level: int) -> _Step:
        """Follow the contours through a cell, or through a larger one if the noise is wider."""
        corners = list(product(*box))
        found = dict(zip(corners, (yield [(node, True) for node in corners]), strict=True))
        if _NO_SIDE in map(self._side, found.values()):
            self._walk_rim(box, level, min(2**level, _LONGEST_RIM))
        elif level and not _is_steep(box, found):
            self._begin(self._cell, self._lattice.cell_over(box, level - 1), level - 1)
            return
        for _, low, high in edges(box):
            if self._is_crossed(found[low], found[high]):
                self._begin(self._span, low, high, level, True)

    def _walk_rim(self, box: Box, level: int, reach: int) -> None:
        if reach > self._reach.get((box, level), 0):  # A shorter walk would find nothing new.
            self._reach[box, level] = reach
            self._ready.append((self._rim(box, level, reach), None))

    def _rim(self, box: Box, level: int, reach: int) -> _Step:
        """Walk along the border of points without a value, to where a contour leaves them."""
        corners = list(product(*box))
        found = dict(zip(corners, (yield _rough(*corners)), strict=True))
        for _, low, high in edges(box):
            if self._is_crossed(found[low], found[high]):
                self._begin(self._span, low, high, level, False)
            elif self._side(found[low]) != self._side(found[high]):
                for beside in self._lattice.cells_around(low, high, level):
                    self._walk_rim(beside, level, reach - 1)

    def _close_gaps(self) -> None:
        """Look between the computed nodes of each line that lie on either side of a contour.

        The analysis would interpolate there, though points without a value may lie between. Which
        nodes are next to each other is settled only while no step waits.
        """
        ordered = sorted(self._answers.items(), key=lambda answer: answer[0])
        best = {node: estimate for (node, _), estimate in ordered}
        for axis in range(len(self._lattice.axes)):
            lines = defaultdict(list)
            for node in best:
                lines[node[:axis] + node[axis + 1 :]].append(node)
            for low, high in (pair for line in lines.values() for pair in pairwise(line)):
                one, other = best[low], best[high]
                apart = high[axis] - low[axis] > 1 and self._is_crossed(one, other)
                if apart and _is_clear(abs(one.mean - other.mean), one, other):
                    self._begin(self._span, low, high, 0, False)


def _rough(*nodes: Node) -> list[Question]:
    return [(node, False) for node in nodes]


def _lowest(sign: int, estimates: Sequence[Estimate]) -> float:
    """The least of the values times `sign`. The first must be a number."""
    return min(sign * each.mean for each in estimates)


def _noise(estimates: Sequence[Estimate]) -> float:
    return math.hypot(*(each.error for each in estimates)) / math.sqrt(len(estimates))


def _is_clear(difference: float, *estimates: Estimate) -> bool:
    return difference > _CLEAR * _noise(estimates)


def _is_steep(box: Box, corners: dict[Node, Estimate]) -> bool:
    """Whether the cell is wider than the noise. In a saddle only the corners' range shows that."""
    if not (noise := _noise(list(corners.values()))):
        return True
    rises = defaultdict(list)
    for axis, low, high in edges(box):
        rises[axis].append(corners[high].mean - corners[low].mean)
    means = [each.mean for each in corners.values()]
    slope = math.hypot(*map(fmean, rises.values()))
    return slope > _STEEP * noise or max(means) - min(means) > (_CLEAR + _STEEP) * noise
