"""How well a straight line between two noisy points gives the value between them.

A stencil is four points of a grid line, along the first axis of an array: the two ends of a span,
and one beyond each. The position of a point that does not exist is NaN.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

EXACTLY_KNOWN = 1e6
"""The degrees of freedom of an error that does not come from a scatter."""

STEEPER = 3
"""The steepness of a jump. The onset of a square root, the steepest usual kink, has 2.4."""

_SIGNIFICANT = 4
_ONE_SIDED = 2  # The curvature beside a span says less about it than that on both sides.
_MEDIAN_CHI2 = 0.455
_ROUNDING = 1e-9


def t_factor(freedom: Any) -> Any:
    """What an error with so many degrees of freedom needs, for two errors to cover 95%."""
    return special.stdtrit(freedom, special.ndtr(2)) / 2


class Stencil(NamedTuple):
    """The points' positions, values and standard errors. An exact value has the error 0."""

    position: Floats
    value: Floats
    error: Floats

    def steepness(self) -> Floats:
        """The part of the span's rise that is surely no noise, in units of that on either side."""
        rises, widths = abs(np.diff(self.value, axis=0)), np.diff(self.position, axis=0)
        error = np.fmax(np.hypot(*self.error[1:3]), np.hypot(*self.error[::3]))
        noise = _SIGNIFICANT * np.where(np.isnan(self.error[1:3]).any(axis=0), np.nan, error)
        least = noise + _ROUNDING * abs(self.value[1:3]).max(axis=0)
        # A far neighbour counts with all its rise, which may lie close to the span.
        beside = rises[::2] * np.maximum(widths[1] / widths[::2], 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(rises[1] > least, (rises[1] - least) / beside, 0 * beside)

    def jumps(self) -> NDArray[np.bool_]:
        """Whether the span rises by far more than its neighbours on both sides do."""
        return np.minimum(*self.steepness()) > STEEPER

    def borrowing(self, donor: NDArray[np.intp]) -> "Stencil":
        """Each span with the outer points of its `donor`, as far off its own line as they are."""
        (position, value, error), own = (each.copy() for each in self), np.arange(donor.size)
        slope = (value[2] - value[1]) / (position[2] - position[1])
        to, of = own[donor != own], donor[donor != own]
        for outer, end in ((0, 1), (3, 2)):
            away, rise = (each[outer, of] - each[end, of] for each in (position, value))
            position[outer, to], error[outer, to] = position[end, to] + away, error[outer, of]
            value[outer, to] = value[end, to] + rise + (slope[to] - slope[of]) * away
        return Stencil(position, value, error)

    def _divided_difference(self, points: slice) -> tuple[Floats, Floats]:
        """Its square, and the variance that independent errors would give it."""
        position, value, error = (each[points] for each in self)
        apart = position[:, None] - position
        apart[np.diag_indices(len(position))] = 1
        weight = 1 / apart.prod(axis=1)
        return (weight * value).sum(axis=0) ** 2, ((weight * error) ** 2).sum(axis=0)

    def independence(self) -> float:
        """The share of the noise that differs between neighbours, pooled over all the stencils.

        Points that share their random numbers lie on a smoother line than their errors suggest.
        Without evidence the noise counts as shared, which gives the larger error.
        """
        roughness, expected = self._divided_difference(np.s_[:])
        telling = np.isfinite(roughness) & (expected > 0)
        if not telling.any():
            return 0.0
        return min(float(np.median(roughness[telling] / expected[telling])) / _MEDIAN_CHI2, 1.0)

    def error_at(self, share: Floats, freedom: Floats) -> Floats:
        """Of the value at that share of the span: noise and interpolation together."""
        own = self.independence()
        return np.sqrt(self._noise(share, freedom, own) ** 2 + self._bias(share, own) ** 2)

    def _noise(self, share: Floats, freedom: Floats, own: float) -> Floats:
        parts = np.array([(1 - share) * self.error[1], share * self.error[2]])
        apart, together = (parts**2).sum(axis=0), parts.sum(axis=0) ** 2
        with np.errstate(invalid="ignore"):
            weights = np.nan_to_num(parts**2 / apart, nan=0.5)
        # Independent errors pool their degrees of freedom, by Welch and Satterthwaite's rule.
        pooled, alike = (1 / (weights**power / freedom[1:3]).sum(axis=0) for power in (2, 1))
        factor = t_factor(own * pooled + (1 - own) * alike)
        return factor * np.sqrt(own * apart + (1 - own) * together)

    def _bias(self, share: Floats, own: float) -> Floats:
        """What the larger of the curvatures on either side would add, beyond that of the noise."""
        sides = (self._divided_difference(points) for points in (np.s_[:3], np.s_[1:]))
        left, right = (np.sqrt(np.maximum(square - own * noise, 0)) for square, noise in sides)
        curvature = np.fmax(left, right) * np.where(np.isnan(left + right), _ONE_SIDED, 1)
        smooth = curvature * share * (1 - share) * (self.position[2] - self.position[1]) ** 2
        # Where the shape is not known, two errors reach the values at both ends.
        anywhere = abs(self.value[2] - self.value[1]) * np.maximum(share, 1 - share) / 2
        unknown = np.isnan(smooth) | (np.fmin(*self.steepness()) > STEEPER)
        return np.where(unknown, anywhere * (share % 1 > 0), smooth)
