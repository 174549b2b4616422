"""Make the store ready for a sweep: mended, large enough, and with its missing points marked."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ucmdist.modelling import Status
from ucmdist.store.create import create
from ucmdist.store.lock import StoreLock
from ucmdist.store.plan import Options, RunPlan
from ucmdist.store.provenance import attributes
from ucmdist.store.repair import repair
from ucmdist.store.store import Store
from ucmdist.sweep.build import Sweep
from ucmdist.sweep.chunks import Chunk
from ucmdist.sweep.embedding import ABSENT
from ucmdist.sweep.grid import Points


def prepare(
    sweep: Sweep, lock: StoreLock, options: Options, where: str, note: Callable[[str], None]
) -> tuple[RunPlan, Store]:
    def report(file: Path, lost: int) -> None:
        mend = f"{lost:,} results will be computed again" if lost else "it has been mended"
        note(f"Damaged or missing chunk {file}: {mend}.")

    if sweep.remark:
        note(sweep.remark)
    lock.sidecar.recover()
    plan = RunPlan.of(sweep, lock.sidecar.store, options)
    store, attrs = plan.store, attributes(sweep, plan.store, where)
    if store:
        plan.lost = repair(store, report)
        if not plan.needs_building:
            store.update(**attrs)
            mark_pending(plan, store, Status.UNREQUESTED)
            return plan, store
        note(f"Growing the store from {store.grid.size:,} to {plan.grid.size:,} cells.")
    else:
        attrs["model_draws"] = 0
    plan.store = _build(plan, lock, attrs)
    return plan, plan.store


def _build(plan: RunPlan, lock: StoreLock, attrs: dict[str, Any]) -> Store:
    """Beside the store, so that at every moment either the old one or the new one is whole."""
    sidecar, model = lock.sidecar, plan.sweep.model
    earlier = plan.store.record("layout")["tile_sizes"] if plan.store else []
    try:
        path = sidecar.begin_next_store()
        built = create(path, model, plan.grid, plan.lengths, attrs, earlier)
        plan.lost = np.concatenate([_fill(plan, built, chunk) for chunk in built.chunking])
    except BaseException:
        sidecar.recover()
        raise
    lock.check()
    sidecar.swap()
    return Store(sidecar.store)


def _fill(plan: RunPlan, built: Store, chunk: Chunk) -> Points:
    """Write a chunk of a new store with all that the old one holds. Returns its lost points."""
    status = np.full(chunk.size, Status.UNREQUESTED, np.int8)
    status[plan.asked.holds(chunk)] = Status.PENDING
    if plan.store is None or plan.stored is None:
        built.write_chunk("status", chunk, status)
        return np.empty(0, np.int64)
    source = plan.stored.locate(chunk)
    results = built.blank(chunk.size)
    results.status[:] = Status.UNREQUESTED
    kept = np.flatnonzero(source != ABSENT)
    results.put(kept, plan.store.gather(source[kept]))
    np.copyto(results.status, status, where=results.status == Status.UNREQUESTED)
    built.write(chunk, results)
    return chunk.start + np.flatnonzero(np.isin(source, plan.lost))


def mark_pending(plan: RunPlan, store: Store, old: Status) -> None:
    """Mark the missing cells that have the status `old`."""
    for chunk, status in plan.statuses():
        if (marked := plan.missing(chunk, status) & (status == old)).any():
            status[marked] = Status.PENDING
            store.write_chunk("status", chunk, status)
