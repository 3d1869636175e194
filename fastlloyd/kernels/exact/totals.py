"""Reading accumulators in kernels, to the same bits as their fractions would give."""

import math

import numpy as np

from ...arrays import D1, D2, Array, Bool, Float64, Int64
from ..runtime.compiler import expect, helper, inlined, serial
from ..simd.memory import Pointer, at, stack
from .accumulator import DIGIT_BITS, DIGITS, add_product, is_negative

#: An accumulator counts in units of 2**-1074.
_UNIT = -1074


@inlined
def _carry_through(digits: Pointer, plain: Pointer) -> int:
    """Write the digits with their carries added, and return how many bits they reach to."""
    carry, length = 0, 0
    for digit in range(DIGITS):
        carry += digits[digit]
        plain[digit] = carry & (1 << DIGIT_BITS) - 1
        carry >>= DIGIT_BITS
        if plain[digit]:
            length = (digit + 1) * DIGIT_BITS
    return length


@inlined
def _any_below(plain: Pointer, bit: int) -> bool:
    found = 0
    for digit in range(min(bit // DIGIT_BITS + 1, DIGITS)):
        found |= plain[digit] & (1 << min(bit - digit * DIGIT_BITS, DIGIT_BITS)) - 1
    return found != 0


@helper
def _nearest_float(digits: Pointer, divisor: int, exponent: int) -> float:
    """Long division, to one bit past a float64's last, which then rounds it to nearest or even."""
    plain = stack(DIGITS, np.int64)
    length = _carry_through(digits, plain)
    smallest = exponent  # the bit that comes to be worth the smallest float
    bit, quotient, remainder = max(length, smallest) if length else smallest, 0, 0
    while quotient < 1 << 53 and bit >= smallest:
        bit -= 1
        remainder *= 2
        if 0 <= bit < length:
            remainder += plain[bit // DIGIT_BITS] >> bit % DIGIT_BITS & 1
        fits = int(remainder >= divisor)
        quotient, remainder = 2 * quotient + fits, remainder - fits * divisor
    kept, half = quotient >> 1, quotient & 1
    up = half and (kept & 1 or remainder or _any_below(plain, bit))
    return math.ldexp(float(kept + (1 if up else 0)), bit + 1 + _UNIT - exponent)


@serial
def _divide(digits: Int64[D2], divisors: Int64[D1], exponents: Int64[D1], out: Float64[D1]) -> None:
    expect((digits.shape == (len(out), DIGITS)) & (len(divisors) == len(exponents) == len(out)))
    for i in range(len(out)):
        out[i] = _nearest_float(at(digits[i], 0), divisors[i], exponents[i])


def nearest_floats(digits: Array, divisors: Array | int = 1, exponents: Array | int = 0) -> Array:
    """Each sum, which is not negative, divided by ``divisor * 2**exponent`` and rounded once."""
    (below, halvings), out = np.empty((2, len(digits)), np.int64), np.empty(len(digits))
    below[:], halvings[:] = divisors, exponents
    _divide(digits, below, halvings, out)
    return out


@serial
def rounded_sum(values: Float64[D1]) -> float:
    """The exact sum of values that are not negative, rounded once."""
    digits = stack(DIGITS, np.int64)
    for digit in range(DIGITS):
        digits[digit] = 0
    for value in values:
        if value:
            add_product(digits, 1.0, value)
    return _nearest_float(digits, 1, 0)


@serial
def _mark_negative(digits: Int64[D2], negative: Bool[D1]) -> None:
    expect((digits.shape[1] == DIGITS) & (len(negative) == len(digits)))
    for i in range(len(digits)):
        negative[i] = is_negative(at(digits[i], 0))


def are_lower(first: Array, second: Array) -> Array:
    """Whether each sum of ``first`` is below its fellow in ``second``."""
    lower = np.empty(len(first), np.bool_)
    _mark_negative(first - second, lower)
    return lower
