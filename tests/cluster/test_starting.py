"""How worker processes start and end: on Linux, and on the paths that macOS takes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ucmdist
from tests.tools import (
    assert_same_bits,
    cli,
    launcher_of,
    load,
    processes_in,
    span,
    toy,
    wait_for,
    write_toml,
)

pytestmark = pytest.mark.slow

SCRIPT = """
import os, sys, time, ucmdist

@ucmdist.model(outputs=["y"])
def f(a: int, *, rng):
    if "troubled" in os.environ:
        print("point", a)
        a == 2 and os.abort()
        a == 3 and time.sleep(600)
    return a + rng.random()

sweep = {"model": f, "timeout": 1, "parameters": {"a": range(6)}}
"""
STUCK = """
import ctypes, pathlib, subprocess, ucmdist

@ucmdist.model(outputs=["y"])
def f():
    subprocess.Popen(["sleep", "600"])
    pathlib.Path("began").touch()
    ctypes.PyDLL(None).sleep(600)
"""
# Each makes one kind of process fail as it starts. Only workers have PYTHONHASHSEED.
FAULTS = {
    "Dask worker": """
import os, psutil
psutil.disk_io_counters = lambda: os.abort() if "PYTHONHASHSEED" in os.environ else None
""",
    "Dask worker's error": """
import os, secrets
secrets.randbelow = (lambda _: 1 / 0) if "PYTHONHASHSEED" in os.environ else secrets.randbelow
""",
    "slot": "import os; os.setpgid = lambda *_: os.abort()",
    "guard": "import os, sys; 'ucmdist.cluster.client_slot' in sys.orig_argv and os.abort()",
}
# Notes each import of SciPy's solvers on the workers' side.
IMPORTS = """
import os, sys
def note(event, arguments):
    if event == "import" and arguments[0] == "scipy.optimize._zeros_py":
        print(os.getpid(), file=open("imports", "a"), flush=True)
if "PYTHONHASHSEED" in os.environ:
    sys.addaudithook(note)
"""
LIKE_MACOS = Path(__file__).with_name("like_macos.py")


@pytest.fixture
def customise(tmp_path_factory, monkeypatch):
    """A function that gives every new Python this code to run first, on Linux or like macOS."""

    def customise(code="", macos=True):
        site = tmp_path_factory.mktemp("site")
        system = LIKE_MACOS.read_text() if macos else ""
        (site / "sitecustomize.py").write_text(f"{system}\n{code}")
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        monkeypatch.setenv("TMPDIR", str(site))  # A killed run cannot clear its files away.
        monkeypatch.delenv("PYTHONHASHSEED", raising=False)
        monkeypatch.setattr(sys, "path", [*sys.path, str(site)])  # Workers get this path.

    return customise


def test_on_macos_a_script_without_a_guard_gives_the_same_bits_and_failures(run, folder, customise):
    exec(SCRIPT, names := {"__name__": "notebook"})
    expected = run(names["sweep"])
    customise()
    Path("script.py").write_text(f"{SCRIPT}ucmdist.run(sweep, 's', workers=2)")
    env = os.environ | {"troubled": "1"}
    ended = subprocess.run([sys.executable, "script.py"], env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    found = load("s")
    assert np.flatnonzero(found.status != 1).tolist() == [2, 3]
    assert_same_bits(found.drop_sel(a=[2, 3]), expected.drop_sel(a=[2, 3]))
    assert "died (Aborted)" in found.attrs["causes"]
    assert "timeout of 1 s" in found.attrs["causes"]
    assert "point 5" in ended.stdout
    assert "distributed" not in ended.stderr
    wait_for(lambda: not processes_in(folder), 10)


def test_on_macos_a_worker_that_holds_the_gil_ends_with_its_launcher(folder, start, customise):
    """The driver is stopped first, so that it cannot see to that itself."""
    customise()
    Path("stuck.py").write_text(STUCK)
    write_toml("sweep.toml", {"model": "stuck.py:f"})
    driver = start("run", "sweep.toml", "--workers", 1)
    wait_for(Path("began").exists)
    launcher = launcher_of(driver)
    launcher.parent().suspend()
    launcher.kill()
    wait_for(lambda: [each.pid for each in processes_in(folder)] == [driver.pid], 10)


def test_on_macos_a_users_cluster_survives_a_crashing_point(folder, client, customise):
    customise()
    with pytest.warns(UserWarning, match="1 points failed.*Segmentation"):
        found = ucmdist.run(toy("fragile", {"a": [6, 7], "how": "segfault"}), "s", client=client)
    assert found.status.values.tolist() == [1, 2]
    wait_for(lambda: not processes_in(folder), 10)


@pytest.mark.parametrize(
    ("fault", "macos", "words"),
    [
        ("Dask worker", False, "has no Dask worker: it died (Aborted) as it started"),
        ("Dask worker's error", True, "ZeroDivisionError"),
        ("slot", True, "a worker process died (Aborted) as it started"),
    ],
)
def test_a_process_that_dies_at_its_start_stops_the_run(folder, customise, fault, macos, words):
    customise(FAULTS[fault], macos)
    write_toml("sweep.toml", toy("line", {"a": span(2)}))
    output = cli("run", "sweep.toml", "--out", "s", "--workers", 1, status=1, timeout=120)
    assert words in output
    assert "Error: No worker can run on" in output
    assert (load("s").status == 0).all()


@pytest.mark.parametrize("fault", ["slot", "guard"])
def test_so_it_does_on_a_users_cluster(folder, client, customise, fault):
    customise(FAULTS[fault], macos=False)
    with pytest.raises(ucmdist.RunError, match=r"a worker process died \(Aborted\) as it started"):
        ucmdist.run(toy("line", {"a": span(2)}), "s", client=client)
    assert (load("s").status == 0).all()


def test_the_workers_of_a_node_share_the_imports_of_a_built_in_model(folder, customise):
    customise(IMPORTS, macos=False)
    write_toml("s.toml", {"model": "hopfield.lines", "parameters": {"alpha": [0.01, 0.02, 0.03]}})
    cli("run", "s.toml", "--out", "s", "--workers", 3)
    assert len(Path("imports").read_text().split()) == 1
