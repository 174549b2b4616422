"""What a model gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ucmdist.modelling.parameters import labels


@dataclass(frozen=True)
class Dimension:
    """A further dimension of an output.

    `values` is its coordinate, or its length (the coordinate is then 0, 1, …), or a function that
    gives the length from the parameters that it names, such as `lambda L: L + 1`.
    """

    name: str
    values: int | Sequence[float] | NDArray[Any] | Callable[..., int]
    description: str = ""
    symbol: str = ""

    @property
    def attrs(self) -> dict[str, str | int]:
        """The attributes of its coordinate in a store."""
        return labels(self.name, self.description, self.symbol)

    def coordinate(self, length: int) -> NDArray[Any]:
        if callable(self.values) or isinstance(self.values, int):
            return np.arange(length)
        return np.asarray(self.values)


@dataclass(frozen=True)
class Output:
    """One result of a model. It is stored as float64, and a boolean as 0 or 1."""

    name: str
    description: str = ""
    symbol: str = ""
    dims: Sequence[Dimension] = ()

    @property
    def attrs(self) -> dict[str, str | int]:
        """The attributes of its variable in a store."""
        return labels(self.name, self.description, self.symbol)


class Invalid(Exception):
    """Raised by a model where no such point exists. That is not a failure."""


@dataclass(frozen=True)
class Outcome:
    """What a vectorised model returns when some of its points have no result.

    `invalid` and `failed` map a reason to a boolean mask over the points; invalid takes precedence.
    """

    values: Mapping[str, ArrayLike]
    invalid: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    failed: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
