"""One output over two axes, as a heat map."""

from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import LogNorm, Normalize
from numpy.typing import NDArray
from scipy.interpolate import griddata
from scipy.spatial import QhullError

from ucmdist.analysis.declarations import error_of
from ucmdist.analysis.gaps import bridged
from ucmdist.analysis.grid import interpolation_scale, uncomputed
from ucmdist.figures import canvas, labels
from ucmdist.figures.canvas import Sheet
from ucmdist.figures.lines import Entries, Overlay, legend
from ucmdist.figures.view import View, is_continuous

_FEW = 6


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
    return filled(part, name, over, "nearest")


def filled(part: xr.Dataset, name: str, over: list[str], method: str) -> xr.DataArray:
    """Wherever grid lines bridge a gap, a value from the computed points all around it.

    The lines alone would leave streaks where the points are sparse.
    """
    gaps = uncomputed(part).broadcast_like(part[name])
    field = bridged(part[name], gaps, over, nearest=method == "nearest")
    wanted, known = (gaps & field.notnull()).values, ~gaps.values
    if len(over) < 2 or not wanted.any():
        return field
    scales = (interpolation_scale(field[dim].values) for dim in field.dims)
    places = np.stack(np.meshgrid(*(s / (np.ptp(s) or 1) for s in scales), indexing="ij"), axis=-1)
    with suppress(QhullError):  # The computed points lie on one line.
        values = griddata(places[known], field.values[known], places[wanted], method)
        field.values[wanted] = np.where(np.isnan(values), field.values[wanted], values)
    return field


def heat_map(view: View, name: str, overlay: Overlay | None = None) -> Sheet:
    """All panels share a colour scale. The standard error, if there is one, has maps of its own."""
    means, error = view.means, error_of(view.means, name)
    panels = view.panels(means[name])
    shown = [name, *([str(error.name)] if error is not None and error.notnull().any() else [])]
    columns = max(len(panels), 2) if len(shown) > 1 else 0
    figure, axes = canvas.sheet(len(panels) * len(shown), columns)
    entries: Entries = {}
    for row, each in enumerate(shown):
        own = axes[row * len(panels) : (row + 1) * len(panels)]
        norm = colour_scale(means[each].values, 1e3)
        for ax, (title, index) in zip(own, panels, strict=True):
            colours = "magma" if row else "viridis"
            mesh = cells(ax, view, means.isel(index), each, norm=norm, cmap=colours)
            entries |= overlay(ax, means.isel(index), each) if overlay else {}
            ax.set_title(title)
        of_error = f"standard error of {labels.symbol(means[name])}"
        figure.colorbar(mesh, ax=own, label=of_error if row else labels.axis_label(means[name]))
    legend(figure, view, entries)
    return canvas.finish_view(figure, view)


def colour_scale(values: NDArray[np.float64], ratio: float) -> Normalize:
    """For all the panels of one quantity. It is logarithmic if the values span that ratio."""
    scale = LogNorm if canvas.spans_decades(values, ratio) else Normalize
    return scale(np.nanmin(values), np.nanmax(values))
