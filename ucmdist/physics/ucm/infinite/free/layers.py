"""The free student's overlaps from level ℓ to the output, and the energy's gradient back down.

Per layer, s = c^m T_m/γ_m is the share of a student's field that its block has in common, and
σ = c^m Z_m/ρ_m the teacher's. The unknown is η = logit s − logit σ. What the layers below hand up
enters through two numbers, k between students and m between student and teacher:

    Q = k (1 − s) + y s                      k' = c [arcsin Q − y s] / (1 − cs)
    C = m √((1 − s)(1 − σ)) + x √(sσ)        m' = c [arcsin C − x √(sσ)] / √((1 − cs)(1 − cσ))

At level ℓ, k = m = 0, y = q/T and x = r/√(TZ). Above it, x = y = 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ucmdist.modelling.jit import kernel
from ucmdist.physics.ucm.infinite.free.energy import Overlap, energy

Floats = NDArray[np.float64]

C = 2 / math.pi


class Layer(NamedTuple):
    """A layer's overlaps, and the partial derivatives that the way back needs."""

    q: Overlap
    c: Overlap
    k_next: Overlap
    m_next: Overlap
    q_by: tuple[float, float, float]  # ∂Q/∂k, ∂Q/∂y, ∂Q/∂η
    c_by: tuple[float, float, float]  # ∂C/∂m, ∂C/∂x, ∂C/∂η
    k_next_by: tuple[float, float, float]  # ∂k'/∂Q, and at fixed Q: ∂k'/∂k, ∂k'/∂η
    m_next_by: tuple[float, float, float]  # ∂m'/∂C, and at fixed C: ∂m'/∂m, ∂m'/∂η


class Gradient(NamedTuple):
    energy: float  # W
    by_y: float
    by_x: float


@kernel
def from_odds(odds: float) -> Overlap:
    return Overlap(odds / (1 + odds), 1 / (1 + odds))


@kernel
def angle(overlap: Overlap) -> float:
    return math.atan2(math.sqrt(overlap.rest * (1 + overlap.value)), overlap.value)


@kernel
def _arcsin_defect(overlap: Overlap) -> tuple[float, float]:
    """arcsin Q − Q and its derivative, neither of which may cancel at small Q."""
    square, sine = overlap.value**2, math.sqrt(overlap.rest * (1 + overlap.value))
    slope = square / (sine * (1 + sine))
    if overlap.value > 0.25:
        return math.atan2(overlap.value, sine) - overlap.value, slope
    term, total = overlap.value, 0.0
    for n in range(1, 15):
        term *= square * (2 * n - 1) ** 2 / (2 * n * (2 * n + 1))
        total += term
    return total, slope


@kernel
def layer(teacher_odds: float, eta: float, k: Overlap, m: Overlap, y: Overlap, x: Overlap) -> Layer:
    sigma, s = from_odds(teacher_odds), from_odds(teacher_odds * math.exp(eta))
    common, private = math.sqrt(s.value * sigma.value), math.sqrt(s.rest * sigma.rest)
    tilt = math.expm1(-0.5 * eta)
    mismatch = s.value * sigma.rest * tilt**2 / (1 + common + private)  # 1 − common − private
    q = Overlap(k.value * s.rest + y.value * s.value, k.rest * s.rest + y.rest * s.value)
    c = Overlap(m.value * private + x.value * common, m.rest * private + x.rest * common + mismatch)

    k_scale = C / (1 - C * s.value)
    m_scale = C / math.sqrt((1 - C * s.value) * (1 - C * sigma.value))
    q_defect, q_defect_slope = _arcsin_defect(q)
    c_defect, c_defect_slope = _arcsin_defect(c)
    k_next = Overlap(
        k_scale * (q_defect + k.value * s.rest), k_scale * (angle(q) - y.rest * s.value)
    )
    unequal = (math.sqrt(s.value) - math.sqrt(sigma.value)) ** 2 / (C / m_scale + 1 - C * common)
    m_next = Overlap(
        m_scale * (c_defect + m.value * private), m_scale * (angle(c) - x.rest * common - unequal)
    )

    s_by_eta = s.value * s.rest
    y_over_k, x_over_m = y.value * k.rest - k.value * y.rest, x.value * m.rest - m.value * x.rest
    return Layer(
        q,
        c,
        k_next,
        m_next,
        (s.rest, s.value, s_by_eta * y_over_k),
        (private, common, 0.5 * s.value * private * (x.value * tilt + x_over_m)),
        (k_scale * q_defect_slope, k_scale * s.rest, k_scale * s_by_eta * (k_next.value - k.value)),
        (
            m_scale * c_defect_slope,
            m_scale * private,
            0.5 * (k_scale * s_by_eta * m_next.value - m_scale * s.value * private * m.value),
        ),
    )


@kernel
def climb(teacher_odds: Floats, eta: Floats, y: Overlap, x: Overlap) -> list[Layer]:
    """The layers ℓ to L."""
    nothing, everything = Overlap(0.0, 1.0), Overlap(1.0, 0.0)
    layers = [layer(teacher_odds[0], eta[0], nothing, nothing, y, x)]
    for index in range(1, len(teacher_odds)):
        k, m = layers[-1].k_next, layers[-1].m_next
        layers.append(layer(teacher_odds[index], eta[index], k, m, everything, everything))
    return layers


@kernel
def descend(layers: list[Layer], by_eta: Floats, scale: Floats) -> Gradient:
    """W and its gradient, by the chain rule. `scale` gets the natural size of each ∂W/∂η."""
    w, by_q, by_c = energy(layers[-1].q, layers[-1].c)
    by_k = by_m = 0.0
    for index in range(len(layers) - 1, -1, -1):
        here = layers[index]
        if index < len(layers) - 1:
            by_q, by_c = by_k * here.k_next_by[0], by_m * here.m_next_by[0]
        by_eta[index] = (
            by_q * here.q_by[2]
            + by_c * here.c_by[2]
            + by_k * here.k_next_by[2]
            + by_m * here.m_next_by[2]
        )
        scale[index] = by_c * here.c_by[0] * here.q_by[1]
        by_k = by_q * here.q_by[0] + by_k * here.k_next_by[1]
        by_m = by_c * here.c_by[0] + by_m * here.m_next_by[1]
    return Gradient(w, by_q * layers[0].q_by[1], by_c * layers[0].c_by[1])
