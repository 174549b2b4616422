"""How far apart the learning curves of a family of teachers lie."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ucmdist.analysis.solver import parameters, rows_of, solve
from ucmdist.physics.ucm.infinite.models import critical, curve
from ucmdist.physics.ucm.parameters import ALPHA_HAT

Floats = NDArray[np.float64]

# Members share α̂_c only to rounding, so at that very load some have dropped and some have not.
_BESIDE_THE_DROP = 1e-7
_LOADS, _ZOOMS, _DROPS = 33, 4, 17


def curve_gap(members: xr.Dataset) -> dict[str, xr.DataArray]:
    """The largest difference in ε_g between two members at one load, and that load."""
    gap, load = _widest_gap(members)
    return {
        "curve_gap": xr.DataArray(
            gap, attrs={"long_name": "Largest gap between learning curves, in eps_g"}
        ),
        "curve_gap_at": xr.DataArray(load, attrs={"long_name": "The alpha_hat at which it lies"}),
    }


def _widest_gap(members: xr.Dataset) -> tuple[float, float]:
    """The widest gap between the learning curves, and its load; NaN if a curve is not known."""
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
        eps_g = solve(curve, teachers | {"alpha_hat": load})["eps_g"]
        gaps.append(np.ptp(eps_g))
        extremes += [eps_g.argmin(), eps_g.argmax()]
    return np.array(gaps), np.unique(extremes)
