"""The report on a store: one page and its figures. See docs/report.md."""

import os
from pathlib import Path
from typing import Any

from ucmdist.errors import InputError, RunError
from ucmdist.figures import plates
from ucmdist.figures.catalogue import MOST_OUTPUTS
from ucmdist.report import facts
from ucmdist.report.folder import check_folder
from ucmdist.report.page import PAGE, Written, publish
from ucmdist.store import open_dataset
from ucmdist.store.repair import damaged_chunks
from ucmdist.store.store import Store
from ucmdist.store.summary import summarise

__all__ = ["Written", "write_report"]


def write_report(
    store: str | os.PathLike[str], out: str | os.PathLike[str] | None = None
) -> Written:
    """Write a page on a store, index.html, with its figures as PNG and PDF.

    Args:
        store: The path of the store.
        out: The folder. By default NAME_report, beside NAME.zarr.

    Returns:
        The paths of the `page` and of the PNG `figures`.

    Raises:
        InputError: If there is no such store, or a file in the folder is not a report's own.
        RunError: If the folder cannot be written.
    """
    path = Path(store).expanduser()
    opened = Store(path.resolve())
    path = opened.path if path.name in ("", "..") else path
    beside = path.with_name(f"{path.name.removesuffix('.zarr')}_report")
    folder = beside if out is None else Path(out).expanduser()
    check_folder(folder, [PAGE])

    summary = summarise(opened)
    about: dict[str, Any] = facts.about_store(opened, summary)
    about |= {"most_outputs": MOST_OUTPUTS, "values": [], "missing": [], "flagged": []}
    if summary.damaged or not summary.counts["done"]:
        return publish(folder, "store.html", about, [])
    try:
        ds = open_dataset(path)
        values, missing = facts.table_of_values(ds)
        found = {"values": values, "missing": missing, "flagged": facts.flagged_runs(ds)}
        return publish(folder, "store.html", about | found, plates(ds))
    except (ValueError, RuntimeError) as error:  # As Zarr raises them when a checksum fails.
        if isinstance(error, InputError | RunError) or not (damaged := _damaged_files(opened)):
            raise
    return publish(folder, "store.html", about | {"damaged": damaged}, [])


def _damaged_files(store: Store) -> list[str]:
    """Reads the whole store, which a report otherwise never does."""
    chunks = ((name, chunk) for chunk in store.chunking for name in damaged_chunks(store, chunk))
    return [str(store.chunk_file(name, chunk)) for name, chunk in chunks]
