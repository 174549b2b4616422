"""The energy W(Q, C) = 2 ∫Dz H(bz) ln H(az), with a² = Q/(1 − Q) and b² = C²/(Q − C²).

At C = Q it is the matched student's E(Q), and ∂W/∂Q = −½ ∂W/∂C. An integration by parts leaves
∂W/∂C with a function of one variable, the spread v = (Q − C²)/(1 − Q):

    ∂W/∂C = G(v)/√(1 − Q),     G(v) = J(v)/(π √(1 + v))

So W and ∂W/∂Q are their values at C = Q, plus the integral of a polynomial from Q to C.
"""

import math
from typing import NamedTuple

from ucmdist.physics.simd import Lanes, full_like, inlined, sqrt, where
from ucmdist.physics.ucm.infinite.series import (
    angle,
    energy_slope,
    gauss_legendre,
    horner,
    interpolate,
    j_integral,
)

_LARGEST_SPREAD = 2.0
"""Solutions have v ≤ Q < 1. The rest is room for the steps that lead to them."""
_END = _LARGEST_SPREAD / (1 + _LARGEST_SPREAD)
_G = interpolate(lambda w: j_integral(w / (1 - w)) * math.sqrt(1 - w) / math.pi, _END, 22)
"""As a function of w = v/(1 + v)."""
_NODES, _WEIGHTS = gauss_legendre(8)


class Overlap(NamedTuple):
    """A number in [0, 1] and its distance from 1, each to full precision."""

    value: Lanes
    rest: Lanes


@inlined
def _g(spread: Lanes) -> tuple[Lanes, Lanes]:
    """G, and (1 + v) dG/dv."""
    rest = 1 / (1 + spread)
    t = spread * rest * (2 / _END) - 1
    value, slope = horner(_G, t, t)
    return value, slope * rest * (2 / _END)


@inlined
def energy(q: Overlap, c: Overlap) -> tuple[Lanes, Lanes, Lanes]:
    """W, ∂W/∂Q and ∂W/∂C; NaN beyond the largest spread."""
    lead = where(q.value < 0.5, c.value - q.value, q.rest - c.rest)  # C − Q
    ratio = lead / q.rest
    total = total_by_q = full_like(lead, 0.0)
    for node in range(len(_NODES)):
        part = _NODES[node]
        g, g_slope = _g(q.value - part * ratio * (2 * q.value + part * lead))
        total += _WEIGHTS[node] * g
        total_by_q += _WEIGHTS[node] * (g_slope + 0.5 * g)

    spread = q.value - ratio * (q.value + c.value)
    scale = where(spread < _LARGEST_SPREAD, 1 / sqrt(q.rest), math.nan)
    theta = angle(q.rest)
    return (
        scale * lead * total - theta * energy_slope(theta, full_like(theta, 0.0)),
        scale * (ratio * total_by_q - 0.5 * _g(q.value)[0]),
        scale * _g(spread)[0],
    )
