"""Sweep files and case files as people type and save them."""

import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools import ROOT, TOYS
from ucmdist import InputError
from ucmdist.sweep.build import open_sweep
from ucmdist.sweep.ranges import Range
from ucmdist.sweep.rounding import rounded
from ucmdist.sweep.spec import SweepSpec

pytestmark = pytest.mark.usefixtures("folder")
CRITICAL = 'model = "ucm.critical"\n[parameters]\n'
WITH_CASES = 'model = "ucm.critical"\ncases = "cases.csv"\n'


def grid_of(text, cases=None):
    Path("sweep.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    if cases is not None:
        Path("cases.csv").write_bytes(cases if isinstance(cases, bytes) else cases.encode())
    with open_sweep(SweepSpec.read("sweep.toml")) as sweep:
        return sweep.grid


def plain(columns):
    return {name: values.tolist() for name, values in columns.items()}


@given(st.lists(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300), min_size=1))
def test_rounding_is_that_of_printing_twelve_digits(numbers):
    assert rounded(np.array(numbers)).tolist() == [float(f"{x:.12g}") for x in numbers]


def test_rounding_in_bulk_agrees_at_ties_and_powers_of_ten():
    rng = np.random.default_rng(0)
    ties = (rng.integers(10**11, 10**12, 20_000) + 0.5) * 10.0 ** rng.integers(-20, 3, 20_000)
    powers = np.outer(10.0 ** np.arange(-15, 15), 1 + np.arange(-9, 9) * 2.0**-52).ravel()
    numbers = np.concatenate([ties, powers, rng.lognormal(0, 9, 20_000)])
    assert rounded(numbers).tolist() == [float(f"{x:.12g}") for x in numbers]


@given(st.decimals(-1000, 1000, places=3), st.decimals(-1000, 1000, places=3), st.integers(2, 50))
def test_linear_ranges_are_exact_fractions(start, stop, num):
    step = Fraction(stop - start) / (num - 1)
    expected = [float(Fraction(start) + i * step) for i in range(num)]
    assert Range(start=float(start), stop=float(stop), num=num).values().tolist() == expected


@given(st.floats(1e-6, 1), st.floats(2, 1e9), st.integers(1, 40), st.integers(2, 7))
def test_a_finer_log_range_holds_the_coarser(start, stop, steps, factor):
    coarse, fine = (
        Range(start=start, stop=stop, num=n + 1, scale="log").values()
        for n in (steps, steps * factor)
    )
    assert fine[::factor].tolist() == coarse.tolist()


def test_axes_keep_their_order_and_are_sorted_and_rounded():
    grid = grid_of(
        CRITICAL + "zeta_2 = [0.30000000000000004, 0.3, -0.0]\nlevel = [1e0, 0.0]\nL = 2.0\n"
        'zeta_1 = { start = 0.01, stop = 1e3, num = 6e0, scale = "log" }\n'
        'student = ["matched", "free"]\nzeta = 1'
    )
    assert list(plain(grid.axes).items()) == [
        ("zeta_2", [0, 0.3]),
        ("level", [0, 1]),
        ("zeta_1", [0.01, 0.1, 1, 10, 100, 1000]),
        ("student", ["matched", "free"]),
    ]
    assert not np.signbit(grid.axes["zeta_2"]).any()
    assert grid.axes["level"].dtype == grid.fixed["L"].dtype == np.int64


def test_a_range_may_give_its_step():
    grid = grid_of(CRITICAL + "L = 1\nzeta = { start = 0, stop = 0.3, step = 0.1 }")
    assert grid.axes["zeta"].tolist() == [0, 0.1, 0.2, 0.3]


def test_a_byte_order_mark_and_crlf_change_nothing():
    text = CRITICAL + "L = [1, 2]  # ζ stays 0\n"
    assert plain(grid_of(text.replace("\n", "\r\n").encode("utf-8-sig")).axes) == {"L": [1, 2]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "ucm.critcal"', "Did you mean 'ucm.critical'"),
        ('modle = "ucm.critical"', "Did you mean 'model'"),
        ('model = "ucm.critical"\n[paramters]', "Did you mean 'parameters'"),
        ('model = "none.py:f"', "no file .*none.py"),
        ('model = "no.such.module:f"', "no module"),
        (f'model = "{TOYS}:lien"', "Did you mean 'line'"),
        (f'model = "{TOYS}:_log"', "not a model"),
        ('[parameters]\nmodel = "ucm.critical"', "move `model` above"),
        (f'model = "{TOYS}:noisy"\nsamples = 2.5', "samples = 2.5"),
        (f'model = "{TOYS}:noisy"\nseed = -1', "seed = -1"),
        (CRITICAL + "L = 1\nseed = 1", "move `seed` above"),
        (CRITICAL + "L = 2\nzeta2 = 1", "Did you mean 'zeta_2'"),
        (CRITICAL + "zeta = 1", "needs L"),
        (CRITICAL + "L = 1\nzeta = [1, -1]", "zeta: -1 is out of range"),
        (CRITICAL + "L = 1\nzeta = []", "zeta: the list is empty"),
        (CRITICAL + "L = 1\nzeta = nan", "zeta: nan"),
        (CRITICAL + "L = 1\nzeta = inf", "zeta: give a finite number"),
        (CRITICAL + 'L = 1\nzeta = "1"', "zeta: expected a number"),
        (CRITICAL + "L = 1\nzeta = [[1]]", "zeta: expected a number"),
        (CRITICAL + "L = 1\nzeta = 0,5", "not valid TOML.*line 4"),
        (CRITICAL + "L = true", "L: expected an integer"),
        (CRITICAL + "L = 2.5", "L: expected an integer, not 2.5"),
        (CRITICAL + "L = 17", "at most 16"),
        (CRITICAL + "L = 1e30", "too large"),
        (CRITICAL + "L = { start = 1, stop = 2, num = 3 }", "not 1.5"),
        (CRITICAL + 'L = 1\nstudent = "mached"', "Did you mean 'matched'"),
        (CRITICAL + "L = [1, 2]\nzeta_3 = 1", "zeta_3 has no effect.*L ≥ 3"),
        (CRITICAL + "L = 1\nzeta_1 = 1\nzeta = [1, 2]", "every zeta_j overrides it"),
        (CRITICAL + 'L = 1\nzeta = { start = 0, stop = 1, num = 3, scale = "log" }', "zero"),
        (CRITICAL + "L = 1\nzeta = { start = 0, stop = 1, nun = 3 }", "Did you mean 'num'"),
        (CRITICAL + "L = 1\nzeta = { start = 0, stop = 1, num = 0 }", "num = 0"),
        (CRITICAL + "L = 1\nzeta = { start = 0, stop = 1 }", "either num"),
        (CRITICAL + "L = 1\nzeta = { start = 0, stop = 1, step = 0.3 }", "do not end at"),
        (CRITICAL.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_gets_one_message_that_names_the_file(text, message):
    with pytest.raises(InputError, match=f"^sweep.toml: .*{message}"):
        grid_of(text)


@pytest.mark.parametrize("lengths", [(10**7 + 1, 1), (10**7, 1001), (10**15, 10**15)])
def test_too_many_points_are_refused_before_anything_is_allocated(lengths):
    grid_of(CRITICAL + "L = 1")
    axes = (f"zeta_{j} = {{ start = 1, stop = 1, num = {n} }}\n" for j, n in enumerate(lengths, 1))
    tracemalloc.start()
    with pytest.raises(InputError, match="over the limit"):
        grid_of(CRITICAL + "L = 2\n" + "".join(axes))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize(
    "cases",
    [
        "L,zeta_1\n1,0.5\n2,1250.25\n",
        "\ufeffL,zeta_1\r\n1,0.5\r\n2,1250.25\r\n,\r\n\r\n",
        "L,zeta_1\r1,0.5\r2,1250.25",
        "L;zeta_1\n1;0,5\n2;1250,25\n",
        "sep=;\nL;zeta_1\n1;0.5\n2;1250.25\n",
        "L\tzeta_1\n1\t0.5\n2\t1250.25\n",
        '"L", "Zeta 1",,\n"1.0", 5E-01 ,,\n2.00,1.25025E+03,,\n',
        ",zeta_1,L\n0,.5,1\n1,1250.25,2\n",
    ],
)
def test_a_case_file_from_a_spreadsheet_reads_like_a_clean_one(cases):
    assert plain(grid_of(WITH_CASES, cases).cases) == {"L": [1, 2], "zeta_1": [0.5, 1250.25]}


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("L,zeta_1\n1,0,5\n", "line 2 has 3 cells"),
        ("L,zeta_1\n1\n", "line 2 has 1 cells"),
        ('L,zeta_1\n1,"1,250"\n', "line 2, column zeta_1: '1,250'"),
        ("L;zeta_1\n1;1.250\n", "decimals or thousands"),
        ("L,zeta_1\n1,01-May\n", "not a plain number"),
        ("L,zeta_1\n1,1\n1,\n", "case 2 has no zeta_1"),
        ("L,zeta_1\n1,-1\n", "out of range"),
        ("L,zetta_1\n1,1\n", "Did you mean 'zeta_1'"),
        ("L,L\n1,1\n", "twice"),
        ("1,0.5\n2,0.5\n", "names no parameter"),
        ("My teachers\nL,zeta_1\n1,1\n", "no title above"),
        ("L,zeta_1\n", "at least one case"),
        ("L,zeta_1\n1,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_case_file_gets_a_message(cases, message):
    with pytest.raises(InputError, match=message):
        grid_of(WITH_CASES, cases)


def test_parameters_override_a_column_and_blanks_stand_where_nothing_applies():
    grid = grid_of(WITH_CASES + "parameters.level = [0, 1]", "L,zeta_2,level\n1,,0\n2,3,0\n")
    assert list(grid.axes) == ["case", "level"]
    np.testing.assert_equal(plain(grid.cases), {"L": [1, 2], "zeta_2": [np.nan, 3]})


def test_text_that_was_guarded_against_spreadsheets_comes_back_as_it_was():
    sweep = f'model = "{TOYS}:fragile"\ncases = "cases.csv"'
    assert grid_of(sweep, "a,how\n1,'=1+1\n2,'tis\n").cases["how"].tolist() == ["=1+1", "'tis"]


def test_an_inline_case_inherits_what_it_leaves_out():
    cases = "cases = [{ zeta_1 = 1 }, { zeta_2 = 2, level = 1 }]\n"
    grid = grid_of(cases + CRITICAL + "L = 2\nzeta = 7")
    assert plain(grid.cases) == {"zeta_1": [1, 7], "zeta_2": [7, 2], "level": [0, 1]}


@pytest.mark.parametrize("path", sorted((ROOT / "sweeps").glob("*.toml")), ids=lambda p: p.stem)
def test_the_shipped_sweeps_are_valid(path):
    with open_sweep(SweepSpec.read(path)) as sweep:
        assert sweep.grid.size > 0
