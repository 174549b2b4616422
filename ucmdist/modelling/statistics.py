"""The standard error of a mean, for models and for the analysis of their results."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def standard_error(values: ArrayLike, axis: int = 0, *, skipna: bool = False) -> Any:
    """The standard error of the mean of independent values, from their scatter.

    From xarray: `array.reduce(standard_error, "sample", skipna=True)`.

    Args:
        values: Numbers, with the independent ones along `axis`.
        axis: The axis that the mean is taken over.
        skipna: Whether NaN stands for a missing value. Otherwise it makes the error NaN.

    Returns:
        An array without that axis, which is NaN where there are fewer than two values.
    """
    values = np.asarray(values)
    present = ~np.isnan(values) if skipna else np.ones(values.shape, bool)
    count = present.sum(axis, keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(present, values, 0).sum(axis, keepdims=True) / count
        squares = np.square(np.where(present, values - mean, 0)).sum(axis, keepdims=True)
        return (np.sqrt(squares / (count - 1)) / np.sqrt(count)).squeeze(axis)[()]
