"""Carry the arrays and groups that a user has saved into a store over to the grown one."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ucmdist.errors import InputError
from ucmdist.store.arrays import Array, Document
from ucmdist.store.directory import Directory
from ucmdist.store.layout import Layout
from ucmdist.store.metadata import encode_document, fits, key_of
from ucmdist.store.store import Store
from ucmdist.sweep.chunks import Chunking
from ucmdist.sweep.embedding import ABSENT

_WITH_NAN = ("float32", "float64")


@dataclass(frozen=True)
class Addition:
    """One that no grown dimension touches has no `array`, and is copied as it is.

    Otherwise `sources` has, for each place along each dimension of `array`, the place that it had,
    or ABSENT. The dimensions that it has gained come first, and count as having had one place.
    """

    name: str
    array: Array | None = None
    sources: tuple[NDArray[np.int64], ...] = ()

    def copy(self, store: Store, target: Directory) -> None:
        if self.array is None:
            target.check_may_write()
            shutil.copytree(store.path / self.name, target.path / self.name, symlinks=True)
            return
        import zarr

        old = zarr.open_array(store.path / self.name, mode="r")
        target.write(key_of(self.name), encode_document(self.array.document))
        for chunk in Chunking(self.array.shape, self.array.chunks):
            sources = [places[side] for places, side in zip(self.sources, chunk.box, strict=True)]
            kept = [np.flatnonzero(places != ABSENT) for places in sources]
            if all(map(len, kept)):
                index = [places[rows] for places, rows in zip(sources, kept, strict=True)]
                values = np.full(chunk.shape, np.nan)
                values[np.ix_(*kept)] = old.oindex[tuple(index[len(index) - old.ndim :])]
                target.write(self.array.key(chunk.place), *self.array.encode(values))


def additions(store: Store, layout: Layout) -> Iterator[Addition]:
    """Raises InputError if one of them cannot be kept in a store with this layout."""
    for name, node in store.metadata().user_nodes.items():
        if "/" not in name:
            try:
                yield _addition(name, node, store.layout, layout)
            except InputError as error:
                raise InputError(
                    f"{store.path} cannot grow with your variable {name} in it: {error} "
                    f"Move the folder {store.path / name} out of the store, and run again."
                ) from None


def _addition(name: str, node: Document, old: Layout, new: Layout) -> Addition:
    if name in new.arrays:
        raise InputError("the sweep needs that name.")
    dims = tuple(node.get("dimension_names") or ())
    if not any(dim in new.coordinates for dim in dims):
        return Addition(name)
    if not fits(name, node, old) or any(
        dim in new.coordinates and dim not in old.coordinates for dim in dims
    ):
        raise InputError("its dimensions do not match the store's.")
    lengths = dict(zip(dims, node["shape"], strict=True))
    gained = _gained(old, new) if old.grid.axes.keys() & set(dims) else {}
    sources = gained | {
        dim: _sources(old.coordinates[dim], new.coordinates[dim])
        if dim in old.coordinates
        else np.arange(length)
        for dim, length in lengths.items()
    }
    if not gained and all(np.array_equal(sources[dim], range(n)) for dim, n in lengths.items()):
        return Addition(name)
    if node["data_type"] not in _WITH_NAN or len(lengths) < len(dims):
        raise InputError("only floats along distinct dimensions can be NaN at the new points.")
    dtype, shape = np.dtype(node["data_type"]), tuple(map(len, sources.values()))
    chunks = Chunking.fit(shape, dtype.itemsize).chunks
    array = Array(name, tuple(sources), shape, chunks, dtype, np.nan, node.get("attributes", {}))
    return Addition(name, array.unlike(old.chunk_bytes.get(name, [])), tuple(sources.values()))


def _gained(old: Layout, new: Layout) -> dict[str, NDArray[np.int64]]:
    """The new axes along which all that the old store held has one place."""
    had = {"case": np.array(0), "sample": np.array(0), **old.grid.fixed}
    found = {
        name: _sources(had[name].reshape(1), values)
        for name, values in new.grid.axes.items()
        if name not in old.grid.axes and name in had
    }
    return {name: places for name, places in found.items() if (places != ABSENT).any()}


def _sources(old: NDArray[np.generic], new: NDArray[np.generic]) -> NDArray[np.int64]:
    if np.array_equal(old, new[: len(old)]):  # Also for a dimension whose values repeat.
        return np.where(np.arange(len(new)) < len(old), np.arange(len(new)), ABSENT)
    _, places, sources = np.intersect1d(new, old, return_indices=True)
    found = np.full(len(new), ABSENT)
    found[places] = sources
    return found
