"""What a run would take, from a few probe points. Nothing is written."""

import math
import multiprocessing
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from time import monotonic, process_time

import numpy as np
from numpy.typing import NDArray

from ucmdist.engine.evaluator import Evaluator
from ucmdist.engine.forecast import Range, widened
from ucmdist.modelling import Status
from ucmdist.modelling.numba_internals import on_compiling
from ucmdist.store.create import point_bytes
from ucmdist.store.plan import RunPlan
from ucmdist.sweep.grid import Cases, Grid, Points

_SAMPLE = 20_000
_PROBE_SECONDS = 2.0
_PATIENCE = 30.0
_ENOUGH = 16
"""Probes for a fair estimate. A declared cost, measured on another CPU, is trusted as far."""


@dataclass(frozen=True)
class Estimate:
    """Bounds on the `seconds` of CPU for the `points`, and in `basis` where those come from.

    Their results may ask for more, up to `most` in all.
    """

    grid: Grid
    points: int
    most: int
    store_bytes: int
    files: int
    seconds: Range
    basis: str


def estimate(plan: RunPlan) -> Estimate:
    model, grid = plan.sweep.model, plan.grid
    count, sample = _sample(plan)
    seconds, basis = (0.0, 0.0), "nothing is left to compute"
    if count:
        costs = grid.costs(model, sample)
        pace, probed, basis = _pace(plan, sample, costs)
        middle = pace * float(costs.mean()) * count
        # Slower points than those that were probed may stray from their declared cost.
        doubt = 1 + float(costs[costs > _PROBE_SECONDS].sum() / costs.sum())
        seconds = widened(middle / doubt, middle * doubt, probed or _ENOUGH)
    store_bytes = grid.size * point_bytes(model, plan.lengths)
    most = max(count, _unfinished(plan)) if count and plan.requests else count
    return Estimate(grid, count, most, store_bytes, plan.files, seconds, basis)


def _unfinished(plan: RunPlan) -> int:
    """How many of the cells that the sweep may ask for lack a result."""
    count = 0
    for chunk, status in plan.statuses():
        count += int(np.count_nonzero(plan.lacks(status) & plan.asks(chunk)))
    return count


def _sample(plan: RunPlan) -> tuple[int, Points]:
    """The number of points to compute, and a uniform sample of them in random order."""
    rng = np.random.default_rng(0)
    count, sample = 0, np.empty(0, np.int64)
    for chunk, status in plan.statuses():
        points = plan.to_compute(chunk, status)
        count += len(points)
        size = min(count, _SAMPLE)
        new = min(
            len(points), max(size - len(sample), rng.binomial(size, len(points) / max(count, 1)))
        )
        sample = np.append(rng.permutation(sample)[: size - new], rng.choice(points, new, False))
    return count, rng.permutation(sample)


def _pace(plan: RunPlan, sample: Points, costs: NDArray[np.float64]) -> tuple[float, int, str]:
    """Seconds per unit of cost, and from how many probes. Those may crash their own process."""
    affordable = costs <= _PROBE_SECONDS
    if not affordable.any():
        return 1.0, 0, "from the cost that the model declares; its points are too slow to probe"
    context = multiprocessing.get_context("spawn")
    answers, sender = context.Pipe(duplex=False)
    arguments = (Evaluator(plan), sample[affordable], plan.grid.cases_at(sample), sender)
    prober = context.Process(target=_probe, args=arguments)
    prober.start()
    sender.close()
    give_up, timings = monotonic() + _PATIENCE, []
    with suppress(EOFError):
        while answers.poll(max(0.0, give_up - monotonic())):
            if timing := answers.recv():
                timings.append(timing)
            else:
                give_up = monotonic() + _PATIENCE
    prober.join(0.5)
    crashed = bool(prober.exitcode)
    prober.kill()
    prober.join()
    if not timings:
        if crashed:
            return math.nan, 0, "the first probe point crashed its process"
        bound = _PATIENCE / float(costs[affordable][0])
        return bound, 0, f"or more: the first probe point had not ended after {_PATIENCE:.0f} s"
    probed, failed, seconds = timings[-1]
    basis = f"from {probed:,} probe points" + (f", of which {failed:,} failed" if failed else "")
    return seconds / float(costs[affordable][:probed].sum()), probed, basis


def _probe(evaluator: Evaluator, points: Points, cases: Cases | None, sender: Connection) -> None:
    def timed(count: int) -> tuple[int, float]:
        began = process_time()
        parts = evaluator.compute(points[:count], cases, 2 * _PROBE_SECONDS, math.inf)
        seconds, reached = process_time() - began, sum(map(len, parts))
        failed = sum(int((part.status == Status.FAILED).sum()) for part in parts)
        sender.send((reached, failed, seconds))
        return reached, seconds

    on_compiling(lambda _: sender.send(None))  # That is not the time of a point.
    evaluator.model()
    timed(1)  # The first call may compile.
    asked, (count, seconds) = 1, timed(1)
    while asked == count < len(points) and (seconds < _PROBE_SECONDS / 2 or count < _ENOUGH):
        count, seconds = timed(asked := _ENOUGH if count == 1 else 4 * count)
    if count >= _ENOUGH:
        timed(count)  # Again, without what a model works out once and then remembers.
