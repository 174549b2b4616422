"""A task as it travels to a worker, and its result as it comes back."""

import hashlib
import json
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ucmdist.engine.evaluator import Evaluator
from ucmdist.engine.policy.blocks import History
from ucmdist.engine.policy.messages import Start
from ucmdist.modelling import Results
from ucmdist.sweep.grid import Points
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
    """No point begins after `seconds`. The last two fields are for a driver that takes it over."""

    id: str
    points: Points | range
    seconds: float
    history: History
    whole_walltime: bool

    @classmethod
    def of(cls, start: Start) -> "Task":
        task, points = start.task, start.task.block.points
        first, last = int(points[0]), int(points[-1])
        consecutive = last - first == len(points) - 1 and bool((np.diff(points) == 1).all())
        compact = range(first, last + 1) if consecutive else points
        return cls(task.id, compact, start.seconds, task.block.history, task.whole_walltime)


@dataclass(frozen=True)
class TaskResult:
    """`parts` are the results at `points`, the first of the task's, which took `seconds`."""

    task: str
    points: Points | range
    parts: list[Results]
    seconds: float
    dependencies: dict[str, str]


def as_array(points: Points | range) -> Points:
    return np.arange(points.start, points.stop) if isinstance(points, range) else points


def run_task(evaluator: Evaluator, task: Task, memory: float) -> TaskResult:
    """A point that is declared to need more than `memory` bytes fails without starting."""
    try:
        evaluator.model()  # Loading is no part of the time that the points take.
    except Exception as error:
        raise CannotLoad(f"the model cannot be loaded there: {error}") from None
    began = perf_counter()
    parts = evaluator.compute(task.points, task.seconds, memory)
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
