"""Noisy sweeps with known answers. The axis `trial` repeats a sweep with other random numbers."""

import numpy as np
import xarray as xr

from tests.analysis.grids import tabulated


def sampled(function, noise, samples, trials, shared=0.0, seed=0, **axes):
    """`shared` is the share of the variance that all points of one trial have in common."""
    axes = {"trial": np.arange(trials), **axes, "sample": np.arange(samples)}
    rng = np.random.default_rng(seed)

    def draw(_trial, *point):
        *point, sample = point
        common = rng.normal(size=(trials, *[1] * len(point), samples))
        own = rng.normal(size=sample.shape)
        size = noise(*point) if callable(noise) else noise
        return function(*point) + size * (shared**0.5 * common + (1 - shared) ** 0.5 * own)

    return tabulated(draw, **axes)


def with_declared_error(ds, error):
    """One sample, and the error that the model gives for it."""
    return ds.isel(sample=[0]).assign(z_error=lambda one: xr.full_like(one["z"], error))


def coverage(estimate, error, truth):
    assert np.isfinite(error).all()
    return float(np.mean(abs(np.asarray(estimate - truth)) <= 2 * np.asarray(error)))
