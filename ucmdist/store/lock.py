"""One driver per store. File locks can be node-local or absent on shared file systems.

A driver makes a file of its own and then looks for others, so of two drivers at least one sees the
other. It touches the file as a heartbeat, and writes only while the file is still there.
"""

import json
import os
import random
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from uuid import uuid4

import psutil

from ucmdist.errors import InputError, RunError
from ucmdist.store.disk import write_durably
from ucmdist.store.sidecar import Sidecar

SILENCE = 120.0
"""Seconds without a heartbeat after which a driver on another host counts as dead."""
_HEARTBEAT = 1.0

JobEnded = Callable[[str], bool]


@dataclass(frozen=True)
class LockOwner:
    """A driver. `job` is its batch job, if it is one. `born` tells it from a later process."""

    file: Path
    host: str
    pid: int
    born: float
    job: str

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}" + (f", job {self.job}" if self.job else "")

    def is_alive(self, job_ended: JobEnded, now: float) -> bool:
        try:
            if self.host == socket.gethostname():
                process = psutil.Process(self.pid)
                return process.status() != psutil.STATUS_ZOMBIE and _born(process) == self.born
            with self.file.open() as file:  # Opening makes NFS fetch the time afresh.
                beating = now - os.fstat(file.fileno()).st_mtime < SILENCE
        except (psutil.NoSuchProcess, FileNotFoundError):
            return False
        return beating and not (self.job and job_ended(self.job))

    def ask_to_stop(self) -> None:
        self.file.with_suffix(".stop").touch()

    def news(self) -> str:
        """The last line of the driver's progress."""
        with suppress(OSError):
            return self.file.with_suffix(".news").read_text()
        return ""

    def clear(self) -> None:
        for suffix in (".json", ".stop", ".news"):
            self.file.with_suffix(suffix).unlink(missing_ok=True)


def _born(process: psutil.Process) -> float:
    """Counted from boot on Linux, where setting the clock would move the creation time."""
    return round(process.create_time() - (psutil.boot_time() if psutil.LINUX else 0), 2)


def owners(sidecar: Sidecar) -> list[LockOwner]:
    found = []
    for file in sidecar.folder.glob("driver-*.json"):
        with suppress(FileNotFoundError):
            found.append(LockOwner(file, **json.loads(file.read_text())))
    return found


def refuse_if_driven(sidecar: Sidecar, alive: list[LockOwner]) -> None:
    if alive:
        raise InputError(
            f"{sidecar.store} is being written by {alive[0]}. Wait for it, or stop it with "
            f"`ucmdist cancel`. If it has died, its lock clears within {SILENCE:.0f} seconds."
        )


class StoreLock:
    """A context in which this process alone may write the store."""

    def __init__(self, sidecar: Sidecar, job: str, job_ended: JobEnded) -> None:
        self.sidecar, self._job_ended = sidecar, job_ended
        file = sidecar.folder / f"driver-{uuid4().hex}.json"
        self.owner = LockOwner(
            file, socket.gethostname(), os.getpid(), _born(psutil.Process()), job
        )
        self.stop_asked = False
        self._released = threading.Event()

    def __enter__(self) -> "StoreLock":
        for _ in range(4):  # Two drivers that start together both step back; one then wins.
            if not (rivals := self._try()):
                break
            time.sleep(random.SystemRandom().uniform(0.01, 0.2))
        refuse_if_driven(self.sidecar, rivals)
        threading.Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        with suppress(OSError):
            self.owner.clear()
        self.sidecar.remove_if_empty()

    def check(self) -> None:
        if not self.owner.file.exists():
            raise RunError(f"Another driver has taken over {self.sidecar.store}, or it has moved.")

    def tell(self, news: str) -> None:
        with suppress(OSError):
            self.owner.file.with_suffix(".news").write_text(news)

    def _try(self) -> list[LockOwner]:
        me = self.owner
        fields = {name: value for name, value in asdict(me).items() if name != "file"}
        write_durably(me.file, json.dumps(fields).encode())
        now = me.file.stat().st_mtime  # The file server's clock, which heartbeats use too.

        def job_ended(job: str) -> bool:
            return job == me.job or self._job_ended(job)  # A requeued job keeps its number.

        others = [owner for owner in owners(self.sidecar) if owner.file != me.file]
        rivals = [owner for owner in others if owner.is_alive(job_ended, now)]
        for owner in [me] if rivals else others:
            owner.clear()
        return rivals

    def _beat(self) -> None:
        while not self._released.wait(_HEARTBEAT):
            with suppress(OSError):
                os.utime(self.owner.file)
                self.stop_asked = self.owner.file.with_suffix(".stop").exists()
