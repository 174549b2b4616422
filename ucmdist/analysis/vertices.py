"""From the edges that a contour crosses to its vertices: by interpolation, then by the solver."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.declarations import roles_of
from ucmdist.analysis.grid import is_logarithmic
from ucmdist.analysis.solver import ACCURACY, parameters, rows_of, solve
from ucmdist.analysis.tracing import Trace
from ucmdist.errors import InputError
from ucmdist.modelling import Model
from ucmdist.sweep.rounding import rounded

_END = "end of the span"
_BATCH = 2**16
_SAME_RESULT = 1e-6  # A store from another CPU may differ in its last digits, but not by this.


def place(
    ds: xr.Dataset, var: str, value: float, crossed: Trace, solver: Model | None
) -> xr.Dataset:
    """Every parameter and output at each vertex. `var` is NaN where it has no root on the span.

    Positions are rounded as a sweep rounds them, so that a sweep of them gives the same numbers.
    """
    dims = [str(dim) for dim in ds[var].dims]
    along, nodes = crossed.nodes(ds[var].shape)
    exact = [name for name, each in solver.outputs.items() if not each.dims] if solver else []
    stored = ds.drop_vars({*exact, "status"} - {var}, errors="ignore")
    index = {dim: xr.Variable((_END, "vertex"), at) for dim, at in zip(dims, nodes, strict=True)}
    ends = stored.isel(index).compute()
    low, high = ends[var].transpose(_END, "vertex").values
    share = np.where(np.isnan(crossed.share), (value - low) / (high - low), crossed.share)
    points = between(ends.isel({_END: 0}), ends.isel({_END: 1}), share)
    points[var] = points[var].variable.copy(data=np.full(share.size, value))

    brackets = {}
    for axis in np.unique(along).tolist():
        dim, rows = dims[axis], np.flatnonzero(along == axis)
        start, stop = brackets[dim] = ends[dim].values[:, rows]
        position = points[dim].values.copy()
        if is_logarithmic(ds[dim].values):
            position[rows] = rounded(start * (stop / start) ** share[rows])
        else:
            position[rows] = rounded(start + (stop - start) * share[rows])
        points = points.assign_coords({dim: points[dim].variable.copy(data=position)})
    if solver is None:
        return points

    _check_agreement(solver, ends.isel({_END: 0}), var, abs(high - low))
    columns = parameters(solver, points)
    for dim, bracket in brackets.items():
        rows = np.flatnonzero(along == dims.index(dim))
        columns[dim][rows] = _roots(solver, var, value, rows_of(columns, rows), dim, bracket)
        points = points.assign_coords({dim: points[dim].variable.copy(data=columns[dim])})
    solved = solve(solver, columns)
    # Across a first-order transition the search ends at the jump, where no point has the value.
    missed = abs(solved[var] - value) > ACCURACY * (abs(value) or abs(high - low))
    solved[var][missed] = np.nan
    found = {name: ("vertex", solved[name], ds[name].attrs) for name in exact if name in ds}
    return points.assign(found)[[name for name in ds if name != "status"]]


def between(first: xr.Dataset, second: xr.Dataset, share: NDArray[Any]) -> xr.Dataset:
    """The first list of vertices, with its outputs moved that share of the way to the second's.

    Between two points, a label is known only if they share it, and a count is the lower one. The
    error is not known at all, since interpolation may add far more to it than the noise.
    """
    roles, weight = roles_of(first), xr.Variable("vertex", share)
    moved = {}
    for name in map(str, first):
        start, stop = first[name].variable, second[name].variable
        if name in roles.labels:
            inside = start.where(start == stop)
        elif name in roles.counts:
            inside = start.where(start < stop, stop)
        elif name in roles.errors.values():
            inside = start * np.nan
        else:
            inside = start + (stop - start) * weight
        moved[name] = (
            inside.where(weight != 0, start).where(weight != 1, stop).transpose("vertex", ...)
        )
        moved[name].attrs = first[name].attrs
    return first.assign(moved)


def _check_agreement(solver: Model, nodes: xr.Dataset, var: str, step: NDArray[Any]) -> None:
    stored, solved = nodes[var].values, solve(solver, parameters(solver, nodes))[var]
    if not np.all(abs(solved - stored) <= _SAME_RESULT * (abs(stored) + step)):
        raise InputError(
            f"{solver.name} does not give the {var} of this Dataset, so it cannot refine it. Were "
            "values changed, or coordinates dropped? Turn refinement off to interpolate instead."
        )


def _roots(
    solver: Model,
    var: str,
    value: float,
    columns: dict[str, NDArray[Any]],
    dim: str,
    bracket: NDArray[Any],
) -> NDArray[np.float64]:
    """Where along `dim` the output has the value. A failed search keeps its starting estimate."""
    from scipy.optimize.elementwise import find_root

    def excess(position: NDArray[Any], rows: NDArray[Any]) -> NDArray[np.float64]:
        return solve(solver, rows_of(columns, rows.astype(np.intp)) | {dim: position})[var] - value

    roots = columns[dim].copy()
    tolerances = {"xrtol": 1e-13, "fatol": 1e-13 * abs(value)}
    for start in range(0, roots.size, _BATCH):
        rows = np.arange(start, min(start + _BATCH, roots.size))
        found = find_root(excess, tuple(bracket[:, rows]), args=(rows,), tolerances=tolerances)
        roots[rows] = np.where(found.success, found.x, roots[rows])
    return rounded(roots)
