"""Means over `sample` with their standard errors, and their limit for large systems."""

import math

import numpy as np
import xarray as xr

from ucmdist.analysis.grid import check_axis, finished, is_error, outputs
from ucmdist.analysis.solver import model_of
from ucmdist.errors import InputError
from ucmdist.modelling import Status

_BOOKKEEPING = ("equilibrated", "sample_count")


def mean(ds: xr.Dataset, *, equilibrated_only: bool = True) -> xr.Dataset:
    """Each output's mean over `sample`, and its standard error as `<output>_error`.

    A sample counts if it is done and, where the model says so, `equilibrated`. In the result,
    `sample_count` is how many counted and `equilibrated` is their share of those that are done.
    A Dataset without samples is returned as it is.
    """
    if "sample" not in ds.dims:
        one_sample = {"equilibrated", "status"} <= ds.keys() and "mean_over" not in ds.attrs
        if "sample" not in ds.coords and not one_sample:
            return ds
        ds = ds.expand_dims("sample", axis=-1)
    if equilibrated_only and "equilibrated" not in ds:
        _check_needs_no_verdict(ds)
    values = finished(ds)
    done = ds["status"] == Status.DONE.value if "status" in ds else xr.ones_like(ds["sample"], bool)
    counts = done
    if equilibrated_only and "equilibrated" in values:
        counts = done & (values["equilibrated"] == 1)

    means = {}
    for name in _measured(values):
        own_error = values.get(f"{name}_error")
        average, error = _mean_and_error(values[name].where(counts), own_error)
        means[name] = _described(average, ds[name].attrs)
        means[f"{name}_error"] = _described(error, {"long_name": f"standard error of {name}"})
    if "equilibrated" in values:
        share = values["equilibrated"].sum("sample") / _positive(done.sum("sample"))
        means["equilibrated"] = _described(share, {"long_name": "share of samples equilibrated"})
    means["sample_count"] = _described(counts.sum("sample"), {"long_name": "samples in the mean"})
    if "status" in ds:
        means["status"] = _joint_status(ds["status"], "sample")
    return xr.Dataset(means, attrs=ds.attrs | {"mean_over": "sample"})


def usable(ds: xr.Dataset) -> xr.Dataset:
    """One value per point and output that an analysis may rest on, and NaN elsewhere."""
    return finished(mean(ds))


def extrapolate(ds: xr.Dataset, over: str = "N", *, power: float = 1) -> xr.Dataset:
    """Fit a + b / N**power to the means: a as `<output>`, with `<output>_error` and `_slope` (b).

    Where fewer than two sizes have a value, the result is NaN.
    """
    means = mean(ds)
    values = finished(means)
    check_axis(values, over)
    size = values[over]
    if size.dtype.kind not in "fiu" or size.size < 2 or (size <= 0).any():
        raise InputError(f"Extrapolation needs at least two values of {over}, all above zero.")
    if not 0 < power < math.inf:
        raise InputError(f"The power of 1/{over} must be above zero, not {power}.")
    # A self-averaging quantity has a variance ∝ 1/N. Weights from the measured errors would favour
    # the sizes whose few samples happen to agree, and make the error of the fit too small.
    weight = size.astype(float) * values.get("sample_count", 1)
    fits = {}
    for name in _measured(values):
        error = values.get(f"{name}_error", xr.DataArray(np.nan))
        limit, slope, limit_error = _line(size ** -float(power), values[name], error, weight, over)
        fits[name] = _described(limit, ds[name].attrs)
        fits[f"{name}_error"] = _described(limit_error, {"long_name": f"standard error of {name}"})
        fits[f"{name}_slope"] = _described(slope, {"long_name": f"d {name} / d {over}^-{power:g}"})
    if "status" in means:
        fits["status"] = _joint_status(means["status"], over)
    return xr.Dataset(fits, attrs=ds.attrs)


def _check_needs_no_verdict(ds: xr.Dataset) -> None:
    if (model := model_of(ds)) and "equilibrated" in model.outputs:
        raise InputError(
            f"Without `equilibrated`, samples of {model.name} may be biased. Keep that variable, "
            "or take the mean before choosing outputs."
        )


def _measured(values: xr.Dataset) -> list[str]:
    return [n for n in outputs(values) if n not in _BOOKKEEPING and not is_error(values, n)]


def _mean_and_error(
    samples: xr.DataArray, own_error: xr.DataArray | None
) -> tuple[xr.DataArray, xr.DataArray]:
    count = _positive(samples.count("sample"))
    average = samples.sum("sample") / count
    error = (((samples - average) ** 2).sum("sample") / (count * _positive(count - 1))) ** 0.5
    if own_error is None:
        return average, error
    # The scatter already contains each sample's own error, but few samples can agree by chance.
    floor = (own_error**2).where(samples.notnull()).sum("sample", min_count=1) ** 0.5 / count
    return average, xr.ufuncs.fmax(error, floor)


def _line(
    x: xr.DataArray, y: xr.DataArray, y_error: xr.DataArray, weight: xr.DataArray, dim: str
) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """Intercept, slope and the intercept's error of a weighted least-squares line along `dim`."""
    present, count = y.notnull(), y.count(dim)
    weight = (present * weight).where(present & (count > 1))
    weight = weight / _positive(weight.sum(dim))
    centre = (weight * x).sum(dim)
    spread = _positive((weight * (x - centre) ** 2).sum(dim))
    slope_share = weight * (x - centre) / spread
    intercept_share = weight - centre * slope_share
    slope = (slope_share * y).sum(dim, min_count=1)
    intercept = (intercept_share * y).sum(dim, min_count=1)

    propagated = ((intercept_share * y_error) ** 2).where(present, 0).sum(dim, skipna=False)
    misfit = (weight * (y - intercept - slope * x) ** 2).sum(dim) / _positive(count - 2)
    variance = xr.ufuncs.fmax(propagated, misfit * (1 + centre**2 / spread))
    return intercept, slope, variance.where(count > 1) ** 0.5


def _joint_status(status: xr.DataArray, dim: str) -> xr.DataArray:
    """Done if any point along `dim` is; otherwise pending, failed or invalid, in that order."""
    none_done = (status != Status.DONE.value).all(dim)
    return _described(status.min(dim).where(none_done, np.int8(Status.DONE)), status.attrs)


def _positive(divisor: xr.DataArray) -> xr.DataArray:
    return divisor.where(divisor > 0)


def _described(array: xr.DataArray, attrs: dict[str, object]) -> xr.DataArray:
    array.attrs = attrs
    return array
