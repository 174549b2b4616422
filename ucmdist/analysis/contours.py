"""Contours of an output: the points, between those of the grid, where it has a given value."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ucmdist.analysis.declarations import ResultNames, choose_output, layout, model_of, roles_of
from ucmdist.analysis.grid import (
    between_finite_values,
    check_axis,
    loaded_if_small,
    real_axes,
    uncomputed,
    with_status_read,
)
from ucmdist.analysis.samples import missing_means, usable
from ucmdist.analysis.solver import blanked, solver_for, with_model
from ucmdist.analysis.tracing import Trace, trace
from ucmdist.analysis.vertex_errors import VertexErrors
from ucmdist.analysis.vertices import place, solved_outputs
from ucmdist.errors import InputError, option
from ucmdist.modelling import Model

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
    model: Model | None = None,
    jumps: bool = False,
) -> xr.Dataset:
    """See `Analysis.contours`."""
    values, ds = list(dict.fromkeys(numbers(at))), with_status_read(with_model(ds, model))
    return curves_of(usable(ds), values, var, over, model, refine=refine, jumps=jumps, samples=ds)


def curves_of(
    ds: xr.Dataset,
    values: Sequence[float],
    var: str | None,
    over: str | Sequence[str] | None,
    model: Model | None,
    *,
    refine: bool = True,
    jumps: bool = False,
    samples: xr.Dataset | None = None,
    error_axes: Sequence[str] = (),
) -> xr.Dataset:
    """The contours of the `usable` values of a sweep, whose `samples` say why any are missing.

    Positions get errors along `error_axes`, or else along `over`.
    """
    samples = ds if samples is None else samples
    asked, new_names = choose_output(ds, var), _names_to_change(samples)
    ds, var = ds.rename(new_names), new_names.get(asked, asked)
    over = choose_axes(ds, var, over)
    ds = between_finite_values(ds, over)
    solver = solver_for(ds, var, model) if refine else None
    if solver is None:  # The errors take several passes.
        ds = loaded_if_small(ds)
    gaps = uncomputed(ds)
    errors = VertexErrors(ds, var, error_axes or over, solved_outputs(solver))
    omitted: list[str] = []

    def vertices(value: float, crossed: Trace) -> list[xr.Dataset]:
        crossed = _along_real_axes(ds[var], crossed)
        if not crossed.edge.size:
            return []
        points = place(ds, var, value, crossed, solver, errors)
        if solver and not jumps:
            at_jump, points = points[errors.jump].values, points.drop_vars(errors.jump)
            points[var].values[at_jump] = np.nan
            if at_jump.any():
                omitted.append(about_jumps(points.isel(vertex=at_jump), var, [value], over))
        points = _tidy(points, var, value, crossed, model)
        return [points] if points.sizes["vertex"] else []

    traces = trace(ds[var], gaps, over, values)
    found, missing = [], []
    for value, crossed in zip(values, traces.by_value, strict=True):
        curves = vertices(value, crossed)
        if value in traces.peaks:  # A peak of just that height shows only from the other side.
            mirrored = vertices(value, *trace(-ds[var], gaps, over, [-value]).by_value)
            curves = [_with_peaks(*curves, *mirrored)] if curves and mirrored else curves + mirrored
        found += curves
        missing += [] if curves else [value]
    if missing or omitted:
        sentences = [_unreached(var, missing, traces.lowest, traces.highest)] if missing else []
        if omitted:
            sentences += [
                *omitted,
                f"No point there has the value; contours with {option('jumps')} list them.",
            ]
        message = " ".join([*sentences, *(missing_means(samples, [asked]) if missing else ())])
        if not found:
            raise Unreached(message)
        warnings.warn(message, AnalysisWarning, stacklevel=4)
    settings = {"var": var, "over": list(over), "refined": int(solver is not None)}
    return joined(found).assign_attrs(errors.attrs | settings)


def about_jumps(points: xr.Dataset, var: str, values: Sequence[float], over: Sequence[str]) -> str:
    """A sentence on where these vertices, which are all jumps, lie."""
    ranges = (
        dict.fromkeys(f"{pick(points[dim].values):.6g}" for pick in (min, max)) for dim in over
    )
    where = ", ".join(
        f"{dim} = {' to '.join(ends)}" for dim, ends in zip(over, ranges, strict=True)
    )
    count, passed = points.sizes["vertex"], ", ".join(f"{value:.12g}" for value in values)
    return f"{var} jumps past {passed} on {count:,} grid line{'s' * (count > 1)}, at {where}."


def joined(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    if len(parts) == 1:
        return parts[0]
    return xr.concat(
        parts, "vertex", data_vars="all", coords="minimal", compat="override", join="exact"
    )


def choose_axes(ds: xr.Dataset, var: str, over: str | Sequence[str] | None) -> list[str]:
    """The axes that were asked for; else two default axes, or else the first real-valued ones."""
    field, roles = ds[var], roles_of(ds)
    real = real_axes(field)
    if over is None:
        usual = [dim for dim in real if roles.parameter_of(dim) in roles.default_axes]
        over = (usual if len(usual) > 1 else real)[:2]
    else:
        over = [over] if isinstance(over, str) else list(over)
        if len(over) > 2 or len(set(over)) < len(over):
            raise InputError(f"Contours run over one axis or two different ones, not {over}.")
    for dim in over:
        check_axis(field, dim)
        if field[dim].dtype.kind not in "fiu" or np.isfinite(field[dim].values).sum() < 2:
            raise InputError(f"Contours cannot run over {dim}: it needs two finite numbers.")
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
        raise InputError(f"Give {count} value{'s' * (count > 1)} here, or a point; got {at!r}.")
    return listed


def _names_to_change(ds: xr.Dataset) -> dict[str, str]:
    """New names for the outputs, their dimensions and the labels that are named like our columns.

    A parameter cannot be renamed: as a column of cases, ours would then be taken for it.
    """
    model, names = model_of(ds), ResultNames(ds)
    swept = ds["status"].dims if "status" in ds else ()
    others = {*ds.data_vars, *layout(ds, "labels"), *(model.dimensions if model else ())}
    others |= {*(dim for dims in layout(ds, "outputs").values() for dim in dims), *ds.dims}
    clashes = [name for name in _OWN_NAMES if name in ds.variables]
    for name in clashes:
        if name in swept or name not in others:
            raise InputError(f"Contours have their own column {name!r}; rename that parameter.")
    return {name: names(f"model_{name}") for name in clashes}


def _along_real_axes(field: xr.DataArray, crossed: Trace) -> Trace:
    """No point lies between two whole numbers, so a curve keeps only its vertices at them."""
    keep = np.isin(crossed.edge % field.ndim, field.get_axis_num(real_axes(field)))
    return crossed[keep]


def _tidy(
    points: xr.Dataset, var: str, value: float, crossed: Trace, model: Model | None
) -> xr.Dataset:
    """Cut the curves where a vertex was lost, and drop what repeats."""
    count = points.sizes["vertex"]
    fixed = {name: each.variable for name, each in points.coords.items() if not each.ndim}
    points = points.assign_coords(
        {name: each.set_dims({"vertex": count}).copy() for name, each in fixed.items()}
    )
    points = blanked(points, model)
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
            " Within that range, it falls among missing points, between slices, or in a jump."
        )
    return message
