"""Time and peak memory of the commands that work on a whole store.

python -m benchmarks.studies [large] [exports] [adaptive]
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.hard_cases import TEACHERS, counting
from benchmarks.processes import UCMDIST, Usage, measure
from ucmdist.store import open_dataset

MODEL = """
import ucmdist

@ucmdist.model(outputs=["y"], vectorized=True)
def f(a: int, b: int):
    return a * b

@ucmdist.model(outputs=["y"])
def exact(a: float, b: float):
    return a * a + b

@ucmdist.model(outputs=["y"])
def noisy(a: float, b: float, *, rng):
    return a * a + b + 0.01 * rng.normal()
"""
WIDE = """
import numpy as np
import ucmdist

@ucmdist.model(outputs=[ucmdist.Output("y", dims=[ucmdist.Dimension("t", 20_000)])])
def f(a: int):
    return np.sin(a + np.arange(20_000))
"""
PLANE = """
[parameters]
a = {{ start = 0, stop = 1, num = {0} }}
b = {{ start = 0, stop = 1, num = {0} }}
"""
TARGETS = 'model = "model.py:noisy"\nsamples = {{ min = 16, max = {}, error = {{ y = 0.01 }} }}'
REFINED = """
model = "model.py:exact"
refine = { output = "y", at = [0.7], over = ["a", "b"], tolerance = 1e-4 }
"""
SWEEP = 'model = "model.py:f"\n{}\n[parameters]\n{}\n{}\n'
WIDTH = 2000


def axis(name: str, start: int, count: int) -> str:
    return f"{name} = {{ start = {start}, stop = {start + count - 1}, step = 1 }}"


def large() -> None:
    """`where`, `--redo` and `merge`, at 10^6 and 10^7 points."""
    for points in (10**6, 10**7):
        rows = points // WIDTH
        a, later_a, b = axis("a", 0, rows), axis("a", rows // 2, rows), axis("b", 0, WIDTH)
        sweeps = {
            "A": SWEEP.format("", a, b),
            "B": SWEEP.format("", later_a, b),
            "swapped": SWEEP.format("", b, later_a),
            "part": SWEEP.format('where = "(a + b) % 2 == 0 and sqrt(a) < b"', a, b),
        }
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.py").write_text(MODEL)
            for name, text in sweeps.items():
                Path(folder, f"{name}.toml").write_text(text)
            commands = {
                **{f"run {name}": run(name) for name in sweeps},
                "redo a tenth, by parameter": [*run("A"), "--redo", "b % 10 == 0"],
                "redo a half, by output": [*run("A"), "--redo", "y % 4 == 0"],
                "merge, half shared": ["merge", "A", "B", "--out", "C"],
                "merge, axes swapped": ["merge", "A", "swapped", "--out", "D"],
            }
            for name, command in commands.items():
                show(f"{points:.0e} points, {name}", measure([*UCMDIST, *command], folder))
            for name in "CD":
                merged = open_dataset(Path(folder, name))
                assert np.array_equal(merged.y, np.outer(np.arange(rows * 3 // 2), range(WIDTH)))


def exports() -> None:
    """Each format in turn, twice. The better round counts."""
    sweeps = {
        "10^5 teachers": TEACHERS.format(50),
        "10^6 teachers": TEACHERS.format(500),
        "100 points of 20,000 numbers": counting("wide.py:f", 100),
    }
    for title, sweep in sweeps.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "wide.py").write_text(WIDE)
            Path(folder, "A.toml").write_text(sweep)
            measure([*UCMDIST, *run("A")], folder)
            files = ["a.nc", "a.csv", "a.parquet"]
            used = [measure([*UCMDIST, "export", "A", "--out", name], folder) for name in files * 2]
            for number, name in enumerate(files):
                show(f"{title}, {name}", min(used[number::3], key=lambda each: each.cpu_seconds))


def adaptive() -> None:
    """The same computed points, on a grid that just holds them and on one that is mostly empty."""
    sweeps = {f"max = {most}": TARGETS.format(most) + PLANE.format(30) for most in (32, 100_000)}
    sweeps |= {f"{side}² nodes": REFINED + PLANE.format(side) for side in (129, 8193)}
    for title, sweep in sweeps.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.py").write_text(MODEL)
            Path(folder, "A.toml").write_text(sweep)
            show(f"{title}, run", measure([*UCMDIST, *run("A")], folder))
            shutil.copytree(Path(folder, "A"), Path(folder, "B"))
            commands = {
                "run again": run("A"),
                "status": ["status", "A"],
                "export": ["export", "A", "--out", "a.csv"],
                "export --mean": ["export", "A", "--mean", "--out", "a.csv"],
                "contours": ["contours", "A", "--at", "0.7", "--out", "a.csv"],
                "report": ["report", "A"],
                "merge with a copy": ["merge", "A", "B", "--out", "C"],
            }
            for name, command in commands.items():
                show(f"{title}, {name}", measure([*UCMDIST, *command], folder))


def show(title: str, used: Usage) -> None:
    print(
        f"{title}: {used.seconds:.1f} s, "
        f"{used.cpu_seconds:.1f} s of CPU, {used.peak_bytes / 1e6:.0f} MB",
        flush=True,
    )


def run(name: str) -> list[str]:
    return ["run", f"{name}.toml", "--out", name, "--workers", "1"]


if __name__ == "__main__":
    for case in (large, exports, adaptive):
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            case()
