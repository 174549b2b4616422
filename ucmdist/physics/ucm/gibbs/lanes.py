"""The billiard's vectors of 16 float32 or uint32. No result depends on the CPU's registers."""

from typing import Any

from llvmlite import ir
from numba import types

from ucmdist.physics.vectors import (
    INT32,
    Emit,
    Vector,
    across_lanes,
    address,
    call_llvm,
    each_lane,
    intrinsic,
    loader,
    lowering,
)
from ucmdist.physics.vectors import store as store

LANES = 16
Lanes = Any
_FLOATS, _WORDS, _FLAGS = (
    Vector(dtype, LANES) for dtype in (types.float32, types.uint32, types.boolean)
)

load = loader(LANES)


def _function(kind: Any, result: Any, emit: Emit) -> Any:
    return intrinsic(lambda _, value: (result(value), lowering(emit, kind)))


def _has_wide_registers(context: Any) -> bool:
    *_, features = context.codegen().magic_tuple()
    return "+avx512f" in features


@intrinsic
def where(_: Any, flags: Any, chosen: Any, other: Any) -> Any:
    kind = _WORDS if _WORDS in (chosen, other) else _FLOATS
    return kind(flags, chosen, other), lowering(ir.IRBuilder.select, _FLAGS, kind, kind)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, rounded once on every CPU."""
    return _FLOATS(a, b, c), lowering(each_lane("fma"), _FLOATS, _FLOATS, _FLOATS)


@intrinsic
def append(_: Any, array: Any, index: Any, value: Any, bits: Any) -> Any:
    """Store the words whose bits are set from `index` on, and count them. Writes up to 16."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, chosen = address(context, builder, signature, args, _WORDS), args[2]
        flags = builder.bitcast(args[3], _FLAGS.llvm)
        if _has_wide_registers(context):
            name = "llvm.x86.avx512.mask.compress.v16i32"
            builder.store(call_llvm(builder, name, chosen.type, chosen, chosen, flags), start, 4)
        else:
            place = builder.bitcast(start, chosen.type.element.as_pointer())
            for lane in map(INT32, range(LANES)):
                builder.store(builder.extract_element(chosen, lane), place)
                step = builder.zext(builder.extract_element(flags, lane), INT32)
                place = builder.gep(place, [step])
        return builder.ctpop(args[3])

    return types.uint16(array, index, _WORDS, types.uint16), lower


def _permute(builder: Any, table: Any, index: Any) -> Any:
    """Written lane by lane, which LLVM turns into one instruction if the table fits a register."""
    width = table.type.count
    index = builder.and_(index, index.type([width - 1] * width))
    found = table.type(ir.Undefined)
    for lane in map(INT32, range(width)):
        entry = builder.extract_element(table, builder.extract_element(index, lane))
        found = builder.insert_element(found, entry, lane)
    return found


def _permute_by_halves(builder: Any, table: Any, index: Any) -> Any:
    def lanes(first: Any, second: Any, chosen: range) -> Any:
        return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(chosen))([*chosen]))

    halves = range(LANES // 2), range(LANES // 2, LANES)
    found = []
    for part in (lanes(index, index, half) for half in halves):
        low, high = (_permute(builder, lanes(table, table, half), part) for half in halves)
        fourth_bit = builder.shl(part, part.type([28] * part.type.count))
        found.append(
            builder.select(builder.icmp_signed("<", fourth_bit, part.type(None)), high, low)
        )
    return lanes(found[0], found[1], range(LANES))


@intrinsic
def look_up(_: Any, table: Any, index: Any) -> Any:
    """For each lane, the lane of `table` that the last four bits of `index` name."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return (_permute if _has_wide_registers(context) else _permute_by_halves)(builder, *args)

    return _FLOATS(_FLOATS, _WORDS), lower


floats = _function(_FLOATS, _FLOATS, lambda b, x: x)
words = _function(_WORDS, _WORDS, lambda b, x: x)
as_floats = _function(_WORDS, _FLOATS, lambda b, x: b.sitofp(x, _FLOATS.llvm))
sqrt = _function(_FLOATS, _FLOATS, each_lane("sqrt"))
magnitude = _function(_FLOATS, _FLOATS, each_lane("fabs"))
set_bits = _function(_WORDS, _WORDS, each_lane("ctpop"))
plus_lane_number = _function(_WORDS, _WORDS, lambda b, x: b.add(x, x.type([*range(LANES)])))
flags_of = _function(types.uint16, _FLAGS, lambda b, x: b.bitcast(x, _FLAGS.llvm))
bits_of = _function(_FLAGS, types.uint16, lambda b, x: b.bitcast(x, ir.IntType(LANES)))
_largest = across_lanes("smax")
largest_word = _function(_WORDS, types.int32, _largest)
# Floats that are not negative sort as their bits do, and integers compare sooner.
largest_positive = _function(
    _FLOATS,
    types.float32,
    lambda b, x: b.bitcast(_largest(b, b.bitcast(x, _WORDS.llvm)), ir.FloatType()),
)
