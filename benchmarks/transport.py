"""What it saves that local workers pass large results as files, and not over their connection."""

import resource
import socket
import tempfile
import time
from pathlib import Path

from ucmdist.api import RunSpec
from ucmdist.cluster.fixed import FixedCluster
from ucmdist.cluster.processes import Node

AXIS = {"start": 0, "stop": 20, "num": 3163}
SWEEP = {"model": "ucm.critical", "parameters": {"L": 2, "zeta_1": AXIS, "zeta_2": AXIS}}
ROUNDS = 3


def cpu_seconds() -> float:
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in used)


def sweep(prefix: list[str]) -> tuple[float, float]:
    """Wall and CPU seconds. A launcher behind a command counts as remote, and writes no files."""
    with tempfile.TemporaryDirectory() as folder:
        run_spec = RunSpec.read(SWEEP, Path(folder, "store"), False, False)
        wall, cpu = time.perf_counter(), cpu_seconds()
        run_spec.run(FixedCluster("local", [Node(socket.gethostname(), 2, prefix=prefix)]), True)
        return time.perf_counter() - wall, cpu_seconds() - cpu


def main() -> None:
    rounds = [(sweep([]), sweep(["env"])) for _ in range(ROUNDS + 1)]
    files, connection = (min(each) for each in zip(*rounds[1:], strict=True))
    print(f"10^7 points of nine outputs, as files: {files[0]:.1f} s, {files[1]:.1f} s of CPU")
    print(f"Over the connection: {connection[0]:.1f} s, {connection[1]:.1f} s of CPU")
    print(f"Files are {connection[0] / files[0]:.2f} times as fast")


if __name__ == "__main__":
    main()
