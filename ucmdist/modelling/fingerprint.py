"""Digests of a live model: of its function, and of each function, class and value that it uses.

Equal code and values give equal digests in any process, whether or not the model has been called.
"""

import hashlib
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from ucmdist.modelling import bytecode
from ucmdist.modelling.contents import digest
from ucmdist.modelling.live import (
    LRU_CACHE,
    fixed_signatures,
    is_jitted,
    is_users_python,
    library_name,
)
from ucmdist.modelling.record import Model

GENERATORS = (np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random)

_PLAIN = (type(None), bool, int, float, complex, bytes, type(...))
# NumPy takes 128 bits from the system for a generator that is given no seed.
_LARGEST_CHOSEN_SEED = 2**96
_MOST_CACHED = 1000
# What Python adds to a class or module by itself, some of it only once that has been used.
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__slotnames__"),
    *("__static_attributes__", "__annotations__", "__annotate_func__", "__annotations_cache__"),
    *("__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "_abc_impl"),
    *("_value2member_map_", "_inverted_", "__objclass__", "__builtins__", "__spec__", "__loader__"),
    *("__cached__", "__file__", "__path__", "__warningregistry__", "__qualname__", "__signature__"),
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


def chosen_seed(generator: Any) -> Any:
    """The seed that a generator was made with, if it was given one and remembers it."""
    sequence = getattr(getattr(generator, "bit_generator", generator), "seed_seq", None)
    if not isinstance(sequence, np.random.SeedSequence):
        return None
    entropy = sequence.entropy
    unseeded = isinstance(entropy, int) and entropy >= _LARGEST_CHOSEN_SEED
    return None if unseeded else (entropy, sequence.spawn_key)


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
                self._note(thing.__name__, _Named(vars(thing)))
            else:
                self._note(thing.__qualname__, (type(thing), thing.__bases__, _Named(vars(thing))))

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
        self._note(_name(function), (code, _Named(defaults), _Named(vars(function))))
        visible = function.__globals__ | _closure(function)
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
                self._note(name, _Named({name: value}, everything=True))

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
        if kind is _Named:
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
        elif name := library_name(value) or _singleton_name(value):
            yield name
        else:
            yield self._text(_essence(value))

    def _code(self, code: CodeType) -> Iterator[str]:
        arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
        yield repr((arguments, code.co_varnames))
        for operation, argument, _ in bytecode.steps(code):
            if isinstance(argument, str):  # A path in the code stays the same when it moves.
                self.found.texts.add(argument)
            yield operation
            yield repr(argument) if isinstance(argument, str) else self._text(argument)

    def _named(self, named: "_Named") -> Iterator[str]:
        fillings = self._fillings
        for name, value in sorted(named.values.items()):
            if name in fillings.tallies or (name in _BOOKKEEPING and not named.everything):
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


@dataclass
class _Named:
    """Variables or attributes. Their names tell which are caches, as does `lazy`."""

    values: Mapping[str, Any]
    everything: bool = False
    lazy: frozenset[str] = frozenset()


def _name(thing: Any) -> str:
    return thing.__name__ if isinstance(thing, ModuleType) else thing.__qualname__


def _closure(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            found[name] = cell.cell_contents
    return found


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


def _singleton_name(value: Any) -> str | None:
    """For an object such as `scipy.stats.norm`, which a library keeps beside its class."""
    if (name := library_name(type(value))) is None or name.startswith(("builtins.", "numpy.")):
        return None
    home = vars(sys.modules[type(value).__module__])
    return next((f"{name} {key}" for key, each in list(home.items()) if each is value), None)


def _essence(value: Any) -> Any:
    """What decides how an object acts: mostly what pickle would keep of it."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if isinstance(value, GENERATORS):
        return kind, chosen_seed(value)
    if kind is Model:
        return value.function
    if kind is LRU_CACHE:
        return value.__wrapped__
    if kind is cached_property:
        return value.func
    if kind is FunctionType:  # A library has made it for the user, as a decorator does.
        return value.__code__.co_qualname, _without_caches(_closure(value)), value.__defaults__
    if package == "numba" and hasattr(value, "__wrapped__"):
        signatures = str(fixed_signatures(value)) if is_jitted(value) else ""
        return value.__wrapped__, sorted(getattr(value, "targetoptions", {}).items()), signatures
    if isinstance(value, Enum):
        return kind, value.name, value.value
    if package == "pandas" and kind.__name__ in ("DataFrame", "Series"):
        columns = value.items() if value.ndim == 2 else [(value.name, value)]
        return value.index.to_numpy(), [(name, column.to_numpy()) for name, column in columns]
    if package == "xarray" and hasattr(value, "to_dict"):
        return value.compute().to_dict(data="array")
    return _reduced(value)


def _reduced(value: Any) -> Any:
    kind = type(value)
    try:
        reducer = cloudpickle.Pickler.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError:  # Such as a lock, which the workers get afresh.
        return kind.__qualname__
    if isinstance(reduced, str):
        return reduced
    make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if (
        type(state) is tuple
        and len(state) == 2
        and type(state[1]) is dict
        and not library_name(kind)
    ):
        state = (state[0] or {}) | state[1]  # The second part has the slots.
    if type(state) is dict and all(type(name) is str for name in state):
        lazy = {name for name in state if isinstance(getattr(kind, name, None), cached_property)}
        state = (
            _without_caches(state) if library_name(kind) else _Named(state, lazy=frozenset(lazy))
        )
    elif state is None and not library_name(kind):
        state = _Named({})
    return make, arguments, state, items and list(items), pairs and list(pairs)


def _without_caches(state: dict[str, Any]) -> "_Named":
    """Libraries remember things as they are used, as SciPy does in `_has_sorted_indices`."""
    kept = [name for name in state if "cache" not in name and not name.startswith("_has_")]
    return _Named({name: state[name] for name in kept if name != "_ufunc"})
