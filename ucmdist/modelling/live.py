"""Models that exist as objects, as in a notebook: sent by value, compared by what they use."""

import dis
import importlib
import inspect
import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ucmdist.modelling import Model
from ucmdist.modelling.imports import find_module
from ucmdist.modelling.sources import digest, is_users


def by_value(model: Model) -> bytes:
    """The model with the user's functions inside, as they are in memory now."""
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if _is_users_module(module) and module.__name__ == name and name not in already
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(model)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def readable_source(model: Model) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(getattr(model.function, "py_func", model.function))
    return ""


def fingerprint(model: Model) -> dict[str, str]:
    """A digest of the model's function, and of each function and value of the user that it uses."""
    walk = _Walk()
    walk.note("the function", model.function)
    while walk.unread:
        walk.read(walk.unread.pop())
    return walk.digests


def _is_users_module(module: Any) -> bool:
    return isinstance(module, ModuleType) and is_users(vars(module).get("__file__"))


def _is_users(thing: FunctionType | type) -> bool:
    module = sys.modules.get(thing.__module__)
    return module is None or thing.__module__ == "__main__" or _is_users_module(module)


def _imported(name: str) -> ModuleType | None:
    """A module that a function imports as it runs, if it is the user's."""
    spec = find_module(name)
    return importlib.import_module(name) if spec and is_users(spec.origin) else None


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    yield "frame", (code.co_varnames, code.co_exceptiontable)
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        yield from _instructions(value) if isinstance(value, CodeType) else [(step.opname, value)]


class _Walk:
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self.unread: list[FunctionType | type] = []
        self._numbers: dict[FunctionType | type, int] = {}

    def note(self, name: str, value: Any) -> None:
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
                    if _is_users_module(value) and value not in entered:
                        entered.add(value)
                        scopes.append(vars(value))

    def _bytes(self, value: Any) -> bytes:
        stand_in = self._stand_in

        class Canonical(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, thing: Any) -> Any:
                return stand_in(thing)

        stream = io.BytesIO()
        pickler = Canonical(stream, protocol=4)
        pickler.fast = True  # Equal values give equal bytes, whichever of them are shared.
        pickler.dump(value)
        return stream.getvalue()

    def _stand_in(self, thing: Any) -> str | None:
        """Text in place of what a pickle would not give the same way in every process."""
        if isinstance(thing, set | frozenset):
            return repr(sorted(map(self._bytes, thing)))
        if isinstance(thing, ModuleType):
            return thing.__name__
        if isinstance(thing, Model):
            return repr(self._bytes(thing.function))
        if type(thing).__module__.startswith("numba.") and hasattr(thing, "__wrapped__"):
            options = sorted(getattr(thing, "targetoptions", {}).items())
            return repr(self._bytes((thing.__wrapped__, options)))
        if not isinstance(thing, FunctionType | type):
            return None
        if not _is_users(thing):
            return f"{thing.__module__}.{thing.__qualname__}"
        if thing not in self._numbers:
            self._numbers[thing] = len(self._numbers)
            self.unread.append(thing)
        return str(self._numbers[thing])
