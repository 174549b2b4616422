"""Generators that a model is not given: each point and sample has its own streams in them too."""

import copy
import ctypes
import gc
import hashlib
import multiprocessing
import pickle
import random
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cloudpickle
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import normal
from scipy.stats import norm

import ucmdist
from tests.tools import cli, load, write_toml
from ucmdist.guard.randomness import isolation
from ucmdist.modelling import compute, compute_point
from ucmdist.modelling.loading.loaded import seeded_import
from ucmdist.modelling.streams import Seeding
from ucmdist.numba_internals import numba_generators

# ruff: noqa: NPY002

RNG, LEGACY, PLAIN = np.random.default_rng(), np.random.RandomState(1), random.Random(1)
NESTED = {
    "pair": [np.random.Generator(np.random.Philox(1)), np.random.RandomState(np.random.SFC64())]
}
FROZEN = norm(3)


@numba.njit
def compiled_numpy():
    return np.random.standard_normal()


@numba.njit
def compiled_random():
    return random.random()


class Slotted:
    __slots__ = ("rng",)

    def __init__(self):
        self.rng = np.random.default_rng(1)

    def __call__(self):
        return self.rng.random()


class Shared:
    rng = random.Random(2)


class Heir(Shared):
    def draw(self):
        return self.rng.random()


def closure():
    rng = np.random.default_rng(1)
    return lambda: rng.random()


DRAWS = {
    "np.random": lambda: np.random.random(),
    "np.random, which keeps a spare normal": lambda: np.random.normal(),
    "from numpy.random import": lambda: normal(),
    "scipy": lambda: norm.rvs(),
    "frozen scipy": lambda: FROZEN.rvs(),
    "random.random": lambda: random.random(),
    "random.gauss": lambda: random.gauss(),
    "random.randrange": lambda: random.randrange(2**50),
    "from random import": random.random,
    "numba np.random": lambda: compiled_numpy(),
    "numba random": lambda: compiled_random(),
    "module Generator": lambda: RNG.random(),
    "spawned from it": lambda: RNG.spawn(1)[0].random(),
    "module RandomState": lambda: LEGACY.normal(),
    "module Random": lambda: PLAIN.gauss(),
    "in containers": lambda: NESTED["pair"][0].random() + NESTED["pair"][1].normal(),
    "closure": closure(),
    "slot": Slotted(),
    "inherited class attribute": Heir().draw,
    "partial": partial(lambda rng: rng.random(), np.random.default_rng(1)),
    "default": lambda rng=np.random.default_rng(1): rng.random(),  # noqa: B008
    "new Generator": lambda: np.random.default_rng().random(),
    "new RandomState": lambda: np.random.RandomState().random(),
    "new and copied": lambda: copy.deepcopy(np.random.default_rng()).random(),
    "new, several": lambda: sum(np.random.default_rng().random() for _ in range(3)),
    "reseeded from the system": lambda: np.random.seed() or np.random.random(),
    "new Random": lambda: random.Random().random(),
}
each_way = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
POINTS = {"x": np.arange(40) // 4, "sample": np.arange(40) % 4}


def model_of(function, **declarations):
    return ucmdist.model(outputs=["y"], **declarations)(function)


def alone(function, points, seed=0):
    """Each point as the only one of a model that has never been called."""
    rows = zip(*points.values(), strict=True)
    each = (dict(zip(points, row, strict=True)) for row in rows)
    return [compute_point(model_of(function), point, seed=seed)["y"] for point in each]


def global_states():
    compiled = [generator.state() for generator in numba_generators().values()]
    held = [RNG.bit_generator.state, LEGACY.get_state(), PLAIN.getstate()]
    return pickle.dumps([np.random.get_state(), compiled, held])


def next_words_of_random():
    """Dask's idle threads draw from `random` in this process, so its stream may move on."""
    ahead = random.Random()
    ahead.setstate(random.getstate())
    return {ahead.getrandbits(32) for _ in range(5000)}


@pytest.fixture
def watch_only(monkeypatch):
    """As after a model's first hundred points, when cheap ones are no longer seeded."""
    monkeypatch.setattr(isolation, "_SEEDED_CALLS", 0)


@pytest.mark.slow
@each_way
def test_each_point_and_sample_has_a_stream_that_only_the_seed_changes(draw):
    calls = []

    def function(x: int):
        calls.append(x)
        return draw()

    np.random.normal(), random.gauss(), compiled_numpy()  # Each leaves a spare number.
    before, ahead = global_states(), next_words_of_random()
    results = compute(model_of(function), POINTS)
    assert global_states() == before
    assert random.getrandbits(32) in ahead
    assert results.drew
    assert len(calls) == len(set(results.values["y"])) == 40
    assert results.values["y"].tolist() == alone(function, POINTS)
    assert not set(results.values["y"]) & set(alone(function, POINTS, seed=1))


@each_way
def test_copies_of_a_live_model_on_two_workers_share_no_stream(draw):
    pickled = cloudpickle.dumps(model_of(lambda x: draw()))
    one, other = (compute(pickle.loads(pickled), {"x": xs}) for xs in ([0, 1, 2], [2, 3, 4]))
    assert one.values["y"][2] == other.values["y"][0]
    assert len({*one.values["y"], *other.values["y"]}) == 5


@each_way
@pytest.mark.usefixtures("watch_only")
def test_threads_and_late_draws_change_nothing(draw):
    def function(x: int):
        first = draw() if x % 3 == 2 else 0
        time.sleep(1e-4)
        return first + (draw() if x % 3 == 2 else 0)

    model, xs = model_of(function), np.arange(36)
    compute(model, {"x": 0})
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda some: compute(model, {"x": some}), np.split(xs, 6))
    assert [y for part in parts for y in part.values["y"]] == alone(function, {"x": xs})


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.lists(st.sampled_from([None, None, *DRAWS]), min_size=1, max_size=12),
    st.booleans(),
    st.sampled_from([0, 3, 1000]),
    st.data(),
)
def test_any_mix_of_generators_order_and_blocks_gives_the_same_bits(ways, vectorized, seeded, data):
    def function(x: int):
        return DRAWS[ways[x]]() if ways[x] else -1.0

    def on_arrays(x: int):
        return [function(each) for each in x]

    model = model_of(on_arrays if vectorized else function, vectorized=vectorized)
    expected = [
        compute_point(model_of(model.function, vectorized=vectorized), {"x": x})["y"]
        for x in range(len(ways))
    ]
    order = np.array(data.draw(st.permutations(range(len(ways)))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(isolation, "_SEEDED_CALLS", seeded)
        for block in np.array_split(order, data.draw(st.integers(1, len(ways)))):
            results = compute(model, {"x": block})
            assert results.values["y"].tolist() == [expected[x] for x in block]
            assert results.drew == any(ways[x] for x in block)


def test_the_global_streams_are_derived_as_the_format_says():
    def entropy(name):
        return int(hashlib.sha256(f'["{name}",3,2,{{"x":4}}]'.encode()).hexdigest(), 16)

    def twister(name):
        return np.random.RandomState([entropy(name) >> 32 * i & 0xFFFFFFFF for i in range(8)])

    @ucmdist.model(outputs=list("abcdefg"))
    def model(x, rng):
        compiled = compiled_numpy(), compiled_random()
        new = np.random.default_rng().random()
        return rng.random(), np.random.random(), random.random(), *compiled, RNG.random(), new

    assert list(compute_point(model, {"x": 4, "sample": 2}, seed=3).values()) == [
        np.random.default_rng(entropy("rng")).random(),
        twister("numpy").random(),
        random.Random(entropy("random")).random(),
        pytest.approx(twister("numba.numpy").standard_normal(), rel=1e-14),
        twister("numba.random").random(),
        np.random.default_rng(entropy("function.RNG.bit_generator")).random(),
        np.random.default_rng(entropy("new.0") % 2**128).random(),
    ]


@pytest.mark.usefixtures("watch_only")
def test_a_point_that_is_repeated_gets_its_rng_afresh_and_leaves_no_cause():
    def function(x: int, rng):
        if x == 3 and np.random.random() != expected_draw:
            raise ValueError("not the point's own stream")
        return rng.random()

    expected_draw = alone(lambda x: np.random.random(), {"x": [3]})[0]
    results = compute(model_of(function), {"x": range(6)})
    assert results.values["y"].tolist() == alone(lambda x, rng: rng.random(), {"x": range(6)})
    assert results.causes == []


def test_an_added_parameter_keeps_the_global_stream_at_its_default():
    edited = model_of(lambda x, b=0.0: np.random.random())
    found = compute(edited, {"x": 1, "b": [0.0, 0.5]}, seed=Seeding(0, {"b": 0.0})).values["y"]
    assert found[0] == alone(lambda x: np.random.random(), {"x": [1]})[0] != found[1]


@pytest.mark.parametrize("seeded", [0, 1000])
def test_a_model_that_seeds_a_generator_gets_that_stream_at_that_point_only(seeded, monkeypatch):
    monkeypatch.setattr(isolation, "_SEEDED_CALLS", seeded)

    def function(x: int):
        if x % 2 == 0:
            np.random.seed(7)
        return np.random.random()

    found = compute(model_of(function), {"x": range(6)}).values["y"]
    assert found[::2].tolist() == [np.random.RandomState(7).random()] * 3
    assert found[1::2].tolist() == alone(lambda x: np.random.random(), {"x": [1, 3, 5]})


@pytest.mark.usefixtures("watch_only")
def test_a_slow_point_is_called_once_though_those_before_it_drew_nothing():
    calls = []

    def function(x: int):
        calls.append(x)
        time.sleep(0.02)
        return np.random.random() if x == 3 else 0

    assert compute(model_of(function), {"x": range(5)}).drew
    assert calls == [0, 1, 2, 3, 4]


def test_a_model_that_draws_nothing_is_not_seeded_for_long(monkeypatch):
    seeded = []
    monkeypatch.setattr(random.Random, "seed", lambda self, entropy: seeded.append(entropy))
    assert not compute(model_of(lambda x: x), {"x": np.arange(50_000)}).drew
    assert 100 <= len(seeded) < 200


def test_drawing_from_rng_is_not_drawing_from_another_generator():
    assert not compute(model_of(lambda x, rng: rng.random()), {"x": range(10)}).drew


@pytest.mark.parametrize(
    "own",
    [
        lambda: 0,
        lambda: np.random.RandomState(42).random(),
        lambda: np.random.default_rng(42).random(),
        lambda: random.Random(42).random(),
        lambda: copy.deepcopy(np.random.default_rng(42)).random(),
    ],
)
def test_a_vectorised_model_that_seeds_all_that_it_makes_keeps_its_batch(own):
    sizes = []
    model = model_of(lambda x: sizes.append(len(x)) or x + own(), vectorized=True)
    assert not compute(model, {"x": range(500)}).drew
    assert sizes == [500]


def test_another_thread_that_uses_random_as_dask_does_disturbs_no_point():
    with ThreadPoolExecutor(1) as bystander:

        def function(x: int):
            bystander.submit(random.sample, range(99), 10).result()
            return random.uniform(0, 1) if x else 0

        assert not compute(model_of(function), {"x": 0}).drew
        assert alone(function, {"x": [1]}) == alone(lambda x: random.random(), {"x": [1]})


def test_a_thread_that_a_point_starts_draws_from_the_points_stream():
    def function(x):
        with ThreadPoolExecutor(1) as helper:
            return helper.submit(lambda: random.gauss()).result()

    assert alone(function, {"x": [1, 2]}) == alone(lambda x: random.gauss(), {"x": [1, 2]})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_that_a_point_forks_make_generators_of_their_own():
    def function(x):
        context = multiprocessing.get_context("fork")
        draws = context.Array("d", 2)

        def child(place):
            draws[place] = np.random.default_rng().random()

        for place in (0, 1):
            process = context.Process(target=child, args=(place,))
            process.start()
            process.join()
        return len(set(draws) - {0})

    assert alone(function, {"x": [1]}) == [2]


def test_generators_that_a_point_makes_in_a_loop_differ():
    def function(x):
        draws = set()
        for _ in range(3):
            rng = np.random.default_rng()
            np.random.seed()
            draws |= {rng.random(), np.random.random()}
        return len(draws)

    assert alone(function, {"x": [1]}) == [6]


def test_a_model_may_compute_another():
    inner = model_of(lambda x: np.random.random())

    def outer(x):
        return compute_point(inner, {"x": 0})["y"]

    assert alone(outer, {"x": [1, 2]}) == alone(lambda x: np.random.random(), {"x": [1, 2]})


def test_a_generator_that_the_first_call_makes_and_keeps_is_seeded_too():
    def fresh_process():
        kept = {}
        return model_of(lambda x: kept.setdefault("rng", np.random.default_rng(1)).random())

    one, other = (compute(fresh_process(), {"x": xs}).values["y"] for xs in ([1, 2], [2, 1]))
    assert one.tolist() == other[::-1].tolist()
    assert one[0] != one[1]


def test_a_global_generator_of_another_kind_is_seeded_and_put_back():
    usual, other = np.random.get_bit_generator(), np.random.PCG64(1)
    np.random.set_bit_generator(other)
    try:
        found = alone(lambda x: np.random.random(), {"x": [1, 2, 1]})
        assert other.state == np.random.PCG64(1).state
    finally:
        np.random.set_bit_generator(usual)
    assert found[0] == found[2] != found[1]


def test_a_model_that_has_been_computed_can_be_freed():
    def computed():
        model = model_of(lambda x: len(model.outputs))
        compute(model, {"x": 1})
        return weakref.ref(model)

    reference = computed()
    gc.collect()
    assert reference() is None


def test_what_an_import_draws_is_the_same_every_time():
    def imported():
        with seeded_import():
            return np.random.random(), random.random(), np.random.default_rng().random()

    assert imported() == imported()


def test_numbas_private_state_is_laid_out_as_we_read_it():
    from numba import _helperlib

    from ucmdist.numba_internals import _State

    generator = numba_generators()["numba.numpy"]
    generator.seed(2**255 + 1)
    assert generator.unused
    compiled_numpy()
    state = _State.from_buffer_copy(generator.state())
    assert not generator.unused
    assert (state.index, list(state.words)) == _helperlib.rnd_get_state(generator.address)
    assert (state.has_gauss, state.is_initialized, state.gauss) == (1, 1, compiled_numpy())
    addresses = [each.address for each in numba_generators().values()]
    assert abs(addresses[0] - addresses[1]) >= ctypes.sizeof(_State)


LATE_IMPORT = """
import sys, ucmdist
from ucmdist.modelling import compute

compute(ucmdist.model(outputs=["y"])(lambda x: x), {"x": 1})
assert "numba" not in sys.modules

@ucmdist.model(outputs=["y"])
def late(x):
    import numba, numpy as np
    return numba.njit(lambda: np.random.random())()

print(*compute(late, {"x": [1, 1]}).values["y"])
"""


@pytest.mark.slow
def test_numba_is_left_to_the_model_to_import_even_inside_a_point():
    printed = subprocess.run([sys.executable, "-c", LATE_IMPORT], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    first, second = printed.stdout.split()
    assert first == second != "nan"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["from numpy.random import", "scipy", "module Generator"])
def test_a_live_model_leaves_the_scripts_generators_as_they_were(way, run):
    draw = DRAWS[way]
    model = model_of(lambda x: draw())
    np.random.seed(1)
    ds = run({"model": model, "parameters": {"x": range(200)}})
    assert np.random.random() == np.random.RandomState(1).random()
    assert len(np.unique(ds.y)) == 200
    few = run({"model": model, "parameters": {"x": [150, 3]}}, out="few.zarr")
    assert few.y.values.tolist() == ds.y.values[[3, 150]].tolist()


ALL_AT_ONCE = """
import random, numba, numpy as np, ucmdist

RNG = np.random.default_rng(1)
compiled = numba.njit(lambda: np.random.random())

@ucmdist.model(outputs=["a", "b", "c", "d"])
def f(x: int):
    return np.random.random(), random.random(), compiled(), RNG.random()
"""


@pytest.mark.slow
def test_worker_processes_threads_and_replay_agree(run):
    Path("noise.py").write_text(ALL_AT_ONCE)
    write_toml("s.toml", {"model": "noise.py:f", "seed": 5, "parameters": {"x": list(range(200))}})
    cli("run", "s.toml", "--workers", 2, "--out", "two.zarr")
    values = load("two.zarr")[list("abcd")].to_array().values
    assert len(np.unique(values)) == 800
    assert run("s.toml")[list("abcd")].to_array().values.tolist() == values.tolist()
    replayed = cli("replay", "s.toml", "x=77", "--out", "two.zarr")
    assert all(repr(value) in replayed for value in values[:, 77].tolist())


HELPER = "import numpy as np\nRNG = np.random.default_rng(1)\n"
LAZY = """
import numpy as np, ucmdist

COUPLING = np.random.random()

@ucmdist.model(outputs=["y", "coupling"])
def f(x: int):
    import noise_helper
    return noise_helper.RNG.random(), COUPLING
"""


def test_draws_on_import_and_in_a_module_that_a_point_imports(run):
    Path("noise_helper.py").write_text(HELPER)
    Path("lazy.py").write_text(LAZY)
    one, other = (
        run({"model": "lazy.py:f", "parameters": {"x": xs}}, out=f"{xs[0]}.zarr")
        for xs in ([1, 2, 3], [3, 4])
    )
    assert one.y.sel(x=3) == other.y.sel(x=3)
    assert len({*one.y.values, *other.y.values}) == 4
    assert len({*one.coupling.values, *other.coupling.values}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["np.random", "random.gauss", "numba np.random", "module Generator"]
)
def test_samples_of_a_model_without_rng_are_distinct_and_reproducible(way, run):
    draw = DRAWS[way]
    sweep = {"model": model_of(lambda x: draw()), "parameters": {"x": [1, 2]}}
    at_once = run(sweep | {"samples": 50}, out="at_once.zarr")
    assert len(np.unique(at_once.y)) == 100
    assert run(sweep).y.values.tolist() == at_once.y.sel(sample=0).values.tolist()
    assert run(sweep | {"samples": 50}).y.values.tolist() == at_once.y.values.tolist()
