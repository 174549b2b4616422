"""A teacher that the user names, and its value under each condition of a sweep."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ucmdist.analysis.grid import is_logarithmic, real_axes, select
from ucmdist.analysis.solver import (
    describes_teacher,
    is_ucm,
    model_of,
    parameters,
    solve,
    solver_for,
    unused,
)
from ucmdist.errors import InputError, did_you_mean
from ucmdist.files import located
from ucmdist.modelling import Parameter, Value
from ucmdist.sweep.values import typed

Teacher = Mapping[str, Value]


def checked(ds: xr.Dataset, teacher: Teacher) -> dict[str, Any]:
    """The teacher's values as a sweep would read them."""
    model, point = model_of(ds), {}
    for name, value in teacher.items():
        parameter = model.parameter(name) if model else None
        if parameter is None:
            if name not in ds.coords:
                hint = did_you_mean(name, map(str, ds.coords))
                raise InputError(f"The sweep has no parameter {name!r}. {hint}")
            parameter = Parameter(
                name, {"f": float, "i": int, "b": bool}.get(ds[name].dtype.kind, str)
            )
        with located(name):
            point[name] = typed(parameter, [np.asarray(value).tolist()]).item()
    return point


def teacher_axes(ds: xr.Dataset, var: str, named: Collection[str]) -> list[str]:
    """The axes along which a family extends. A model without teachers has those `named`."""
    dims = map(str, ds[var].dims)
    return [dim for dim in dims if (describes_teacher(ds, dim) if is_ucm(ds) else dim in named)]


def conditions(
    ds: xr.Dataset, var: str, teacher: Teacher, keep: Collection[str]
) -> Iterator[xr.Dataset]:
    """The slices that leave the axes in `keep` whole, at the conditions that `teacher` names."""
    for name, value in teacher.items():
        if name not in keep and not describes_teacher(ds, name):
            ds = select(ds, name, [value])
    others = [dim for dim in ds[var].dims if dim not in keep]
    for index in np.ndindex(*(ds.sizes[dim] for dim in others)):
        yield ds.isel(dict(zip(others, index, strict=True)))


def value_of(ds: xr.Dataset, var: str, teacher: Teacher) -> float:
    """`var` for the teacher, from the solver or else from the grid; NaN if it has none."""
    point = _completed(ds, var, teacher)
    if solver := solver_for(ds, var):
        return float(solve(solver, parameters(solver, xr.Dataset(coords=point)))[var][0])
    field = ds[[var]]
    for name, value in point.items():
        if name in real_axes(field[var]):
            field = _interpolated(field.sortby(name), name, value)
        elif name in field.coords:
            field = select(field, name, [value]).isel({name: 0})
        elif name not in ds.coords and value != _inherited(ds, _fixed(ds), name):
            raise InputError(f"The sweep has no teacher with {name} = {value}.")
    return float(field[var].isel(dict.fromkeys(field[var].dims, 0)))


def _fixed(ds: xr.Dataset) -> dict[str, Any]:
    return {str(name): each.values.tolist() for name, each in ds.coords.items() if not each.ndim}


def _inherited(ds: xr.Dataset, given: Teacher, name: str) -> Value | None:
    """What `zeta_j` takes from `zeta`."""
    member = model.family_of(name) if (model := model_of(ds)) else None
    return given.get(member[0].name) if member else None


def _completed(ds: xr.Dataset, var: str, teacher: Teacher) -> dict[str, Any]:
    """The teacher, with the sweep's fixed parameters, and without those that have no effect."""
    point = _fixed(ds)
    for name in map(str, ds.coords):
        if (common := _inherited(ds, teacher, name)) is not None:
            point[name] = common
    point |= teacher
    unnamed = [str(dim) for dim in ds[var].dims if dim not in point]
    idle = unused(
        xr.Dataset(coords=point | {dim: ds[dim].values[0] for dim in unnamed}, attrs=ds.attrs)
    )
    if stray := sorted((teacher.keys() & idle.keys()) - set(ds.coords)):
        raise InputError(f"{stray[0]} has no effect on this teacher; leave it out.")
    if missing := [dim for dim in unnamed if dim not in idle]:
        raise InputError(
            f"The sweep varies {', '.join(missing)}, so the teacher needs a value of it."
        )
    return point


def _interpolated(field: xr.Dataset, dim: str, value: float) -> xr.Dataset:
    axis = field[dim].values
    if not axis[0] <= value <= axis[-1]:
        raise InputError(f"{dim} = {value:g} is outside the sweep: {axis[0]:g} to {axis[-1]:g}.")
    above = int(np.searchsorted(axis, value))
    upper = field.isel({dim: above}, drop=True)
    if axis[above] == value:
        return upper
    known = np.array([axis[above - 1], value, axis[above]])
    start, here, stop = np.log(known) if is_logarithmic(axis) else known
    lower = field.isel({dim: above - 1}, drop=True)
    return lower + (upper - lower) * (here - start) / (stop - start)
