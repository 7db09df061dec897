"""Products of many factors, for 32 nodes at once: as a float32 mantissa and an int32 exponent, or by logarithms."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ppl_topics.compute.simd import _FLOATS, _INTS, LANES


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
def renormalised(_: Any, products: Any, exponents: Any) -> Any:
    """The mantissas of positive `products`, and `exponents` plus theirs. The lanes of `exponents` hold the bits of
    int32 values, so they start as a vector of zeros and are read through a view."""
    result = types.UniTuple(products, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits, earlier = (builder.bitcast(vector, _INTS) for vector in args)
        gained = builder.add(earlier, builder.sub(builder.lshr(bits, _every(23)), _every(127)))
        kept = builder.or_(builder.and_(bits, _every(0x7FFFFF)), _every(127 << 23))
        return context.make_tuple(builder, result, [builder.bitcast(part, _FLOATS) for part in (kept, gained)])

    return result(products, exponents), emit
