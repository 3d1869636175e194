"""Bringing prices near their goal, coarse to fine, so that the exact flow only has to finish.

The prices of the last centres are tried on ever larger samples of the rows. Where that takes longer
than an auction would, there is one, on the smallest sample. All this changes only speed.
"""

import math
from contextlib import suppress

import numpy as np

from ...arrays import Array
from ..flow.network import Quota, loads_of
from ..flow.paths import TooSlow
from .auction import Bidders, auction
from .costs import Costs
from .prices import FIRST_REACH, LEAST_SHARE, Flow, Prices, Task, TooFine

#: Each sample has this many times the rows of the last, and the first this many for each cluster.
_GROWTH, _BIDDERS_EACH = 4, 4
#: There is no auction for centres with more values than this.
_AUCTION_VALUES = 1 << 16
#: An auction takes as long as the flow does for (d + this) / 2 arcs, for each bidder and centre.
_BID_COLUMNS = 8
#: It comes at once if the last centres needed one, and this share of the amount is misplaced.
_FAR = 0.1
#: There a cluster has at most this many times the mean seats, unless more rows are nearest to it.
_MOST_SEATS = 3
#: After it, the reach takes in the second cluster of this share of the bidders.
_REACHED = 0.99
#: The less is misplaced, the smaller the share of its room that a row's pairs may take.
_SHARE_SLOPE = 50
#: Prices follow the centres if this many times as much is misplaced as chance would leave. They
#: go by so many rows for each cluster.
_WORTH_FOLLOWING, _ROWS_ASKED = 1, 64


def _share_out(amounts: Array, unit: int) -> Array:
    """In whole units. Every run of them has its own share, to within one."""
    return np.diff(amounts.cumsum() // unit, prepend=0)


class Approach:
    """``order`` has the first copies, with neighbours together."""

    def __init__(self, costs: Costs, prices: Prices, order: Array) -> None:
        self._costs, self._prices, self._order = costs, prices, order
        self._last: tuple[Array, Array] | None = None  # centres, and some rows' labels
        self._auctioned = False

    def _sample(self, task: Task, unit: int) -> Task:
        """Rows by their amounts, evenly along the order, with limits in proportion."""
        supplies, (least, most) = np.zeros_like(task.supplies), task.quota
        supplies[self._order] = _share_out(task.supplies[self._order], unit)
        lower = _share_out(least, unit)
        upper = np.diff(np.ceil((most / unit).cumsum()), prepend=0).astype(np.int64)
        quota = Quota(lower, np.maximum(upper, lower)).tightened(int(supplies.sum()))
        return task._replace(supplies=supplies, copies=supplies, quota=quota, rough=True)

    def _hold_auction(self, task: Task) -> None:
        costs, prices, (least, most) = self._costs, self._prices, task.quota
        rows, k = np.flatnonzero(task.supplies), len(task.centers)
        copies, sample = task.supplies[rows], costs.source.subset(rows, weighted=False)
        nearest = loads_of(sample.label(task.centers), copies, k)
        seats = np.clip(np.maximum(nearest, _MOST_SEATS * copies.sum() // k), least, most)
        seats = seats if seats.sum() >= copies.sum() else most
        weights = costs.weights[rows] if len(costs.weights) else np.ones(len(rows))
        bidders = Bidders(costs.source.take(rows), weights)
        start = prices.values, prices.reach * FIRST_REACH
        found, losses = auction(bidders, copies, task.centers, Quota(least, seats), start)
        found = np.where(seats < most, np.minimum(found, 0), found)
        if not costs.divisible:  # the least total is no less than any price
            prices.change_quantum(max(prices.exponent, costs.exponent_for(np.abs(found).max())))
        prices.set(found, float(np.quantile(losses, _REACHED)))

    def _rows_asked(self, task: Task) -> Array:
        return self._order[:: max(len(self._order) // (_ROWS_ASKED * len(task.centers)), 1)]

    def _follow_centers(self, task: Task) -> int:
        """Let each price make up for the median change in its rows' costs, if that helps.

        Returns how much is then misplaced.
        """
        prices, costs = self._prices, self._costs
        before, old = prices.misplacement(task), prices.values
        noise = math.sqrt(len(old) / task.copies.sum()) * task.supplies.sum()
        if not self._last or before < _WORTH_FOLLOWING * noise:
            return before
        (centers, labels), rows = self._last, self._rows_asked(task)
        changes = costs.of(rows, task.centers, labels) - costs.of(rows, centers, labels)
        counts = np.bincount(labels, minlength=len(centers))
        medians = changes[np.lexsort((changes, labels))[counts.cumsum() - counts // 2 - 1]]
        prices.set(np.where((old != 0) & (counts > 0), old - medians, old), prices.reach)
        if (after := prices.misplacement(task)) >= before:
            prices.set(old, prices.reach)
        return min(before, after)

    def _descend(self, task: Task, units: list[int]) -> Flow:
        for unit in reversed(units):
            with suppress(TooFine):  # a sample's limits may cost more than the real ones
                self._prices.solve(self._sample(task, unit))
        flow = self._prices.solve(task)
        self._last = task.centers.copy(), flow.labels[self._rows_asked(task)]
        return flow

    def solve(self, task: Task) -> Flow:
        (k, d), total, rows = task.centers.shape, int(task.supplies.sum()), int(task.copies.sum())
        strides = [1]
        while rows >= strides[-1] * _GROWTH * _BIDDERS_EACH * k:
            strides.append(strides[-1] * _GROWTH)
        units = [math.ceil(stride * total / rows) for stride in strides]
        off, settled, self._prices.settled = 0.0, self._prices.settled, False
        if not settled:
            off = self._follow_centers(task) / total
            task = task._replace(share=min(task.share, LEAST_SHARE + _SHARE_SLOPE * off))
        # A sample is of use if its own noise is less than that.
        useful = units[1 : sum(off > math.sqrt(stride * k / rows) / 2 for stride in strides)]
        if not self._costs.source.dense or k * d > _AUCTION_VALUES:
            return self._descend(task, useful)
        if not (self._auctioned and off > _FAR):
            patience, self._auctioned = rows // strides[-1] * k * (d + _BID_COLUMNS) / 2, False
            with suppress(TooSlow):
                return self._descend(task._replace(patience=patience), useful)
        self._hold_auction(self._sample(task, units[-1]))
        self._auctioned = True
        return self._descend(task, units[1:-1])
