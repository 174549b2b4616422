"""How many workers one driver keeps busy: real ones, and many more in a simulation.

The baseline is the ideal: a worker that is inside a point all the time.
"""

import os
import socket
import tempfile
import time
from pathlib import Path

import numpy as np

import ucmdist
from tests.engine.simulation import Simulation, Site
from ucmdist.api import RunSpec
from ucmdist.cluster.fixed import FixedCluster
from ucmdist.cluster.processes import Node
from ucmdist.store import open_dataset

ROUNDS = 80
SLOTS_PER_NODE = 16
SIMULATED_NODES, SIMULATED_SLOTS, SIMULATED_POINTS = 250, 20, 10**6


@ucmdist.model(outputs=["began", "ended", "worker"])
def sleep(point: int) -> tuple[float, float, int]:
    began = time.time()
    time.sleep(1)
    return began, time.time(), os.getpid()


def feed(workers: int, rounds: int) -> str:
    """The workers' share of time in points until the last has ended, and the driver's CPU.

    Their time counts once from the first point of all, and once from each worker's own first.
    """
    sweep = {"model": sleep, "parameters": {"point": range(workers * rounds)}}
    nodes = [Node(socket.gethostname(), SLOTS_PER_NODE)] * (workers // SLOTS_PER_NODE)
    with tempfile.TemporaryDirectory() as folder:
        run_spec = RunSpec.read(sweep, Path(folder, "store"), False, False)
        cpu, wall = time.process_time(), time.monotonic()
        run_spec.run(FixedCluster("local", nodes), quiet=True)
        cpu, wall = time.process_time() - cpu, time.monotonic() - wall
        found = open_dataset(run_spec.store).load()
    busy, end = float((found.ended - found.began).sum()), float(found.ended.max())
    spans = end - found.began.groupby(found.worker).min().values
    if len(spans) != workers:
        raise SystemExit(f"{len(spans)} workers took part, not {workers}")
    return (
        f"{workers} workers: {busy / (workers * spans.max()):.1%} of their time in points from the "
        f"first point of all, {busy / spans.sum():.1%} from each one's own. They start within "
        f"{np.ptp(spans):.1f} s, and the driver uses {cpu / wall:.0%} of one core."
    )


def simulate(latency: float) -> None:
    """Points of 1 to 1,000 s, whose declared cost is off by a factor of 1.5 either way."""
    rng = np.random.default_rng(0)
    seconds = np.clip(rng.lognormal(np.log(20), 1.2, SIMULATED_POINTS), 1, 1000)
    costs = seconds * rng.lognormal(0, np.log(1.5), SIMULATED_POINTS)
    site = Site(SIMULATED_NODES, SIMULATED_NODES, SIMULATED_SLOTS, queue_wait=0, latency=latency)
    cpu = time.process_time()
    simulation = Simulation(site, seconds, costs).run()
    cpu = time.process_time() - cpu
    held = sum(min(end, simulation.now) - start for start, end in simulation.job_spans.values())
    share = simulation.busy_seconds / (held * SIMULATED_SLOTS)
    rate = simulation.tasks_started / simulation.now
    print(
        f"Simulated, {SIMULATED_NODES * SIMULATED_SLOTS:,} workers, {SIMULATED_POINTS:,} points: "
        f"{share:.1%} of the time that jobs were held is in points. {rate:.0f} blocks a second for "
        f"{simulation.now:,.0f} s; policy and simulation together use {cpu / simulation.now:.1%} "
        "of one core."
    )


def main() -> None:
    feed(SLOTS_PER_NODE, 4)  # Imports.
    for workers in (64, 256):
        print(feed(workers, ROUNDS), flush=True)
    simulate(latency=0.1)


if __name__ == "__main__":
    main()
