"""Blocks of 64 integers, as vectors.

Unlike a loop, a block needs no test for overlapping arrays and no remainder, which matters when a
row is only a few blocks long.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ucmdist.physics.vectors import Vector, across_lanes, intrinsic, loader, lowering, store

__all__ = ["LANES", "count_ones", "lane_sum", "like", "load", "minimum", "sign_bits", "store"]

LANES = 64
"""Sites per block: one bit each in a word."""

load = loader(LANES)


@intrinsic
def like(_: Any, array: Any, value: Any) -> Any:
    """A scalar, or a block that is no wider, as a block of the array's type."""
    block = Vector(array.dtype, LANES)
    return block(array, value), lowering(lambda builder, _, widened: widened, array, block)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.icmp_signed("<", a, b), a, b)

    return left(left, right), lowering(emit, left, left)


@intrinsic
def lane_sum(_: Any, block: Any) -> Any:
    return block.dtype(block), lowering(across_lanes("add"), block)


@intrinsic
def sign_bits(_: Any, block: Any) -> Any:
    """A word whose bit n is set where lane n is negative."""

    def emit(builder: Any, value: Any) -> Any:
        negative = builder.icmp_signed("<", value, value.type(None))
        return builder.bitcast(negative, ir.IntType(LANES))

    return types.uint64(block), lowering(emit, block)


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lowering(ir.IRBuilder.ctpop, types.uint64)
