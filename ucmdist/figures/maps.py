"""One output over two axes: a heat map, or labelled contours."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LogNorm, Normalize
from matplotlib.contour import ContourSet
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ucmdist.analysis.contours import AnalysisWarning, Unreached, contours
from ucmdist.analysis.declarations import error_of, model_of
from ucmdist.analysis.gaps import bridged
from ucmdist.analysis.grid import uncomputed
from ucmdist.analysis.solver import parameters, unused
from ucmdist.errors import InputError
from ucmdist.figures import canvas, labels
from ucmdist.figures.canvas import Sheet
from ucmdist.figures.lines import Entries, Overlay, legend
from ucmdist.figures.view import View, is_continuous
from ucmdist.modelling.arguments import ask

_CONTOURS = 12
_SLIVER = 0.005
"""A share of the map too small for a labelled line around it."""
_LABEL_INCHES = 0.35
_FEW = 6
_FINE = 100
"""Points per side from which the solver would not move a contour visibly."""
_QUICK_SECONDS = 0.01
"""The most that a point may cost if a figure is to refine its contours."""


def cells(ax: Axes, view: View, part: xr.Dataset, name: str, **style: Any) -> QuadMesh:
    """A coloured cell around each point. Where there is no value, the grey ground shows."""
    assert view.x and view.y
    edges = []
    for side, dim in (("x", view.x), ("y", view.y)):
        canvas.lay_out(ax, side, part, dim)
        scale = getattr(ax, f"{side}axis").get_transform()
        centres = scale.transform(canvas.positions(part, dim))
        halves = np.diff(centres) / 2 if centres.size > 1 else np.array([0.5])
        between = [centres[0] - halves[0], *(centres[:-1] + halves), centres[-1] + halves[-1]]
        lowest = 0 if is_continuous(part[dim]) and part[dim].min() >= 0 else -np.inf
        edges.append(np.maximum(scale.inverted().transform(np.array(between)), lowest))
        if is_continuous(part[dim]) and centres.size <= _FEW:  # Wide cells: mark the points.
            getattr(ax, f"set_{side}ticks")(part[dim].values, labels.places(part, dim, named=False))
    ax.set_facecolor("#dddddd")
    ax.tick_params(which="both", direction="out", top=False, right=False)
    values = painted(view, part, name).transpose(view.y, view.x)
    return ax.pcolormesh(*edges, values, rasterized=True, **style)


def painted(view: View, part: xr.Dataset, name: str) -> xr.DataArray:
    """A map's values. A point between computed ones has the nearest value, until it has its own."""
    over = [dim for dim in (view.x, view.y) if dim and is_continuous(part[dim])]
    return bridged(part[name], uncomputed(part), over, nearest=True)


def heat_map(view: View, name: str, overlay: Overlay | None = None) -> Sheet:
    """All panels share a colour scale. The standard error, if there is one, has maps of its own."""
    means, error = view.means, error_of(view.means, name)
    panels = view.panels(means[name])
    shown = [name, *([str(error.name)] if error is not None and error.notnull().any() else [])]
    columns = max(len(panels), 2) if len(shown) > 1 else 0
    figure, axes = canvas.sheet(len(panels) * len(shown), columns)
    entries: Entries = {}
    for row, each in enumerate(shown):
        own, values = axes[row * len(panels) : (row + 1) * len(panels)], means[each].values
        scale = LogNorm if canvas.spans_decades(values, 1e3) else Normalize
        norm = scale(np.nanmin(values), np.nanmax(values))
        for ax, (title, index) in zip(own, panels, strict=True):
            colours = "magma" if row else "viridis"
            mesh = cells(ax, view, means.isel(index), each, norm=norm, cmap=colours)
            entries |= overlay(ax, means.isel(index), each) if overlay else {}
            ax.set_title(title)
        of_error = f"standard error of {labels.symbol(means[name])}"
        figure.colorbar(mesh, ax=own, label=of_error if row else labels.axis_label(means[name]))
    legend(figure, view, entries)
    return canvas.finish_view(figure, view)


def contour_map(view: View, name: str, at: Sequence[float] | None = None) -> Sheet:
    """Each panel has contours of its own, at round values unless they are given."""
    assert view.x and view.y
    panels = view.panels(view.means[name])
    figure, axes = canvas.sheet(len(panels), height=3.3)
    drawn = []
    for ax, (title, index) in zip(axes, panels, strict=True):
        part = view.means.isel(index).transpose(view.y, view.x)
        values = bridged(part[name], uncomputed(part), [view.x, view.y]).values
        levels = sorted(set(at or round_levels(values)))
        _shade(ax, part[name].copy(data=values), levels)
        if curves := _curves(part, name, levels):
            lines = ContourSet(ax, list(curves), list(curves.values()), colors="k", linewidths=0.8)
            drawn.append((ax, lines))
        x, y = part[view.x].values, part[view.y].values
        ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
        ax.set_title(labels.symbol(part[name]) + (f" at {title}" if title else ""))
    if at and not drawn:
        low, high = float(view.means[name].min()), float(view.means[name].max())
        raise Unreached(
            f"No contour has those values: those drawn range from {low:.6g} to {high:.6g}."
        )
    canvas.finish_view(figure, view)
    canvas.settle(figure)  # A label's slant and gap depend on the panel's final size.
    for ax, lines in drawn:
        ax.clabel(lines, fmt="%.6g", fontsize=9, inline_spacing=3, manual=_label_spots(ax, lines))
    return canvas.finish(figure)


def round_levels(values: NDArray[np.float64]) -> list[float]:
    """Round values that cut a map into bands: evenly spaced, unless one band would swallow it."""
    ordered = np.sort(values[np.isfinite(values)])

    def share_below(level: float) -> float:
        return float(np.searchsorted(ordered, level) / ordered.size)

    def multiples(most: int) -> list[float]:
        ticks = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(ordered[0], ordered[-1])
        levels = (float(f"{tick:.12g}") for tick in ticks)
        return [level for level in levels if _SLIVER < share_below(level) < 1 - _SLIVER]

    def widest_band(levels: list[float]) -> float:
        return float(np.diff([0, *sorted(map(share_below, levels)), 1]).max())

    even = multiples(_CONTOURS)
    if widest_band(even) < 0.4:
        return even
    chosen: list[float] = []
    quantiles = np.quantile(ordered, np.linspace(0.02, 0.98, 49))
    for digits, parts in product((1, 2, 3, 4), (1, 2)):  # The roundest first: 20, 15, 13, 12.5, …
        for level in (float(f"{parts * each:.{digits}g}") / parts for each in quantiles):
            share = share_below(level)
            apart = all(abs(share - share_below(other)) > 0.8 / _CONTOURS for other in chosen)
            chosen += [level] * (apart and _SLIVER < share < 1 - _SLIVER)
        if widest_band(chosen) < 0.2:
            break
    return sorted(chosen)


def _shade(ax: Axes, field: xr.DataArray, levels: list[float]) -> None:
    y, x = map(str, field.dims)
    part = field.coords.to_dataset()
    canvas.lay_out(ax, "x", part, x)
    canvas.lay_out(ax, "y", part, y)
    ax.set_facecolor("#dddddd")
    values = field.values
    low, high = np.nanmin(values), np.nanmax(values)
    bands = [np.nextafter(low, -np.inf), *(v for v in levels if low <= v < high), high]
    tints = colormaps["YlGnBu"](np.linspace(0.03, 0.55, len(bands) - 1))
    ax.contourf(part[x].values, part[y].values, values, bands, colors=tints, corner_mask=False)


def _curves(part: xr.Dataset, name: str, levels: list[float]) -> dict[float, list[NDArray[Any]]]:
    """The polylines of each level that has any."""
    y, x = map(str, part[name].dims)
    part = part[[name, *part.keys() & {"status"}]]
    # Without its model and its names, any field can be contoured.
    plain = {x: "x", y: "y", name: "value", "status": "status"}
    bare = xr.Dataset(
        {plain[str(key)]: ([plain[str(d)] for d in v.dims], v.values) for key, v in part.items()},
        {"x": part[x].values, "y": part[y].values},
    )
    attempts = [(part, name, (x, y))] * _worth_refining(part, name) + [(bare, "value", ("x", "y"))]
    for ds, var, over in attempts:
        try:
            with warnings.catch_warnings(action="ignore", category=AnalysisWarning):
                found = contours(ds, levels, var, over)
        except Unreached:
            break
        except InputError:  # The model does not give these values, so it cannot refine them.
            continue
        table = found.coords.to_dataset().reset_coords()[["contour", "branch", *over]].to_pandas()
        curves: dict[float, list[NDArray[Any]]] = {}
        for (level, _), rows in table.groupby(["contour", "branch"]):
            if len(rows) > 1:
                curves.setdefault(level, []).append(rows[list(over)].to_numpy(float))
        return curves
    return {}


def _worth_refining(part: xr.Dataset, name: str) -> bool:
    """Whether an installed model would move the contours visibly, and is quick enough to ask."""
    model, field = model_of(part), part[name]
    if model is None or min(field.shape) >= _FINE or {*field.dims} & unused(part).keys():
        return False
    corner = parameters(model, part.isel(dict.fromkeys(field.dims, -1)))
    try:
        return model.cost is None or bool(ask(model.cost, model, corner, 1) <= _QUICK_SECONDS)
    except KeyError:  # A coordinate has been dropped.
        return False


def _label_spots(ax: Axes, lines: ContourSet) -> list[tuple[float, float]]:
    """A place on each level: near its middle, but clear of the frame and of the other labels."""
    room = _LABEL_INCHES * ax.figure.dpi
    shares = np.array(sorted(np.linspace(0.05, 0.95, 19), key=lambda share: abs(share - 0.5)))
    spots = np.empty((0, 2))
    for curves in lines.allsegs:
        on_page = [ax.transData.transform(curve) for curve in curves]
        along = [np.cumsum([0, *np.hypot(*np.diff(curve, axis=0).T)]) for curve in on_page]
        way, curve = max(zip(along, on_page, strict=True), key=lambda pair: pair[0][-1])
        tried = np.transpose([np.interp(shares * way[-1], way, each) for each in curve.T])
        to_frame = np.minimum(tried - ax.bbox.min, ax.bbox.max - tried).min(axis=1)
        to_others = np.linalg.norm(tried[:, None] - spots, axis=2).min(axis=1, initial=room)
        spots = np.vstack([spots, tried[np.minimum(to_others, 3 * to_frame).argmax()]])
    return [(x, y) for x, y in ax.transData.inverted().transform(spots)]
