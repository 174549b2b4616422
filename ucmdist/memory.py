"""Give freed memory back to the system."""

import ctypes


def release_freed_memory() -> None:
    """glibc keeps what large temporary arrays took, which would add to every later peak."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
