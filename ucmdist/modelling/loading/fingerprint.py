"""Digests of a live model: of its function, and of each function, class and value that it uses.

Equal code and values give equal digests in any process, whether or not the model has been called.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ucmdist.modelling.loading import bytecode
from ucmdist.modelling.loading.live import (
    is_users_python,
    library_name,
)
from ucmdist.modelling.loading.object_state import Named, closure, object_state, singleton_name
from ucmdist.modelling.observing.contents import digest
from ucmdist.modelling.record import Model

_PLAIN = (type(None), bool, int, float, complex, bytes, type(...))
_MOST_CACHED = 1000
# What Python or Pydantic adds to a class or module, some of it only once that has been used.
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__slotnames__"),
    *("__static_attributes__", "__annotations__", "__annotate_func__", "__annotations_cache__"),
    *("__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "_abc_impl"),
    *("_value2member_map_", "_inverted_", "__objclass__", "__builtins__", "__spec__", "__loader__"),
    *("__cached__", "__file__", "__path__", "__warningregistry__", "__qualname__", "__signature__"),
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
    *("__pydantic_parent_namespace__", "__pydantic_setattr_handlers__"),
}


@dataclass
class Fingerprint:
    """`parts` has a digest for each name, and each absolute path whole, as a project may move.

    `cached` has a digest for each value in the model's caches. Any of those may be missing.
    `imports` are the modules that it imports as it runs, and `texts` all the strings that it holds.
    """

    parts: dict[str, str] = field(default_factory=dict)
    cached: dict[str, str] = field(default_factory=dict)
    imports: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)


def fingerprint(model: Model) -> Fingerprint:
    effects = {name: (each.only_when, each.family) for name, each in model.parameters.items()}
    effects = {name: effect for name, effect in effects.items() if any(effect)}
    roots = {
        "the function": model.function,
        "the declarations": (model.vectorized, model.disorder, effects),
    }
    walk = _Walk(roots, bytecode.Fillings())
    if fillings := bytecode.Fillings.of(walk.codes):
        walk = _Walk(roots, fillings)
    for name, key, value in walk.in_caches:
        label = f"{name}[{_summary(key, fillings)}]"
        known = walk.found.cached.get(label, "")
        walk.found.cached[label] = digest(f"{known}{_summary(value, fillings)}".encode())
    return walk.found


def _summary(value: Any, fillings: bytecode.Fillings) -> str:
    parts = _Walk({"": value}, fillings).found.parts.values()
    return digest("".join(part for part in parts if not part.startswith("/")).encode())


class _Walk:
    def __init__(self, roots: Mapping[str, Any], fillings: bytecode.Fillings) -> None:
        self.found = Fingerprint()
        self.codes: list[CodeType] = []
        self.in_caches: list[tuple[str, Any, Any]] = []
        self._fillings = fillings
        self._labels: dict[int, str] = {}
        self._definitions: list[Any] = []
        self._noted: set[tuple[str, int]] = set()
        self._enclosing: dict[int, int] = {}
        self._finished: dict[int, tuple[Any, str]] = {}
        self._paths: list[str] = []
        for name, root in roots.items():
            self._note(name, root)
        for thing in self._definitions:  # It grows as it is read.
            if isinstance(thing, FunctionType):
                self._read_function(thing)
            elif isinstance(thing, ModuleType):
                self._note(thing.__name__, _members(thing))
            else:
                self._note(thing.__qualname__, (type(thing), thing.__bases__, _members(thing)))

    def _note(self, name: str, value: Any) -> None:
        parts, self._paths = self.found.parts, []
        parts[name] = digest(f"{parts.get(name, '')}{self._text(value)}".encode())
        number = 0
        for path in self._paths:
            while (key := f"{name} (path {number + 1})") in parts:
                number += 1
            parts[key] = path

    def _read_function(self, function: FunctionType) -> None:
        code = function.__code__
        self.codes.append(code)
        package = function.__globals__.get("__package__") or ""
        self.found.imports.update(bytecode.imported_modules(code, package))
        positional = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        self._note(_name(function), (code, Named(defaults), _members(function)))
        visible = function.__globals__ | closure(function)
        for name, *attributes in bytecode.used_names(code):
            if name not in visible:
                continue
            value = visible[name]
            # Of a module that is named outright, only what is taken from it counts.
            while _is_users_package(value) and attributes and attributes[0] in vars(value):
                name = attributes.pop(0)
                value = vars(value)[name]
            if (name, id(value)) not in self._noted:
                self._noted.add((name, id(value)))
                self._note(name, Named({name: value}))

    def _text(self, value: Any) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return hex(value) if kind is int else repr(value)
        if kind is str or isinstance(value, PurePath):
            self.found.texts.add(text := str(value))
            if text.startswith("/"):
                self._paths.append(text)
                return "a path"
            return repr(text)
        if id(value) in self._enclosing:
            return f"the one {len(self._enclosing) - self._enclosing[id(value)]} levels up"
        if id(value) in self._finished:
            return self._finished[id(value)][1]
        self._enclosing[id(value)] = len(self._enclosing)
        text = digest(" ".join(self._words(value)).encode(errors="backslashreplace"))
        del self._enclosing[id(value)]
        if kind not in (tuple, frozenset):  # Whether equal constants are one object is chance.
            self._finished[id(value)] = value, text
        return text

    def _words(self, value: Any) -> Iterator[str]:
        kind = type(value)
        if kind is Named:
            yield from self._named(value)
        elif kind in (tuple, list):
            yield from (kind.__name__, *map(self._text, value))
        elif kind is dict:
            yield from ("dict", *(self._text(each) for item in value.items() for each in item))
        elif kind in (set, frozenset):
            yield from ("set", *sorted(map(self._text, sorted(value, key=str))))
        elif kind is CodeType:
            yield from self._code(value)
        elif kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            content = hashlib.sha256(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            yield from (str(value.dtype), str(value.shape), content.hexdigest())
        elif isinstance(value, ModuleType):
            yield self._label(value) if _is_users_package(value) else value.__name__
        elif isinstance(value, type):
            yield library_name(value) or self._label(value)
        elif kind is FunctionType and not _is_in_library(value):
            yield self._label(value)
        elif name := library_name(value) or singleton_name(value):
            yield name
        else:
            yield self._text(object_state(value))

    def _code(self, code: CodeType) -> Iterator[str]:
        arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
        yield repr((arguments, code.co_varnames))
        for operation, argument, _ in bytecode.steps(code):
            if isinstance(argument, str):  # A path in the code stays the same when it moves.
                self.found.texts.add(argument)
            yield operation
            yield repr(argument) if isinstance(argument, str) else self._text(argument)

    def _named(self, named: Named) -> Iterator[str]:
        fillings = self._fillings
        for name, value in sorted(named.values.items()):
            if name in fillings.tallies:
                continue
            if name in fillings.lazy or name in named.lazy:
                if not (value is None or (type(value) in (list, dict) and not value)):
                    self.in_caches.append((name, None, value))
                continue
            if name in fillings.caches and isinstance(value, dict):
                keys = fillings.caches[name]
                filled = [key for key in value if keys is None or key in keys]
                self.in_caches += [(name, key, value[key]) for key in filled[:_MOST_CACHED]]
                value = {} if keys is None else {k: v for k, v in value.items() if k not in keys}
            yield from (name, self._text(value))

    def _label(self, thing: Any) -> str:
        """Stands for one of the user's definitions, which gets a part of its own."""
        if id(thing) not in self._labels:
            namesakes = sum(_name(each) == _name(thing) for each in self._definitions)
            self._labels[id(thing)] = f"{_name(thing)} {namesakes}"
            self._definitions.append(thing)
        return self._labels[id(thing)]


def _name(thing: Any) -> str:
    return thing.__name__ if isinstance(thing, ModuleType) else thing.__qualname__


def _members(thing: type | ModuleType | FunctionType) -> Named:
    return Named({name: value for name, value in vars(thing).items() if name not in _BOOKKEEPING})


def _is_users_package(value: Any) -> bool:
    if not isinstance(value, ModuleType):
        return False
    if vars(value).get("__file__"):
        return is_users_python(value)
    imported = sys.modules.get(value.__name__) is value and value.__name__ != "__main__"
    return not imported or any(map(is_users_python, vars(value).values()))


def _is_in_library(function: FunctionType) -> bool:
    """By its globals, since a decorator copies the user's module name onto its own wrapper."""
    home = sys.modules.get(function.__globals__.get("__name__", ""))
    return bool(home and vars(home) is function.__globals__ and not _is_users_package(home))
