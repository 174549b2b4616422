"""One output over two axes, as labelled contours."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.contour import ContourSet
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from ucmdist.analysis.contours import AnalysisWarning, Unreached, contours
from ucmdist.analysis.declarations import count_of, error_of, model_of
from ucmdist.analysis.solver import parameters, unused
from ucmdist.errors import InputError
from ucmdist.figures import canvas, curves, labels
from ucmdist.figures.canvas import Sheet
from ucmdist.figures.maps import colour_scale, filled
from ucmdist.figures.view import View
from ucmdist.modelling.arguments import ask
from ucmdist.modelling.roles import Roles
from ucmdist.sweep.refinement.pilots import PILOTS

_CONTOURS = 12
_SLIVER = 0.005
"""A share of the map too small for a labelled line around it."""
_LABEL_INCHES, _LETTER_INCHES = 0.35, 0.07
_LEAST_ROOM = 0.8
_PALE = 0.2
_SHADES = 64
_TINTS = ListedColormap(colormaps["YlGnBu"](np.linspace(0.02, 0.62, _SHADES)))
_FINE = 100
"""Points per side from which the solver would not move a contour visibly."""
_QUICK_SECONDS = 0.01
"""The most that a point may cost if a figure is to refine its contours."""


def contour_map(view: View, name: str, at: Sequence[float] | None = None) -> Sheet:
    """Panels share a colour scale. Each has contours at round values, unless they are given."""
    assert view.x and view.y
    panels = view.panels(view.means[name])
    figure, axes = canvas.sheet(len(panels), height=3.2 if panels[1:] else 2.7)
    norm, drawn, reached = _colour_scale(view.means[name].values), [], False
    for ax, (title, index) in zip(axes, panels, strict=True):
        part = view.means.isel(index).transpose(view.y, view.x)
        values = filled(part, name, [view.x, view.y], "linear").values
        levels = sorted(set(at or round_levels(values)))
        _shade(ax, part[name].copy(data=values), norm)
        limits = {"xlim": part[view.x].values[[0, -1]], "ylim": part[view.y].values[[0, -1]]}
        ax.set(title=title, **limits)
        if (vertices := _vertices(part, name, levels)) is None:
            continue
        reached, over = True, vertices.attrs["over"]
        curves.draw_bands(ax, vertices, over, "black")
        curves.draw_jumps(ax, vertices, over)
        points, polylines = curves.table(vertices, over), defaultdict(list)
        for rows in curves.pieces(vertices, jumps=False):
            if rows.size > 1:
                polylines[vertices["contour"].values[rows[0]]].append(points[rows])
        if polylines:
            lines = ContourSet(ax, [*polylines], [*polylines.values()], colors="k", linewidths=0.8)
            drawn.append((ax, lines))
        ax.set(**limits)
    if at and not reached:
        low, high = float(view.means[name].min()), float(view.means[name].max())
        raise Unreached(
            f"No contour has those values: those drawn range from {low:.6g} to {high:.6g}."
        )
    figure.colorbar(
        ScalarMappable(norm, _TINTS), ax=axes, label=labels.axis_label(view.means[name])
    )
    if isinstance(norm, LogNorm) and not canvas.spans_decades(view.means[name].values, 1e3):
        figure.axes[-1].yaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)),
            major_formatter="{x:g}",
            minor_formatter=NullFormatter(),
        )
    canvas.legend(figure, [], [])
    canvas.finish_view(figure, view)
    canvas.settle(figure)  # A label's slant and gap depend on the panel's final size.
    for ax, lines in drawn:
        if spots := _label_spots(ax, lines):
            ax.clabel(lines, fmt="%.6g", fontsize=9, inline_spacing=3, manual=spots)
            for label in lines.labelTexts:  # That of a curve in a corner may reach the frame.
                label.set(clip_on=False, in_layout=False)
    return canvas.finish(figure)


def _colour_scale(values: NDArray[np.float64]) -> Normalize:
    """Logarithmic if a linear one would give most of the map its palest shades."""
    is_skewed = np.nanmedian(values) < _PALE * np.nanmax(values)
    return colour_scale(values, 10 if is_skewed else np.inf)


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


def _shade(ax: Axes, field: xr.DataArray, norm: Normalize) -> None:
    y, x = map(str, field.dims)
    part = field.coords.to_dataset()
    canvas.lay_out(ax, "x", part, x)
    canvas.lay_out(ax, "y", part, y)
    ax.set_facecolor("#dddddd")
    shares = norm(np.ma.masked_invalid(field.values))
    steps = np.linspace(-1e-9, 1 + 1e-9, _SHADES + 1)
    shades = ax.contourf(part[x], part[y], shares, steps, cmap=_TINTS, corner_mask=False)
    shades.set_rasterized(True)


def _vertices(part: xr.Dataset, name: str, levels: list[float]) -> xr.Dataset | None:
    """Those of the contours, jumps included; None if there are none."""
    y, x = map(str, part[name].dims)
    given = {"value": part[name], "value_error": error_of(part, name), "status": part.get("status")}
    given["value_count"] = count_of(part, name)
    present = {key: each for key, each in given.items() if each is not None}
    # Without its model and its names, any field can be contoured.
    bare = xr.Dataset(
        {
            key: (("y", "x"), each.broadcast_like(part[name]).values)
            for key, each in present.items()
        },
        {"x": part[x].values, "y": part[y].values},
        {key: part.attrs[key] for key in part.attrs.keys() & {PILOTS, "model_draws"}}
        | Roles(counts=["value_count"]).attrs,
    )
    own = part[[each.name for each in present.values()]]
    attempts = [(own, name, (x, y))] * _worth_refining(part, name) + [(bare, "value", ("x", "y"))]
    for ds, var, over in attempts:
        try:
            with warnings.catch_warnings(action="ignore", category=AnalysisWarning):
                return contours(ds, levels, var, over, jumps=True)
        except Unreached:
            break
        except InputError:  # The model does not give these values, so it cannot refine them.
            continue
    return None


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
    """A place on each level that has one: near its middle, clear of the frame and other labels."""
    letters = max(len(f"{level:.6g}") for level in lines.levels)
    room = max(_LABEL_INCHES, _LETTER_INCHES * (letters + 1)) * ax.figure.dpi
    shares = np.array(sorted(np.linspace(0.05, 0.95, 19), key=lambda share: abs(share - 0.5)))
    spots = np.empty((0, 2))
    for polylines in lines.allsegs:
        on_page = [ax.transData.transform(curve) for curve in polylines]
        along = [np.cumsum([0, *np.hypot(*np.diff(curve, axis=0).T)]) for curve in on_page]
        way, curve = max(zip(along, on_page, strict=True), key=lambda pair: pair[0][-1])
        tried = np.transpose([np.interp(shares * way[-1], way, each) for each in curve.T])
        to_frame = np.minimum(tried - ax.bbox.min, ax.bbox.max - tried).min(axis=1)
        to_others = np.linalg.norm(tried[:, None] - spots, axis=2).min(axis=1, initial=room)
        clear = np.where(to_others >= _LEAST_ROOM * room, np.minimum(to_others, 3 * to_frame), -1)
        if clear.max() > 0:
            spots = np.vstack([spots, tried[clear.argmax()]])
    return [(x, y) for x, y in ax.transData.inverted().transform(spots)]
