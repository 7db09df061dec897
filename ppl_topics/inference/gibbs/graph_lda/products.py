"""Products of many factors, for 32 nodes at once: as a float32 mantissa and an int32 exponent, or by logarithms."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ppl_topics.compute.simd import _FLOATS, _INTS, LANES, _broadcast


def _every(value: float) -> Any:
    return ir.Constant(_FLOATS if isinstance(value, float) else _INTS, [value] * LANES)


@intrinsic
def logarithm(_: Any, vector: Any) -> Any:
    """Of positive normal numbers, to within 2·10⁻⁷ or their rounding: with x = 2^e·m and m within a factor √2 of 1,
    it is e·log 2 + 2·atanh((m − 1)/(m + 1))."""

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

    return vector(vector), emit


@intrinsic
def multiply(_: Any, mantissas: Any, exponents: Any, offset: Any, counts: Any, source: Any, scale: Any) -> Any:
    """Multiply the products at a flat `offset` by 1 + scale·(the counts at the flat offset `source`). Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(array: int, at: int, kind: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.bitcast(builder.gep(data, [args[at]]), kind.as_pointer())

        mantissa, exponent = address(0, 2, _FLOATS), address(1, 2, _INTS)
        scaled = builder.fmul(builder.load(address(3, 4, _FLOATS), align=4), _broadcast(builder, args[5]))
        bits = builder.bitcast(builder.fmul(builder.load(mantissa, align=4), builder.fadd(scaled, _every(1.0))), _INTS)
        gained = builder.sub(builder.lshr(bits, _every(23)), _every(127))
        builder.store(builder.add(builder.load(exponent, align=4), gained), exponent, align=4)
        kept = builder.or_(builder.and_(bits, _every(0x7FFFFF)), _every(127 << 23))
        builder.store(builder.bitcast(kept, _FLOATS), mantissa, align=4)

    return types.void(mantissas, exponents, types.intp, counts, types.intp, types.float32), emit
