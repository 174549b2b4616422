"""An open store, read and written a chunk at a time."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from ucmdist.errors import InputError, RunError
from ucmdist.modelling import Cause, Results, Status
from ucmdist.store.codec import encode_chunk
from ucmdist.store.disk import DurableStore, write_durably
from ucmdist.store.sidecar import Sidecar
from ucmdist.sweep.chunks import Chunk, Chunking
from ucmdist.sweep.grid import Grid, Points

FORMAT = 1
CAUSE = "ucmdist/cause"
SPARE = "ucmdist/spare_{}"
_PARTS_OF_GRID = ("axes", "fixed", "cases", "labels")
_WRITES_AT_ONCE = 3
_MOST_CAUSES = 200
_OTHER_CAUSES = Cause("others", f"one of further causes, beyond the first {_MOST_CAUSES}")


class Damaged(RunError):
    """A chunk is missing, or fails its checksum."""

    def __init__(self, file: Path) -> None:
        super().__init__(f"{file} is missing or damaged. Run the sweep again to mend it.")
        self.file = file


def has_cause(status: NDArray[np.int8]) -> NDArray[np.bool_]:
    return (status == Status.FAILED) | (status == Status.INVALID)


def _open_group(path: Path) -> zarr.Group:
    if not path.exists():
        if Sidecar(path).previous_store.exists():
            raise InputError(
                f"{path} was stopped as it grew. Run the sweep again; nothing is lost."
            )
        raise InputError(f"There is no store at {path}.")
    try:
        group = zarr.open_group(DurableStore(path), mode="r+", zarr_format=3, use_consolidated=True)
        written_as = group.attrs["ucmdist_format"]
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} is not a ucmdist store, or its zarr.json is damaged. It is left as it is."
        ) from None
    if written_as != FORMAT:
        raise InputError(f"{path} has the store format {written_as}. Upgrade ucmdist to open it.")
    return group


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._group = _open_group(path)
        self.arrays = {
            name: member.with_config({"write_empty_chunks": True})
            for name, member in self._group.members(max_depth=None)
            if isinstance(member, zarr.Array)
        }
        layout = self.record("layout")
        self.outputs: dict[str, list[str]] = layout["outputs"]
        self.causes = [Cause(**cause) for cause in self.record("causes")]
        self.damaged_coordinates: dict[str, NDArray[Any]] = {}
        self.coordinates = {name: self._coordinate(name) for name in layout["coordinates"]}
        self.grid = Grid(
            *({n: self.coordinates[n] for n in layout.get(part, ())} for part in _PARTS_OF_GRID)
        )
        self.chunking = Chunking(self.grid.shape, self.arrays["status"].chunks)

    @property
    def attrs(self) -> dict[str, Any]:
        return self._group.attrs.asdict()

    def record(self, name: str) -> Any:
        """An attribute that holds JSON text."""
        return json.loads(self.attrs[name])

    def update(self, **attrs: str | int) -> None:
        self._group = self._group.update_attributes(attrs)

    def number_of(self, cause: Cause) -> int:
        """The place of a cause in the store's list, which takes this one's words."""
        if cause not in self.causes and len(self.causes) >= _MOST_CAUSES:
            cause = _OTHER_CAUSES
        number = self.causes.index(cause) if cause in self.causes else len(self.causes)
        self.causes[number : number + 1] = [cause]
        self.update(causes=json.dumps([asdict(each) for each in self.causes]))
        return number

    def chunk_file(self, name: str, chunk: Chunk | None = None) -> Path:
        array = self.arrays[name]
        place = chunk.place if chunk else ()
        key = array.metadata.encode_chunk_key(place + (0,) * (array.ndim - len(place)))
        return self.path / name / key

    def read_chunk(self, name: str, chunk: Chunk) -> NDArray[Any]:
        """One row per point of the chunk."""
        further = self.arrays[name].shape[len(chunk.box) :]
        return self._read(name, chunk).reshape(chunk.size, *further)

    def write_chunk(self, name: str, chunk: Chunk, rows: NDArray[Any]) -> None:
        write_durably(self.chunk_file(name, chunk), *encode_chunk(self.arrays[name], rows))

    def blank(self, count: int) -> Results:
        values = {
            name: np.full((count, *(len(self.coordinates[dim]) for dim in dims)), np.nan)
            for name, dims in self.outputs.items()
        }
        return Results(np.zeros(count, np.int8), np.zeros(count, np.int16), values, self.causes)

    def needed(self, status: NDArray[np.int8]) -> list[str]:
        """The variables that have something to hold for a chunk with these statuses."""
        values = self.outputs if (status == Status.DONE).any() else []
        return [*values, *([CAUSE] if has_cause(status).any() else [])]

    def check_present(self, chunk: Chunk, status: NDArray[np.int8]) -> None:
        for name in self.needed(status):
            if not (file := self.chunk_file(name, chunk)).exists():
                raise Damaged(file)

    def read(self, chunk: Chunk) -> Results:
        results = self.blank(chunk.size)
        results.status = self.read_chunk("status", chunk)
        for name in self.needed(results.status):
            if name == CAUSE:
                results.cause = self.read_chunk(name, chunk)
            else:
                results.values[name] = self.read_chunk(name, chunk)
                results.values[name][results.status != Status.DONE] = np.nan
        return results

    def write(self, chunk: Chunk, results: Results) -> None:
        """Values first, so that no reader and no crash finds a status without its values."""
        columns: dict[str, NDArray[Any]] = {**results.values, CAUSE: results.cause}
        with ThreadPoolExecutor(_WRITES_AT_ONCE) as pool:  # Each spends most of its time in fsync.
            list(
                pool.map(
                    lambda n: self.write_chunk(n, chunk, columns[n]), self.needed(results.status)
                )
            )
        self.write_chunk("status", chunk, results.status)

    def gather(self, points: Points) -> Results:
        results = self.blank(len(points))
        for chunk, rows in self.chunking.group(points):
            results.put(rows, self.read(chunk)[points[rows] - chunk.start])
        return results

    def _read(self, name: str, chunk: Chunk | None = None) -> NDArray[Any]:
        file = self.chunk_file(name, chunk)
        if not file.exists():  # Zarr would answer with the fill value.
            raise Damaged(file)
        try:
            return np.asarray(self.arrays[name][chunk.box if chunk else ...])
        except (ValueError, RuntimeError) as error:
            raise Damaged(file) from error

    def _coordinate(self, name: str) -> NDArray[Any]:
        """Nothing could recompute a coordinate, so each is stored twice."""
        copies = (name, SPARE.format(name))
        intact = {}
        for copy in copies:
            with suppress(Damaged):
                intact[copy] = self._read(copy)
        if not intact:
            raise InputError(
                f"{self.path}: both copies of the coordinate {name} are damaged. "
                "Restore either from a backup, or choose another store with --out."
            )
        values = next(iter(intact.values()))
        self.damaged_coordinates |= {copy: values for copy in copies if copy not in intact}
        return values if values.dtype.kind in "bif" else np.array(values.tolist(), str)
