"""Make an HTML page with its figures embedded, and write each figure beside it as PNG and PDF."""

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import jinja2

from ucmdist.errors import first_few
from ucmdist.figures import Plate
from ucmdist.report.folder import write_folder
from ucmdist.version import __version__

PAGE = "index.html"
_PIXELS_PER_INCH = 125


@dataclass(frozen=True)
class Written:
    """The files that `write_report` has written.

    Args:
        page: The path of index.html.
        figures: The path of each figure's PNG file. Its PDF file has the same stem.
    """

    page: Path
    figures: list[Path]


def file_stem(name: str, taken: Iterable[str]) -> str:
    """Turn a figure's name into a file name that is not `taken`, and is safe on any file system."""
    stem = re.sub("[^a-z0-9]+", "_", name.lower())[:60].strip("_") or "figure"
    used = set(taken)
    numbered = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(each for each in numbered if each not in used)


def publish(
    folder: Path,
    template: str,
    facts: Mapping[str, Any],
    plates: Iterable[Plate],
    *,
    package: str = "ucmdist.report",
    further_files: Mapping[str, bytes] | None = None,
) -> Written:
    """Fill in a Jinja template, and write the page with its figures.

    Args:
        folder: The folder to write into.
        template: The name of the template, which may extend base.html.
        facts: The template's variables.
        plates: The figures, with their titles and captions.
        package: The package whose folder `templates` holds the template.
        further_files: The contents of any other files to write, by name.
    """
    files: dict[str, bytes] = dict(further_files or {})
    figures: dict[str, dict[str, Any]] = {}
    for plate in plates:
        stem = file_stem(plate.name, figures)
        files |= {f"{stem}.{kind}": content for kind, content in plate.figure.as_files().items()}
        figures[stem] = {
            "title": plate.title,
            "caption": plate.caption,
            "png": base64.b64encode(files[f"{stem}.png"]).decode(),
            "width": round(plate.figure.get_figwidth() * _PIXELS_PER_INCH),
        }
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, (package, "ucmdist.report"))]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["first_few"] = first_few
    page = environment.get_template(template).render(facts, figures=figures, version=__version__)
    write_folder(folder, files | {PAGE: page.encode(errors="replace")})
    return Written(folder / PAGE, [folder / f"{stem}.png" for stem in figures])
