import sys

import dask.array as da
import matplotlib
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.cbook import is_math_text

from tests.figures.sweeps import error_bars, made_up, texts
from ucmdist import InputError
from ucmdist.figures import NothingToDraw, labels, plates, view

pytestmark = pytest.mark.filterwarnings("error")


def test_lines_show_means_with_standard_errors():
    y = np.random.default_rng(0).normal(size=(2, 5, 8))
    ds = made_up({"y": y}, kind=["a", "b"], x=np.arange(5.0), sample=np.arange(8))
    (ax,) = ds.ucm.plot().axes
    for (x, mean, error), samples in zip(error_bars(ax), y, strict=True):
        np.testing.assert_allclose(x, np.arange(5))
        np.testing.assert_allclose(mean, samples.mean(axis=1))
        np.testing.assert_allclose(error, samples.std(axis=1, ddof=1) / np.sqrt(8))


@pytest.mark.slow
def test_a_column_of_the_cases_stands_in_for_their_axis(run):
    cases = [{"L": 2, "zeta_1": one, "zeta_2": two} for one, two in [(2, 1), (0, 3), (0.5, 1)]]
    ds = run({"model": "ucm.critical", "cases": cases})
    figure = ds.ucm.plot("eps_c", x="zeta_1")
    ((x, y, _),) = error_bars(figure.axes[0])
    assert x.tolist() == [0, 0.5, 2] and y.tolist() == ds.eps_c.values[[1, 2, 0]].tolist()
    assert any("$L$ = 2" in text for text in texts(figure))
    assert r"$\zeta_{1}$ = 0.5" in texts(ds.ucm.plot("eps_c", hue="zeta_1"))
    with pytest.raises(InputError, match="Several cases have the same zeta_2"):
        ds.ucm.plot("eps_c", x="zeta_2")


def test_a_heat_map_has_each_value_in_its_cell_and_a_map_of_errors():
    a, b = np.arange(4.0), np.geomspace(1, 1e4, 5)
    z = a[:, None] + np.log10(b)
    figure = made_up({"z": z, "z_error": 0.1 * z}, a=a, b=b).ucm.plot("z", x="a", y="b")
    values, errors = (ax.collections[0] for ax in figure.axes[:2])
    np.testing.assert_allclose(values.get_array(), z.T)
    np.testing.assert_allclose(errors.get_array(), 0.1 * z.T)
    edges = values.get_coordinates()[:, 0, 1]
    np.testing.assert_allclose(np.sqrt(edges[1:] * edges[:-1]), b)


@pytest.mark.parametrize(("status", "drawn"), [(0, [1, 2, 4]), (2, [1, 2, np.nan, 4])])
def test_a_line_passes_over_a_pending_point_and_breaks_at_a_failed_one(status, drawn):
    ds = made_up({"y": [1, 2, 99, 4]}, x=np.arange(4.0))
    ds["status"][2] = status
    ((_, y, _),) = error_bars(ds.ucm.plot().axes[0])
    np.testing.assert_array_equal(y, drawn)


@pytest.mark.parametrize("selection", [{}, {"x": [1.0]}, {"x": 1.0}])
def test_a_figure_says_why_a_mean_is_missing(selection):
    ds = made_up({"y": np.arange(5)}, x=np.arange(3.0), sample=np.arange(5))
    ds["status"][1, 0] = 2
    plate = next(plates(ds.sel(selection)))
    why = "No mean of y at 1 point: over 10% of the samples are failed, invalid or NaN."
    assert why in plate.caption and why in plate.figure.get_suptitle().replace("\n", " ")
    if not selection:
        np.testing.assert_array_equal(error_bars(plate.figure.axes[0])[0][1], [2, np.nan, 2])


@pytest.mark.slow
@pytest.mark.parametrize("b", [[5.0], ["p", "q"]])
def test_a_heat_map_is_filled_only_along_an_axis_of_several_numbers(b):
    ds = made_up({"z": np.array([[1], [2], [3]])}, a=[0.0, 1, 5], b=b)
    ds["status"][1, 0] = 0
    colours = ds.ucm.plot(x="a", y="b").axes[0].collections[0].get_array()
    np.testing.assert_allclose(colours, [[1, 1.4, 3], [1, 2, 3]][: len(b)])


def test_the_only_axis_can_be_the_hue_of_points_with_samples():
    ds = made_up({"y": np.array([[1], [3]])}, a=["p", "q"], sample=np.arange(3))
    assert [y[0] for _, y, _ in error_bars(ds.ucm.plot(hue="a").axes[0])] == [1, 3]


def test_a_map_without_any_mean_says_why():
    ds = made_up({"y": [1, np.nan]}, a=np.arange(4.0), b=np.arange(4.0), sample=[0, 1])
    with pytest.raises(NothingToDraw, match="over 10% of the samples"):
        ds.ucm.plot(x="a", y="b")


def test_one_finished_point_among_a_million_is_found():
    axis = np.arange(100.0)
    ds = made_up({"y": 7}, x=np.arange(5000.0), a=axis[:20], b=axis[:10])
    ds["status"][:] = 0
    ds["status"][1234, 13, 7] = 1
    (ax,) = ds.ucm.plot().axes
    (line,) = ax.lines
    np.testing.assert_array_equal(line.get_xydata(), [[1234, 7]])
    assert {"a = 13", "b = 7"} <= texts(ax.figure)


def test_with_no_finished_point_there_is_no_figure():
    ds = made_up({"y": 1}, x=np.arange(4.0))
    ds["status"][:] = 0
    assert not list(plates(ds))
    with pytest.raises(NothingToDraw, match="No finished point"):
        ds.ucm.plot()


@pytest.mark.slow
def test_only_the_chunks_of_the_slice_are_read():
    read = set()

    def chunk(block_id):
        read.add(block_id)
        return np.full((1, 1, 20_000), float(30 * block_id[0] + block_id[1]))

    ds = made_up({}, a=np.arange(40.0), b=np.arange(30.0), x=np.arange(20_000.0))
    chunks = ((1,) * 40, (1,) * 30, (20_000,))
    ds["y"] = (("a", "b", "x"), da.map_blocks(chunk, chunks=chunks, meta=np.empty((0, 0, 0))))
    plate = next(plates(ds))
    drawn = [line for ax in plate.figure.axes for line in ax.lines]
    assert len(read) == len(drawn) <= view.MOST_LINES * view.MOST_PANELS
    assert {len(line.get_xdata()) for line in drawn} == {view.MOST_ON_A_LINE}
    assert "a: 5 of 40 values shown." in plate.caption


def test_a_slice_says_where_it_was_taken():
    axis = np.arange(3.0)
    ds = made_up({"y": axis * 10}, **dict.fromkeys("abcde", axis))
    figure = ds.ucm.plot("y", x="a", hue="b")
    assert figure.get_suptitle() == "e = 1"
    assert {float(y) for ax in figure.axes for _, ys, _ in error_bars(ax) for y in ys} == {10}


def test_close_values_keep_different_labels():
    ds = made_up({"y": 1}, x=np.arange(9.0), a=[1.00001, 1.00002])
    assert {"a = 1.00001", "a = 1.00002"} <= texts(ds.ucm.plot())


def test_without_axes_the_samples_make_a_histogram():
    y = np.random.default_rng(0).normal(size=50)
    (ax,) = made_up({"y": y}, sample=np.arange(50)).ucm.plot().axes
    assert sum(bar.get_height() for bar in ax.containers[0]) == 50
    assert ax.lines[0].get_xdata()[0] == pytest.approx(y.mean())


@given(st.text(st.sampled_from("$\\{}^_%# \n\x00a\ud800"), max_size=60))
def test_text_never_turns_into_mathtext(text):
    line = labels.literal(text)
    assert line.isprintable() and not is_math_text(line)


def test_a_users_words_are_drawn_as_typed():
    names = ["_hidden", r"$\frac{$", "時間"]
    ds = made_up({"y": 1}, x=np.arange(9.0), kind=names)
    ds["y"].attrs = {"long_name": "from $1 to $2", "symbol": r"$\nonsense$"}
    ds["x"].attrs = {"long_name": "ends in \\", "symbol": r"$\beta$"}
    figure = ds.ucm.plot()
    assert figure.as_bytes("pdf").startswith(b"%PDF")
    assert {"_hidden", r"\$\frac{\$", r"from \$1 to \$2", r"ends in \ $\beta$"} <= texts(figure)


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 30])
def test_a_reports_files_are_laid_out_as_savefig_would(size):
    """Two values of z give lines with a legend, and thirty a map with a colour bar."""
    ds = made_up({"y": 1}, x=np.arange(30.0), z=np.arange(size * 1.0))
    assert ds.ucm.plot().as_files()["png"] == ds.ucm.plot().as_bytes("png")


AXES = [
    np.array([1.0]),
    np.array([0, 1e-3, 1e-1, 10, 1e3]),
    np.array([1.0, 2, 3, np.inf]),
    np.linspace(-1, 1, 33),
    np.array([16, 64, 256, 1024]),
    np.array([False, True]),
    np.array(["", "$x", "_y" * 40, "a\nb"]),
]
VALUES = [(0.0,), (1e-320, 1e308, 1), (np.nan, 1), (-np.inf, 5, 5), (1e-9, 1, 1e9), (1, 1 + 2e-16)]


@pytest.mark.slow
@settings(max_examples=30)
@given(
    axes=st.lists(st.sampled_from(AXES), max_size=3),
    pool=st.sampled_from(VALUES),
    samples=st.sampled_from([0, 1, 3]),
    cases=st.booleans(),
    array=st.booleans(),
)
def test_every_shape_of_sweep_is_drawn(axes, pool, samples, cases, array):
    rng = np.random.default_rng(0)
    coords = dict(zip("abc", axes, strict=False))
    coords |= {"case": np.arange(3)} if cases else {}
    coords |= {"sample": np.arange(samples)} if samples else {}
    ds = made_up({"y": rng.choice(pool, [*map(len, coords.values())])}, **coords)
    ds["status"].values[...] = rng.choice(4, ds["status"].shape, p=[0.1, 0.7, 0.1, 0.1])
    if cases:
        ds = ds.assign_coords(p=("case", [0.5, 0.5, 2]), q=("case", ["u", "v", "u"]))
    if array:
        ds["y"] = ds["y"] * xr.DataArray([1, 1, np.nan], {"step": np.arange(3)})
    drawn = [plate.figure.as_bytes("png", dpi=20) for plate in plates(ds)]
    has_value = ((abs(ds["y"]) < 1e300) & (ds["status"] == 1)).any()
    assert bool(drawn) == bool(has_value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var": "zz"}, "Did you mean 'z'"),
        ({"x": "c"}, "not an axis"),
        ({"x": "a", "hue": "a"}, "different axes"),
        ({"y": "a"}, "both x and y"),
        ({"at": "high"}, "finite number"),
        ({"at": 99}, "range from 0 to 3"),
    ],
)
def test_bad_arguments_get_a_message(options, message):
    ds = made_up({"z": np.arange(4)}, a=np.arange(4.0), b=np.arange(4.0))
    with pytest.raises(InputError, match=message):
        ds.ucm.plot(**options)


def test_no_global_state_is_touched():
    before = dict(matplotlib.rcParams.copy())
    pyplot = sys.modules.get("matplotlib.pyplot")
    assert made_up({"y": 1}, x=np.arange(3.0)).ucm.plot()._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams.copy()) == before
    assert sys.modules.get("matplotlib.pyplot") is pyplot


@pytest.mark.slow
@pytest.mark.parametrize("names", [("variable", "value"), ("y", "x"), ("contour", "vertex")])
def test_any_names_will_do(names):
    axis = np.arange(4.0)
    ds = made_up({"z": axis}, **dict.fromkeys(names, axis))
    assert [plate.name for plate in plates(ds)] == ["z", "z_map"]
    assert "1.5" in texts(ds.ucm.plot(at=1.5))


def test_one_error_serves_a_whole_array():
    ds = made_up({"y_error": 0.5}, sample=[0]).squeeze(drop=True)
    ds["y"] = xr.DataArray([1.0, *[np.nan] * 39], {"step": np.arange(40)})
    ((x, y, error),) = error_bars(ds.ucm.plot().axes[0])
    assert [*x, *y, *error] == [0, 1, 0.5]


def test_a_matrix_is_a_heat_map():
    matrix = np.arange(16.0).reshape(4, 4)
    coords = {"i": np.arange(4), "j": np.arange(4)}
    _, heat_map = plates(xr.Dataset({"c": (("i", "j"), matrix), "status": np.int8(1)}, coords))
    np.testing.assert_array_equal(heat_map.figure.axes[0].collections[0].get_array(), matrix.T)
