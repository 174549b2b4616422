"""A grid that is mostly unrequested gives the same results in parts, and is not read whole."""

import math
from itertools import product

import numpy as np
import pytest
import xarray as xr

from ucmdist.analysis import grid
from ucmdist.analysis.contours.surface import Surface
from ucmdist.analysis.contours.tracing import trace
from ucmdist.analysis.sparse import parts
from ucmdist.analysis.statistics import averaging, samples

DIMS = ("x", "y", "z")


@pytest.mark.parametrize("seed", range(12))
def test_parts_list_each_marked_point_once_and_in_order(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(grid, "CHUNK_POINTS", room := int(rng.integers(1, 60)))
    mask = rng.random(rng.integers(1, 12, 3)) < rng.choice([0.01, 0.2, 1])
    found = [list(product(*part.values())) for part in parts(xr.Variable(DIMS, mask))]
    assert [at for part in found for at in part if mask[at]] == [*map(tuple, np.argwhere(mask))]
    assert all(len(part) <= room for part in found)


def test_parts_of_a_fine_lattice_follow_its_points():
    mask = np.zeros((2000, 2000), bool)
    mask[::250, ::250] = True
    found = parts(xr.Variable(DIMS[:2], mask), margins={"y": (0, 1)})
    assert sum(math.prod(map(len, part.values())) for part in found) == 2 * 64


@pytest.mark.filterwarnings("error")
def test_the_extremes_of_a_mostly_empty_store_come_without_a_warning(monkeypatch):
    monkeypatch.setattr(grid, "CHUNK_POINTS", 20)
    values = np.full((10, 10), np.nan)
    values[[3, 3, 8], [0, 5, 9]] = 7, np.inf, -2
    field = xr.DataArray(values, dims=DIMS[:2]).chunk(x=1)
    assert grid.extremes(field) == (-2, 7)
    assert np.isnan(grid.extremes(field[:3])).all()


@pytest.mark.parametrize("seed", range(6))
def test_edges_and_borders_among_gaps_are_those_of_a_plain_search(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(grid, "CHUNK_POINTS", 200)
    computed = np.zeros((30, 30), bool)
    for x, y, side in zip(*rng.integers(0, 28, (2, 5)), [1, 2, 3, 5, 10], strict=True):
        computed[x : x + side, y : y + side] = True
    values = np.where(computed, rng.normal(size=computed.shape), np.nan)
    ds = xr.Dataset(
        {"f": (DIMS[:2], values), "status": (DIMS[:2], np.where(computed, 1, 4))},
        dict.fromkeys(DIMS[:2], np.arange(30.0)),
    )
    surface, edges, borders = Surface(ds, "f", DIMS[:2]), set(), set()
    for x, y in np.argwhere(computed):
        if not computed[max(x - 3, 0) : x + 4, max(y - 3, 0) : y + 4].all():
            borders.add(30 * x + y)
        if computed[x : x + 2, y : y + 2].sum() == 4:
            for i, j, along in ((x, y, 0), (x, y + 1, 0), (x, y, 1), (x + 1, y, 1)):
                if values[i, j] * values[i + 1 - along, j + along] < 0:
                    edges.add(2 * (30 * i + j) + along)
    (found,) = trace(surface.field, surface.computed, DIMS[:2], [0.0]).by_value
    assert set(found.edge) == edges
    assert set(surface.near(np.empty(0, np.intp)).nodes) == borders


def with_targets(counts, most):
    """Samples of a number and an array, of which a few have failed."""
    rng, dims = np.random.default_rng(0), ("x", "y", "sample")
    asked = np.arange(most) < counts[..., None]
    status = np.where(asked, np.where(rng.random(asked.shape) < 0.05, 2, 1), 4).astype(np.int8)
    values = np.where(status == 1, rng.exponential(size=asked.shape), np.nan)
    variables = {"f": (dims, values), "q": ((*dims, "k"), values[..., None] * [1, 2])}
    variables |= {"status": (dims, status), "ucmdist_target": (dims, values * 0 + 1)}
    coords = {dim: np.arange(size) for dim, size in zip(dims, asked.shape, strict=True)}
    return xr.Dataset(variables, coords, {"pilots": 1})


def test_means_in_parts_are_those_of_the_whole_and_read_few_samples(monkeypatch):
    counts = np.full((6, 5), 16)
    counts[0, 0], counts[1, 3], counts[4, 1], counts[5, 2] = 0, 100, 70, 900
    ds = with_targets(counts, 4000)
    # A doubt may rest on other points.
    doubts = {"the row is short": (ds.status == 1).sum(["y", "sample"]) < 70}
    monkeypatch.setattr(samples, "extension", lambda *_: lambda _: doubts)
    whole, notes = ds.ucm.mean(), samples.missing_means(ds, ["f"])
    assert len(notes) == 2

    sizes, moments = [], averaging._moments
    monkeypatch.setattr(
        averaging, "_moments", lambda each: sizes.append(each.size) or moments(each)
    )
    monkeypatch.setattr(grid, "CHUNK_POINTS", 500)
    found = ds.ucm.mean()
    assert sum(sizes) < 3 * 2 * counts.sum()  # A sample has three numbers.
    xr.testing.assert_allclose(found, whole, rtol=1e-13, atol=0)
    assert found.attrs == whole.attrs
    assert [(each.dtype, each.attrs) for each in found.values()] == [
        (each.dtype, each.attrs) for each in whole.values()
    ]
    assert samples.missing_means(ds, ["f"]) == notes


@pytest.mark.parametrize("chunks", [None, {"x": 4, "sample": 1500}])
def test_an_archive_is_whole_and_has_little_room_for_unrequested_samples(
    chunks, monkeypatch, tmp_path
):
    monkeypatch.setattr(grid, "CHUNK_POINTS", 500)
    ds = with_targets(np.full((6, 5), 16), 4000)
    file = (ds.chunk(chunks) if chunks else ds).ucm.export(tmp_path / "all.nc")
    assert file.stat().st_size < ds.nbytes / 20
    with xr.open_dataset(file, engine="netcdf4") as read:
        xr.testing.assert_equal(read, ds)


def test_a_bootstrap_keeps_its_weights_without_the_unrequested_samples(monkeypatch):
    ds = with_targets(np.full((1, 2), 60), 400).drop_vars("q")
    whole = ds.ucm.bootstrap(lambda means: means.f.sum(), replicas=50)
    monkeypatch.setattr(grid, "CHUNK_POINTS", 500)
    found = ds.ucm.bootstrap(lambda means: means.f.sum(), replicas=50)
    assert whole.error > 0
    xr.testing.assert_allclose(found, whole, rtol=1e-12, atol=0)
