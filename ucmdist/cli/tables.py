"""The results of an analysis as plain tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    import xarray as xr

_ROWS_SHOWN = 20
_FAMILIES_SHOWN = 40
_DIFFERENT_BELOW = 0.01
_RANGE = {"min": "min", "max": "max", "spread": "spread"}
_NOISE = {"spread_error": "error", "spread_noise": "noise alone", "p_value": "p-value"}


def show_spreads(spreads: xr.Dataset, outputs: Sequence[str], var: str) -> None:
    """A table for each family, at each value of any further axis. `var` is what members share."""
    from ucmdist.analysis.declarations import own_name

    sizes = {own_name(spreads, "family"): 0} | dict(spreads[own_name(spreads, "members")].sizes)
    sizes = {dim: spreads.sizes[dim] for dim in sizes}
    for index in islice(product(*map(range, sizes.values())), _FAMILIES_SHOWN):
        _show_spread(spreads.isel(dict(zip(sizes, index, strict=True))), outputs, var)
    if (more := math.prod(sizes.values()) - _FAMILIES_SHOWN) > 0:
        typer.echo(f"… and {more} more; --spread writes them all.")
    if any(own_name(spreads, f"{name}_p_value") in spreads for name in outputs):
        typer.echo(
            "Noise widens a spread: equal members would show about that under 'noise alone'. "
            f"They differ if the p-value is below {_DIFFERENT_BELOW}."
        )


def _show_spread(spread: xr.Dataset, outputs: Sequence[str], var: str) -> None:
    from ucmdist.analysis.declarations import own_name

    scalars = {str(name): each for name, each in spread.items() if not each.ndim}

    def value(usual: str) -> Any:
        return scalars[name].item() if (name := own_name(spread, usual)) in scalars else ""

    def verdict(name: str) -> str:
        if (p_value := value(f"{name}_p_value")) == "" or math.isnan(p_value):
            return ""
        lacking = value("members") - (value(f"{name}_members") or value("members"))
        words = "differ" if p_value < _DIFFERENT_BELOW else "agree"
        return words + f" ({lacking} without a value)" * (lacking > 0)

    shared = sorted(spread.coords, key=lambda name: name != "contour")
    settings = [f"{n} = {_shown(spread[n].item())}" for n in shared if not spread[n].ndim]
    heading = ", ".join(settings).replace("contour", var, 1)
    listed = [name for name in outputs if value(f"{name}_min") != ""]
    noisy = any(value(f"{name}_p_value") != "" for name in listed)
    ends = _RANGE | _NOISE if noisy else _RANGE
    rows = [
        [name, *(_shown(value(f"{name}_{end}")) for end in ends), *[verdict(name)] * noisy]
        for name in listed
    ]
    header = ["output", *ends.values(), *["members"] * noisy]
    _print(f"Family with {heading}; members: {value('members')}", header, rows)
    for name, each in scalars.items():
        if not name.rstrip("_").endswith(("members", *_RANGE, *_NOISE)):  # The model has added it.
            typer.echo(f"{each.attrs.get('long_name', name)}: {_shown(each.item())}")


def show_table(heading: str, table: xr.Dataset, rows_along: str) -> None:
    """The first rows. What is alike in all of them, and the ranges of parameters, are left out."""
    from ucmdist.analysis.declarations import own_name
    from ucmdist.analysis.export import cells, titles

    dim = own_name(table, rows_along)
    hidden = [own_name(table, f"{name}_{end}") for name in table.coords for end in ("min", "max")]
    hidden += [str(name) for name in table if str(name).endswith("_representative")]
    hidden += [str(name) for name, each in table.coords.items() if not each.ndim]
    first = table.drop_vars(hidden, errors="ignore").isel({dim: slice(_ROWS_SHOWN)})
    sizes = {dim: first.sizes[dim]}
    header, rows = titles(first, sizes), cells(first, sizes, is_list=True)
    filled = [place for place in range(len(header)) if any(row[place] for row in rows)]
    rows = [[_shortened(row[place]) for place in filled] for row in rows]
    _print(f"{heading}: {table.sizes[dim]}", [header[place] for place in filled], rows)
    if table.sizes[dim] > _ROWS_SHOWN:
        typer.echo(f"… and {table.sizes[dim] - _ROWS_SHOWN} more; --out writes them all.")


def _print(heading: str, header: list[str], rows: list[list[str]]) -> None:
    """Plain columns, which stay whole in a narrow terminal or a log."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    typer.echo(heading)
    for row in [header, *rows]:
        typer.echo("  ".join(map(str.rjust, row, widths)))


def _shown(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _shortened(cell: str) -> str:
    return _shown(typed_value(cell))


def typed_value(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text, text)
