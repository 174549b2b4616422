"""Write the sentences that tell the user which parts of some contours are missing, and why."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from ucmdist.analysis.contours.named_points import ContourValue
from ucmdist.analysis.contours.surface import Surface
from ucmdist.analysis.contours.tracing import Traces
from ucmdist.analysis.declarations import error_of, layout
from ucmdist.analysis.digits import digits, measured
from ucmdist.analysis.grid import extremes


def about_jumps(points: xr.Dataset, var: str, values: Sequence[float], over: Sequence[str]) -> str:
    """Say where the output jumps past the contours' values. `points` are the vertices at jumps."""
    count, passed = points.sizes["vertex"], ", ".join(f"{value:.6g}" for value in values)
    lines = f"{count:,} grid line{'s' * (count > 1)}"
    return f"{var} jumps past {passed} on {lines}, at {_extent(points, over)}."


def about_support(points: xr.Dataset, var: str, value: ContourValue, over: Sequence[str]) -> str:
    """Say that too few points are computed near these vertices, and which sweep adds them."""
    others = [name for name in layout(points, "axes") if name in points.coords and name not in over]
    where = _extent(points, [*(name for name in others if points[name].dtype.kind in "fiu"), *over])
    return (
        f"Too few points are computed near the contour {var} = {value}, at about {where}. "
        f"{value.remedy}"
    )


def about_range(surface: Surface, missing: list[ContourValue], traces: Traces) -> str:
    """Say that the `missing` values have no contour, and which range the output does cover."""
    asked = f"No contour has {surface.var} = {', '.join(map(str, missing))}"
    if traces.lowest > traces.highest:
        return f"{asked}: no finished point has a value of it."
    errors = error_of(surface.ds, surface.var)
    low, high = (
        measured(end, np.nan if errors is None else extremes(errors.where(surface.field == end))[1])
        for end in (traces.lowest, traces.highest)
    )
    message = f"{asked}: the finished points range from {low} to {high}."
    if any(traces.lowest <= value.traced <= traces.highest for value in missing):
        message += (
            " Within that range, it falls among missing points, between slices, or in a jump."
        )
    refinement = surface.refinement
    if refinement and not missing[0].point and missing[0].listed not in refinement.at:
        message += f" The store is refined for other contours. {missing[0].remedy}"
    return message


def _extent(points: xr.Dataset, names: Sequence[str]) -> str:
    """Format the range of each named coordinate, rounded to suit its errors."""
    ranges = []
    for name in names:
        values, error = np.ravel(points[name]), error_of(points, name)
        errors = np.broadcast_to(np.nan if error is None else error.values, values.shape)
        ends = (digits(values[row], errors[row]) for row in (values.argmin(), values.argmax()))
        ranges.append(f"{name} = {' to '.join(dict.fromkeys(ends))}")
    return ", ".join(ranges)
