"""Running products for 32 nodes at once. Each is a float32 mantissa and an int32 exponent, so none can overflow."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ppl_topics.compute.simd import LANES

_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


@intrinsic
def multiply(_: Any, mantissas: Any, exponents: Any, offset: Any, counts: Any, source: Any, scale: Any) -> Any:
    """Multiply the products at a flat `offset` by 1 + scale·(the counts at the flat offset `source`). Unchecked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(array: int, at: int, kind: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.bitcast(builder.gep(data, [args[at]]), kind.as_pointer())

        def every(value: float) -> Any:
            return ir.Constant(_FLOATS if isinstance(value, float) else _INTS, [value] * LANES)

        mantissa, exponent = address(0, 2, _FLOATS), address(1, 2, _INTS)
        first = builder.insert_element(every(0.0), args[5], ir.IntType(32)(0))
        scaled = builder.fmul(
            builder.load(address(3, 4, _FLOATS), align=4), builder.shuffle_vector(first, first, every(0))
        )
        bits = builder.bitcast(builder.fmul(builder.load(mantissa, align=4), builder.fadd(scaled, every(1.0))), _INTS)
        gained = builder.sub(builder.lshr(bits, every(23)), every(127))
        builder.store(builder.add(builder.load(exponent, align=4), gained), exponent, align=4)
        kept = builder.or_(builder.and_(bits, every(0x7FFFFF)), every(127 << 23))
        builder.store(builder.bitcast(kept, _FLOATS), mantissa, align=4)

    return types.void(mantissas, exponents, types.intp, counts, types.intp, types.float32), emit
