"""Random streams. Their derivation is part of the store format: see docs/store.md."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ucmdist.modelling.arguments import applies, resolve
from ucmdist.modelling.parameters import Columns, Value
from ucmdist.modelling.record import Model


@dataclass(frozen=True)
class Seeding:
    """What a store fixes of its streams.

    `added` has the default of each parameter that an accepted edit brought in. At that value it is
    no part of a stream's key, so that the stored points keep their streams.
    """

    seed: int = 0
    added: Mapping[str, Value] = field(default_factory=dict)


def generator(
    stream: str, seed: int, sample: int, values: Mapping[str, Value]
) -> np.random.Generator:
    # 2 and 2.0 are one value, whichever type an axis happens to have.
    plain = {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in values.items()
    }
    key = json.dumps([stream, seed, sample, plain], sort_keys=True, separators=(",", ":"))
    entropy = int.from_bytes(hashlib.sha256(key.encode()).digest(), "big")
    return np.random.Generator(np.random.PCG64(entropy))


def generators(
    stream: str, model: Model, columns: Columns, count: int, seeding: Seeding
) -> Iterator[np.random.Generator]:
    """The stream `rng` or `disorder` of each point."""
    arguments = resolve(model, columns, count)
    keyed = {
        name: np.broadcast_to(applies(model, name, columns), count)
        for name in arguments
        if stream == "rng" or name in model.disorder
    }
    for point, sample in enumerate(np.broadcast_to(columns["sample"], count).tolist()):
        values = {}
        for name, used in keyed.items():
            parameter = model.parameters[name]
            if parameter.family:
                members = arguments[name][point, : arguments[parameter.family.count][point]]
                for number, value in enumerate(members.tolist(), start=1):
                    values[f"{parameter.family.prefix}_{number}"] = value
            elif used[point]:
                values[name] = arguments[name][point].item()
        keyed_on = {
            n: v for n, v in values.items() if n not in seeding.added or v != seeding.added[n]
        }
        yield generator(stream, seeding.seed, sample, keyed_on)
