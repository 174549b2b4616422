"""Estimate the size and CPU time of a run, for `--dry-run`. Nothing is written.

A few random points, called probes, are computed and timed. The cost that the model declares for
each point scales their time to the whole sweep.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ucmdist.engine.forecast import Range, widened
from ucmdist.engine.points import priced
from ucmdist.engine.policy.blocks import Block
from ucmdist.engine.probing import PATIENCE, PROBE_SECONDS, probe
from ucmdist.store.format.create import point_bytes
from ucmdist.store.planning.plan import RunPlan
from ucmdist.sweep.grids.grid import Grid, Points
from ucmdist.sweep.refinement.goal import Goal

_SAMPLE = 20_000
"""The mean declared cost is taken from this many random points."""
_ENOUGH = 16
"""This many probes give a fair estimate. A declared cost alone is given the same weight."""
_GROWTH = 4
"""Each batch of probes is this many times as large as the one before."""
_WITH_A_SETUP = 4
"""After the point that does a set-up, at least this many that share it are timed."""
_SHARING_SECONDS = PROBE_SECONDS / 100
"""If those points are quick, more are timed, until their declared costs add up to this.

The first few points after a set-up tend to be slower than the rest.
"""
_MOST_GROUPS = 200
_SECONDS_PER_BYTE = 3e-9
"""The CPU time to send, compress and write results. It matters only for the quickest models."""


@dataclass(frozen=True)
class Estimate:
    """What a run has to compute, and its CPU time.

    Attributes:
        grid: The grid that the store will have.
        points: The number of points that are missing now.
        most: The most that there can be, since an adaptive sweep asks for more as results come.
        store_bytes: The size of the finished store, before compression.
        files: The number of files of the finished store.
        seconds: A lower and an upper bound on the CPU time of the `points`.
        basis: A phrase that tells the user where the times come from.
        likely_points: How many a refined sweep is likely to compute; for others, `points`.
        likely_seconds: The likely CPU time of the `likely_points`.
    """

    grid: Grid
    points: int
    most: int
    store_bytes: int
    files: int
    seconds: Range
    basis: str
    likely_points: int
    likely_seconds: float


def estimate(plan: RunPlan) -> Estimate:
    """Count the points that `plan` lacks, and time a few of them."""
    model, grid = plan.sweep.model, plan.grid
    count, setup_cost, sample = _survey(plan)
    seconds, likely, basis = (0.0, 0.0), 0.0, "nothing is left to compute"
    if count:
        seconds, likely, basis = _seconds(plan, sample, count, setup_cost)
    each = point_bytes(model, plan.lengths)
    size, storing = grid.size * each, count * each * _SECONDS_PER_BYTE
    seconds, likely = (seconds[0] + storing, seconds[1] + storing), likely + storing
    most, points = max(count, _unfinished(plan)) if count and plan.requests else count, count
    if most > count and (goal := plan.sweep.goal):
        points = int(np.clip(_likely_points(plan, goal) - len(plan.requested) + count, count, most))
        likely *= points / count
    return Estimate(grid, count, most, size, plan.files, seconds, basis, points, likely)


def _likely_points(plan: RunPlan, goal: Goal) -> int:
    """How many points a refined sweep is likely to take, if none gets further samples."""
    sweep, target = plan.sweep, plan.sweep.target
    lengths = {
        name: len(values) for name, values in sweep.grid.axes.items() if name not in goal.over
    }
    refine, roles = sweep.spec.document.refine, sweep.model.roles.settling(sweep.model.outputs)
    is_noisy = lengths.get("sample", 1) > 1 or bool(refine and refine.output in roles.errors)
    lengths |= {"sample": target.counts[0]} if target else {}
    return math.prod(lengths.values()) * goal.likely_nodes(is_noisy)


def _unfinished(plan: RunPlan) -> int:
    """How many of the cells that the sweep may ask for lack a result."""
    count = 0
    for chunk, status in plan.statuses():
        count += int(np.count_nonzero(plan.lacks(status) & plan.asks(chunk)))
    return count


def _survey(plan: RunPlan) -> tuple[int, float, Points]:
    """The number of points to compute, the cost of their set-ups, and a random sample of them."""
    rng, model = np.random.default_rng(0), plan.sweep.model
    count, sample, setups = 0, np.empty(0, np.int64), dict[int, float]()
    for chunk, status in plan.statuses():
        points = plan.to_compute(chunk, status)
        count += len(points)
        size = min(count, _SAMPLE)
        new = min(
            len(points), max(size - len(sample), rng.binomial(size, len(points) / max(count, 1)))
        )
        sample = np.append(rng.permutation(sample)[: size - new], rng.choice(points, new, False))
        if model.setup and len(points):
            groups, costs = plan.grid.setups(model, points)
            groups, rows = np.unique(groups, return_index=True)
            setups.update(zip(groups.tolist(), costs[rows].tolist(), strict=True))
    return count, sum(setups.values()), rng.permutation(sample)


def _batches(plan: RunPlan, sample: Block) -> list[tuple[Block, float]]:
    """The points to time, each batch with the cost of the set-up that it will do.

    Batches grow. With a set-up, a group's first point and a few further ones take turns instead.
    """
    if plan.sweep.model.setup is None:
        sizes = [1, *(_GROWTH**n for n in range(1, 8))]
        batches = [
            sample[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)
        ]
        return [(each, 0.0) for each in batches if len(each)]
    groups, _ = plan.grid.setups(plan.sweep.model, sample.points)
    chosen = list(dict.fromkeys(groups.tolist()))[:_MOST_GROUPS]
    pairs = []
    for members in (sample[groups == group] for group in chosen):
        further = max(_WITH_A_SETUP, int(_SHARING_SECONDS / members.costs.mean()))
        pairs += [(members[:1], members.setup_cost), (members[1 : 1 + further], 0.0)]
    return [(points, setup_cost) for points, setup_cost in pairs if len(points)]


def _extrapolated(seconds: NDArray[np.float64], costs: NDArray[np.float64], total: float) -> float:
    """The time of all set-ups, whose costs add up to `total`, from some that have been timed.

    One of a few may be far slower than it declares. It counts in full for itself, but for the
    untimed ones the highest rate is replaced by its geometric mean with the next highest.
    """
    rates = seconds / costs
    if len(rates) > 1:
        second, first = np.argsort(rates)[-2:]
        rates[first] = math.sqrt(rates[[first, second]].clip(0).prod())
    return max(0.0, float(seconds.sum() + np.average(rates, weights=costs) * (total - costs.sum())))


def _seconds(plan: RunPlan, points: Points, count: int, setups: float) -> tuple[Range, float, str]:
    """Estimate the CPU time of `count` points, of which `points` is a random sample.

    `setups` is the declared cost of all their set-ups. Returns the bounds on the time, the likely
    time, and the phrase that says where these come from.
    """
    sample = priced(plan, points)
    cost, first = float(sample.costs.mean()) * count, sample.costs
    affordable = (first if sample.setups is None else first + sample.setups) <= PROBE_SECONDS
    # Points that are too slow to probe may stray from their declared cost.
    doubt = 1 + float(sample.costs[~affordable].sum()) / sample.cost
    if not affordable.any():
        basis = "from the cost that the model declares; its points are too slow to probe"
        declared = cost + setups
        return widened(declared / doubt, declared * doubt, _ENOUGH), declared, basis
    batches = _batches(plan, sample[affordable])
    shares = [(block.points, (block.cost + setup) / (cost + setups)) for block, setup in batches]
    timings, crashed = probe(plan, shares)
    if not timings:
        if crashed:
            return (math.nan, math.nan), math.nan, "the first probe point crashed its process"
        bound = PATIENCE / (batches[0][0].cost + batches[0][1]) * (cost + setups)
        return (
            (bound, bound),
            bound,
            f"or more: the first probe had not ended after {PATIENCE:.0f} s",
        )
    again = timings.pop() if timings[-1].again else None
    rows = np.array(
        [
            (each.count, each.failed, each.seconds, block[: each.count].cost, setup)
            for each, (block, setup) in zip(timings, batches, strict=False)
        ]
    )
    # The first batch includes imports, so it counts only if no other is like it.
    rows = rows[1:] if ((rows[1:, -1] > 0) == (rows[0, -1] > 0)).any() else rows
    if plan.sweep.model.setup is None:  # A small batch of quick points is mostly overhead.
        rows = rows[rows[:, 0] >= rows[:, 0].max() / _GROWTH]
    timed, failed, seconds, costs, setup_costs = rows.T
    cold = setup_costs > 0
    of_points = cold if cold.all() else ~cold
    per_cost = seconds[of_points].sum() / (costs + setup_costs)[of_points].sum()
    likely = float(per_cost * cost)
    if cold.any():
        likely += _extrapolated((seconds - per_cost * costs)[cold], setup_costs[cold], setups)
    basis = f"from {timed.sum():,.0f} probe points"
    basis += f", of which {failed.sum():,.0f} failed" * bool(failed.any())
    # A model may keep what it works out without declaring it, and then takes less.
    least = (
        again.seconds / batches[len(timings) - 1][0][: again.count].cost * cost if again else likely
    )
    bounds = min(least, likely) / doubt, likely * doubt
    return widened(*bounds, int(cold.sum() or timed.sum())), likely, basis
