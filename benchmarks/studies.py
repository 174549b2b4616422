"""Time and peak memory of `where`, `--redo` and `merge`, at 10^6 and 10^7 points."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.processes import UCMDIST, measure
from ucmdist.store import open_dataset

MODEL = """
import ucmdist

@ucmdist.model(outputs=["y"], vectorized=True)
def f(a: int, b: int):
    return a * b
"""
SWEEP = 'model = "model.py:f"\n{}\n[parameters]\n{}\n{}\n'
WIDTH = 2000


def axis(name: str, start: int, count: int) -> str:
    return f"{name} = {{ start = {start}, stop = {start + count - 1}, step = 1 }}"


def main() -> None:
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
                used = measure([*UCMDIST, *command], folder)
                print(
                    f"{points:.0e} points, {name}: {used.seconds:.1f} s, "
                    f"{used.cpu_seconds:.1f} s of CPU, {used.peak_bytes / 1e6:.0f} MB",
                    flush=True,
                )
            for name in "CD":
                merged = open_dataset(Path(folder, name))
                assert np.array_equal(merged.y, np.outer(np.arange(rows * 3 // 2), range(WIDTH)))


def run(name: str) -> list[str]:
    return ["run", f"{name}.toml", "--out", name, "--workers", "1"]


if __name__ == "__main__":
    main()
