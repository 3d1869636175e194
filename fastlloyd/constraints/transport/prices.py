"""The search for optimal prices, among a few pairs at a time (column generation).

A *pool* starts with the pairs that are nearly cheapest for their rows. A *round* solves the flow
among those, with the prices kept in a box, and then *checks* the new prices: it solves the flow
among the pairs that are now the very cheapest. If the sizes suit that, the labels are optimal among
all pairs. Otherwise rows that found a cheaper centre add pairs to the pool, or the box grows. So
the rounds come to an end.

Prices carry over to the next centres. None of this changes anything but the time taken.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import D1, Array
from ...protocols import Distances
from ..flow.hubs import CLUSTERS_FILLED, balance_by_hubs
from ..flow.network import (
    Market,
    Members,
    Network,
    Pairs,
    Quota,
    Supplies,
    build_network,
    follow_flow,
    loads_of,
)
from ..flow.paths import Box, TooSlow, misplaced
from .costs import Costs
from .priced_screen import ALL, FEW, MOST_PAIRS
from .quanta import DEAREST, MARGIN, WALL, in_quanta
from .sifting import Sieve, Sifted, Wanted

#: A pool starts with at most so many pairs for each row of the data, or this many in all.
_PAIRS_EACH, _LEAST_PAIRS = 1.6, 1 << 16
#: A row has at most so many of them, and the first of these numbers unless there is room for more.
_FEW, _MOST_EACH = 3, 8
#: The share of its room that a row's pairs may take, at the least.
LEAST_SHARE = 0.15
#: So many copies of a row may fill several clusters, and have all the pairs that are in reach.
_MANY_COPIES = 16
#: The first box's radius is this many reaches. It grows by this factor whenever it is met.
_BOX, _GROWTH = 16, 4
#: The next reach is this share of the last, but between these multiples of what was of use.
_SHRINK, _SPARE, _MOST_SPARE = 0.6, 1.5, 3
#: In quanta: how far a check lets a price move. The margin has room for it on both sides.
_TRIFLE = 1
#: A search with limited patience gives up after so many rounds that leave much misplaced.
_MOST_FAILURES = 3
#: A pool with this many pairs for each row takes less time than a check.
_TINY = 1 / 4
#: Up to this many rows for each cluster are only a little.
_LITTLE = 0.25

#: The first reach, as a share of a typical cost.
FIRST_REACH = 1 / 16


class Task(NamedTuple):
    centers: Array
    supplies: Array  #: for each row, the amount of all its copies; or 0 if it is a later copy
    copies: Array  #: how many rows that is
    quota: Quota
    patience: float = math.inf  #: how many arcs a round may look at
    share: float = 0.99  #: as in ``Wanted``
    rough: bool = False  #: whether a little may stay misplaced


class Flow(NamedTuple):
    labels: Array  #: for each first copy, a centre that it flows to
    network: Network
    members: Members
    market: Market
    before: int  #: how much was misplaced at the start
    misplaced: int  #: and at the end
    used: int  #: the greatest excess, at the start, of a pair that has flow
    gain: int  #: the most that one price has fallen against another


class TooFine(Exception):
    """The least total is beyond ``TOTAL`` quanta."""


def _joined(k: int, *pools: Pairs[D1]) -> Pairs[D1]:
    """Each pair once, for the rows that have several."""
    rows, centers, costs = map(np.concatenate, zip(*pools, strict=True))
    kept = np.unique(rows.astype(np.int64) * k + centers, return_index=True)[1]
    same = np.diff(rows[kept], prepend=-1, append=-1) == 0
    kept = kept[same[1:] | same[:-1]]
    return Pairs(rows[kept], centers[kept], costs[kept])


class Prices:
    """In whole quanta of 2**exponent."""

    def __init__(self, sieve: Sieve, costs: Costs, exponent: int) -> None:
        self._sieve, self._costs, self.exponent, self.spent = sieve, costs, exponent, Distances()
        self.set(np.zeros(0), 0.0)
        #: Whether the last pool was tiny, and one round nearly enough. The next may well be too.
        self.settled = False

    @property
    def quantum(self) -> float:
        return math.ldexp(1.0, self.exponent)

    @property
    def values(self) -> Array:
        """In the units of the costs, as ``reach`` is."""
        return self._prices * self.quantum

    @property
    def reach(self) -> float:
        return self._reach * self.quantum

    def set(self, prices: Array, reach: float) -> None:
        self._prices = in_quanta(prices, self.exponent)
        self._reach = max(int(in_quanta(np.array(reach), self.exponent)), 1)

    def change_quantum(self, exponent: int) -> None:
        prices, reach, self.exponent = self.values, self.reach, exponent
        self.set(prices, reach)

    def _walls(self, task: Task) -> Box:
        """Also brings the prices within them. A limit that cannot bind needs none on its side."""
        (least, most), total = task.quota, int(task.supplies.sum())
        if np.array_equal(least, most):  # only differences count, and they might all drift off
            self._prices -= np.sort(self._prices)[len(least) // 2]
        walls = Box(np.where(least > 0, -WALL, 0), np.where(most < total, WALL, 0))
        self._prices = self._prices.clip(*walls)
        return walls

    def _sift(
        self, task: Task, reach: int, few: int = MOST_PAIRS, among: Array | bool = True
    ) -> Sifted:
        k, quantum = len(task.centers), self.quantum
        wants = np.where(task.copies < _MANY_COPIES, np.int8(FEW), np.int8(ALL))
        wants *= among & (task.supplies > 0)
        wanted = Wanted(
            (reach + MARGIN) * quantum, few if reach else k, task.share, MARGIN * quantum, wants
        )
        sifted = self._sieve.sift(task.centers, self.values, wanted)
        self.spent += sifted.spent
        return sifted

    def _flow(self, task: Task, pool: Sifted, favourites: Array, walls: Box, radius: int) -> Flow:
        if pool.pairs.costs.max(initial=0.0) >= DEAREST * self.quantum:
            raise TooFine
        start, labels = self._prices, pool.labels.copy()
        market = Market(start.copy(), loads_of(labels, task.supplies, len(start)), *task.quota)
        supplies = Supplies(task.supplies, labels, favourites)
        network, members = build_network(pool.pairs, self.exponent, supplies, market)
        before = misplaced(market)
        box = Box(np.maximum(start - radius, walls.low), np.minimum(start + radius, walls.high))
        balance_by_hubs(network, market, box, task.patience)
        self._prices, used = market.prices, follow_flow(network, members, start, labels)
        gain = int(np.ptp(market.prices - start))
        return Flow(labels, network, members, market, before, misplaced(market), used, gain)

    def _check(self, task: Task, favourites: Array, walls: Box) -> Flow:
        start = self._prices
        flow = self._flow(task, self._sift(task, 0), favourites, walls, _TRIFLE)
        if flow.misplaced and np.array_equal(self._prices, start):
            raise TooFine  # only the outer walls can hold them all still
        return flow

    def _most_wronged(self, task: Task, old: Array, new: Array) -> Array:
        """Marks the rows that gain most by their new labels: for each, two clusters' worth."""
        rows, k = np.flatnonzero((task.supplies > 0) & (old != new)), len(task.centers)
        before, after = (
            self._costs.of(rows, task.centers, own[rows]) + self.values[own[rows]]
            for own in (old, new)
        )
        rows = rows[np.lexsort((after - before, new[rows]))]
        ranks = np.arange(len(rows)) - np.searchsorted(new[rows], new[rows])
        marked = np.zeros(len(old), np.bool_)
        marked[rows[ranks <= 2 * np.count_nonzero(task.supplies) // k]] = True
        return marked

    def _enlarged(self, task: Task, pool: Sifted, among: Array, few: int) -> Sifted:
        """With the pairs that some rows want now."""
        more, rows = self._sift(task, self._reach, few, among), np.flatnonzero(among)
        lone = (
            Pairs(rows.astype(np.int32), own, self._costs.of(rows, task.centers, own))
            for own in (pool.labels[rows], more.labels[rows])
        )
        return pool._replace(pairs=_joined(len(task.centers), pool.pairs, more.pairs, *lone))

    def _first_pool(self, task: Task, few: int, pairs: int) -> Sifted:
        while len((pool := self._sift(task, self._reach, few)).pairs.rows) > pairs:
            if task.share <= LEAST_SHARE:
                break
            task = task._replace(share=task.share * (pairs / len(pool.pairs.rows)) ** 2 * 0.9)
            del pool
        return pool

    def misplacement(self, task: Task) -> int:
        """Roughly how much is, at the present prices. Crowds of copies fill whatever is lacking."""
        self._walls(task)
        k, labels = len(task.centers), self._sift(task, 0, among=False).labels
        crowds = task.supplies * (task.supplies > CLUSTERS_FILLED * (task.supplies.sum() // k))
        sizes = loads_of(labels, task.supplies - crowds, k)
        return max(misplaced(Market(self._prices, sizes, *task.quota)) - int(crowds.sum()), 0)

    def solve(self, task: Task) -> Flow:
        """Raises ``TooSlow`` if the task's patience runs out."""
        walls, active = self._walls(task), task.supplies > 0
        little = int(_LITTLE * len(task.centers)) * int(task.supplies.sum() // task.copies.sum())
        enough, failures, used = little * task.rough, 0, 0
        pairs = int(max(_PAIRS_EACH * len(active), _LEAST_PAIRS))
        few = min(max(2 * pairs // int(active.sum()), _FEW), _MOST_EACH)
        pool, radius = self._first_pool(task, few, pairs), min(_BOX * self._reach, WALL)
        favourites, tiny = pool.labels, len(pool.pairs.rows) < _TINY * len(active)
        covered = min((self._reach + MARGIN) * self.quantum, pool.room) / self.quantum - MARGIN
        while failures < _MOST_FAILURES or task.patience == math.inf:
            start, flow = self._prices, self._flow(task, pool, favourites, walls, radius)
            favourites, before, walled = flow.labels, flow.before, flow.misplaced > enough
            # A tiny pool can afford to be wide enough to spare the check.
            used = max(used, flow.used, flow.gain * (tiny and not walled))
            if walled or flow.gain > covered:  # or no pair outside the pool can be a cheapest one
                del flow
                flow = self._check(task, favourites, walls)
            if flow.misplaced <= enough:
                slack = min(_SHRINK * self._reach, _MOST_SPARE * used or math.inf)
                self._reach = min(int(max(_SPARE * used, slack, 1)), WALL)
                self.settled = tiny and not (failures or task.rough)
                return flow
            size, wronged = len(pool.pairs.rows), self._most_wronged(task, favourites, flow.labels)
            pool = self._enlarged(task, pool, wronged | (task.copies > 1), few)
            if walled and radius < 2 * WALL:
                radius = min(_GROWTH * radius, 2 * WALL)
            elif len(pool.pairs.rows) == size:  # what the pool lacks are ties
                self._reach, few = min(2 * self._reach, WALL), min(2 * few, len(start))
                pool = self._enlarged(task, pool, active, few)
            self._prices = start if flow.misplaced > before else self._prices
            failures, covered = failures + (flow.misplaced > little), -1
        raise TooSlow
