"""Mending limits by weight that rounding broke: two clusters give each other a row, or one does."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from .flow.network import Quota, loads_of

#: How many partners a cluster asks, nearest first, and how many of their cheapest rows both offer.
#: Each search is made only if the one before found no exchange.
SEARCHES = (4, 32), (32, 256), (None, 1024)


def misfits(loads: Array, quota: Quota) -> Array:
    """By how much each load lies outside its limits."""
    return np.maximum(np.maximum(loads - quota.most, quota.least - loads), 0)


class _Offer(NamedTuple):
    """Rows that might leave a cluster for another. The last stands for none."""

    rows: Array
    amounts: Array
    costs: Array  #: what each would add to the inertia, in units of weight


class _Exchange(NamedTuple):
    """The least is the best."""

    rate: float  #: the cost of each unit of misfit that it mends
    change: int  #: in the misfits
    partner: int
    ours: int
    theirs: int


class _Mender:
    def __init__(
        self, source: InMemory, centers: Array, amounts: Array, quota: Quota, labels: Array
    ) -> None:
        self._source, self._centers, self._amounts, self._quota = source, centers, amounts, quota
        self._labels, self.loads = labels, loads_of(labels, amounts, len(centers))

    def _offer(self, giver: int, taker: int, count: int) -> _Offer:
        rows, added = np.flatnonzero((self._labels == giver) & (self._amounts > 0)), np.empty(0)
        if len(rows):
            table = self._source.subset(rows, weighted=False).table(self._centers[[giver, taker]])
            order = np.argsort(added := table[:, 1] - table[:, 0], kind="stable")[:count]
            rows, added = rows[order], added[order]
        amounts = self._amounts[rows]
        return _Offer(np.append(rows, -1), np.append(amounts, 0), np.append(added * amounts, 0))

    def _best_with(self, c: int, partner: int, count: int) -> _Exchange:
        ours, theirs = self._offer(c, partner, count), self._offer(partner, c, count)
        sent = ours.amounts[:, None] - theirs.amounts
        mended = np.zeros_like(sent)
        for cluster, change in (c, -sent), (partner, sent):
            load, own = self.loads[cluster], Quota(*(limits[cluster] for limits in self._quota))
            mended += misfits(load, own) - misfits(load + change, own)
        costs = np.maximum(ours.costs[:, None] + theirs.costs, 0)
        rates = np.divide(costs, mended, out=np.full(costs.shape, np.inf), where=mended > 0)
        best = np.where(rates == rates.min(), mended, 0).argmax()
        i, j = np.unravel_index(best, rates.shape)
        return _Exchange(rates.min(), -mended[i, j], partner, ours.rows[i], theirs.rows[j])

    def exchange(self, c: int) -> bool:
        """Make the best that lessens the misfits, if there is one."""
        loads, (least, most) = self.loads, self._quota
        team, centers = self._source.team, self._centers
        apart = own_distances(team, view_rows(centers), centers[c, None], None)
        partners = np.argsort(apart, kind="stable")
        can_help = loads < most if loads[c] > most[c] else loads > least
        partners = partners[can_help[partners]].tolist()
        for asked, count in SEARCHES if partners else ():
            rate, _, partner, ours, theirs = min(
                self._best_with(c, other, count) for other in partners[:asked]
            )
            if rate < np.inf:
                for row, giver, taker in (ours, c, partner), (theirs, partner, c):
                    if row >= 0:
                        self._labels[row] = taker
                        loads[giver] -= self._amounts[row]
                        loads[taker] += self._amounts[row]
                return True
        return False


def mend(source: InMemory, centers: Array, amounts: Array, quota: Quota, labels: Array) -> Array:
    """Change the labels in place, while that helps the worst cluster. Returns the loads."""
    mender = _Mender(source, centers, amounts, quota, labels)
    while (wrong := misfits(mender.loads, quota)).any() and mender.exchange(int(wrong.argmax())):
        pass
    return mender.loads
