"""The screen where centres have prices: which of them are nearly the cheapest for each row.

A pair's *cost* is weight x distance, and its *excess* is its cost and price less those of the
row's cheapest centre. A pair is wanted if its excess is within the *reach*. The screen's
bounds hold for the computed distance, and rounding is monotonic, so they hold for the cost too.
Where many centres lie close, a row's own *room* is less than that, and leaves it only a few pairs.
Both include a margin for the rounding of sums with prices.

A cohort of panels keeps a *gap* for each centre: a lower bound on the excess in all of its rows.
It scores only the centres whose gaps have closed.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float32, Float64, Int8, Int32
from ...kernels.exact.rows import distance, read_row
from ...kernels.runtime.compiler import expect, helper, inlined, parallel
from ...kernels.screening.panels import (
    EXACT,
    Arena,
    Panels,
    Work,
    fit_together,
    open_panel,
    prefetch_lanes,
    want_panel,
    workspace,
)
from ...kernels.screening.prefetch import clear_queue
from ...kernels.screening.screen import FAR, CenterTable, Screen
from ...kernels.screening.sweep import lower_bound, row_errors, score, upper_bound
from ...kernels.simd.memory import Lanes, Pointer, append_chosen, at, load, stack, store
from ...kernels.simd.target import LANES
from ...kernels.simd.vector import (
    bits,
    convert,
    lane_numbers,
    least,
    lowest_bit,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)
from ..flow.network import Pairs

#: A computed distance is within 2**-36 of the true one, to which the triangle inequality applies.
#: So each move takes this share of the costs and prices involved from a gap, which also covers the
#: few float64 roundings of that step.
LEEWAY = 2.0**-30
#: A gap is stored as a float32: a little smaller, by more than its rounding, and in range.
_INWARD, _TINY, _HUGE = 1 - 2.0**-22, 2.0**-126, 2.0**120
#: What a worker reports: the pairs that it has found, and the least room of its rows.
FOUND, LEAST_ROOM = range(2)
#: For each row: it wants no pair; or a few; or all within reach.
IDLE, FEW, ALL = range(3)
#: The most that "a few" can be.
MOST_PAIRS = 15
_RANKED = (MOST_PAIRS + 1) * LANES


class Quote(NamedTuple):
    """For each centre, padded to a multiple of 16."""

    prices: Float64[D1]
    before: Float64[D1]  # its price in the last pass
    drifts: Float64[D1]  # at least how far it has moved since
    dearest: float  # the greatest size of any of those prices
    reach: float
    few: int
    share: float
    margin: float
    wants: Int8[D1]  # for each row


class Cohorts(NamedTuple):
    size: int  # in panels
    gaps: Float32[D2]  # (cohorts, centres padded to a multiple of 16)
    unit: float  # the cost that a stored gap of 1 stands for
    cheapest: Int32[D1]  # each lane's centre in the last pass
    roots: Float64[D1]  # at least the root of its distance to that centre
    weights: Float64[D1]  # of each lane, or empty


class Findings(NamedTuple):
    labels: Int32[D1]  # each row's cheapest centre
    pairs: Pairs[D2]  # (workers, room) each: those wanted, of the rows that have several
    sums: Float64[D2]  # (workers, 16): FOUND and LEAST_ROOM. Pairs beyond the room are only counted
    costs: Float64[D2]  # (workers, centres), for scratch


@inlined
def _own_costs(cohorts: Cohorts, quote: Quote, first: int, stop: int) -> tuple[float, float, float]:
    """Over some lanes: the greatest cost with price, the most that one has risen, and weight."""
    top, rise, heaviest = -np.inf, -np.inf, 0.0
    for lane in range(first, stop):
        c, root = cohorts.cheapest[lane], cohorts.roots[lane]
        weight = cohorts.weights[lane] if len(cohorts.weights) else 1.0
        drift = quote.drifts[c] if weight else 0.0
        top = max(top, root * root * weight + quote.before[c])
        rise = max(rise, drift * (2 * root + drift) * weight + (quote.prices[c] - quote.before[c]))
        heaviest = max(heaviest, weight)
    return top, rise + LEEWAY * (abs(top) + abs(rise) + 4 * quote.dearest), heaviest


@inlined
def _stored(gap: Lanes, unit: float) -> Lanes:
    return convert(minimum(gap * (_INWARD / unit) - _TINY, _HUGE), np.float32)


@helper
def _list_due(cohorts: Cohorts, cohort: int, quote: Quote, k: int, listed: Pointer) -> int:
    """Narrow a cohort's gaps by what has moved, and list the centres that may be wanted.

    A gap says that w r² >= a, where r is the root of a row's distance to the centre, and a is the
    gap plus the row's own cost and price, less the centre's price. After a drift δ, the cost is
    still at least w (√(a / w) - δ)², and so at least a - 2 δ √(w a).
    """
    first, gaps = cohort * cohorts.size * LANES, at(cohorts.gaps[cohort], 0)
    stop = min(first + cohorts.size * LANES, len(cohorts.cheapest))
    top, rise, heaviest = _own_costs(cohorts, quote, first, stop)
    count = 0
    for c in range(0, k, 16):
        gap = convert(load(gaps, c, 16), np.float64) * cohorts.unit
        before = load(quote.before, c, 16)
        root = sqrt(maximum(gap + (top - before), 0))
        gap -= root * load(quote.drifts, c, 16) * (2 * np.sqrt(heaviest))
        # An infinite drift may leave NaN, which becomes 0 too. Such a gap is measured at once.
        gap = maximum(gap + (load(quote.prices, c, 16) - before) - rise, 0)
        due = (gap <= quote.reach) & (lane_numbers(16) < k - c)
        store(gaps, c, where(due, _HUGE, _stored(gap, cohorts.unit)))
        count = append_chosen(listed, count, c, bits(due))
    return count


@inlined
def _least_cost(screen: Screen, scores: Lanes, error: Lanes, weights: Lanes) -> Lanes:
    root = convert(maximum(lower_bound(scores, error, screen.slack), 0), np.float64)
    root *= 1 / screen.gain
    return root * root * weights


@inlined
def _favourites(
    screen: Screen, panel: Pointer, work: Work, count: int, prices: Array, weights: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The centre that looks cheapest for each lane, its price, and at least its root."""
    scale, best = weights * (1 / screen.gain) * (1 / screen.gain), splat(np.inf, LANES)
    names, price = splat(work.listed[0], LANES), splat(prices[work.listed[0]], LANES)
    scores, errors = load(work.scores, 0, LANES), splat(work.errors[0], LANES)
    for slot in range(count):
        c, own = work.listed[slot], load(work.scores, slot * LANES, LANES)
        guess = convert(own, np.float64) * scale + prices[c]
        better = guess < best
        best, price = minimum(guess, best), where(better, prices[c], price)
        names, scores = where(better, c, names), where(better, own, scores)
        errors = where(better, work.errors[slot], errors)
    error, fuzz = row_errors(screen, panel)
    upper = upper_bound(scores, fuzz, error + errors, screen.slack)
    roots = where(upper < FAR, convert(upper, np.float64) * (1 / screen.gain), np.inf)
    return names, price, where(weights > 0, roots, 0)  # no weight, no cost, even if infinitely far


@inlined
def _rooms(screen: Screen, work: Work, count: int, quote: Quote, weights: Lanes) -> Lanes:
    """A share of the excess that the first centre after a few seems to have."""
    if count <= quote.few or quote.few > MOST_PAIRS:
        return splat(np.inf, LANES)
    scale, ranked = weights * (1 / screen.gain) * (1 / screen.gain), stack(_RANKED, np.float64)
    for rank in range(quote.few + 1):
        store(ranked, rank * LANES, splat(np.inf, LANES))
    for slot in range(count):
        guess = convert(load(work.scores, slot * LANES, LANES), np.float64) * scale
        guess += quote.prices[work.listed[slot]]
        for rank in range(quote.few + 1):
            held = load(ranked, rank * LANES, LANES)
            store(ranked, rank * LANES, minimum(guess, held))
            guess = maximum(guess, held)
    excess = load(ranked, quote.few * LANES, LANES) - load(ranked, 0, LANES)
    return maximum(excess * quote.share, 0) + quote.margin


@helper
def _screen_panel(
    screen: Screen,
    panel: Pointer,
    work: Work,
    count: int,
    quote: Quote,
    cohorts: Cohorts,
    p: int,
    rooms: Pointer,
) -> tuple[int, int]:
    """Measure the listed centres' gaps, and settle the lanes that can want only one centre.

    Returns the number of rivals, and the mask of the other lanes. Leaves each lane's room.
    """
    first, gaps = p * LANES, at(cohorts.gaps[p // cohorts.size], 0)
    weights = load(cohorts.weights, first, LANES) if len(cohorts.weights) else splat(1.0, LANES)
    names, price, roots = _favourites(screen, panel, work, count, quote.prices, weights)
    store(cohorts.cheapest, first, names)
    store(cohorts.roots, first, roots)
    high, error = roots * roots * weights, row_errors(screen, panel)[0]
    ceiling = high + price
    ceiling += (high + quote.dearest) * LEEWAY  # for the roundings in a gap, at any later quantum
    wants = stack(LANES, np.int32)
    for lane in range(LANES):
        wants[lane] = at(quote.wants, work.members[lane])[0]
    room = where(load(wants, 0, LANES) == FEW, _rooms(screen, work, count, quote, weights), np.inf)
    store(rooms, 0, room)
    # An idle lane still needs its very cheapest centre: the gaps are measured from that.
    room = where(load(wants, 0, LANES) == IDLE, 0, room)
    rivals, seen, contested = 0, 0, bits(roots == np.inf)
    for slot in range(count):
        c, scores = work.listed[slot], load(work.scores, slot * LANES, LANES)
        cost = _least_cost(screen, scores, error + work.errors[slot], weights)
        excess = cost + quote.prices[c] - ceiling
        gap = min(max(least(excess), 0.0) * (_INWARD / cohorts.unit) - _TINY, _HUGE)
        gaps[c] = min(gaps[c], np.float32(gap))
        lanes = bits(excess <= minimum(room, quote.reach))
        work.rivals[rivals], work.rival_lanes[rivals] = c, lanes
        rivals += lanes != 0
        contested |= seen & lanes
        seen |= lanes
    return rivals, contested


@inlined
def _measure_lane(
    table: CenterTable,
    work: Work,
    rivals: int,
    lane: int,
    weight: float,
    prices: Array,
    costs: Pointer,
) -> tuple[int, int, float]:
    """List a lane's rivals in ``work.near``, with their exact costs.

    Returns their number, the place of the cheapest, and its distance.
    """
    count, d = 0, table.exact.shape[1]
    for block in range(0, rivals, 16):
        wanted = (load(work.rival_lanes, block, 16) & (1 << lane)) != 0
        wanted &= lane_numbers(16) < rivals - block
        count = append_chosen(work.near, count, block, bits(wanted))
    best, lowest, own = 0, np.inf, 0.0
    for place in range(count):
        c = work.near[place] = work.rivals[work.near[place]]
        squared = distance(work.row, at(table.exact, c * d), d)
        costs[place] = squared * weight
        if costs[place] + prices[c] < lowest:
            best, lowest, own = place, costs[place] + prices[c], squared
    work.tally[EXACT] += count
    return count, best, own


@inlined
def _exact_room(costs: Pointer, centers: Pointer, count: int, quote: Quote) -> float:
    """The same as ``_rooms``, where the screen could not tell a row's rivals apart."""
    ranked = stack(_RANKED, np.float64)
    for rank in range(quote.few + 1):
        ranked[rank] = np.inf
    for place in range(count):
        priced = costs[place] + quote.prices[centers[place]]
        for rank in range(quote.few + 1):
            ranked[rank], priced = min(priced, ranked[rank]), max(priced, ranked[rank])
    return (ranked[quote.few] - ranked[0]) * quote.share + quote.margin


@inlined
def _report(
    out: Findings,
    worker: int,
    row: int,
    rivals: tuple[Pointer, int, int],
    quote: Quote,
    room: float,
) -> None:
    """Keep a row's wanted pairs, if it has several. ``rivals``: a list, its length and its best."""
    (centers, count, best), costs, sums = rivals, at(out.costs[worker], 0), at(out.sums[worker], 0)
    lowest = costs[best] + quote.prices[centers[best]]
    if count > quote.few and room < np.inf:
        room = min(room, _exact_room(costs, centers, count, quote))
        sums[LEAST_ROOM] = min(sums[LEAST_ROOM], room)
    first = found = int(sums[FOUND])
    for place in range(count):
        c, cost = centers[place], costs[place]
        if cost + quote.prices[c] - lowest <= min(quote.reach, room):
            if found < out.pairs.rows.shape[1]:
                out.pairs.rows[worker, found], out.pairs.centers[worker, found] = row, c
                out.pairs.costs[worker, found] = cost
            found += 1
    if found > first + 1:
        sums[FOUND] = found


@parallel
def sift(
    task: int,
    worker: int,
    size: int,
    search: tuple[Panels, CenterTable, Arena],
    quote: Quote,
    cohorts: Cohorts,
    out: Findings,
) -> None:
    """A task is ``size`` cohorts."""
    panels, table, arena = search
    work, rows, k = workspace(arena, worker), panels.rows, len(table.exact)
    expect(fit_together(panels, table) & (k <= arena.scored) & (len(out.labels) == rows.n))
    expect((len(quote.prices) == cohorts.gaps.shape[1]) & (k <= len(quote.prices)))
    expect((len(cohorts.cheapest) == len(panels.order)) & (out.costs.shape[1] >= k))
    expect(len(quote.wants) == rows.n)
    sums, costs, rooms = at(out.sums[worker], 0), at(out.costs[worker], 0), stack(LANES, np.float64)
    for cohort in range(task * size, min(task * size + size, len(cohorts.gaps))):
        count, first = _list_due(cohorts, cohort, quote, k, work.listed), cohort * cohorts.size
        for p in range(first, min(first + cohorts.size, len(panels.order) // LANES)):
            clear_queue(work.ahead)
            want_panel(panels, p + 1, work)
            panel = open_panel(panels, p, work)
            score(panels.screen, table, panel, work.listed, count, work.scores, work.errors, work)
            rivals, contested = _screen_panel(
                panels.screen, panel, work, count, quote, cohorts, p, rooms
            )
            sums[LEAST_ROOM] = min(sums[LEAST_ROOM], least(load(rooms, 0, LANES)))
            prefetch_lanes(rows, work.members, contested)
            while contested:
                lane = lowest_bit(contested)
                contested &= contested - 1
                row, place = work.members[lane], p * LANES + lane
                weight = cohorts.weights[place] if len(cohorts.weights) else 1.0
                read_row(rows, row, work.row)
                found, best, own = _measure_lane(
                    table, work, rivals, lane, weight, quote.prices, costs
                )
                cohorts.cheapest[place] = work.near[best]
                cohorts.roots[place] = np.sqrt(own) * (1 + LEEWAY)
                fills_panel = lane > 0 and row == work.members[lane - 1]
                if quote.wants[row] != IDLE and not fills_panel:
                    _report(out, worker, row, (work.near, found, best), quote, rooms[lane])
            for lane in range(LANES):
                out.labels[work.members[lane]] = cohorts.cheapest[p * LANES + lane]
