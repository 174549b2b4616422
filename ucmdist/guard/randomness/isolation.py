"""Watch and seed the generators that a model was not given, around its calls.

Seeding them all takes over 100 µs, which is too much for a quick model that never draws from them.
Such a model is only watched: its points run unseeded, and the generators' states are compared
afterwards. Points that turn out to have drawn are computed again, seeded, as are all later ones.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import wrapt

from ucmdist.guard.files import audit
from ucmdist.guard.randomness.generators import Seedable, global_generators, thread_generators
from ucmdist.guard.randomness.interception import Key, NewGenerators, intercepted, this_thread
from ucmdist.guard.randomness.reachable import process_generators
from ucmdist.numba_internals import numba_generators

WATCH_SECONDS = 0.01
"""The states are compared this often. A slower point is always seeded, which costs it 1 or 2%."""
_SEEDED_CALLS = 100
"""So many first points are seeded, so that few sweeps repeat a call. Every worker pays for them."""
_in_use = threading.Lock()
"""Held during a watch: threads share the global generators, and several may call models."""


class Usage:
    """What this process has seen of one model's use of random generators.

    Args:
        function: Returns the model's function. So this record need not keep the model alive.

    Attributes:
        generators: The global generators and those that the function holds, by name.
        calls: How many watches have ended.
        slow: Whether the latest points took longer than `WATCH_SECONDS` each.
        draws: Whether the model has ever drawn from a generator that it was not given.
    """

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function, self._modules = function, 0
        self.generators = process_generators(function())
        self.calls = 0
        self.slow = self.draws = False

    @property
    def worth_seeding(self) -> bool:
        """Whether to seed the next point at once, and not wait to see if it draws."""
        return self.draws or self.slow or self.calls < _SEEDED_CALLS

    def search_again(self, modules_before: int) -> None:
        """Search for generators again after the first calls, and after any import.

        Args:
            modules_before: The length of `sys.modules` before the latest calls.
        """
        if not len(sys.modules) == modules_before == self._modules:
            self.generators, self._modules = process_generators(self._function()), len(sys.modules)


def _reset_after_fork() -> None:
    """Stop handing out the point's seeds, or all its forked processes would get the same ones."""
    global _in_use
    _in_use, this_thread.new = threading.Lock(), None


os.register_at_fork(after_in_child=_reset_after_fork)


@dataclass
class Watch:
    """What happens to the generators during one or more calls of a model.

    Attributes:
        usage: The model's record.
        new: The seeds for generators that the calls create. Its `key` is None if they run unseeded.
        modules: The length of `sys.modules` when the calls began.
        last_attempt: Whether the calls count in any case, because they are a repeat already.
        generators: The existing generators that are watched, by name.
        originals: The state in which each was found, to be restored afterwards.
        before: The state of each after any seeding, to tell whether it is drawn from.
        drew: Whether the calls drew from any generator. It is set when they have ended.
        repeat: Whether the calls may have drawn from a stream that was not their own. Their results
            must then be discarded.
    """

    usage: Usage
    new: NewGenerators
    modules: int
    last_attempt: bool
    generators: dict[str, Seedable] = field(default_factory=dict)
    originals: dict[Seedable, Any] = field(default_factory=dict)
    before: dict[Seedable, Any] = field(default_factory=dict)
    drew: bool = False
    repeat: bool = False

    def add(self, generators: dict[str, Seedable]) -> None:
        """Start to watch these generators, if they are new, and seed them if there is a key."""
        for name, generator in generators.items():
            if name not in self.generators:
                self.generators[name] = generator
                self.before[generator] = self.originals[generator] = generator.state()
                if self.new.key:
                    generator.seed(self.new.key.entropy(name))
                    self.before[generator] = generator.state()

    def drawn_from(self) -> dict[str, Seedable]:
        """Return the watched generators whose state has changed, by name."""
        return {n: each for n, each in self.generators.items() if each.state() != self.before[each]}

    def has_own_streams(self, draws: bool) -> bool:
        """Return whether the calls so far are valid, and set `repeat` if they are not.

        Args:
            draws: Whether they have drawn from a generator that the model was not given.
        """
        self.usage.search_again(self.modules)
        unseeded = draws and not self.new.key
        self.repeat |= not self.last_attempt and (unseeded or self._has_new_generators())
        return not self.repeat

    def _has_new_generators(self) -> bool:
        """Whether a generator has appeared during the calls, and they may have drawn from it."""
        numba = (each for name, each in numba_generators().items() if name not in self.generators)
        others = self.usage.generators | global_generators()
        held = any(each not in self.before for each in others.values())
        return held or not all(each.unused for each in numba)


_watches: list[Watch] = []


def _watch_torch(_: object) -> None:
    """Seed PyTorch as soon as a point imports it, so that the point need not be called again."""
    if this_thread.new and _watches:
        _watches[0].add(global_generators())


wrapt.register_post_import_hook(_watch_torch, "torch")


@contextmanager
def watched(usage: Usage, key: Key | None, last_attempt: bool = False) -> Iterator[Watch]:
    """Watch the generators while this block calls a model, and then restore their states.

    Afterwards, check the watch's `repeat` before keeping any result.

    Args:
        usage: The model's record, which is brought up to date.
        key: The key of the one point that the block computes, or None to run unseeded.
        last_attempt: Whether the calls count even if a further generator appears during them.
    """
    # If a model calls another one, even in a thread of its own, the outer watch covers both.
    if this_thread.new or (_watches and audit.is_models_thread()):
        yield Watch(usage, this_thread.new or NewGenerators(None), 0, last_attempt=True)
        return
    with _in_use, intercepted():
        watch = Watch(usage, NewGenerators(key), len(sys.modules), last_attempt)
        try:
            this_thread.new, _watches[:] = watch.new, [watch]
            watch.add(usage.generators | global_generators() | thread_generators())
            yield watch
        finally:
            this_thread.new, _watches[:] = None, []
            watch.drew = watch.new.used > 0 or bool(watch.drawn_from())
            for generator, state in watch.originals.items() if key or watch.drew else ():
                generator.restore(state)
    usage.calls += 1
    usage.draws |= watch.drew
    watch.has_own_streams(watch.drew)
