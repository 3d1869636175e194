"""Ruling out, by their sketches, the centres that are beyond the reach of a panel's rows."""

from typing import NamedTuple

import numpy as np

from ...arrays import D2, D3, Float32, Int32, aligned, round_up
from ..runtime.compiler import expect, inlined
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, append_bits, at, load, stack, store
from ..simd.products import BUNDLE, CENTER_LANE, greatest_products
from ..simd.target import LANES, ROW_BIAS, SHORT_SUMS
from ..simd.vector import bits, convert, greatest, maximum, minimum, splat, where
from .panels import SKETCHED, Work
from .screen import Screen
from .sketch import SIFTED, Sketches, sketch_panel
from .sweep import gap_from_excess, horizon

#: In steps: half its square fits a centre's lane. A radius this wide rules nothing out.
_WIDEST = 255.0 if SHORT_SUMS else 2.0**14
#: Beyond any squared distance between sketches.
_ENDLESS = 2.0**42


class Sieve(NamedTuple):
    """One worker's. It keeps, for each centre, the least over a cohort's panels so far."""

    sketches: Sketches
    k: int
    sketch: Pointer  # of the panel
    excesses: Pointer  # float32: of distance² over radius², in steps, where that ruled it out
    gaps: Pointer  # float32: where it was scored
    wants_gaps: bool


class Sieves(NamedTuple):
    """The memory of each worker's :class:`Sieve`."""

    sketches: Sketches
    panels: Int32[D2]
    least: Float32[D3]


def make_sieves(team: Team, sketches: Sketches) -> Sieves:
    panels = aligned((team.size, sketches.sketcher.size * LANES), np.int32)
    return Sieves(sketches, panels, aligned((team.size, 2, len(sketches.terms)), np.float32))


@inlined
def sieve_of(sieves: Sieves, worker: int, k: int, wants_gaps: bool) -> Sieve:
    sketches, panels, least = sieves
    expect((worker < len(panels)) & (panels.shape[1] >= len(sketches.sketcher.axes) * LANES))
    expect(len(sketches.terms) == round_up(k, SIFTED))
    expect(least.shape == (len(panels), 2, len(sketches.terms)))
    excesses, gaps = at(least[worker, 0], 0), at(least[worker, 1], 0)
    return Sieve(sketches, k, at(panels[worker], 0), excesses, gaps, wants_gaps)


@inlined
def _still_possible(sieve: Sieve, tops: Pointer, first: int, widest: float, slack: float) -> int:
    """As bits, which of 64 centres the sketches do not rule out. The others' excesses are kept."""
    sketches, chosen = sieve.sketches, 0
    allowance = np.float32(0 if widest < _WIDEST else np.inf)
    for place in range(0, 64, 16):
        c, excess = first + place, convert(load(tops, place, 16) * -2, np.float32)
        # Whether the gap from this excess is at most the centre's error, solved for the excess.
        error = load(sketches.errors, c, 16) * (1 / (sketches.sketcher.step * (1 - 2 * slack)))
        left = excess <= error * (error + 2 * widest) + allowance
        if sieve.wants_gaps:
            least = load(sieve.excesses, c, 16)
            store(sieve.excesses, c, where(left, least, minimum(excess, least)))
        chosen |= bits(left) << place
    return chosen if first + 64 <= sieve.k else chosen & ~(-1 << sieve.k - first)


@inlined
def sift(
    sieve: Sieve, screen: Screen, panel: Pointer, work: Work, reach: Lanes
) -> tuple[int, np.float32]:
    """List the centres that the sketches cannot put beyond every lane's ``reach``.

    Also returns the widest radius, in steps. The tile finds each centre's greatest

        (radius² - distance²) / 2  =  x·c - |c|² / 2 + (radius² - |x|²) / 2,

    with both halves rounded up. That is never too high for the centre's lane. If it is too low, it
    wraps around to something greater, which only rules out less.
    """
    sketches, k, sketch = sieve.sketches, sieve.k, sieve.sketch
    sketcher, words = sketches.sketcher, sketches.codes.shape[1]
    _, squares, error = sketch_panel(sketcher, screen, panel, ROW_BIAS, sketch)
    radius = minimum(horizon(reach, error, screen.slack) * (1 / sketcher.step), _WIDEST)
    starts, tops = stack(LANES, CENTER_LANE), stack(SIFTED, np.int32)
    store(starts, 0, convert((convert(radius * radius, np.int32) - squares + 2) >> 1, CENTER_LANE))
    widest, count = greatest(radius), 0
    for first in range(0, k, SIFTED):
        stop = min(first + SIFTED, k)
        for c in range(first, round_up(stop, 64), BUNDLE):
            codes, terms = at(sketches.codes, c * words), at(sketches.terms, c)
            greatest_products(sketch, starts, codes, terms, words, at(tops, c - first))
        for c in range(first, stop, 64):
            chosen = _still_possible(sieve, at(tops, c - first), c, widest, screen.slack)
            count = append_bits(work.listed, count, c, chosen)
    work.tally[SKETCHED] += k * LANES
    return count, widest


@inlined
def forget_gaps(sieve: Sieve) -> None:
    for c in range(0, round_up(sieve.k, SIFTED), 16):
        store(sieve.excesses, c, splat(np.float32(_ENDLESS), 16))
        store(sieve.gaps, c, splat(np.float32(np.inf), 16))


@inlined
def sifted_gaps(
    sieve: Sieve, c: int, widest: np.float32, leeway: np.float32, slack: float
) -> Lanes:
    """Of 16 centres, given the widest radius and the least leeway among the panels."""
    beyond = gap_from_excess(load(sieve.excesses, c, 16), widest, slack)
    beyond = beyond * sieve.sketches.sketcher.step - load(sieve.sketches.errors, c, 16)
    return minimum(maximum(beyond, 0) + leeway, maximum(load(sieve.gaps, c, 16), 0))
