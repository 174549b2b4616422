"""Write netCDF in such a way that a full disk raises an error, and does not crash Python.

HDF5 crashes the process once one of its writes has failed. So it is given a file object that hides
the failure from it, and the error is raised afterwards.
"""

import io
import os
from pathlib import Path
from typing import Any

import dask.config
import xarray as xr
from dask.callbacks import Callback


def write_netcdf(ds: xr.Dataset, path: Path, *, compress: bool, group: str | None = None) -> None:
    """Write a Dataset to a file that exists already.

    Args:
        ds: The Dataset, which may be lazy.
        path: The file.
        compress: Whether to compress the variables. That is slow, and pays if most values repeat.
        group: The name of a group to add to the file. By default the file is written anew.

    Raises:
        OSError: The file could not be written, and is of no use.
    """
    # h5netcdf takes text as Python objects, and not as NumPy's StringDType.
    texts = {name: each for name, each in ds.coords.items() if each.dtype.kind == "T"}
    ds = ds.assign_coords({name: each.variable.astype(object) for name, each in texts.items()})
    encoding = {name: _compression(each) for name, each in ds.items() if compress and each.size > 1}
    with (
        _File(path, "r+") as file,
        dask.config.set(scheduler="threads"),  # An open file cannot travel to a user's cluster.
        Callback(pretask=lambda *_: file.check()),
    ):
        ds.drop_encoding().to_netcdf(
            file, "a" if group else "w", group=group, engine="h5netcdf", encoding=encoding
        )
        file.check()


def _compression(variable: xr.DataArray) -> dict[str, Any]:
    """The encoding of a compressed variable. It has Dask's chunks, so that each is written once."""
    chunks = {"chunksizes": tuple(map(max, variable.chunks))} if variable.chunks else {}
    return {"zlib": True, "complevel": 1, **chunks}


class _File(io.FileIO):
    """A file that never reports a failed write, but keeps the error for `check` to raise.

    After a failure it holds all further writes in memory and reads them back from there, so that
    HDF5 can still close the file.
    """

    error: OSError | None = None
    _held: tuple[tuple[int, bytes], ...] = ()

    def check(self) -> None:
        if self.error:
            raise self.error

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        if self.error:
            self._held += ((start, bytes(data)),)
            self.seek(start + size)
        return size

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(view) or 0
        for place, data in self._held:
            first, last = max(place, start), min(place + len(data), start + len(view))
            if first < last:
                view[first - start : last - start] = data[first - place : last - place]
                count = max(count, last - start)
        return count

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END and self._held:
            end = max(place + len(data) for place, data in self._held)
            return super().seek(max(end, super().seek(0, whence)) + offset)
        return super().seek(offset, whence)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error, self._held = error, (*self._held, (size or 0, b""))
            return size or 0
