"""Nested lattices: level 0 is the coarse start, and each further level halves its intervals."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np

Node = tuple[int, ...]
"""An index along each axis."""
Interval = tuple[int, int]
Box = tuple[Interval, ...]
"""A cell, by its ends along each axis."""


class Subdivision:
    """One axis of `length` values, of which `start` are at level 0."""

    def __init__(self, length: int, start: int) -> None:
        self.length = length
        self.coarse: list[int] = (
            np.rint(np.linspace(0, length - 1, min(start, length))).astype(int).tolist()
        )
        self.finest = max(high - low - 1 for low, high in pairwise(self.coarse)).bit_length()

    def interval(self, index: int, level: int) -> Interval:
        """The interval of that level that holds the step from `index` to the next value."""
        if level >= self.finest:
            return index, index + 1
        place = bisect_right(self.coarse, index)
        low, high = self.coarse[place - 1], self.coarse[place]
        for _ in range(level):
            middle = (low + high) // 2
            low, high = (low, middle) if index < middle else (middle, high)
        return low, high

    def beside(self, index: int, level: int) -> list[Interval]:
        """The intervals of that level that end at one of its values."""
        steps = (step for step in (index - 1, index) if 0 <= step < self.length - 1)
        return [self.interval(step, level) for step in steps]

    def level_of(self, index: int) -> int:
        """The first level that has this value."""
        if index == self.length - 1:
            return 0
        return next(n for n in range(self.finest + 1) if self.interval(index, n)[0] == index)

    def cut(self, low: int, high: int) -> int | None:
        """A value between the two, from the first level that has one."""
        ends = (self.interval(low, level)[1] for level in range(self.finest + 1))
        return next((end for end in ends if end < high), None) if high - low > 1 else None


class Lattice:
    def __init__(self, shape: Sequence[int], start: int) -> None:
        self.axes = [Subdivision(length, start) for length in shape]
        self.finest = max(axis.finest for axis in self.axes)

    def coarse(self) -> Iterator[Node]:
        return product(*(axis.coarse for axis in self.axes))

    def level_of(self, node: Node) -> int:
        return max(axis.level_of(index) for axis, index in zip(self.axes, node, strict=True))

    def neighbours(self, node: Node, level: int) -> list[Node]:
        return [
            moved(node, number, low if low < node[number] else high)
            for number, axis in enumerate(self.axes)
            for low, high in axis.beside(node[number], level)
        ]

    def cut(self, low: Node, high: Node) -> Node | None:
        """A node between two of one line, from the first level that has one."""
        (number,) = (n for n in range(len(low)) if low[n] != high[n])
        index = self.axes[number].cut(low[number], high[number])
        return None if index is None else moved(low, number, index)

    def cells_around(self, low: Node, high: Node, level: int) -> Iterator[Box]:
        """The cells of that level that share one of its edges."""
        sides = (
            axis.beside(first, level) if first == last else [(first, last)]
            for axis, first, last in zip(self.axes, low, high, strict=True)
        )
        return product(*sides)

    def cell_over(self, box: Box, level: int) -> Box:
        """The cell of that level that holds a finer one."""
        sides = zip(self.axes, box, strict=True)
        return tuple(axis.interval(low, level) for axis, (low, _) in sides)


def moved(node: Node, axis: int, index: int) -> Node:
    return (*node[:axis], index, *node[axis + 1 :])


def edges(box: Box) -> Iterator[tuple[int, Node, Node]]:
    """Each edge of a cell: its axis and its two ends."""
    for corner in product(*box):
        for axis, (low, high) in enumerate(box):
            if corner[axis] == low:
                yield axis, corner, moved(corner, axis, high)
