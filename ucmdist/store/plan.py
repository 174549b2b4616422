"""What a sweep asks of a store."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ucmdist.errors import InputError
from ucmdist.modelling import Status
from ucmdist.store.create import point_bytes
from ucmdist.store.provenance import check_belongs
from ucmdist.store.sidecar import is_vacant
from ucmdist.store.store import Store
from ucmdist.sweep.build import Sweep, check_size
from ucmdist.sweep.chunks import Chunk, Chunking
from ucmdist.sweep.embedding import ABSENT, Embedding
from ucmdist.sweep.grid import Grid, Points
from ucmdist.sweep.union import merge


@dataclass(frozen=True)
class Options:
    retry_failed: bool = False
    accept_changed_source: bool = False


@dataclass
class RunPlan:
    """`grid` is the store's grid as it must become; the embeddings place the others in it.

    `lost` are the points, in order, whose results a damaged chunk took with it.
    """

    sweep: Sweep
    options: Options
    store: Store | None
    grid: Grid
    lengths: dict[str, int]
    stored: Embedding | None
    asked: Embedding
    lost: Points = field(default_factory=lambda: np.empty(0, np.int64))

    def __post_init__(self) -> None:
        self.itself = Embedding.identity(self.sweep.model, self.grid)

    @classmethod
    def of(cls, sweep: Sweep, path: Path, options: Options) -> "RunPlan":
        """Writes nothing. Raises InputError if the store at `path` cannot take the sweep."""
        model, lengths = sweep.model, sweep.grid.lengths(sweep.model)
        if is_vacant(path):
            whole = Embedding.identity(model, sweep.grid)
            return cls(sweep, options, None, sweep.grid, lengths, None, whole)
        store = Store(path)
        try:
            check_belongs(store, sweep, options.accept_changed_source)
            union = merge(model, _with_new_parameters(store.grid, sweep), sweep.grid)
            check_size(union.grid.size)
        except InputError as error:
            raise InputError(
                f"{sweep.spec.label} does not fit {path}: {error} "
                "Undo the change, or start another store with --out."
            ) from None
        lengths = {name: max(n, len(store.coordinates[name])) for name, n in lengths.items()}
        return cls(sweep, options, store, union.grid, lengths, union.stored, union.asked)

    @property
    def needs_building(self) -> bool:
        if self.store is None:
            return True
        old, new = self.store.grid, self.grid
        return (
            list(old.axes) != list(new.axes)
            or old.parameters.keys() != new.parameters.keys()
            or not all(_same(values, new.parameters[n]) for n, values in old.parameters.items())
            or old.labels.keys() != new.labels.keys()
            or not all(_same(values, new.labels[n]) for n, values in old.labels.items())
            or any(len(self.store.coordinates[name]) != n for name, n in self.lengths.items())
        )

    @property
    def chunking(self) -> Chunking:
        if self.store and not self.needs_building:
            return self.store.chunking
        return Chunking.fit(self.grid.shape, point_bytes(self.sweep.model, self.lengths))

    def wanted(self, chunk: Chunk) -> NDArray[np.bool_]:
        mask = self.asked.holds(chunk)
        first, end = np.searchsorted(self.lost, [chunk.start, chunk.start + chunk.size])
        mask[self.lost[first:end] - chunk.start] = True
        return mask

    def missing(self, chunk: Chunk, status: NDArray[np.int8]) -> NDArray[np.bool_]:
        """The cells of a chunk that this run must fill."""
        unfinished = (status == Status.PENDING) | (status == Status.UNREQUESTED)
        if self.options.retry_failed:
            unfinished |= status == Status.FAILED
        return unfinished & self.wanted(chunk) if unfinished.any() else unfinished

    def to_compute(self, chunk: Chunk, status: NDArray[np.int8]) -> Points:
        """The missing cells of a chunk, without those that repeat another."""
        points = chunk.start + np.flatnonzero(self.missing(chunk, status))
        if self.itself.has_repeats and points.size:
            return points[self.itself.locate(chunk)[points - chunk.start] == points]
        return points

    def statuses(self) -> Iterator[tuple[Chunk, NDArray[np.int8]]]:
        """Each chunk with its statuses; in a store yet to be built, those that it gets."""
        if self.store and not self.needs_building:
            for chunk in self.chunking:
                yield chunk, self.store.read_chunk("status", chunk)
            return
        for chunk in self.chunking:
            status = np.full(chunk.size, Status.UNREQUESTED, np.int8)
            if self.store and self.stored:
                source = self.stored.locate(chunk)
                kept = np.flatnonzero(source != ABSENT)
                for old, rows in self.store.chunking.group(source[kept]):
                    stored = self.store.read_chunk("status", old)
                    status[kept[rows]] = stored[source[kept[rows]] - old.start]
            yield chunk, status

    def counts(self) -> dict[Status, int]:
        """How many of the cells that the sweep asks for have each status."""
        counts = np.zeros(len(Status), np.int64)
        for chunk, status in self.statuses():
            wanted = self.wanted(chunk)
            counts += [np.count_nonzero(wanted & (status == each.value)) for each in Status]
        return {status: int(counts[status]) for status in Status}


def _same(old: NDArray[np.generic], new: NDArray[np.generic]) -> bool:
    return old.dtype.kind == new.dtype.kind and np.array_equal(old, new, old.dtype.kind == "f")


def _with_new_parameters(stored: Grid, sweep: Sweep) -> Grid:
    """An accepted edit may add a parameter. The stored results then stand for its default."""
    added = {
        name: np.array(parameter.default, parameter.kind)
        for name, parameter in sweep.model.parameters.items()
        if name not in stored.parameters and parameter.default is not None
    }
    return replace(stored, fixed=stored.fixed | added)
