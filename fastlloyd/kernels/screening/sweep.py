"""From scores to the few centres that may be nearest, by proved bounds.

For a row with code error e, and a centre with code error f, the triangle inequality puts their
distance (in screen space, unsquared) between

    sqrt(score) (1 - slack) - e - f    and    (sqrt(score + fuzz) + e + f) (1 + slack).

Both keep enough spare to hold for the contract's computed distance as well as the true one.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.compiler import helper, inlined
from ..simd.memory import Lanes, Pointer, append_chosen, at, load, store
from ..simd.target import LANES, STEP
from ..simd.tile import ERROR, NORM, least_excess, score_tiles
from ..simd.vector import (
    bits,
    greatest,
    lane_numbers,
    least,
    lowest_bit,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)
from .panels import CHUNK, SCREENED, Work
from .screen import FAR, TRUSTED, CenterTable, Screen

#: An integer score is low by at most 25 u (|x|² + |c|²), and |c|² <= 2 |x|² + 2 distance².
#: This is 128 u, for the 75 u |x|²; the slack takes the 50 u distance².
FUZZ = 2.0**-17
#: As a share of a panel's widest radius. Gaps of about this size are measured best.
_TYPICAL_GAP = 0.2
#: What a sweep leaves for each listed centre.
NOTHING, GAPS, SCORES = range(3)


@inlined
def row_errors(screen: Screen, panel: Pointer) -> tuple[Lanes, Lanes]:
    """Each lane's e and fuzz."""
    error = load(panel, ERROR * LANES, LANES)
    return error, load(panel, NORM * LANES, LANES) * FUZZ if screen.integer else error * 0


@inlined
def upper_bound(score: Lanes, fuzz: Lanes, error: Lanes, slack: float) -> Lanes:
    """``error`` is e + f."""
    upper = (sqrt(maximum(score + fuzz, 0)) + error) * (1 + slack)
    return where(upper < TRUSTED, upper, FAR)


@inlined
def lower_bound(score: Lanes, error: Lanes, slack: float) -> Lanes:
    return sqrt(maximum(score, 0)) * (1 - slack) - error * (1 + slack)


@inlined
def horizon(upper: Lanes, error: Lanes, slack: float) -> Lanes:
    """A centre with sqrt(score) > horizon + f has a lower bound above ``upper``."""
    return (upper + error) * (1 + 2 * slack)


@inlined
def gap_from_excess(excess: Lanes, widest: Lanes, slack: float) -> Lanes:
    """A lower bound on sqrt(score) - radius in every lane, from one on score - radius².

    If score - radius² >= s > 0, then sqrt(score) - radius is at least
    s / (sqrt(radius² + s) + radius), which falls as the radius grows: take the widest.
    """
    excess = maximum(excess, 0)
    return excess / (sqrt(excess + widest * widest) + widest) * (1 - 2 * slack)


class _Gauge(NamedTuple):
    """Turns scores into gaps, for a panel whose lanes have unequal radii."""

    weights: Lanes
    limits: Lanes
    narrowest: np.float32
    widest: np.float32
    typical: np.float32  # a gap


@inlined
def _gauge(radius: Lanes) -> _Gauge:
    typical = greatest(radius) * np.float32(_TYPICAL_GAP)
    weights = 1 / (radius * 2 + typical)
    return _Gauge(weights, radius * radius * weights, least(radius), greatest(radius), typical)


@inlined
def _least_quotients(scores: Pointer, gauge: _Gauge) -> Lanes:
    """For each of 16 centres, q: the least (score - r²) / (2 r + G), with G the typical gap."""
    return least_excess(scores, gauge.weights, gauge.limits)


@inlined
def _may_be_near(q: Lanes, errors: Lanes, gauge: _Gauge, slack: float) -> Lanes:
    """A lane with sqrt(score) <= r + f has q <= f (2 r + f) / (2 r + G) <= f max(1, f / G)."""
    return q <= errors * maximum(errors * (1 / gauge.typical), 1) * (1 + 4 * slack)


@inlined
def _least_gaps(q: Lanes, gauge: _Gauge, slack: float) -> Lanes:
    """A lower bound on sqrt(score) - r in every lane.

    A lane's gap g has g (2 r + g) >= q (2 r + G), and the least such g lies between q and G. It
    nears q as r grows, so the worst r is the widest if q < G, and otherwise the narrowest. Capping
    q keeps it finite.
    """
    q = minimum(q, 4 * FAR)
    worst = where(q < gauge.typical, splat(gauge.widest, 16), gauge.narrowest)
    return gap_from_excess(q * (worst * 2 + gauge.typical), worst, slack)


@helper
def score(
    screen: Screen,
    table: CenterTable,
    panel: Pointer,
    listed: Pointer,
    count: int,
    scores: Pointer,
    errors: Pointer,
    work: Work,
) -> Lanes:
    """Run the tile, and count every pair that it computes, wasted ones too."""
    work.tally[SCREENED] += (count + STEP - 1) // STEP * STEP * LANES
    codes, shape = (
        at(table.codes, 0),
        (screen.header - screen.int16_blocks, screen.header, screen.words),
    )
    return score_tiles(
        screen.integer, panel, codes, shape, listed, count, scores, errors, work.ahead
    )


@inlined
def forget_upper(work: Work) -> None:
    store(work.upper, 0, splat(np.float32(FAR), LANES))


@helper
def sweep(
    screen: Screen,
    table: CenterTable,
    panel: Pointer,
    work: Work,
    start: int,
    stop: int,
    near: int,
    leaves: int,
) -> int:
    """Score the centres ``work.listed[start:stop]``, and return the new length of the near list.

    Lowers ``work.upper``, and adds to the near list every centre that could be nearest to some
    lane. ``GAPS`` are, for each centre, a lower bound on (its distance - upper) over all lanes.
    They, or ``SCORES`` with their errors, are left in ``work`` at the centres' places in the list.
    """
    error, fuzz = row_errors(screen, panel)
    upper, slack = load(work.upper, 0, LANES), screen.slack
    for first in range(start, stop, CHUNK):
        count, place = min(CHUNK, stop - first), first if leaves == SCORES else 0
        listed = at(work.listed, first)
        scores, errors = at(work.scores, place * LANES), at(work.errors, place)
        lowest = score(screen, table, panel, listed, count, scores, errors, work)
        both = error
        if screen.integer:
            # Whichever centre scored least, its bytes are at most the row's + distance long.
            # Shrunken norms and roundings take under 40 u from that, which the centre's ERROR has
            # to spare. In wide columns, the row's ROUNDING covers the centre's, as among floats.
            length = sqrt(fuzz * (1 / FUZZ)) + sqrt(maximum(lowest + fuzz, 0))
            both += minimum(length * table.worst[1], table.worst[0])
        upper = minimum(upper, upper_bound(lowest, fuzz, both, slack))
        gauge, found = _gauge(horizon(upper, error, slack)), near
        for block in range(0, count, 16):
            q = _least_quotients(at(scores, block * LANES), gauge)
            store(work.gaps, first + block, q)
            chosen = _may_be_near(q, load(errors, block, 16), gauge, slack)
            work.marks[block >> 4] = bits(chosen) & (1 << min(count - block, 16)) - 1
        for block in range(0, count if leaves == GAPS else 0, 16):  # apart, their roots overlap
            gaps = _least_gaps(load(work.gaps, first + block, 16), gauge, slack)
            store(work.gaps, first + block, gaps - load(errors, block, 16))
        for block in range(0, count, 16):
            found = append_chosen(work.near, found, block, work.marks[block >> 4])
        own_error = splat(np.float32(FAR), LANES)
        for place in range(near, found):
            slot = work.near[place]
            value = load(scores, slot * LANES, LANES)
            store(work.near_scores, place * LANES, value)
            work.near[place], work.near_errors[place] = listed[slot], errors[slot]
            own_error = where(value == lowest, errors[slot], own_error)
        if screen.integer and found > near:
            upper = minimum(upper, upper_bound(lowest, fuzz, error + own_error, slack))
        near = found
    store(work.upper, 0, upper)
    return near


@inlined
def list_owners(work: Work, labels: Pointer) -> int:
    """List the distinct labels of a panel."""
    count, left = 0, (1 << LANES) - 1
    while left:
        work.listed[count] = labels[lowest_bit(left)]
        left &= bits(load(labels, 0, LANES) != work.listed[count])
        count += 1
    return count


@inlined
def list_every_center(work: Work, k: int) -> None:
    for c in range(0, k, 16):
        store(work.listed, c, lane_numbers(16) + c)


@helper
def lower_of_others(
    screen: Screen, panel: Pointer, work: Work, own: Pointer, start: int, stop: int
) -> Lanes:
    """For each lane, a lower bound over the kept scores in a range, but for its own centre's."""
    labels = load(own, 0, LANES)
    lowest, error = splat(np.float32(FAR * FAR), LANES), np.float32(0)
    for slot in range(start, stop):
        value = minimum(load(work.scores, slot * LANES, LANES), lowest)
        lowest = where(labels == work.listed[slot], lowest, value)
        error = max(error, work.errors[slot])
    return lower_bound(lowest, load(panel, ERROR * LANES, LANES) + error, screen.slack)
