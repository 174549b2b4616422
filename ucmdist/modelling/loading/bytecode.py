"""Read compiled Python: what a function does, which names it uses, and which it fills in."""

import dis
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.util import resolve_name
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

# Whether these appear depends on the layout of the source, or on what else its file holds.
_FILLERS = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "PRECALL", "NOT_TAKEN"}
_SYNONYMS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_NAME": "LOAD_GLOBAL",
}
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_FAST")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
# A public variable that goes from None to a value may have been set by the user.
_LAZY_NAME = re.compile("^_|cache|memo(?!ry)", re.IGNORECASE)
_CACHE_NAME = re.compile("cache|memo(?!ry)", re.IGNORECASE)
_CONSTRUCTORS = ("__init__", "__post_init__")
_NO_ANSWERS = (("LOAD_CONST", None), ("LOAD_FAST", "self"))


class Step(NamedTuple):
    operation: str
    argument: Any
    start: tuple[int | None, int | None] = (None, None)
    """The line and column at which its expression begins."""


_END = Step("", None)


def steps(code: CodeType) -> list[Step]:
    """The instructions of one scope. A jump gives the number of its target."""
    bytecode = dis.Bytecode(code)
    kept = [each for each in bytecode if each.opname not in _FILLERS]
    offsets = [each.offset for each in kept]
    found = []
    for each in kept:
        argument = code.co_consts[each.arg or 0] if each.opcode in dis.hasconst else each.argval
        if each.opcode in dis.hasjrel:
            argument = bisect_left(offsets, argument)
        start = (each.positions.lineno, each.positions.col_offset) if each.positions else _END.start
        operation = _SYNONYMS.get(each.opname, each.opname)
        if "_FAST" in operation and isinstance(argument, tuple):  # Two instructions in one.
            halves = [word for word in operation.split("_") if word in ("LOAD", "STORE")]
            found += [Step(f"{h}_FAST", a, start) for h, a in zip(halves, argument, strict=True)]
        else:
            found.append(Step(operation, argument, start))
    for handler in bytecode.exception_entries:  # type: ignore[attr-defined]
        places = [bisect_left(offsets, at) for at in (handler.start, handler.end, handler.target)]
        found.append(Step("HANDLER", places))
    return found


def scopes(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from scopes(constant)


def used_names(code: CodeType) -> Iterator[list[str]]:
    """Each global or closure variable that the code loads, with the attributes taken from it."""
    for scope in scopes(code):
        chain: list[str] = []
        for step in (*steps(scope), _END):
            if chain and step.operation == "LOAD_ATTR":
                chain.append(step.argument)
                continue
            if chain:
                yield chain
            outer = step.operation == "LOAD_DEREF" and step.argument in code.co_freevars
            chain = [step.argument] if outer or step.operation == "LOAD_GLOBAL" else []


def imported_modules(code: CodeType, package: str) -> Iterator[str]:
    """What the import statements in a function may name."""
    for scope in scopes(code):
        found = steps(scope)
        for place, step in enumerate(found):
            if step.operation == "IMPORT_NAME":
                level, names = found[place - 2].argument, found[place - 1].argument
                if package or not level:
                    module = resolve_name("." * level + step.argument, package)
                    yield from (module, *(f"{module}.{name}" for name in names or ()))


@dataclass
class Fillings:
    """The variables and attributes that calling some code changes, without changing its results.

    `lazy` ones are private, and set if they hold nothing yet. `caches` are dicts that are tested
    for a key and given it: each name has its constant keys, or None if a key is computed.
    `tallies` are appended or added to, and never read.
    """

    lazy: set[str] = field(default_factory=set)
    caches: dict[str, set[Any] | None] = field(default_factory=dict)
    tallies: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.lazy or self.caches or self.tallies)

    @classmethod
    def of(cls, codes: Iterable[CodeType]) -> "Fillings":
        found, loads, additions = cls(), Counter[str](), Counter[str]()
        for scope in (scope for code in codes for scope in scopes(code)):
            body = [*steps(scope), _END, _END]
            places = [n for n, step in enumerate(body) if step.operation in _LOADS]
            loads.update(body[n].argument for n in places)
            additions.update(body[n].argument for n in places if _is_added_to(body, n))
            if scope.co_name not in _CONSTRUCTORS:
                found._add_caches(scope, body, places)
        found.tallies = {name for name, count in additions.items() if count == loads[name]}
        return found

    def _add_caches(self, scope: CodeType, body: list[Step], places: list[int]) -> None:
        tested = {body[n].argument for n in places if _is_tested(body, n)}
        if {"hasattr", "getattr"} & set(scope.co_names):
            tested |= {each for each in scope.co_consts if isinstance(each, str)}
        filled = {step.argument for step in body if step.operation in _STORES}
        filled |= {body[n].argument for n in places if _calls(body, n, ("append", "update"))}
        self.lazy |= set(filter(_LAZY_NAME.search, tested & filled))
        # A method that builds up data, such as `add_edge`, also tests and stores. It gives nothing.
        answers = any(
            step.operation == "RETURN_VALUE" and before[:2] not in _NO_ANSWERS
            for before, step in pairwise(body)
        ) or any(step.operation == "RETURN_CONST" and step.argument is not None for step in body)
        local = set(scope.co_varnames[scope.co_argcount + scope.co_kwonlyargcount :])
        for name, key in _stored_items(body):
            looked_up = (name in tested or "KeyError" in scope.co_names) and name not in local
            if (looked_up and answers) or _CACHE_NAME.search(name):
                known = self.caches.get(name, set())
                constant = known is not None and [step.operation for step in key] == ["LOAD_CONST"]
                self.caches[name] = {*(known or ()), key[0].argument} if constant else None


def _calls(body: list[Step], place: int, methods: tuple[str, ...]) -> bool:
    return body[place + 1].operation == "LOAD_ATTR" and body[place + 1].argument in methods


def _is_tested(body: list[Step], place: int) -> bool:
    compared = body[place + 1].operation.startswith(("CONTAINS_OP", "TO_BOOL", "POP_JUMP"))
    return compared or _calls(body, place, ("get", "setdefault"))


def _is_added_to(body: list[Step], place: int) -> bool:
    """Whether the load begins `name.append(...)` or `name += ...`."""
    load, following = body[place], body[place + 1]
    if _calls(body, place, ("append", "extend")):
        return True
    stores = (n for n in range(place, len(body)) if body[n].operation.startswith("STORE"))
    end = next(stores, None)
    if end is None or body[end].start != load.start:
        return False
    if body[end].operation == "STORE_SUBSCR":  # Only `+=` copies the container and the key.
        return any(step[:2] == ("COPY", 2) for step in body[place:end]) and (
            following.operation != "LOAD_ATTR" or following.start != load.start
        )
    return body[end].operation in _STORES and body[end].argument == load.argument


def _stored_items(body: list[Step]) -> Iterator[tuple[str, list[Step]]]:
    """For each `name[key] = ...` or `name.setdefault(key, ...)`, the name and the key's steps."""
    for end, step in enumerate(body):
        if step[:2] == ("LOAD_ATTR", "setdefault") and body[end - 1].operation in _LOADS:
            yield body[end - 1].argument, body[end + 1 : end + 2]
        elif step.operation == "STORE_SUBSCR":
            for place in reversed(range(end)):
                if body[place].operation in _LOADS and body[place].start == step.start:
                    yield body[place].argument, body[place + 1 : end]
                    break
