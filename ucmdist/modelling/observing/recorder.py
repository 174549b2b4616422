"""Keep account of the files that a model uses in one process.

A report maps each absolute path to its state: a digest, or one of the words below or in
`contents`. A listing is named `folder//pattern`, and its state is the JSON list of its entries.
"""

import glob
import json
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ucmdist.modelling.observing.contents import (
    ABSENT,
    PRESENT,
    Signature,
    changed_at,
    file_state,
    presence,
    signature,
)
from ucmdist.modelling.observing.paths import WrittenFiles

WRITTEN = "written"
WRITTEN_MANY = "written, with many like it"
UPDATED = "updated"
"""It changed just when the model could have written it unseen, as through another program."""
CHANGED = "changed"
"""This process has seen two versions of it."""
LISTING = "//"
UNSTEADY = "/"
"""Marks an entry of a listing that came or went while this process was looking."""

# File times lag behind the clock by up to one tick of the kernel.
_CLOCK_LAG = 0.01


def entries(listing: str) -> set[str]:
    """What the listing `folder//pattern` holds now, without hidden files and Python's caches."""
    folder, _, pattern = listing.partition(LISTING)
    found = glob.iglob(pattern, root_dir=folder or "/", recursive=True)  # noqa: PTH207
    return {name for name in found if "__pycache__" not in name}


def agree(one: str, other: str) -> bool:
    """Whether two states can be those of one file."""
    return one == other or (PRESENT in (one, other) and ABSENT not in (one, other))


@dataclass(eq=False)
class _Period:
    """What happened during an import or a block of points, and must be checked at its end."""

    began: float = field(default_factory=time.time)
    used: set[str] = field(default_factory=set)
    first_used: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    writable: dict[str, Signature | None] = field(default_factory=dict)


class Recorder:
    """Its methods take absolute paths. `audit` calls them as the model acts."""

    def __init__(self) -> None:
        self.closed = False
        self.changes_folder = False
        self.code: set[str] = set()
        """Files that are served from a snapshot, so that their state on disk does not matter."""
        self._states: dict[str, str] = {}
        self._listings: dict[str, tuple[set[str], set[str]]] = {}
        self._real_paths: dict[str, str] = {}
        self._declared: set[str] = set()
        self._written = WrittenFiles()
        self._own_folders: set[str] = set()
        self._unseen_writes_since = math.inf
        self._periods: list[_Period] = []
        self._pending = _Period()
        self.lock = threading.RLock()

    def knows(self, path: str) -> bool:
        return path in self._real_paths

    def read(self, path: str) -> None:
        if self._is_own(path):
            return
        if not self.knows(path):
            if self._is_written_unseen(path) and path not in self._declared:
                self._states[path] = UPDATED
                return
            self._real_paths[os.path.realpath(path)] = self._real_paths[path] = path
        self._note(path, file_state(path))

    def probe(self, path: str) -> None:
        """The model has asked whether a file exists."""
        if not self._is_own(path):
            self._note(path, presence(path))

    def update(self, path: str) -> None:
        """The model may read the file, or write it, or both."""
        if path not in self._states and not self._is_own(path):
            for period in self._current():
                period.writable.setdefault(path, signature(path))
        if signature(path):
            self.read(path)

    def write(self, path: str) -> None:
        for period in self._current():
            period.written.add(path)

    def make_folder(self, path: str) -> None:
        if signature(path) is None:
            self._own_folders.add(path)
        self.write(path)

    def list(self, listing: str) -> None:
        if any(listing not in period.used for period in self._current()):
            self._list(listing)
            for period in self._current():
                period.used.add(listing)

    def run_unseen(self, _: str) -> None:
        """The model starts code whose writes cannot be observed."""
        if self._unseen_writes_since == math.inf:
            time.sleep(2 * _CLOCK_LAG)  # So that no file from before this call looks newer.
            self._unseen_writes_since = time.time()

    def declare(self, path: str) -> None:
        """A file or folder from `files`. It counts in every block, whoever writes it."""
        files = [path]
        if Path(path).is_dir():
            self._declared.add(listing := f"{path}{LISTING}**/*")
            self.list(listing)
            files = [f"{path}/{name}" for name in self._listings[listing][0]]
        self._declared.update(files)
        for file in files:
            self.read(file)

    def begin(self) -> _Period:
        period, self._pending = self._pending, _Period()
        period.began = time.time()
        self._periods.append(period)
        return period

    def end(self, period: _Period) -> None:
        """Check that what the model used in this period has stayed as it was."""
        self._periods.remove(period)
        for path in period.written - self._declared:
            if self._states.pop(path, None) or signature(path) is not None:
                self._written.add(path)
        self._own_folders = set(filter(os.path.isdir, self._own_folders))
        for path, before in period.writable.items():
            if signature(path) != before and path not in self._declared:
                self._states.pop(path, None)
                if before is None:
                    self._written.add(path)
                else:
                    self._states[path] = UPDATED
        for name in {*period.used, *self._declared, *self._held_open()}:
            if name in self._listings:
                self._list(name)
            elif (state := self._states.get(name)) and not self._is_own(name):
                now = presence(name) if state in (ABSENT, PRESENT) else file_state(name)
                if agree(state, now):
                    continue
                # Such as the output of a program, which the model looked for before it ran that.
                unseen = self._unseen_writes_since < math.inf and name in period.first_used
                self._states[name] = UPDATED if unseen and state == ABSENT else CHANGED

    def report(self) -> dict[str, str]:
        listings = {
            name: json.dumps(sorted(always | {UNSTEADY + each for each in ever - always}))
            for name, (always, ever) in self._listings.items()
        }
        written = {path: WRITTEN_MANY if many else WRITTEN for path, many in self._written}
        # Another thread's block may not have ended yet.
        for period in self._current():
            written |= dict.fromkeys(period.written & self._states.keys() - self._declared, WRITTEN)
        return self._states | listings | written

    def _current(self) -> Iterable[_Period]:
        return self._periods or [self._pending]

    def _is_own(self, path: str) -> bool:
        if path in self._declared:
            return False
        if path in self.code or self._states.get(path) == UPDATED or path in self._written:
            return True
        if self._own_folders and not self._own_folders.isdisjoint(map(str, Path(path).parents)):
            self.write(path)
        return any(path in period.written for period in self._current())

    def _is_written_unseen(self, path: str) -> bool:
        since = max(self._unseen_writes_since, min(each.began for each in self._current()))
        found = signature(path) if since < math.inf else None
        return bool(found and since - _CLOCK_LAG < changed_at(found) <= time.time())

    def _note(self, path: str, state: str) -> None:
        before = self._states.get(path)
        for period in self._current():
            period.used.add(path)
            if before is None:
                period.first_used.add(path)
        if before is None or (before == PRESENT and state != ABSENT):
            self._states[path] = state
        elif not agree(before, state):
            self._states[path] = CHANGED

    def _list(self, listing: str) -> None:
        folder = listing.partition(LISTING)[0]
        if self._own_folders.isdisjoint(map(str, (folder, *Path(folder).parents))):
            now = entries(listing)
            always, ever = self._listings.get(listing, (now, now))
            self._listings[listing] = always & now, ever | now

    def _held_open(self) -> Iterator[str]:
        """Files that the model may still be reading, such as a memory map made on import."""
        if self._real_paths:
            with suppress(psutil.Error):
                opened = {file.path for file in psutil.Process().open_files()}
                yield from (self._real_paths[path] for path in opened & self._real_paths.keys())
