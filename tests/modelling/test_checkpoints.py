"""A point that is left and taken up again gives the bits of an undisturbed one."""

# ruff: noqa: NPY002

import collections
import errno
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import ucmdist
from ucmdist.guard.files import audit
from ucmdist.guard.files.recorder import Recorder
from ucmdist.guard.randomness import isolation
from ucmdist.modelling import Status, compute, compute_point
from ucmdist.modelling.calling import resuming
from ucmdist.modelling.calling.checkpoint_files import Checkpoints
from ucmdist.modelling.checkpoints.checkpoint import Checkpoint
from ucmdist.modelling.checkpoints.state_format import decode, encode
from ucmdist.modelling.streams import Seeding

STEPS = 5
POINT = {"x": 1.0}
HELD = np.random.default_rng()
HELD_LEGACY = np.random.RandomState()


@pytest.fixture
def late(tmp_path):
    """Each attempt at a point ends at its first save."""
    return Checkpoints(tmp_path / "checkpoints", "source", deadline=-1)


def summing(draw, steps=None):
    """A model that adds up draws, and notes in `steps` each step that it takes."""

    @ucmdist.model(outputs=["total"])
    def total(x: float, *, rng, disorder, checkpoint):
        early = [np.random.default_rng(rng.integers(2**32)), *rng.spawn(1)]
        state = checkpoint.load() or {"step": 0, "total": x, "own": rng.spawn(1)[0], "rng": rng}
        while state["step"] < STEPS:
            state["total"] += draw(rng=rng, disorder=disorder, early=early, state=state)
            state["step"] += 1
            if steps is not None:
                steps.append(state["step"])
            checkpoint.save(state)
        return state["total"]

    return total


def from_rng(rng, **_):
    return rng.normal()


def attempts(model, checkpoints, points=POINT):
    """The results of the attempt that ends the last point, and how many it took."""
    for count in range(1, 100):
        results = compute(model, points, checkpoints=checkpoints)
        if results.status[-1] != Status.PENDING:
            return results, count
    raise AssertionError("the point does not end")


def only_file(checkpoints):
    (file,) = checkpoints.folder.iterdir()
    return file


DRAWS = {
    "rng": from_rng,
    "half a word": lambda rng, **_: float(rng.random(dtype=np.float32)),
    "disorder": lambda disorder, **_: disorder.normal(),
    "spawned": lambda rng, disorder, **_: rng.spawn(1)[0].random() + disorder.spawn(2)[1].random(),
    "made before load": lambda early, **_: early[0].normal() + early[1].spawn(1)[0].normal(),
    "in the state": lambda state, **_: state["own"].normal() + state["own"].spawn(1)[0].normal(),
    "rng in the state": lambda state, rng, **_: state["rng"].normal() * rng.normal(),
    "numpy": lambda **_: np.random.normal(),
    "random": lambda **_: random.gauss(),
    "held": lambda **_: HELD.normal() + HELD_LEGACY.normal(),
    "unseeded": lambda **_: np.random.default_rng().normal() + random.Random().random(),
    "only late": lambda state, **_: np.random.normal() if state["step"] > 2 else 1.0,
}


@pytest.mark.parametrize("seeded", [True, False])
@pytest.mark.parametrize("name", DRAWS)
def test_a_point_that_is_left_at_every_save_ends_with_the_same_bits(
    late, monkeypatch, name, seeded
):
    expected = compute_point(summing(DRAWS[name]), POINT)["total"]
    if not seeded:  # As after a worker's first hundred points.
        monkeypatch.setattr(isolation, "_SEEDED_CALLS", 0)
    for _ in range(STEPS):
        results = compute(summing(DRAWS[name]), POINT, checkpoints=late)
        assert results.status[0] == Status.PENDING
    results = compute(summing(DRAWS[name]), POINT, checkpoints=late)
    assert results.values["total"][0] == expected


LAZY = """
import sys
from pathlib import Path
import ucmdist
from ucmdist.modelling import compute
from ucmdist.modelling.calling.checkpoint_files import Checkpoints

@ucmdist.model(outputs=["y"])
def lazy(*, checkpoint):
    step, total = checkpoint.load() or (0, 0.0)
    import numba._helperlib as helpers
    state = helpers.rnd_get_np_state_ptr()
    for step in range(step, 2):
        words = helpers.rnd_get_state(state)[1]
        total += words[1]
        helpers.rnd_shuffle(state)
        checkpoint.save((step + 1, total))
    return total

late = Checkpoints(Path(sys.argv[1]), "", deadline=-1) if sys.argv[1:] else None
print(compute(lazy, {}, checkpoints=late).values["y"][0])
"""


@pytest.mark.slow
def test_numbas_generator_comes_back_though_the_point_itself_imports_numba(tmp_path):
    def attempt(*folder):
        return subprocess.check_output([sys.executable, "-c", LAZY, *folder], text=True).strip()

    assert [attempt(tmp_path) for _ in range(3)] == ["nan", "nan", attempt()]


@pytest.mark.parametrize("name", ["rng", "numpy", "held"])
def test_threads_may_compute_the_same_points_at_once(late, name):
    model = summing(lambda **given: time.sleep(1e-3) or DRAWS[name](**given))
    expected = [compute_point(model, {"x": x})["total"] for x in (1.0, 2.0)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda x: attempts(model, late, {"x": x})[0], [1.0, 2.0, 1.0, 2.0])
    assert [each.values["total"][0] for each in found] == 2 * expected


def test_no_step_is_repeated_and_later_points_wait(late):
    steps = []
    model, points = summing(from_rng, steps), {"x": [1.0, 2.0]}
    assert compute(model, points, checkpoints=late).status.tolist() == [Status.PENDING] * 2
    results, count = attempts(model, late, points)
    assert steps == 2 * [1, 2, 3, 4, 5]
    assert count == 2 * STEPS
    assert np.array_equal(results.values["total"], compute(model, points).values["total"])


def test_a_point_is_left_one_step_before_the_deadline(tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(resuming, "monotonic", lambda: 100.0 * len(steps))
    checkpoints = Checkpoints(tmp_path, "", interval=1e9, deadline=390)
    results = compute(summing(from_rng, steps), POINT, checkpoints=checkpoints)
    assert (results.status[0], steps) == (Status.PENDING, [1, 2, 3])


def test_a_model_that_catches_everything_gives_no_half_result(late):
    @ucmdist.model(outputs=["y"])
    def stubborn(*, checkpoint):
        try:
            checkpoint.save({})
        except BaseException:
            return 1.0
        return 2.0

    assert compute(stubborn, {}, checkpoints=late).status[0] == Status.PENDING


def test_a_file_belongs_to_one_point_and_one_source(late):
    model, seed = summing(from_rng), Seeding(3)
    for _ in range(2):
        compute(model, {"x": 2.0, "sample": 1}, seed=seed, checkpoints=late)
    grown = {"x": np.array([1.0, 2.0]), "sample": np.array(1)}
    assert late.writes(model, grown, seed) == 2
    assert late.writes(model, grown, Seeding(4)) == 0
    assert late.writes(model, {"x": 2.0, "sample": 0}, seed) == 0
    assert replace(late, source="edited").writes(model, grown, seed) == 0

    only_file(late).with_suffix(".half").touch()
    late.remove(model, {"x": 1.0, "sample": 1}, seed)
    assert len(late.names()) == 2
    replace(late, source="edited").remove(model, grown, seed)
    assert not late.names()


@pytest.mark.parametrize("loads", [True, False])
def test_the_same_state_again_is_no_progress(late, loads):
    @ucmdist.model(outputs=["y"])
    def stuck(*, rng, checkpoint):
        if loads:
            checkpoint.load()
        while True:
            rng.random()
            checkpoint.save({"a": np.arange(3)})

    for _ in range(3):
        compute(stuck, {}, checkpoints=late)
        assert late.writes(stuck, {}, Seeding()) == loads


def test_any_damage_costs_only_progress(late):
    model, rng = summing(from_rng), np.random.default_rng(0)
    compute(model, POINT, checkpoints=late)
    whole, expected = only_file(late).read_bytes(), compute_point(model, POINT)["total"]
    for place in [0, len(whole) - 1, *rng.integers(len(whole), size=20)]:
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            only_file(late).write_bytes(damaged)
            assert late.writes(model, POINT, Seeding()) == 0
            results = compute(model, POINT, checkpoints=replace(late, deadline=np.inf))
            assert results.values["total"][0] == expected


def test_another_users_file_is_not_read(late, monkeypatch):
    steps = []
    compute(summing(from_rng, steps), POINT, checkpoints=late)
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    compute(summing(from_rng, steps), POINT, checkpoints=late)
    assert steps == [1, 1]


def test_an_edit_of_an_installed_package_voids_its_checkpoints(tmp_path, late, monkeypatch):
    package, steps = tmp_path / "site-packages" / "simulators", []
    package.mkdir(parents=True)
    monkeypatch.setitem(
        sys.modules, "simulators", SimpleNamespace(__file__=f"{package}/__init__.py")
    )
    model = summing(from_rng, steps)
    model.function.__module__ = "simulators.models"
    for text in ("CHUNK = 8", "CHUNK = 8", "CHUNK = 9"):
        (package / "loops.py").write_text(text)
        resuming.installed_code.cache_clear()  # As in a new process.
        compute(model, POINT, checkpoints=late)
    assert steps == [1, 2, 1]


def test_a_missing_disk_fails_no_point_and_gets_no_folder(tmp_path, late):
    missing = replace(late, folder=tmp_path / "study" / "checkpoints")
    assert compute(summing(from_rng), POINT, checkpoints=missing).status[0] == Status.DONE
    assert not list(tmp_path.iterdir())


def test_a_full_disk_fails_no_point_and_keeps_the_earlier_file(late, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    compute(summing(from_rng), POINT, checkpoints=late)
    earlier = only_file(late).read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    assert compute(summing(from_rng), POINT, checkpoints=late).status[0] == Status.DONE
    assert only_file(late).read_bytes() == earlier


@pytest.mark.parametrize("change", ["nothing", "contents", "listing", "presence"])
def test_changed_data_void_a_checkpoint_and_others_stay_inputs(tmp_path, late, change):
    data, steps = tmp_path / "data", []
    data.mkdir()
    (data / "a").write_text("1")

    def draw(state, **_):
        if state["step"]:
            return 0
        return sum(int(file.read_text()) for file in data.iterdir()) + (tmp_path / "b").exists()

    def attempt():
        with audit.observing(recorder := Recorder()):
            compute(summing(draw, steps), POINT, checkpoints=late)
        return recorder.report().states

    first = attempt()
    assert set(first) == {f"{data}/a", f"{data}//*", f"{tmp_path}/b"}
    if change == "nothing":
        assert (attempt(), steps) == (first, [1, 2])
    else:
        changed = {"contents": "data/a", "listing": "data/c", "presence": "b"}[change]
        (tmp_path / changed).write_text("22")
        attempt()
        assert steps == [1, 1]


def round_trip(state):
    line, *rest = encode(state, {})
    return decode(bytes(line), memoryview(b"".join(rest)), {})


def test_a_state_comes_back_with_its_types():
    cube = np.arange(24.0).reshape(2, 3, 4)
    state = {
        "python": [None, True, 1, -(7**900), 1.0, -0.0, np.inf, np.nan, 2j, "é\n", b"\0", ((),)],
        "numpy": [np.float32(0.1), np.float64(1), np.uint64(2**63), np.bool_(1), np.str_("")],
        "arrays": [np.array(3), np.empty((0, 2)), cube[:, ::2], cube.astype(">i2"), cube > 3],
        "more": [np.array(["a", "bc"]), np.array([1j]), np.array(["2020"], "M8[D]")],
        (1, 2.0): {3: ["list", "again"]},
    }
    assert repr(round_trip(state)) == repr(state)
    for array in (cube.T, cube.transpose(1, 2, 0)):
        back = round_trip(array)
        assert np.array_equal(back, array)
        assert (back.strides, back.flags.writeable) == (array.strides, True)
    shared = [cube]
    back = round_trip([shared, cube, shared])
    assert back[0] is back[2]
    assert back[0][0] is back[1]


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ([1, {2}], "state['a'][1] is of the type set"),
        (np.array([None]), "state['a'] has the dtype object"),
        (np.ma.array([1]), "MaskedArray"),
        (collections.defaultdict(int), "defaultdict"),
        (LOOP, "holds itself"),
    ],
)
@pytest.mark.parametrize("kept", [True, False])
def test_a_state_that_is_no_data_fails_at_the_first_save(tmp_path, value, words, kept):
    @ucmdist.model(outputs=["y"])
    def wrong(*, checkpoint):
        checkpoint.save({"a": value})

    results = compute(wrong, {}, checkpoints=Checkpoints(tmp_path, "") if kept else None)
    assert results.status[0] == Status.FAILED
    assert words in results.causes[0].message


def test_a_direct_call_needs_no_checkpoint():
    @ucmdist.model(outputs=["y"])
    def plain(x, checkpoint):
        state = checkpoint.load()
        checkpoint.save({"x": x})
        with pytest.raises(RuntimeError, match="before the first"):
            checkpoint.load()
        return state

    assert plain(1) is plain(x=1) is plain(1, Checkpoint()) is None
    assert (plain.takes_checkpoint, list(plain.parameters)) == (True, ["x"])


def test_a_parameter_may_be_named_checkpoint():
    def typed(checkpoint: int):
        return checkpoint

    declare = ucmdist.model(outputs=["y"])
    declared = ucmdist.model(outputs=["y"], parameters=[ucmdist.Parameter("checkpoint")])
    for model in (
        declare(typed),
        declare(lambda checkpoint=1: checkpoint),
        declared(lambda checkpoint: checkpoint),
    ):
        assert compute_point(model, {"checkpoint": 3}) == {"y": 3}
    with pytest.raises(ucmdist.InputError, match="vectorised function cannot take a checkpoint"):
        ucmdist.model(outputs=["y"], vectorized=True)(lambda x, checkpoint: x)


@pytest.mark.parametrize(("vectorized", "expected"), [(False, [0, 1, 2]), (True, [0, 0, 0])])
def test_the_marker_shows_the_row_in_progress(vectorized, expected):
    marker = memoryview(bytearray(b"\xff" * 8)).cast("q")
    model = ucmdist.model(outputs=["y"], vectorized=vectorized)(lambda x: 0 * x + marker[0])
    assert compute(model, {"x": [5, 6, 7]}, marker=marker).values["y"].tolist() == expected
