"""The energy W(Q, C) = 2 ∫Dz H(bz) ln H(az), with a² = Q/(1 − Q) and b² = C²/(Q − C²)."""

import math
from typing import NamedTuple

from ucmdist.modelling.jit import kernel

_STEP, _REACH = 0.4, 9.0
"""The trapezoid rule's, in widths of the integrand's narrowest and widest factor."""
_MOST_NODES = 20_000


class Overlap(NamedTuple):
    """A number in [0, 1] and its distance from 1, each to full precision."""

    value: float
    rest: float


@kernel
def energy(q: Overlap, c: Overlap) -> tuple[float, float, float]:
    """W, ∂W/∂Q and ∂W/∂C; NaN unless C² < Q < 1."""
    spread = q.value - c.value**2 if q.value < 0.5 else c.rest * (1 + c.value) - q.rest
    a, b = math.sqrt(q.value / q.rest), c.value / math.sqrt(spread)
    step = _STEP / math.sqrt(1 + max(a, b) ** 2)
    nodes = _REACH / math.sqrt(1 + min(a, b) ** 2) / step
    if not (spread > 0 and nodes < _MOST_NODES):
        return math.nan, math.nan, math.nan

    # The points ±z are summed together, so that the odd parts cancel exactly.
    total = by_a = by_b = 0.0
    for node in range(int(nodes) + 1):
        z = (node + 0.5) * step
        student, teacher = a * z * math.sqrt(0.5), b * z * math.sqrt(0.5)
        h_student, h_teacher = 0.5 * math.erfc(student), 0.5 * math.erfc(teacher)
        if student < 0.5:
            margin = math.erf(student)
            log_odds = 2 * math.atanh(margin)
            excess = 0.5 * (margin - math.erf(teacher))
        else:
            log_odds = math.log((1 - h_student) / h_student)
            excess = h_teacher - h_student
        weight = math.exp(-0.5 * z * z)
        total += weight * (math.log1p(-h_student) - h_teacher * log_odds)
        by_a -= weight * z * math.exp(-(student**2)) * excess / (h_student * (1 - h_student))
        by_b += weight * z * math.exp(-(teacher**2)) * log_odds
    by_a, by_b = by_a * step / math.pi, by_b * step / math.pi
    return (
        total * step * math.sqrt(2 / math.pi),
        by_a / (2 * a * q.rest**2) - by_b * b / (2 * spread),
        by_b * (q.value / spread) / math.sqrt(spread),
    )
