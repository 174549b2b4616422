"""Find damaged chunks, and mark what they held as missing."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ucmdist.modelling import Status
from ucmdist.store.disk import PARTIAL
from ucmdist.store.store import CAUSE, Damaged, Store, has_cause
from ucmdist.sweep.chunks import Chunk
from ucmdist.sweep.grid import Points


def damaged_chunks(store: Store, chunk: Chunk) -> list[str]:
    """The variables whose chunk of this chunk is unreadable, or missing though it is needed."""
    try:
        damaged, needed = [], store.needed(store.read_chunk("status", chunk))
    except Damaged:
        damaged, needed = ["status"], []
    for name in (*store.outputs, CAUSE):
        if name in needed or store.chunk_file(name, chunk).exists():
            try:
                store.read_chunk(name, chunk)
            except Damaged:
                damaged.append(name)
    return damaged


def is_intact(store: Store) -> bool:
    return not store.damaged_coordinates and not any(
        damaged_chunks(store, t) for t in store.chunking
    )


def repair(store: Store, report: Callable[[Path, int], None]) -> Points:
    """Returns the points whose results are lost. `report` gets each file, and what it cost."""
    points = [np.empty(0, np.int64)]
    for leftover in list(store.path.rglob(f".*{PARTIAL}")):
        leftover.unlink()
    for name, values in store.damaged_coordinates.items():
        store.arrays[name][...] = values
        report(store.chunk_file(name), 0)
    for chunk in store.chunking:
        if damaged := damaged_chunks(store, chunk):
            status, lost = _what_is_left(store, chunk, damaged)
            # The status goes first here, since values are being taken away.
            store.write_chunk("status", chunk, status)
            for name in damaged:
                if name != "status":
                    store.chunk_file(name, chunk).unlink(missing_ok=True)
                report(store.chunk_file(name, chunk), int(lost.sum()))
            points.append(chunk.start + np.flatnonzero(lost))
    return np.concatenate(points)


def _what_is_left(
    store: Store, chunk: Chunk, damaged: list[str]
) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
    lost = np.zeros(chunk.size, bool)
    if "status" in damaged:
        # Values show where there were results. The sweep adds the other points that it asks for.
        status = np.full(chunk.size, Status.UNREQUESTED, np.int8)
        for name in store.outputs:
            if name not in damaged and store.chunk_file(name, chunk).exists():
                lost |= ~np.isnan(store.read_chunk(name, chunk).reshape(chunk.size, -1)).all(axis=1)
    else:
        status = store.read_chunk("status", chunk)
        if CAUSE in damaged:
            lost |= has_cause(status)
        if set(damaged) - {CAUSE}:
            lost |= status == Status.DONE
    status[lost] = Status.PENDING
    return status, lost
