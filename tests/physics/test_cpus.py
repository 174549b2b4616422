"""A cluster's nodes differ, and a result must not depend on the one that computes it."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.physics.cpus import older_cpu
from tests.physics.pins import pin_file
from tests.tools import ROOT
from ucmdist.modelling import compute_point
from ucmdist.modelling.registry import installed_model, installed_names


def results():
    return {
        f"{output} of {name} at {point}": value.tolist()
        for name in installed_names()
        for point in json.loads(pin_file(name).read_text())["points"]
        for output, value in compute_point(installed_model(name), point).items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("feature", ["avx2", "sse4.2"])
def test_every_model_gives_the_same_bits_on_an_older_cpu(feature):
    command = [sys.executable, "-m", "tests.physics.test_cpus"]
    printed = subprocess.check_output(command, env=older_cpu(feature), cwd=ROOT)
    np.testing.assert_equal(json.loads(printed), results())


if __name__ == "__main__":
    print(json.dumps(results()))
