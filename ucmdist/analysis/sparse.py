"""Skip the empty regions of a large grid, so that the work grows with the computed points.

A sweep is *adaptive* if it has `[refine]` or a target error. Most points of its grid are then
unrequested: no sweep has ever asked for them. Such a grid is read in *parts*, each of which keeps
only some indices along each dimension.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis import grid
from ucmdist.analysis.refinement import refinement_of
from ucmdist.fitting.lattice import Indices, Mask
from ucmdist.modelling import Status
from ucmdist.sweep.refinement.pilots import PILOTS

Part = dict[Hashable, Indices]
"""For each dimension, ascending indices. The part consists of all their combinations."""
_MARKS_PER_NUMBER = 8
"""A mask needs an eighth of the memory of floats, so it is read in boxes that are this much larger.
"""
_COUNT_RATIO = 8
"""Points are averaged together if their numbers of samples differ by at most this factor."""


def requested(status: xr.Variable) -> xr.Variable:
    """The mask of the points that some sweep has asked for. A status of NaN is unrequested."""
    return status < Status.UNREQUESTED.value


def parts(
    mask: xr.Variable, width: int = 1, margins: Mapping[Any, tuple[int, int]] | None = None
) -> Iterator[Part]:
    """Cover the marked points of a grid with parts that fit in memory, in storage order.

    Args:
        mask: The points to cover. It may be lazy, and is read once.
        width: How many numbers will be read for each point.
        margins: For some dimensions, how many further indices a part gets before and after each of
            its own. A marked point then has its true neighbours in the part.
    """
    room, dims = max(grid.CHUNK_POINTS // width, 1), mask.dims

    def with_margins(dim: Hashable, places: Indices) -> Indices:
        if not margins or dim not in margins:
            return places
        before, after = margins[dim]
        return np.unique((places[:, None] + range(-before, after + 1)).clip(0, mask.sizes[dim] - 1))

    def split(marks: Mask, places: list[Indices]) -> Iterator[Part]:
        if not marks.any():
            return
        for axis in range(marks.ndim):
            taken = marks.any(axis=tuple(n for n in range(marks.ndim) if n != axis))
            if not taken.all():
                marks, places[axis] = marks.compress(taken, axis), places[axis][taken]
        part = {dim: with_margins(dim, each) for dim, each in zip(dims, places, strict=True)}
        if marks.size == 1 or math.prod(map(len, part.values())) <= room:
            yield part
            return
        axis = next(n for n, length in enumerate(marks.shape) if length > 1)
        halves = np.array_split(marks, 2, axis), np.array_split(places[axis], 2)
        for half, own in zip(*halves, strict=True):
            yield from split(half, [*places[:axis], own, *places[axis + 1 :]])

    for box in grid.chunks(mask.sizes, width=1 / _MARKS_PER_NUMBER):
        yield from split(mask[box].values, [np.arange(at.start, at.stop) for at in box.values()])


def index_of(part: Part) -> dict[Hashable, Any]:
    """Turn a part into an argument for `isel`, with slices where possible since they are faster."""
    return {
        dim: slice(at[0], at[-1] + 1) if at[-1] - at[0] < at.size else at
        for dim, at in part.items()
    }


def flat_indices(part: Part, index: Any, shape: tuple[int, ...]) -> Indices:
    """Convert the indices of points within a part to their flat indices in the whole grid.

    Args:
        part: The part.
        index: For each dimension, an array of the points' indices within the part.
        shape: The shape of the whole grid.
    """
    places = tuple(at[each] for at, each in zip(part.values(), index, strict=True))
    return np.asarray(np.ravel_multi_index(places, shape))


def trimmed(ds: xr.Dataset) -> xr.Dataset:
    """Cut the axis `sample` of a large adaptive sweep after the last sample that is requested.

    What remains is loaded if it is small. Any other Dataset is returned as it is.
    """
    if not _may_lack_samples(ds):
        return ds
    asked = requested(ds["status"].variable)
    places = np.flatnonzero(asked.any([dim for dim in asked.dims if dim != "sample"]))
    return grid.loaded_if_small(ds.isel(sample=slice(places.max(initial=1) + 1)))


def is_sparse(ds: xr.Dataset) -> bool:
    """Whether the sweep is large and adaptive, and so probably has many unrequested points."""
    is_large = "status" in ds and ds["status"].size > grid.CHUNK_POINTS
    return is_large and bool(ds.attrs.get(PILOTS) or refinement_of(ds))


def _may_lack_samples(ds: xr.Dataset) -> bool:
    return is_sparse(ds) and "sample" in ds["status"].dims


def reduce_requested_samples(
    ds: xr.Dataset, reduce: Callable[[xr.Dataset, dict[Hashable, Any]], xr.Dataset]
) -> xr.Dataset:
    """Reduce a sweep over `sample`, reading for each point about as many samples as it has.

    In a large adaptive sweep a few points may have thousands of samples and the rest a dozen. So
    all points are first reduced over the first few samples, and those that have more are reduced
    again over more. Any other sweep is reduced in one call.

    Args:
        ds: The sweep.
        reduce: A function of a selection of `ds` and the index that selected its points. It must
            treat each point by itself, and ignore unrequested samples.
    """
    if not _may_lack_samples(ds) or not grid.is_small(one := ds.isel(sample=[0])):
        return reduce(ds, {})
    size, counts = ds.sizes["sample"], _sample_counts(ds["status"].variable)

    def of_first(count: int, index: dict[Hashable, Any]) -> xr.Dataset:
        part = grid.loaded_if_small(ds.isel(index | {"sample": slice(count)}))
        return reduce(part, index).compute()

    covered = max(grid.CHUNK_POINTS // one["status"].size, 1)
    found = of_first(covered, {}).copy(deep=True)
    while covered < size:  # The points that have more samples are reduced again, with more.
        more = min(covered * _COUNT_RATIO, size)
        for index in map(index_of, parts((counts > covered) & (counts <= more), more)):
            for name, values in of_first(more, index).data_vars.variables.items():
                found.variables[name][{dim: index[dim] for dim in index.keys() & values.dims}] = (
                    values
                )
        covered = more
    return found


def _sample_counts(status: xr.Variable) -> xr.Variable:
    """For each point, the number of samples up to and including its last requested one."""
    counts: NDArray[np.int32] = np.arange(1, status.sizes["sample"] + 1, dtype=np.int32)
    return (requested(status) * xr.Variable("sample", counts)).max("sample").compute()
