"""Pinned results of the built-in models, which tie each model's numbers to its version.

`pinned/<model>.json` holds `points` and `rtol`. After raising a model's version,
`python -m tests.physics.pins <model>` records its `results` anew.
"""

import json
import sys
from pathlib import Path

from ucmdist.modelling import compute_point
from ucmdist.modelling.registry import installed_model


def pin_file(name):
    return Path(__file__).parent / "pinned" / f"{name}.json"


def record(name):
    model, pin = installed_model(name), json.loads(pin_file(name).read_text())
    if pin.get("version") == model.version:
        sys.exit(f"Version {model.version} of {name} is pinned already. Raise it first.")
    results = [
        {output: value.tolist() for output, value in compute_point(model, point).items()}
        for point in pin["points"]
    ]
    pin |= {"version": model.version, "results": results}
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in pin.items())
    pin_file(name).write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record(sys.argv[1])
