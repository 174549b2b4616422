"""The commands that compute points: `run`, `submit`, `check` and `replay`."""

import shlex
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ucmdist.cli.watching import print_failures, print_warnings
from ucmdist.exits import reader_may_have_left

if TYPE_CHECKING:
    from ucmdist.engine.estimate import Estimate

SweepFile = Annotated[Path, typer.Argument(metavar="SWEEP", help="A sweep file.")]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="STORE", help="The store that holds the results. Default: results/SWEEP.zarr."
    ),
]
RetryFailed = Annotated[
    bool,
    typer.Option("--retry-failed", help="Compute the points again that failed in an earlier run."),
]
Redo = Annotated[
    str | None,
    typer.Option(
        metavar="CONDITION",
        help="Compute stored points again if they meet this condition on their parameters or "
        'outputs, such as "x >= 3" or "isnan(y)".',
    ),
]
AcceptSource = Annotated[
    bool,
    typer.Option(
        "--accept-changed-source",
        help="Keep the stored results although the model's code or data has changed.",
    ),
]


def run(
    sweep: SweepFile,
    out: Out = None,
    workers: Annotated[
        int | None,
        typer.Option(
            help="The number of worker processes on this machine. Default: one for each core of "
            "the machine or, inside a SLURM job, of that job."
        ),
    ] = None,
    cluster: Annotated[
        Path | None,
        typer.Option(
            metavar="PROFILE",
            help="Run the workers as SLURM jobs, as this cluster profile describes them.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the time and the size of the store.")
    ] = False,
    retry_failed: RetryFailed = False,
    redo: Redo = None,
    accept_changed_source: AcceptSource = False,
    dashboard: Annotated[
        int | None,
        typer.Option(
            metavar="PORT",
            min=1,
            max=65535,
            help="Serve Dask's dashboard on this port of localhost.",
        ),
    ] = None,
) -> None:
    """Run a sweep, and save its results in a store.

    Only the points that the store lacks are computed, so the same command resumes a run that was
    stopped. The exit status is 1 if any point has failed.
    """
    from ucmdist.api import RunSpec, choose_cluster
    from ucmdist.engine.run import counts_text
    from ucmdist.modelling import Status

    run_spec = RunSpec.read(sweep, out, retry_failed, accept_changed_source, redo)
    chosen = choose_cluster(workers, cluster, dashboard=dashboard)
    if dry_run:
        _print_estimate(run_spec.estimate())
        return
    counts = run_spec.run(chosen)
    with reader_may_have_left():
        print(f"{run_spec.out}: {counts_text(counts)}")
        print_warnings(run_spec.store)
        if counts[Status.FAILED]:
            print_failures(run_spec.store)
            again = shlex.join([str(sweep), "--out", str(run_spec.out)])
            print(f"To debug one: ucmdist replay {again} --pdb")
            print(f"To rerun them: ucmdist run {again} --retry-failed")
    if counts[Status.FAILED]:
        raise typer.Exit(1)


def _print_estimate(found: "Estimate") -> None:
    from dask.utils import format_bytes

    shape = " × ".join(f"{len(values):,} {name}" for name, values in found.grid.axes.items())
    print(f"Grid: {found.grid.size:,} cells ({shape or 'no axis'})")
    points, (low, high) = f"{found.points:,}", found.seconds
    if found.most > found.points:
        points += f" to {found.most:,}, as their results decide"
        high *= found.most / found.points
    if found.likely_points > found.points:
        points += f"; probably about {float(f'{found.likely_points:.2g}'):,.0f}"
    time = f"{_rough_time(low)} to {_rough_time(high)}"
    if found.most == found.points or found.likely_points > found.points:
        time = f"probably {_rough_time(found.likely_seconds)}, within {time}"
    print(f"Points to do: {points}")
    print(f"Store size: {format_bytes(found.store_bytes)} before compression")
    print(f"Files: about {found.files:,}")
    print(f"CPU time: {time} ({found.basis})")


def _rough_time(seconds: float) -> str:
    if seconds > 7200:
        return f"{seconds / 3600:,.1f} hours"
    return f"{seconds / 60:.1f} minutes" if seconds > 120 else f"{seconds:.3g} s"


def submit(
    sweep: SweepFile,
    cluster: Annotated[
        Path,
        typer.Option(
            metavar="PROFILE", help="A cluster profile: the file that describes the jobs."
        ),
    ],
    out: Out = None,
    retry_failed: RetryFailed = False,
    redo: Redo = None,
    accept_changed_source: AcceptSource = False,
) -> None:
    """Run a sweep on SLURM, so that you can log out.

    The driver, which is the process that hands out the points and writes the store, runs as a job
    of its own. Follow it with `status`, and stop it with `cancel`.
    """
    from ucmdist.api import RunSpec

    run_spec = RunSpec.read(sweep, out, retry_failed, accept_changed_source, redo)
    job, out = run_spec.submit(cluster), run_spec.out
    if job is None:
        print(f"{out} lacks nothing. No job was submitted.")
    else:
        print(f"Submitted the driver as job {job}. You may log out.")
        print(f"To follow it: ucmdist status {shlex.quote(str(out))} --watch")


def check(
    profile: Annotated[Path, typer.Argument(metavar="PROFILE", help="A cluster profile.")],
) -> None:
    """Test whether a cluster profile works.

    It computes a trial point with `run --cluster` and with `submit`, and says which of the two
    work.
    """
    from ucmdist.cluster.slurm.profile import read_profile
    from ucmdist.cluster.slurm.trial import trials
    from ucmdist.engine.progress import Display

    read, verdicts = read_profile(profile), []
    with Display(bar=False) as display:
        for verdict in trials(read, display):
            verdicts.append(verdict)
            if verdict.problem:
                print(f"FAILED: {verdict.command}\n{textwrap.indent(verdict.problem, '    ')}")
            else:
                done = "computed a point" + " with a GPU of its own" * bool(read.gpu_count)
                print(f"OK: {verdict.command}. A worker connected over TLS and {done}.")
            sys.stdout.flush()
    if any(verdict.problem for verdict in verdicts):
        raise typer.Exit(1)


def replay(
    sweep: SweepFile,
    settings: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE", help="Parameters of the point to change, such as x=0.5."
        ),
    ] = None,
    out: Out = None,
    pdb: Annotated[
        bool, typer.Option("--pdb", help="Open the debugger where the model raises an exception.")
    ] = False,
) -> None:
    """Compute one point in this process, to debug it.

    By default it is the store's first failed point, or else the sweep's first point. The outputs
    are printed, and the store is not changed.
    """
    import faulthandler
    import traceback
    from pdb import post_mortem

    from ucmdist.engine.replay import choose_point, replay_point
    from ucmdist.modelling import Invalid
    from ucmdist.store.format.sidecar import store_path
    from ucmdist.store.summary import point_text
    from ucmdist.sweep.build import open_sweep
    from ucmdist.sweep.spec import SweepSpec

    spec = SweepSpec.read(sweep)
    store = store_path(out or spec.default_store)
    with open_sweep(spec) as opened:
        point = choose_point(opened, store, settings or [])
        print(f"At {point_text(point)}:", flush=True)
        faulthandler.enable()
        try:
            outputs = replay_point(opened, store, point)
        except Invalid as reason:
            print(f"There is no such point: {reason}")
            return
        except Exception as error:
            traceback.print_exception(error)
            if pdb:
                post_mortem(error.__traceback__)
            raise typer.Exit(1) from None
    for name, value in outputs.items():
        print(f"{name} = {value.tolist()}")
