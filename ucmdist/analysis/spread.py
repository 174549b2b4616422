"""How equivalent the members of a family really are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ucmdist.analysis.declarations import ResultNames, extension, layout, measured_outputs
from ucmdist.errors import InputError, did_you_mean


def spread(members: xr.Dataset, by: str | Sequence[str] = ()) -> xr.Dataset:
    """See `Analysis.spread`."""
    if "contour" not in members.coords or "vertex" not in members.dims:
        raise InputError("A spread is that of a family: call it on what family or contours gives.")
    listed = [str(name) for name, each in members.coords.items() if each.dims == ("vertex",)]
    by = [by] if isinstance(by, str) else list(by)
    for name in by:
        if name not in listed:
            raise InputError(f"There is no parameter {name!r}. {did_you_mean(name, listed)}")
    names, labels = ResultNames(members), layout(members, "labels")
    varying = {"branch", "case", *np.ravel(members.attrs.get("over", []))}
    varying |= {*labels, *(f"model_{name}" for name in labels)} - {"contour"}
    shared = [n for n in listed if n in by or not (n in varying or names.roles.is_member(n))]
    shared.sort(key=lambda name: name != "contour")
    table = members.coords.to_dataset()[shared].to_dataframe()
    groups = table.groupby(shared, dropna=False, sort=False).ngroup().to_numpy()
    families = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    rows = [_summary(members.isel(vertex=rows), shared, names) for rows in families]
    found = xr.concat(
        rows, names("family"), data_vars="all", coords=shared, compat="override", join="exact"
    )
    return found.assign_attrs(names.attrs())


def _summary(members: xr.Dataset, shared: list[str], names: ResultNames) -> xr.Dataset:
    summary: dict[str, Any] = {"members": members.sizes["vertex"]}
    for name in measured_outputs(members):
        values = members[name].variable
        low, high = (values.reduce(pick.reduce, "vertex") for pick in (np.fmin, np.fmax))
        summary |= {f"{name}_min": low, f"{name}_max": high, f"{name}_spread": high - low}
    if further := extension(members, "spreads"):
        summary |= further(members)
    coords = {name: members[name].variable[0] for name in shared}
    return xr.Dataset({names(key): each for key, each in summary.items()}, coords, members.attrs)
