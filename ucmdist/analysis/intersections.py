"""Points that are equivalent at two levels at once: where two families cross."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.contours import (
    AnalysisWarning,
    Unreached,
    curves_of,
    fingerprints,
    joined,
    numbers,
)
from ucmdist.analysis.declarations import CROSSING, ResultNames, choose_output, jumps_of, roles_of
from ucmdist.analysis.families import defined_value, free_axes, reached
from ucmdist.analysis.grid import between_finite_values, select, uncomputed, with_status_read
from ucmdist.analysis.points import NamedPoint, checked, conditions, member_axes
from ucmdist.analysis.samples import usable
from ucmdist.analysis.solver import ACCURACY, parameters, solve, solver_for, with_model
from ucmdist.analysis.vertices import between
from ucmdist.errors import InputError
from ucmdist.modelling import Model, Status
from ucmdist.sweep.rounding import rounded

Floats = NDArray[np.float64]

_NEWTON_STEPS = 60
_SETTLED = 1e-4 * ACCURACY  # Leaves room for the rounding of the position to 12 digits.
_NUDGE = 1e-6  # The relative step of the finite differences.
_WALKED = "value at the first of the levels"


def intersections(
    ds: xr.Dataset,
    of: NamedPoint | Sequence[float],
    levels: Sequence[int] = (0, 1),
    var: str | None = None,
    *,
    model: Model | None = None,
) -> xr.Dataset:
    """See `Analysis.intersections`."""
    ds = usable(with_status_read(with_model(ds, model)))
    var, names = choose_output(ds, var), ResultNames(ds)
    axis = names.roles.level_axis
    if np.shape(levels) != (2,) or levels[0] == levels[1]:
        raise InputError(f"Families are intersected at two different levels, not at {levels}.")
    ds = select(ds, axis, list(levels))
    point = checked(ds, of, model) if isinstance(of, Mapping) else None
    if point and axis in point:
        raise InputError(f"Leave {axis} out of the point: it is compared at both of `levels`.")
    over = free_axes(ds, var, point or (str(dim) for dim in ds.dims if dim != axis))[:2]
    if len(over) < 2:
        raise InputError("Two families cross only where their members have two real-valued axes.")
    ds = between_finite_values(ds, over)

    def search(part: xr.Dataset) -> xr.Dataset:
        if point is None:
            return _crossings(part, var, numbers(of, count=2), over, model)
        values = [defined_value(part.isel({axis: each}), var, point, model) for each in (0, 1)]
        return _crossings(part, var, values, over, model)

    keep = [axis, *member_axes(ds, var, point or ())]
    parts = [ds] if point is None else conditions(ds, var, point, keep)
    found = joined(reached(partial(search, part) for part in parts)).rename(vertex=names(CROSSING))
    return found.assign_attrs(names.attrs(), var=var, over=over)


def _crossings(
    ds: xr.Dataset, var: str, values: list[float], over: list[str], model: Model | None
) -> xr.Dataset:
    """Walk along the family at the first of the levels until the value at the second is met."""
    axis = roles_of(ds).level_axis
    solver, levels = solver_for(ds, var, model), ds[axis].values
    if solver:
        first = ds.isel({axis: 0})[[var, *ds.keys() & {"status"}]]
        walk = curves_of(first, values[:1], var, over, model).drop_vars([var, axis])
        walk = _with_outputs(solver, walk, ds)
    else:
        both = ds.assign({_WALKED: ds[var].isel({axis: 0}, drop=True)})
        if "status" in ds:  # A point serves only if it is computed at both.
            gaps = uncomputed(ds).any(axis)
            both["status"] = xr.where(gaps, Status.PENDING.value, Status.DONE.value)
        walk = curves_of(both, values[:1], _WALKED, over, None)
        # A jump holds no member, so the walk breaks off there.
        at_jump = xr.Variable("vertex", jumps_of(walk))
        walk = walk[[name for name in ds if name != "status"]].assign_attrs(ds.attrs)
        walk[var] = walk[var].where(~at_jump)
    second = walk[var].isel({axis: 1}).values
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
            f"No point has both values: where {var} = {values[0]:.12g} at {axis} {levels[0]}, "
            f"at {axis} {levels[1]} it {reach}."
        )
    # Neighbouring starts can lead to one point, which then differs in its last digits.
    coarse = found.assign_coords({dim: found[dim].variable.astype(np.float32) for dim in over})
    return found.isel(vertex=np.sort(np.unique(fingerprints(coarse), return_index=True)[1]))


def _with_outputs(solver: Model, points: xr.Dataset, ds: xr.Dataset) -> xr.Dataset:
    axis, columns = roles_of(ds).level_axis, parameters(solver, points)
    solved = [solve(solver, columns | {axis: each}) for each in ds[axis].values]
    return points.assign_coords({axis: ds[axis].variable}).assign(
        {
            name: (("vertex", axis), np.column_stack([at[name] for at in solved]), ds[name].attrs)
            for name in solved[0]
            if name in ds
        }
    )


def _refined(
    solver: Model, found: xr.Dataset, ds: xr.Dataset, var: str, values: list[float], over: list[str]
) -> xr.Dataset:
    """The crossings at which the solver has both values."""
    axis, columns = roles_of(ds).level_axis, parameters(solver, found)

    def excess(position: Floats) -> Floats:
        moved = columns | dict(zip(over, position, strict=True))
        solved = [solve(solver, moved | {axis: each})[var] for each in ds[axis].values]
        return np.array(
            [(each - value) / (abs(value) or 1) for each, value in zip(solved, values, strict=True)]
        )

    estimate = np.array([columns[dim] for dim in over])
    nearby = np.stack([_surroundings(ds[dim].values, columns[dim]) for dim in over], axis=1)
    position = _newton(excess, estimate, *nearby)
    # In a grown store the nearest cells can be far narrower than the estimate is good for.
    if (astray := ~(abs(excess(position)).max(axis=0) <= ACCURACY)).any():
        anywhere = np.transpose([ds[dim].values[[0, -1]] for dim in over])[..., None]
        position = np.where(astray, _newton(excess, estimate, *anywhere), position)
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


def _newton(
    excess: Callable[[Floats], Floats], position: Floats, lower: Floats, upper: Floats
) -> Floats:
    """Newton's method for two equations in two unknowns, at many points, within bounds."""
    for _ in range(_NEWTON_STEPS):
        f, g = now = excess(position)
        moving = abs(now).max(axis=0) > _SETTLED
        if not moving.any():
            break
        nudges = _NUDGE * (abs(position) + np.minimum(upper - lower, 1))
        (f_x, g_x), (f_y, g_y) = (
            (excess(position + nudges * unit[:, None]) - now) / nudge
            for unit, nudge in zip(np.eye(2), nudges, strict=True)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            step = np.array([f * g_y - g * f_y, g * f_x - f * g_x]) / (f_x * g_y - f_y * g_x)
        position = np.clip(position - np.where(moving & np.isfinite(step), step, 0), lower, upper)
    return rounded(position.ravel()).reshape(position.shape)


def _surroundings(axis: NDArray[Any], position: Floats) -> Floats:
    """The ends of the three cells around each position."""
    above = np.searchsorted(axis, position)
    return axis[np.clip([above - 2, above + 1], 0, axis.size - 1)]
