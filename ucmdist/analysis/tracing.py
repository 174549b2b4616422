"""Find the edges of a grid that a value crosses, a chunk at a time, and join them into curves.

An edge is one integer: (flat index of its lower node) × (number of dimensions) + its dimension.
Where points are not computed, the curves are traced through filled-in values. These only decide the
order: every vertex lies on a span between two computed nodes, and every crossed span has one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import contourpy
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.gaps import Block, blocks
from ucmdist.analysis.grid import interpolation_scale

Indices = NDArray[np.intp]

_CROSSED_SPAN = np.dtype(
    [("edge", np.intp), ("first", np.intp), ("steps", np.intp), ("share", float)]
)
"""An edge in a crossed span, the span's first edge and length, and how far along it is crossed."""


@dataclass(frozen=True)
class Trace:
    """The vertices in order along each curve.

    Each lies on the span of `steps` edges that starts with `edge`, and on the curve `branch`.
    `share` is how far along its span it lies, or NaN if the values at the span's ends decide that.
    """

    edge: Indices
    steps: Indices
    share: NDArray[np.float64]
    branch: Indices

    @classmethod
    def of_edges(cls, edge: Indices, branch: Indices) -> "Trace":
        return cls(edge, np.ones_like(edge), np.full(edge.size, np.nan), branch)

    def __getitem__(self, rows: NDArray[Any]) -> "Trace":
        return Trace(self.edge[rows], self.steps[rows], self.share[rows], self.branch[rows])

    def nodes(self, shape: tuple[int, ...]) -> tuple[Indices, Indices]:
        """Each span's dimension, and its two nodes as indices [dimension, end, vertex]."""
        node, along = np.divmod(self.edge, len(shape))
        lower = np.array(np.unravel_index(node, shape))
        upper = lower + self.steps * (np.arange(len(shape))[:, None] == along)
        return along, np.stack([lower, upper], axis=1)


@dataclass(frozen=True)
class Traces:
    """A trace per value, the values that may be the height of a peak, and the field's range."""

    by_value: list[Trace]
    peaks: set[float]
    lowest: float
    highest: float


def trace(
    field: xr.DataArray, gaps: xr.DataArray, over: Sequence[str], values: Sequence[float]
) -> Traces:
    """Each value's curves over two axes, or its points along one. A tie counts as below.

    `gaps` masks the points that are not computed.
    """
    axes = sorted(field.get_axis_num(tuple(over)))
    scales = {field.get_axis_num(dim): interpolation_scale(field[dim].values) for dim in over}
    find, join = (_pieces, _curves) if len(axes) == 2 else (_crossings, _points)
    found: list[tuple[list[Indices], list[NDArray[Any]]]] = [([], []) for _ in values]
    lowest, highest, peaks = math.inf, -math.inf, set()
    for block in blocks(field, gaps, over):
        low, high = (pick.reduce(block.values, axis=None) for pick in (np.fmin, np.fmax))
        lowest, highest = np.fmin(lowest, low), np.fmax(highest, high)
        for value, (pieces, spans) in zip(values, found, strict=True):
            if low <= value <= high and _has_peak(block.values, value, axes):
                peaks.add(value)
            if low <= value < high:
                index, along, breaks = find(block.values - value, axes)
                edges = _edges(block, index, along, field.shape)
                pieces += np.split(edges, breaks) if edges.size else []
            spans += [_crossed_spans(block, value, n, scales[n], field.shape) for n in block.spans]
    traces = []
    for pieces, spans in found:
        joined = join(pieces, field.shape, axes)
        traces.append(_onto_spans(joined, np.concatenate(spans)) if spans else joined)
    return Traces(traces, peaks, float(lowest), float(highest))


def _edges(block: Block, index: Sequence[Indices], along: Any, shape: tuple[int, ...]) -> Indices:
    """The edges of the whole grid that start at these nodes of a block."""
    corner = (cut.start for cut in block.box.values())
    nodes = tuple(each + start for each, start in zip(index, corner, strict=True))
    return np.ravel_multi_index(nodes, shape) * len(shape) + along


def _crossed_spans(
    block: Block, value: float, axis: int, scale: NDArray[np.float64], shape: tuple[int, ...]
) -> NDArray[Any]:
    """Of the spans whose ends lie on either side of the value: the first edge and those crossed."""
    before, after = ((slice(None),) * axis + (part,) for part in (np.s_[:-1], np.s_[1:]))
    low, high = block.spans[axis]
    first, last = low.place[before], high.place[after]
    here, there = block.values[before], block.values[after]
    start = list(block.box.values())[axis].start
    index = np.nonzero(
        (first >= 0) & (last >= 0) & _parts(low.value[before], high.value[after], value)
    )
    place = index[axis] + start
    wanted = (place == first[index]) | _parts(here[index], there[index], value)
    index, place = tuple(each[wanted] for each in index), place[wanted]
    first, last, here, there = first[index], last[index], here[index], there[index]

    spans = np.empty(place.size, _CROSSED_SPAN)
    spans["edge"] = _edges(block, index, axis, shape)
    spans["first"] = spans["edge"] - (place - first) * math.prod(shape[axis + 1 :]) * len(shape)
    spans["steps"] = last - first
    # Where finer spans cross a long one, they place the vertex better than its own ends would.
    with np.errstate(all="ignore"):
        of_edge = (value - here) / (there - here)
        position = (1 - of_edge) * scale[place] + of_edge * scale[place + 1]
        share = (position - scale[first]) / (scale[last] - scale[first])
    spans["share"] = np.where(_parts(here, there, value) & (last - first > 1), share, np.nan)
    return spans


def _parts(one: NDArray[Any], other: NDArray[Any], value: float) -> NDArray[np.bool_]:
    """Whether the value lies between the two. NaN is on neither side."""
    return ((one > value) & (other <= value)) | ((one <= value) & (other > value))


def _onto_spans(curves: Trace, spans: NDArray[Any]) -> Trace:
    """One vertex for each crossed span: on the curve that first meets it, or else on its own."""
    spans = spans[np.unique(spans["edge"], return_index=True)[1]]
    on_span = np.isin(curves.edge, spans["edge"])
    met, branch = (
        spans[np.searchsorted(spans["edge"], curves.edge[on_span])],
        curves.branch[on_span],
    )
    once = np.sort(np.unique(met["first"], return_index=True)[1])
    met, branch = met[once], branch[once]

    # A loop has lost the vertex that closed it.
    starts = np.flatnonzero(np.diff(curves.branch, prepend=-1))
    stops = np.flatnonzero(np.diff(curves.branch, append=-1))
    loops = curves.branch[starts[curves.edge[starts] == curves.edge[stops]]]
    begin, end = (np.searchsorted(branch, loops, side) for side in ("left", "right"))
    begin, end = begin[end - begin > 2], end[end - begin > 2]
    met, branch = np.insert(met, end, met[begin]), np.insert(branch, end, branch[begin])

    alone = spans[(spans["edge"] == spans["first"]) & ~np.isin(spans["first"], met["first"])]
    every = np.concatenate([met, alone])
    branch = np.concatenate([branch, curves.branch.size + np.arange(alone.size)])
    return Trace(every["first"], every["steps"], every["share"], branch)


def _has_peak(block: NDArray[Any], value: float, axes: list[int]) -> bool:
    """Whether a node has just that value and no neighbour above it, so that no edge shows it."""
    peaks = block == value
    for axis in axes if peaks.any() else ():
        along, above = np.moveaxis(peaks, axis, 0), np.moveaxis(block > value, axis, 0)
        along[1:] &= ~above[:-1]
        along[:-1] &= ~above[1:]
    return bool(peaks.any())


def _crossings(excess: NDArray[Any], axes: list[int]) -> tuple[Sequence[Indices], Any, Any]:
    side = np.where(excess > 0, 1, 0 * excess)
    return np.nonzero(abs(np.diff(side, axis=axes[0])) == 1), axes[0], []


def _points(pieces: list[Indices], shape: tuple[int, ...], axes: list[int]) -> Trace:
    edges = np.sort(np.concatenate([np.empty(0, np.intp), *pieces]))
    return Trace.of_edges(edges, np.arange(edges.size))


def _pieces(excess: NDArray[Any], axes: list[int]) -> tuple[Sequence[Indices], Any, Any]:
    """The lines of all the slices in a chunk: lower nodes, dimensions, and where each line ends."""
    slices = np.moveaxis(excess, axes, (-2, -1))
    *others, rows, columns = slices.shape
    # One tall sheet, with a blank row after each slice, takes one call however many there are.
    sheet = np.full((*others, rows + 1, columns), np.nan)
    # A step at zero puts every vertex in the middle third of its edge, which names the edge beyond
    # doubt. In a saddle cell the steps cancel, so the cell's mean still decides how it is joined.
    sheet[..., :rows, :] = slices / np.nanmax(abs(slices)) + np.where(slices > 0, 1, -1)
    generator = contourpy.contour_generator(
        z=sheet.reshape(-1, columns), line_type="ChunkCombinedOffset", corner_mask=False
    )
    lines: Any = generator.lines(0.0)
    (points,), (offsets,) = lines
    if points is None:
        points, offsets = np.empty((0, 2)), []
    half_column, half_row = np.rint(2 * points).astype(np.intp).T
    *index, row = np.unravel_index(half_row // 2, sheet.shape[:-1])
    index.insert(axes[0], row)
    index.insert(axes[1], half_column // 2)
    return index, np.where(half_row % 2, *axes), offsets[1:-1]


def _curves(pieces: list[Indices], shape: tuple[int, ...], axes: list[int]) -> Trace:
    """The pieces, joined, in an order that does not depend on the chunks."""
    curves = [_from_lowest_edge(curve) for curve in _chains(pieces)]
    first = np.array([curve[0] for curve in curves], np.intp)
    index = np.unravel_index(first // len(shape), shape)
    slice_index = [each for axis, each in enumerate(index) if axis not in axes]
    curves = [curves[place] for place in np.lexsort([first, *reversed(slice_index)])]
    branch = np.repeat(np.arange(len(curves)), [len(curve) for curve in curves])
    return Trace.of_edges(np.concatenate([np.empty(0, np.intp), *curves]), branch)


def _chains(pieces: list[Indices]) -> Iterator[Indices]:
    """contourpy keeps the high side on one hand, so a piece starts where the one before ends."""
    by_start = {int(piece[0]): piece for piece in pieces}
    ends = {int(piece[-1]) for piece in pieces}
    for start in sorted(by_start, key=ends.__contains__):  # Open curves first; the rest are loops.
        if start in by_start:
            chain = [by_start.pop(start)]
            while (following := by_start.pop(int(chain[-1][-1]), None)) is not None:
                chain.append(following[1:])
            yield np.concatenate(chain)


def _from_lowest_edge(curve: Indices) -> Indices:
    if curve[0] != curve[-1]:
        return curve if curve[0] < curve[-1] else curve[::-1]
    start = curve.argmin()
    return np.concatenate([curve[start:-1], curve[: start + 1]])
