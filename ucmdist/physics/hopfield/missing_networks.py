"""Where a mean of recall would leave out the networks that a rule does worst on."""

import xarray as xr

from ucmdist.analysis.declarations import measured_outputs
from ucmdist.modelling import Status


def doubts(ds: xr.Dataset) -> dict[str, xr.DataArray]:
    """The points at which any network has no result, however few they are.

    A rule fails on the hardest patterns, and where all the others are recalled perfectly, one such
    network moves the mean by more than any error shows.
    """
    if "status" in ds:
        missing = ds["status"].isin([Status.FAILED.value, Status.INVALID.value])
    else:
        missing = ds[measured_outputs(ds)[0]].isnull()
    reason = "some networks are failed or invalid, and those are the ones that a rule does worst on"
    return {reason: missing.any(missing.sizes.keys() & {"sample", "cue"})}
