"""Float32 vectors and a random stream, for numba kernels.

A vector is a portable LLVM type. `load` and `splat` give one of 32 lanes, for many topics: four AVX2 registers, two
AVX-512 ones or eight NEON ones. `gather` gives one of any literal width, such as a lane for each level of a path.
In arithmetic a scalar on the right stands for every lane.
Loads and stores are unchecked, so a row that they touch must be padded to whole vectors (see `padded_zeros`).
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from ppl_topics.compute.compiling import compiler
from ppl_topics.compute.memory import working_zeros

LANES = 32
_GROUP = 8  # lanes are summed as four groups of eight, so that only the last steps cross a register

_F32, _I32 = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)

#: Decorators for a kernel, which is cached on disk and free of the GIL, and for a function that is folded into one.
kernel = compiler(__file__, cached=True, nogil=True)
inline = compiler(__file__, inline="always")


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def padded_zeros(rows: int, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros of shape (rows, padded(columns)) whose rows start on cache lines, so threads never share a line."""
    return working_zeros((rows, padded(columns)), dtype, None)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"ppl_topics.Vector{width}")


_vector = _Vector(LANES)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_F32, kind.width))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _broadcast(builder: Any, scalar: Any, width: int = LANES) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _I32(0))
    return _shuffle(builder, one, one, [0] * width)


def _shifted(builder: Any, vector: Any, steps: int, fill: float) -> Any:
    width = vector.type.count
    order = [lane - steps if lane >= steps else width for lane in range(width)]
    return _shuffle(builder, vector, vector.type([fill] * width), order)


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    (vector, other), kind = args, signature.args[1]
    if isinstance(kind, _Vector):
        return vector, other
    return vector, _broadcast(builder, context.cast(builder, other, kind, types.float32), vector.type.count)


def _every(value: float) -> Any:
    return ir.Constant(_FLOATS if isinstance(value, float) else _INTS, [value] * LANES)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Pointer to the vector at a flat offset (second argument) of a contiguous array (first argument)."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    kind = _FLOATS if signature.args[0].dtype == types.float32 else _INTS
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _holds(array: Any, *dtypes: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype in dtypes


def _scan(builder: Any, vector: Any) -> tuple[list[Any], Any, Any]:
    """See the lanes as a 4×8 table. Gives its running sums down the columns, the sum of the columns before each
    one, and the grand total in every lane."""
    groups: list[Any] = []
    for start in range(0, LANES, _GROUP):
        group = _shuffle(builder, vector, vector, range(start, start + _GROUP))
        groups.append(builder.fadd(groups[-1], group) if groups else group)
    whole, before = groups[-1], None
    zeros = ir.Constant(whole.type, None)
    for bit in (1, 2, 4):
        other = _shuffle(builder, whole, whole, (lane ^ bit for lane in range(_GROUP)))
        earlier = _shuffle(builder, other, zeros, (lane if lane & bit else lane + _GROUP for lane in range(_GROUP)))
        before = builder.fadd(before, earlier) if before else earlier
        whole = builder.fadd(whole, other)
    return groups, before, whole


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _vector(types.float32), lambda context, builder, signature, args: _broadcast(builder, args[0])


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at a flat offset of a float32 or int32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args), align=4)
        return value if array.dtype == types.float32 else builder.sitofp(value, _FLOATS)

    return (_vector(array, types.intp), emit) if _holds(array, types.float32, types.int32) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector at a flat offset of a float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return (types.void(array, types.intp, _vector), emit) if _holds(array, types.float32) else None


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at a flat offset. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in an order that is the same on every processor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_scan(builder, args[0])[2], _I32(0))

    return types.float32(_vector), emit


@intrinsic
def pick(_: Any, vector: Any, uniform: Any) -> Any:
    """A lane drawn in proportion to its value, given a uniform on [0, 1). It has no branch.

    Rounding can, about once in 10⁷ draws, return a lane of weight zero; callers must tolerate that.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        groups, before, whole = _scan(builder, args[0])
        left = builder.fsub(builder.fmul(_broadcast(builder, args[1], _GROUP), whole), before)
        passed = ir.Constant(ir.IntType(64), 0)
        for group in groups:
            bits = builder.bitcast(builder.fcmp_ordered("<=", group, left), ir.IntType(_GROUP))
            passed = builder.add(passed, builder.ctpop(builder.zext(bits, passed.type)))
        # Lanes are passed in the order 0, 8, 16, 24, 1, 9, ...
        group = builder.shl(builder.and_(passed, passed.type(3)), passed.type(3))
        return builder.or_(group, builder.and_(builder.lshr(passed, passed.type(2)), passed.type(7)))

    return types.uint64(_vector, types.float32), emit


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
        return _Vector(width.literal_value)(width, array, types.intp, index), emit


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


@intrinsic
def logarithm(_: Any, vector: Any) -> Any:
    """Of 32 positive normal numbers, to within 2·10⁻⁷ or their rounding: with x = 2^e·m and m within a factor √2
    of 1, it is e·log 2 + 2·atanh((m − 1)/(m + 1))."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def times_plus(first: Any, second: Any, third: Any) -> Any:
            return builder.fadd(builder.fmul(first, second, flags=("contract",)), third, flags=("contract",))

        bits = builder.bitcast(args[0], _INTS)
        exponent = builder.ashr(builder.sub(bits, _every(0x3F3504F3)), _every(23))  # the bits of √½
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _every(23))), _FLOATS)
        ratio = builder.fdiv(builder.fsub(mantissa, _every(1.0)), builder.fadd(mantissa, _every(1.0)))
        square, series = builder.fmul(ratio, ratio), _every(2 / 7)
        for power in (5, 3, 1):
            series = times_plus(series, square, _every(2 / power))
        return times_plus(builder.sitofp(exponent, _FLOATS), _every(math.log(2)), builder.fmul(series, ratio))

    return _vector(_vector), emit


@intrinsic
def renormalised(_: Any, products: Any, exponents: Any) -> Any:
    """For products of many factors: the mantissas of 32 positive `products`, and `exponents` plus theirs. The lanes
    of `exponents` hold the bits of int32 values, so they start as a vector of zeros and are read through a view."""
    result = types.UniTuple(_vector, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, earlier = (builder.bitcast(vector, _INTS) for vector in args)
        gained = builder.add(earlier, builder.sub(builder.lshr(bits, _every(23)), _every(127)))
        kept = builder.or_(builder.and_(bits, _every(0x7FFFFF)), _every(127 << 23))
        return context.make_tuple(builder, result, [builder.bitcast(part, _FLOATS) for part in (kept, gained)])

    return result(_vector, _vector), emit


def _define(symbol: Any, instruction: str) -> None:
    """An `overload` would be compiled as a function of its own for each pair of types."""
    type_callable(symbol)(lambda _: lambda vector, other: vector if isinstance(vector, _Vector) else None)

    @lower_builtin(symbol, _Vector, types.Any)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Long vectors may fuse a product and a sum. Short ones round in the same way on every processor.
        flags = ("contract",) if signature.args[0].width == LANES else ()
        return getattr(builder, instruction)(*_operands(context, builder, signature, args), flags=flags)


for _symbol in (operator.add, operator.sub, operator.mul, operator.truediv):
    _define(_symbol, "f" + _symbol.__name__.removeprefix("true"))


@intrinsic
def _folded_product(_: Any, first: Any, second: Any) -> Any:
    """The two halves of a 128-bit product, xored."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)
        product = builder.mul(*(builder.zext(arg, wide) for arg in args))
        return builder.xor(builder.trunc(product, narrow), builder.trunc(builder.lshr(product, wide(64)), narrow))

    return types.uint64(types.uint64, types.uint64), emit


@inline
def uniforms(state: np.uint64) -> tuple[np.uint64, np.float32, np.float32]:
    """One step of Wang Yi's wyrand: the next state and two 24-bit uniforms on [0, 1). Start from `stream`."""
    state += np.uint64(0xA0761D6478BD642F)
    bits = _folded_product(state, state ^ np.uint64(0xE7037ED1A0B428DB))
    unit = np.float32(2.0**-24)
    first, second = np.int32(bits >> np.uint64(40)), np.int32(bits & np.uint64(0xFFFFFF))
    return state, np.float32(first) * unit, np.float32(second) * unit


def stream(rng: np.random.Generator) -> np.uint64:
    """A fresh state for `uniforms`."""
    return np.uint64(rng.bit_generator.random_raw())
