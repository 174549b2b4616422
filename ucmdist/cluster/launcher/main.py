"""The launcher's loop: tasks go to the slots, and results to whichever driver there is.

A launcher in a batch job can outlive its driver. So it keeps each result until a driver confirms
that it is stored, and sends the unconfirmed ones again to the next driver.
"""

import argparse
import gc
import os
import pickle
import signal
import socket
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from time import monotonic
from typing import Any, NoReturn
from uuid import uuid4

from dask.utils import parse_bytes, parse_timedelta
from distributed.system import MEMORY_LIMIT

from ucmdist.cache import CACHE_VARIABLE
from ucmdist.cluster import protocol
from ucmdist.cluster.contact import Contact
from ucmdist.cluster.launcher.link import Link
from ucmdist.cluster.launcher.slots import FAILED_STARTS, WATCH_SECONDS, Slots
from ucmdist.cluster.launcher.system import IS_LINUX, adopt_orphans, allow_many_files, how_it_ended
from ucmdist.engine.needs import Needs, visible_gpus
from ucmdist.guard.code.namespace import note_library_modules
from ucmdist.version import __version__

# Imported once, before the forks, and not by every slot from a shared disk.
_SHARED_MODULES = ("numba", "numpy.random", "ucmdist.modelling.loading.origin")
_RETRY_SECONDS = 1.0
"""The pause between the end of one link and the start of the next."""
_MEMORY_SHARE = 0.9
"""The share of the machine's memory that all slots together get, if no limit is given."""


class DriverWatch(ABC):
    """The way in which a launcher finds its driver, and learns that it should end.

    Attributes:
        files: File descriptors that wake the launcher when they can be read.
        children: The ids of processes that the watch has started, which must not be killed as
            orphans.
        job, cluster: The launcher's batch job and its SLURM cluster, if it is a job of its own.
    """

    files: Sequence[int] = ()
    children: Sequence[int] = ()
    job = cluster = ""

    @abstractmethod
    def contact(self, *, connected: bool) -> Contact | None:
        """The contact of the driver that is alive now, if any.

        `connected` says whether the launcher has a connection to a driver.
        """

    @abstractmethod
    def is_over(self, *, busy: bool) -> bool:
        """Whether the launcher should end. `busy` says whether any of its slots has a task."""

    def keep(self, key: str, result: protocol.Finished) -> None:  # noqa: B027
        """Save a result for a later driver with this `sweep_key`. By default none can come."""

    def close(self) -> None:  # noqa: B027
        """Clean up after the slots have ended, just before the launcher exits."""


def read_options(parser: argparse.ArgumentParser | None = None) -> argparse.Namespace:
    """Parse a launcher's command line, and exit if the driver has another version of ucmdist.

    Some of the options are those that dask-jobqueue writes into a job script. Unknown ones are
    ignored. `parser` may bring further arguments.
    """
    parser = parser or argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--driver-version", required=True)
    parser.add_argument("--nworkers", type=int, required=True)
    parser.add_argument("--threads-per-point", type=int, default=1)
    parser.add_argument("--gpus-per-point", type=float)
    parser.add_argument("--name")
    parser.add_argument("--host", default=socket.gethostname())
    parser.add_argument("--memory-limit", type=parse_bytes, help="for each slot")
    parser.add_argument("--death-timeout", type=parse_timedelta, default=60)
    parser.add_argument("--local-directory", type=os.path.expandvars)
    parser.add_argument("--result-folder", type=Path)
    options, _ = parser.parse_known_args()
    if options.driver_version != __version__:
        sys.exit(
            f"{sys.executable} has ucmdist version {__version__}, and the driver has version "
            f"{options.driver_version}. Install the same version for both."
        )
    return options


def launch(options: argparse.Namespace, watch: DriverWatch) -> NoReturn:
    """Run a launcher with the `options` of `read_options`, until `watch` says that it is over."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    allow_many_files()
    adopt_orphans()
    _share_with_slots(lambda: [import_module(module) for module in _SHARED_MODULES])
    if not options.result_folder:  # Numba's cache is not safe on shared file systems.
        os.environ.setdefault(CACHE_VARIABLE, f"{tempfile.gettempdir()}/ucmdist-{os.getuid()}")
    scratch = options.local_directory or options.result_folder
    with suppress(OSError):
        Path(scratch or "").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        launcher = _Launcher(options, watch, folder)
        try:
            launcher.run()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            launcher.close()
    watch.close()
    os._exit(0)  # The driver is waiting, and Python is slow to unload Dask.


def _share_with_slots(load: Callable[[], object]) -> None:
    """Where slots are forked, call `load` once here. They inherit the modules that it imports."""
    if IS_LINUX:
        with suppress(Exception):  # A slot then meets the same error, and reports it to the driver.
            load()
        note_library_modules()
        gc.freeze()  # Or each slot's collector would copy every page that they share.


class _Launcher:
    """The state of the loop. `scratch` is a temporary folder for the Dask worker."""

    def __init__(self, options: argparse.Namespace, watch: DriverWatch, scratch: str) -> None:
        self._options, self._watch, self._scratch = options, watch, scratch
        self._name = options.name or uuid4().hex
        memory = options.memory_limit or _MEMORY_SHARE * MEMORY_LIMIT / options.nworkers
        needs = Needs(options.threads_per_point, options.gpus_per_point)
        devices = visible_gpus() if needs.gpus else []
        if len(gpus := needs.deal(devices, options.nworkers)) < options.nworkers:
            sys.exit(
                f"{options.host} has given this job {len(devices)} GPUs, which is too few for "
                f"{options.nworkers} workers with {needs}."
            )
        self._slots = Slots(
            gpus,
            needs,
            memory,
            options.result_folder,
            self._other_children,
            options.local_directory,
        )
        self._link: Link | None = None
        self._joined = False
        self._failed_starts = 0
        self._key = self._trouble = ""
        self._unstored: dict[str, protocol.Finished] = {}
        """Results that no driver has confirmed. The next one gets them again."""
        self._kept: set[str] = set()
        """The tasks whose results have been given to `DriverWatch.keep`."""
        self._began, self._last_beat = monotonic(), protocol.Heartbeat()
        self._watch_at = self._beat_at = self._retry_at = 0.0

    def _other_children(self) -> list[int]:
        return [*self._watch.children, *([self._link.process.pid] if self._link else [])]

    def run(self) -> None:
        while not self._watch.is_over(busy=bool(self._slots.running)):
            self._follow(self._watch.contact(connected=self._joined))
            link = [self._link.connection] if self._link else []
            waiting: list[Any] = [*self._watch.files, *link, *self._slots.connections]
            for ready in wait(waiting, WATCH_SECONDS):
                if ready in link:
                    self._receive()
                elif isinstance(ready, Connection) and not ready.closed:
                    self._report(self._slots.receive(ready))
            if monotonic() >= self._watch_at:
                self._watch_at = monotonic() + WATCH_SECONDS
                self._report(self._slots.watch())
                self._beat()

    def _beat(self) -> None:
        """Send a heartbeat if one is due, or at once if a slot has begun to compile."""
        beat = protocol.Heartbeat(self._slots.compiling)
        is_due = monotonic() >= self._beat_at or beat.compiling > self._last_beat.compiling
        if self._link and self._joined and is_due:
            self._beat_at, self._last_beat = monotonic() + protocol.HEARTBEAT_SECONDS, beat
            self._link.send(beat)

    def close(self) -> None:
        if self._link:
            self._link.process.end()
        self._slots.close()

    def _follow(self, contact: Contact | None) -> None:
        """Drop the link if the driver has changed or gone, and start one if there is a driver."""
        if self._link and self._link.contact != contact:
            self._disconnect()
        if contact and not self._link and monotonic() >= self._retry_at:
            self._link = Link(
                contact,
                self._name,
                self._options.nworkers,
                death_timeout=self._options.death_timeout,
                local_directory=self._scratch,
            )

    def _disconnect(self, patience: float = 0.0) -> int:
        """End the link, and save the results that no driver has confirmed.

        The link has `patience` seconds to end by itself. Returns its exit status.
        """
        assert self._link is not None
        status = self._link.process.end(patience)
        self._link, self._joined = None, False
        self._retry_at = monotonic() + _RETRY_SECONDS
        for result in self._unstored.values():
            self._keep(result)
        return status

    def _receive(self) -> None:
        """Handle the next message from the link."""
        assert self._link is not None
        match self._link.receive():
            case protocol.Assignment(task, stored):
                for id in stored:
                    self._unstored.pop(id, None)
                    self._kept.discard(id)
                self._slots.start(task)
            case protocol.Load(key, evaluator):
                self._join(self._link, key, evaluator)
            case str(trouble):
                self._log_once(trouble)
            case None if self._link.has_spoken:
                self._failed_starts = 0
                self._disconnect()
            case None:
                self._note_failed_start(self._disconnect(_RETRY_SECONDS))

    def _note_failed_start(self, status: int) -> None:
        """Log that a link has died as it started, and exit if that keeps happening.

        Without a link, exiting is the only way to let the driver know.
        """
        self._failed_starts += 1
        self._log_once(f"has no Dask worker: it {how_it_ended(status)} as it started")
        if self._failed_starts >= FAILED_STARTS and not self._slots.running:
            sys.exit(1)

    def _join(self, link: Link, key: str, evaluator: bytes) -> None:
        """Greet a driver that has sent its `Load`, after sending it the unconfirmed results."""
        if key != self._key:  # The store has grown, or the model has changed.
            self._slots.clear()
            self._unstored.clear()
            _share_with_slots(lambda: pickle.loads(evaluator).preload())
        self._key, self._slots.evaluator, self._joined = key, evaluator, True
        for result in self._unstored.values():
            link.send(result)
        options, watch, age = self._options, self._watch, monotonic() - self._began
        running = self._slots.running
        link.send(
            protocol.Hello(options.host, options.nworkers, watch.job, watch.cluster, age, running)
        )
        if self._trouble:
            self._log_once("has reached the scheduler")

    def _report(self, ends: Iterable[protocol.TaskEnd]) -> None:
        """Send the ends of tasks to the driver. Without one, results are saved for the next."""
        for end in ends:
            if self._link and self._joined:
                self._link.send(end)
            if isinstance(end, protocol.Finished) and isinstance(end.result, bytes):
                self._unstored[end.task] = end
                if not self._joined:
                    self._keep(end)

    def _keep(self, result: protocol.Finished) -> None:
        if result.task not in self._kept:
            self._kept.add(result.task)
            self._watch.keep(self._key, result)

    def _log_once(self, trouble: str) -> None:
        """Print a line about the connection, unless it is the same as the last."""
        if trouble != self._trouble:
            self._trouble = trouble
            with suppress(OSError):
                print(f"{self._options.host} {trouble}", file=sys.stderr, flush=True)
