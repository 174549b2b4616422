"""Compile kernels with Numba, behind a disk cache that cannot go stale.

Numba notices a change only in a kernel's own file. Here the cache folder is named after every
source that the kernel's module imports, the Numba version and the CPU.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
from llvmlite import binding

from ucmdist.cache import cache_folder
from ucmdist.modelling.imports import find_module, reachable, source_text

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """`numba.njit`, cached, free of the GIL (so workers stay in touch) and with IEEE division."""
    if function is None:
        return lambda function: kernel(function, **options)
    compiled = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    if not numba.config.DISABLE_JIT and (folder := _folder(function.__module__)):
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = usual
    return compiled


def _model_module(name: str) -> ModuleSpec | None:
    return find_module(name) if name.startswith(f"{__package__}.") else None


@cache
def _folder(module: str) -> Path | None:
    spec = _model_module(module)
    if spec is None:
        return None
    sources = map(source_text, reachable(module, spec, _model_module).values())
    machine = [numba.__version__, binding.get_host_cpu_name(), str(numba.config.CPU_FEATURES)]
    return cache_folder(hashlib.sha256("\0".join([*machine, *sources]).encode()).hexdigest()[:20])
