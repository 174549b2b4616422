"""The modules, import path and working folder of one loaded model.

A process has one set of these, and two models may use the same names for different modules. So
models take turns, and each gets fresh copies of the user's modules. That also makes every import
and every cached read happen again, where it can be observed.
"""

import importlib.abc
import linecache
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from ucmdist.cache import numba_cache
from ucmdist.modelling.loading.sources import SourceFile, has_text, is_users_spec
from ucmdist.modelling.observing import audit
from ucmdist.modelling.observing.paths import absolute, is_users_module
from ucmdist.modelling.observing.recorder import Recorder

_SCRIPTS = ("__main__", "__mp_main__")
_library_modules: dict[str, ModuleType] = {}
_extensions: dict[str, ModuleType] = {}


class Namespace(importlib.abc.MetaPathFinder):
    """`folders` are searched for the user's modules, and `working_folder` is where points start.

    While `growing`, the source of each of the user's modules that gets imported joins `sources`.
    Afterwards such a module is recorded as any other file.
    """

    def __init__(
        self, sources: dict[str, SourceFile], folders: Sequence[str], working_folder: str
    ) -> None:
        self.sources, self.folders, self.working_folder = sources, list(folders), working_folder
        self.growing = False
        self.numba_folder: Path | None = None
        self._modules: dict[str, ModuleType] = {}
        self._path_before: list[str] = []
        self._path_after = list(folders)
        self._usual_path: list[str] = []
        self._hidden: dict[str, ModuleType] = {}

    def put_first(self) -> list[str]:
        """The folders that the model has put at the front of `sys.path`, while it is installed."""
        return list(map(absolute, self._path_additions()[0]))

    @contextmanager
    def installed(self, whole: bool) -> Iterator[None]:
        """Put the modules in place. If `whole`, hide the user's others and enter the folder."""

        def take_out() -> dict[str, ModuleType]:
            names = {*self.sources, *self._modules, *(_users_module_names() if whole else ())}
            return {name: sys.modules.pop(name) for name in names if name in sys.modules}

        with ExitStack() as stack:
            if whole:
                stack.enter_context(_working_in(self.working_folder))
            if whole and self.numba_folder:
                stack.enter_context(numba_cache(self.numba_folder))
            self._hidden = take_out()
            sys.modules.update(self._modules)
            stack.enter_context(self._path_extended())
            sys.meta_path.insert(0, self)
            for file in self.sources.values():
                _show_in_tracebacks(file)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                self._modules = take_out()
                sys.modules.update(self._hidden)
                for file in self.sources.values():
                    linecache.cache.pop(file.path or "", None)

    @contextmanager
    def _path_extended(self) -> Iterator[None]:
        self._usual_path = usual = list(sys.path)
        sys.path[:] = [*self._path_before, *usual, *self._path_after]
        for entry in (*self._path_before, *self._path_after):
            sys.path_importer_cache.pop(entry, None)  # It may be relative to another folder.
        try:
            yield
        finally:
            self._path_before, self._path_after = self._path_additions()
            sys.path[:] = usual

    def _path_additions(self) -> tuple[list[str], list[str]]:
        """What stands in `sys.path` before the usual entries, and what is new after the first."""
        path, usual = [*map(str, sys.path)], self._usual_path
        first = next((n for n in range(len(path)) if path[n : n + len(usual)] == usual), None)
        if first is None:  # The model has put an entry among the usual ones.
            return [entry for entry in path if entry not in usual], self._path_after
        return [*dict.fromkeys(path[:first])], [*dict.fromkeys(path[first + len(usual) :])]

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        recorder = audit.current_recorder()
        known = self.sources.get(fullname)
        if recorder is None or (known and not self.growing):
            return known.spec(fullname) if known else None
        with audit.unobserved():
            # What the model has put first in `sys.path` comes before its own folder.
            first = [] if path else self.put_first()
            spec = _in_folders(fullname, first)
            if known and (spec is None or spec.origin == known.path):
                return known.spec(fullname)
            spec = spec or self._search(fullname, path)
            if spec is None or not is_users_spec(spec):
                return spec
            if not has_text(spec):
                return self._compiled(spec, recorder)
            if spec.origin and not self.growing:
                audit.record(recorder, "read", absolute(spec.origin))
            file = SourceFile.read(spec)
            if self.growing:
                self.sources[fullname] = file
                recorder.code.add(file.path or "")
            _show_in_tracebacks(file)
            return file.spec(fullname)

    def _search(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if not isinstance(finder, Namespace))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if path is None and spec and is_users_spec(spec):
            return _in_folders(name, self.folders[:1]) or spec
        return spec

    def _compiled(self, spec: ModuleSpec, recorder: Recorder) -> ModuleSpec:
        path = absolute(getattr(spec.loader, "archive", None) or str(spec.origin))
        if not isinstance(spec.loader, ExtensionFileLoader):
            audit.record(recorder, "read", path)
            return spec
        audit.record_library(recorder, path)
        loaded = _extensions.get(path) or self._hidden.get(spec.name)
        if loaded and getattr(loaded, "__file__", None) != spec.origin:
            loaded = None
        spec.loader = _ExtensionLoader(spec.name, path, loaded)
        return spec


class _ExtensionLoader(ExtensionFileLoader):
    """Not every compiled extension can be initialised twice in one process."""

    def __init__(self, name: str, path: str, loaded: ModuleType | None) -> None:
        super().__init__(name, path)
        self._loaded = loaded

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._loaded or super().create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        if not self._loaded:
            super().exec_module(module)
        _extensions[self.path] = module


def note_library_modules() -> None:
    """Sort the modules that are loaded now, so that a forked process need not do it again."""
    list(_users_module_names())


def _users_module_names() -> Iterator[str]:
    for name, module in sys.modules.copy().items():
        if _library_modules.get(name) is not module and name not in _SCRIPTS:
            if _holds_users_code(module):
                yield name
            else:
                _library_modules[name] = module


def _holds_users_code(module: object) -> bool:
    """One of the user's modules, or a bare folder of the user's that was imported as a package."""
    if is_users_module(module):
        return True
    spec = vars(module).get("__spec__") if type(module) is ModuleType else None
    if spec is None or spec.origin or spec.submodule_search_locations is None:
        return False
    with suppress(KeyError):  # Its search path needs its parent, which may be taken out already.
        return is_users_spec(spec)
    return True


def _in_folders(name: str, folders: list[str]) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, folders) if folders else None
    return spec if spec and spec.origin and name not in sys.builtin_module_names else None


def _show_in_tracebacks(file: SourceFile) -> None:
    """Tracebacks and debuggers must show the lines that ran, whatever the file holds now."""
    if file.path:
        lines = file.text.splitlines(keepends=True)
        linecache.cache[file.path] = (len(file.text), None, lines, file.path)


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    before = None
    with suppress(OSError):  # A worker's own folder may have been deleted.
        before = Path.cwd()
    with suppress(OSError):  # A worker on another machine may lack the folder.
        os.chdir(folder)
    try:
        yield
    finally:
        with suppress(OSError):
            os.chdir(before or ".")
