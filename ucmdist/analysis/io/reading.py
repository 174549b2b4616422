"""Read a sweep from its store, or from the netCDF file that `export` made of it.

The *history* of a sweep says how each point came about. It is a Dataset of three variables:
`status`; `run`, the index in the attribute `runs` of the run that computed the point; and `cause`,
for a failed or invalid point its index in the attribute `causes`. A netCDF file keeps `run` and
`cause` in a group of their own.
"""

import os
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.declarations import layout
from ucmdist.analysis.io.netcdf import write_netcdf
from ucmdist.errors import InputError
from ucmdist.modelling import Status
from ucmdist.store import open_dataset
from ucmdist.store.format.layout import SUBGROUP
from ucmdist.store.format.state import NO_RUN
from ucmdist.store.store import Store
from ucmdist.sweep.grids.chunks import Chunking

_HISTORY = {"status": np.int8, "run": np.int32, "cause": np.int16}
_UNKNOWN_CAUSE = -1


def open_results(path: str | os.PathLike[str]) -> xr.Dataset:
    """Open a store, or a netCDF file that `export` has written, as a lazy Dataset."""
    path = Path(path).expanduser()
    if not path.is_file():
        return _in_order(open_dataset(path))
    try:
        ds = xr.open_dataset(path, engine="h5netcdf")
    except (OSError, ValueError):
        raise InputError(
            f"{path} is neither a store nor a whole netCDF file that `export` has written."
        ) from None
    return _in_order(_in_chunks(ds, ds["status"].sizes if "status" in ds else {}))


def _in_order(ds: xr.Dataset) -> xr.Dataset:
    """Sort the variables as the store lists them. xarray's order differs between processes."""
    names = [*layout(ds, "coordinates"), *layout(ds, "outputs"), *ds.variables]
    return ds[[name for name in dict.fromkeys(names) if name in ds.variables]]


def _in_chunks(ds: xr.Dataset, sizes: Mapping[Hashable, int]) -> xr.Dataset:
    """Chunk the Dataset as a store of that size would be chunked, and load its coordinates."""
    shape = tuple(sizes.values())
    if not (points := int(np.prod(shape))):
        return ds
    chunks = dict(zip(sizes, Chunking.fit(shape, ds.nbytes // points + 1).chunks, strict=True))
    chunked = ds.chunk(chunks).assign_coords(ds.coords.to_dataset().compute().coords)
    chunked.encoding = ds.encoding
    return chunked


def history_of_store(store: Store) -> xr.Dataset:
    """The history of a store, as a lazy Dataset with the store's coordinates and attributes.

    It does not need the values of the outputs, so a damaged store has a history too.
    """
    dims, chunking = list(store.grid.axes), store.chunking
    chunks = {chunk.place: chunk for chunk in chunking}

    def read(block_id: tuple[int, ...]) -> NDArray[np.int32]:
        chunk = chunks[block_id[1:]]
        points = store.inspect(chunk).points
        return np.array([getattr(points, name).reshape(chunk.shape) for name in _HISTORY], np.int32)

    sides = dask.array.core.normalize_chunks(chunking.chunks, chunking.shape)
    stacked = dask.array.map_blocks(
        read, chunks=((len(_HISTORY),), *sides), meta=np.empty((0,) * (len(dims) + 1), np.int32)
    )
    return xr.Dataset(
        {name: (dims, stacked[n].astype(kind)) for n, (name, kind) in enumerate(_HISTORY.items())},
        {
            name: (store.arrays[name].dims, values, store.arrays[name].attrs)
            for name, values in store.coordinates.items()
        },
        store.attrs,
    )


def history_of_file(path: Path, ds: xr.Dataset) -> xr.Dataset:
    """The history in the netCDF file `path`, from which `ds` was opened.

    If the file has no history, all runs and causes are marked as unknown.
    """
    status = ds["status"].variable
    unknown = xr.zeros_like(status, np.int32)
    found: Any = {"run": unknown + NO_RUN, "cause": unknown + _UNKNOWN_CAUSE}
    with suppress(OSError):
        found = _in_chunks(xr.open_dataset(path, engine="h5netcdf", group=SUBGROUP), status.sizes)
    return xr.Dataset({"status": status, **found}, ds.coords, ds.attrs)


def write_history(ds: xr.Dataset, file: Path) -> None:
    """Add the history of the points of `ds` to the netCDF file that `ds` was written to.

    Nothing is added if `ds` is not a selection of a sweep, or if its source has been moved or has
    had a further run since it was opened.
    """
    if "status" not in ds or "mean_over" in ds.attrs or "source" not in ds.encoding:
        return
    source, status = Path(ds.encoding["source"]), ds["status"].variable
    try:
        if source.is_file():
            history = history_of_file(source, open_results(source))
        else:
            history = history_of_store(Store(source))
        history = history.sel({dim: ds[dim].values for dim in history["status"].dims})
    except (InputError, KeyError):
        # The source has been moved, or the user has changed the coordinates of `ds`.
        return
    if history.attrs.get("runs") != ds.attrs.get("runs"):
        return
    # A run may have gone on since the status was read.
    run = history["run"].variable.where(status != Status.PENDING.value, NO_RUN)
    group = xr.Dataset({"run": run, "cause": history["cause"].variable}).transpose(*status.dims)
    write_netcdf(group, file, compress=True, group=SUBGROUP)
