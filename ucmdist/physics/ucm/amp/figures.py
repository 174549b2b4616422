"""Message passing beside the finite-width theory."""

from dataclasses import replace

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ucmdist.figures import canvas, generic, labels, lines, predictions
from ucmdist.figures.canvas import Plate
from ucmdist.figures.view import axes_of, first_of, look
from ucmdist.modelling.arguments import ask
from ucmdist.modelling.registry import installed_model
from ucmdist.physics.ucm.critical_figures import iso_contours
from ucmdist.physics.ucm.curve_figures import overlaps, simulated_curves

_THEORY = "ucm.finite_critical"
_SECONDS = 3.0
"""The most that the theory may be expected to take for one teacher."""
DOTS: lines.Style = {"linestyle": "none", "marker": "o", "markersize": 4}
_LIMIT: lines.Style = {"linestyle": "--", "linewidth": 1.0}


def learning_curves(ds: xr.Dataset) -> Plate | None:
    plate = simulated_curves(ds.assign_coords(student="matched"))
    return plate and replace(plate, title="Message passing and theory")


def bayes_error(ds: xr.Dataset) -> Plate | None:
    if "eps_bayes" not in ds:
        return None
    return generic.line_plate(ds, "eps_bayes", first_of(["alpha_hat"], axes_of(ds["eps_bayes"])))


def draw_against_size(ax: Axes, line: xr.Dataset, colour: str) -> lines.Entries:
    """The means of α̂_c along N against 1/N, and the theory's value if that is quick to get."""
    lines.series(ax, 1 / line["N"].values, line, "alpha_hat_c", color=colour, **DOTS)
    ax.set(xlabel="$1/N$", ylabel=labels.axis_label(line["alpha_hat_c"]))
    model, teacher = installed_model(_THEORY), line.isel(N=0)
    point = predictions.points_of(model, teacher)
    if not point or not model.cost or ask(model.cost, model, point, 1).sum() > _SECONDS:
        return {}
    limit = predictions.predict(_THEORY, teacher)
    if not limit or np.isnan(value := limit["alpha_hat_c"].item()):
        return {}
    error = limit["alpha_hat_c_error"].item()
    ax.axhline(value, color=colour, zorder=1, **_LIMIT)
    ax.axhspan(value - error, value + error, color=colour, alpha=0.15, linewidth=0)
    return {"finite-width theory": _LIMIT | {"color": canvas.GREY}}


def critical_against_size(ds: xr.Dataset) -> Plate | None:
    if "alpha_hat_c" not in ds or "N" not in axes_of(ds["alpha_hat_c"]):
        return None
    view = look(ds, ["alpha_hat_c"], "N", hue=generic.roles(ds, "alpha_hat_c", "N")[1])
    panels = view.panels(view.means["alpha_hat_c"])
    figure, axes = canvas.sheet(len(panels))
    entries: lines.Entries = {}
    for ax, (title, index) in zip(axes, panels, strict=True):
        for line, colour in lines.by_hue(view, view.means.isel(index)):
            entries |= draw_against_size(ax, line, colour)
        ax.set_title(title)
        ax.set_xlim(left=0)
    lines.legend(figure, view, entries, **DOTS)
    canvas.finish_view(figure, view)
    words = generic.caption(view, "Points: message passing. Dashed: the theory for N → ∞.")
    return Plate("critical_against_size", "The critical load against size", words, figure)


STATE = [learning_curves, bayes_error, overlaps("r")]
CRITICAL = [iso_contours, critical_against_size]
