"""The transitions of committee machines: the paper's Figs. 2 and 3, and the effect of width."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ucmdist.analysis.grid import real_axes
from ucmdist.figures import generic, labels, predictions
from ucmdist.figures.canvas import Plate
from ucmdist.figures.lines import Entries, by_hue, lines
from ucmdist.figures.view import View, look
from ucmdist.modelling.registry import installed_model

_LOADS, _ERRORS = ("alpha_hat_c", "alpha_hat_s"), ("eps_c", "eps_plateau")


def _overlap_axes(ds: xr.Dataset) -> list[str]:
    zetas = [dim for dim in real_axes(ds["alpha_hat_c"]) if dim.partition("_")[0] == "zeta"]
    return sorted(zetas, key=lambda dim: (-ds.sizes[dim], len(dim), dim))


def iso_contours(ds: xr.Dataset) -> Plate | None:
    if "alpha_hat_c" not in ds or len(zetas := _overlap_axes(ds)) < 2 or ds.sizes[zetas[1]] < 3:
        return None
    x, y = sorted(zetas[:2], key=lambda dim: (len(dim), dim))
    plate = generic.contour_plate(ds, "alpha_hat_c", x, y)
    return replace(plate, name="iso_contours", title="Teachers that share a critical load")


def width_axis(ds: xr.Dataset) -> str | None:
    widths = [str(dim) for dim in ds.dims if re.fullmatch(r"branching|K_\d+", str(dim))]
    return max((dim for dim in widths if ds.sizes[dim] > 1), key=ds.sizes.__getitem__, default=None)


def critical_parameters(ds: xr.Dataset) -> Plate | None:
    if not {*_LOADS, *_ERRORS} <= ds.keys():
        return None
    finite = ds.attrs["model"] == "ucm.finite_critical"
    x, hue = generic.roles(ds, "alpha_hat_c", width_axis(ds) or next(iter(_overlap_axes(ds)), None))
    view = look(ds, [*_LOADS, *_ERRORS], x, hue=hue, most_panels=4)
    overlay = partial(infinite_width, "ucm.critical", view) if finite and x else None
    words = generic.caption(
        view,
        "Left: the load at which the specialised state becomes stable, and the lower one at which "
        "it appears. Right: the generalisation error just after the transition, and before it.",
    )
    figure = lines(view, _LOADS, _ERRORS, overlay=overlay)
    return Plate("critical_parameters", "Critical parameters", words, figure)


def infinite_width(model: str, view: View, ax: Axes, part: xr.Dataset, name: str) -> Entries:
    """The limit of an output, once for all the lines if they differ only in their width."""
    assert view.x
    style = {"color": "black", "linestyle": ":", "linewidth": 1.2}
    shared = not view.hue or not any(
        map(installed_model(model).parameter, labels.columns(part, view.hue))
    )
    entries: Entries = {}
    for line, colour in by_hue(view, part)[: 1 if shared else None]:
        points = predictions.smooth(ax, line, view.x)
        if (limit := predictions.predict(model, points)) and np.isfinite(limit[name]).any():
            own = style | ({} if shared else {"color": colour})
            predictions.trace(ax, points, view.x, limit[name], **own)
            entries = {f"{labels.symbol(part[name])} at infinite width": style}
    return entries


FIGURES = [iso_contours, critical_parameters]
