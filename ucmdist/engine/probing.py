"""Time some points for a dry run. They get a process of their own, since they may crash or hang."""

import math
import multiprocessing
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from time import monotonic, process_time

from ucmdist.engine.evaluator import Evaluator
from ucmdist.engine.needs import using_threads
from ucmdist.modelling import Status
from ucmdist.modelling.calling.workdirs import remove_abandoned
from ucmdist.numba_internals import on_compiling
from ucmdist.store.planning.plan import RunPlan
from ucmdist.sweep.grids.grid import Cases, Points

PROBE_SECONDS = 3.0
"""The CPU time that all probes of a short sweep may take together."""
_SHARE, _MOST_SECONDS = 0.02, 10.0
"""A longer sweep may spend this share of its time on probes, up to so many seconds."""
PATIENCE = 30.0
"""The seconds after which the process is stopped. They start anew whenever it compiles."""


@dataclass(frozen=True)
class Timing:
    """The CPU `seconds` of the first `count` points of a batch, without compiling.

    `failed` is how many of them failed. `again` is true if the batch was computed a second time,
    which shows whether the model is quicker once it has filled a cache of its own.
    """

    count: int
    failed: int
    seconds: float
    again: bool


def probe(plan: RunPlan, batches: Sequence[tuple[Points, float]]) -> tuple[list[Timing], bool]:
    """Time as many batches as a few seconds allow. Also returns whether the process crashed.

    Each batch comes with its share of the whole sweep's declared cost.
    """
    context = multiprocessing.get_context("spawn")
    answers, sender = context.Pipe(duplex=False)
    work = [(points, plan.grid.cases_at(points), share) for points, share in batches]
    arguments = (Evaluator(plan), plan.sweep.spec.document.threads, work, sender)
    prober = context.Process(target=_time_batches, args=arguments)
    prober.start()
    sender.close()
    give_up, timings = monotonic() + PATIENCE, []
    with suppress(EOFError):
        while answers.poll(max(0.0, give_up - monotonic())):
            if timing := answers.recv():
                timings.append(timing)
            else:
                give_up = monotonic() + PATIENCE
    prober.join(0.5)
    crashed = bool(prober.exitcode)
    prober.kill()
    prober.join()
    remove_abandoned()
    return timings, crashed


def _time_batches(
    evaluator: Evaluator,
    threads: int,
    batches: Sequence[tuple[Points, Cases | None, float]],
    sender: Connection,
) -> None:
    """Run in the child. Sends a Timing for each batch, and None when compiling starts or ends."""
    depth, compiling = 0, 0.0

    def note(begins: bool) -> None:
        nonlocal depth, compiling
        depth += 1 if begins else -1
        if depth == begins:  # The outermost of several kernels.
            compiling += -process_time() if begins else process_time()
        sender.send(None)

    def timed(points: Points, cases: Cases | None, limit: float, again: bool = False) -> Timing:
        began = process_time() - compiling
        parts = evaluator.compute(points, cases, limit, math.inf)
        seconds = process_time() - compiling - began
        failed = sum(int((part.status == Status.FAILED).sum()) for part in parts)
        sender.send(timing := Timing(sum(map(len, parts)), failed, seconds, again))
        return timing

    on_compiling(note)
    _ = evaluator.loaded
    allowed, spent, covered = PROBE_SECONDS, 0.0, 0.0
    with using_threads(threads):
        for number, (points, cases, share) in enumerate(batches):
            last = timed(points, cases, allowed - spent)
            if number:  # The first also imports libraries.
                spent, covered = spent + last.seconds, covered + share * last.count / len(points)
                allowed = min(max(_SHARE * spent / covered, PROBE_SECONDS), _MOST_SECONDS)
            if spent >= allowed:
                break
        if not evaluator.has_setup:
            timed(points[: last.count], cases, PROBE_SECONDS / 4, again=True)
