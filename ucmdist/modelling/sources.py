"""A snapshot of a user's own modules. Everyone imports from it, so an edit cannot reach a run."""

import ast
import hashlib
import importlib.abc
import linecache
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from ucmdist.cache import cache_folder
from ucmdist.modelling.imports import find_module, reachable, source_text


@dataclass(frozen=True)
class SourceFile:
    """`folders` is a package's search path, and None for a plain module."""

    path: str | None
    text: str
    folders: list[str] | None


@cache
def _library_folders() -> list[Path]:
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in installed] + [Path(__file__).resolve().parents[1]]


def is_users(path: str | None) -> bool:
    """Whether a file is the user's own, and not part of Python or of an installed library."""
    if path is None or path in ("built-in", "frozen"):
        return False
    resolved = Path(path).resolve()
    installed = "site-packages" in resolved.parts
    return not installed and not any(map(resolved.is_relative_to, _library_folders()))


def snapshot(name: str, spec: ModuleSpec, folder: Path) -> dict[str, SourceFile]:
    """A module, with the user's own modules and those of its own package that it imports."""
    package = name.partition(".")[0]

    def follow(imported: str) -> ModuleSpec | None:
        top = imported.partition(".")[0]
        if top in sys.stdlib_module_names or top == "ucmdist":
            return None
        try:
            found = find_module(imported, [str(folder)])
        except ValueError:  # A module that was made in memory has no file.
            return None
        if found is None or (found.origin and not isinstance(found.loader, SourceFileLoader)):
            return None
        places = [found.origin] if found.origin else list(found.submodule_search_locations or ())
        return found if top == package or any(map(is_users, places)) else None

    return {
        module: SourceFile(each.origin, source_text(each), _folders(each))
        for module, each in reachable(name, spec, follow).items()
    }


def _folders(spec: ModuleSpec) -> list[str] | None:
    folders = spec.submodule_search_locations
    return None if folders is None else list(folders)


def definitions(text: str) -> dict[str, str]:
    """A digest of each top-level definition, blind to comments, docstrings and layout."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        documented = ast.Module | ast.FunctionDef | ast.ClassDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    parts: dict[str, str] = {}
    outline = []
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            parts[node.name] = parts.get(node.name, "") + ast.unparse(node)
            outline.append(node.name)
        else:
            outline.append(ast.unparse(node))
    parts["top level"] = "\n".join(outline)
    return {name: digest(part.encode()) for name, part in parts.items()}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: Mapping[str, SourceFile]) -> None:
        self.sources = sources

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if (file := self.sources.get(fullname)) is None:
            return None
        spec = ModuleSpec(fullname, self, origin=file.path)
        spec.submodule_search_locations = file.folders
        spec.has_location = file.path is not None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        file = self.sources[module.__name__]
        if file.path:
            # Tracebacks and debuggers must show the lines that ran, whatever the file holds now.
            lines = file.text.splitlines(keepends=True)
            linecache.cache[file.path] = (len(file.text), None, lines, file.path)
            exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))


@contextmanager
def importable(sources: Mapping[str, SourceFile], folder: str) -> Iterator[None]:
    """Serve imports of these modules from the snapshot, and then put back what was there."""
    importer = _Importer(sources)
    displaced = {name: sys.modules.pop(name) for name in sources if name in sys.modules}
    sys.meta_path.insert(0, importer)
    sys.path.append(folder)  # For compiled extensions, which have no text to take along.
    try:
        with _own_numba_cache(sources):
            yield
    finally:
        sys.path.remove(folder)
        sys.meta_path.remove(importer)
        for name, file in sources.items():
            sys.modules.pop(name, None)
            linecache.cache.pop(file.path or "", None)
        sys.modules.update(displaced)


@contextmanager
def _own_numba_cache(sources: Mapping[str, SourceFile]) -> Iterator[None]:
    """Numba's usual cache would serve old code after an edit of a function in another file."""
    texts = "\0".join(file.text for file in sources.values())
    if "numba" not in texts:
        yield
        return
    import numba

    config: Any = numba.config
    usual = config.CACHE_DIR
    with TemporaryDirectory() as spare:
        config.CACHE_DIR = str(cache_folder(digest(texts.encode())) or spare)
        try:
            yield
        finally:
            config.CACHE_DIR = usual
