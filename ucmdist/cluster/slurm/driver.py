"""The program of the driver's batch job. It requeues its job until the sweep is done."""

import os
import sys
from pathlib import Path
from time import monotonic

from ucmdist.cluster.slurm import commands
from ucmdist.cluster.slurm.fleet import SlurmCluster
from ucmdist.cluster.slurm.submit import Order
from ucmdist.engine.progress import Display
from ucmdist.engine.run import Allocation, counts_text, run
from ucmdist.exits import as_program
from ucmdist.modelling import Status
from ucmdist.store.plan import Options
from ucmdist.store.sidecar import Sidecar
from ucmdist.sweep.build import open_sweep

_LONGEST_MARGIN = 120.0


def drive(store: Path) -> int:
    sidecar, id = Sidecar(store), os.environ[commands.JOB_VARIABLE]
    order = Order.load(sidecar)
    # By the clock, since SLURM's warning signal may come a whole minute early.
    (end,) = (job.deadline for job in commands.patiently(commands.queue) if job.id == id)
    margin = min(_LONGEST_MARGIN, (end - monotonic()) / 5)
    allocation = Allocation(commands.job_ended, id, end - margin)
    with open_sweep(order.spec) as sweep, Display() as display:
        counts = run(sweep, store, SlurmCluster(order.profile), Options(), display, allocation)
        display.note(counts_text(counts))
        if counts[Status.PENDING]:
            display.note("The walltime is nearly over. Requeueing this job.")
            commands.patiently(lambda: commands.call(["scontrol", "requeue", id]))
            return 0
    sidecar.order.unlink(missing_ok=True)
    return 1 if counts[Status.FAILED] else 0


if __name__ == "__main__":
    with as_program():
        # dask-jobqueue adds options that are meant for workers.
        sys.exit(drive(Path(sys.argv[1])))
