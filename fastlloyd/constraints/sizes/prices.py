"""The search for optimal prices, by the boxstep method (Marsten, Hogan and Blankenship 1975).

While every price stays within a box, only the pairs that are nearly cheapest for their rows can
matter. So a round sifts those out, and solves the flow among them. If the sizes then suit the
prices, the labels are optimal among all pairs. Otherwise the next round's box is around the new
prices. A round that changes a price raises the dual objective, so the rounds come to an end.

Prices and the box's radius carry over to the next centres. Where prices have far to go, the same
search on a sample takes them most of the way. None of that changes anything but the time taken.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...kernels.runtime.threads import Team
from ...protocols import Distances
from ..flow.network import Market, build_network
from ..flow.paths import Box, balance, misplaced
from ..flow.ties import write_labels
from .limits import SizeLimits
from .quanta import (
    DEAREST,
    MARGIN,
    QUANTUM_BITS,
    TOTAL,
    WALL,
    exponent_for,
    in_quanta,
    total_in_quanta,
)
from .sifting import Sieve, Sifted

#: Covers the rounding of a sum of 2**31 costs, and the quantum that each of them may lose.
_TOTAL_SLACK = 2.0**-16
#: The first box's radius, as a share of a typical cost.
_FIRST_RADIUS = 1 / 32
#: After a mean squared shift of this share of a typical cost, the old prices are worse than none.
_FAR_SHIFT = 1 / 4
#: With this many edges for each row, a box grows only in a stall, or once in so many rounds.
_MANY_EDGES, _PATIENCE = 8, 4
#: A box grows by this factor if its last growth brought no edge, and did no good.
_LEAP = 16
#: With fewer edges than this for each row, a box stays wide for the next centres.
_FEW_EDGES = 1 / 4
#: The sample is asked if an edge for each row leaves this share of the rows misplaced.
_FAR_OFF = 0.03


class Problem(NamedTuple):
    team: Team
    n: int
    limits: SizeLimits
    sieve: Sieve
    #: Each row's weight x distance, for some centres and labels.
    costs: Callable[[Array, Array], Array]
    typical_cost: float
    mean_weight: float
    weight_exponent: int  #: the weights are the user's times 2 to this power
    sample: Callable[[], "Assigner"] | None  #: for some of the rows, with limits in proportion


class _Round(NamedTuple):
    sifted: Sifted  #: with the optimal labels, if no row is misplaced
    misplaced: int
    edges: int


class Assigner:
    """Labels the rows optimally, for one set of centres after another."""

    def __init__(self, problem: Problem, centers: Array) -> None:
        self._problem, self._centers, self._spent = problem, centers.copy(), Distances()
        self._least, self._most = problem.limits.least, min(problem.limits.most or TOTAL, problem.n)
        # A limit that cannot bind needs no prices on its side of zero.
        self._floor = -WALL if self._least else 0
        self._ceiling = WALL if self._most < problem.n else 0
        self._exponent = self._exponent_for(problem.typical_cost * problem.n)
        self._forget_prices()

    def _exponent_for(self, total: float) -> int:
        return exponent_for(total, self._problem.weight_exponent)

    @property
    def _quantum(self) -> float:
        return math.ldexp(1.0, self._exponent)

    @property
    def prices(self) -> Array:
        """In the units of the costs."""
        return self._prices * self._quantum

    def _set_prices(self, prices: Array, radius: float) -> None:
        self._prices = np.clip(in_quanta(prices, self._exponent), self._floor, self._ceiling)
        self._radius = max(int(in_quanta(np.array(radius), self._exponent)), 1)

    def _forget_prices(self) -> None:
        self._set_prices(np.zeros(len(self._centers)), _FIRST_RADIUS * self._problem.typical_cost)

    def _round(self, centers: Array) -> _Round | None:
        """The best prices in a box. None if they show that the least total is beyond ``TOTAL``."""
        before = self._prices.copy()
        low = np.maximum(before - self._radius, self._floor)
        high = np.minimum(before + self._radius, self._ceiling)
        # In the box, a pair gains on another by its own price's fall and the other's rise.
        reaches = before - low + ((high - before).max() + MARGIN)
        sifted = self._problem.sieve.sift(centers, self.prices, reaches * self._quantum)
        self._spent += sifted.spent
        if sifted.pairs.costs.max(initial=0.0) >= DEAREST * self._quantum:
            return None
        sizes = np.bincount(sifted.labels, minlength=len(centers))
        market = Market(self._prices, sizes, self._least, self._most)
        network, members = build_network(sifted.pairs, self._exponent, sifted.labels, market)
        balance(network, market, Box(low, high))
        if not (left := misplaced(market)):
            write_labels(network, members, market, sifted.labels)
        elif np.array_equal(self._prices, before):  # only the outer walls can hold them all still
            return None
        return _Round(sifted, left, len(network.centers))

    def _narrow_box(self, edges_each: float, moved: int) -> None:
        """For the next centres. Where edges are few, a second round costs more than a wide box."""
        if edges_each < _FEW_EDGES:
            wanted = max(2 * moved, self._radius * 7 // 8)
        else:
            wanted = max(moved if edges_each < _MANY_EDGES else 0, self._radius // 2)
        self._radius = min(max(wanted, 1), self._radius)

    def _widen_box(self, done: _Round, last: _Round | None, rounds: int) -> None:
        """After some rounds that have all left rows misplaced."""
        stalled = last is not None and done.misplaced >= last.misplaced
        if last and stalled and done.edges == last.edges:
            self._radius = min(_LEAP * self._radius, WALL)
        elif stalled or done.edges < _MANY_EDGES * self._problem.n or rounds % _PATIENCE == 0:
            self._radius = min(2 * self._radius, WALL)

    def _solve(self, centers: Array) -> Sifted | None:
        """Optimal labels in the present quantum, or None if that is too fine."""
        n, sample, start = self._problem.n, self._problem.sample, self._prices.copy()
        last, rounds = None, 0
        while (done := self._round(centers)) and done.misplaced:
            rounds += 1
            if sample and done.edges > n and done.misplaced > _FAR_OFF * n:
                self._spent += sample().label(centers)[1]
                self._set_prices(sample().prices, self._radius * self._quantum / 2)
                sample = last = None
            else:
                self._widen_box(done, last, rounds)
                last = done
        if done is None:
            return None
        self._narrow_box(done.edges / n, int(np.abs(self._prices - start).max()))
        return done.sifted

    def _next_exponent(self, centers: Array, sifted: Sifted | None) -> int:
        """The present one if it is right, and otherwise a guess on the side where that lies.

        A quantum 256 times finer makes the least total at least 256 times greater.
        """
        exponent = self._exponent
        if sifted is None:
            return exponent + QUANTUM_BITS
        low, high = sifted.low * (1 - _TOTAL_SLACK), sifted.high * (1 + _TOTAL_SLACK)
        if high < math.inf and self._exponent_for(low) == exponent == self._exponent_for(high):
            return exponent
        costs = self._problem.costs(centers, sifted.labels)
        self._spent += Distances(exact=len(costs))
        total = total_in_quanta(self._problem.team, costs, exponent)
        if total >= TOTAL:
            return exponent + QUANTUM_BITS
        if total >= TOTAL >> QUANTUM_BITS:
            return exponent
        return min(self._exponent_for(float(costs.sum())), exponent - QUANTUM_BITS)

    def label(self, centers: Array) -> tuple[Array, Distances]:
        shift = float(np.square(centers - self._centers).sum()) / len(centers)
        if shift * self._problem.mean_weight > _FAR_SHIFT * self._problem.typical_cost:
            self._forget_prices()
        self._centers[:] = centers
        finest = self._exponent_for(0.0)  # every quantum below this is known to be too fine
        while True:
            sifted = self._solve(centers)
            exponent = max(self._next_exponent(centers, sifted), finest)
            if sifted and exponent == self._exponent:
                spent, self._spent = self._spent, Distances()
                return sifted.labels, spent
            if exponent > self._exponent:
                finest = exponent
            prices, radius = self.prices, self._radius * self._quantum
            self._exponent = exponent
            self._set_prices(prices, radius)
