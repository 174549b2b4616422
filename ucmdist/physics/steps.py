"""Loops that go on where an earlier attempt at the point has left them.

A resumed simulator runs from its beginning, and each loop over `steps` skips the steps that are
done. So the step that was in progress begins again at its top. Whatever it does before a loop
inside it ends, or before it leaves by `break` or `return`, must be safe to repeat: it may draw
random numbers, or add to something, only inside that inner loop or in `once`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from time import monotonic
from typing import Any, Protocol, TypeVar

import numpy as np

from ucmdist.modelling.checkpoints.checkpoint import Checkpoint

T = TypeVar("T")

SAVE_SECONDS = 0.05
"""The least time between two saves, since putting a state together takes longer than some steps."""


class Restorable(Protocol):
    def state(self) -> Any: ...

    def restore(self, state: Any) -> None: ...


Kept = np.ndarray | list[Any] | dict[str, Any] | Restorable
"""What steps change. A resumed point gets it back in place."""
_PLAIN = (np.ndarray, list, dict)


class _Loop:
    """How far one loop has come, and the loops that its step in progress has begun."""

    __slots__ = ("done", "earlier", "inner", "kept")

    def __init__(self, kept: tuple[Kept, ...], state: dict[str, Any] | None) -> None:
        self.kept, self.done = kept, 0
        self.inner: list[_Loop] = []
        self.earlier: list[dict[str, Any]] = []  # The inner loops that have yet to be met again.
        if state:
            self.done, self.earlier = state["done"], state["inner"]
            for each, saved in zip(kept, state["kept"], strict=True):
                _restore(each, saved)

    def state(self) -> dict[str, Any]:
        return {
            "done": self.done,
            "kept": [each if isinstance(each, _PLAIN) else each.state() for each in self.kept],
            "inner": [loop.state() for loop in self.inner],
        }


def _restore(kept: Kept, saved: Any) -> None:
    if isinstance(kept, dict):
        kept.update(saved)
    elif isinstance(kept, np.ndarray | list):
        kept[:] = saved
    else:
        kept.restore(saved)


class _Loops:
    """Those of one point."""

    def __init__(self, checkpoint: Checkpoint, kept: tuple[Kept, ...]) -> None:
        self._checkpoint = checkpoint
        self._outermost = self._current = _Loop(kept, checkpoint.load())
        self._due = monotonic() + SAVE_SECONDS

    def steps(self, values: Iterable[T], kept: tuple[Kept, ...]) -> Iterator[T]:
        outer = self._current
        self._current = loop = _Loop(kept, outer.earlier.pop(0) if outer.earlier else None)
        outer.inner.append(loop)
        try:
            for value in islice(values, loop.done, None) if loop.done else values:
                yield value
                loop.done += 1
                loop.inner.clear()
                if monotonic() >= self._due:
                    self._checkpoint.save(self._outermost.state())
                    self._due = monotonic() + SAVE_SECONDS
        finally:
            self._current = outer


_loops: ContextVar[_Loops | None] = ContextVar("loops", default=None)


@contextmanager
def resumable(checkpoint: Checkpoint, *kept: Kept) -> Iterator[None]:
    """Around the long part of a simulator. `kept` is what any of the steps inside may change."""
    token = _loops.set(_Loops(checkpoint, kept))
    try:
        yield
    finally:
        _loops.reset(token)


def steps(values: Iterable[T], *kept: Kept) -> Iterable[T]:
    """For a `for` loop that may save after each value. `kept` is what its body changes.

    Outside `resumable` it gives just the values.
    """
    loops = _loops.get()
    return loops.steps(values, kept) if loops else values


def once(function: Callable[..., T], *arguments: Any) -> T:
    """A call that a resumed point does not repeat. Its result must be fit for a checkpoint."""
    results: list[T] = []
    for _ in steps([None], results):
        results.append(function(*arguments))
    return results[0]
