"""Time and memory of a command together with all the processes that it starts."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

UCMDIST = [sys.executable, "-m", "ucmdist"]


@dataclass(frozen=True)
class Usage:
    """Memory is the peak PSS, in which shared pages count once: of all processes, and of the first.

    `output` has each line that was printed, with the seconds at which it was seen.
    """

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    own_bytes: int
    output: list[tuple[float, str]]


def _children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(command: list[str], folder: str | Path, cache: Path | None = None) -> Usage:
    """Compiled kernels are kept in `cache`, or else in the usual place."""
    environment = os.environ | ({"UCMDIST_CACHE": str(cache)} if cache else {})
    began, cpu, peak, own, output = time.perf_counter(), _children_cpu(), 0, 0, []
    with tempfile.NamedTemporaryFile() as log, Path(log.name).open() as lines:
        streams = {"stdout": log, "stderr": subprocess.STDOUT}
        process = psutil.Popen(command, cwd=folder, env=environment, **streams)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                used = [member.memory_full_info().pss for member in family]
                peak, own = max(peak, sum(used)), max(own, used[0])
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
            output += [(time.perf_counter() - began, line) for line in lines]
        output += [(time.perf_counter() - began, line) for line in lines]
    if process.returncode:
        said = "".join(line for _, line in output)
        raise SystemExit(f"{command} ended with status {process.returncode}:\n{said}")
    return Usage(time.perf_counter() - began, _children_cpu() - cpu, peak, own, output)
