"""What a store remembers of how its results were made, and the check that new ones belong."""

import json
import platform
import socket
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import numpy as np

from ucmdist.errors import InputError, RunError, option
from ucmdist.modelling import Model, Parameter, Value
from ucmdist.modelling.loading.live_format_1 import UNKNOWN
from ucmdist.modelling.loading.origin import Origin
from ucmdist.modelling.observing.contents import digest
from ucmdist.modelling.observing.paths import WrittenFiles
from ucmdist.modelling.randomness.streams import Seeding
from ucmdist.store.inputs import Inputs
from ucmdist.store.scopes import parameters_text
from ucmdist.store.store import Store
from ucmdist.sweep.build import Sweep
from ucmdist.sweep.plain import FrameRows
from ucmdist.version import __version__

_PACKAGES = ("numpy", "numba", "scipy", "dask", "distributed", "zarr")
_LONGEST_LIST = 1000
_NAMES_SHOWN = 4
WITHOUT = "without_outputs"
"""In an entry of `runs`: the outputs that were added after that run."""


def source_changes(store: Store, sweep: Sweep) -> list[str]:
    """The parts of a user's code and data that differ from those which made the store's results."""
    return _code_changes(store, sweep) + _current_inputs(store, sweep.spec.origin)[1]


def _code_changes(store: Store, sweep: Sweep) -> list[str]:
    """An installed model has no fingerprint. It may gain outputs, as its version vouches for it."""
    origin = sweep.spec.origin
    added = _added_outputs(store, sweep.model) if origin.fingerprint else []
    return _changed_parts(store, origin) + [f"the new output {name}" for name in added]


def _added_outputs(store: Store, model: Model) -> list[str]:
    return [name for name in model.outputs if name not in store.outputs]


def _changed_parts(store: Store, origin: Origin) -> list[str]:
    old, inputs = store.record("model_fingerprint"), stored_inputs(store)
    if inputs is None:
        new = origin.format_1_fingerprint()
        return [part for part in old | new if new.get(part) not in (old.get(part, ""), UNKNOWN)]
    new, folders = origin.fingerprint, _folders(origin)
    return [
        part for part in old | new if new.get(part) not in inputs.places(old.get(part, ""), folders)
    ]


def _folders(origin: Origin) -> list[str]:
    return [origin.folder, origin.working_folder]


def stored_inputs(store: Store | None) -> Inputs | None:
    """None for a store that was last run in format 1."""
    text = store.attrs.get("model_inputs") if store else None
    return Inputs.parse(store.path, text) if store and text else None


def _current_inputs(store: Store | None, origin: Origin) -> tuple[Inputs, list[str]]:
    """The store's record with every file as it is now, and the names of those that differ."""
    folders = _folders(origin)
    stored = stored_inputs(store)
    inputs = stored.moved(folders) if stored else Inputs(store.path if store else None, folders)
    inputs.declared = origin.declared
    changed = inputs.refresh() + inputs.add(origin.inputs | origin.cached)
    return inputs, inputs.shown(changed)


def same_model(one: str, other: str) -> bool:
    """A user's file may move. It is its function and its code that must stay the same."""
    return one.rpartition(":")[1:] == other.rpartition(":")[1:]


def check_belongs(store: Store, sweep: Sweep, accept_source: bool) -> None:
    model, attrs, name = sweep.model, store.attrs, sweep.spec.origin.name
    if not same_model(attrs["model"], name):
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
    if any(outputs.get(output) != dims for output, dims in store.outputs.items()):
        raise InputError(
            f"the outputs of {name} have changed; the store has {list(store.outputs)}. "
            "An edit may add outputs, but not remove or reshape them."
        )
    stored_dims = {dim for dims in store.outputs.values() for dim in dims}
    for new in [*_added_outputs(store, model), *(model.dimensions.keys() - stored_dims)]:
        if new in store.coordinates:
            raise InputError(f"{new} is a coordinate of the store. Choose another name.")
    for dim in (each for each in model.dimensions.values() if each.name in stored_dims):
        stored = store.coordinates[dim.name]
        resized = isinstance(dim.values, int) and dim.values != len(stored)
        if resized or not np.array_equal(dim.coordinate(len(stored)), stored):
            raise InputError(f"the dimension {dim.name} of {name} has changed.")
    if accept_source:
        return
    code = _code_changes(store, sweep)
    _, data = _current_inputs(store, sweep.spec.origin)
    if code or data:
        raise InputError(
            f"the {'source' if code else 'input'} of {name} has changed ({some(code + data)}). "
            f"If the stored results still hold, add {option('accept_changed_source')}, "
            "which the store records."
        )


def some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def add_dependencies(store: Store, dependencies: Mapping[str, str]) -> None:
    """Record the files that a worker's results rest on, before those results are written.

    Raises:
        RunError: A file is not as it was for the store's other results.
    """
    if not dependencies or (inputs := stored_inputs(store)) is None:
        return
    if changed := inputs.shown(inputs.add(dependencies)):
        raise RunError(
            f"The model's input has changed during the run, or is not the same for every worker "
            f"({some(changed)}). No result from the changed input was stored. Undo the change, "
            f"start another store, or add {option('accept_changed_source')}."
        )
    if (text := inputs.text()) != store.attrs["model_inputs"]:
        store.update(model_inputs=text)


def seeding(sweep: Sweep, store: Store | None) -> Seeding:
    """What decides the random streams of the store's points, once it has taken this sweep."""
    if store is None:
        return Seeding(sweep.seed)
    added: dict[str, Value] = {}
    for name, parameter in sweep.model.parameters.items():
        if name not in store.grid.parameters and parameter.default is not None:
            added |= dict.fromkeys(_keyed_names(parameter, sweep.model, store), parameter.default)
    # The stored points stand for the first default, whatever a later edit makes it.
    return Seeding(sweep.seed, added | json.loads(store.attrs.get("added_parameters", "{}")))


def _keyed_names(parameter: Parameter, model: Model, store: Store) -> list[str]:
    """How the parameter appears in the key of a stored point's stream."""
    if parameter.family is None:
        return [parameter.name]
    count = parameter.family.count
    counts = np.asarray(store.grid.parameters.get(count, model.parameters[count].default or 0))
    return [parameter.member(number + 1).name for number in range(int(counts.max()))]


def attributes(
    sweep: Sweep, store: Store | None, where: str, accept_source: bool, redo: str | None
) -> dict[str, Any]:
    """The store's attributes with this run added. Nested ones are JSON text, for netCDF's sake.

    The sweep has passed `check_belongs`, so whatever still differs has been accepted.
    """
    origin, runs = sweep.spec.origin, store.record("runs") if store else []
    code = _code_changes(store, sweep) if store else []
    inputs, data = _current_inputs(store, origin)
    document = _abridged(sweep.spec.document.model_dump(exclude_defaults=True))
    run = run_entry(where) | ({"redo": redo} if redo else {})
    if store and (added := _added_outputs(store, sweep.model)):
        runs = [each | {WITHOUT: [*each.get(WITHOUT, []), *added]} for each in runs]
    if store is None or store.record("sweep") != document:
        run["sweep"] = document
    if store and (code or data):
        run["accepted_changed_source"] = code + data
    if accept_source or code or data:
        # Only a worker could tell whether these have changed. They are taken as it finds them.
        if unchecked := [name for name in inputs.elsewhere if name.startswith("/")]:
            run["accepted_unchecked"] = _abridged(unchecked)
        inputs.elsewhere = dict(origin.cached)
    if store and code:
        run["replaced_source"] = store.record("model_source")
        inputs.written = WrittenFiles()  # The new code may take as data what the old one wrote.
        inputs.add(origin.inputs)
    earlier = runs[-1].get("source") if runs and not (code or data) else None
    run["source"] = earlier or _source_digest(sweep, inputs if data else None)
    return (store.attrs if store else {"causes": "[]"}) | {
        "model": origin.name,
        **sweep.model.attrs,
        "model_fingerprint": json.dumps(origin.fingerprint),
        "model_source": json.dumps(origin.listing),
        "model_inputs": inputs.text(),
        "model_parameters": parameters_text(sweep.model),
        "added_parameters": json.dumps(seeding(sweep, store).added),
        "seed": sweep.seed,
        "sweep": json.dumps(document),
        "runs": json.dumps([*runs, run]),
    }


def run_entry(where: str) -> dict[str, Any]:
    """What every entry of the attribute `runs` starts with."""
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": socket.gethostname(),
        "cluster": where,
        "versions": {"ucmdist": __version__, "python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES},
    }


def _source_digest(sweep: Sweep, changed_inputs: Inputs | None) -> str:
    """The same for the same code in any folder. An accepted change of data gives another."""
    parts = sweep.spec.origin.fingerprint
    code = sorted(item for item in parts.items() if not item[1].startswith("/"))
    data = sorted(changed_inputs.files.values()) if changed_inputs else None
    return digest(json.dumps([sweep.model.name, sweep.model.version, code, data]).encode())


def _abridged(value: Any) -> Any:
    """Every reader parses the attributes, and the coordinates hold long lists anyway."""
    if isinstance(value, dict):
        return {key: _abridged(each) for key, each in value.items()}
    if isinstance(value, list | FrameRows):
        return f"{len(value)} values" if len(value) > _LONGEST_LIST else list(value)
    return value
