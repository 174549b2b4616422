"""What can be done with a sweep, from Python or from the command line."""

import importlib.util
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ucmdist.cluster.borrowed import BorrowedCluster
from ucmdist.cluster.local import LocalCluster
from ucmdist.cluster.slurm.commands import job_ended
from ucmdist.engine import run as engine
from ucmdist.engine.progress import Display
from ucmdist.errors import InputError
from ucmdist.modelling import Status
from ucmdist.store import open_dataset
from ucmdist.store.plan import Options, RunPlan
from ucmdist.store.sidecar import store_path
from ucmdist.sweep.build import open_sweep
from ucmdist.sweep.spec import SweepLike, SweepSpec

if TYPE_CHECKING:
    import xarray
    from distributed import Client

    from ucmdist.engine.estimate import Estimate

PathLike = str | os.PathLike[str]
_LOADED_BYTES = 256e6


@dataclass(frozen=True)
class RunSpec:
    """A sweep and its store, which is `out` as the user spells it."""

    spec: SweepSpec
    out: Path
    options: Options

    @classmethod
    def read(
        cls, sweep: SweepLike, out: PathLike | None, retry_failed: bool, accept_source: bool
    ) -> "RunSpec":
        spec = SweepSpec.read(sweep)
        return cls(spec, Path(out or spec.default_store), Options(retry_failed, accept_source))

    @property
    def store(self) -> Path:
        return store_path(self.out)

    def run(self, cluster: engine.Cluster, quiet: bool = False) -> dict[Status, int]:
        allocation = engine.Allocation(job_ended)
        with open_sweep(self.spec) as sweep, Display(quiet) as display:
            return engine.run(sweep, self.store, cluster, self.options, display, allocation)

    def estimate(self) -> "Estimate":
        from ucmdist.engine.estimate import estimate

        with open_sweep(self.spec) as sweep:
            return estimate(RunPlan.of(sweep, self.store, self.options))

    def submit(self, profile: PathLike) -> str | None:
        from ucmdist.cluster.slurm.profile import read_profile
        from ucmdist.cluster.slurm.submit import submit

        with open_sweep(self.spec) as sweep, Display() as display:
            return submit(sweep, self.store, read_profile(profile), self.options, display)


def run(
    sweep: SweepLike,
    out: PathLike | None = None,
    *,
    workers: int | None = None,
    client: "Client | None" = None,
    cluster: PathLike | None = None,
    retry_failed: bool = False,
    accept_changed_source: bool = False,
    progress: bool = True,
) -> "xarray.Dataset":
    """Compute what the store `out` lacks of a sweep, and return the whole store.

    `sweep` is a file, or a dict of the same shape whose `model` may be the model itself. It runs on
    `workers` local processes, on a Dask `client`, or on SLURM with the profile `cluster`.

    Failed points give a warning. Bad input raises InputError, and a run that cannot go on RunError.
    The Dataset is in memory up to 256 MB, and lazy beyond.
    """
    run_spec = RunSpec.read(sweep, out, retry_failed, accept_changed_source)
    counts = run_spec.run(choose_cluster(workers, cluster, client), quiet=not progress)
    if failed := counts[Status.FAILED]:
        warnings.warn(f"{failed:,} points failed; `ucmdist status` says why.", stacklevel=2)
    dataset = open_dataset(run_spec.store)
    return dataset.load(scheduler="synchronous") if dataset.nbytes <= _LOADED_BYTES else dataset


def choose_cluster(
    workers: int | None,
    profile: PathLike | None,
    client: "Client | None" = None,
    dashboard: int | None = None,
) -> engine.Cluster:
    if sum(choice is not None for choice in (workers, profile, client)) > 1:
        raise InputError("Give only one of workers, cluster and client.")
    if workers is not None and workers < 1:
        raise InputError("workers must be at least 1.")
    if dashboard is not None and importlib.util.find_spec("bokeh") is None:
        raise InputError("The dashboard needs Bokeh: pip install bokeh")
    if client is not None:
        return BorrowedCluster(client)
    if profile is None:
        return LocalCluster(workers, dashboard)
    from ucmdist.cluster.slurm.fleet import SlurmCluster
    from ucmdist.cluster.slurm.profile import read_profile

    return SlurmCluster(read_profile(profile), dashboard)
