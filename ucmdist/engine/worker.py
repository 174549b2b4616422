"""A task as it travels to a worker, and its result as it comes back."""

import hashlib
import json
import math
from dataclasses import dataclass, replace
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ucmdist.engine.evaluator import Evaluator
from ucmdist.engine.marker import Marker
from ucmdist.engine.policy.blocks import History
from ucmdist.modelling import Results
from ucmdist.sweep.grid import Cases, Points
from ucmdist.version import __version__

if TYPE_CHECKING:
    from ucmdist.store.store import Store
    from ucmdist.sweep.build import Sweep


_FRESH_STARTS = {"accepted_changed_source", "redo"}
"""A run that records one of these has no use for what earlier runs had under way."""


class CannotLoad(Exception):
    """The model cannot be loaded in this process. That is no fault of a point."""


@dataclass(frozen=True)
class Task:
    """Some points to compute.

    Attributes:
        cases: Those of the points, if the sweep has any.
        seconds: No point begins after so long.
        timeout: A point that takes longer than so many seconds is stopped.
        walltime_left: The seconds within which a point has to write its last checkpoint.
        checkpoint_interval: The seconds between its writes.
        history, whole_walltime, checkpoint_writes: What a driver needs that takes the task over.
    """

    id: str
    points: Points | range
    cases: Cases | None
    seconds: float
    timeout: float
    walltime_left: float
    checkpoint_interval: float
    history: History
    whole_walltime: bool
    checkpoint_writes: int


@dataclass(frozen=True)
class TaskResult:
    """`parts` are the results at `points`, the first of the task's, which took `seconds`."""

    task: str
    points: Points | range
    parts: list[Results]
    seconds: float
    dependencies: dict[str, str]


def compact(points: Points) -> Points | range:
    first, last = int(points[0]), int(points[-1])
    consecutive = last - first == len(points) - 1 and bool((np.diff(points) == 1).all())
    return range(first, last + 1) if consecutive else points


def as_array(points: Points | range) -> Points:
    return np.arange(points.start, points.stop) if isinstance(points, range) else points


def run_task(
    evaluator: Evaluator, task: Task, memory: float, marker: Marker | None = None
) -> TaskResult:
    """A point that is declared to need more than `memory` bytes fails without starting."""
    checkpoints = evaluator.checkpoints and replace(
        evaluator.checkpoints,
        interval=task.checkpoint_interval,
        deadline=monotonic() + task.walltime_left,
    )
    try:
        evaluator.model()  # Loading is no part of the time that the points take.
    except Exception as error:
        raise CannotLoad(f"the model cannot be loaded there: {error}") from None
    began = perf_counter()
    marker = marker if task.timeout < math.inf else None
    parts = evaluator.compute(task.points, task.cases, task.seconds, memory, checkpoints, marker)
    seconds, reached = perf_counter() - began, task.points[: sum(map(len, parts))]
    return TaskResult(task.id, reached, parts, seconds, evaluator.dependencies())


def sweep_key(sweep: "Sweep", store: "Store") -> str:
    """Equal for two drivers if a point's number means the same computation to both."""
    origin, grid, digest = sweep.spec.origin, store.grid, hashlib.sha256()
    first, *later = store.record("runs")
    edits = [first["time"], *(run["time"] for run in later if run.keys() & _FRESH_STARTS)]
    made_by = [__version__, origin.name, sweep.model.version, sweep.seed, origin.fingerprint]
    digest.update(json.dumps([made_by, edits, list(grid.axes)], sort_keys=True).encode())
    for name, values in sorted(grid.parameters.items()):
        digest.update(f"{name} {values.dtype.kind} {values.shape}".encode())
        is_text = values.dtype.kind == "U"  # Its bytes would depend on the width of the array.
        digest.update(json.dumps(values.tolist()).encode() if is_text else values.tobytes())
    return digest.hexdigest()[:20]
