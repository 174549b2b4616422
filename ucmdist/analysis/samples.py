"""Means over `sample` with their standard errors, wherever no selection can have biased them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ucmdist.analysis.declarations import (
    ResultNames,
    extension,
    measured_outputs,
    own_name,
    roles_of,
)
from ucmdist.analysis.grid import finished, uncomputed
from ucmdist.errors import InputError
from ucmdist.modelling import Status
from ucmdist.modelling.statistics import standard_error

MIN_SHARE = 0.9
ROUNDING = 1e-12
"""Relative differences up to this are rounding errors."""
_MOST_NAMED = 4

Reasons = dict[str, xr.DataArray]
"""For each reason why a mean is missing, the mask of the points where it is."""


def mean(ds: xr.Dataset, *, valid_only: bool = True, min_share: float = MIN_SHARE) -> xr.Dataset:
    """See `Analysis.mean`."""
    return _means_and_reasons(ds, valid_only, min_share)[0]


def usable(ds: xr.Dataset) -> xr.Dataset:
    """One value per point and output that an analysis may rest on, or NaN; and the status."""
    means = mean(ds)
    return finished(means).assign({"status": means["status"]} if "status" in means else {})


def missing_means(
    ds: xr.Dataset, names: Iterable[str], *, min_share: float = MIN_SHARE
) -> list[str]:
    """Sentences that say where and why those outputs have no mean."""
    means, reasons = _means_and_reasons(ds, True, min_share)
    masks: dict[tuple[str, str], xr.DataArray] = {}
    for name in names:
        if name in reasons:
            masks |= {(name, reason): mask for reason, mask in reasons[name].items()}
        elif (count := own_name(means, f"{name}_count")) in means.keys() & roles_of(means).counts:
            withheld = means[name].isnull() & (means[count] > 0)  # The samples themselves are gone.
            masks[name, "its samples may be a biased choice"] = withheld
    totals = xr.Dataset({str(key): mask.variable.sum() for key, mask in masks.items()}).compute()
    alike: dict[str, list[str]] = {}
    for (name, reason), total in zip(masks, map(int, totals.values()), strict=True):
        if total:
            where = f"at {total:,} point{'s' * (total > 1)}: {reason}."
            alike.setdefault(where, []).append(name)
    return [f"No mean of {_listed(each)} {where}" for where, each in alike.items()]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)


def passes_flags(values: xr.Dataset) -> Any:
    """The mask of the samples in which every validity flag is 1; True if there is no flag."""
    passes: Any = True
    for flag in roles_of(values).flags:
        passes = passes & (values[flag] == 1) if flag in values else passes
    return passes


def _means_and_reasons(
    ds: xr.Dataset, valid_only: bool, min_share: float
) -> tuple[xr.Dataset, dict[str, Reasons]]:
    if not (isinstance(min_share, int | float | np.number) and 0 <= min_share <= 1):
        raise InputError(f"min_share is a share, from 0 to 1; got {min_share!r}.")
    roles = roles_of(ds)
    if "sample" not in ds.dims:
        flagged = "status" in ds and ds.keys() & roles.flags and "mean_over" not in ds.attrs
        if "sample" not in ds.coords and not flagged:
            return ds, {}
        ds = ds.expand_dims("sample", axis=-1)
    if valid_only and (dropped := [flag for flag in roles.flags if flag not in ds]):
        raise InputError(
            f"Without `{dropped[0]}`, the samples may be biased. Keep that variable, "
            "or take the mean before choosing outputs."
        )
    values, names = finished(ds), ResultNames(ds)
    everyone = xr.ones_like(ds["sample"], bool)
    done = ds["status"] == Status.DONE.value if "status" in ds else everyone
    computed = (~uncomputed(ds) if "status" in ds else everyone).sum("sample")
    counted = done & passes_flags(values) if valid_only else done
    doubts = extension(ds, "doubts") if min_share and (valid_only or not roles.flags) else None
    doubtful = doubts(ds) if doubts else {}
    left_out = ["failed", "invalid", "NaN", *(f"not {flag}" for flag in roles.flags)]

    means, errors, counts, reasons = {}, {}, [], {}
    for name in measured_outputs(values):
        if name in roles.flags:
            share = values[name].sum("sample") / positive(done.sum("sample"))
            means[name] = described(share, f"share of samples {name}")
            continue
        samples = values[name].where(counted)
        count = samples.count("sample")
        if name in roles.labels:
            average, moved = common_value(samples, "sample"), xr.DataArray(False)
        else:
            own = values.get(roles.errors.get(name))
            average, error = _mean_and_error(samples, count, own)
            if roles.errors.get(name) in roles.within_sample:
                error = error.where(count > 1)
            moved = _would_move(values[name].where(~counted), average, error, count)
        biased = {
            **doubtful,
            f"over {100 * (1 - min_share):.3g}% of the samples are {', '.join(left_out[:-1])} or "
            f"{left_out[-1]}": count < min_share * computed * (1 - ROUNDING),
            "the samples that are left out would move it by more than its error": moved,
        }
        reasons[name], trusted = _first_reasons(biased if min_share else {}, values[name], computed)
        means[name] = average.where(trusted)
        means[name].attrs = ds[name].attrs
        if name not in roles.labels:
            errors[name] = names(f"{name}_error")
            means[errors[name]] = described(error.where(trusted), f"standard error of {name}")
        counts.append(names(f"{name}_count"))
        means[counts[-1]] = described(count, f"samples that count for {name}")
    counts.append(names("sample_count"))
    means[counts[-1]] = described(counted.sum("sample"), "samples that count")
    if "status" in ds:
        means["status"] = joint_status(ds["status"], "sample")
    attrs = names.attrs(errors=errors, counts=counts, within_sample=())
    return xr.Dataset(means, attrs=ds.attrs | attrs | {"mean_over": "sample"}), reasons


def _mean_and_error(
    samples: xr.DataArray, count: xr.DataArray, own_error: xr.DataArray | None
) -> tuple[xr.DataArray, xr.DataArray]:
    average = samples.sum("sample") / positive(count)
    error = xr.apply_ufunc(
        standard_error,
        samples.chunk(sample=-1) if samples.chunks else samples,
        input_core_dims=[["sample"]],
        kwargs={"axis": -1, "skipna": True},
        dask="parallelized",
        output_dtypes=[float],
    )
    if own_error is None:
        return average, error
    # The scatter already contains each sample's own error, but few samples can agree by chance.
    squares = (own_error**2).where(samples.notnull()).sum("sample", min_count=1)
    return average, xr.ufuncs.fmax(error, squares**0.5 / positive(count))


def _would_move(
    left_out: xr.DataArray, average: xr.DataArray, error: xr.DataArray, count: xr.DataArray
) -> xr.DataArray:
    """Where the mean would move by more than its error if the values `left_out` were in it."""
    others = left_out.count("sample")
    shift = (left_out - average).sum("sample") / positive(count + others)
    return (others > 0) & ~(abs(shift) <= error.fillna(0) + ROUNDING * abs(average))


def _first_reasons(
    biased: Mapping[str, xr.DataArray], values: xr.DataArray, computed: xr.DataArray
) -> tuple[Reasons, xr.DataArray]:
    """The first reason that holds at each point, and the mask of the points where none does."""
    trusted = values.notnull().any("sample")
    reasons = {"no sample has a value": ~trusted & (computed > 1)}
    for reason, mask in biased.items():
        reasons[reason], trusted = trusted & mask, trusted & ~mask
    return reasons, trusted


def common_value(labels: xr.DataArray, dim: str) -> xr.DataArray:
    """The label that all the values along `dim` have; NaN if they differ."""
    lowest = labels.fillna(np.inf).min(dim)
    return lowest.where(lowest == labels.fillna(-np.inf).max(dim))


def joint_status(status: xr.DataArray, dim: str) -> xr.DataArray:
    """Done if any point along `dim` is; else pending, failed, invalid or unrequested, in order."""
    none_done = (status != Status.DONE.value).all(dim)
    joint = status.min(dim).where(none_done, np.int8(Status.DONE))
    joint.attrs = status.attrs
    return joint


def positive(divisor: xr.DataArray) -> xr.DataArray:
    return divisor.where(divisor > 0)


def described(array: xr.DataArray, words: str) -> xr.DataArray:
    array.attrs = {"long_name": words}
    return array
