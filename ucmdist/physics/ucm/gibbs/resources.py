"""The time and the memory that a point is expected to need. See benchmarks/gibbs_cost.py."""

import math
from collections.abc import Sequence
from operator import mul

from ucmdist.modelling import Invalid
from ucmdist.physics.ucm.gibbs.chain import BOUNCES_PER_INPUT
from ucmdist.physics.ucm.gibbs.ladder import count_rungs
from ucmdist.physics.ucm.gibbs.patterns import WORD
from ucmdist.physics.ucm.gibbs.walker import snapshots_per_half
from ucmdist.physics.ucm.tree import Teacher

NANOSECONDS = {
    "weight": 11,
    "word of an example": 0.42,
    "bounce": 26,
    "wall in a bounce": 0.073,
    "word of a wall in a bounce": 0.026,
    "wall in a bounce about a centre": 0.07,
}
_TYPICAL_SWEEPS = {"auto": 2000, "tempered": 2000, "planted": 2000, "annealed": 12000}


def pose(
    branching: Sequence[int], zeta: Sequence[float], level: int, alpha_hat: float, N: int
) -> tuple[Teacher, int]:
    """The teacher and the number of examples, or `Invalid`."""
    if math.prod(map(int, branching)) > N:
        raise Invalid(
            "N must be at least K = K_1 ⋯ K_L, for the teacher to have its exact overlaps"
        )
    teacher = Teacher(branching, zeta)
    return teacher, round(teacher.load(alpha_hat, level) * N)


def pivotal_share(teacher: Teacher) -> float:
    """The chance that a unit is pivotal for a pattern, if the units vote independently."""
    return math.prod(math.comb(k - 1, k // 2) / 2 ** (k - 1) for k in teacher.branching)


def work_per_sweep(teacher: Teacher, inputs: int, examples: int, coupled: bool) -> list[float]:
    """The counts that `NANOSECONDS` prices."""
    walls, words = examples * pivotal_share(teacher), 2 * math.ceil(inputs / (2 * WORD))
    bounces = min(BOUNCES_PER_INPUT * inputs, 0.45 * walls)
    visits = bounces * walls
    per_move = [inputs, examples * words, bounces, visits, visits * words, visits * coupled]
    return [teacher.width * count for count in per_move]


def seconds_per_sweep(teacher: Teacher, inputs: int, examples: int, coupled: bool) -> float:
    counts = work_per_sweep(teacher, inputs, examples, coupled)
    return 1e-9 * sum(map(mul, counts, NANOSECONDS.values()))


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
    try:
        teacher, examples = pose(branching, zeta, level, alpha_hat, N)
    except Invalid:
        return 1e-4
    coupled = student == "matched" and any(teacher.zeta)
    each = seconds_per_sweep(teacher, N, examples, coupled)
    return 0.1 + 2 * (sweeps or _TYPICAL_SWEEPS[start]) * each


def memory(
    branching: Sequence[int],
    zeta: Sequence[float],
    level: int,
    alpha_hat: float,
    N: int,
    start: str,
) -> float:
    try:
        teacher, examples = pose(branching, zeta, level, alpha_hat, N)
    except Invalid:
        return 0
    width, words = teacher.width, 2 * math.ceil(N / (2 * WORD))
    nodes = sum(width // size for size in teacher.block_sizes)
    per_example = 2 * words + nodes + 6
    rungs = count_rungs(examples) if start in ("auto", "tempered") else 1
    networks = 8 * snapshots_per_half(2**30, width * N) + 4 * rungs + 64
    theory = 2e7 + 7e4 * width
    return theory + 4 * (examples * per_example + networks * width * words * WORD) + 400 * width**2
