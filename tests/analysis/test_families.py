import numpy as np
import pytest
from scipy.optimize import brentq, fsolve

from tests.analysis.grids import solved, swept, tabulated
from ucmdist import InputError
from ucmdist.modelling import compute, compute_point
from ucmdist.modelling.registry import installed_model

ZETA = np.linspace(0, 20, 11)


def critical_load(**teacher):
    return compute_point(installed_model("ucm.critical"), teacher)["alpha_hat_c"]


def along_zeta_1(members):
    return members.swap_dims(vertex="zeta_1")


@pytest.fixture(scope="module")
def teachers():
    return swept(L=2, level=[0, 1], zeta_1=ZETA, zeta_2=ZETA)


def test_at_level_0_a_family_learns_almost_alike():
    members = swept(L=2, zeta_1=np.linspace(0, 8, 9), zeta_2=ZETA).ucm.family(20)
    curve = along_zeta_1(members)
    np.testing.assert_allclose(curve.zeta_2.sel(zeta_1=[0, 2, 8]), [6.264, 6.782, 4.704], atol=5e-4)
    ends = curve.sel(zeta_1=[0, 8])
    np.testing.assert_allclose(ends.alpha_hat_s, [18.833, 18.825], atol=5e-4)
    np.testing.assert_allclose(ends.eps_c, [0.1385, 0.1392], atol=5e-5)
    np.testing.assert_allclose(ends.eps_plateau, [0.182, 0.187], atol=5e-4)
    spread = members.ucm.spread().squeeze()
    assert spread.alpha_hat_s_spread == np.ptp(members.alpha_hat_s.values)
    assert 0.004 < spread.eps_plateau_spread <= spread.curve_gap < 0.007


def test_at_level_1_a_family_does_not():
    ds = swept(L=2, level=1, zeta_1=np.geomspace(1, 64, 13), zeta_2=np.geomspace(1, 2000, 9))
    spread = ds.ucm.family(30).ucm.spread().squeeze()
    for name, low, high, digit in [
        ("alpha_hat_s", 27.51, 27.85, 0.01),
        ("eps_c", 0.058, 0.275, 0.001),
        ("eps_plateau", 0.073, 0.282, 0.001),
    ]:
        found = [spread[f"{name}_min"], spread[f"{name}_max"]]
        np.testing.assert_allclose(found, [low, high], atol=digit / 2)
    assert spread.curve_gap > 0.2


@pytest.mark.parametrize(("var", "value"), [("alpha_hat_c", 20), ("eps_plateau", 0.18)])
@pytest.mark.parametrize("level", [0, 1])
def test_the_gap_between_learning_curves_is_that_of_a_fine_scan(teachers, level, var, value):
    members = teachers.sel(level=level).ucm.family(value, var)
    spread = members.ucm.spread().squeeze()
    beside = np.outer(members.alpha_hat_c, [1 - 1e-7, 1 + 1e-7]).ravel()
    loads = np.concatenate([beside, np.geomspace(1.001, 1e9, 1500)])[:, None]
    mesh = np.broadcast_arrays(members.zeta_1.values, members.zeta_2.values, loads)
    points = {n: m.ravel() for n, m in zip(["zeta_1", "zeta_2", "alpha_hat"], mesh, strict=True)}
    eps_g = compute(installed_model("ucm.curve"), {"L": 2, "level": level, **points}).values[
        "eps_g"
    ]
    widest = np.ptp(eps_g.reshape(loads.size, -1), axis=1).max()
    assert spread.curve_gap == pytest.approx(widest, rel=1e-4)
    there = solved(members, "ucm.curve", alpha_hat=spread.curve_gap_at.item())["eps_g"]
    assert np.ptp(there) == spread.curve_gap


def test_a_teacher_off_the_grid_has_one_family_per_level(teachers):
    teacher = {"zeta_1": 2.5, "zeta_2": 6.1}
    members = teachers.ucm.family(teacher)
    loads = [critical_load(L=2, level=level, **teacher) for level in (0, 1)]
    np.testing.assert_allclose(solved(members)["alpha_hat_c"], np.take(loads, members.level), 1e-9)
    assert not set(members.branch[members.level == 0].values) & set(
        members.branch[members.level == 1].values
    )
    spread = members.ucm.spread()
    assert spread.contour.values.tolist() == loads
    assert spread.level.values.tolist() == [0, 1]
    assert set(teachers.ucm.family(teacher | {"level": 1}).level.values) == {1}
    assert teachers.ucm.family({"zeta": 3}).contour[0] == critical_load(L=2, zeta=3)


def test_a_family_runs_across_depths():
    members = swept(L=[1, 2, 3], zeta=ZETA).ucm.family({"L": 3, "zeta": 1})
    load = critical_load(L=3, zeta=1)
    roots = [brentq(lambda z, L=L: critical_load(L=L, zeta=z) - load, 0, 20) for L in (1, 2, 3)]
    assert members.L.values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(members.zeta, roots, rtol=1e-9)
    assert members.ucm.spread().members.values.tolist() == [3]
    assert members.ucm.spread(by="L").curve_gap.values.tolist() == [0, 0, 0]


def test_a_level_that_the_teacher_lacks_is_noted():
    ds = swept(L=[1, 2], level=[0, 1], zeta_1=ZETA, zeta_2=ZETA)
    with pytest.warns(UserWarning, match="no alpha_hat_c at level 1"):
        members = ds.ucm.family({"L": 1, "zeta_1": 10})
    assert set(members.L.values) == {1, 2}


def test_a_surface_has_a_vertex_on_every_edge_that_it_crosses():
    ds = swept(L=3, zeta_1=ZETA, zeta_2=ZETA, zeta_3=ZETA)
    members = ds.ucm.family(40)
    above = (ds.alpha_hat_c > 40).values
    assert members.sizes["vertex"] == sum(np.diff(above, axis=axis).sum() for axis in range(3))
    np.testing.assert_allclose(solved(members)["alpha_hat_c"], 40, rtol=1e-9)


def test_without_a_solver_the_teachers_value_is_interpolated():
    ds = tabulated(lambda x, y, n: n * (x + y), x=ZETA, y=ZETA, n=[1, 2])
    members = ds.ucm.family({"x": 2.5, "y": 4})
    np.testing.assert_allclose(members.x + members.y, 6.5)
    assert members.ucm.spread().contour.values.tolist() == [6.5, 13]
    with pytest.raises(InputError, match="outside the sweep: 0 to 20"):
        ds.ucm.family({"x": 21, "y": 4})


@pytest.mark.parametrize(
    ("of", "message"),
    [
        ({"zeta_1": 1}, "varies zeta_2"),
        ({"zeta_1": 1, "zeta2": 1}, "Did you mean 'zeta_2'"),
        ({"zeta": -1}, "out of range"),
        ({"zeta": 1, "L": 1.5}, "integer"),
        ({"zeta": 1, "zeta_3": 1}, "zeta_3 has no effect"),
        ({"zeta": 1, "level": 2}, "only 0, 1"),
        ({"zeta_1": 0, "zeta_2": 1e6}, "range from"),
        (2, "range from"),
        ([20, 30], "Give 1 value"),
    ],
)
def test_bad_teachers(teachers, of, message):
    with pytest.raises(InputError, match=message):
        teachers.ucm.family(of)


@pytest.mark.parametrize("axis", [ZETA, np.array([0, *np.geomspace(0.1, 1e4, 6)])])
@pytest.mark.parametrize("teacher", [(2.5, 6.1), (0, 7), (4, 4), (20, 20), (0.3, 0), (17, 1.2)])
def test_a_teacher_is_where_its_two_families_cross(axis, teacher):
    ds = swept(L=2, level=[0, 1], zeta_1=axis, zeta_2=axis)
    named = {"zeta_1": teacher[0], "zeta_2": teacher[1]}
    found = ds.ucm.intersections(named)
    assert np.hypot(found.zeta_1 - teacher[0], found.zeta_2 - teacher[1]).min() < 1e-7
    for level in (0, 1):
        afresh = solved(found, level=level)
        np.testing.assert_allclose(
            afresh["alpha_hat_c"], critical_load(L=2, level=level, **named), 1e-9
        )
        np.testing.assert_array_equal(found.eps_c.sel(level=level), afresh["eps_c"])


def test_two_values_give_the_root_of_both_equations(teachers):
    def excess(z):
        return [
            critical_load(L=2, level=n, zeta_1=z[0], zeta_2=z[1]) - v for n, v in [(0, 20), (1, 30)]
        ]

    found = teachers.ucm.intersections([20, 30])
    np.testing.assert_allclose(
        [found.zeta_1.item(), found.zeta_2.item()], fsolve(excess, [2, 6]), 1e-7
    )
    swapped = teachers.ucm.intersections([30, 20], levels=[1, 0])
    np.testing.assert_allclose(swapped.zeta_1, found.zeta_1, rtol=1e-9)
    with pytest.raises(InputError, match="at level 1 it ranges from"):
        teachers.ucm.intersections([20, 3])


def test_three_overlaps_leave_a_line_of_teachers():
    ds = swept(L=3, level=[0, 1, 2], zeta_1=ZETA, zeta_2=ZETA, zeta_3=[4, 4.5, 5])
    found = ds.ucm.intersections({"zeta": 4.4}, levels=[1, 2])
    assert found.zeta_3.values.tolist() == [4, 4.5, 5]
    np.testing.assert_allclose(
        solved(found, level=2)["alpha_hat_c"], critical_load(L=3, level=2, zeta=4.4), 1e-9
    )


def test_intersections_without_a_solver_are_interpolated():
    line = np.linspace(-2, 2, 81)
    ds = tabulated(lambda x, level, y: np.hypot(x - level, y), x=line, level=[0, 1], y=line)
    found = ds.ucm.intersections([1.01, 1.01]).sortby("y")
    np.testing.assert_allclose(found.x, 0.5, atol=1e-3)
    np.testing.assert_allclose(found.y, np.sqrt(1.01**2 - 0.25) * np.array([-1, 1]), atol=1e-3)
