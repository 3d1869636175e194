"""Each CPU's instructions for the products of bytes, four to a word.

Without VNNI, x86 multiplies bytes into the two 16-bit halves of a word, and joining those costs as
much again. So its tiles add up the halves for as long as they are sure to fit, and only then join.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .target import AVX512, BYTE_DOT, LLVM_VERSION, REGISTER_LANES, SHORT_SUMS
from .vector import I32, Vector, call, shuffle

#: The greatest sum that half a word holds.
SHORT_MOST = (1 << 15) - 1
#: An *int16 block* is so many words, whose products are added up in halves.
INT16_BLOCK = 16
INT16_BLOCK_COLUMNS = 4 * INT16_BLOCK

INTS = ir.VectorType(I32, REGISTER_LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * REGISTER_LANES)
SHORTS = ir.VectorType(ir.IntType(16), 2 * REGISTER_LANES)


def _short_products(builder: Any, x: Any, c: Any) -> Any:
    """For each half of each word, the sum of its two products."""
    name = "avx512.pmaddubs.w.512" if AVX512 else "avx2.pmadd.ub.sw"
    x, c = builder.bitcast(x, _BYTES), builder.bitcast(c, _BYTES)
    return call(builder, f"llvm.x86.{name}", SHORTS, x, c)


def add_short_products(builder: Any, total: Any, x: Any, c: Any) -> Any:
    """It wraps, so only the last of a series of sums has to fit."""
    sums = builder.add(builder.bitcast(total, SHORTS), _short_products(builder, x, c))
    return builder.bitcast(sums, total.type)


def join_halves(builder: Any, sums: Any) -> Any:
    name = "avx512.pmaddw.d.512" if AVX512 else "avx2.pmadd.wd"
    ones = ir.Constant(SHORTS, [1] * SHORTS.count)
    return call(builder, f"llvm.x86.{name}", INTS, builder.bitcast(sums, SHORTS), ones)


def add_byte_products(builder: Any, total: Any, x: Any, c: Any) -> Any:
    if SHORT_SUMS:
        return builder.add(total, join_halves(builder, _short_products(builder, x, c)))
    if BYTE_DOT == "sdot" or LLVM_VERSION >= 22:  # before, vpdpbusd took bytes four to a lane
        x, c = builder.bitcast(x, _BYTES), builder.bitcast(c, _BYTES)
    name = "aarch64.neon.sdot.v4i32.v16i8" if BYTE_DOT == "sdot" else f"x86.{BYTE_DOT}"
    return call(builder, f"llvm.{name}", INTS, total, x, c)


@intrinsic
def sums_by_half(_: Any, values: Any) -> Any:
    """Of 16 columns' values, the sums of those whose bytes lie in each half of a word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, add = args[0], builder.fadd if values.dtype == types.float32 else builder.add
        for halves in (range(8), range(8, 16)), (range(4), range(4, 8)), ((0, 2), (1, 3)):
            value = add(*(shuffle(builder, value, value, half) for half in halves))
        return value

    return Vector(values.dtype, 2)(Vector(values.dtype, 16)), generate
