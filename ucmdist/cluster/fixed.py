"""A pool on nodes that the driver has already: this machine, or those of its own batch job."""

import math
import shutil
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ucmdist.cluster.processes import LauncherProcess, Node
from ucmdist.cluster.timeouts import Timeouts
from ucmdist.engine.pool import WorkerPool, Workload

LOOPBACK = {"host": "127.0.0.1"}


@dataclass(frozen=True)
class FixedCluster:
    """`listen` is the scheduler's address, `dashboard` a port, and `deadline` the nodes' end."""

    name: str
    nodes: Sequence[Node]
    listen: Mapping[str, Any] = field(default_factory=lambda: LOOPBACK)
    dashboard: int | None = None
    deadline: float = math.inf
    timeouts: Timeouts = field(default_factory=Timeouts)

    @classmethod
    def local(cls, workers: int | None, dashboard: int | None) -> "FixedCluster":
        """`workers` defaults to the cores that this process may use."""
        from dask.system import CPU_COUNT

        return cls("local", [Node(socket.gethostname(), workers or CPU_COUNT)], LOOPBACK, dashboard)

    @contextmanager
    def start(self, workload: Workload) -> Iterator[WorkerPool]:
        with ExitStack() as stack:
            folder = Path(tempfile.mkdtemp(prefix="ucmdist-"))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)

            def launch(node: Node) -> LauncherProcess:
                node = replace(node, slots=min(node.slots, workload.points))
                return LauncherProcess(node, None if node.prefix else folder)

            processes: list[LauncherProcess] = []
            stack.callback(_end, processes)
            processes += map(launch, self.nodes)

            # Dask is imported while the launchers start.
            from ucmdist.cluster.fixed_pool import FixedPool
            from ucmdist.cluster.scheduler import open_scheduler

            scheduler = stack.enter_context(open_scheduler(workload, self.listen, self.dashboard))
            stack.callback(_end, processes)
            yield FixedPool(scheduler, processes, launch, self.deadline, self.timeouts)


def _end(processes: list[LauncherProcess]) -> None:
    for process in processes:
        process.ask_to_end()
    while processes:
        processes.pop().end()
