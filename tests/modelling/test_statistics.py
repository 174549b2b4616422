import numpy as np
import pytest
import xarray as xr
from scipy.stats import sem

from ucmdist.modelling.statistics import standard_error

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_standard_error_is_scipys(axis):
    values = 1e6 + np.random.default_rng(0).normal(size=(5, 7, 3))
    np.testing.assert_allclose(standard_error(values, axis), sem(values, axis), rtol=1e-12)


def test_missing_values_are_skipped_only_on_request():
    rows = [[1, 3, np.nan], [2, np.nan, np.nan], [np.nan] * 3]
    values = xr.DataArray(rows, dims=["x", "sample"])
    assert values.reduce(standard_error, "sample").isnull().all()
    skipped = values.reduce(standard_error, "sample", skipna=True)
    np.testing.assert_array_equal(skipped, [1, np.nan, np.nan])


@pytest.mark.parametrize("values", [[], [1.5]])
def test_fewer_than_two_values_have_no_error(values):
    assert np.isnan(standard_error(values))
