"""CPU time per teacher of `ucm.critical`, beside SciPy's quad and brentq, and its start-up.

Run with OPENBLAS_NUM_THREADS=1. Baseline and kernel take turns, and the best round of each counts.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import scipy_baseline
from ucmdist.cache import CACHE_VARIABLE
from ucmdist.modelling import Status, compute
from ucmdist.physics.ucm.infinite.models import critical, curve

MATCHED, FREE, ROUNDS = 100_000, 200, 5

FIRST_CALL = """
import time, psutil
from ucmdist.modelling import compute_point
from ucmdist.modelling.registry import installed_model
seconds, size = time.process_time(), psutil.Process().memory_info().rss
point = {{"L": 2, "level": 1, "zeta": 1, "student": {student!r}}}
compute_point(installed_model("ucm.critical"), point)
seconds, size = time.process_time() - seconds, psutil.Process().memory_info().rss - size
print(f"{{seconds:.2f}} s, {{size / 1e6:.0f}} MB")
"""


def points(count: int) -> dict[str, np.ndarray]:
    zeta, level = scipy_baseline.teachers(count)
    return {"L": np.array(2), "level": level, "zeta_1": zeta[:, 0], "zeta_2": zeta[:, 1]}


def disagreement(count: int = 100) -> float:
    """The largest relative difference between kernel and baseline, over all outputs."""
    found = compute(critical, points(count)).values
    zeta, level = (column.tolist() for column in scipy_baseline.teachers(count))
    return max(
        abs(found[name][row] - value) / (value or 1)
        for row in range(count)
        for name, value in scipy_baseline.critical(zeta[row], level[row]).items()
    )


def seconds_per_point(call: Callable[[], object], count: int) -> float:
    start = time.process_time()
    call()
    return (time.process_time() - start) / count


def start_up(student: str, cache: str) -> str:
    command = [sys.executable, "-c", FIRST_CALL.format(student=student)]
    return subprocess.check_output(command, env=os.environ | {CACHE_VARIABLE: cache}, text=True)


def main() -> None:
    zeta, level = scipy_baseline.teachers(MATCHED)
    arguments = np.full(MATCHED, 2), level, zeta, np.full(MATCHED, "matched")
    loads = {"alpha_hat": np.random.default_rng(1).uniform(0, 100, MATCHED)}
    free = {"level": 1, "student": "free"}
    calls = {
        "ucm.critical, called directly": (partial(critical, *arguments), MATCHED),
        "ucm.critical, through compute": (partial(compute, critical, points(MATCHED)), MATCHED),
        "ucm.curve, through compute": (partial(compute, curve, points(MATCHED) | loads), MATCHED),
        "ucm.critical, free student": (partial(compute, critical, points(FREE) | free), FREE),
    }
    assert (compute(critical, points(MATCHED)).status == Status.DONE).all()
    print(f"kernel and baseline agree to {disagreement():.1e}")

    baseline, best = np.inf, dict.fromkeys(calls, np.inf)
    for _ in range(ROUNDS):
        baseline = min(baseline, scipy_baseline.seconds_per_teacher(rounds=1))
        for name, timed in calls.items():
            best[name] = min(best[name], seconds_per_point(*timed))
    print(f"{'quad and brentq':32}{baseline * 1e6:10.1f} µs")
    for name, seconds in best.items():
        comparable = "curve" not in name and "free" not in name
        ratio = f"{baseline / seconds:10,.0f}×" if comparable else ""
        print(f"{name:32}{seconds * 1e6:10.3f} µs{ratio}")

    with tempfile.TemporaryDirectory() as cache:
        for student in ("matched", "free"):
            for state in ("cold", "warm"):
                print(f"first call, {student}, {state} cache: {start_up(student, cache)}", end="")


if __name__ == "__main__":
    main()
