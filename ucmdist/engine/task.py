"""What runs on a worker."""

from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from distributed import WorkerPlugin, get_worker

from ucmdist.engine.evaluator import Evaluator
from ucmdist.engine.parcel import Parcel, pack
from ucmdist.sweep.grid import Points


@dataclass(frozen=True)
class Batch:
    """The results at the first points of a block, and the seconds that they took."""

    parcel: Parcel
    seconds: float
    dependencies: dict[str, str]


class Job(WorkerPlugin):
    """Brings the evaluator to each worker, once."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator

    def teardown(self, worker: object) -> None:
        self.evaluator.close()


def compute_block(
    job: str, points: Points | range, seconds: float, memory: float, file: Path | None
) -> Batch:
    worker = get_worker()
    plugin = worker.plugins[job]
    assert isinstance(plugin, Job)
    plugin.evaluator.model()  # Loading is no part of the pace.
    began = perf_counter()
    parts = plugin.evaluator.compute(points, seconds, worker.memory_manager.memory_limit or memory)
    return Batch(pack(parts, file), perf_counter() - began, plugin.evaluator.dependencies())
