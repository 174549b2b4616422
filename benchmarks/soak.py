"""One submitted sweep on a site of several hosts, under seeded faults until it ends. Needs root.

Usage: python -m benchmarks.soak [SEED]. It takes about a quarter of an hour.
"""

import random
import sys
import time
from collections import Counter
from contextlib import suppress

from tests.cluster.site.hosts import NODES, SUBMIT, Site, running_site

FAULTS, POINTS = 100, 2400
_PAUSE_SECONDS, _OUTAGE_SECONDS = (2, 8), (5, 35)
_WEIGHTS = {"kill": 4, "cut": 2, "suspend": 2, "preempt": 2, "cancel": 1, "driver": 1.5}
_WORKER = "ucmdist.cluster.slurm.worker"


class Faults:
    """Each method returns whether it has found something to harm."""

    def __init__(self, site: Site, seed: int) -> None:
        self.site, self.rng = site, random.Random(seed)
        self.repairs: dict[tuple[str, str], float] = {}

    def kill(self) -> bool:
        """A slot, a node's Dask worker, or a whole launcher."""
        node = self.rng.choice(NODES)
        pids = self.site.on(node, "pgrep", "--full", _WORKER, status=None).split()
        return bool(pids) and self._kill(node, self.rng.choice(pids))

    def cut(self) -> bool:
        if any(kind == "cut" for kind, _ in self.repairs):
            return False
        node = self.rng.choice(NODES)
        self.site.script("cut", node)
        self.repairs["cut", node] = time.monotonic() + self.rng.uniform(*_OUTAGE_SECONDS)
        return True

    def suspend(self) -> bool:
        if job := self._hit("scontrol", "suspend"):
            self.repairs["suspend", job] = time.monotonic() + self.rng.uniform(*_OUTAGE_SECONDS)
        return bool(job)

    def preempt(self) -> bool:
        return bool(self._hit("scontrol", "requeue"))

    def cancel(self) -> bool:
        return bool(self._hit("scancel"))

    def driver(self) -> bool:
        """It is killed, or its job is preempted."""
        with suppress(ValueError, FileNotFoundError):
            owner = self.site.driver()
            if self.rng.random() < 0.5:
                return not self.site.on("ctl", "scontrol", "requeue", owner["job"], status=None)
            return self._kill(owner["host"], owner["pid"])
        return False

    def repair(self, until: float) -> None:
        for (kind, what), due in list(self.repairs.items()):
            if due <= until:
                del self.repairs[kind, what]
                if kind == "cut":
                    self.site.script("mend", what)
                else:
                    self.site.on("ctl", "scontrol", "resume", what, status=None)

    def _kill(self, host: str, pid: str) -> bool:
        return not self.site.on(host, "bash", "-c", f"kill -KILL {pid}", status=None)

    def _hit(self, *command: str) -> str:
        if not (running := self.site.jobs("running")):
            return ""
        job = self.rng.choice(running)
        return "" if self.site.on("ctl", *command, job, status=None) else job


def main(seed: int) -> None:
    with running_site(CPUS="3") as site:
        timeouts = {"silence": 20}
        site.prepare(POINTS, 1, {"timeouts": timeouts, "driver": {"walltime": "00:04:00"}})
        site.ucmdist(*SUBMIT)
        site.wait_until_all_nodes_work()
        faults, dealt, began = Faults(site, seed), Counter(), time.monotonic()
        while (site.shared / "s.ucmdist/order.json").exists():
            (kind,) = faults.rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            dealt[kind] += getattr(faults, kind)()
            time.sleep(faults.rng.uniform(*_PAUSE_SECONDS))
            faults.repair(until=time.monotonic())
            if not site.jobs("pending,running,completing", drivers=True):
                site.ucmdist(*SUBMIT, status=None)  # As its user would, after `status` says so.
        faults.repair(until=float("inf"))
        site.assert_ends_well()
        starts = len(site.calls())
    print(f"{dealt.total()} faults in {time.monotonic() - began:.0f} s: {dict(dealt)}")
    print(f"The store is bit-identical to a local run. {starts:,} starts for {POINTS:,} points,")
    print(f"so at most {1 - POINTS / starts:.1%} of the computed work was lost.")
    if dealt.total() < FAULTS:
        sys.exit(f"The sweep has ended before {FAULTS} faults were dealt.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
