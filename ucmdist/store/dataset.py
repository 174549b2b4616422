"""A store as an xarray Dataset."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ucmdist.store.store import Damaged, Store

if TYPE_CHECKING:
    import xarray


def open_dataset(path: str | os.PathLike[str]) -> "xarray.Dataset":
    """Lazy, like `xarray.open_zarr`, which would read a deleted chunk as if it held no results."""
    import xarray

    store = Store(Path(path).expanduser())
    for name in store.damaged_coordinates.keys() & store.coordinates.keys():
        raise Damaged(store.chunk_file(name))
    for chunk in store.chunking:
        store.check_present(chunk, store.read_chunk("status", chunk))
    return xarray.open_zarr(store.path)
