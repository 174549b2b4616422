"""The environment variables that a model's code takes its settings from."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ucmdist.modelling.observing.contents import ABSENT, digest

PART = "the environment variable "
"""How a fingerprint names one."""

# These say where and as whom a process runs, which differs between runs of the same model.
_CIRCUMSTANCES = re.compile(
    r"(SLURM|SBATCH|CUDA|XDG|SSH)\w*|HOME|USER|LOGNAME|HOSTNAME|PWD|DISPLAY|(\w*_|PYTHON)?PATH"
    r"|\w*(TMP|TEMPDIR|SCRATCH|CACHE|THREADS|TOKEN|SECRET|PASSWORD|_KEY)\w*"
)


@contextmanager
def variables_read() -> Iterator[set[str]]:
    """Collects each name that is looked up in `os.environ`, which raises no audit event."""
    names: set[str] = set()
    mapping: Any = type(os.environ)
    look_up = mapping.__getitem__

    def noting(self: Any, name: str) -> str:
        if self is os.environ:
            names.add(name)
        return look_up(self, name)

    mapping.__getitem__ = noting
    try:
        yield names
    finally:
        mapping.__getitem__ = look_up


def fingerprint(names: Iterable[str], sources: str) -> dict[str, str]:
    """A digest of each variable that the sources spell out.

    Libraries read others, and a copy of the whole environment reads all.
    """
    return {
        PART + name: digest(os.fsencode(os.environ[name])) if name in os.environ else ABSENT
        for name in sorted(names)
        if (f'"{name}"' in sources or f"'{name}'" in sources) and not _CIRCUMSTANCES.fullmatch(name)
    }
