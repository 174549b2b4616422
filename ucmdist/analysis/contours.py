"""Contours of an output: the points, between those of the grid, where it has a given value."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ucmdist.analysis.grid import check_axis, choose_output, real_axes
from ucmdist.analysis.samples import usable
from ucmdist.analysis.solver import blanked, model_of, solver_for
from ucmdist.analysis.tracing import Trace, trace
from ucmdist.analysis.vertices import place
from ucmdist.errors import InputError

_OWN_NAMES = ("contour", "branch", "vertex")


class Unreached(InputError):
    """No point of the sweep has the value that was asked for."""


class AnalysisWarning(UserWarning):
    """The result lacks a part of what was asked for."""


def contours(
    ds: xr.Dataset,
    at: ArrayLike,
    var: str | None = None,
    over: str | Sequence[str] | None = None,
    *,
    refine: bool = True,
) -> xr.Dataset:
    """The curves on which `var` has the values `at`, once per slice of any further dimension.

    The result has one dimension, `vertex`, in order along each curve. Its coordinates are `contour`
    (the value), `branch` (the curve's number, within one value) and every parameter; its variables
    are the outputs. A deterministic built-in model moves each vertex onto the true contour.
    """
    values = list(dict.fromkeys(numbers(at)))
    ds = _without_clashes(usable(ds), ds)
    var = choose_output(ds, var)
    over = choose_axes(ds[var], over)
    ds = ds.sortby(unsorted) if (unsorted := [d for d in over if not _ascends(ds, d)]) else ds
    solver = solver_for(ds, var) if refine else None

    def vertices(value: float, crossed: Trace) -> list[xr.Dataset]:
        crossed = _along_real_axes(ds[var], crossed)
        if not crossed.edge.size:
            return []
        points = _tidy(place(ds, var, value, crossed, solver), var, value, crossed)
        return [points] if points.sizes["vertex"] else []

    survey = trace(ds[var], over, values)
    found, missing = [], []
    for value, crossed in zip(values, survey.traces, strict=True):
        curves = vertices(value, crossed)
        if value in survey.peaks:  # A peak of just that height shows only from the other side.
            mirrored = vertices(value, *trace(-ds[var], over, [-value]).traces)
            curves = [_with_peaks(*curves, *mirrored)] if curves and mirrored else curves + mirrored
        found += curves
        missing += [] if curves else [value]
    if missing:
        message = _unreached(var, missing, survey.lowest, survey.highest)
        if not found:
            raise Unreached(message)
        warnings.warn(message, AnalysisWarning, stacklevel=3)
    return joined(found).assign_attrs(var=var, over=list(over), refined=int(solver is not None))


def joined(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    return xr.concat(
        parts, "vertex", data_vars="all", coords="minimal", compat="override", join="exact"
    )


def choose_axes(field: xr.DataArray, over: str | Sequence[str] | None) -> list[str]:
    """The axes that were asked for; by default two swept ζ, or else the first real-valued ones."""
    real = real_axes(field)
    if over is None:
        zetas = [dim for dim in real if dim.partition("_")[0] == "zeta"]
        over = (zetas if len(zetas) > 1 else real)[:2]
    else:
        over = [over] if isinstance(over, str) else list(over)
        if len(over) > 2 or len(set(over)) < len(over):
            raise InputError(f"Contours run over one axis or two different ones, not {over}.")
    for dim in over:
        check_axis(field, dim)
        if field.sizes[dim] < 2 or field[dim].dtype.kind not in "fiu":
            raise InputError(f"Contours cannot run over {dim}: it needs two numbers or more.")
    if not set(over) & set(real):
        hint = f"Choose from: {', '.join(real)}." if real else "This sweep has none."
        raise InputError(f"Contours need an axis of real numbers with two values or more. {hint}")
    return over


def numbers(at: Any, count: int | None = None) -> list[float]:
    """The values that the user asked for."""
    try:
        listed = np.asarray(at, float).ravel().tolist()
    except (TypeError, ValueError):
        listed = []
    if not listed or not all(map(math.isfinite, listed)):
        raise InputError(f"A contour's value must be a finite number; got {at!r}.")
    if count is not None and len(listed) != count:
        raise InputError(f"Give {count} value{'s' * (count > 1)} here, or a teacher; got {at!r}.")
    return listed


def _without_clashes(values: xr.Dataset, ds: xr.Dataset) -> xr.Dataset:
    """Give way where the model uses a name of ours, as `ucm.finite` does with `branch`."""
    clashes = [name for name in _OWN_NAMES if name in values.variables]
    swept = ds["status"].dims if "status" in ds else ()
    for name in clashes:
        if name in swept or (name in ds.coords and name not in ds.dims and not model_of(ds)):
            raise InputError(f"Contours have their own column {name!r}; rename that parameter.")
    return values.rename({name: f"model_{name}" for name in clashes})


def _ascends(ds: xr.Dataset, dim: str) -> bool:
    return bool(ds.indexes[dim].is_monotonic_increasing)


def _along_real_axes(field: xr.DataArray, crossed: Trace) -> Trace:
    """No point lies between two whole numbers, so a curve keeps only its vertices at them."""
    keep = np.isin(crossed.edge % field.ndim, field.get_axis_num(real_axes(field)))
    return Trace(crossed.edge[keep], crossed.branch[keep])


def _tidy(points: xr.Dataset, var: str, value: float, crossed: Trace) -> xr.Dataset:
    """Cut the curves where a vertex was lost, and drop what repeats."""
    count = points.sizes["vertex"]
    fixed = {name: each.variable for name, each in points.coords.items() if not each.ndim}
    points = points.assign_coords(
        {name: each.set_dims({"vertex": count}).copy() for name, each in fixed.items()}
    )
    points = blanked(points)
    identity = fingerprints(points)
    present = points[var].notnull().values
    starts = np.diff(crossed.branch, prepend=-1).astype(bool) | ~np.roll(present, 1)
    # A curve through a node meets it on several edges; one along an unused axis is a single point.
    rows = np.flatnonzero(present & (starts | (identity != np.roll(identity, 1))))
    branch = np.cumsum(starts[rows]) - 1
    # Slices along an unused axis all hold the same curve.
    _, originals = np.unique(np.add.reduceat(identity[rows], np.flatnonzero(starts[rows])), True)
    rows = rows[np.isin(branch, originals)]
    return points.isel(vertex=rows).assign_coords(
        contour=("vertex", np.full(rows.size, value), points[var].attrs),
        branch=("vertex", np.cumsum(starts[rows]) - 1, {"long_name": "number of the curve"}),
    )


def _with_peaks(curves: xr.Dataset, mirrored: xr.Dataset) -> xr.Dataset:
    """The curves, and the lone points of `mirrored` that are not on them."""
    branch = mirrored["branch"].values
    known, candidates = (fingerprints(each.drop_vars("branch")) for each in (curves, mirrored))
    peaks = mirrored.isel(vertex=(np.bincount(branch)[branch] == 1) & ~np.isin(candidates, known))
    peaks["branch"].values = curves["branch"].values[-1] + 1 + np.arange(peaks.sizes["vertex"])
    return joined([curves, peaks])


def fingerprints(points: xr.Dataset) -> NDArray[np.uint64]:
    """A hash of each vertex's coordinates."""
    columns = {
        name: each.values for name, each in points.coords.items() if each.dims == ("vertex",)
    }
    return pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy()


def _unreached(var: str, missing: list[float], lowest: float, highest: float) -> str:
    asked = f"No contour has {var} = {', '.join(f'{value:.12g}' for value in missing)}"
    if lowest > highest:
        return f"{asked}: no finished point has a value of it."
    message = f"{asked}: the finished points range from {lowest:.6g} to {highest:.6g}."
    if any(lowest <= value <= highest for value in missing):
        message += (
            " Within that range, it falls among missing points, between slices, or in a jump"
            " (which a contour without refinement follows)."
        )
    return message
