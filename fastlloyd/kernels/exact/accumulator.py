"""Exact sums of float64 values: inertia, variance and the potentials of seeding.

An accumulator is an integer count of 2**-1074, the spacing of the smallest floats, held in
30-bit digits with room for carries. Adding is exact, so the order cannot matter.
"""

from fractions import Fraction

import numpy as np

from ...arrays import D1, D2, Array, Float64, Int32, Int64, ceil_div
from ..runtime.compiler import expect, helper, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Pointer, at, load_first
from ..simd.vector import bits, fma, lane_numbers, lowest_bit, reinterpret
from .rows import absent_or_holds

DIGIT_BITS = 30
DIGITS = 72  # the top exponent starts in digit 68, and a value spans three
_DIGIT_MASK = (1 << DIGIT_BITS) - 1
_BLOCK = 4096


def accumulators(count: int) -> Array:
    """Each takes 2**33 values before a digit could overflow."""
    return np.zeros((count, DIGITS), np.int64)


def exact_total(digits: Array) -> Fraction:
    """The sum of some accumulators."""
    joined = np.add.reduce(digits)
    used = joined.nonzero()[0].tolist()
    if not used:
        return Fraction(0)
    whole = sum(int(joined[i]) << DIGIT_BITS * (i - used[0]) for i in used)
    exponent = DIGIT_BITS * used[0] - 1074  # reducing a fraction of 1,074 bits would take longer
    return Fraction(whole << exponent) if exponent >= 0 else Fraction(whole, 1 << -exponent)


@helper
def _add(digits: Pointer, value: float) -> None:
    raw = reinterpret(value, np.int64)
    sign = 1 | raw >> 63
    exponent = raw >> 52 & 0x7FF
    mantissa = raw & (1 << 52) - 1 | min(exponent, 1) << 52
    position = max(exponent - 1, 0)
    digit = position // DIGIT_BITS
    shift = position - digit * DIGIT_BITS
    rest = mantissa >> (DIGIT_BITS - shift)
    digits[digit] += sign * (mantissa << shift & _DIGIT_MASK)
    digits[digit + 1] += sign * (rest & _DIGIT_MASK)
    digits[digit + 2] += sign * (rest >> DIGIT_BITS)


@inlined
def add_product(digits: Pointer, weight: float, value: float) -> None:
    """Add ``weight * value``: the rounded product, and what rounding took from it."""
    product = weight * value
    _add(digits, product)
    if weight != 1.0:
        _add(digits, fma(weight, value, -product))


@helper
def is_negative(digits: Pointer) -> bool:
    carry = 0
    for digit in range(DIGITS):
        carry = (carry + digits[digit]) >> DIGIT_BITS
    return carry < 0


@parallel
def _add_products(
    task: int, worker: int, weights: Float64[D1], values: Float64[D1], digits: Int64[D2]
) -> None:
    expect(absent_or_holds(weights, len(values)))
    expect((worker < len(digits)) & (digits.shape[1] == DIGITS))
    for i in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, len(values))):
        add_product(at(digits, worker * DIGITS), weights[i] if len(weights) else 1.0, values[i])


def exact_dot(team: Team, weights: Array, values: Array) -> Fraction:
    """The exact weighted sum of ``values``. No weights means weights of one."""
    digits = accumulators(team.size)
    team.run(
        _add_products, ceil_div(len(values), _BLOCK), 15 * len(values), weights, values, digits
    )
    return exact_total(digits)


@parallel
def _add_by_label(
    task: int,
    worker: int,
    parts: int,
    weights: Float64[D1],
    values: Float64[D1],
    labels: Int32[D1],
    digits: Int64[D2],
) -> None:
    expect(absent_or_holds(weights, len(values)))
    expect((len(labels) >= len(values)) & (digits.shape[1] == DIGITS))
    lowest, highest = len(digits) * task // parts, len(digits) * (task + 1) // parts
    for first in range(0, len(values), 16):
        own = load_first(labels, first, len(values) - first, 16)
        chosen = bits((own >= lowest) & (own < highest) & (lane_numbers(16) < len(values) - first))
        while chosen:
            i, chosen = first + lowest_bit(chosen), chosen & chosen - 1
            weight = weights[i] if len(weights) else 1.0
            add_product(at(digits, labels[i] * DIGITS), weight, values[i])


def add_by_label(team: Team, weights: Array, values: Array, labels: Array, digits: Array) -> None:
    """Add each weighted value to the accumulator of its label."""
    team.run(_add_by_label, team.size, 15 * len(values), team.size, weights, values, labels, digits)


def rounded_totals(digits: Array) -> Array:
    """Each accumulator as a float64: not always the nearest, but a function of its exact sum."""
    used, totals = np.flatnonzero(digits.any(axis=0)), np.zeros(len(digits))
    carry = np.zeros(len(digits), np.int64)
    for digit in range(used[0], min(used[-1] + 3, DIGITS)) if len(used) else ():
        carry += digits[:, digit]
        totals += np.ldexp(carry & _DIGIT_MASK, DIGIT_BITS * digit - 1074)
        carry >>= DIGIT_BITS
    return totals
