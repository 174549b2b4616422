"""Where compiled code is kept between runs."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

import platformdirs

CACHE_VARIABLE = "UCMDIST_CACHE"
_PATIENCE = 120.0
"""Longer than any kernel takes to compile. The process that is at it may have been suspended."""
_POLL_SECONDS = 0.05
_is_nested = ContextVar("is_nested", default=False)


def cache_folder(key: str) -> Path | None:
    """A private, writable folder of that name, or None if there can be none."""
    root = Path(os.environ.get(CACHE_VARIABLE) or platformdirs.user_cache_path("ucmdist"))
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The cache is code that will be run, so a folder that someone else planted will not do.
        if root.lstat().st_uid != os.getuid():
            return None
        (root / key).mkdir(exist_ok=True)
    except OSError:
        return None
    return root / key if os.access(root / key, os.W_OK) else None


@contextmanager
def compiling_once(note: Path) -> Iterator[None]:
    """One process compiles in this block, and then says so in `note`. The others wait for that.

    The kernels that it calls take no further lock, so no two processes wait for each other.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # Not every file system has locks.
            file = stack.enter_context(note.open("ab", buffering=0))
            if not file.tell() and not _is_nested.get():
                _lock_or_wait(file)
        stack.callback(_is_nested.reset, _is_nested.set(True))
        yield
    with suppress(OSError):
        if not note.stat().st_size:
            note.write_text("compiled")


def _lock_or_wait(file: BinaryIO) -> None:
    """Those that have waited share the lock, and so read the cache side by side."""
    kind, give_up = fcntl.LOCK_EX, time.monotonic() + _PATIENCE
    while time.monotonic() < give_up:
        with suppress(BlockingIOError):
            fcntl.flock(file, kind | fcntl.LOCK_NB)
            return
        kind = fcntl.LOCK_SH
        time.sleep(_POLL_SECONDS)


@contextmanager
def numba_cache(folder: Path) -> Iterator[None]:
    """Functions whose caching is switched on inside this block keep their code in `folder`."""
    from numba import config

    usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        config.CACHE_DIR = usual
