"""Teachers that are equivalent at two levels at once: where two families cross."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.contours import (
    AnalysisWarning,
    Unreached,
    contours,
    fingerprints,
    joined,
    numbers,
)
from ucmdist.analysis.families import defined_value, free_axes, reached
from ucmdist.analysis.grid import choose_output, select
from ucmdist.analysis.samples import usable
from ucmdist.analysis.solver import ACCURACY, parameters, solve, solver_for
from ucmdist.analysis.teachers import Teacher, checked, conditions, teacher_axes
from ucmdist.analysis.vertices import between
from ucmdist.errors import InputError
from ucmdist.modelling import Model
from ucmdist.sweep.values import rounded

Floats = NDArray[np.float64]

_NEWTON_STEPS = 60


def intersections(
    ds: xr.Dataset,
    of: Teacher | Sequence[float],
    levels: Sequence[int] = (0, 1),
    var: str | None = None,
) -> xr.Dataset:
    """The teachers that share `var` with the teacher `of` at both levels, or have two given values.

    They lie along `teacher`, with every output at each `level`. They are sought over the first two
    swept ζ, once per slice of any further dimension.
    """
    ds = usable(ds)
    var = choose_output(ds, var)
    if np.shape(levels) != (2,) or levels[0] == levels[1]:
        raise InputError(f"Families are intersected at two different levels, not at {levels}.")
    ds = select(ds, "level", list(levels))
    teacher = checked(ds, of) if isinstance(of, Mapping) else None
    if teacher and "level" in teacher:
        raise InputError("Leave level out of the teacher: it is compared at both of `levels`.")
    over = free_axes(ds, var, teacher or map(str, ds.dims))[:2]
    if len(over) < 2:
        raise InputError("Two families cross only where two overlaps are swept.")

    def search(part: xr.Dataset) -> xr.Dataset:
        if teacher is None:
            return _crossings(part, var, numbers(of, count=2), over)
        values = [defined_value(part.isel(level=each), var, teacher) for each in (0, 1)]
        return _crossings(part, var, values, over)

    parts = (
        [ds]
        if teacher is None
        else conditions(ds, var, teacher, ["level", *teacher_axes(ds, var, teacher)])
    )
    found = joined(reached(partial(search, part) for part in parts))
    return found.rename(vertex="teacher").assign_attrs(var=var, over=over)


def _crossings(ds: xr.Dataset, var: str, values: list[float], over: list[str]) -> xr.Dataset:
    """Walk along the first level's family until the second level's value is met."""
    solver, levels = solver_for(ds, var), ds["level"].values
    if solver:
        walk = contours(ds.isel(level=0)[[var]], values[0], var, over).drop_vars([var, "level"])
        walk = _with_outputs(solver, walk, ds)
    else:
        at_first_level = ds[var].isel(level=0, drop=True)
        walk = contours(ds.assign(_first=at_first_level), values[0], "_first", over).drop_vars(
            "_first"
        )
    second = walk[var].isel(level=1).values
    excess = np.where(abs(second - values[1]) <= ACCURACY * abs(values[1]), 0, second - values[1])
    same_curve = np.diff(walk["branch"].values) == 0
    crossing = np.flatnonzero(same_curve & (excess[:-1] * excess[1:] < 0))
    start = np.union1d(crossing, np.flatnonzero(excess == 0))
    stop = start + np.isin(start, crossing)
    share = excess[start] / np.where(start == stop, 1, excess[start] - excess[stop])

    walk = walk.drop_vars(["contour", "branch"])
    found = between(walk.isel(vertex=start), walk.isel(vertex=stop), share)
    for dim in over:
        before, after = walk[dim].values[[start, stop]]
        found[dim].values = rounded(before + (after - before) * share)
    if solver and start.size:
        found = _refined(solver, found, ds, var, values, over)
    if not found.sizes["vertex"]:
        low, high = np.fmin.reduce(second), np.fmax.reduce(second)
        reach = f"ranges from {low:.6g} to {high:.6g}" if low <= high else "has no value"
        raise Unreached(
            f"No teacher has both values: where {var} = {values[0]:.12g} at level {levels[0]}, "
            f"at level {levels[1]} it {reach}."
        )
    # Neighbouring starts can lead to one teacher, which then differs in its last digits.
    coarse = found.assign_coords({dim: found[dim].variable.astype(np.float32) for dim in over})
    return found.isel(vertex=np.sort(np.unique(fingerprints(coarse), return_index=True)[1]))


def _with_outputs(solver: Model, points: xr.Dataset, ds: xr.Dataset) -> xr.Dataset:
    columns = parameters(solver, points)
    solved = [solve(solver, columns | {"level": level}) for level in ds["level"].values]
    return points.assign_coords(level=ds["level"].variable).assign(
        {
            name: (
                ("vertex", "level"),
                np.column_stack([each[name] for each in solved]),
                ds[name].attrs,
            )
            for name in solver.outputs
            if name in ds
        }
    )


def _refined(
    solver: Model, found: xr.Dataset, ds: xr.Dataset, var: str, values: list[float], over: list[str]
) -> xr.Dataset:
    """Newton's method on both values, each teacher kept to the cells around its estimate."""
    columns, levels = parameters(solver, found), ds["level"].values

    def excess(position: Floats) -> Floats:
        moved = columns | dict(zip(over, position, strict=True))
        solved = [solve(solver, moved | {"level": level})[var] for level in levels]
        return np.array(
            [(each - value) / (abs(value) or 1) for each, value in zip(solved, values, strict=True)]
        )

    position = np.array([columns[dim] for dim in over])
    lower, upper = np.stack([_surroundings(ds[dim].values, columns[dim]) for dim in over], axis=1)
    for _ in range(_NEWTON_STEPS):
        f, g = now = excess(position)
        moving = abs(now).max(axis=0) > 1e-4 * ACCURACY
        if not moving.any():
            break
        nudges = 1e-6 * (position + np.minimum(upper - lower, 1))
        (f_x, g_x), (f_y, g_y) = (
            (excess(position + nudges * unit[:, None]) - now) / nudge
            for unit, nudge in zip(np.eye(2), nudges, strict=True)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            step = np.array([f * g_y - g * f_y, g * f_x - f * g_x]) / (f_x * g_y - f_y * g_x)
        position = np.clip(position - np.where(moving & np.isfinite(step), step, 0), lower, upper)

    position = rounded(position.ravel()).reshape(position.shape)
    for dim, each in zip(over, position, strict=True):
        found[dim].values = each
    converged = abs(excess(position)).max(axis=0) <= ACCURACY
    if not converged.all():
        message = (
            f"The solver could not locate {(~converged).sum()} of the crossings; a finer grid may."
        )
        if not converged.any():
            raise Unreached(message)
        warnings.warn(message, AnalysisWarning, stacklevel=2)
    return _with_outputs(solver, found, ds).isel(vertex=converged)


def _surroundings(axis: NDArray[Any], position: Floats) -> Floats:
    """The ends of the three cells around each position."""
    axis = np.sort(axis)
    above = np.searchsorted(axis, position)
    return axis[np.clip([above - 2, above + 1], 0, axis.size - 1)]
