"""One run, from the lock on the store to the last write. Resuming is the same as starting."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Protocol

from ucmdist.engine.fleet import Fleet
from ucmdist.engine.planner import Planner
from ucmdist.engine.progress import Display, Progress
from ucmdist.errors import RunError
from ucmdist.exits import raise_if_stopped
from ucmdist.modelling import Status
from ucmdist.store.disk import writing
from ucmdist.store.growth import prepare
from ucmdist.store.lock import JobEnded, StoreLock
from ucmdist.store.plan import Options, RunPlan
from ucmdist.store.provenance import source_changes
from ucmdist.store.repair import is_intact
from ucmdist.store.sidecar import Sidecar
from ucmdist.store.store import Damaged
from ucmdist.store.writer import Writer
from ucmdist.sweep.build import Sweep

_NEWS_SECONDS = 2.0


class Cluster(Protocol):
    @property
    def name(self) -> str: ...

    def start(self, sidecar: Sidecar, points: int) -> AbstractContextManager[Fleet]: ...


@dataclass(frozen=True)
class Allocation:
    """The driver's own batch job and the end of its time, and a way to ask after other jobs."""

    job_ended: JobEnded
    job: str = ""
    deadline: float = math.inf


def run(
    sweep: Sweep,
    path: Path,
    cluster: Cluster,
    options: Options,
    display: Display,
    allocation: Allocation,
) -> dict[Status, int]:
    """Compute what the store lacks. Returns how many of the sweep's cells have each status."""
    sidecar = Sidecar(path)
    plan = RunPlan.of(sweep, path, options)  # A refusal comes before anything is written.
    if not sidecar.interrupted and is_finished(plan):
        return plan.counts()
    with ExitStack() as stack:
        with writing(path):
            lock = stack.enter_context(StoreLock(sidecar, allocation.job, allocation.job_ended))
            plan, store = prepare(sweep, lock, options, cluster.name, display.note)
        planner = Planner(plan, store)
        writer = stack.enter_context(Writer(store, lock, plan.itself))
        if planner.total:
            fleet = stack.enter_context(cluster.start(sidecar, planner.total))
            from ucmdist.engine.driver import Driver  # Dask is imported while the workers start.

            driver = Driver(plan, planner, fleet, writer, display, allocation.deadline)
            driver.run(_reporter(lock, display))
    return plan.counts()


def counts_text(counts: dict[Status, int]) -> str:
    return ", ".join(f"{n:,} {status.name.lower()}" for status, n in counts.items() if n)


def is_finished(plan: RunPlan) -> bool:
    store = plan.store
    if store is None or plan.needs_building or source_changes(store, plan.sweep):
        return False
    with suppress(Damaged):
        if not any(plan.missing(chunk, status).any() for chunk, status in plan.statuses()):
            return is_intact(store)
    return False


def _reporter(lock: StoreLock, display: Display) -> Callable[[Progress], None]:
    news_at = 0.0

    def report(progress: Progress) -> None:
        nonlocal news_at
        raise_if_stopped()
        if lock.stop_asked:
            raise RunError("Cancelled. The results so far are in the store.")
        display.show(progress)
        if monotonic() >= news_at:
            lock.check()
            lock.tell(str(progress))
            news_at = monotonic() + _NEWS_SECONDS

    return report
