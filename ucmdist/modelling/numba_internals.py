"""Numba's two global generators, which Python code can reach only through a private module.

A public `@njit` function could seed them, but not tell whether they were drawn from.
"""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass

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
    """One of the generators of the thread that made this object. Each thread has its own."""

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
        """Whether it is as Numba made it. The first draw rewrites every word."""
        state = _State.from_address(self.address)
        return (state.index, state.words[0]) == (_WORDS, _FIRST_WORD_AFTER_SEEDING)


def numba_generators() -> dict[str, NumbaGenerator]:
    """Those behind `np.random` and `random` in compiled code; none unless Numba is imported."""
    helpers = sys.modules.get("numba._helperlib")
    if not hasattr(helpers, "rnd_seed"):  # Another thread may be importing it.
        return {}
    assert helpers is not None
    return {
        "numba.numpy": NumbaGenerator(helpers.rnd_get_np_state_ptr(), helpers.rnd_seed),
        "numba.random": NumbaGenerator(helpers.rnd_get_py_state_ptr(), helpers.rnd_seed),
    }
