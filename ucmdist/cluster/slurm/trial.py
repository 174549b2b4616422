"""A one-job trial of a profile, along the very path that a sweep takes."""

import shutil
import tempfile
from pathlib import Path

from ucmdist.cluster.slurm import commands
from ucmdist.cluster.slurm.fleet import SlurmCluster
from ucmdist.cluster.slurm.profile import Profile
from ucmdist.engine.progress import Display
from ucmdist.engine.run import Allocation, run
from ucmdist.errors import RunError
from ucmdist.modelling import compute_point
from ucmdist.store.disk import writing
from ucmdist.store.plan import Options
from ucmdist.store.store import Store
from ucmdist.sweep.build import open_sweep
from ucmdist.sweep.spec import SweepSpec

_SWEEP = {"model": "ucm.critical", "parameters": {"L": 1, "zeta": 1.0}}
_OUTPUT = "alpha_hat_c"


def trial(profile: Profile, display: Display) -> float:
    """The number that a worker has computed, if it agrees with this machine's."""
    with writing(Path.cwd()):  # Not in /tmp, which the nodes do not share.
        folder = Path(tempfile.mkdtemp(prefix="ucmdist-check-", dir=Path.cwd())).resolve()
    path, cluster = folder / "trial.zarr", SlurmCluster(profile.model_copy(update={"jobs": 1}))
    try:
        with open_sweep(SweepSpec.read(_SWEEP)) as sweep:
            run(sweep, path, cluster, Options(), display, Allocation(commands.job_ended))
            expected = compute_point(sweep.model, sweep.grid.point(0))[_OUTPUT]
        store = Store(path)
        found = float(store.read(store.chunking[0]).values[_OUTPUT][0])
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    for cause in store.causes:
        raise RunError(f"A worker started and connected, but failed: {cause.message}")
    if not abs(found / expected - 1) < 1e-9:
        raise RunError(f"A worker found {_OUTPUT} = {found}, and this machine {expected}.")
    return found
