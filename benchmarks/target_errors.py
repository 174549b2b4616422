"""Bias, coverage and cost of means that stop at a target error, as `ds.ucm.mean()` gives them."""

import math
import tempfile

import ucmdist

POINTS, MOST, NEEDED = 3000, 512, 50


@ucmdist.model(outputs=["y"])
def draw(kind: str, point: int, *, rng):
    """Each kind has the mean 0 and the variance 1."""
    if kind == "lognormal":
        return (rng.lognormal() - math.exp(0.5)) / math.sqrt(math.e * (math.e - 1))
    return rng.normal() if kind == "normal" else rng.exponential() - 1


def main():
    target = NEEDED**-0.5
    sweep = {
        "model": f"{__file__}:draw",
        "samples": {"min": 8, "max": MOST, "error": {"y": target}},
        "parameters": {"kind": ["normal", "exponential", "lognormal"], "point": range(POINTS)},
    }
    with tempfile.TemporaryDirectory() as folder:
        ds = ucmdist.run(sweep, f"{folder}/store", progress=False).load()
    for kind in ds.kind.values:
        samples = ds.sel(kind=kind)
        means = samples.ucm.mean()
        y, error = means.y.values / target, means.y_error.values / target
        print(
            f"{kind}: {samples.y.count().item() / POINTS:.0f} samples a point; in targets, "
            f"bias {y.mean():.3f} ± {y.std() / POINTS**0.5:.3f} and scatter {y.std():.2f}; "
            f"{(abs(y) < 2 * error).mean():.1%} covered by two errors; "
            f"{(error <= 1).mean():.0%} meet the target, {(error <= 1.3).mean():.0%} within 30%"
        )


if __name__ == "__main__":
    main()
