"""Compute the points of a store by their numbers, in any process."""

import threading
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ucmdist.engine.marker import Marker
from ucmdist.errors import RunError
from ucmdist.modelling import Model, Results, Status, compute
from ucmdist.modelling.checkpoints.files import Checkpoints
from ucmdist.modelling.loading.loaded import LoadedModel
from ucmdist.sweep.grid import Cases, Points
from ucmdist.version import __version__

if TYPE_CHECKING:  # Workers need no Zarr.
    from ucmdist.store.plan import RunPlan

# Few enough points that a vectorised model's arrays stay in the processor's cache.
_BATCH = 2**14
_LOADING = threading.Lock()


class Evaluator:
    """All that a worker needs to compute any point, but its case. It pickles until it is used."""

    def __init__(self, plan: "RunPlan") -> None:
        from ucmdist.store.provenance import seeding

        sweep = plan.sweep
        self.origin, self.seed = sweep.spec.origin, seeding(sweep, plan.store)
        self._grid = plan.grid.without_cases()
        self.versions = (__version__, sweep.model.version)
        self._loaded: LoadedModel | None = None
        self.checkpoints: Checkpoints | None = None
        if plan.store and sweep.model.takes_checkpoint:
            from ucmdist.engine.checkpointing import checkpoint_folder

            source = plan.store.record("runs")[-1].get("source", "")
            self.checkpoints = Checkpoints(checkpoint_folder(plan.store.path), source)

    def close(self) -> None:
        """Give up the model's modules. It does not wait for points that are running."""
        if self._loaded:
            self._loaded.close()

    def dependencies(self) -> dict[str, str]:
        """The state of each of the user's files that the results so far rest on."""
        return self._loaded.inputs() if self._loaded else {}

    def model(self) -> Model:
        """Loaded inside a task, so that a failure comes back to the driver as an error."""
        return self._load().model

    def compute(
        self,
        points: Points | range,
        cases: Cases | None,
        seconds: float,
        memory: float,
        checkpoints: Checkpoints | None = None,
        marker: Marker | None = None,
    ) -> list[Results]:
        """The results at the first points: as many as can begin within `seconds`."""
        loaded = self._load()
        batch = partial(
            compute, loaded.model, seed=self.seed, memory=memory, checkpoints=checkpoints
        )
        careful = loaded.recorder.changes_folder
        with loaded.running(alone=careful) as turn:
            parts = self._compute(loaded, batch, points, cases, seconds, marker, careful)
            moved = loaded.return_to_folder()
        # The first `os.chdir` in a point may have misled later points, or another thread's.
        misled = (moved and sum(map(len, parts)) > 1) or (turn and turn.shared)
        if loaded.recorder.changes_folder and misled and not careful:
            return self.compute(points, cases, seconds, memory, checkpoints, marker)
        return parts

    def _load(self) -> LoadedModel:
        if self._loaded is None:
            with _LOADING:
                self._loaded = self._loaded or self._checked(LoadedModel(self.origin))
        return self._loaded

    def _checked(self, loaded: LoadedModel) -> LoadedModel:
        if (found := (__version__, loaded.model.version)) != self.versions:
            loaded.close()
            words = "ucmdist {} with version {} of the model"
            raise RunError(
                f"it runs {words.format(*found)}, and the driver {words.format(*self.versions)}"
            )
        return loaded

    def _compute(
        self,
        loaded: LoadedModel,
        batch: Callable[..., Results],
        points: Points | range,
        cases: Cases | None,
        seconds: float,
        marker: Marker | None,
        careful: bool,
    ) -> list[Results]:
        """If `careful`, each call of the model starts in the model's folder."""
        model, began, parts = loaded.model, perf_counter(), []
        size = 1 if careful and not model.vectorized else _BATCH
        for first in range(0, len(points), size):
            some = points[first : first + size]
            columns = self._grid.columns(
                np.arange(some.start, some.stop) if isinstance(some, range) else some, cases
            )
            if careful:
                loaded.return_to_folder()
            left = seconds - (perf_counter() - began)
            results = batch(columns, seconds=left, marker=marker and marker.for_rows_from(first))
            pending = results.status == Status.PENDING.value
            reached = int(pending.argmax()) if pending.any() else len(pending)
            parts.append(results[:reached])
            if reached < len(some) or perf_counter() - began > seconds:
                break
        return parts
