"""What a report says in words and tables."""

import json
import math
from typing import Any

import numpy as np
import xarray as xr

from ucmdist.analysis.declarations import error_of, measured_outputs, roles_of
from ucmdist.analysis.samples import missing_means, usable
from ucmdist.figures.labels import value_text
from ucmdist.modelling import Status
from ucmdist.store.store import Store
from ucmdist.store.summary import Summary, point_text
from ucmdist.sweep.values import shown

_MOST_ROWS, _MOST_SAMPLES = 40, 100_000


def about_store(store: Store, summary: Summary) -> dict[str, Any]:
    """What was run and where, how far it has come, and why points have no result."""

    def meaning(name: str) -> str:
        words = str(store.arrays[name].attrs["long_name"])
        return "" if words == name else words

    grid = store.grid
    parameters = {**grid.axes, **grid.cases, **grid.fixed}
    return {
        "name": store.path.name,
        "path": str(store.path),
        "attrs": store.attrs,
        "counts": summary.counts,
        "damaged": summary.damaged,
        "causes": [
            (group, group.status.name.lower(), [*map(point_text, group.examples)])
            for group in summary.groups
        ],
        "parameters": [
            (name, shown(_abridged(values)), values.size if values.ndim else None, meaning(name))
            for name, values in parameters.items()
        ],
        "outputs": [(name, dims, meaning(name)) for name, dims in store.outputs.items()],
        "runs": store.record("runs"),
        "sweep": json.dumps(store.record("sweep"), indent=2, ensure_ascii=False),
        "source": store.record("model_source"),
    }


def _abridged(values: Any) -> Any:
    """`shown` would turn a long axis into a list before it shortens it."""
    return values[[0, 1, 2, 3, 4, 5, -1]] if values.size > 7 else values


def flagged_runs(ds: xr.Dataset) -> list[tuple[str, int, int]]:
    """For each validity flag that is not always 1: in how many finished runs, out of how many."""
    done = ds["status"] == Status.DONE.value
    flags = (flag for flag in roles_of(ds).flags if ds[flag].dims == done.dims)
    counts = {flag: int((done & (ds[flag] != 1)).sum()) for flag in flags}
    return [(flag, count, int(done.sum())) for flag, count in counts.items() if count]


def table_of_values(ds: xr.Dataset) -> tuple[list[list[str]], list[str]]:
    """For a sweep that is small enough to read: a header, a row per point, and notes on blanks."""
    samples = ds.sizes.get("sample", 1)
    if ds["status"].size > _MOST_ROWS * samples or samples > _MOST_SAMPLES:
        return [], []
    scalars = ds[[name for name, each in ds.items() if each.dims == ds["status"].dims]].compute()
    means = usable(scalars)
    notes = missing_means(scalars, measured_outputs(scalars))
    names = [name for name in measured_outputs(means) if means[name].notnull().any()]
    if not names:
        return [], notes
    columns = [str(name) for name, each in means.coords.items() if each.ndim]
    dims, rows = means[names[0]].dims, []
    for index in np.ndindex(means[names[0]].shape):
        point = means.isel(dict(zip(dims, index, strict=True)))
        rows.append([value_text(point[name]) for name in columns])
        for name in names:
            error = error_of(point, name)
            rows[-1].append(
                measured(float(point[name]), math.nan if error is None else float(error))
            )
    return [[*columns, *names], *rows], notes


def measured(value: float, error: float = math.nan) -> str:
    """A value, to as many digits as its error, if it has one, leaves meaningful."""
    if math.isnan(value):
        return "–"
    if not (0 < error < math.inf and math.isfinite(value)):
        return f"{value:.6g}"
    places = 1 - math.floor(math.log10(error))
    if 0 <= places <= 8 and abs(value) < 1e8:
        return f"{value:.{places}f} ± {error:.{places}f}"
    digits = places + math.floor(math.log10(max(abs(value), error)))
    return f"{value:.{min(digits, 15)}e} ± {error:.1e}"
