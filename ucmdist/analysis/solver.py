"""What the model behind a Dataset can add: new points, and where each parameter applies.

Only built-in models are consulted. A store is data: reading one never runs code that it names.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.errors import InputError
from ucmdist.modelling import Model, compute
from ucmdist.modelling.arguments import applies, blank
from ucmdist.modelling.registry import installed_model, installed_names

ACCURACY = 1e-9
"""The relative error within which a refined point has the value that was asked for."""

_TEACHER = ("L", "zeta", "branching")


def model_of(ds: xr.Dataset) -> Model | None:
    name = ds.attrs.get("model")
    return installed_model(name) if name in installed_names() else None


def solver_for(ds: xr.Dataset, var: str) -> Model | None:
    """The model, if it gives `var` exactly between the grid's points."""
    model = model_of(ds)
    exact = model and var in model.outputs and not model.stochastic and not model.dimensions
    return model if exact else None


def is_ucm(ds: xr.Dataset) -> bool:
    model = model_of(ds)
    return model is not None and model.name.startswith("ucm.")


def describes_teacher(ds: xr.Dataset, name: str) -> bool:
    """Whether a parameter belongs to the teacher, not to the conditions that it is learnt under."""
    model = model_of(ds)
    return model is not None and is_ucm(ds) and (name in _TEACHER or bool(model.family_of(name)))


def parameters(model: Model, points: xr.Dataset) -> dict[str, NDArray[Any]]:
    """The coordinates that are the model's parameters, as `compute` takes them."""
    return {
        str(name): np.array(values.values.tolist()) if values.dtype.kind in "OT" else values.values
        for name, values in points.coords.items()
        if model.parameter(str(name))
    }


def rows_of(columns: dict[str, NDArray[Any]], rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {name: column[rows] if column.ndim else column for name, column in columns.items()}


def solve(model: Model, columns: Mapping[str, Any]) -> dict[str, NDArray[np.float64]]:
    """The outputs at some points; NaN where a point is invalid or its solver fails."""
    for name, parameter in model.parameters.items():
        if parameter.default is None and name not in columns:
            raise InputError(f"{model.name} needs {name}, which the Dataset does not give.")
    return compute(model, columns, catch=False).values


def unused(ds: xr.Dataset) -> dict[str, xr.Variable]:
    """For each parameter that has no effect at some points, the mask of those points."""
    model = model_of(ds)
    if model is None:
        return {}
    dims = list(ds.dims)
    columns = {
        name: xr.Variable(ds[name].dims, column).set_dims(dims).values
        for name, column in parameters(model, ds).items()
    }
    masks = {}
    for name in columns:
        with suppress(KeyError):  # The coordinate that decides has been dropped from the Dataset.
            if (mask := ~applies(model, name, columns)).any():
                masks[name] = xr.Variable(dims if mask.ndim else (), mask).squeeze()
    return masks


def blanked(points: xr.Dataset) -> xr.Dataset:
    """A list of points with NaN, 0 or "" for each parameter that has no effect."""
    return points.assign_coords(
        {
            name: points[name].variable.where(~mask, blank(points[name].dtype))
            for name, mask in unused(points).items()
        }
    )
