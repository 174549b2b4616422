"""Give the process to one model's namespace at a time, in the order in which threads ask."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from ucmdist.modelling.loading.namespace import Namespace


@dataclass(eq=False)
class Turn:
    """A time in which one namespace is installed. `shared` says if two threads took part."""

    namespace: Namespace | None
    alone: bool
    threads: set[int] = field(default_factory=set)
    shared: bool = False


_changed = threading.Condition()
_waiting: deque[object] = deque()
_turn: Turn | None = None
_installed = ExitStack()
# Between turns the last of these stays importable, for the functions that the driver calls.
_standing: list[Namespace] = []


@contextmanager
def turn(namespace: Namespace | None, alone: bool = False) -> Iterator[Turn]:
    """Wait until the namespace is installed; with None, until no model's is.

    Threads with the same namespace run together, unless one asks to be `alone`.
    """
    me = threading.get_ident()
    if (held := _turn) and me in held.threads:  # A model runs a sweep of its own.
        with ExitStack() as stack:
            if namespace and namespace is not held.namespace:
                stack.enter_context(namespace.installed(whole=True))
            yield held
        return
    joined = _join(namespace, alone, me)
    try:
        yield joined
    finally:
        with _changed:
            joined.threads.discard(me)
            if joined is _turn and not joined.threads:
                _switch(None)


def _join(namespace: Namespace | None, alone: bool, me: int) -> Turn:
    def may_join() -> bool:
        same = _turn and namespace is _turn.namespace and not (alone or _turn.alone)
        return _waiting[0] is ticket and bool(_turn is None or same)

    with _changed:
        _waiting.append(ticket := object())
        try:
            _changed.wait_for(may_join)
        finally:
            _waiting.remove(ticket)
            _changed.notify_all()
        joined = _turn or Turn(namespace, alone or namespace is None)
        if joined is not _turn:
            _switch(joined)
        joined.shared |= bool(joined.threads)
        joined.threads.add(me)
        return joined


def _switch(to: Turn | None) -> None:
    global _turn
    _installed.close()
    _turn = None
    if to and to.namespace:
        _installed.enter_context(to.namespace.installed(whole=True))
    elif to is None and _standing:
        _installed.enter_context(_standing[-1].installed(whole=False))
    _turn = to
    _changed.notify_all()


def stand_by(namespace: Namespace) -> None:
    """Keep the namespace's modules importable between turns, until it is withdrawn."""
    with _changed:
        _standing.append(namespace)
        if _turn is None:
            _switch(None)


def withdraw(namespace: Namespace) -> None:
    """Never waits. A point that is still running belongs to a run that has ended."""
    with _changed:
        if namespace in _standing:
            _standing.remove(namespace)
        if _turn is None or _turn.namespace is namespace:
            _switch(None)
