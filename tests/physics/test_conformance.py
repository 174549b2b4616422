"""What holds for every built-in model."""

import json

import numpy as np
import pytest

from tests.physics.pins import pin_file
from ucmdist.modelling import compute_point
from ucmdist.modelling.registry import installed_model, installed_names

pytestmark = pytest.mark.parametrize("name", installed_names())


def test_results_change_only_with_the_version(name):
    model, pin = installed_model(name), json.loads(pin_file(name).read_text())
    assert pin["version"] == model.version, f"run: python -m tests.physics.pins {name}"
    assert pin["points"]
    for point, expected in zip(pin["points"], pin["results"], strict=True):
        found = compute_point(model, point)
        assert found.keys() == expected.keys()
        for output, value in expected.items():
            why = f"{output} changed at {point}: raise the version of {name}"
            np.testing.assert_allclose(found[output], value, pin["rtol"], 1e-14, err_msg=why)


def test_a_point_repeats_bit_for_bit(name):
    point = json.loads(pin_file(name).read_text())["points"][0]
    first, second = (compute_point(installed_model(name), point, seed=7) for _ in range(2))
    np.testing.assert_equal(first, second)


def test_everything_is_described(name):
    model = installed_model(name)
    assert model.name == name
    assert model.description
    for item in (*model.parameters.values(), *model.outputs.values(), *model.dimensions.values()):
        assert item.description, item.name
    assert all(parameter.kind for parameter in model.parameters.values())


def test_names_stay_apart_on_a_file_system_that_ignores_case(name):
    model = installed_model(name)
    names = [each.lower() for each in (*model.parameters, *model.outputs, *model.dimensions)]
    assert len(set(names)) == len(names)
