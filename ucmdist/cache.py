"""Where compiled code is kept between runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

CACHE_VARIABLE = "UCMDIST_CACHE"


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
def numba_cache(folder: Path) -> Iterator[None]:
    """Functions whose caching is switched on inside this block keep their code in `folder`."""
    from numba import config

    usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        config.CACHE_DIR = usual
