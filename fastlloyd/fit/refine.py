"""``refine=True``: breathing k-means (Fritzke 2020), with merges in place of removals.

A round splits the clusters with the most error, runs Lloyd, merges as many pairs as cost least
to merge (Ward's criterion), and runs Lloyd again. It is kept if it lowers the exact inertia. All
rounds share one partition with room for the extra centres, so its bounds and sums carry over.

With few clusters, optima differ less in where the centres crowd, which breathing mends, than in how
the whole is cut up. So a small problem first tries fresh starts, and breathes from the best.

One column needs no search, as its optimum can be worked out. Many clusters of wide, dense rows take
the swaps of ``hierarchical/cooling.py`` instead.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends.dense import DenseSource
from ..data.problems import stacked
from ..data.weights import Weights
from ..kernels.exact.accumulator import exact_total, rounded_totals
from ..kmeans1d.solve import solve_lines
from ..loop.empty import Reserved
from ..loop.iterate import Rules, iterate
from ..protocols import Distances, Outlier, Partition, Source
from ..seeding.plusplus import default_trials, plus_plus
from ..seeding.uniform import draw_distinct
from ..thresholds.answer import (
    FRESH_CLUSTERS,
    FRESH_PAIRS,
    LONGEST_LINE,
    SWAP_CLUSTERS,
    SWAP_COLUMNS,
)

#: A round that gains less than this share of the inertia counts as a failure.
WORTHWHILE = Fraction(1, 10_000)
SPLIT_RULES = Rules(max_iter=8, tol=1e-5, score=False)
MERGE_RULES = Rules(max_iter=16, tol=1e-5, score=False)
FRESH_RULES = Rules(max_iter=300, tol=1e-5, score=False)
_NEIGHBOURS = 4


def suits_swaps(source: Source, k: int) -> bool:
    return k >= SWAP_CLUSTERS and source.d >= SWAP_COLUMNS


def is_line(source: Source) -> bool:
    return source.d == 1 and not source.spherical and source.n <= LONGEST_LINE


def best_on_line(source: Source, k: int) -> Array:
    """The centres of :func:`~fastlloyd.kmeans_1d`."""
    rows = np.arange(source.n)
    weights = source.weights_of(rows) if source.weighted else None
    line = stacked(source.take(rows).astype(source.dtype)[None], weights)
    return solve_lines(line, k, source.team).centers.reshape(k, 1)


def fresh_starts(n: int, k: int) -> int:
    """How many more k-means++ starts to try."""
    return 9 if k <= FRESH_CLUSTERS and n * k <= FRESH_PAIRS else 0


def first_depth(k: int) -> int:
    """How many clusters the first rounds split."""
    return min(k, max(5, k // 10))


def patience(k: int) -> int:
    """Failures allowed at each depth. With few clusters, rounds are cheap and depths are few."""
    return max(1, min(6, 150 // k))


class _State(NamedTuple):
    centers: Array
    active: Array
    weights: Array
    errors: Array
    inertia: Fraction


class _Shared(Reserved):
    """The partition of all rounds. Spare centres are parked out of reach, and are not empty."""

    #: Where a run left the centres, until the next update.
    means: Array | None = None

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        # An update takes a centre whose rows have not changed to be their mean already, which is
        # not so once a round has moved it by hand.
        if self.means is not None:
            np.copyto(centers, self.means, where=(self.inner.weights() > 0)[:, None])
            self.means = None
        return self.inner.update(centers, taken)


class Breathing:
    def __init__(self, source: Source, centers: Array, random: np.random.RandomState) -> None:
        self._source, self._random, self._k = source, random, len(centers)
        # A row and a mean are within 2 sqrt(d) magnitude of each other, and so farther from this.
        self._parked = np.zeros(source.d)
        self._parked[0] = 8 * np.sqrt(source.d) * max(source.magnitude, np.abs(centers).max())
        self.centers = np.vstack((centers, *[self._parked] * first_depth(self._k)))
        self._active = np.arange(len(self.centers)) < self._k
        self._shared: list[_Shared] = []  # two with verify=True
        self.distances, self.passes = Distances(), 0

    def disguise(self, partition: Partition) -> Partition:
        self._shared.append(_Shared(partition, self._active))
        return self._shared[-1]

    def _split(self, state: _State, depth: int, shuffle: bool) -> None:
        """Go back to ``state``, and split. After a failure, chance has a say in which clusters."""
        self.centers[:], self._active[:], weights, errors, _ = state
        luck = self._random.random_sample(len(errors)) if shuffle else 1.0
        chosen = np.argsort(-errors * (luck + 0.1), kind="stable")[:depth]
        chosen = chosen[errors[chosen] > 0]
        spare = np.flatnonzero(~self._active)[: len(chosen)]
        size = np.sqrt(errors[chosen] / weights[chosen] / self._source.d)[:, None]
        offsets = (self._random.random_sample((len(chosen), self._source.d)) - 0.5) * size * 0.25
        self.centers[spare] = self.centers[chosen] + offsets
        self.centers[chosen] -= offsets
        self._active[spare] = True

    def _merge(self, weights: Array) -> None:
        """Merge the cheapest pairs, each centre once, until k centres are left."""
        weights = weights / weights.max()
        while (extra := np.count_nonzero(self._active) - self._k) > 0:
            names = np.flatnonzero(self._active)
            points = DenseSource(self._source.team, self.centers[names], Weights(), False)
            places, distances = points.nearest(points.X, min(_NEIGHBOURS + 1, len(names)))
            self.distances += Distances(center=len(names) ** 2)
            first, second = np.repeat(names, places.shape[1]), names[places.ravel()]
            joint = np.maximum(weights[first] + weights[second], 1e-300)
            costs, used = weights[first] / joint * weights[second] * distances.ravel(), set[int]()
            for pair in np.argsort(costs, kind="stable"):
                a, b = first[pair], second[pair]
                if a != b and not used & {a, b} and len(used) < 2 * extra:
                    used |= {a, b}
                    self.centers[a] += (self.centers[b] - self.centers[a]) * (
                        weights[b] / joint[pair]
                    )
                    self.centers[b], self._active[b], weights[a] = self._parked, False, joint[pair]
                elif len(used) == 2 * extra:
                    break

    def _iterate(self, partition: Partition, rules: Rules) -> None:
        outcome = iterate(self._source, partition, self.centers, rules)
        for shared in self._shared:
            shared.means = self.centers.copy()
        self.distances += outcome.distances
        self.passes += outcome.passes

    def _restart(self, partition: Partition) -> None:
        """Seed as a further restart would, and iterate."""
        source, k = self._source, self._k
        first = int(draw_distinct(source, 1, self._random)[0])
        tickets = self._random.random_sample((k - 1, default_trials(k)))
        rows, spent = plus_plus(source, first, tickets)
        self.distances += spent
        self.centers[:k], self.centers[k:] = source.take(rows).astype(source.dtype), self._parked
        self._iterate(partition, FRESH_RULES)

    def _better(self, best: _State, partition: Partition) -> _State:
        digits = partition.errors(self.centers, limit=best.inertia)
        if digits is not None and exact_total(digits) < best.inertia:
            return self._snapshot(partition, digits)
        return best

    def search(self, partition: Partition, advance: Callable[[], object]) -> Array:
        """The best centres found."""
        partition.assign(self.centers)
        digits, depth, failures = partition.errors(self.centers, None), first_depth(self._k), 0
        assert digits is not None
        best = self._snapshot(partition, digits)
        for _ in range(fresh_starts(self._source.n, self._k)):
            self._restart(partition)
            best = self._better(best, partition)
            advance()
        while depth > 0 and best.inertia > 0:
            self._split(best, depth, shuffle=failures > 0)
            self._iterate(partition, SPLIT_RULES)
            self._merge(partition.weights() * self._active)
            self._iterate(partition, MERGE_RULES)
            before, best = best.inertia, self._better(best, partition)
            if best.inertia > before * (1 - WORTHWHILE):
                failures += 1
                if failures % patience(self._k) == 0:
                    depth = depth * 3 // 4
            advance()
        return best.centers[best.active]

    def _snapshot(self, partition: Partition, digits: Array) -> _State:
        centers, active = self.centers.copy(), self._active.copy()
        return _State(
            centers, active, partition.weights().copy(), rounded_totals(digits), exact_total(digits)
        )
