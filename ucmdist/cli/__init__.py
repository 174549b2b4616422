"""The command line. It parses and prints, and each command imports what it needs when it runs."""

from typing import Annotated

import typer

from ucmdist.cli import analysis, catalogue, merging, report, running, watching
from ucmdist.exits import as_program
from ucmdist.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(running.run, running.submit, watching.status, watching.cancel, running.replay, running.check),
    merging.merge,
    *(analysis.contours, analysis.classes, analysis.export),
    report.report,
    *(catalogue.models, catalogue.examples),
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ucmdist {__version__}")
        raise typer.Exit


@app.callback()
def _ucmdist(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Parameter sweeps for the statistical physics of learning."""


def main() -> None:
    with as_program():
        app(prog_name="ucmdist")
