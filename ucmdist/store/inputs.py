"""The files that a store's results rest on, as `modelling.observing.recorder` reports them."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ucmdist.modelling.observing.contents import ABSENT, PRESENT, file_state, presence
from ucmdist.modelling.observing.paths import WrittenFiles
from ucmdist.modelling.observing.recorder import (
    CHANGED,
    LISTING,
    UNSTEADY,
    UPDATED,
    WRITTEN,
    WRITTEN_MANY,
    agree,
    entries,
)
from ucmdist.store.sidecar import Sidecar


@dataclass
class Inputs:
    """The attribute `model_inputs`.

    Attributes:
        store: The store's path, or None before it exists. A store is no input of its own.
        folders: The model's folder and the working folder, by which a moved project is followed.
        files: The state of each file and listing. Every run checks them before it starts.
        elsewhere: States that are compared only if the model comes to use them: of files that the
            driver cannot see, of other places where a moved file may be, and of cached values.
        declared: What the model's `files` lists. It counts even if the model writes it.
    """

    store: Path | None
    folders: list[str]
    files: dict[str, str] = field(default_factory=dict)
    elsewhere: dict[str, str] = field(default_factory=dict)
    declared: list[str] = field(default_factory=list)
    written: WrittenFiles = field(default_factory=WrittenFiles)

    @classmethod
    def parse(cls, store: Path, text: str) -> "Inputs":
        parts = json.loads(text)
        written = parts.pop("written")
        inputs = cls(store, **parts)
        for path, many in written:
            inputs.written.add(path, many)
        return inputs

    def text(self) -> str:
        parts = {
            name: getattr(self, name) for name in ("folders", "files", "elsewhere", "declared")
        }
        return json.dumps(parts | {"written": sorted(self.written)})

    def places(self, name: str, folders: list[str]) -> list[str]:
        """Where a path may be if the project is now in `folders`, the likeliest place first."""
        if folders == self.folders or not name.startswith("/"):
            return [name]
        path, mark, pattern = name.partition(LISTING)
        moved = [
            os.path.normpath(Path(new, os.path.relpath(path or "/", old))) + mark + pattern
            for old, new in zip(self.folders, folders, strict=True)
        ]
        return list(dict.fromkeys([*moved, name]))

    def moved(self, folders: list[str]) -> "Inputs":
        """The record for a project that is now in `folders`."""
        if folders == self.folders:
            return self
        moved = Inputs(self.store, folders)
        for name, state in (self.elsewhere | self.files).items():
            places = self.places(name, folders)
            moved.elsewhere |= dict.fromkeys(places, state)
            if name in self.files:
                there = [each for each in places if _presence(each) == PRESENT and state != ABSENT]
                moved.files[(there or places)[0]] = state
        moved.elsewhere = {n: s for n, s in moved.elsewhere.items() if n not in moved.files}
        for path, many in self.written:
            for place in self.places(path, folders):
                moved.written.add(place, many)
        return moved

    def refresh(self) -> list[str]:
        """Take the files as they are now. Returns the paths that have changed."""
        changed = []
        for name, old in list(self.files.items()):
            if LISTING in name:
                new = json.dumps(sorted(entries(name)))
            else:
                new = presence(name) if old in (ABSENT, PRESENT) else file_state(name)
            if found := self._differences(name, old, new):
                changed += found
                self.files[name] = new
        return changed

    def add(self, report: Mapping[str, str]) -> list[str]:
        """Take in what a process has used. Returns the names that differ from the record."""
        changed = []
        news = {name: state for name, state in report.items() if self.files.get(name) != state}
        for name, state in list(news.items()):
            unread = (self.files.get(name) or self.elsewhere.get(name, PRESENT)) == PRESENT
            if state in (WRITTEN, WRITTEN_MANY) or (state == UPDATED and unread):
                self.written.add(name, state == WRITTEN_MANY)
                if self._is_own(name):
                    self.files.pop(name, None)
                del news[name]
        for name, state in news.items():
            if self._is_own(name):
                continue
            known = self.files.get(name) or self.elsewhere.get(name)
            found = self._differences(name, known or _first_seen(state), state)
            changed += found
            if state in (CHANGED, UPDATED):
                continue
            if found or known in (None, PRESENT):
                known = _first_seen(state)
            # A worker may have files that the driver lacks, or lack some of the driver's.
            visible = name.startswith("/") and (_presence(name) == ABSENT) == (state == ABSENT)
            if visible:
                self.elsewhere.pop(name, None)
            (self.files if visible or name in self.files else self.elsewhere)[name] = str(known)
        return changed

    def conflicts(self, other: "Inputs") -> list[str]:
        """The files that another store's record has in another state, wherever its project lies."""
        other = other.moved(self.folders)
        ours, theirs = self.elsewhere | self.files, other.elsewhere | other.files
        return [
            path
            for name in sorted(ours.keys() & theirs.keys())
            for path in self._differences(name, ours[name], theirs[name])
            if path in other._differences(name, ours[name], theirs[name])
        ]

    def shown(self, names: Iterable[str]) -> list[str]:
        """As a user would type them."""
        here = f"{self.folders[-1]}/"
        return [name.removeprefix(here) for name in dict.fromkeys(names)]

    def _differences(self, name: str, old: str, new: str) -> list[str]:
        """The name if its states differ; for a listing, the entries that came or went."""
        if LISTING not in name or not name.startswith("/"):
            if agree(old, new) and new != CHANGED:
                return []
            made = {old, new} <= {ABSENT, PRESENT, CHANGED} and self._holds_own(name)
            return [] if made or self._is_own(name) or self._is_store(name) else [name]
        folder = name.partition(LISTING)[0]
        odd = [] if old == new else set(json.loads(old)) ^ set(json.loads(new))
        paths = sorted({f"{folder}/{entry.strip('/')}" for entry in odd})
        return [path for path in paths if not self._holds_own(path, or_like=True)]

    def _is_own(self, name: str) -> bool:
        return name in self.written and not self._is_declared(name)

    def _is_declared(self, name: str) -> bool:
        return any(f"{name}/".startswith(f"{each}/") for each in self.declared)

    def _holds_own(self, path: str, or_like: bool = False) -> bool:
        """Whether the model or the run makes this file or folder."""
        made = self.written.is_above(path) or (or_like and self.written.resembles(path))
        above_store = self.store is not None and self.store.is_relative_to(os.path.realpath(path))
        return (made and not self._is_declared(path)) or above_store or self._is_store(path)

    def _is_store(self, path: str) -> bool:
        if self.store is None or not path.startswith("/"):
            return False
        real = Path(os.path.realpath(path))
        return real.is_relative_to(self.store) or real.is_relative_to(Sidecar(self.store).folder)


def _presence(name: str) -> str:
    return presence(name.partition(LISTING)[0])


def _first_seen(state: str) -> str:
    """A listing without the entries that came or went, so that those show as differences."""
    if not state.startswith("["):
        return state
    return json.dumps([entry for entry in json.loads(state) if not entry.startswith(UNSTEADY)])
