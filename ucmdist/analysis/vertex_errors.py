"""The errors of a contour's vertices: of the outputs there, and of the position along each axis."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.declarations import ResultNames, count_of, measured_outputs
from ucmdist.analysis.grid import is_logarithmic, real_axes
from ucmdist.analysis.interpolation import STEEPER, Floats, Stencil
from ucmdist.analysis.neighbours import NODE, GridLines, Indices
from ucmdist.analysis.samples import freedom_of
from ucmdist.analysis.tracing import Trace

JUMP = "jump"
_STEEPER_THAN_ONE = 10
_FARTHEST = 8  # In spans. A point beyond that says little about the curvature within one.
_LONGEST_GAP = 4  # That a slope is taken across, in units of its width so far.
_CLEAR_RISE = 6  # Errors of a difference, for a slope that is good to a sixth.


class VertexErrors:
    """For contours of `var`, with a position error along each of `axes`.

    `exact` are the outputs that a solver gives at a vertex; all others are interpolated.
    """

    def __init__(
        self, ds: xr.Dataset, var: str, axes: Sequence[str], exact: Collection[str]
    ) -> None:
        self._ds, self._var, self._refined = ds, var, var in exact
        self._over = axes
        self._names = names = ResultNames(ds)
        self._own = own = names.roles.errors
        numbers = [
            name
            for name in measured_outputs(ds)
            if name not in (*exact, *names.roles.labels, *names.roles.flags)
        ]
        if self._refined:
            numbers = [name for name in numbers if own.get(name) in ds]
        self._outputs = {name: own.get(name) or names(f"{name}_error") for name in numbers}
        uncertain = var in self._outputs or own.get(var) in ds
        self._axes = {dim: names(f"{dim}_error") for dim in axes if uncertain}
        self.jump = names(JUMP)

    @property
    def attrs(self) -> dict[str, str]:
        errors = {**self._own, **self._outputs, **self._axes}
        return self._names.attrs(errors=errors, marks=[self.jump])

    def added_to(self, points: xr.Dataset, crossed: Trace, share: Floats) -> xr.Dataset:
        """`points` lie that `share` of the way along the spans that were `crossed`."""
        if not self._outputs and not self._axes:
            return points
        field = self._ds[self._var]
        real = [dim for dim in real_axes(field) if dim in self._over]
        lines = GridLines(self._ds, list(map(str, field.dims)), real)
        along, ends = crossed.nodes(field.shape)
        nodes, position = _stencil_nodes(lines, along, ends)
        around = lines.read(self._with_errors(self._outputs), nodes)
        groups = [np.flatnonzero(along == axis) for axis in np.unique(along)]
        donor = np.arange(share.size)
        for rows in groups:
            donor[rows] = rows[
                _nearest(np.isfinite(position[::3, rows]).any(0), crossed.branch[rows])
            ]
        found: dict[str, Any] = {}
        for name, error_name in self._outputs.items():
            sizes = dict(points[name].sizes)
            value, error, freedom = self._arrays(around, name, {NODE: len(position), **sizes})
            further: Any = (..., *[None] * (len(sizes) - 1))
            stencil = Stencil(np.broadcast_to(position[further], value.shape), value, error)
            stencil, total = stencil.borrowing(donor), np.empty(value.shape[1:])
            for rows in groups:
                part = Stencil(*(each[:, rows] for each in stencil))
                total[rows] = part.error_at(share[rows][further], freedom[:, rows])
            found[error_name] = (list(sizes), total, {"long_name": f"error of {name}"})
            if name == self._var:
                at_ends = self._jumps_at_ends(lines, stencil, along, nodes, donor)
                jumps = stencil.jumps() | at_ends[donor]
                found[self.jump] = points[self.jump].variable.copy(data=jumps & (share % 1 > 0))
        points = points.assign(found)
        for dim, error_name in self._axes.items():
            error, length = np.zeros(share.size), float(np.ptp(self._ds[dim].values))
            if dim in real:
                error = self._position_error(points, lines, dim, along, ends, share)
            attrs = {"long_name": f"error of the position in {dim}", "at_most": length}
            points[error_name] = ("vertex", np.minimum(error, length), attrs)
        return points

    def _with_errors(self, names: Collection[str]) -> list[str]:
        counts = (count_of(self._ds, name) for name in names)
        wanted = [*names, *map(self._own.get, names), *(c.name for c in counts if c is not None)]
        return [str(name) for name in wanted if name in self._ds]

    def _arrays(
        self, read: xr.Dataset, name: str, sizes: dict[Any, int]
    ) -> tuple[Floats, Floats, Floats]:
        """An output's values, errors and their degrees of freedom, all of those sizes."""

        def array(key: Any, default: float) -> Floats:
            variable = read[key].variable if key in read else xr.Variable((), default)
            values = variable.set_dims(sizes).values.astype(float)
            return np.where(np.isfinite(values), values, np.nan)

        unmeasured = np.nan if self._ds.attrs.get("model_draws") else 0
        freedom = freedom_of(read, name).variable.set_dims(sizes).values
        return array(name, np.nan), abs(array(self._own.get(name), unmeasured)), freedom

    def _jumps_at_ends(
        self, lines: GridLines, stencil: Stencil, along: Indices, nodes: Indices, donor: Indices
    ) -> NDArray[np.bool_]:
        """A span with one neighbour also asks the next: one alone may be level by chance."""
        steepness, jumps = stencil.steepness(), np.zeros(along.size, bool)
        for axis, (outer, side) in product(lines.scales, ((0, -1), (3, 1))):
            near, other = steepness[::-side]
            lone = (near > _STEEPER_THAN_ONE) & np.isnan(other)
            rows = np.flatnonzero(lone & (along == axis) & (donor == np.arange(donor.size)))
            if not rows.size:
                continue
            farther = lines.beyond(nodes[:, outer, rows], axis, side, np.zeros(rows.size))
            wider = Stencil(*(each[:, rows] for each in stencil))
            wider.position[outer] = lines.scales[axis][farther[axis]]
            wider.value[outer] = lines.read([self._var], farther[:, None])[self._var].values.ravel()
            jumps[rows] = np.fmin(*wider.steepness()) > STEEPER
        return jumps

    def _position_error(
        self,
        points: xr.Dataset,
        lines: GridLines,
        dim: str,
        along: Indices,
        ends: Indices,
        share: Floats,
    ) -> Floats:
        """How far the contour may lie along `dim`, with the other axes held."""
        axis, count = lines.dims.index(dim), share.size
        scale, own = lines.scales[axis], along == axis
        # A span along this axis gives its own slope; any other has one through each of its ends.
        brackets = np.concatenate([np.where(own, ends, ends[:, [end]]) for end in (0, 1)], axis=2)
        first, second = self._slopes(lines, axis, brackets).reshape(2, count)
        slope = np.where(np.isnan(first + second), np.fmax(first, second), first)
        slope += np.nan_to_num((second - first) * share)
        error = points[self._outputs.get(self._var) or self._own[self._var]].values
        with np.errstate(divide="ignore", invalid="ignore"):
            shift = np.where(error == 0, 0, error / abs(np.nan_to_num(slope)))
        if is_logarithmic(self._ds[dim].values):  # Two errors reach the upper, longer side.
            shift = points[dim].values * np.expm1(2 * np.minimum(shift, np.ptp(scale))) / 2
        return shift

    def _slopes(self, lines: GridLines, axis: int, brackets: Indices) -> Floats:
        """Over pairs of nodes, which move apart until the values differ by more than the noise.

        A span is crossed more often if noise has made it steep, so its own slope would mislead.
        """
        scale, names = lines.scales[axis], self._with_errors([self._var])

        def read(nodes: Indices) -> tuple[Floats, Floats]:
            sizes = {NODE: 2, "vertex": nodes.shape[2]}
            return self._arrays(lines.read(names, nodes), self._var, sizes)[:2]

        value, error = read(brackets)
        centre, inner = value.mean(axis=0), brackets.copy()
        reach = np.diff(scale[brackets[axis]], axis=0)[0]
        free = np.ones(value.shape, bool)
        while True:
            rise = abs(value - centre).sum(axis=0)
            unclear = (rise < _CLEAR_RISE * np.hypot(*error)) | (reach == 0)
            rows = np.flatnonzero(unclear & (reach < 2 * np.ptp(scale)))
            if not rows.size:
                break
            sides = [
                lines.beyond(inner[:, end, rows], axis, side, reach[rows] / 2)
                for end, side in enumerate((-1, 1))
            ]
            wider = np.stack(sides, axis=1)
            new_value, new_error = read(wider)
            # Beyond a long gap may lie the other side of a closed curve, with the same value.
            away = abs(scale[wider[axis]] - scale[inner[axis][:, rows]])
            free[:, rows] &= (away <= _LONGEST_GAP * reach[rows]) | (reach[rows] == 0)
            usable = np.isfinite(new_value) & free[:, rows]
            brackets[:, :, rows] = np.where(usable, wider, brackets[:, :, rows])
            value[:, rows] = np.where(usable, new_value, value[:, rows])
            error[:, rows] = np.where(usable, new_error, error[:, rows])
            width = np.diff(scale[brackets[axis][:, rows]], axis=0)[0] * free[:, rows].any(axis=0)
            reach[rows] = np.where(width > 0, np.maximum(2 * reach[rows], width), np.inf)
        with np.errstate(invalid="ignore"):
            return np.diff(value, axis=0)[0] / np.diff(scale[brackets[axis]], axis=0)[0]


def _stencil_nodes(lines: GridLines, along: Indices, ends: Indices) -> tuple[Indices, NDArray[Any]]:
    """The nodes [dimension, node, vertex] of each span's stencil, and their positions."""
    nodes, position = ends[:, [0, 0, 1, 1]], np.empty((4, along.size))
    for axis in np.unique(along).tolist():
        rows, scale = np.flatnonzero(along == axis), lines.scales[axis]
        # A much nearer neighbour would show more of the noise than of the curvature.
        half = np.diff(scale[ends[axis][:, rows]], axis=0)[0] / 2
        nodes[:, 0, rows] = lines.beyond(ends[:, 0, rows], axis, -1, half)
        nodes[:, 3, rows] = lines.beyond(ends[:, 1, rows], axis, 1, half)
        position[:, rows] = scale[nodes[axis][:, rows]]
    away = abs(position[::3] - position[1:3]) / (position[2] - position[1])
    position[::3] = np.where((away > 0) & (away < _FARTHEST + 0.5), position[::3], np.nan)
    return nodes, position


def _nearest(marked: NDArray[np.bool_], branch: Indices) -> Indices:
    """For each vertex the nearest `marked` one on its curve, or else itself."""
    own = np.arange(marked.size)
    before = np.maximum.accumulate(np.where(marked, own, 0))
    after = np.minimum.accumulate(np.where(marked, own, own[-1])[::-1])[::-1]
    sides = np.array([before, after])
    distance = np.where(marked[sides] & (branch[sides] == branch), abs(sides - own), np.inf)
    return np.where(np.isfinite(distance).any(axis=0), sides[distance.argmin(axis=0), own], own)
