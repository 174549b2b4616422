"""Datasets of a store's shape, made without the engine."""

import numpy as np
import xarray as xr

import ucmdist.accessor  # noqa: F401
from ucmdist.modelling import compute
from ucmdist.modelling.registry import installed_model


def swept(name="ucm.critical", **given):
    """A built-in model on a grid: a list is an axis, and a scalar is fixed."""
    model = installed_model(name)
    defaults = {p.name: p.default for p in model.parameters.values() if p.default is not None}
    coords = {
        key: np.asarray(values, model.parameter(key).kind)
        for key, values in (defaults | given).items()
    }
    dims = [key for key in given if coords[key].ndim]
    mesh = np.meshgrid(*(coords[dim] for dim in dims), indexing="ij")
    results = compute(model, coords | {d: m.ravel() for d, m in zip(dims, mesh, strict=True)})
    columns = {**results.values, "status": results.status}
    variables = {key: (dims, column.reshape(mesh[0].shape)) for key, column in columns.items()}
    return xr.Dataset(variables, coords, {"model": name})


def tabulated(function, **axes):
    """A user's model with the one output `z`, done everywhere."""
    z = function(*np.meshgrid(*axes.values(), indexing="ij"))
    variables = {"z": (list(axes), z), "status": (list(axes), np.ones(z.shape, np.int8))}
    return xr.Dataset(variables, axes, {"model": "mine.py:function"})


def solved(points, name="ucm.critical", **overrides):
    """The model's outputs at a list of points, computed afresh."""
    model = installed_model(name)
    columns = {
        key: each.values.tolist() for key, each in points.coords.items() if model.parameter(key)
    }
    return compute(model, columns | overrides).values
