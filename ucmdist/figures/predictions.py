"""What a theory model predicts for the points of another model's sweep."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import NDArray

from ucmdist.analysis.declarations import layout
from ucmdist.analysis.solver import parameters
from ucmdist.figures import canvas
from ucmdist.figures.lines import cut_at_jumps
from ucmdist.figures.view import is_continuous
from ucmdist.modelling import Model, compute
from ucmdist.modelling.registry import installed_model

Prediction = dict[str, NDArray[np.float64]]

_SMOOTH = 240


def points_of(model: Model, line: xr.Dataset) -> dict[str, Any] | None:
    """The coordinates as the model's parameters.

    None if one has been dropped from the Dataset, since its default would be a wrong guess.
    """
    swept = layout(line, "coordinates")
    given = parameters(model, line)
    if any(model.parameter(name) and name not in given for name in swept):
        return None
    for name, each in model.parameters.items():
        if each.default is not None:
            given.setdefault(name, np.array(each.default))
        elif name not in given and not (each.family and each.member(1).name in given):
            return None
    return given


def predict(name: str, line: xr.Dataset) -> Prediction | None:
    """The outputs of an installed model at the points of `line`, which has at most one axis."""
    model = installed_model(name)
    points = points_of(model, line)
    return None if points is None else compute(model, points).values


def trace(ax: Axes, line: xr.Dataset, dim: str, values: NDArray[Any], **style: Any) -> None:
    """Draw a prediction along `dim`. Where that has only names, each gets a short stroke."""
    x = canvas.positions(line, dim)
    y = np.broadcast_to(values, x.shape)
    if not is_continuous(line[dim]):
        x = (x[:, None] + [-0.35, 0.35, np.nan]).ravel()
        y = np.repeat(y, 3)
    elif line[dim].dtype.kind == "f":
        after = cut_at_jumps(ax, x, y, None, style.get("color"))
        x, y = (np.insert(each, after, np.nan) for each in (x, y))
    ax.plot(x, y, **{"zorder": 1.5, **style})


def smooth(ax: Axes, line: xr.Dataset, dim: str) -> xr.Dataset:
    """The coordinates of a line, with many more points along `dim` if it takes real numbers."""
    coordinates = line.coords.to_dataset().assign_attrs(line.attrs)
    if not is_continuous(line[dim]) or line[dim].dtype.kind != "f":
        return coordinates
    start, stop = canvas.positions(line, dim)[[0, -1]]
    spaced = np.geomspace if ax.get_xscale() == "log" else np.linspace
    between = spaced(start, stop, _SMOOTH)
    return coordinates.drop_dims(dim).assign_coords({dim: between})
