"""Lay out a store's arrays and attributes. Its chunks are the caller's to write."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ucmdist.modelling import Model, Parameter, Status
from ucmdist.store.codec import COMPRESSORS
from ucmdist.store.disk import DurableStore, consolidating
from ucmdist.store.store import CAUSE, FORMAT, SPARE, Store
from ucmdist.sweep.chunks import Chunking
from ucmdist.sweep.grid import Grid

_STATUS_ATTRS = {
    "long_name": "status of the point",
    "flag_values": [status.value for status in Status],
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}


def point_bytes(model: Model, lengths: Mapping[str, int]) -> int:
    sizes = (math.prod(lengths[dim.name] for dim in out.dims) for out in model.outputs.values())
    return 1 + 8 * sum(sizes)


def create(
    path: Path,
    model: Model,
    grid: Grid,
    lengths: Mapping[str, int],
    attrs: Mapping[str, Any],
    earlier_chunks: Sequence[int] = (),
) -> Store:
    # A reader that opened the store before it grew must fail, not take new chunks for old ones.
    chunking = Chunking.fit(grid.shape, point_bytes(model, lengths), avoid=earlier_chunks)
    further = {name: dim.coordinate(lengths[name]) for name, dim in model.dimensions.items()}
    coordinates = {**grid.axes, **grid.fixed, **grid.cases, **grid.labels, **further}
    layout = {
        "axes": list(grid.axes),
        "fixed": list(grid.fixed),
        "cases": list(grid.cases),
        "labels": list(grid.labels),
        "coordinates": list(coordinates),
        "outputs": {name: [dim.name for dim in out.dims] for name, out in model.outputs.items()},
        "tile_sizes": [*earlier_chunks, math.prod(chunking.chunks)],
    }
    attrs = {
        **attrs,
        "ucmdist_format": FORMAT,
        "layout": json.dumps(layout),
        "coordinates": " ".join([*grid.fixed, *grid.cases, *grid.labels]),
    }
    group = zarr.create_group(DurableStore(path), attributes=attrs)

    def add(name: str, dims: Sequence[str], chunks: Sequence[int], **options: Any) -> Any:
        shape = tuple(len(coordinates[dim]) for dim in dims)
        return group.create_array(
            name,
            shape=shape,
            chunks=(*chunks, *shape[len(chunks) :]),
            dimension_names=dims,
            compressors=COMPRESSORS,
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
            **options,
        )

    axes = list(grid.axes)
    add("status", axes, chunking.chunks, dtype=np.int8, attributes=_STATUS_ATTRS)
    add(CAUSE, axes, chunking.chunks, dtype=np.int16)
    for name, output in model.outputs.items():
        dims = axes + [dim.name for dim in output.dims]
        add(name, dims, chunking.chunks, dtype=float, fill_value=np.nan, attributes=output.attrs)
    for name, values in coordinates.items():
        dims = ["case" if name in grid.cases | grid.labels else name] if values.ndim else []
        described = model.parameter(name) or model.dimensions.get(name) or Parameter(name)
        for copy in (name, SPARE.format(name)):
            add(copy, dims, (), dtype=_dtype(values), attributes=described.attrs)[...] = values
    with consolidating():
        zarr.consolidate_metadata(group.store)
    return Store(path)


def _dtype(values: NDArray[Any]) -> Any:
    return str if values.dtype.kind == "U" else values.dtype
