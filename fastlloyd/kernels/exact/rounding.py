"""Dividing exact sums: the quotient is rounded once, to nearest, ties to even.

The quotient is bracketed: for float32 first in float64, and then in double-double arithmetic.
Nearly always both ends round to the same float, or the bracket proves an exact tie. What is left
is divided as fractions, in Python.
"""

import math
from fractions import Fraction

import numpy as np

from ...arrays import Array
from ..runtime.compiler import helper, inlined
from ..simd.memory import Lanes, Pointer, load, store
from ..simd.vector import absolute, bits, convert, fma, splat, where

#: A rough quotient leaves out both low parts, and it and its bracket take three roundings, so it
#: errs by 5 x 2**-53. If it underflows, the float32 mean is 0 anyway.
_ROUGH = 2.0**-50


@inlined
def _two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """``a + b`` rounded, and exactly what the rounding lost (Knuth)."""
    joined = a + b
    part = joined - a
    return joined, (a - (joined - part)) + (b - part)


@inlined
def _to_single(value: Lanes) -> Lanes:
    return convert(convert(value, np.float32), np.float64)


@helper
def join_limbs(limbs: Pointer, count: int, width: int, copies: int, gap: int, out: Pointer) -> None:
    """Write three rows: each column's sum as high + low, and the sum of |low's terms|."""
    for j in range(0, width, 8):
        high = low = spread = splat(0.0, 8)
        for level in range(count):
            place = level * width + j
            limb = load(limbs, place, 8)
            for copy in range(1, copies):
                limb += load(limbs, copy * gap + place, 8)
            high, lost = _two_sum(high, limb)
            low += lost
            spread += absolute(lost)
        high, low = _two_sum(high, low)
        store(out, j, high)
        store(out, width + j, low)
        store(out, 2 * width + j, spread)


@helper
def divide(joined: Pointer, width: int, d: int, grain: Pointer, single: bool, out: Pointer) -> bool:
    """Write the means of the joined sums to ``out``. Return whether any is left NaN.

    With q = high / w rounded, the exact mean is q + (r + low - q w_low) / (w + w_low), where the
    remainder r is exact. Evaluating that correction, and summing at most 200 limbs into ``low``
    and ``w_low``, errs by under 2**-44 of the terms' sizes; ``error`` allows 2**-42. For a
    float32 mean, a rough quotient nearly always does.
    """
    w, w_low, w_spread = joined[d], joined[width + d], joined[2 * width + d]
    inverse, unsure = 1.0 / w, 0
    rough_error = _ROUGH + w_spread * inverse * 2.0**-42
    for j in range(0, d, 8):
        high, spread = load(joined, j, 8), load(joined, 2 * width + j, 8)
        if not bits(absolute(high) + spread != 0.0):
            store(out, j, splat(0.0, 8))
            continue
        if single:
            rough = high * inverse
            doubt = absolute(rough) * rough_error + spread * inverse * 2.0**-42
            if bits(_to_single(rough - doubt) == _to_single(rough + doubt)) == 0xFF:
                store(out, j, _to_single(rough) + 0.0)
                continue
        q = high / w
        r = fma(q, -w, high)
        correction = (r + load(joined, width + j, 8) - q * w_low) * inverse
        size = absolute(q)
        error = (absolute(r) + spread + size * w_spread) * inverse * 2.0**-42
        if single:
            error += where(error > 0.0, size * 2.0**-51, 0.0)  # for rounding to float64 first
        below, above = q + (correction - error), q + (correction + error)
        middle, narrow = (below + above) * 0.5, error < size * 2.0**-56
        if single:
            below, above = _to_single(below), _to_single(above)
            middle, narrow = _to_single((below + above) * 0.5), error < size * 2.0**-27
        # If the ends are neighbours, sum - midpoint * weight is a multiple of the lesser of the
        # sum's grain and half their gap times the weight's grain. If smaller than both, it is 0.
        doubt = error * (4.0 * w)
        tie = narrow & (doubt < load(grain, j, 8)) & (doubt < (above - below) * (0.5 * grain[d]))
        mean = where(below == above, above, where(tie, middle, np.nan)) + 0.0
        # Near the underflow threshold the remainder is no longer exact.
        small = (size < 2.0**-900) | (absolute(high) < 2.0**-900)
        mean = where(small & (absolute(high) + spread > 0.0), np.nan, mean)
        unsure |= ~bits(mean == mean) & (1 << min(d - j, 8)) - 1
        store(out, j, mean)
    return unsure != 0


def _in_least_units(terms: Array) -> int:
    """Their exact sum, times 2**1074."""
    ratios = map(float.as_integer_ratio, filter(None, terms.ravel().tolist()))
    return sum(top << 1075 - bottom.bit_length() for top, bottom in ratios)


def round_quotient(numerator: Array, denominator: Array, single: bool) -> float:
    """The quotient of two exact sums of floats, rounded once."""
    top, bottom = _in_least_units(numerator), _in_least_units(denominator)
    if not single:
        return top / bottom + 0.0
    exact = Fraction(top, bottom)
    spacing = Fraction(2) ** max(math.frexp(float(exact))[1] - 24, -149)
    return float(round(exact / spacing) * spacing)
