"""The time that a point is expected to take, on average over the instances.

The theory is too slow to consult for every teacher of a grid before a run, so the transitions come
from a fit to it. No result depends on this module. See benchmarks/models/gibbs_cost.py.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress

from ucmdist import Invalid
from ucmdist.physics.simd import HAS_AVX512
from ucmdist.physics.ucm.gibbs.resources import Problem
from ucmdist.physics.ucm.gibbs.schedule import SHORTEST_STRETCH, stages
from ucmdist.physics.ucm.gibbs.theory import SAFE_LEAD
from ucmdist.physics.ucm.gibbs.walker import snapshots_per_half
from ucmdist.physics.ucm.instances.drawing import pose
from ucmdist.physics.ucm.tree import Teacher

SLOWDOWN = 1 if HAS_AVX512 else 3
"""How many times slower this CPU is than the one that nominal seconds refer to."""
_KEPT_BY_SIGNS = 2 / math.pi
"""The share of a small correlation of fields that their signs keep."""
_INFORMATION = 0.6
"""α_c ΔS at a transition, per dimension of the eigenspace that is learned."""
_FEWEST_SWEEPS = 4 * SHORTEST_STRETCH
"""The sweeps of an easy point: three stretches, and now and then a doubling."""
_SWEEPS_BY_WEIGHTS = 8e4
"""Small students fluctuate more: plain chains need a further number of sweeps, this over NK."""
_BARRIER = 0.048
"""What each weight that a transition learns adds to the logarithm of the sweeps of ladders."""
_FORGETTING_SWEEPS, _FORGETTING_GROWTH = 5, 14
"""Plain chains on a plateau need a further a exp(b α / α_c) sweeps."""
_ANNEALING = 6
"""How many times longer annealed chains take than planted ones."""
_EVEN_LEAD = SAFE_LEAD + 1
"""The estimated lead at which half of the instances need ladders.

The estimate is rough, and plain chains can fail even where the theory vouches for them.
"""
_LARGEST_EXPONENT = 50


@lru_cache(maxsize=4096)
def rough_transitions(teacher: Teacher) -> list[tuple[float, int]]:
    """The load α of each transition, to about 20%, and the dimensions that are learned there.

    The numbers are a fit to `ucm.finite_critical` for 26 teachers with L ≤ 3 and K_j ≤ 9. At L = 1
    and ζ = 0 it gives α̂_c = 7.68 K / (K + 3), which has the right limit.
    """
    voting = [children > 1 for children in teacher.branching]
    teacher = Teacher(compress(teacher.branching, voting), compress(teacher.zeta, voting))
    # The variance that the eigenspaces up to each level give to the output's field.
    variances: list[float] = []
    below = 0.0
    for level, eigenvalue in enumerate(teacher.eigenvalues.tolist()):
        variances.append(sum(variances[-1:]) + _KEPT_BY_SIGNS**level * (eigenvalue - below))
        below = eigenvalue
    found: list[tuple[float, int]] = []
    for level, children in enumerate(teacher.branching):
        own = _KEPT_BY_SIGNS**level * float(teacher.eigenvalues[level])
        load = 7.68 * children / (children + 3) * teacher.width / teacher.block_sizes[level]
        load *= (variances[-1] / variances[level]) ** 0.43
        load *= (variances[level] / own) ** 2.7
        load *= 1.09 ** (teacher.depth - 1 - level)
        if not found or load < found[-1][0]:  # Else it is learned along with the finer level.
            found.append((load, int(teacher.multiplicities[level])))
    return found


def _leads(problem: Problem) -> list[tuple[float, int]]:
    """Estimate the lead of `theory` at each transition, with the weights that are learned there."""
    inputs, load = problem.inputs, max(problem.examples, 1) / problem.inputs
    return [
        (
            abs(math.log(load / critical)) * math.sqrt(_INFORMATION * size * inputs / 2),
            size * inputs,
        )
        for critical, size in rough_transitions(problem.teacher)
    ]


def _sweeps_needed(problem: Problem, start: str) -> float:
    if start == "tempered":
        barriers = (_BARRIER * size * math.exp(-(lead**2) / 4) for lead, size in _leads(problem))
        return _FEWEST_SWEEPS * math.exp(min(max(barriers, default=0), _LARGEST_EXPONENT))
    load = problem.examples / problem.inputs
    shares = [load / critical for critical, _ in rough_transitions(problem.teacher)]
    nearest = max((share for share in shares if share < 1), default=0)
    sweeps = _FEWEST_SWEEPS + _FORGETTING_SWEEPS * math.exp(_FORGETTING_GROWTH * nearest)
    sweeps += _SWEEPS_BY_WEIGHTS / (problem.teacher.width * problem.inputs)
    return sweeps * (_ANNEALING if start == "annealed" else 1)


def cost(
    branching: Sequence[int],
    zeta: Sequence[float],
    level: int,
    alpha_hat: float,
    N: int,
    student: str,
    start: str,
    sweeps: int,
    budget: float,
) -> float:
    """The expected seconds of a point of `ucm.gibbs`."""
    try:
        teacher, examples = pose(branching, zeta, level, alpha_hat, N)
    except Invalid:
        return 1e-4
    return _seconds(Problem(teacher, N, examples, student), start, sweeps, budget)


@lru_cache(maxsize=4096)
def _seconds(problem: Problem, start: str, sweeps: int, budget: float) -> float:
    lead = min((lead for lead, _ in _leads(problem)), default=math.inf)
    plain = (1 + math.tanh(lead - _EVEN_LEAD)) / 2
    return sum(
        share * _stages_seconds(problem, start, sweeps, budget, vouched)
        for share, vouched in ((plain, True), (1 - plain, False))
    )


def _stages_seconds(
    problem: Problem, start: str, sweeps: int, budget: float, vouched: bool
) -> float:
    seconds = 0.0
    for stage in stages(problem, start, sweeps, budget, vouched):
        needed = sweeps or _sweeps_needed(problem, stage.start)
        made = sweeps or min(needed, sum(each.settle + each.trial for each in stage.attempts))
        snapshots = 2 * snapshots_per_half(int(made) // 3, problem.teacher.width * problem.inputs)
        seconds += 2 * made * stage.rungs * problem.sweep_seconds
        seconds += snapshots * problem.snapshot_seconds
        if made == needed:
            break
    return SLOWDOWN * seconds
