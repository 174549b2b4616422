"""Digests of code and of files. A file is read again only if its size or times have changed."""

import ast
import fcntl
import hashlib
import os
import stat
import time
import warnings
from contextlib import suppress
from pathlib import Path

from ucmdist.cache import cache_folder

ABSENT = "absent"
PRESENT = "present"
"""The state of a folder, and of a file whose bytes were not read."""

Signature = tuple[int, ...]

_DIGITS = 20
# A file that is written twice within one tick of the file system's clock keeps its signature.
_TICK_SECONDS = 1.0
# Digests of files this large are kept on disk, so that a machine reads each such file once.
_LARGE_BYTES = 2**24
_known: dict[str, tuple[Signature, str]] = {}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_DIGITS]


def definitions(text: str | bytes) -> dict[str, str]:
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


def signature(path: str) -> Signature | None:
    """What changes whenever a regular file does. Empty for a folder or pipe; None if absent."""
    try:
        found = os.stat(path)  # noqa: PTH116  (Path would double the cost of each open.)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(found.st_mode):
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def changed_at(found: Signature) -> float:
    return found[-1] / 1e9


def presence(path: str) -> str:
    return ABSENT if signature(path) is None else PRESENT


def file_state(path: str) -> str:
    """The digest of a regular file, or else ABSENT or PRESENT."""
    found = signature(path)
    if not found:
        return ABSENT if found is None else PRESENT
    known, state = _known.get(path, (None, ""))
    if known == found:
        return state
    try:
        if abs(time.time() - changed_at(found)) < _TICK_SECONDS:
            return _read_digest(path)
        state = _shared_digest(path, found) if found[1] >= _LARGE_BYTES else _read_digest(path)
    except OSError:
        return ABSENT  # The model cannot read it either.
    _known[path] = found, state
    return state


def _read_digest(path: str) -> str:
    with Path(path).open("rb") as file:
        if path.endswith(".py"):
            with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return digest(repr(definitions(file.read())).encode())
            file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def _shared_digest(path: str, found: Signature) -> str:
    """From the cache folder. One process reads the file while the others wait."""
    if (folder := cache_folder("digests")) is None:
        return _read_digest(path)
    with suppress(OSError), (folder / digest(repr((path, found)).encode())).open("a+") as note:
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(note, fcntl.LOCK_EX)
        note.seek(0)
        if len(state := note.read(_DIGITS)) < _DIGITS:
            note.truncate(0)
            note.write(state := _read_digest(path))
        return state
    return _read_digest(path)
