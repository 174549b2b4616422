"""Vectors that hold one number for each of `WIDTH` teachers.

Kernels use them like NumPy arrays of that length, and each function here has NumPy's meaning as its
body. No operation mixes lanes or is reordered, so a teacher's result ignores its neighbours.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import codegen
from numba.extending import lower_builtin, register_jitable, type_callable
from numpy.typing import NDArray

from ucmdist.modelling.jit import Function
from ucmdist.physics.vectors import Emit, Vector, each_lane, loader, lowering
from ucmdist.physics.vectors import store as store

# Numba keys its cache on these features too, so cached code always has this width.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDTH = 32 if "+avx512f" in _FEATURES else 16
"""Four registers' worth: enough to hide latency, with few spills. No result depends on it."""

Lanes = NDArray[np.float64]
Mask = NDArray[np.bool_]

_LANES, _MASK = Vector(types.float64, WIDTH), Vector(types.boolean, WIDTH)
_DOUBLES, _INTEGERS = _LANES.llvm, Vector(types.int64, WIDTH).llvm

load = loader(WIDTH)


def inlined(function: Function) -> Function:
    """A function for kernels to call, which melts into its caller. It may not allocate."""
    return register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function)


def subroutine(function: Function) -> Function:
    """The same for a function that is large enough to be compiled once and called."""
    return register_jitable(error_model="numpy", _nrt=False)(function)


def _compiled_as(emit: Emit, result: Any = _LANES) -> Callable[[Function], Function]:
    """In kernels, replace the decorated function by the instructions that `emit` builds."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = (_MASK if kind == _MASK else _LANES for kind in signature.args)
        return lowering(emit, *kinds)(context, builder, signature, values)

    def register(function: Function) -> Function:
        arity = function.__code__.co_argcount
        typer = {1: lambda a: result, 2: lambda a, b: result, 3: lambda a, b, c: result}[arity]
        type_callable(function)(lambda _: typer)
        lower_builtin(function, *[types.Any] * arity)(lower)
        return function

    return register


@_compiled_as(lambda builder, value: value)
def full(value: float) -> Lanes:
    return np.full(WIDTH, value)


@_compiled_as(ir.IRBuilder.select)
def where(mask: Mask, chosen: Lanes | float, otherwise: Lanes | float) -> Lanes:
    return np.where(mask, chosen, otherwise)


@_compiled_as(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
def at_most(value: Lanes, limit: Lanes | float) -> Lanes:
    return np.where(value > limit, limit, value)


@_compiled_as(each_lane("fmuladd"))
def multiply_add(a: Lanes | float, b: Lanes | float, c: Lanes | float) -> Lanes:
    return np.multiply(a, b) + c


@_compiled_as(each_lane("sqrt"))
def sqrt(value: Lanes) -> Lanes:
    return np.sqrt(value)


@_compiled_as(each_lane("log"))
def log(value: Lanes) -> Lanes:
    return np.log(value)


@_compiled_as(each_lane("rint"))
def nearest_integer(value: Lanes) -> Lanes:
    return np.rint(value)


def _emit_power_of_two(builder: Any, exponent: Any) -> Any:
    # Adding 2^52 moves an integer into the lowest bits, whence it shifts into the exponent's.
    biased = builder.fadd(exponent, _DOUBLES([2.0**52 + 1023] * WIDTH))
    shifted = builder.shl(builder.bitcast(biased, _INTEGERS), _INTEGERS([52] * WIDTH))
    return builder.bitcast(shifted, _DOUBLES)


@_compiled_as(_emit_power_of_two)
def power_of_two(exponent: Lanes) -> Lanes:
    """For whole exponents from −1022 to 1023."""
    return np.exp2(exponent)


def _emit_any(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@_compiled_as(_emit_any, types.boolean)
def any_lane(mask: Mask) -> bool:
    return bool(mask.any())
