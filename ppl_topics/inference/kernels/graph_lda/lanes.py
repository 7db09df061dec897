"""Short float32 vectors with a lane for each of a document's levels, which stay in registers.

`compute.simd` has one width, for many topics; a path has about four levels. Here the width is a literal argument, and
a function that takes it is compiled once for each. In arithmetic a scalar on the right stands for every lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from ppl_topics.compute.simd import _F32, _I32, _broadcast, _shuffle


class _Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"ppl_topics.Lanes{width}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(_F32, kind.width))


def _shifted(builder: Any, vector: Any, steps: int, fill: float) -> Any:
    width = vector.type.count
    order = [lane - steps if lane >= steps else width for lane in range(width)]
    return _shuffle(builder, vector, vector.type([fill] * width), order)


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    (vector, other), kind = args, signature.args[1]
    if isinstance(kind, _Lanes):
        return vector, other
    return vector, _broadcast(builder, context.cast(builder, other, kind, types.float32), vector.type.count)


@intrinsic(prefer_literal=True)
def gather(_: Any, width: Any, array: Any, offset: Any, index: Any) -> Any:
    """The float32 values of `array` at the flat offsets offset + index[lane]. Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, indices = (context.make_array(signature.args[i])(context, builder, args[i]).data for i in (1, 3))
        vector, data = ir.VectorType(_F32, width.literal_value)(None), builder.gep(data, [args[2]])
        for lane in range(width.literal_value):
            at = context.cast(builder, builder.load(builder.gep(indices, [_I32(lane)])), index.dtype, types.intp)
            value = context.cast(builder, builder.load(builder.gep(data, [at])), array.dtype, types.float32)
            vector = builder.insert_element(vector, value, _I32(lane))
        return vector

    if isinstance(width, types.IntegerLiteral):
        return _Lanes(width.literal_value)(width, array, types.intp, index), emit


@intrinsic
def running(_: Any, vector: Any) -> Any:
    """Running sums. Lanes are added in different orders, so the sums can fall by a rounding error."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for power in range((vector.width - 1).bit_length()):
            sums = builder.fadd(sums, _shifted(builder, sums, 2**power, 0.0))
        return sums

    return vector(vector), emit


@intrinsic
def last(_: Any, vector: Any) -> Any:
    return types.float32(vector), lambda _, builder, __, args: builder.extract_element(args[0], _I32(vector.width - 1))


@intrinsic
def matches(_: Any, vector: Any, value: Any) -> Any:
    """1 in the lanes that equal `value`, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered("==", *_operands(context, builder, signature, args)), args[0].type)

    return vector(vector, value), emit


@intrinsic
def where(_: Any, flags: Any, first: Any, second: Any) -> Any:
    """`first` in the lanes whose flag is not 0, and `second` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[0].type(None)), args[1], args[2])

    return flags(flags, first, second), emit


@intrinsic
def crossing(_: Any, sums: Any, threshold: Any) -> Any:
    """The lane at which running sums pass a threshold: its number, and a vector with 1 in it alone."""
    result = types.Tuple((types.uint32, sums))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        passed = builder.fcmp_ordered("<=", *_operands(context, builder, signature, args))
        count = builder.ctpop(builder.zext(builder.bitcast(passed, ir.IntType(sums.width)), _I32))
        ones = builder.uitofp(passed, args[0].type)
        return context.make_tuple(builder, result, [count, builder.fsub(_shifted(builder, ones, 1, 1.0), ones)])

    return result(sums, threshold), emit


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, vector: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*_operands(context, builder, signature, args))

        return vector(vector, other), emit

    @overload(symbol, jit_options={"forceinline": True})
    def on_lanes(vector, other):  # type: ignore[no-untyped-def]  # numba compares it with the lambda's signature
        return (lambda vector, other: apply(vector, other)) if isinstance(vector, _Lanes) else None


for _symbol in (operator.add, operator.sub, operator.mul, operator.truediv):
    _define(_symbol, "f" + _symbol.__name__.removeprefix("true"))
