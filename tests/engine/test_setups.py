"""Points that share a costly set-up: on the simulated site, and in real processes."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ucmdist
from tests.engine.simulation import Simulation, Site
from tests.engine.test_policy import deal_faults, scenarios
from tests.modelling.projects import HEADER, write
from tests.tools import assert_same_bits, cli, span, write_toml
from ucmdist import InputError, Setup


def simulate(groups, each, setup, point, slots, jobs=1, interleaved=False, **options):
    """So many `groups` of `each` points. `setup` and `point` are their seconds."""
    numbers = np.arange(groups * each)
    site = Site(jobs, jobs, slots, queue_wait=0, latency=0.01, **options.pop("site", {}))
    return Simulation(
        site,
        np.full(groups * each, point),
        groups=numbers % groups if interleaved else numbers // each,
        setups=np.broadcast_to(setup, groups).astype(float),
        **options,
    ).run()


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("slots", [1, 5, 16, 200])
def test_a_teacher_with_cheap_loads_is_solved_once(slots, interleaved):
    simulation = simulate(12, 40, 1.0, 0.005, slots, interleaved=interleaved)
    assert simulation.setups_done == dict.fromkeys(range(12), 1)
    assert simulation.now < 1.3 * math.ceil(12 / slots)


@pytest.mark.parametrize("error", [1e-3, 1, 1e3])
def test_a_long_group_is_shared_whatever_its_set_up_is_declared_to_cost(error):
    """One slot would take 205 s, and eight take 30 s at best."""
    simulation = simulate(1, 400, 5.0, 0.5, 8, setup_costs=np.array([5.0 * error]))
    assert simulation.now < 40


def test_sharing_adds_at_most_a_quarter_to_the_work():
    simulation = simulate(2, 100, 4.0, 0.2, 100)
    assert 48 < simulation.busy_seconds < 1.25 * 48 + 1e-9
    assert simulation.now < 20


def test_no_group_is_shared_while_another_decides_the_end():
    simulation = simulate(2, 50, np.array([100.0, 1.0]), 0.2, 8)
    assert simulation.setups_done == {0: 1, 1: 1}


def test_the_costliest_set_up_goes_first():
    assert simulate(41, 2, np.array([*[1.0] * 40, 20.0]), 0.001, 3).now < 22


def test_cheap_set_ups_share_a_task():
    assert simulate(5000, 4, 1e-3, 1e-5, 2).tasks_started < 60


def test_tasks_keep_their_length_while_points_become_quicker():
    """The work takes 90 s, and a task should take about one."""
    site, groups = Site(1, 1, 4, queue_wait=0, latency=0.01), np.arange(60_000) // 100
    seconds = np.geomspace(5e-3, 2e-4, len(groups))
    simulation = Simulation(
        site, seconds, np.ones(len(groups)), groups=groups, setups=np.full(600, 1e-3)
    ).run()
    assert simulation.tasks_started < 2 * simulation.busy_seconds


def test_a_group_that_is_read_in_parts_returns_to_its_slot():
    simulation = simulate(8, 40, 2.0, 0.01, 4, interleaved=True, kept=8, site={"window": 32})
    assert simulation.setups_done.total() == 8


def test_no_job_is_asked_for_that_would_get_no_group():
    assert len(simulate(12, 40, 30.0, 0.005, 4, jobs=50).job_spans) == 3


def test_the_share_that_is_done_counts_set_ups():
    """A point of the last group costs as little as any other, but its set-up is most of the run."""
    seen = []

    def watch(simulation):
        seen.append((simulation.now, simulation.policy.share_done))

    simulation = simulate(20, 40, np.geomspace(1, 30, 20), 0.01, 1, on_tick=watch)
    assert max(abs(share - now / simulation.now) for now, share in seen) < 0.2


@pytest.mark.slow
@settings(max_examples=200)
@given(scenarios(), st.integers(1, 30), st.sampled_from([0.01, 1, 10]), st.sampled_from([0.1, 10]))
def test_every_point_ends_once_through_any_faults(scenario, count, setup, error):
    site, seconds, faults = scenario
    groups, setups = np.arange(len(seconds)) * 7 % count, np.full(count, float(setup))
    simulation = Simulation(site, seconds, groups=groups, setups=setups, setup_costs=error * setups)
    deal_faults(simulation, faults).run(limit=60_000)
    assert (simulation.done + simulation.failed == 1).all()
    bad = {*site.bad_points, *np.flatnonzero(seconds > site.walltime).tolist()}
    assert set(np.flatnonzero(simulation.failed).tolist()) == bad


SPECTRA = f"""{HEADER}
import time

@functools.lru_cache(maxsize=1)
def spectrum(N, seed):
    print(N, seed, file=open(HERE / "setups", "a"), flush=True)
    time.sleep(0.1)
    return np.linalg.eigvalsh(np.random.default_rng(seed).normal(size=(N, N)))

def energy(T: float, N: int, disorder):
    levels = spectrum(N, int(disorder.integers(2**32)))
    return levels @ np.exp(-levels / T) / np.exp(-levels / T).sum()

setup = ucmdist.Setup(["N", "sample"], cost=lambda N: 0.1)
grouped = ucmdist.model(outputs=["E"], disorder=["N"], setup=setup)(energy)
plain = ucmdist.model(outputs=["E"], disorder=["N"])(energy)
"""
TEMPERATURES = {"T": {"start": 1, "stop": 2, "num": 10}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "grid",
    [
        {"parameters": TEMPERATURES | {"N": [4, 6]}},
        {"cases": [{"T": T, "N": N} for T in range(1, 6) for N in (4, 6)]},
    ],
)
def test_a_matrix_is_diagonalised_once_for_all_its_temperatures(run, grid):
    write({"sim.py": SPECTRA})
    run({"model": "sim.py:grouped", "samples": 3, "unrepeatable": True, **grid}, slots=4)
    assert list(Counter(Path("setups").read_text().splitlines()).values()) == [1] * 6


@pytest.mark.slow
def test_results_do_not_depend_on_the_grouping(run, client):
    write({"sim.py": SPECTRA})
    sweep = {"samples": 2, "parameters": TEMPERATURES | {"N": [4, 6]}}
    plain = run({"model": "sim.py:plain", **sweep}, "plain", slots=3)
    for name, where in (("local", {"workers": 3}), ("client", {"client": client})):
        Path("setups").unlink()
        wanted = {"model": "sim.py:grouped", "unrepeatable": True, **sweep}
        assert_same_bits(ucmdist.run(wanted, name, progress=False, **where), plain)
        assert len(Path("setups").read_text().splitlines()) == 4


def likely_seconds(sweep):
    return float(cli("run", sweep, "--dry-run").partition("probably ")[2].partition(" s,")[0])


@pytest.mark.slow
def test_a_dry_run_counts_each_set_up_once(folder):
    burn = "until = time.process_time() + 0.1\n    while time.process_time() < until: pass"
    write({"sim.py": SPECTRA.replace("time.sleep(0.1)", burn).replace("N: 0.1", "N: 1")})
    parameters = {"T": span(30) | {"start": 1}, "N": [4, 6, 8]}
    write_toml("s.toml", {"model": "sim.py:grouped", "samples": 100, "parameters": parameters})
    likely = likely_seconds("s.toml")
    assert 30 < likely < 40  # 300 matrices, and 9,000 points of some 0.1 ms.


UNEVEN = f"""{HEADER}
import time

def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until: pass

calls = []

@ucmdist.model(outputs=["y"], cost=lambda: 1e-4, setup=ucmdist.Setup(["N"], cost=lambda: 0.1))
def f(T: float, N: int):
    calls.append(N)
    if calls.count(N) == 1:
        burn(2.5 if len(set(calls)) == SLOW else 0.1)
    burn(FIRST if calls.count(N) < 6 else 1e-4)
    return T
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slow", "first", "teachers", "truth"),
    [(5, 1e-4, 20, 2.5 + 19 * 0.1 + 0.6), (0, 0.01, 50, 50 * (0.1 + 0.05 + 0.03))],
    ids=["one slow set-up", "slow first points"],
)
def test_a_dry_run_is_not_misled_by_a_few_slow_probes(folder, slow, first, teachers, truth):
    write({"sim.py": UNEVEN.replace("SLOW", str(slow)).replace("FIRST", str(first))})
    parameters = {"T": span(300), "N": list(range(teachers))}
    write_toml("s.toml", {"model": "sim.py:f", "parameters": parameters})
    likely = likely_seconds("s.toml")
    assert truth / 1.2 < likely < 2 * truth


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        (Setup(["M"], lambda: 1), "'M' is declared"),
        (Setup("N", lambda T: 1), "names 'T'"),
        (Setup(["N"], 1.0), "give `setup` as in"),
        (["N"], "give `setup` as in"),
    ],
)
def test_a_wrong_declaration_is_refused(setup, words):
    with pytest.raises(InputError, match=words):
        ucmdist.model(outputs=["y"], setup=setup)(lambda N, T: 0)
