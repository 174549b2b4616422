"""`ucmdist report`."""

from pathlib import Path
from typing import Annotated

import typer

from ucmdist.cli.analysis import Store


def report(
    store: Store,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder.", show_default="NAME_report, beside STORE"),
    ] = None,
) -> None:
    """Write a page on a store, with its figures as PNG and PDF."""
    from ucmdist.report import write_report

    written = write_report(store, out)
    print(f"Store:  {store}\nReport: {written.page}")
    for figure in written.figures:
        print(f"Figure: {figure} (and .pdf)")
    if not written.figures:
        print("There is nothing to draw; the page says why.")
