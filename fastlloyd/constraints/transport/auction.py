"""Rough prices for a few rows in each cluster, by an auction with a falling ε (Bertsekas 1988).

It looks at every centre for every bid, so prices can go any distance, which the flow's few pairs do
not allow. Each cluster has as many *seats* as its upper limit. The seats that no row needs go to
*vacancies*, which cost nothing anywhere, but must leave a cluster its lower limit. A bidder takes
the cheapest seat of its best cluster, and bids what it would lose in the second best, plus ε.

Prices only rise, so a bidder keeps a *shortlist*, and looks at the other centres again only when
the best on it costs more than they did.

It changes only speed, so its arithmetic need not be the contract's.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float64, Int32, Int64, round_up
from ...kernels.runtime.compiler import expect, inlined, serial
from ...kernels.simd.memory import Lanes, at, load, stack, store
from ...kernels.simd.vector import (
    bits,
    convert,
    lane_numbers,
    least,
    lowest_bit,
    maximum,
    minimum,
    splat,
    where,
)
from ..flow.network import NONE, Quota

#: ε falls by this factor after each phase. It rises by it if a phase takes so many bids for each.
_STEP, _PATIENCE = 5, 12
#: It ends at this share of what a row would lose in its second cluster, for this quantile of rows.
_FINEST, _QUANTILE = 0.1, 0.1
#: It starts at no less than this share of what a typical centre's distance from the rest costs.
_LEAST_START = 2.0**-30
#: Below this share of the prices, ε would be lost in their rounding.
_RESOLUTION = 2.0**-44
#: The kernel returns to Python, where Ctrl-C can land, after so many values of centres.
_SLICE = 1 << 28
_WIDTH = 16


class Bidders(NamedTuple):
    rows: Float64[D2]  # the vacancies are numbered after them
    weights: Float64[D1]


class _Shortlists(NamedTuple):
    """For each row."""

    centers: Int32[D2]  # (rows, _WIDTH)
    costs: Float64[D2]
    others: Float64[D1]  # the least cost with price that any other centre had
    losses: Float64[D1]  # what it would have lost in its second cluster, when it last bid


class _Hall(NamedTuple):
    centers: Float64[D2]  # (d, k), padded with infinite prices
    prices: Float64[D1]  # of each cluster's cheapest seat
    closed: Float64[D1]  # infinite where a cluster can take no more vacancies, and otherwise 0
    spare: Int64[D1]  # how many more it can take
    starts: Int64[D1]  # of each cluster's seats
    bids: Float64[D1]  # of each seat
    holders: Int32[D1]


@inlined
def _offers(hall: _Hall, bidders: Bidders, bidder: int, c: int) -> Lanes:
    if bidder >= len(bidders.rows):
        return load(hall.prices, c, _WIDTH) + load(hall.closed, c, _WIDTH)
    squares, (d, width) = splat(0.0, _WIDTH), hall.centers.shape
    for j in range(d):
        difference = load(hall.centers, j * width + c, _WIDTH) - at(bidders.rows, bidder * d)[j]
        squares += difference * difference
    return squares * at(bidders.weights, bidder)[0] + load(hall.prices, c, _WIDTH)


@inlined
def _survey(hall: _Hall, bidders: Bidders, bidder: int) -> tuple[Lanes, Lanes, float]:
    """Of every 16th centre the best, and its offer; and the best offer of the rest."""
    first = second = splat(np.inf, _WIDTH)
    blocks = splat(0, _WIDTH)
    for c in range(0, len(hall.prices), _WIDTH):
        offers = _offers(hall, bidders, bidder, c)
        second = minimum(second, maximum(first, offers))
        blocks, first = where(offers < first, c, blocks), minimum(offers, first)
    return convert(blocks, np.int32) + lane_numbers(_WIDTH), first, least(second)


@inlined
def _best_cluster(
    hall: _Hall, bidders: Bidders, lists: _Shortlists, bidder: int
) -> tuple[int, float]:
    """And by how much, at least, the second is worse. Vacancies share the last shortlist."""
    own = min(bidder, len(bidders.rows))
    centers, costs = at(lists.centers, own * _WIDTH), at(lists.costs, own * _WIDTH)
    prices = stack(_WIDTH, np.float64)
    for lane in range(_WIDTH):
        prices[lane] = at(hall.prices, centers[lane])[0]
    offers = load(costs, 0, _WIDTH) + load(prices, 0, _WIDTH)
    if own == len(bidders.rows) or not least(offers) <= lists.others[own]:
        names, offers, lists.others[own] = _survey(hall, bidders, bidder)
        store(centers, 0, names)
        for lane in range(_WIDTH):
            prices[lane] = at(hall.prices, centers[lane])[0]
        store(costs, 0, where(offers < np.inf, offers - load(prices, 0, _WIDTH), np.inf))
    best = least(offers)
    lane = lowest_bit(bits(offers == best))
    second = least(where(convert(lane_numbers(_WIDTH), np.int64) == lane, np.inf, offers))
    return centers[lane], min(second, lists.others[own]) - best


@inlined
def _cheapest_seat(hall: _Hall, c: int) -> int:
    cheapest = hall.starts[c]
    for seat in range(cheapest + 1, hall.starts[c + 1]):
        cheapest = seat if hall.bids[seat] < hall.bids[cheapest] else cheapest
    return cheapest


@serial
def _bid(
    room: tuple[_Hall, Bidders, _Shortlists],
    waiting: Int32[D1],
    count: int,
    epsilon: float,
    most: int,
) -> int:
    """Take up to ``most`` bids from the first ``count`` who wait, and return how many then do."""
    hall, bidders, lists = room
    n, width = len(bidders.rows), len(hall.prices)
    expect((hall.centers.shape == (bidders.rows.shape[1], width)) & (len(hall.closed) == width))
    expect((width % _WIDTH == 0) & (len(bidders.weights) == n) & (len(lists.losses) == n + 1))
    expect((lists.centers.shape == lists.costs.shape == (n + 1, _WIDTH)) & (len(lists.others) > n))
    expect((len(hall.bids) == len(hall.holders) == hall.starts[-1]) & (count <= len(waiting)))
    for _ in range(most):
        if not count:
            break
        bidder = waiting[count - 1]
        c, loss = _best_cluster(hall, bidders, lists, bidder)
        expect(c < len(hall.spare))
        seat = _cheapest_seat(hall, c)
        ousted, hall.holders[seat] = hall.holders[seat], bidder
        hall.bids[seat] += (loss if loss < np.inf else 0.0) + epsilon
        hall.prices[c] = hall.bids[_cheapest_seat(hall, c)]
        hall.spare[c] += np.int64(ousted >= n) - np.int64(bidder >= n)
        hall.closed[c] = 0.0 if hall.spare[c] else np.inf
        lists.losses[min(bidder, n)] = loss
        waiting[count - 1] = ousted
        count -= ousted == NONE
    return count


def _phase(
    hall: _Hall, bidders: Bidders, lists: _Shortlists, spare: Array, epsilon: float
) -> float:
    """Empty the seats and fill them again. Returns the ε at which that ended."""
    k, count = len(spare), len(hall.holders)
    hall.holders[:], hall.spare[:], hall.closed[:k] = NONE, spare, np.where(spare, 0, np.inf)
    hall.bids[:] = np.repeat(hall.prices[:k], np.diff(hall.starts))
    waiting = np.random.default_rng(0).permutation(count).astype(np.int32)
    most, made = min(_SLICE // hall.centers.size + 1, len(waiting)), 0
    while count := _bid((hall, bidders, lists), waiting, count, epsilon, most):
        if (made := made + most) >= _PATIENCE * len(waiting):
            epsilon, made = epsilon * _STEP, 0
    return epsilon


def _open_hall(centers: Array, seats: Array, prices: Array) -> _Hall:
    (k, d), starts = centers.shape, np.append(0, seats.cumsum())
    padded = np.zeros((d + 2, round_up(k, _WIDTH)))
    padded[:d, :k], padded[d], padded[d, :k] = centers.T, np.inf, np.where(seats, prices, np.inf)
    seated = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    return _Hall(padded[:d], padded[d], padded[d + 1], np.empty(k, np.int64), starts, *seated)


def auction(
    bidders: Bidders, copies: Array, centers: Array, quota: Quota, start: tuple[Array, float]
) -> tuple[Array, Array]:
    """New prices, and what each row would lose by its second cluster.

    The ``start`` has old prices, and about how far off they are. Each row is so many bidders.
    """
    (prices, epsilon), (least, seats), n = start, quota, int(copies.sum())
    bidders = Bidders(*(np.repeat(column, copies, axis=0) for column in bidders))
    spread = np.median(np.sum((centers - np.median(centers, axis=0)) ** 2, axis=1))
    epsilon = max(epsilon, _LEAST_START * spread * bidders.weights.mean())
    hall, firsts = _open_hall(centers, seats, prices), copies.cumsum() - copies
    listed = np.zeros((n + 1, _WIDTH), np.int32), np.zeros((n + 1, _WIDTH))
    lists = _Shortlists(*listed, np.full(n + 1, -np.inf), np.zeros(n + 1))
    prices, spare, last = hall.prices[: len(seats)], seats - least, np.inf
    while True:
        epsilon = min(_phase(hall, bidders, lists, spare, epsilon), last / 2)
        found, losses = prices[seats > 0], lists.losses[firsts]
        losses = np.minimum(losses, np.finfo(float).max / 4)  # there may be no second cluster
        finest = _FINEST * np.quantile(losses, _QUANTILE)
        if epsilon <= max(finest, _RESOLUTION * np.abs(found).max()):
            break
        last, epsilon = epsilon, epsilon / _STEP
    # A cluster with room to spare has no price.
    is_open = (hall.spare > 0) & (seats > 0)
    level = prices[is_open].min() if is_open.any() else np.median(found)
    vacant = is_open & (hall.spare < spare)
    return np.where(vacant, 0, np.minimum(prices, found.max()) - level), losses
