"""The tables in tests/reference, which come from a slow independent solver."""

import csv
from pathlib import Path

import pytest

from ucmdist.modelling import compute_point
from ucmdist.physics.ucm.infinite.models import critical, curve

TABLES = Path(__file__).parents[3] / "reference"


@pytest.mark.parametrize(
    ("table", "model", "student"),
    [
        ("ucm_critical", critical, "matched"),
        ("ucm_critical_deep", critical, "matched"),
        ("ucm_curve", curve, "matched"),
        ("ucm_critical_free", critical, "free"),
        ("ucm_curve_free", curve, "free"),
    ],
)
def test_every_row(table, model, student):
    rows = list(csv.DictReader((TABLES / f"{table}.csv").read_text().splitlines()))
    assert len(rows) >= 7
    for row in rows:
        numbers = {name: float(text) for name, text in row.items() if text}
        point = {name: value for name, value in numbers.items() if model.parameter(name)}
        found = compute_point(model, point | {"student": student})
        for name in numbers.keys() - point.keys():
            assert found[name] == pytest.approx(numbers[name], rel=1e-9, abs=1e-14), (name, row)
