"""From the edges that a contour crosses to its vertices: by interpolation, then by the solver."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.declarations import roles_of
from ucmdist.analysis.grid import is_logarithmic
from ucmdist.analysis.solver import ACCURACY, parameters, rows_of, solve
from ucmdist.analysis.tracing import Trace
from ucmdist.analysis.vertex_errors import VertexErrors
from ucmdist.errors import InputError
from ucmdist.modelling import Model
from ucmdist.sweep.rounding import rounded

_END = "end of the span"
_ABOUT_JUMPS = {"long_name": "whether the output jumps past the value here"}
_BATCH = 2**16
_SAME_RESULT = 1e-6  # A store from another CPU may differ in its last digits, but not by this.


def place(
    ds: xr.Dataset,
    var: str,
    value: float,
    crossed: Trace,
    solver: Model | None,
    errors: VertexErrors,
) -> xr.Dataset:
    """Every parameter and output at each vertex. `var` is NaN where the solver fails.

    Positions are rounded as a sweep rounds them, so that a sweep of them gives the same numbers.
    """
    dims = [str(dim) for dim in ds[var].dims]
    along, nodes = crossed.nodes(ds[var].shape)
    exact = solved_outputs(solver)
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
    points[errors.jump] = ("vertex", np.zeros(share.size, bool), _ABOUT_JUMPS)
    if solver is None:
        return errors.added_to(points, crossed, share)

    _check_agreement(solver, ends.isel({_END: 0}), var, abs(high - low))
    columns = parameters(solver, points)
    settled = np.zeros(share.size, bool)
    for dim, bracket in brackets.items():
        rows = np.flatnonzero(along == dims.index(dim))
        roots = _roots(solver, var, value, rows_of(columns, rows), dim, bracket)
        columns[dim][rows], settled[rows] = roots
        points = points.assign_coords({dim: points[dim].variable.copy(data=columns[dim])})
    solved = solve(solver, columns)
    # Across a first-order transition the search ends at the jump, where no point has the value.
    missed = abs(solved[var] - value) > ACCURACY * (abs(value) or abs(high - low))
    for each in solved.values():
        each[missed] = np.nan
    points[errors.jump].values = missed & settled
    solved[var][missed & settled] = value
    found = {name: ("vertex", solved[name], ds[name].attrs) for name in exact if name in ds}
    points = points.assign(found)[[*(name for name in ds if name != "status"), errors.jump]]
    return errors.added_to(points, crossed, share)


def solved_outputs(solver: Model | None) -> list[str]:
    """The outputs that need no interpolation."""
    return [name for name, each in solver.outputs.items() if not each.dims] if solver else []


def between(first: xr.Dataset, second: xr.Dataset, share: NDArray[Any]) -> xr.Dataset:
    """The first list of vertices, with its outputs moved that share of the way to the second's.

    Between two points, a label is known only if they share it, and a count is the lower one. An
    error is NaN, since the two points alone do not show what interpolation adds to it.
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
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Where along `dim` the output passes the value, and whether the search has found that.

    A failed search keeps its starting estimate.
    """
    from scipy.optimize.elementwise import find_root

    def excess(position: NDArray[Any], rows: NDArray[Any]) -> NDArray[np.float64]:
        return solve(solver, rows_of(columns, rows.astype(np.intp)) | {dim: position})[var] - value

    roots = columns[dim].copy()
    settled = np.zeros(roots.size, bool)
    tolerances = {"xrtol": 1e-13, "fatol": 1e-13 * abs(value)}
    for start in range(0, roots.size, _BATCH):
        rows = np.arange(start, min(start + _BATCH, roots.size))
        found = find_root(excess, tuple(bracket[:, rows]), args=(rows,), tolerances=tolerances)
        roots[rows] = np.where(found.success, found.x, roots[rows])
        settled[rows] = found.success
    return rounded(roots), settled
