"""Compare a sweep, as it was typed, with those that a store has recorded."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ucmdist.errors import InputError
from ucmdist.files import located, validated
from ucmdist.modelling import Model
from ucmdist.sweep.ranges import Range
from ucmdist.sweep.rounding import check_apart
from ucmdist.sweep.spec import Document


def check_rounding(model: Model, earlier: Iterable[Mapping[str, Any]], asked: Document) -> None:
    """Refuse a value that rounding would merge with another one from a store's earlier sweeps."""
    for document in earlier:
        for name in asked.parameters.keys() & document.get("parameters", {}).keys():
            old, new = document["parameters"][name], asked.parameters[name]
            numbers = np.concatenate([_unrounded(old), _unrounded(new)])
            parameter = model.parameter(name)
            whole = (numbers % 1 == 0).all() and parameter and parameter.kind is not float
            if old != new and not whole:
                with located(name):
                    check_apart(numbers)


def _unrounded(setting: Any) -> NDArray[np.float64]:
    if isinstance(setting, dict):
        with suppress(InputError):  # A range of integers, or the record of a long list.
            return validated(Range, setting).values()
    listed = setting if isinstance(setting, list) else [setting]
    return np.array(
        [each for each in listed if type(each) in (int, float) and abs(each) < math.inf], float
    )
