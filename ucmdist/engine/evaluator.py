"""Compute the points of a store by their numbers, in any process."""

import threading
from contextlib import ExitStack
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ucmdist.errors import RunError
from ucmdist.modelling import Model, Results, Status, compute
from ucmdist.modelling.streams import Seeding
from ucmdist.sweep.grid import Points
from ucmdist.version import __version__

if TYPE_CHECKING:  # Workers need no Zarr.
    from ucmdist.store.plan import RunPlan

# Few enough points that a vectorised model's arrays stay in the processor's cache.
_BATCH = 2**14
_LOADING = threading.Lock()


class Evaluator:
    """All that a worker needs to compute any point of a store. It pickles until it is used."""

    def __init__(self, plan: "RunPlan") -> None:
        sweep = plan.sweep
        self.origin, self.grid, self.seed = sweep.spec.origin, plan.grid, Seeding(sweep.seed)
        self.versions = (__version__, sweep.model.version)
        self._model: Model | None = None
        self._loaded = ExitStack()

    def close(self) -> None:
        self._loaded.close()

    def dependencies(self) -> dict[str, str]:
        """A digest of each part of the user's code and data that the results so far rest on."""
        return self.origin.fingerprint

    def model(self) -> Model:
        """Loaded inside a task, so that a failure comes back to the driver as an error."""
        with _LOADING:
            if self._model is None:
                model = self._loaded.enter_context(self.origin.loaded())
                if (found := (__version__, model.version)) != self.versions:
                    words = "ucmdist {} with version {} of the model"
                    raise RunError(
                        f"it runs {words.format(*found)}, "
                        f"and the driver {words.format(*self.versions)}"
                    )
                self._model = model
        return self._model

    def compute(self, points: Points | range, seconds: float, memory: float) -> list[Results]:
        """The results at the first points: as many as can begin within `seconds`."""
        model = self.model()
        began = perf_counter()
        parts = []
        for first in range(0, len(points), _BATCH):
            some = points[first : first + _BATCH]
            columns = self.grid.columns(
                np.arange(some.start, some.stop) if isinstance(some, range) else some
            )
            left = seconds - (perf_counter() - began)
            results = compute(model, columns, seed=self.seed, seconds=left, memory=memory)
            reached = int(np.argmax(np.append(results.status, Status.PENDING) == Status.PENDING))
            parts.append(results[:reached])
            if reached < len(some) or perf_counter() - began > seconds:
                break
        return parts
