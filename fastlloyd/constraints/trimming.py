"""Which rows trimmed k-means leaves out (Cuesta-Albertos, Gordaliza and Matrán 1997)."""

from bisect import bisect_right
from fractions import Fraction

import numpy as np

from ..arrays import Array
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.duplicates import Copies
from ..kernels.exact.rows import ABSENT
from ..kernels.runtime.threads import Team


def _at_least_as_far(distances: Array, count: int) -> Array:
    """The ``count`` farthest rows that have a distance, and any that tie with the last of them."""
    if not count:
        return np.empty(0, np.int64)
    cut = max(len(distances) - count, 0)
    least = np.partition(distances, cut)[cut]
    return np.flatnonzero(distances >= least if least else distances)


def _farthest(distances: Array, count: int) -> Array:
    """Up to ``count`` rows with a distance. Rows that tie are in order, and the lowest taken."""
    rows = _at_least_as_far(distances, count)
    if len(rows) <= count:
        return rows
    tied = (own := distances[rows]) == own.min()
    return np.concatenate((rows[~tied], rows[tied]))[:count]


def first_copies(copies: Copies, distinct: Array, counts: Array) -> Array:
    """So many of the first copies of each of some distinct rows."""
    places = np.repeat(copies.starts[distinct] + counts - counts.cumsum(), counts)
    return copies.members[places + np.arange(len(places))]


class Trimmer:
    """Takes the farthest rows, for as long as their weight stays within a share of the whole."""

    def __init__(self, team: Team, n: int, weights: Array, share: float) -> None:
        self._team, self._weights = team, weights
        written = Fraction(repr(share))  # 0.29 of 100 rows is 29, though the float is a little less
        self._count = int(written * n)
        self._allowance = written * (self._weight(weights) if len(weights) else n)

    def _weight(self, weights: Array) -> Fraction:
        return exact_dot(self._team, ABSENT, weights)

    def choose(self, distances: Array) -> Array:
        if not len(self._weights):
            return _farthest(distances, self._count)
        count = 2 * self._count + 1
        while True:
            rows = _farthest(distances, count)
            if len(rows) < count or self._weight(self._weights[rows]) > self._allowance:
                break
            count *= 4
        rows = rows[np.argsort(-distances[rows], kind="stable")]  # ties are in order already
        weights, ends = self._weights[rows], range(1, len(rows) + 1)
        return rows[: bisect_right(ends, self._allowance, key=lambda m: self._weight(weights[:m]))]

    def count_copies(self, distances: Array, copies: Copies) -> Array:
        """For merged rows, which have no weights: how many of each one's copies it would choose."""
        sizes, rows = np.diff(copies.starts), _at_least_as_far(distances, self._count)
        if sizes.take(rows).sum() <= self._count:
            return sizes * (distances >= distances.take(rows).min(initial=np.inf))
        rows = rows[np.argsort(distances[rows])[::-1]]
        last = rows[np.searchsorted(sizes[rows].cumsum(), self._count)]
        counts = sizes * (distances > distances[last])
        tied, room = np.flatnonzero(distances == distances[last]), self._count - counts.sum()
        counts[tied] = np.minimum(sizes[tied], room)
        if counts[tied].sum() > room:
            lowest = np.sort(first_copies(copies, tied, counts[tied]))[:room]
            counts[tied] = np.bincount(copies.distinct_of[lowest], minlength=len(sizes))[tied]
        return counts
