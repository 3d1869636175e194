"""Many accumulators read at once, to the same bits as their fractions would give one by one."""

import numpy as np

from ...arrays import D1, D2, Array, Bool, Int64
from ..runtime.compiler import expect, inlined, serial
from ..simd.memory import Pointer, at, stack
from .accumulator import DIGIT_BITS, DIGITS, is_negative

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


@serial
def _divide(
    digits: Int64[D2],
    divisors: Int64[D1],
    exponents: Int64[D1],
    whole: Int64[D1],
    powers: Int64[D1],
) -> None:
    """Long division, to one bit past a float64's last, which then rounds it to nearest or even."""
    count = len(digits)
    expect((digits.shape[1] == DIGITS) & (len(divisors) == count) & (len(exponents) == count))
    expect((len(whole) == count) & (len(powers) == count))
    plain = stack(DIGITS, np.int64)
    for i in range(count):
        length = _carry_through(at(digits[i], 0), plain)
        smallest = exponents[i]  # the bit that comes to be worth the smallest float
        bit, quotient, remainder = max(length, smallest) if length else smallest, 0, 0
        while quotient < 1 << 53 and bit >= smallest:
            bit -= 1
            remainder *= 2
            if 0 <= bit < length:
                remainder += plain[bit // DIGIT_BITS] >> bit % DIGIT_BITS & 1
            fits = int(remainder >= divisors[i])
            quotient, remainder = 2 * quotient + fits, remainder - fits * divisors[i]
        kept, half = quotient >> 1, quotient & 1
        up = half and (kept & 1 or remainder or _any_below(plain, bit))
        whole[i], powers[i] = kept + (1 if up else 0), bit + 1 + _UNIT - exponents[i]


def nearest_floats(digits: Array, divisors: Array | int = 1, exponents: Array | int = 0) -> Array:
    """Each sum, which is not negative, divided by ``divisor * 2**exponent`` and rounded once."""
    below, halvings, whole, powers = np.empty((4, len(digits)), np.int64)
    below[:], halvings[:] = divisors, exponents
    _divide(digits, below, halvings, whole, powers)
    return np.ldexp(whole.astype(np.float64), powers.astype(np.int32))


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
