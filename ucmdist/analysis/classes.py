"""Sort the teachers of a grid into classes whose members are within a tolerance of each other."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from ucmdist.analysis.counts import CONDITION, census, labels, partitions
from ucmdist.analysis.grid import choose_output, select
from ucmdist.analysis.partition import FINEST, Scale
from ucmdist.analysis.samples import usable
from ucmdist.analysis.solver import blanked, describes_teacher, is_ucm
from ucmdist.errors import InputError

_REPRESENTATIVE = "_representative"


def classes(
    ds: xr.Dataset,
    by: str | Sequence[str] | None = None,
    tolerance: float | Mapping[str, float] = 0.01,
    *,
    levels: Sequence[int] | None = None,
    absolute: bool = False,
) -> xr.Dataset:
    """A `label` for every teacher (−1 if it lacks a value), and a table along `class_id`.

    Any two members of a class differ by at most `tolerance`, relative to the smaller value unless
    `absolute`, in each output of `by` and at each of `levels`. Without `levels`, each level has
    classes of its own. The table has `size` (grid points), `distinct` (teachers), and the `_min`,
    `_max` and `_representative` of each output and swept parameter.
    """
    ds = usable(ds)
    by = [choose_output(ds, name) for name in ([by] if by is None or isinstance(by, str) else by)]
    if not by or (levels is not None and not np.size(levels)):
        raise InputError("Classes need at least one output, and one level, to go by.")
    scales = _scales(by, tolerance, absolute)
    (ds,) = xr.broadcast(ds[list(scales)])
    if levels is None:
        slices = [ds]
    else:
        ds = select(ds, "level", np.unique(levels).tolist())
        slices = [ds.isel(level=n, drop=True) for n in range(ds.sizes["level"])]
    criteria = {f"{name}@{n}": part[name] for name in scales for n, part in enumerate(slices)}
    grid = xr.Dataset(criteria, attrs=ds.attrs)
    grid[CONDITION] = _condition(grid)

    cuts = partitions(grid, {key: scales[key.rpartition("@")[0]] for key in criteria})
    ranged = [n for n in _swept(grid) if grid[n].dtype.kind in "fi" and not _is_condition(grid, n)]
    ranged = [name for name in ranged if name != "case"]
    table = census(grid, cuts, ranged)
    if not len(table):
        at_levels = "" if levels is None else " at each of those levels"
        raise InputError(f"No finished teacher has a value of {' and '.join(scales)}{at_levels}.")

    keys = np.array([table[f"key_{n}"] for n in range(len(cuts) + 1)])
    label = xr.apply_ufunc(
        partial(labels, list(cuts.values()), keys),
        *(grid[name] for name in [CONDITION, *cuts]),
        dask="parallelized",
        output_dtypes=[np.int32],
    ).transpose(*slices[0][by[0]].dims)
    label.attrs = {"long_name": "class of the teacher; -1 if it has none"}

    found = xr.Dataset({"label": label}, {"class_id": np.arange(len(table))}, ds.attrs)
    found.update({name: ("class_id", table[name].to_numpy()) for name in ("size", "distinct")})
    for name in scales:
        for suffix, column in {"_min": "_min", "_max": "_max", _REPRESENTATIVE: ""}.items():
            values = table[[f"{name}@{n}{column}" for n in range(len(slices))]].to_numpy()
            found[name + suffix] = (
                ("class_id", values[:, 0]) if levels is None else (("class_id", "level"), values)
            )
    found.update(_parameters(label.assign_attrs(ds.attrs), table, ranged))
    if levels is not None:
        found = found.assign_coords(level=ds["level"].variable)
    tolerances = [scale.tolerance for scale in scales.values()]
    return found.assign_attrs(by=list(scales), tolerance=tolerances, absolute=int(absolute))


def representatives(found: xr.Dataset) -> xr.Dataset:
    """The table of `classes`, with each representative's parameters as the coordinates."""
    if "class_id" not in found.dims or "label" not in found:
        raise InputError("Representatives are those of classes: call it on what classes gives.")
    swept = {name + _REPRESENTATIVE: name for name in _swept(found["label"])}
    table = found.drop_dims(found["label"].dims).drop_vars("label", errors="ignore")
    return table.set_coords(list(swept)).rename(swept)


def _scales(
    by: list[str], tolerance: float | Mapping[str, float], absolute: bool
) -> dict[str, Scale]:
    each = tolerance if isinstance(tolerance, Mapping) else dict.fromkeys(by, tolerance)
    if set(each) != set(by):
        raise InputError(f"Give one tolerance, or one for each of {', '.join(by)}.")
    for value in each.values():
        if not (isinstance(value, int | float | np.number) and FINEST <= value < math.inf):
            raise InputError(f"A tolerance is a finite number, at least {FINEST:g}; got {value!r}.")
    return {name: Scale(float(each[name]), absolute) for name in by}


def _swept(grid: xr.Dataset | xr.DataArray) -> list[str]:
    return [str(name) for name, each in grid.coords.items() if each.ndim]


def _is_condition(grid: xr.Dataset, name: str) -> bool:
    return is_ucm(grid) and not describes_teacher(grid, name) and name != "case"


def _condition(grid: xr.Dataset) -> xr.Variable:
    """A number for each combination of level, student and the like: no class spans two."""
    condition = xr.Variable((), 0)
    for name in _swept(grid):
        if _is_condition(grid, name):
            seen, number = np.unique(grid[name].values, return_inverse=True)
            condition = condition * seen.size + xr.Variable(grid[name].dims, number)
    return condition


def _parameters(
    label: xr.DataArray, table: pd.DataFrame, ranged: list[str]
) -> dict[str, xr.Variable]:
    """Each class's representative, and the range of each parameter in it."""
    index = {dim: xr.Variable("class_id", table[f"{dim}_index"].to_numpy()) for dim in label.dims}
    chosen = blanked(
        xr.Dataset(coords=label.coords, attrs=label.attrs)
        .isel(index, missing_dims="ignore")
        .compute()
    )
    described = {name + _REPRESENTATIVE: chosen[name].variable for name in _swept(label)}
    for column in (f"{name}_{end}" for name in ranged for end in ("min", "max")):
        described[column] = xr.Variable("class_id", table[column].to_numpy())
    return described
