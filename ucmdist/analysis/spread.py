"""How equivalent the members of a family really are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.grid import is_error, outputs
from ucmdist.analysis.solver import describes_teacher, parameters, rows_of, solve
from ucmdist.errors import InputError, did_you_mean
from ucmdist.modelling.registry import installed_model
from ucmdist.physics.ucm.parameters import ALPHA_HAT

Floats = NDArray[np.float64]

# Members share α̂_c only to rounding, so at that very load some have dropped and some have not.
_BESIDE_THE_DROP = 1e-7
_LOADS, _ZOOMS, _DROPS = 33, 4, 17


def spread(members: xr.Dataset, by: str | Sequence[str] = ()) -> xr.Dataset:
    """Per family of a result of `family` or `contours`: each output's `_min`, `_max` and `_spread`.

    For `ucm.critical`, `curve_gap` is the largest difference in ε_g between two members at one
    load, and `curve_gap_at` is that load. `by` splits the families further, say by L.
    """
    if "contour" not in members.coords or "vertex" not in members.dims:
        raise InputError("A spread is that of a family: call it on what family or contours gives.")
    listed = [str(name) for name, each in members.coords.items() if each.dims == ("vertex",)]
    by = [by] if isinstance(by, str) else list(by)
    for name in by:
        if name not in listed:
            raise InputError(f"There is no parameter {name!r}. {did_you_mean(name, listed)}")
    varying = {"branch", "case", *np.ravel(members.attrs.get("over", []))}
    shared = [n for n in listed if n in by or not (n in varying or describes_teacher(members, n))]
    shared.sort(key=lambda name: name != "contour")
    table = members.coords.to_dataset()[shared].to_dataframe()
    groups = table.groupby(shared, dropna=False, sort=False).ngroup().to_numpy()
    families = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    rows = [_summary(members.isel(vertex=rows), shared) for rows in families]
    return xr.concat(
        rows, "family", data_vars="all", coords=shared, compat="override", join="exact"
    )


def _summary(members: xr.Dataset, shared: list[str]) -> xr.Dataset:
    summary: dict[str, Any] = {"members": members.sizes["vertex"]}
    for name in outputs(members):
        if not is_error(members, name):
            values = members[name].variable
            low, high = (values.reduce(pick.reduce, "vertex") for pick in (np.fmin, np.fmax))
            summary |= {f"{name}_min": low, f"{name}_max": high, f"{name}_spread": high - low}
    if members.attrs.get("model") == "ucm.critical":
        summary["curve_gap"], summary["curve_gap_at"] = _curve_gap(members)
    coords = {name: members[name].variable[0] for name in shared}
    return xr.Dataset(summary, coords, members.attrs)


def _curve_gap(members: xr.Dataset) -> tuple[float, float]:
    """The widest gap between the learning curves, and its load; NaN if a curve is not known."""
    critical = installed_model("ucm.critical")
    teachers = parameters(critical, members)
    drops = np.unique(solve(critical, teachers)["alpha_hat_c"])
    drops = drops[np.linspace(0, drops.size - 1, _DROPS).astype(int)]
    last = drops[-1] * (1 + _BESIDE_THE_DROP)
    if not np.isfinite(last):
        return np.nan, np.nan
    beside = np.outer(drops, [1 - _BESIDE_THE_DROP, 1 + _BESIDE_THE_DROP]).ravel()
    if drops[-1] < drops[0] * (1 + _BESIDE_THE_DROP / 2):
        beside = beside[:0]
    # Below the drops each curve is its plateau; above them it changes most at first.
    reach = max(ALPHA_HAT.maximum or 0, last) / last
    loads = np.unique([0, *beside, *(last * reach ** np.linspace(0, 1, _LOADS) ** 2)])

    gaps, extremes = _gaps(teachers, loads)
    if np.isnan(gaps).any():
        return np.nan, np.nan
    widest = gaps.argmax()
    load = loads[widest]
    if load >= last:
        envelope = rows_of(teachers, extremes)
        for _ in range(_ZOOMS):
            below, above = loads[np.clip([widest - 1, widest + 1], 0, loads.size - 1)]
            loads = np.unique([load, *np.geomspace(max(below, last), above, 9)])
            widest = _gaps(envelope, loads)[0].argmax()
            load = loads[widest]
    return float(_gaps(teachers, np.array([load]))[0][0]), float(load)


def _gaps(teachers: dict[str, NDArray[Any]], loads: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The range of ε_g at each load, and the members that are highest or lowest at any."""
    gaps, extremes = [], []
    for load in loads:
        eps_g = solve(installed_model("ucm.curve"), teachers | {"alpha_hat": load})["eps_g"]
        gaps.append(np.ptp(eps_g))
        extremes += [eps_g.argmin(), eps_g.argmax()]
    return np.array(gaps), np.unique(extremes)
