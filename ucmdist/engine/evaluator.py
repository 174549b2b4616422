"""Compute the points of a store, given their numbers, in a process that serves only this model."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from ucmdist.engine.failed_workdirs import FailedWorkdirs
from ucmdist.engine.marker import Marker
from ucmdist.errors import RunError
from ucmdist.guard.files import audit
from ucmdist.guard.files.recorder import Recorder
from ucmdist.guard.settings import apply_settings
from ucmdist.modelling import Results, Status, compute
from ucmdist.modelling.calling.checkpoint_files import Checkpoints
from ucmdist.modelling.calling.warning_log import Warned
from ucmdist.modelling.calling.workspace import Workspace
from ucmdist.modelling.loading.loaded import LoadedModel, load
from ucmdist.modelling.registry import installed_model
from ucmdist.numba_internals import prepare_compiler
from ucmdist.sweep.grids.grid import Cases, Points
from ucmdist.version import __version__

if TYPE_CHECKING:  # Workers need no Zarr.
    from ucmdist.store.planning.plan import RunPlan

# Few enough points that a vectorised model's arrays stay in the processor's cache.
_BATCH = 2**14


class Evaluator:
    """Turns the numbers of points into arguments, and calls the model with them.

    The driver makes an evaluator and sends it to each slot. It can be pickled until it has loaded
    the model. It leaves out the sweep's table of cases, which can be large, so each task brings the
    cases of its own points.

    Attributes:
        origin: Where the model comes from, with all that is needed to load it.
        seed: What the points' random streams derive from.
        has_setup: Whether the model has a set-up that points share.
        versions: Those of ucmdist and of the model on the driver. A slot must have the same.
        workspace: The folders and the printed output of points. A slot sets it before its first
            task.
        warnings: The warnings of the latest call of `compute`, by their kind.
        checkpoints: Where points save their state, if the model takes a checkpoint.
    """

    def __init__(self, plan: "RunPlan") -> None:
        from ucmdist.store.format.sidecar import Sidecar
        from ucmdist.store.provenance.record import seeding, stored_inputs

        sweep, inputs = plan.sweep, stored_inputs(plan.store)
        self.origin, self.seed = sweep.spec.origin, seeding(sweep, plan.store)
        self._grid = plan.grid.without_cases()
        self.has_setup = sweep.model.setup is not None
        self.versions = (__version__, sweep.model.version)
        self._files = (list(inputs.outputs), list(inputs.elsewhere)) if inputs else ([], [])
        self._closing = ExitStack()
        self._failed = plan.store and FailedWorkdirs(Sidecar(plan.store.path).failed)
        self.workspace: Workspace | None = None
        self.warnings: dict[str, Warned] = {}
        self.checkpoints: Checkpoints | None = None
        if plan.store and sweep.model.takes_checkpoint:
            from ucmdist.engine.checkpointing import checkpoint_folder

            # A store that was deleted and begun again takes up nothing of its predecessor.
            runs, folder = plan.store.record("runs"), checkpoint_folder(plan.store.path)
            source = f"{runs[0]['time']} {runs[-1].get('source', '')}"
            self.checkpoints = Checkpoints(folder, source, project=self.origin.folders)

    def close(self) -> None:
        """Unload the model, and restore the modules and the working folder of this process."""
        self._closing.close()

    def preload(self) -> None:
        """Do the part of loading that is safe before a fork, so that forked slots can share it.

        That is nothing for a user's model, whose imports may start threads or take a GPU.
        """
        if self.origin.is_built_in:
            installed_model(self.origin.name)
            prepare_compiler()

    @cached_property
    def loaded(self) -> LoadedModel:
        """The model, loaded on first use. That is within a task, which can report a failure."""
        apply_settings(self.origin.settings)
        with ExitStack() as stack:
            loaded = stack.enter_context(load(self.origin, Recorder(*self._files)))
            if (found := (__version__, loaded.model.version)) != self.versions:
                words = "ucmdist {} with version {} of the model"
                raise RunError(
                    f"it runs {words.format(*found)}, and the driver {words.format(*self.versions)}"
                )
            self._closing = stack.pop_all()
        return loaded

    def compute(
        self,
        points: Points | range,
        cases: Cases | None,
        seconds: float,
        memory: float,
        checkpoints: Checkpoints | None = None,
        marker: Marker | None = None,
    ) -> list[Results]:
        """Compute points in their order, until all are done or the time is up.

        Args:
            points: Their numbers in the store's grid.
            cases: Their rows of the table of cases, if the sweep has one.
            seconds: No further point begins after this time.
            memory: A point that declares more than this many bytes fails without starting.
            checkpoints: Where the points save their state. With None, they save nothing.
            marker: Is kept up to date with the row being computed, so that a timeout can be
                enforced.

        Returns:
            The results of the points that were reached, in one or more consecutive parts.
        """
        loaded, began, parts = self.loaded, perf_counter(), []
        # Once a model is known to change its folder, each call starts in the model's own.
        careful = loaded.recorder.changes_folder
        size = 1 if careful and not loaded.model.vectorized else _BATCH
        workspace, self.warnings = self.workspace or Workspace(), {}
        with audit.observing(loaded.recorder), workspace.warnings.listening():
            for first in range(0, len(points), size):
                some = points[first : first + size]
                numbers = np.arange(some.start, some.stop) if isinstance(some, range) else some
                results = compute(
                    loaded.model,
                    self._grid.columns(numbers, cases),
                    seed=self.seed,
                    seconds=seconds - (perf_counter() - began),
                    memory=memory,
                    checkpoints=checkpoints,
                    marker=marker.for_rows_from(first) if marker else None,
                    workspace=workspace,
                )
                pending = results.status == Status.PENDING.value
                reached = int(pending.argmax()) if pending.any() else len(pending)
                parts.append(results[:reached])
                misled = loaded.return_to_folder() and not careful and reached > 1
                if self.workspace and not misled:
                    self._collect_warnings_and_workdirs(self.workspace, results, numbers, cases)
                workspace.workdirs.discard_all()
                if misled or reached < len(some) or perf_counter() - began > seconds:
                    break
        if parts and misled:  # The first `os.chdir` in a point may have misled later points.
            return self.compute(points, cases, seconds, memory, checkpoints, marker)
        return parts

    def keep_workdir(self, workdir: Path, cause: str, point: int, cases: Cases | None) -> None:
        """Copy a failed point's `workdir` next to the store. `cause` is the key of its `Cause`."""
        columns = self._grid.columns(np.array([point]), cases)
        if self._failed:
            with audit.unobserved():
                self._failed.keep(workdir, cause, {n: each.item() for n, each in columns.items()})

    def _collect_warnings_and_workdirs(
        self, workspace: Workspace, results: Results, points: Points, cases: Cases | None
    ) -> None:
        for kind, warned in workspace.warnings.take().items():
            known = self.warnings.setdefault(kind, Warned(warned.message))
            known.calls += warned.calls
            if known.point is None and warned.point is not None:
                known.point = int(points[warned.point])
        for row, workdir in workspace.workdirs.of_row.items():
            if results.status[row] == Status.FAILED.value:
                self.keep_workdir(
                    workdir, results.causes[results.cause[row]].key, points[row], cases
                )
