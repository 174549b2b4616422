"""The fingerprint of a live model as stores of format 1 hold it, to compare with those stores.

Its digests are part of that format, so nothing here may change.
"""

import copyreg
import dis
import importlib
import io
import pickle
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ucmdist.modelling.loading.imports import find_module
from ucmdist.modelling.loading.object_state import GENERATORS, chosen_seed
from ucmdist.modelling.observing.contents import digest
from ucmdist.modelling.observing.paths import is_users, is_users_module
from ucmdist.modelling.record import Model

UNKNOWN = "unknown"
"""For a part whose stored digest has the state of an unseeded generator, and says nothing."""

_MODULES_THEN = {"ucmdist.physics.": "ucmdist.models."}
_LAST_FIELD_THEN = {"Dimension": "symbol", "Output": "dims", "Parameter": "family"}


def format_1_fingerprint(model: Model) -> dict[str, str]:
    walk = _Format1Walk()
    try:
        walk.note("the function", model.function)
        while walk.unread:
            walk.read(walk.unread.pop())
    except (pickle.PicklingError, TypeError, ValueError, RecursionError):
        return {}  # No store of format 1 was made from this model.
    return walk.digests | dict.fromkeys(walk.unknown, UNKNOWN)


def _name_then(name: str) -> str:
    for now, then in _MODULES_THEN.items():
        name = name.replace(now, then)
    return name


def _declaration_then(thing: Any) -> Any:
    """How an Output or the like was pickled, without the fields that it has gained."""
    state = list(vars(thing).items())
    kept = 1 + list(vars(thing)).index(_LAST_FIELD_THEN[type(thing).__name__])
    return copyreg.__newobj__, (type(thing),), dict(state[:kept])  # type: ignore[attr-defined]


def _is_users(thing: FunctionType | type) -> bool:
    module = sys.modules.get(thing.__module__)
    return module is None or thing.__module__ == "__main__" or is_users_module(module)


def _imported(name: str) -> ModuleType | None:
    """A module that a function imports as it runs, if it is the user's."""
    spec = find_module(name)
    return importlib.import_module(name) if spec and is_users(spec.origin) else None


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    yield "frame", (code.co_varnames, code.co_exceptiontable)
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        yield from _instructions(value) if isinstance(value, CodeType) else [(step.opname, value)]


class _Format1Walk:
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.unknown: set[str] = set()
        self._noting = ""
        self.unread: list[FunctionType | type] = []
        self._numbers: dict[FunctionType | type, int] = {}

    def note(self, name: str, value: Any) -> None:
        self._noting = name
        self.digests[name] = digest(self.digests.get(name, "").encode() + self._bytes(value))

    def read(self, thing: FunctionType | type) -> None:
        if isinstance(thing, type):
            members = {k: v for k, v in vars(thing).items() if callable(v) or k[:1] != "_"}
            self.note(thing.__qualname__, (thing.__bases__, members))
            return
        steps = list(_instructions(thing.__code__))
        self.note(thing.__qualname__, (steps, thing.__defaults__, thing.__kwdefaults__))
        for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
            self.note(name, cell.cell_contents)
        names = sorted({value for _, value in steps if isinstance(value, str)})
        loaded = {value for operation, value in steps if operation == "LOAD_GLOBAL"}
        scopes = [{name: thing.__globals__.get(name) for name in loaded}]
        scopes += [{n: _imported(n)} for step, n in steps if step == "IMPORT_NAME" and n]
        entered = set()
        for scope in scopes:  # Grows as it is read, by the user's modules that are named.
            for name in names:
                if (value := scope.get(name)) is not None:
                    self.note(name, value)
                    if is_users_module(value) and value not in entered:
                        entered.add(value)
                        scopes.append(vars(value))

    def _bytes(self, value: Any) -> bytes:
        stand_in = self._stand_in

        class Canonical(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, thing: Any) -> Any:
                return stand_in(thing)

            def reducer_override(self, thing: Any) -> Any:
                kind = type(thing)
                if kind.__module__.startswith("ucmdist.") and kind.__name__ in _LAST_FIELD_THEN:
                    return _declaration_then(thing)
                return super().reducer_override(thing)

        stream = io.BytesIO()
        pickler = Canonical(stream, protocol=4)
        pickler.fast = True  # Equal values give equal bytes, whichever of them are shared.
        pickler.dump(value)
        return stream.getvalue()

    def _stand_in(self, thing: Any) -> str | None:
        """Text in place of what a pickle would not give the same way in every process."""
        if isinstance(thing, GENERATORS) and chosen_seed(thing) is None:
            self.unknown.add(self._noting)
            return UNKNOWN
        if isinstance(thing, set | frozenset):
            return repr(sorted(map(self._bytes, thing)))
        if isinstance(thing, ModuleType):
            return _name_then(thing.__name__)
        if isinstance(thing, Model):
            return repr(self._bytes(thing.function))
        if type(thing).__module__.startswith("numba.") and hasattr(thing, "__wrapped__"):
            options = sorted(getattr(thing, "targetoptions", {}).items())
            return repr(self._bytes((thing.__wrapped__, options)))
        if not isinstance(thing, FunctionType | type):
            return None
        if not _is_users(thing):
            return _name_then(f"{thing.__module__}.{thing.__qualname__}")
        if thing not in self._numbers:
            self._numbers[thing] = len(self._numbers)
            self.unread.append(thing)
        return str(self._numbers[thing])
