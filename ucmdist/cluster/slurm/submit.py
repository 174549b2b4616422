"""Hand a sweep to a driver that runs as a batch job."""

import json
from dataclasses import dataclass
from pathlib import Path

from ucmdist.cluster.slurm import commands
from ucmdist.cluster.slurm.jobs import StoreJobs, why_hopeless
from ucmdist.cluster.slurm.profile import Profile
from ucmdist.cluster.slurm.scripts import driver_job, worker_job
from ucmdist.engine.progress import Display
from ucmdist.engine.run import is_finished
from ucmdist.errors import InputError, RunError
from ucmdist.modelling import Status
from ucmdist.store.disk import write_durably, writing
from ucmdist.store.growth import mark_pending, prepare
from ucmdist.store.lock import StoreLock
from ucmdist.store.plan import Options, RunPlan
from ucmdist.store.sidecar import Sidecar
from ucmdist.sweep.build import Sweep
from ucmdist.sweep.spec import SweepSpec


@dataclass(frozen=True)
class Order:
    """A frozen copy of all that the driver needs. It stays until the sweep is done or cancelled."""

    spec: SweepSpec
    profile: Profile

    def save(self, sidecar: Sidecar) -> None:
        parts = {"spec": self.spec.freeze(), "profile": self.profile.model_dump()}
        write_durably(sidecar.order, json.dumps(parts, indent=1).encode())

    @classmethod
    def load(cls, sidecar: Sidecar) -> "Order":
        parts = json.loads(sidecar.order.read_text())
        return cls(SweepSpec.thaw(parts["spec"]), Profile(**parts["profile"]))


def submit(
    sweep: Sweep, path: Path, profile: Profile, options: Options, display: Display
) -> str | None:
    """The number of the driver's job, or None if the store lacks nothing."""
    sidecar = Sidecar(path)
    jobs = StoreJobs(sidecar)
    if is_finished(RunPlan.of(sweep, path, options)):
        return None
    driver = driver_job(profile, jobs)
    _refuse_second_driver(jobs)
    for name, job in (("driver's", driver), ("workers'", worker_job(profile, jobs, "-", path))):
        if error := job.rejection():
            raise RunError(f"SLURM rejects the {name} job: {error}")
    with writing(path), StoreLock(sidecar, "", commands.job_ended) as lock:
        plan, store = prepare(sweep, lock, options, "slurm, submitted", display.note)
        if options.retry_failed:  # Once, not in each of the driver's lives.
            mark_pending(plan, store, Status.FAILED)
        sidecar.logs.mkdir(exist_ok=True)
        Order(sweep.spec, profile).save(sidecar)
    id = commands.patiently(lambda: _live_driver(jobs) or driver.send())
    _check_can_start(id, sidecar)
    return id


def _refuse_second_driver(jobs: StoreJobs) -> None:
    if id := commands.patiently(lambda: _live_driver(jobs)):
        raise InputError(
            f"{jobs.sidecar.store} has a driver already, job {id}. "
            "Wait for it, or stop it with `ucmdist cancel`."
        )


def _live_driver(jobs: StoreJobs) -> str | None:
    """Also asked before each try, since an sbatch that timed out may have made a job."""
    return next((job.id for job in jobs.drivers(commands.queue()) if not job.ended), None)


def _check_can_start(id: str, sidecar: Sidecar) -> None:
    for job in commands.patiently(commands.queue):
        if job.id == id and (reason := why_hopeless(job)):
            commands.cancel([id])
            sidecar.order.unlink()
            raise RunError(reason)
