"""Select the values and axes of a sweep, and cut its grid into pieces that fit in memory."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.declarations import outputs
from ucmdist.errors import InputError, did_you_mean, first_few
from ucmdist.modelling import Status

CHUNK_POINTS = 2**20
"""About how many numbers an analysis reads at a time."""
_SMALL_BYTES = 2**25


def finished(ds: xr.Dataset) -> xr.Dataset:
    """The outputs alone, with NaN wherever the status is not done.

    The masking is needed because a run that was stopped can leave values whose status is pending.
    """
    values = ds[outputs(ds)]
    if "status" in ds:
        done = ds["status"].variable == Status.DONE.value
        all_done = done.chunks is None and bool(done.values.all())
        for name, each in values.data_vars.variables.items():
            if not (all_done and each.dtype.kind == "f" and {*done.dims} <= {*each.dims}):
                values[name] = (masked := each.where(done)).dims, masked.data, each.attrs
    return values.assign_attrs(ds.attrs)


def uncomputed(ds: xr.Dataset) -> xr.DataArray:
    """The mask of the points that are pending or unrequested, which are called *gaps*.

    A status of NaN, as xarray's `where` or an outer join leaves it, counts as unrequested. A
    Dataset without a status has no gaps.
    """
    if "status" not in ds:
        return xr.DataArray(False)
    return ~((ds["status"] > Status.PENDING.value) & (ds["status"] < Status.UNREQUESTED.value))


def integer_status(status: xr.DataArray) -> xr.DataArray:
    """Turn a status that xarray has filled with NaN back into integers. NaN becomes unrequested."""
    if status.dtype.kind != "f":
        return status
    return status.fillna(Status.UNREQUESTED.value).astype(np.int8)


def is_small(ds: xr.Dataset) -> bool:
    """Whether a Dataset needs no more memory than the few chunks that an analysis holds anyway."""
    return ds.nbytes <= _SMALL_BYTES


def loaded_if_small(ds: xr.Dataset) -> xr.Dataset:
    return ds.compute() if is_small(ds) else ds


def with_status_read(ds: xr.Dataset) -> xr.Dataset:
    """Load the status if it is small, since every pass over the grid reads it again."""
    if "status" not in ds or not ds["status"].chunks:
        return ds
    return ds.assign(status=loaded_if_small(ds[["status"]])["status"].variable)


def check_axis(data: xr.Dataset | xr.DataArray, name: str) -> None:
    """Raise an InputError, with a suggestion, unless `name` is an axis of the data."""
    axes = [str(dim) for dim in data.dims if dim in data.coords]
    if name not in axes:
        hint = did_you_mean(name, axes) or "The sweep has none."
        raise InputError(f"{name!r} is not an axis of the sweep. {hint}")


def real_axes(field: xr.DataArray) -> list[str]:
    """The axes that can be interpolated along: those of floats, with at least two finite values."""
    real = (str(dim) for dim in field.dims if field[dim].dtype.kind == "f")
    return [dim for dim in real if np.isfinite(field[dim].values).sum() > 1]


def columns_along(ds: xr.Dataset, dim: str) -> list[str]:
    """The names of the coordinates that run along `dim` alone, such as the columns of cases."""
    return [str(name) for name, each in ds.coords.items() if each.dims == (dim,)]


def select(ds: xr.Dataset, name: str, values: list[Any]) -> xr.Dataset:
    """Select some values of an axis. A fixed parameter is treated as an axis of one value.

    Raises:
        InputError: The sweep has no such axis, or lacks one of the values.
    """
    if name in ds.coords and not ds[name].ndim:
        ds = ds.expand_dims(name)
    check_axis(ds, name)
    present = ds[name].values.tolist()
    for value in values:
        if value not in present:
            raise InputError(f"The sweep has no {name} = {value!r}, only {first_few(present, 12)}.")
    return ds.isel({name: [present.index(value) for value in values]})


def between_finite_values(ds: xr.Dataset, dims: Iterable[str]) -> xr.Dataset:
    """Prepare the axes `dims` for interpolation: sort them, and drop values that are not finite."""
    for dim in dims:
        values = ds[dim].values
        order = np.argsort(values, kind="stable")
        order = order[np.isfinite(values[order])]
        if not np.array_equal(order, np.arange(values.size)):
            ds = ds.isel({dim: order})
    return ds


def chunks(sizes: Mapping[Hashable, int], width: float = 1) -> Iterator[dict[Hashable, slice]]:
    """Cut a grid into boxes that fit in memory, and yield them in storage order.

    Args:
        sizes: The length of each dimension.
        width: How many numbers are read for each point.
    """
    room, cuts = max(int(CHUNK_POINTS / width), 1), []
    if not math.prod(sizes.values()):
        return
    for size in reversed(list(sizes.values())):
        step, room = min(size, room), room // size or 1
        cuts.append([slice(start, min(start + step, size)) for start in range(0, size, step)])
    for box in product(*reversed(cuts)):
        yield dict(zip(sizes, box, strict=True))


def read_box(field: xr.DataArray, index: Mapping[Hashable, Any]) -> NDArray[np.float64]:
    """Read a part of the grid as floats, with NaN in place of every infinite value."""
    values = np.asarray(field.variable[index].values, float)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def extremes(field: xr.DataArray) -> tuple[float, float]:
    """The least and the greatest finite value, or NaN if there is none. The field is read once.

    Dask's own `min` would warn of each chunk that has no value.
    """
    low = high = math.nan
    for box in chunks(field.sizes):
        values = read_box(field, box)
        low, high = (
            np.fmin.reduce(values, None, initial=low),
            np.fmax.reduce(values, None, initial=high),
        )
    return float(low), float(high)
