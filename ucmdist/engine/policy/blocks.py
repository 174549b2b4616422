"""A block is some points that one task computes."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ucmdist.modelling import Cause

Points = NDArray[np.int64]


@dataclass(frozen=True)
class Failure:
    """One failed attempt at some points.

    `weight` is how sure it is to happen again. Failures must add up to 1 before a point is blamed.
    """

    host: str
    cause: Cause
    weight: float


@dataclass(frozen=True)
class History:
    """What earlier attempts have shown of a block.

    `concurrency` is the most tasks, this one included, that its worker may run at once. `at_least`
    is how many seconds it had run when a walltime cut it short. A `probe` is a point that goes
    first, to find out whether the model works anywhere on the grid.
    """

    failures: tuple[Failure, ...] = ()
    concurrency: float = math.inf
    at_least: float = 0.0
    probe: bool = False


UNTRIED = History()


@dataclass(frozen=True, eq=False)
class Block:
    """`points` are numbers in the store's grid, and `costs` are in the model's own units."""

    points: Points
    costs: NDArray[np.float64]
    history: History = UNTRIED

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Block":
        return Block(self.points[rows], self.costs[rows], self.history)

    def noting(self, **changes: Any) -> "Block":
        """The same points, with these changes to their history."""
        return Block(self.points, self.costs, replace(self.history, **changes))

    @cached_property
    def cost(self) -> float:
        return float(self.costs.sum())

    @cached_property
    def cheapest(self) -> float:
        return float(self.costs.min())

    @cached_property
    def _span(self) -> tuple[int, int]:
        return (int(self.points.min()), int(self.points.max())) if len(self) else (0, -1)

    def shared_with(self, other: "Block") -> NDArray[np.bool_] | None:
        """The mask of the points that `other` has too, or None if there is none."""
        if self._span[0] > other._span[1] or other._span[0] > self._span[1]:
            return None
        mask = np.isin(self.points, other.points)
        return mask if mask.any() else None
