"""Short vectors as values in Numba kernels, with the usual operators lane by lane.

They are generic LLVM vectors, which compile for any CPU. A loop written with them is vectorised by
construction, and each lane rounds as scalar code would. A scalar operand stands for a copy in every
lane, and integers wrap around. Each family of kernels adds its own operations in its `lanes.py`.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Emit = Callable[..., Any]
"""Takes an IR builder and the operands, and adds the instructions that give the result."""

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
INT32 = ir.IntType(32)
_FLOAT_ELEMENTS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        element = _FLOAT_ELEMENTS.get(dtype) or ir.IntType(getattr(dtype, "bitwidth", 1))
        self.llvm = ir.VectorType(element, width)
        super().__init__(f"vector({dtype}, {width})")


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def convert(context: Any, builder: Any, value: Any, given: Any, kind: Any) -> Any:
    """A value as another kind: a scalar is spread over the lanes, and narrow integers widen."""
    if not isinstance(kind, Vector):
        return context.cast(builder, value, given, kind)
    if isinstance(given, Vector):
        return value if given == kind else builder.sext(value, kind.llvm)
    blank = kind.llvm(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, kind.dtype), INT32(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(INT32, kind.width)(None))


def lowering(emit: Emit, *kinds: Any) -> Callable[..., Any]:
    """Numba's form of `emit`, which gets its operands as these kinds."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, kinds, strict=True)
        return emit(builder, *(convert(context, builder, *operand) for operand in operands))

    return lower


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def each_lane(name: str) -> Emit:
    """One of LLVM's functions, such as sqrt."""
    return lambda builder, first, *more: call_llvm(
        builder, f"llvm.{name}.{_suffix(first.type)}", first.type, first, *more
    )


def across_lanes(name: str) -> Emit:
    """One of LLVM's reductions, such as add."""
    return lambda builder, value: call_llvm(
        builder, f"llvm.vector.reduce.{name}.{_suffix(value.type)}", value.type.element, value
    )


def address(context: Any, builder: Any, signature: Any, values: Any, kind: Vector) -> Any:
    """Where a vector lies, given an array and an index first. Missing last indices are zero."""
    array, index = signature.args[:2]
    several = isinstance(index, types.BaseTuple)
    places = cgutils.unpack_tuple(builder, values[1]) if several else [values[1]]
    given = zip(places, index if several else [index], strict=True)
    indices = [context.cast(builder, *each, types.intp) for each in given]
    indices += [cgutils.intp_t(0)] * (array.ndim - len(indices))
    contents = context.make_array(array)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, array, contents, indices)
    return builder.bitcast(first, kind.llvm.as_pointer())


def loader(width: int) -> Callable[..., Any]:
    """`load(array, index)`: so many elements along the last axis of a C-contiguous array."""

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        kind = Vector(array.dtype, width)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            start = address(context, builder, signature, values, kind)
            return builder.load(start, align=1, typ=kind.llvm)

        return (kind(array, index), lower) if array.layout == "C" else None

    return load


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], address(context, builder, signature, values, value), align=1)

    fits = array.layout == "C" and isinstance(value, Vector) and value.dtype == array.dtype
    return (types.none(array, index, value), lower) if fits else None


def _first_vector(operands: Any) -> Any:
    return next((kind for kind in operands if isinstance(kind, Vector)), None)


def _define(
    symbol: Any, for_floats: Emit | None, for_integers: Emit | None, arity: int = 2
) -> None:
    """Give an operator a meaning. Both operands take the kind of the first that is a vector."""

    def emit_for(kind: Vector) -> Emit | None:
        return for_floats if kind.dtype in _FLOAT_ELEMENTS else for_integers

    def typer(*operands: Any) -> Any:
        if not (kind := _first_vector(operands)) or not emit_for(kind):
            return None
        return Vector(types.boolean, kind.width) if symbol in _COMPARISONS else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _first_vector(signature.args)
        emit = emit_for(kind)
        assert emit is not None
        return lowering(emit, *[kind] * arity)(context, builder, signature, values)

    # Numba binds the operands to the typer's signature, which must therefore name them.
    named = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b)}[arity]
    type_callable(symbol)(lambda _: named)
    for kinds in product((Vector, types.Number), repeat=arity):
        if Vector in kinds:
            lower_builtin(symbol, *kinds)(lower)


def _comparing(method: Callable[..., Any], sign: str) -> Emit:
    return lambda builder, left, right: method(builder, sign, left, right)


_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_Builder = ir.IRBuilder
for _symbol, _sign in _COMPARISONS.items():
    # The order of integers would need their signedness, and no kernel asks for it.
    _for_integers = _comparing(_Builder.icmp_unsigned, _sign) if _sign in ("==", "!=") else None
    _define(_symbol, _comparing(_Builder.fcmp_ordered, _sign), _for_integers)
for _name, _for_floats, _for_integers in (
    ("add", _Builder.fadd, _Builder.add),
    ("sub", _Builder.fsub, _Builder.sub),
    ("mul", _Builder.fmul, _Builder.mul),
    ("truediv", _Builder.fdiv, None),
    ("and", None, _Builder.and_),
    ("or", None, _Builder.or_),
    ("xor", None, _Builder.xor),
    ("rshift", None, _Builder.lshr),  # Fills with zeros.
):
    for _in_place in ("", "i"):
        _define(getattr(operator, f"__{_in_place}{_name}__"), _for_floats, _for_integers)
_define(operator.neg, _Builder.fneg, None, arity=1)
_define(operator.invert, None, _Builder.not_, arity=1)
_define(abs, each_lane("fabs"), None, arity=1)
