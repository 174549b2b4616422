"""Where a simulated student is too small, or too near a transition, for the theory to vouch for it.

A run counts as equilibrated only on the branch that is stable as N → ∞. Near a transition many
instances favour the other branch, and a planted chain may never find that out. The mean over the
runs that count would then repeat the theory, jump and all, however few runs are left out.
"""

import math
from functools import lru_cache

import numpy as np
import xarray as xr

from ucmdist.analysis.declarations import layout
from ucmdist.analysis.solver import parameters
from ucmdist.errors import InputError
from ucmdist.modelling import Invalid
from ucmdist.modelling.arguments import ask
from ucmdist.physics.ucm.finite.branch import Unresolved
from ucmdist.physics.ucm.finite.phases import entropy_drop, phases
from ucmdist.physics.ucm.finite.sampling import Sampling
from ucmdist.physics.ucm.gibbs.models import gibbs
from ucmdist.physics.ucm.gibbs.resources import pose
from ucmdist.physics.ucm.tree import Teacher

SAFE_LEAD = 1.5
"""In standard deviations over the instances. Fewer than a tenth then favour the other branch."""
_DRAWS = (1024, 4096)
_REASON = "at this N the load is too near a transition for the theory to vouch for the runs"
_DECIDING = ("L", "branching", "zeta", "level", "alpha_hat", "N")


def doubts(ds: xr.Dataset) -> dict[str, xr.DataArray]:
    """The points of a sweep of `ucm.gibbs` at which the branches coexist."""

    def decides(name: str) -> bool:
        return gibbs.roles.parameter_of(name) in _DECIDING

    if dropped := [n for n in layout(ds, "coordinates") if decides(n) and n not in ds.coords]:
        raise InputError(
            f"Without the coordinate {dropped[0]}, it is not known whether these runs lie near a "
            "transition. Keep it, or take the mean before dropping it."
        )
    given = {name: each for name, each in parameters(gibbs, ds).items() if decides(name)}
    defaults = {
        n: np.array(p.default) for n, p in gibbs.parameters.items() if p.default is not None
    }
    if not {*map(gibbs.roles.parameter_of, given), *defaults} >= {*_DECIDING}:
        return {}
    grids = xr.broadcast(*(xr.DataArray(each, dims=ds[n].dims) for n, each in given.items()))
    columns = defaults | {n: grid.values.ravel() for n, grid in zip(given, grids, strict=True)}
    leads = ask(lead, gibbs, columns, grids[0].size).reshape(grids[0].shape)
    return {_REASON: grids[0].copy(data=leads < SAFE_LEAD)}


def lead(branching: list[int], zeta: list[float], level: int, alpha_hat: float, N: int) -> float:
    """How far the stable branch leads its nearest rival in ln Z, in standard deviations.

    At a transition the two have equal weight. Each further example adds a log-likelihood ratio
    whose mean is the drop ΔS in the entropy of a label, and whose variance is about 2 ΔS.
    """
    try:
        teacher, examples = pose(branching, zeta, level, alpha_hat, N)
    except Invalid:
        return math.inf
    transitions = _transitions(teacher)
    if transitions is None:
        return 0.0
    passed = sum(load * N <= examples for load, _ in transitions)
    leads = (
        abs(examples - load * N) * math.sqrt(drop / (2 * max(examples, 1)))
        for load, drop in transitions[max(passed - 1, 0) :]
    )
    return min(leads, default=math.inf)


@lru_cache(maxsize=4096)
def _transitions(teacher: Teacher) -> list[tuple[float, float]] | None:
    """The load α and the drop ΔS of each transition, in order; None if noise hides them."""
    if teacher.width == 1:
        return []
    for sampling in (Sampling(0, draws) for draws in _DRAWS):
        try:
            found = []
            for each in phases(teacher, sampling).transitions:
                load = each.load.mean()
                start, end = (b.at_load(load).odds.mean(0) for b in (each.before, each.after))
                found.append((load, max(entropy_drop(teacher, start, end, sampling).mean(), 0)))
        except Unresolved:
            continue
        return found
    return None
