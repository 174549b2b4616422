"""The report on a store: one page and its figures. See docs/report.md."""

import os
from pathlib import Path
from typing import Any

from ucmdist.analysis.archive import history_of_file, history_of_store, open_results
from ucmdist.errors import InputError, RunError
from ucmdist.figures import plates
from ucmdist.figures.catalogue import MOST_OUTPUTS
from ucmdist.report import facts
from ucmdist.report.folder import check_folder
from ucmdist.report.page import PAGE, Written, publish
from ucmdist.store.repair import damaged_chunks
from ucmdist.store.store import Store
from ucmdist.store.summary import summarise

__all__ = ["Written", "write_report"]


def write_report(
    store: str | os.PathLike[str], out: str | os.PathLike[str] | None = None
) -> Written:
    """Write a page on a store, index.html, with its figures as PNG and PDF.

    Args:
        store: The path of the store, or of a netCDF file that `export` has made of it.
        out: The folder. By default NAME_report, beside NAME.zarr or NAME.nc.

    Returns:
        The paths of the `page` and of the PNG `figures`.

    Raises:
        InputError: If there is no such store, or a file in the folder is not a report's own.
        RunError: If the folder cannot be written.
    """
    path = Path(store).expanduser()
    path = path.resolve() if path.name in ("", "..") else path
    name = path.stem if path.is_file() else path.name.removesuffix(".zarr")
    folder = path.with_name(f"{name}_report") if out is None else Path(out).expanduser()
    source = path.resolve()
    about = _about_file(source) if source.is_file() else _about_store(Store(source))
    check_folder(folder, [PAGE])
    about |= {"name": source.name, "path": str(source), "most_outputs": MOST_OUTPUTS}
    about |= {"values": [], "missing": [], "flagged": []}
    if about["damaged"] or not about["counts"]["done"]:
        return publish(folder, "store.html", about, [])
    try:
        ds = open_results(path)
        values, missing = facts.table_of_values(ds)
        found = {"values": values, "missing": missing, "flagged": facts.flagged_runs(ds)}
        return publish(folder, "store.html", about | found, plates(ds))
    except (ValueError, RuntimeError) as error:  # As Zarr raises them when a checksum fails.
        if isinstance(error, InputError | RunError) or source.is_file():
            raise
        if not (damaged := _damaged_files(Store(source))):
            raise
    return publish(folder, "store.html", about | {"damaged": damaged}, [])


def _about_store(store: Store) -> dict[str, Any]:
    meanings = {name: store.arrays[name].attrs["long_name"] for name in store.outputs}
    about = facts.about_sweep(history_of_store(store), meanings)
    return about | {"damaged": summarise(store).damaged}


def _about_file(path: Path) -> dict[str, Any]:
    ds = open_results(path)
    if "status" not in ds or not {"runs", "sweep"} <= ds.attrs.keys():
        raise InputError(f"{path} holds no sweep. A report needs a store, or the export of one.")
    meanings = {str(name): each.attrs.get("long_name", "") for name, each in ds.items()}
    return facts.about_sweep(history_of_file(path, ds), meanings) | {"damaged": []}


def _damaged_files(store: Store) -> list[str]:
    """Reads the whole store, which a report otherwise never does."""
    chunks = ((name, chunk) for chunk in store.chunking for name in damaged_chunks(store, chunk))
    return [str(store.chunk_file(name, chunk)) for name, chunk in chunks]
