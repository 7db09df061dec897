"""A 32-lane float32 vector type and a random stream, for numba kernels.

The vector is a portable LLVM type: it compiles to four AVX2 registers, two AVX-512 ones or eight NEON ones.
Loads and stores are unchecked, so a row that they touch must be padded to whole vectors (see `padded_zeros`).
numba's disk cache watches only a kernel's own file: delete `__pycache__` after editing this one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from ppl_topics.compute.memory import working_zeros

LANES = 32
_GROUP = 8  # lanes are summed as four groups of eight, so that only the last steps cross a register

_F32, _I32 = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)

#: Decorator for kernels: cached on disk, free of the GIL, with no checks for division by zero.
kernel: Callable[[Callable[..., Any]], Any] = njit(cache=True, nogil=True, error_model="numpy")
inline: Callable[[Callable[..., Any]], Any] = njit(inline="always", error_model="numpy")


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


def padded_zeros(rows: int, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros of shape (rows, padded(columns)) whose rows start on cache lines, so threads never share a line."""
    return working_zeros((rows, padded(columns)), dtype, None)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="ppl_topics.Vector")


_vector = _Vector()


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _broadcast(builder: Any, scalar: Any, width: int = LANES) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _I32(0))
    return _shuffle(builder, one, one, [0] * width)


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


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

        return _vector(_vector, _vector), emit

    @overload(symbol, inline="always")
    def on_vectors(first, second):  # type: ignore[no-untyped-def]  # numba compares it with the lambda's signature
        return (lambda first, second: apply(first, second)) if first == second == _vector else None


for _symbol, _instruction in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _define(_symbol, _instruction)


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
