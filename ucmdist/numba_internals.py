"""The parts of Numba that the core of ucmdist needs and that have no public form.

Importing this module does not import Numba.
"""

import ctypes
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

_WORDS = 624
_FIRST_WORD_AFTER_SEEDING = 0x80000000


class _State(ctypes.Structure):
    """`rnd_state_t` of numba/_random.c."""

    _fields_ = (
        ("index", ctypes.c_int),
        ("words", ctypes.c_uint * _WORDS),
        ("has_gauss", ctypes.c_int),
        ("gauss", ctypes.c_double),
        ("is_initialized", ctypes.c_int),
    )


@dataclass(frozen=True)
class NumbaGenerator:
    """One of Numba's random generators, which belongs to the thread that made this object.

    A public `@njit` function could seed it, but not tell whether it was drawn from.
    """

    address: int
    _seed: Callable[[int, bytes], None]

    def state(self) -> bytes:
        return ctypes.string_at(self.address, ctypes.sizeof(_State))

    def restore(self, state: bytes) -> None:
        ctypes.memmove(self.address, state, len(state))

    def seed(self, entropy: int) -> None:
        self._seed(self.address, entropy.to_bytes(32, "little"))

    @property
    def unused(self) -> bool:
        """Whether nothing was drawn since it was seeded. The first draw rewrites every word."""
        state = _State.from_address(self.address)
        return (state.index, state.words[0]) == (_WORDS, _FIRST_WORD_AFTER_SEEDING)


def numba_generators() -> dict[str, NumbaGenerator]:
    """The generators behind `np.random` and `random` in compiled code, if Numba is imported."""
    helpers = sys.modules.get("numba._helperlib")
    if not hasattr(helpers, "rnd_seed"):  # Another thread may be importing it.
        return {}
    assert helpers is not None
    return {
        "numba.numpy": NumbaGenerator(helpers.rnd_get_np_state_ptr(), helpers.rnd_seed),
        "numba.random": NumbaGenerator(helpers.rnd_get_py_state_ptr(), helpers.rnd_seed),
    }


def prepare_compiler() -> None:
    """Have Numba import and register its implementations, as it would for the first kernel."""
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()


def compiler_lock() -> AbstractContextManager[None]:
    """The lock that a thread holds while it compiles. `on_compiling` counts that time too."""
    from numba.core.compiler_lock import global_compiler_lock

    return global_compiler_lock


def on_compiling(callback: Callable[[bool], None], from_cache: bool = True) -> None:
    """Call back with True whenever Numba begins to compile, and with False when it has ended.

    With `from_cache`, loading compiled code counts too, as does waiting for another process's.
    """
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            callback(True)

        def on_end(self, _: Any) -> None:
            callback(False)

    event.register("numba:compiler_lock" if from_cache else "numba:compile", Listener())
