"""Pointers and tiles, for the few loops in which every instruction counts.

A pointer is indexed like a flat array, with no test for a negative index and no count of references. It does not keep
its array alive, so take pointers only to a kernel's arguments. And numba may drop a store through a pointer that is
never used again, so write through the one that the whole loop uses, and not through one made for the occasion.

A tile is a vector that holds `SIDE` rows of `SIDE` lanes: a row for each of several draws that are made side by side.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ppl_topics.compute.simd import _F32, _I32, LANES, _broadcast, _folded_product, _shuffle, _Vector, inline

SIDE = 8
TILE = SIDE * SIDE
_row, _tile = _Vector(SIDE), _Vector(TILE)


def _at(builder: Any, pointer: Any, offset: Any, width: int) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), ir.VectorType(pointer.type.pointee, width).as_pointer())


def _floats(builder: Any, pointer: Any, offset: Any, width: int) -> Any:
    value = builder.load(_at(builder, pointer, offset, width), align=4)
    return value if value.type.element == _F32 else builder.sitofp(value, ir.VectorType(_F32, width))


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        parts = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _entries(builder: Any, table: Any, places: list[Any]) -> Any:
    """By plain loads, since a gather instruction is slower than they are on many processors."""
    vector = ir.VectorType(_F32, len(places))(None)
    for lane, place in enumerate(places):
        entry = builder.load(builder.gep(table, [builder.zext(place, cgutils.intp_t)]))
        vector = builder.insert_element(vector, entry, _I32(lane))
    return vector


def _columns(builder: Any, tile: Any) -> list[Any]:
    """A transposition in three rounds, each of which pairs the rows by a shuffle that processors have."""
    rows = [_shuffle(builder, tile, tile, range(first, first + SIDE)) for first in range(0, TILE, SIDE)]
    rounds = (
        (1, (0, 8, 1, 9, 4, 12, 5, 13), 2),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), 2),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), 4),
    )
    for bit, lanes, shift in rounds:
        rows = [
            _shuffle(builder, rows[i & ~bit], rows[i | bit], (lane + shift * bool(i & bit) for lane in lanes))
            for i in range(SIDE)
        ]
    return [rows[i] for i in (0, 2, 1, 3, 4, 6, 5, 7)]


@intrinsic
def pointer(_: Any, array: Any, offset: Any) -> Any:
    """To the entry at a flat offset of a contiguous array, or so far on from another pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = (
            args[0] if isinstance(array, types.CPointer) else context.make_array(array)(context, builder, args[0]).data
        )
        return builder.gep(data, [args[1]])

    if isinstance(array, types.CPointer) or array.layout == "C":
        return types.CPointer(array.dtype)(array, types.intp), emit


@intrinsic(prefer_literal=True)
def local(_: Any, size: Any, kind: Any) -> Any:
    """A pointer to a literal number of zeros on the stack."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entry = context.get_data_type(kind.dtype)
        space = cgutils.alloca_once(builder, ir.ArrayType(entry, size.literal_value))
        cgutils.memset(builder, space, cgutils.intp_t(size.literal_value * kind.dtype.bitwidth // 8), 0)
        return builder.bitcast(space, entry.as_pointer())

    return (types.CPointer(kind.dtype)(size, kind), emit) if isinstance(size, types.IntegerLiteral) else None


@intrinsic
def bits_of(_: Any, source: Any) -> Any:
    """The same memory as int32, in which floats that are not negative keep their order."""
    return types.CPointer(types.int32)(source), lambda _, builder, __, args: builder.bitcast(args[0], _I32.as_pointer())


@intrinsic
def rarely(_: Any, condition: Any) -> Any:
    """The condition, with word to the compiler that it is seldom true."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(cgutils.bool_t, [cgutils.bool_t] * 2)
        return builder.call(
            builder.module.declare_intrinsic("llvm.expect", [cgutils.bool_t], kind), [args[0], cgutils.false_bit]
        )

    return types.boolean(types.boolean), emit


@intrinsic
def fetch(_: Any, source: Any, offset: Any) -> Any:
    """Ask for the cache line at an offset from a pointer. Any offset is safe, and a number is ignored."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if not isinstance(source, types.CPointer):
            return
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(source, types.intp), emit


@intrinsic(prefer_literal=True)
def read(_: Any, width: Any, source: Any, offset: Any) -> Any:
    """A vector of literal width, at an offset from a pointer to float32 or int32. A number stands for every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(source, types.CPointer):
            return _floats(builder, args[1], args[2], width.literal_value)
        return _broadcast(builder, context.cast(builder, args[1], source, types.float32), width.literal_value)

    if isinstance(width, types.IntegerLiteral):
        return _Vector(width.literal_value)(width, source, types.intp), emit


@intrinsic
def write(_: Any, target: Any, offset: Any, vector: Any) -> Any:
    """A vector, at an offset from a pointer to float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _at(builder, args[0], args[1], vector.width), align=4)

    return types.void(types.CPointer(types.float32), types.intp, vector), emit


@intrinsic
def stacked(_: Any, source: Any, starts: Any, offset: Any) -> Any:
    """The tile whose row i is at starts[i] + offset from a pointer. A number stands for every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not isinstance(source, types.CPointer):
            return _broadcast(builder, args[0], TILE)
        base, firsts = builder.gep(args[0], [args[2]]), (builder.gep(args[1], [_I32(i)]) for i in range(SIDE))
        return _joined(builder, [_floats(builder, base, builder.load(first), SIDE) for first in firsts])

    return _tile(source, starts, types.intp), emit


@intrinsic
def add_product(_: Any, sums: Any, first: Any, second: Any) -> Any:
    """sums + first·second, fused where the processor can."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(args[0], builder.fmul(args[1], args[2], flags=("contract",)), flags=("contract",))

    return sums(sums, first, second), emit


@inline
def fill_with_noise(target: Any, count: int, state: np.uint64) -> np.uint64:
    """Write so many random uint64 to a pointer, from the stream of `uniforms`. Gives its next state."""
    for i in range(count):
        state += np.uint64(0xA0761D6478BD642F)
        target[i] = _folded_product(state, state ^ np.uint64(0xE7037ED1A0B428DB))
    return state


@intrinsic
def unit_row(_: Any, source: Any, offset: Any) -> Any:
    """`SIDE` uniforms on [0, 1), from as many random int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, floats = builder.load(_at(builder, args[0], args[1], SIDE), align=4), ir.VectorType(_F32, SIDE)
        return builder.fmul(
            builder.sitofp(builder.lshr(bits, bits.type([8] * SIDE)), floats), floats([2.0**-24] * SIDE)
        )

    return _row(types.CPointer(types.int32), types.intp), emit


@intrinsic
def pick_each(_: Any, tile: Any, uniforms: Any, places: Any) -> Any:
    """Draw a lane of each row in proportion to its value, and write their places in the tile to a pointer to int32.
    Gives the rows' sums. A lane of weight zero is drawn only from a row whose sum is not a normal number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = _columns(builder, args[0])
        for lane in range(1, SIDE):
            sums[lane] = builder.fadd(sums[lane - 1], sums[lane])
        threshold, found = builder.fmul(args[1], sums[-1]), ir.VectorType(_I32, SIDE)(list(range(0, TILE, SIDE)))
        for running in sums[:-1]:
            found = builder.sub(found, builder.sext(builder.fcmp_ordered("<=", running, threshold), found.type))
        builder.store(found, _at(builder, args[2], _I32(0), SIDE), align=4)
        return sums[-1]

    return _row(_tile, _row, types.CPointer(types.int32)), emit


@intrinsic
def by_row(_: Any, source: Any, offset: Any) -> Any:
    """Half a tile, whose rows are filled with the four float32 at an offset from a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.gep(args[0], [args[1]])
        values = (builder.load(builder.gep(first, [_I32(row)])) for row in range(LANES // SIDE))
        return _joined(builder, [_broadcast(builder, value, SIDE) for value in values])

    return _Vector(LANES)(types.CPointer(types.float32), types.intp), emit


@intrinsic
def count_below(_: Any, counts: Any, values: Any, limits: Any) -> Any:
    """`counts`, plus one in the lanes where a value is at most its limit. The counts are the bits of int32, so they
    start as a vector of zeros and are read through `bits_of`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        ints = ir.VectorType(_I32, counts.width)
        below = builder.sext(builder.fcmp_ordered("<=", args[1], args[2]), ints)
        return builder.bitcast(builder.sub(builder.bitcast(args[0], ints), below), args[0].type)

    return counts(counts, values, limits), emit


@intrinsic
def looked_up(_: Any, table: Any, keys: Any, offset: Any) -> Any:
    """The vector of table[keys[offset + lane]], for pointers to float32 and to uint16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        keys = [builder.load(builder.gep(builder.gep(args[1], [args[2]]), [_I32(lane)])) for lane in range(LANES)]
        return _joined(builder, [_entries(builder, args[0], keys[i : i + SIDE]) for i in range(0, LANES, SIDE)])

    return _Vector(LANES)(types.CPointer(types.float32), types.CPointer(types.uint16), types.intp), emit


@intrinsic
def sighting(_: Any, keys: Any, offset: Any, key: Any) -> Any:
    """A bit for each of the `LANES` uint16 at this offset that equals `key`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        equal = builder.icmp_unsigned(
            "==", builder.load(_at(builder, args[0], args[1], LANES), align=2), _broadcast(builder, args[2])
        )
        return builder.zext(builder.bitcast(equal, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(types.CPointer(types.uint16), types.intp, types.uint16), emit
