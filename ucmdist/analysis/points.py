"""A point that the user names, and its value under each condition of a sweep."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.declarations import model_of, roles_of
from ucmdist.analysis.grid import (
    between_finite_values,
    interpolation_scale,
    is_logarithmic,
    real_axes,
    select,
    uncomputed,
)
from ucmdist.analysis.solver import parameters, solve, solver_for, unused
from ucmdist.errors import InputError, did_you_mean
from ucmdist.files import located
from ucmdist.modelling import Model, Parameter, Value
from ucmdist.sweep.values import typed

NamedPoint = Mapping[str, Value]


def checked(ds: xr.Dataset, named: NamedPoint, model: Model | None) -> dict[str, Any]:
    """The point's values as a sweep would read them."""
    model, point = model or model_of(ds), {}
    for name, value in named.items():
        parameter = model.parameter(name) if model else None
        if parameter is None and name not in ds.coords:
            hint = did_you_mean(name, map(str, ds.coords))
            raise InputError(f"The sweep has no parameter {name!r}. {hint}")
        parameter = parameter or Parameter(name)
        if parameter.kind is None and name in ds.coords:
            kind = {"f": float, "i": int, "b": bool}.get(ds[name].dtype.kind, str)
            parameter = replace(parameter, kind=kind)
        with located(name):
            point[name] = typed(parameter, [np.asarray(value).tolist()]).item()
    return point


def member_axes(ds: xr.Dataset, var: str, named: Collection[str]) -> list[str]:
    """The axes along which a family extends: those that the model declares, or else `named`."""
    roles, dims = roles_of(ds), map(str, ds[var].dims)
    return [dim for dim in dims if (roles.is_member(dim) if roles.members else dim in named)]


def conditions(
    ds: xr.Dataset, var: str, named: NamedPoint, keep: Collection[str]
) -> Iterator[xr.Dataset]:
    """The slices that leave the axes in `keep` whole, at the conditions that the point names."""
    for name, value in named.items():
        if name not in keep and not roles_of(ds).is_member(name):
            ds = select(ds, name, [value])
    others = [dim for dim in ds[var].dims if dim not in keep]
    for index in np.ndindex(*(ds.sizes[dim] for dim in others)):
        yield ds.isel(dict(zip(others, index, strict=True)))


def value_of(ds: xr.Dataset, var: str, named: NamedPoint, model: Model | None) -> float:
    """`var` at the point, from the solver or else from the grid; NaN if it has none."""
    point = _completed(ds, var, named, model)
    if solver := solver_for(ds, var, model):
        return float(solve(solver, parameters(solver, xr.Dataset(coords=point)))[var][0])
    field, between = ds[[var, *ds.keys() & {"status"}]], {}
    for name, value in point.items():
        if name in real_axes(field[var]) and np.isfinite(value):
            between[name] = value
        elif name in field.coords:
            field = select(field, name, [value]).isel({name: 0})
        elif name not in ds.coords and value != _inherited(ds, _fixed(ds), name):
            raise InputError(f"The sweep has no point with {name} = {value}.")
    field = field.isel({dim: 0 for dim in field[var].dims if dim not in between})
    return _interpolated(between_finite_values(field, between), var, between)


def _fixed(ds: xr.Dataset) -> dict[str, Any]:
    return {str(name): each.values.tolist() for name, each in ds.coords.items() if not each.ndim}


def _inherited(ds: xr.Dataset, given: NamedPoint, name: str) -> Value | None:
    """What a parameter such as `J_2` takes from `J`."""
    common = roles_of(ds).parameter_of(name)
    return None if common == name else given.get(common)


def _completed(ds: xr.Dataset, var: str, named: NamedPoint, model: Model | None) -> dict[str, Any]:
    """The point, with the sweep's fixed parameters, and without those that have no effect."""
    point = _fixed(ds)
    for name in map(str, ds.coords):
        if (common := _inherited(ds, named, name)) is not None:
            point[name] = common
    point |= named
    unnamed = [str(dim) for dim in ds[var].dims if dim not in point]
    any_values = {dim: ds[dim].values[0] for dim in unnamed}
    idle = unused(xr.Dataset(coords=point | any_values, attrs=ds.attrs), model)
    if stray := sorted((named.keys() & idle.keys()) - set(ds.coords)):
        raise InputError(f"{stray[0]} has no effect at this point; leave it out.")
    if missing := [dim for dim in unnamed if dim not in idle]:
        raise InputError(f"The sweep varies {', '.join(missing)}, so give a value of it.")
    return point


def _interpolated(ds: xr.Dataset, var: str, point: Mapping[str, float]) -> float:
    """Multilinear interpolation, in the smallest window in which computed points surround it."""
    offsets = {}
    for dim, value in point.items():
        axis = ds[dim].values
        if not axis[0] <= value <= axis[-1]:
            raise InputError(
                f"{dim} = {value:g} is outside the sweep: {axis[0]:g} to {axis[-1]:g}."
            )
        scale = interpolation_scale(axis)
        offsets[dim] = (scale - (np.log(value) if is_logarithmic(axis) else value)) / np.ptp(scale)
    # Each window holds at least the cell around the point, and is twice as wide as the last.
    reach = min((np.diff(each).min() for each in offsets.values()), default=1.0)
    while True:
        window = {
            dim: slice(max(np.searchsorted(each, -reach) - 1, 0), np.searchsorted(each, reach) + 1)
            for dim, each in offsets.items()
        }
        part = ds.isel(window).transpose(*offsets, ...).compute()
        values, known = part[var].values, (~uncomputed(part)).broadcast_like(part[var]).values
        for dim, each in offsets.items():
            values, known = _at_zero(each[window[dim]], values, known)
        if known or reach >= 1:
            return float(values) if known else np.nan
        reach *= 2


def _at_zero(offsets: NDArray[Any], values: NDArray[Any], known: NDArray[Any]) -> tuple[Any, Any]:
    """Along the first axis, the value at offset 0 from the nearest known ones, and if there are."""
    signed = offsets.reshape(-1, *[1] * (values.ndim - 1))
    sides = [known & (signed <= 0), known & (signed >= 0)]
    ends = np.array([np.where(side, abs(signed), np.inf).argmin(axis=0) for side in sides])
    (low, high), (start, stop) = np.take_along_axis(values, ends, 0), offsets[ends]
    share = -start / np.where(stop > start, stop - start, np.inf)
    return low + (high - low) * share, sides[0].any(axis=0) & sides[1].any(axis=0)
