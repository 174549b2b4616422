"""Write a sweep or the result of an analysis as CSV, Parquet or netCDF."""

import os
from pathlib import Path

import xarray as xr

from ucmdist.analysis.grid import finished, integer_status
from ucmdist.analysis.io.netcdf import write_netcdf
from ucmdist.analysis.io.reading import write_history
from ucmdist.analysis.io.table import Table
from ucmdist.analysis.sparse import is_sparse
from ucmdist.disk import replacing
from ucmdist.errors import InputError, RunError
from ucmdist.sweep.refinement.pilots import TARGETED

SUFFIXES = (".csv", ".parquet", ".nc")


def export(ds: xr.Dataset, path: str | os.PathLike[str]) -> Path:
    """Write `ds` in the format that the path's suffix names. See `Analysis.export`."""
    target = check_target(path, ds.encoding.get("source"))
    values = finished(ds).assign(status=integer_status(ds["status"])) if "status" in ds else ds
    draft = None
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            draft = Path(file.name)
            if (suffix := target.suffix.lower()) == ".nc":
                marks = {TARGETED: ds[TARGETED]} if TARGETED in ds else {}
                write_netcdf(values.assign(marks), draft, compress=is_sparse(ds))
                write_history(ds, draft)
            else:
                from ucmdist.analysis.io.table_files import write_csv, write_parquet

                (write_csv if suffix == ".csv" else write_parquet)(Table(values), draft)
    except OSError as error:
        if draft is None:
            raise InputError(f"Cannot write {target}: {error.strerror}.") from error
        raise RunError(f"Could not finish {target}: {error}.") from error
    return target


def check_target(path: str | os.PathLike[str], source: str | Path | None = None) -> Path:
    """Check that an export may be written to `path`, and return the absolute path.

    An export may replace an earlier file, but never goes into a store or onto `source`, the file
    from which the results are read.
    """
    target = Path(path).expanduser().resolve()
    if source and target.is_file() and target == Path(source).expanduser().resolve():
        raise InputError(f"{path} is the file that the results are read from; choose another.")
    for folder in (target, *target.parents):
        marked = any(os.path.lexists(folder / mark) for mark in ("zarr.json", ".zgroup"))
        if marked or folder.suffix == ".zarr":
            raise InputError(f"{path} would be written into the store {folder}; choose another.")
    if target.suffix.lower() not in SUFFIXES or target.suffix.lower() != Path(path).suffix.lower():
        raise InputError(f"{path}: the name must end in {' or '.join(SUFFIXES)}.")
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"{path} exists and is not a file; choose another name.")
    return target
