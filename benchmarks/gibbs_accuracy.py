"""`ucm.gibbs` at N = 128 and default settings, beside `ucm.finite` and the perceptron's curve.

    python -m benchmarks.gibbs_accuracy

It takes about two minutes on one core.
"""

import math
from time import process_time

import numpy as np

from ucmdist.modelling import compute, compute_point
from ucmdist.modelling.registry import installed_model

PERCEPTRON = {1: 0.3384, 2: 0.2403, 5: 0.1180, 10: 0.0615}
# branching, ζ, α̂, samples
CASES = [
    *(([1], 0, alpha, 32) for alpha in PERCEPTRON),
    ([5], 0, 2, 6),
    ([5], 0, 8, 10),
    ([5], 1, 2, 6),
    ([5], 1, 12, 10),
    ([5, 3], 0, 0.4, 4),
    ([5, 3], 0, 8, 4),
    ([5, 3], 1, 0.4, 4),
    ([5, 3], 1, 12, 4),
]


def main():
    for branching, zeta, alpha_hat, samples in CASES:
        point = {f"K_{level}": children for level, children in enumerate(branching, start=1)}
        point |= {"L": len(branching), "zeta": zeta, "alpha_hat": alpha_hat}
        theory = compute_point(installed_model("ucm.finite"), point)["eps_g"]
        expected = PERCEPTRON[alpha_hat] if branching == [1] else theory
        start = process_time()
        points = point | {"N": 128, "sample": np.arange(samples)}
        found = compute(installed_model("ucm.gibbs"), points, catch=False).values
        seconds = (process_time() - start) / samples
        eps_g = found["eps_g"][found["equilibrated"] == 1]
        print(
            f"K = {branching!s:6} ζ = {zeta} α̂ = {alpha_hat:<4}"
            f" branch {found['stable_branch'][0]:.0f}"
            f"  ε_g {eps_g.mean():.4f} ± {eps_g.std(ddof=1) / math.sqrt(len(eps_g)):.4f}"
            f"  theory {expected:.4f} ({eps_g.mean() / expected - 1:+.1%})"
            f"  equilibrated {len(eps_g)}/{samples}"
            f"  {found['sweeps_run'].mean():.0f} sweeps, {seconds:.2f} s each",
            flush=True,
        )


if __name__ == "__main__":
    main()
