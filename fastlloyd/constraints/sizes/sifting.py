"""Finding each row's cheapest centre, price included, and those that are nearly as cheap."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ...arrays import D1, Array, aligned, ceil_div, round_up
from ...data.dense import DenseData
from ...data.memory import check_room
from ...kernels.screening.coding import CodedCenters
from ...kernels.screening.panels import make_arena, make_panels, panel_count, panel_tasks
from ...kernels.screening.screen import FAR
from ...kernels.screening.search import panel_cycles
from ...protocols import Distances
from ...search.screening import fits, screen_for, take_tally
from ..flow.network import Pairs
from .priced_screen import FOUND, HIGH, LOW, Cohorts, Findings, Quote, sift

#: The share of the data's budget for the rows' codes. The gaps get what they leave.
_FOR_CODES = 0.6
#: A pair takes about this many bytes, here and in the network.
_PAIR_BYTES = 80
#: For pairs, in each worker. Pages that are never reached cost no memory.
_LEAST_ROOM = 1 << 17


class Sifted(NamedTuple):
    labels: Array  #: each row's cheapest centre
    pairs: Pairs[D1]  #: all within their centre's reach of that, for the rows that have several
    low: float  #: bounds on the total cost, but for rounding, whichever pairs the rows take
    high: float
    spent: Distances


class Sieve(Protocol):
    def sift(self, centers: Array, prices: Array, reaches: Array) -> Sifted: ...


def _check_room_for(pairs: int) -> None:
    check_room(_PAIR_BYTES * pairs, f"under size limits, {pairs:,} ties and near ties")


class TabledSieve:
    """By every distance, a block of rows at a time: for sparse rows, and as the reference."""

    def __init__(self, blocks: Callable[[Array], Iterator[Array]], weights: Array) -> None:
        self._blocks, self._weights = blocks, weights

    def sift(self, centers: Array, prices: Array, reaches: Array) -> Sifted:
        labels, found, first, count = [], [], 0, 0
        for costs in self._blocks(centers):
            if len(self._weights):
                costs = costs * self._weights[first : first + len(costs), None]
            priced = costs + prices
            labels.append(priced.argmin(axis=1).astype(np.int32))
            wanted = priced - priced.min(axis=1, keepdims=True) <= reaches
            wanted[wanted.sum(axis=1) == 1] = False
            rows, columns = np.nonzero(wanted)
            found.append(Pairs(np.int32(first) + rows.astype(np.int32), columns, costs[wanted]))
            first, count = first + len(costs), count + len(rows)
            _check_room_for(count)
        rows, columns, costs = map(np.concatenate, zip(*found, strict=True))
        pairs = Pairs(rows, columns.astype(np.int32), costs)
        spent = Distances(exact=first * len(centers))
        return Sifted(np.concatenate(labels), pairs, 0.0, np.inf, spent)


class ScreenedSieve:
    """By the screen. ``order`` puts neighbouring rows together, and is padded to whole panels."""

    def __init__(self, data: DenseData, centers: Array, order: Array) -> None:
        team, rows, k = data.team, data.original, len(centers)
        self._team, self._screen = team, (screen := screen_for(data, k, centers))
        self._panels = make_panels(team, rows, screen, order, fits(data, screen, _FOR_CODES))
        self._centers = CodedCenters(team, screen, k)
        self._arena = make_arena(team, screen, k, keep_scores=True)
        panels, width = panel_count(rows.n), round_up(k, 16)
        size = ceil_div(4 * width * panels, data.budget - self._panels.codes.nbytes)
        self._cohorts = Cohorts(
            size,
            aligned((ceil_div(panels, size), width), np.float32, zero=True),
            data.weights.largest / screen.gain**2,
            np.zeros(len(order), np.int32),
            np.zeros(len(order)),
            rows.weights[order] if len(rows.weights) else rows.weights,
        )
        self._prices: Array | None = None
        self._make_room(max(rows.n // team.size, _LEAST_ROOM))

    def _make_room(self, pairs_each: int) -> None:
        _check_room_for(self._team.size * pairs_each)
        shape = self._team.size, pairs_each
        self._pairs = Pairs(np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape))

    def _quote(self, prices: Array, reaches: Array, drifts: Array) -> Quote:
        k, last = len(prices), prices if self._prices is None else self._prices
        padded = np.zeros((4, round_up(k, 16)))
        padded[0, :k], padded[1, :k], padded[2, :k], padded[3, :k] = (
            prices,
            reaches,
            last,
            drifts[:k],
        )
        now, reaches, before, drifts = padded
        self._prices = prices
        drifts = np.where(drifts < FAR, drifts / self._screen.gain, np.inf)
        return Quote(now, reaches, before, drifts, float(np.abs(padded[::2]).max()))

    def sift(self, centers: Array, prices: Array, reaches: Array) -> Sifted:
        team, cohorts, k = self._team, self._cohorts, len(centers)
        table = self._centers.update(centers)
        labels, sums = np.empty(self._panels.rows.n, np.int32), np.zeros((team.size, 16))
        out = Findings(labels, self._pairs, sums, np.empty((team.size, k + 8)))
        work = panel_tasks(team, len(cohorts.gaps), cohorts.size * panel_cycles(self._screen, k))
        search, quote = (
            (self._panels, table, self._arena),
            self._quote(prices, reaches, table.drift),
        )
        team.run(sift, *work, search, quote, cohorts, out)
        counts = sums[:, FOUND].astype(np.int64).tolist()
        if max(counts) > self._pairs.rows.shape[1]:
            self._make_room(2 * max(counts))
            return self.sift(centers, prices, reaches)
        pairs = (
            np.concatenate([own[:count] for own, count in zip(column, counts, strict=True)])
            for column in self._pairs
        )
        totals = sums.sum(axis=0).tolist()
        return Sifted(labels, Pairs(*pairs), totals[LOW], totals[HIGH], take_tally(self._arena))
