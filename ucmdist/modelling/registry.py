"""The models that installed packages offer. Each is imported only when it is asked for."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from ucmdist.errors import InputError, did_you_mean
from ucmdist.modelling.record import Model

GROUP = "ucmdist.models"


@cache
def _entries() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def installed_names() -> list[str]:
    return list(_entries())


def installed_model(name: str) -> Model:
    if name not in _entries():
        raise InputError(f"There is no installed model {name!r}. {did_you_mean(name, _entries())}")
    return _entries()[name].load()
