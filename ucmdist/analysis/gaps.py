"""Bridge the points of a grid that are not computed.

A grown store is the union of several grids, so between two neighbours of one grid lie points that
no sweep asked for. A span joins the nearest computed nodes on either side of such a point, along
one axis. Values are filled in along the spans, and then between them. A failed or invalid point is
computed, and its NaN spreads along its spans.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.grid import chunks, interpolation_scale

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Box = dict[Hashable, slice]

_NONE = -1
_ARRAYS_PER_POINT = 4  # Filling holds about this many times the arrays that plain reading does.


class End(NamedTuple):
    """For each node, the index along one axis of another node, or −1, and that one's value."""

    place: NDArray[np.intp]
    value: Floats

    def taken(self, index: Any, axis: int) -> "End":
        return End(np.take(self.place, index, axis), np.take(self.value, index, axis))

    def otherwise(self, other: "End") -> "End":
        found = self.place != _NONE
        return End(*(np.where(found, mine, its) for mine, its in zip(self, other, strict=True)))


class Span(NamedTuple):
    """The nearest computed nodes before and after each node. Both are itself if it is computed."""

    low: End
    high: End

    @property
    def exists(self) -> Mask:
        return (self.low.place != _NONE) & (self.high.place != _NONE)


class Block(NamedTuple):
    """A box of the field with its gaps filled, and by axis the spans, if the field has gaps."""

    box: Box
    values: Floats
    spans: dict[int, Span]


def blocks(
    field: xr.DataArray, gaps: xr.DataArray | None, over: Sequence[str], *, nearest: bool = False
) -> Iterator[Block]:
    """The field in boxes that fit in memory, and share a layer along the one or two axes `over`.

    `gaps` masks the points that are not computed. They are interpolated along those axes, or with
    `nearest` get the value of the nearer end of their span. All that is not finite becomes NaN.
    """

    def read(box: Box) -> Floats:
        values = np.asarray(field.variable[box].values, float)
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    if gaps is None or not gaps.any():
        yield from (Block(box, read(box), {}) for box in chunks(field.sizes, overlap=over))
        return
    known = (~gaps).broadcast_like(field).transpose(*field.dims).variable
    # A box takes in the whole of the shorter axis, so only spans along the longer one are cut.
    longer, *shorter = sorted(over, key=lambda dim: -field.sizes[dim])
    breadth = _ARRAYS_PER_POINT * (field.sizes[shorter[0]] if shorter else 1)
    cuts = [box[longer] for box in chunks({longer: field.sizes[longer]}, over, breadth)]
    others = {dim: size for dim, size in field.sizes.items() if dim not in over}
    axes = [_Axis(field, dim, nearest) for dim in (longer, *shorter)]
    for rest in chunks(others, width=breadth * field.sizes[longer]):
        whole = {dim: rest.get(dim, slice(0, size)) for dim, size in field.sizes.items()}
        boxes = [whole | {longer: cut} for cut in cuts]
        yield from _filled(boxes, lambda box: (read(box), known[box].values), *axes)


def bridged(
    field: xr.DataArray, gaps: xr.DataArray | None, over: Sequence[str], *, nearest: bool = False
) -> xr.DataArray:
    """All the `blocks` as one array in memory."""
    over = [dim for dim in over if field.sizes[dim] > 1]
    whole = field.copy(data=np.empty(field.shape))
    for block in blocks(field, gaps if over else None, over, nearest=nearest):
        whole.variable[block.box] = block.values
    return whole


class _Axis:
    """One axis of a field, along which spans are found and filled."""

    def __init__(self, field: xr.DataArray, dim: str, nearest: bool) -> None:
        self.dim, self.number, self._nearest = dim, field.get_axis_num(dim), nearest
        scale = interpolation_scale(field[dim].values)
        self._positions = (scale - scale[0]) / (np.ptp(scale) or 1)
        self._shape = [-1 if each == dim else 1 for each in field.dims]

    def spans(self, box: Box, values: Floats, known: Mask) -> Span:
        """Those that lie inside the box."""
        axis, size = self.number, values.shape[self.number]
        places = np.arange(size).reshape(self._shape)
        low = np.maximum.accumulate(np.where(known, places, _NONE), axis)
        backwards = np.flip(np.where(known, places, size), axis)
        high = np.flip(np.minimum.accumulate(backwards, axis), axis)

        def end(at: NDArray[np.intp]) -> End:
            place = np.where((at >= 0) & (at < size), at + box[self.dim].start, _NONE)
            return End(place, np.take_along_axis(values, at.clip(0, size - 1), axis))

        return Span(end(low), end(high))

    def length(self, span: Span) -> Floats:
        """As a share of the axis."""
        return self._positions[span.high.place] - self._positions[span.low.place]

    def fill(self, box: Box, span: Span) -> Floats:
        here = self._positions[box[self.dim]].reshape(self._shape)
        length, low, high = self.length(span), span.low.value, span.high.value
        share = (here - self._positions[span.low.place]) / np.where(length > 0, length, np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            values = (
                np.where(share > 0.5, high, low) if self._nearest else low + (high - low) * share
            )
        return np.where(span.exists, values, np.nan)


Reader = Callable[[int], tuple[Floats, Mask]]
"""The values in the box of that number, and the mask of those that are known."""


def _spans_across(boxes: list[Box], read: Reader, axis: _Axis) -> Callable[[int], Span]:
    """The spans of each box, with their ends in other boxes where need be."""

    def inside(number: int) -> Span:
        return axis.spans(boxes[number], *read(number))

    if len(boxes) == 1:
        return inside
    firsts, lasts = [], []
    for span in map(inside, range(len(boxes))):
        firsts.append(span.high.taken([0], axis.number))
        lasts.append(span.low.taken([-1], axis.number))
    lasts = list(accumulate(lasts, lambda farther, nearer: nearer.otherwise(farther)))
    firsts = list(accumulate(firsts[::-1], lambda farther, nearer: nearer.otherwise(farther)))[::-1]

    def across(number: int) -> Span:
        low, high = inside(number)
        return Span(
            low.otherwise(lasts[number - 1]) if number else low,
            high.otherwise(firsts[number + 1]) if number + 1 < len(boxes) else high,
        )

    return across


def _filled(
    boxes: list[Box],
    read_box: Callable[[Box], tuple[Floats, Mask]],
    longer: _Axis,
    shorter: _Axis | None = None,
) -> Iterator[Block]:
    read = lru_cache(maxsize=1)(lambda number: read_box(boxes[number]))
    lengthwise = _spans_across(boxes, read, longer)
    if shorter is None:
        for number, box in enumerate(boxes):
            span = lengthwise(number)
            yield Block(box, longer.fill(box, span), {longer.number: span})
        return

    @lru_cache(maxsize=1)
    def junctions(number: int) -> tuple[Floats, Mask, Span, Span]:
        """Where two spans cross, the shorter one knows better."""
        box = boxes[number]
        along, across = lengthwise(number), shorter.spans(box, *read(number))
        finer = longer.length(along) <= shorter.length(across)
        values = np.where(finer, longer.fill(box, along), shorter.fill(box, across))
        return values, along.exists & across.exists, along, across

    between_junctions = _spans_across(boxes, lambda number: junctions(number)[:2], longer)
    for number, box in enumerate(boxes):
        *_, along, across = junctions(number)
        lines = longer.fill(box, between_junctions(number))
        values = shorter.fill(box, shorter.spans(box, lines, along.exists))
        yield Block(box, values, {longer.number: along, shorter.number: across})
