"""One output over two axes, as labelled contours."""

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
from numpy.typing import NDArray

from ucmdist.analysis.declarations import error_of
from ucmdist.analysis.grid import extremes
from ucmdist.analysis.problems import Unreached
from ucmdist.analysis.refinement import refinement_of
from ucmdist.figures import canvas, computed_points, curves, labels
from ucmdist.figures.axes import slice_like
from ucmdist.figures.canvas import Plate
from ucmdist.figures.chart import Chart
from ucmdist.figures.maps import colour_scale, draw_background, explain_background, filled_in
from ucmdist.figures.panel_contours import is_refined_for, vertices_of

_ABOUT_LINES = "A line joins points of one value, and a band is one error of its position."
_ABOUT_DOTS = (
    "A dot is a computed point, and a cross one without a value. "
    "A contour ends where too few points are computed."
)
_CONTOURS = 12
_SLIVER = 0.005
"""No contour is drawn that would cut off less than this share of the map."""
_LABEL_INCHES, _LETTER_INCHES = 0.35, 0.07
_LEAST_ROOM = 0.8
"""The least distance between two labels, as a share of a label's length."""
_PALE = 0.2
_SHADES = 64
_TINTS = ListedColormap(colormaps["YlGnBu"](np.linspace(0.02, 0.62, _SHADES)))
_DOTS_IN_LOGARITHM = 5
"""The dots of a refined store get a logarithmic colour scale if their values span this ratio."""


def contour_plate(
    ds: xr.Dataset, name: str, x: str, y: str, at: Sequence[float] | None = None
) -> Plate:
    """Draw labelled contours of an output, over shades or over the points of a refined store.

    Args:
        ds: A store, or a part of one.
        name: The output.
        x: The axis along the bottom, which must be one of finite numbers.
        y: The axis up the side, which must be one of finite numbers.
        at: The values of the contours. By default those that the store was refined for, or else
            round values.

    Returns:
        The figure with its words.

    Raises:
        InputError: If no finished point has a value, or no panel reaches any value of `at`.
    """
    chart, sides = Chart(ds, [name], x, y), [x, y]
    field = chart.means[name]
    panels = chart.panels(field, height=3.2 if chart.slices(field)[1:] else 2.7)
    refinement, norm = refinement_of(chart.whole), _colour_scale(field.values)
    if refinement:
        norm = colour_scale(np.array(extremes(chart.whole[name])), _DOTS_IN_LOGARITHM)
    scale, drawn, problems = ScalarMappable(norm, "viridis" if refinement else _TINTS), [], []
    for ax, part in panels:
        canvas.lay_out(ax, "x", part, x)
        canvas.lay_out(ax, "y", part, y)
        whole, values = slice_like(chart.whole, part), part[name]
        if refinement:
            chart.legend |= computed_points.draw(ax, whole, name, sides, refinement, scale)
        else:
            values, regions = filled_in(chart, part.transpose(y, x), name)
            _shade(ax, values, regions, norm)
        limits = {"xlim": part[x].values[[0, -1]], "ylim": part[y].values[[0, -1]]}
        ax.set(**limits)
        levels = sorted(set(at or round_levels(values.values)))
        is_own = not at and is_refined_for(whole, name, sides)
        try:
            vertices, columns = vertices_of(whole, name, sides, None if is_own else levels)
        except Unreached as error:
            problems.append(str(error))
            continue
        labelled = _draw_curves(ax, vertices, columns)
        if error_of(vertices, "contour") is not None and np.unique(vertices["contour"]).size == 1:
            # A value with its error is too long a label to lie along the curve.
            own = f"{labels.symbol(field)} = {curves.label(vertices, 0)}"
            ax.set_title(": ".join(filter(None, [ax.get_title(), own])))
        elif labelled:
            drawn.append((ax, *labelled))
        ax.set(**limits)
    if at and len(problems) == len(panels):
        low, high = float(field.min()), float(field.max())
        reach = f"No contour has those values: those drawn range from {low:.3g} to {high:.3g}."
        raise Unreached(problems[0] if refinement else reach)
    bar = chart.figure.colorbar(scale, ax=[ax for ax, _ in panels], label=labels.axis_label(field))
    if isinstance(norm, LogNorm) and not canvas.spans_decades(field.values, 1e3):
        canvas.plain_log_ticks(bar.ax.yaxis)
    background = _ABOUT_DOTS if refinement else explain_background(chart, name)
    words = labels.meaning(ds[name]), _ABOUT_LINES, background
    plate = chart.plate(f"{name}_contours", f"Contours of {name}", *words)
    canvas.fix_layout(plate.figure)  # A label's slant and gap depend on the panel's final size.
    for ax, lines, texts in drawn:
        if spots := _label_spots(ax, lines, max(map(len, texts.values()))):
            ax.clabel(lines, fmt=texts, fontsize=9, inline_spacing=3, manual=spots)
            for label in lines.labelTexts:  # The label of a curve in a corner may reach the frame.
                label.set(clip_on=False, in_layout=False)
                if refinement:  # A white box hides the band and the dots behind the label.
                    label.set_bbox({"color": "white", "pad": 0.5})
    canvas.finish(plate.figure)
    return plate


def _draw_curves(
    ax: Axes, vertices: xr.Dataset, over: list[str]
) -> tuple[ContourSet, dict[float, str]] | None:
    """Draw contours with their bands and jumps.

    Returns:
        The lines that can take a label, and the label of each value. None if there is no such line.
    """
    curves.draw_bands(ax, vertices, over, "black")
    curves.draw_jumps(ax, vertices, over)
    points, polylines, texts = curves.table(vertices, over), defaultdict(list), {}
    for rows in curves.pieces(vertices, jumps=False):
        if rows.size > 1:
            value = vertices["contour"].values[rows[0]]
            polylines[value].append(points[rows])
            texts[value] = curves.label(vertices, rows[0])
    if not polylines:
        return None
    levels = sorted(polylines)
    return ContourSet(
        ax, levels, [polylines[each] for each in levels], colors="k", linewidths=0.8
    ), texts


def _colour_scale(values: NDArray[np.float64]) -> Normalize:
    """Choose a logarithmic scale if a linear one would give most of the map its palest shades."""
    is_skewed = np.nanmedian(values) < _PALE * np.nanmax(values)
    return colour_scale(values, 10 if is_skewed else np.inf)


def round_levels(values: NDArray[np.float64]) -> list[float]:
    """Choose round values for contours.

    They are evenly spaced, unless most of the map would then lie between two of them. In that case
    they follow the quantiles of the values.
    """
    ordered = np.sort(values[np.isfinite(values)])

    def share_below(level: float) -> float:
        return float(np.searchsorted(ordered, level) / ordered.size)

    def widest_band(levels: list[float]) -> float:
        return float(np.diff([0, *sorted(map(share_below, levels)), 1]).max())

    ticks = canvas.round_values(ordered[0], ordered[-1], _CONTOURS)
    even = [level for level in ticks if _SLIVER < share_below(level) < 1 - _SLIVER]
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


def _shade(ax: Axes, field: xr.DataArray, regions: xr.DataArray, norm: Normalize) -> None:
    """Fill a panel with pale shades of the values, which are indexed [y, x]."""
    y, x = (field[dim].values for dim in field.dims)
    shares = norm(np.ma.masked_invalid(field.values)).clip(0, 1)
    steps = np.linspace(-1e-9, 1 + 1e-9, _SHADES + 1)
    shades = ax.contourf(x, y, shares, steps, cmap=_TINTS, corner_mask=False)
    shades.set_rasterized(True)
    draw_background(ax, regions, x, y)


def _label_spots(ax: Axes, lines: ContourSet, letters: int) -> list[tuple[float, float]]:
    """Find a place for each contour's label: near its middle, clear of the frame and of others.

    A contour that has no room for a label of so many `letters` gets none.
    """
    room = max(_LABEL_INCHES, _LETTER_INCHES * (letters + 1)) * ax.figure.dpi
    shares = np.array(sorted(np.linspace(0.05, 0.95, 19), key=lambda share: abs(share - 0.5)))
    named = [line.get_xydata() for line in ax.lines if line.get_gid() == computed_points.NAMED]
    spots = ax.transData.transform(np.vstack([np.empty((0, 2)), *named]))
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
    return [(x, y) for x, y in ax.transData.inverted().transform(spots[len(named) :])]
