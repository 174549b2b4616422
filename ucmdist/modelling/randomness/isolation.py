"""Give each point its own streams in the generators that the model was not given.

Seeding them all takes some 80 µs, and threads share most of them. So a model is watched until it
draws: its points run unseeded and side by side, and the generators are compared afterwards.
Points that turn out to have drawn without streams of their own are computed again.
"""

import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary, ref

from ucmdist.modelling.numba_internals import numba_generators
from ucmdist.modelling.randomness.generators import GLOBALS, Seedable, thread_generators
from ucmdist.modelling.randomness.interception import NewGenerators, intercepted, this_thread
from ucmdist.modelling.randomness.reachable import process_generators
from ucmdist.modelling.randomness.streams import StreamKey
from ucmdist.modelling.record import Model

WATCH_SECONDS = 0.01
"""Generators are compared this often. A point that takes longer is seeded: that costs under 1%."""
_SEEDED_CALLS = 1000  # A model's first points are seeded, so that no small sweep repeats a call.
_FIRST_CALL_SECONDS = 0.5  # How long other threads wait to see whether a model's first call draws.


@dataclass
class Usage:
    """What this process has seen of one model's use of random generators."""

    model: Callable[[], Model | None]
    """A weak reference, so that a worker that serves many runs can forget their models."""
    generators: dict[str, Seedable]
    modules: int = 0
    """How many were imported when `generators` was last searched for after a call."""
    calls: int = 0
    slow: bool = False
    draws: bool = False
    draws_shared: bool = False
    """Whether it draws from a generator that threads share, and so must run alone."""

    @property
    def worth_seeding(self) -> bool:
        return self.draws or self.slow or self.calls < _SEEDED_CALLS

    def search_again(self, modules_before: int) -> None:
        """After calls: a first one, or one that imported something, may have made a generator."""
        modules = len(sys.modules)
        if (model := self.model()) and not modules == modules_before == self.modules:
            self.generators, self.modules = process_generators(model.function), modules


_usages: WeakKeyDictionary[Model, Usage] = WeakKeyDictionary()


def usage_of(model: Model) -> Usage:
    """The one record of the model, which all threads share."""
    if model not in _usages:
        _usages.setdefault(model, Usage(ref(model), process_generators(model.function)))
    return _usages[model]


@dataclass(eq=False)
class _Access:
    """One thread's use of the shared generators."""

    alone: bool
    patient_until: float
    before: dict[Seedable, Any] = field(default_factory=dict)
    seeded: bool = False
    overlapped: bool = False

    def moved(self) -> bool:
        return any(generator.state() != state for generator, state in self.before.items())


class _SharedGenerators:
    """A lock that many threads hold at once until one of them draws.

    The last thread to leave puts the generators back as the first one found them.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders: list[_Access] = []
        self._waiting_to_be_alone = 0
        self._originals: dict[Seedable, Any] = {}
        self._disturbed = False
        self._hooks = ExitStack()

    def acquire(self, usage: Usage, key: StreamKey | None, alone: bool) -> _Access:
        with self._changed:
            while not (alone := alone or usage.draws_shared) and (wait := self._wait_to_join()):
                self._changed.wait(wait)
            if alone:
                self._waiting_to_be_alone += 1
                try:
                    self._changed.wait_for(lambda: not self._holders)
                finally:
                    self._waiting_to_be_alone -= 1
            access = _Access(alone, 0 if usage.calls else perf_counter() + _FIRST_CALL_SECONDS)
            if not self._holders:
                self._hooks.enter_context(intercepted())
            access.before = {each: each.state() for each in usage.generators.values()}
            self._originals = access.before | self._originals
            if key and not self._holders:
                for name, generator in usage.generators.items():
                    generator.seed(key.entropy(name))
                access.before = {each: each.state() for each in access.before}
                access.seeded = self._disturbed = True
            for other in self._holders:
                access.overlapped = other.overlapped = True
            self._holders.append(access)
            return access

    def release(self, access: _Access, usage: Usage) -> bool:
        """Returns whether a generator has moved since the access began."""
        with self._changed:
            self._holders.remove(access)
            self._changed.notify_all()
            moved = access.moved()
            self._disturbed |= moved
            usage.draws_shared |= moved and not access.overlapped
            usage.calls += 1
            if not self._holders:
                for generator, state in self._originals.items() if self._disturbed else ():
                    generator.restore(state)
                self._originals, self._disturbed = {}, False
                self._hooks.close()
            return moved

    def _wait_to_join(self) -> float:
        """Seconds after which to ask again; 0 if a thread may run beside the holders."""
        if self._waiting_to_be_alone or any(each.alone or each.moved() for each in self._holders):
            return _FIRST_CALL_SECONDS
        until = max((each.patient_until for each in self._holders), default=0)
        return max(0, until - perf_counter())


_shared = _SharedGenerators()


def _leave_the_point() -> None:
    """Processes that a point forks would all make the same generators, if they took its seeds."""
    global _shared
    _shared, this_thread.new = _SharedGenerators(), None


os.register_at_fork(after_in_child=_leave_the_point)


@dataclass
class Watch:
    """What happens to the generators during some calls of a model."""

    usage: Usage
    new: NewGenerators
    """With the key of the point, if the generators were seeded."""
    access: _Access
    modules: int = 0
    numba: dict[str, Seedable] = field(default_factory=dict)
    numba_before: dict[Seedable, Any] = field(default_factory=dict)
    last_attempt: bool = False
    drew: bool = False
    """It is filled in when the calls have ended."""
    repeat: bool = False
    """The calls may have drawn from a stream that was not their own. Their results are void."""

    @property
    def generators(self) -> dict[str, Seedable]:
        """Those that were known when the calls began."""
        shared = self.usage.generators.items()
        return {name: each for name, each in shared if each in self.access.before} | self.numba

    def drawn_from(self) -> dict[str, Seedable]:
        before = self.access.before | self.numba_before
        return {n: each for n, each in self.generators.items() if each.state() != before[each]}

    def has_own_streams(self, names: Collection[str], made: int) -> bool:
        """Whether a point may rely on these generators, and on `made` new ones. If not, repeat."""
        self.usage.search_again(self.modules)
        shared = any(name in self.usage.generators for name in names)
        self.repeat |= not self.last_attempt and (
            self.has_new_generators()
            or (shared and not self.had_shared)
            or (not self.new.key and (made > 0 or any(name in self.numba for name in names)))
        )
        return not self.repeat

    @property
    def had_shared(self) -> bool:
        return self.access.seeded and not self.access.overlapped

    def has_new_generators(self) -> bool:
        """Whether a generator has appeared during the calls, and they may have drawn from it."""
        numba = [] if self.numba else numba_generators().values()
        held = [each for each in self.usage.generators.values() if each not in self.access.before]
        return bool(held) or not all(each.unused for each in numba)


@contextmanager
def watched(usage: Usage, key: StreamKey | None, alone: bool = False) -> Iterator[Watch]:
    """Around calls of a model. The generators are left as they were found.

    Args:
        usage: The model's record, which is brought up to date.
        key: The point to seed the generators for, if there is only one and that is worth its cost.
        alone: Wait until no other thread computes a point, so that the seeding is sure to hold.
    """
    if this_thread.new:  # A model that computes another one lends it its own streams.
        yield Watch(usage, this_thread.new, _Access(alone, 0), last_attempt=True)
        return
    modules, new = len(sys.modules), NewGenerators(key)
    own = thread_generators()
    originals = before = {each: each.state() for each in own.values()}
    access = _shared.acquire(usage, key, alone)
    try:
        if key:
            for name, generator in own.items():
                generator.seed(key.entropy(name))
            before = {each: each.state() for each in own.values()}
        this_thread.new = new
        yield (watch := Watch(usage, new, access, modules, own, before, last_attempt=alone))
    finally:
        this_thread.new = None
        drew_shared = _shared.release(access, usage)  # First, since Ctrl-C must not leave it held.
        drew_own = new.used > 0 or any(each.state() != state for each, state in before.items())
        for generator, state in originals.items():
            generator.restore(state)
    usage.search_again(modules)
    unseen = watch.has_new_generators()
    watch.drew = drew_own or drew_shared
    usage.draws |= drew_own or usage.draws_shared
    watch.repeat |= unseen or (drew_own and not key) or (drew_shared and not watch.had_shared)


@contextmanager
def seeded_import() -> Iterator[None]:
    """Around the import of a model's code, so that what it draws is the same in every process."""
    with watched(Usage(lambda: None, GLOBALS, calls=1), StreamKey(0, 0, {})):
        yield
