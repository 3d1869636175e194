"""Rows and centres in the screen's cheap form, each with a bound on what that form loses.

Screen space is (x - origin) * gain, where the gain is a power of two that brings the largest
value near 2**40: squares cannot overflow a float32, and ``FLOOR`` is far below any real detail.
A point's *code* is a column of 32-bit words: a header, then float32 values or groups of four
bytes. A column so *wide* that it would set the bytes' step is kept in the header, as a float32.
Where a few *directions* are that wide, as between far groups of rows, *mirrors* first turn them
into columns. A reflection changes no distance.
A *panel* holds the codes of ``LANES`` rows side by side, one row in each lane.

If a few values dwarf all the rest, the gain suits the rest, and those few lie beyond a float32.
So every value is clamped, which brings no two points farther apart and keeps all lower bounds
true. A row near or beyond the clamp has the error ``FAR``, which leaves it to the definition. Any
other row is so far from a clamped centre that its upper bound is given up as ``FAR`` too.

Throughout, u = 2**-24 is float32's rounding unit. docs/contract.md joins up the proofs.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float32, Float64, Int32, Int64, ceil_div, round_up
from ..exact.rows import UINT8, WIDTH
from ..runtime.compiler import inlined
from ..simd.dots import INT16_BLOCK_COLUMNS
from ..simd.memory import Lanes
from ..simd.target import ROW_BIAS, SHORT_SUMS
from ..simd.tile import WIDE

#: Covers underflow: at most 2**-149 in each of 2**20 squares, and far less in the definition.
FLOOR = 2.0**-50
#: Rounding a row to float32 moves it by 1.01 u |x|. A centre moves by 1.01 u |c|, which is at
#: most 1.01 u (|x| + distance), or the bytes' residual is itself off by 2 u |x|. This is 4 u.
#: The 0.01 u is for steps in float64. A mirror errs by under (4 d + 16) 2**-53 |x|, its own length
#: included, so 16 of them in ``MAX_CLAMPED_COLUMNS`` by under 0.001 u |x|.
ROUNDING = 2.0**-22
#: The integer score |x|² + |c|² - 2 x·c errs by under 9 u (|x|² + |c|²). Storing both norms
#: 16 u too small makes it a lower bound.
NORM_SHRINK = 1 - 2.0**-20
#: Rounds a shift up past the rounding of its root, of its cast, and of a bound it is added to.
OUTWARD = 1 + 2.0**-20
#: Stands for infinity: beyond any distance between codes, and still finite when squared.
FAR = 2.0**60
#: The largest value of a code, of a row that has bounds, and of an upper bound that is kept.
CLAMP, ORDINARY, TRUSTED = 2.0**52, 2.0**46, 2.0**51
#: With more columns, clamped codes could be ``FAR`` apart, so no value may need clamping.
MAX_CLAMPED_COLUMNS = 1 << 12
#: With more columns the byte products could overflow an int32.
MAX_INTEGER_COLUMNS = 1 << 15
#: The most that ``Screen.longest`` may be. A centre's code is then still at least 64 steps long.
LONGEST_HALF = 448
MOST_WIDE = 16
NO_COLUMNS = np.empty(0, np.int64)


class Screen(NamedTuple):
    integer: bool
    d: int
    header: int
    words: int  # header included
    origin: Float64[D1]  # padded; with mirrors it is zero, and goes on with a pivot and each mirror
    gain: float
    step: float  # the integer screen's step for every row, or 0 to fit one to each row
    slack: float  # relative error allowed in any distance
    wide: Int64[D1]  # the integer screen's wide columns
    biases: Int32[D1]  # for each column, what a row's byte adds to its level
    int16_blocks: int = 0  # or 0 for a tile that widens every sum
    longest: float = 0.0  # in steps, the greatest length of half an int16 block of a row
    verbatim: int = -1  # the kind of rows, if any, whose bytes serve as their codes' bytes


def make_screen(
    origin: Array, magnitude: float, integer: bool, step: float = 0.0, wide: Array = NO_COLUMNS
) -> Screen:
    """A screen for points whose values are at most ``magnitude`` in size."""
    assert not (step and len(wide))  # a remainder has no wide columns
    d = len(origin)
    padded = np.zeros(round_up(d, WIDTH))
    padded[:d] = origin
    gain = math.ldexp(1.0, 40 - math.frexp(magnitude)[1])
    header, depth = (WIDE + len(wide), ceil_div(d, 4)) if integer else (1, d)
    # A float score errs by (d + 2) u, so its root by half that. The integer score's root errs by
    # 25 u, and half a u for each wide column. The definition's own error, and a dozen roundings
    # in each bound, fit in the rest.
    slack = (d + 128) * 2.0**-24
    biases = np.full(len(padded), ROW_BIAS, np.int32)
    return Screen(
        integer, d, header, header + depth, padded, gain, step * gain, slack, wide, biases
    )


def mirrored_screen(pivot: Array, mirrors: Array, magnitude: float) -> Screen:
    """A byte screen on which x - pivot is reflected in each mirror v, to x - (x·v) v, in turn.

    The mirrors' squared lengths are 2 or 0. There are as many wide columns, which come first.
    """
    count, d = mirrors.shape
    assert count <= MOST_WIDE and d <= MAX_CLAMPED_COLUMNS
    screen = make_screen(np.zeros(d), magnitude * math.sqrt(d), True, wide=np.arange(count))
    frame = np.zeros((2 + count, len(screen.origin)))
    frame[1, :d], frame[2:, :d] = pivot, mirrors
    return screen._replace(origin=frame.ravel())


def _frame(screen: Screen) -> Array:
    """The origin and, if there are mirrors, the pivot and each of them."""
    return screen.origin.reshape(-1, len(screen.biases))[:, : screen.d]


def reflected(screen: Screen, points: Array) -> Array:
    """The points as the screen's origin and wide columns see them."""
    if len(frame := _frame(screen)) > 1:
        points = points - frame[1]
        for mirror in frame[2:]:
            points -= (points * mirror).sum(axis=1, keepdims=True) * mirror
    return points


def taking_bytes_verbatim(screen: Screen, kind: int) -> Screen:
    """A screen with steps of 1 and a whole origin, whose bytes span just the rows' own type."""
    biases = screen.biases.copy()
    biases[: screen.d] = screen.origin[: screen.d] + ROW_BIAS - (128 if kind == UINT8 else 0)
    return screen._replace(biases=biases, verbatim=kind)


def with_int16_blocks(screen: Screen, longest: float, shifts: Array) -> Screen:
    """A byte screen for the tile that adds in half words.

    Rows that are coded exactly keep their bytes, but count them from ``shifts`` farther on.
    """
    assert SHORT_SUMS and longest <= LONGEST_HALF
    assert screen.step == screen.gain or not shifts.any()
    origin, biases = screen.origin.copy(), screen.biases.copy()
    origin[: screen.d] += shifts
    biases[: screen.d] += shifts.astype(np.int32)
    int16_blocks = ceil_div(screen.d, INT16_BLOCK_COLUMNS)
    header, words = screen.header + int16_blocks, screen.words + int16_blocks
    return screen._replace(
        header=header,
        words=words,
        origin=origin,
        biases=biases,
        int16_blocks=int16_blocks,
        longest=longest,
    )


def covers(screen: Screen, magnitude: float) -> bool:
    """Whether values of this size are all ordinary."""
    frame = _frame(screen)
    stretch = math.sqrt(screen.d) if len(frame) > 1 else 1.0  # mirrors may gather all columns
    return (magnitude + float(np.abs(frame[:2]).max())) * stretch * screen.gain <= ORDINARY


@inlined
def to_screen(screen: Screen, squared: float) -> float:
    """At least the length in screen space that the definition computed as ``squared``."""
    return min(math.sqrt(squared) * screen.gain * OUTWARD + FLOOR, FAR)


def all_to_screen(screen: Screen, squared: Array) -> Array:
    """:func:`to_screen` for an array, which it uses up."""
    lengths = np.sqrt(squared, out=squared)
    lengths *= screen.gain * OUTWARD
    lengths += FLOOR
    return np.minimum(lengths, FAR, out=lengths)


@inlined
def inward(length: Lanes) -> Lanes:
    """At most the length of which :func:`to_screen` gave ``length``: it undoes twice the margin."""
    return length * (1 - 2 * (OUTWARD - 1)) - 2 * FLOOR


class CenterTable(NamedTuple):
    """The centres, exact and coded."""

    exact: Float64[D2]
    codes: Float32[D2]
    #: codes of what ``codes`` leave out, where rows are coded exactly; or no rows
    remainders: Float32[D2]
    drift: Float32[D1]  # at least how far each moved in the last update; 0 only if not at all
    worst: Float32[D1]  # over the centres, the greatest ERROR and the greatest ERROR / length
