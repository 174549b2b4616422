"""Results that end while no driver is there wait in the folder beside the store."""

import os
import pickle
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ucmdist.engine.worker import TaskResult
from ucmdist.store.disk import replace_file, retrying
from ucmdist.store.sidecar import Sidecar

_CHECKSUM_BYTES = 4


def read_own(file: Path) -> bytes:
    """A file that leads to code being run. Others may be able to write to the store's folder."""

    def read() -> bytes:
        with file.open("rb") as stream:
            if os.fstat(stream.fileno()).st_uid != os.getuid():
                raise PermissionError(f"{file} belongs to another user")
            return stream.read()

    return retrying(read)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


@dataclass(frozen=True)
class ResultFiles:
    """Those of one `sweep_key`."""

    sidecar: Sidecar
    key: str

    @property
    def _folder(self) -> Path:
        return self.sidecar.folder / "results"

    def write(self, task: str, pickled: bytes) -> None:
        self._folder.mkdir(exist_ok=True)  # Not its parents: the study may have been moved.
        replace_file(self._folder / f"{self.key}-{task}", _checksum(pickled), pickled)

    def tasks(self) -> list[str]:
        return [file.name.partition("-")[2] for file in self._folder.glob(f"{self.key}-*")]

    def read(self, tasks: list[str]) -> Iterator[TaskResult]:
        """A file that is damaged, or not this user's, costs only its own points."""
        for task in tasks:
            with suppress(OSError):
                data = read_own(self._folder / f"{self.key}-{task}")
                if data[:_CHECKSUM_BYTES] == _checksum(data[_CHECKSUM_BYTES:]):
                    yield pickle.loads(data[_CHECKSUM_BYTES:])

    def remove(self, task: str) -> None:
        with suppress(OSError):
            (self._folder / f"{self.key}-{task}").unlink()

    def remove_all(self) -> None:
        """Of any key: the store lacks nothing."""
        with suppress(OSError):
            for file in self._folder.iterdir():
                file.unlink()
            self._folder.rmdir()
