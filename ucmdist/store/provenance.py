"""What a store remembers of how its results were made, and the check that new ones belong."""

import json
import platform
import socket
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import numpy as np

from ucmdist.errors import InputError, RunError
from ucmdist.store.store import Store
from ucmdist.sweep.build import Sweep
from ucmdist.version import __version__

_PACKAGES = ("numpy", "numba", "scipy", "dask", "distributed", "zarr")
_LONGEST_LIST = 1000


def source_changes(store: Store, sweep: Sweep) -> list[str]:
    """The parts of a user's code that differ from those which made the store's results."""
    old, new = store.record("model_fingerprint"), sweep.spec.origin.fingerprint
    return [part for part in {**old, **new} if old.get(part) != new.get(part)]


def check_belongs(store: Store, sweep: Sweep, accept_source: bool) -> None:
    model, attrs, name = sweep.model, store.attrs, sweep.spec.origin.name
    # A user's file may move. It is its function and its code that must stay the same.
    if attrs["model"].rpartition(":")[1:] != name.rpartition(":")[1:]:
        raise InputError(f"the model is {attrs['model']} in the store and {name} in the sweep.")
    if attrs["model_version"] != model.version:
        raise InputError(
            f"the store holds version {attrs['model_version']} of {name}, "
            f"and this is version {model.version}, whose results differ."
        )
    if attrs["seed"] != sweep.seed:
        raise InputError(
            f"the seed is {attrs['seed']} in the store and {sweep.seed} in the sweep. "
            "For more statistics, keep the seed and raise `samples`."
        )
    outputs = {name: [dim.name for dim in out.dims] for name, out in model.outputs.items()}
    if outputs != store.outputs:
        raise InputError(
            f"the outputs of {name} have changed; the store has {list(store.outputs)}."
        )
    for dim in model.dimensions.values():
        stored = store.coordinates[dim.name]
        resized = isinstance(dim.values, int) and dim.values != len(stored)
        if resized or not np.array_equal(dim.coordinate(len(stored)), stored):
            raise InputError(f"the dimension {dim.name} of {name} has changed.")
    if (changes := source_changes(store, sweep)) and not accept_source:
        raise InputError(
            f"the source of {name} has changed ({', '.join(changes[:4])}). If the stored results "
            "still hold, add --accept-changed-source, which the store records."
        )


def add_dependencies(store: Store, dependencies: Mapping[str, str]) -> None:
    """Record what a worker's results rest on. Raises RunError if the store's rest on another."""
    known = store.record("model_fingerprint")
    if changed := [
        part for part, digest in dependencies.items() if known.get(part, digest) != digest
    ]:
        raise RunError(f"{changed[0]} has changed during the run.")
    if dependencies.keys() - known.keys():
        store.update(model_fingerprint=json.dumps({**known, **dependencies}))


def attributes(sweep: Sweep, store: Store | None, where: str) -> dict[str, Any]:
    """The store's attributes with this run added. Nested ones are JSON text, for netCDF's sake."""
    origin = sweep.spec.origin
    document = _abridged(sweep.spec.document.model_dump(exclude_defaults=True))
    run = {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": socket.gethostname(),
        "cluster": where,
        "versions": {"ucmdist": __version__, "python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES},
    }
    if store is None or store.record("sweep") != document:
        run["sweep"] = document
    if store and (changes := source_changes(store, sweep)):
        run["accepted_changed_source"] = changes
        run["replaced_source"] = store.record("model_source")
    return (store.attrs if store else {"causes": "[]"}) | {
        "model": origin.name,
        **sweep.model.attrs,
        "model_fingerprint": json.dumps(origin.fingerprint),
        "model_source": json.dumps(origin.listing),
        "seed": sweep.seed,
        "sweep": json.dumps(document),
        "runs": json.dumps([*(store.record("runs") if store else []), run]),
    }


def _abridged(value: Any) -> Any:
    """Every reader parses the attributes, and the coordinates hold long lists anyway."""
    if isinstance(value, dict):
        return {key: _abridged(each) for key, each in value.items()}
    if isinstance(value, list) and len(value) > _LONGEST_LIST:
        return f"{len(value)} values"
    return value
