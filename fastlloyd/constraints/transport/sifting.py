"""Finding each row's cheapest centre, price included, and those that are nearly as cheap."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from ...arrays import D1, Array, aligned, ceil_div, round_up
from ...data.dense import DenseData
from ...data.memory import check_room
from ...kernels.screening.coding import CodedCenters
from ...kernels.screening.panels import make_arena, make_panels, panel_tasks
from ...kernels.screening.screen import FAR
from ...kernels.screening.search import panel_cycles
from ...kernels.simd.target import LANES
from ...protocols import Distances
from ...search.screening import fits, screen_for, take_tally
from ..flow.network import Pairs
from .priced_screen import FEW, FOUND, IDLE, LEAST_ROOM, Cohorts, Findings, Quote, sift

#: The share of the data's budget for the rows' codes. The gaps get what they leave.
_FOR_CODES = 0.6
#: A pair takes about this many bytes, here and in the network.
_PAIR_BYTES = 80
#: For pairs, in each worker.
_LEAST_ROOM = 1 << 14


class Wanted(NamedTuple):
    """Which pairs are: those whose cost and price exceed the least of their row's by little."""

    reach: float  #: by how much at most
    few: int  #: how many are enough for a row
    share: float  #: below 1: of the next one's excess, how much they may have
    margin: float  #: but all within this are wanted
    wants: Array  #: for each row, ``IDLE``, ``FEW`` or ``ALL``


class Sifted(NamedTuple):
    labels: Array  #: each row's cheapest centre
    pairs: Pairs[D1]  #: the wanted ones, of the rows that have several
    room: float  #: no pair with up to this excess was left out for being one too many
    spent: Distances


class Sieve(Protocol):
    def sift(self, centers: Array, prices: Array, wanted: Wanted) -> Sifted: ...


def _check_room_for(pairs: int) -> None:
    check_room(_PAIR_BYTES * pairs, f"under limits, {pairs:,} ties and near ties")


class TabledSieve:
    """By every distance, a block of rows at a time: for sparse rows, and as the reference."""

    def __init__(self, blocks: Callable[[Array], Iterator[Array]], weights: Array) -> None:
        self._blocks, self._weights = blocks, weights

    def sift(self, centers: Array, prices: Array, wanted: Wanted) -> Sifted:
        labels, found, first, count, least_room = [], [], 0, 0, np.inf
        for costs in self._blocks(centers):
            wants = wanted.wants[span := slice(first, first + len(costs)), None]
            if len(self._weights):
                costs = costs * self._weights[span, None]
            excesses = costs + prices
            labels.append(excesses.argmin(axis=1).astype(np.int32))
            excesses -= excesses.min(axis=1, keepdims=True)
            rooms = np.full(wants.shape, np.inf)
            if wanted.few < len(centers):
                beyond = np.partition(excesses, wanted.few)[:, wanted.few, None]
                rooms[wants == FEW] = wanted.share * beyond[wants == FEW] + wanted.margin
            kept = (excesses <= np.minimum(wanted.reach, rooms)) & (wants != IDLE)
            kept[kept.sum(axis=1) == 1], least_room = False, min(least_room, rooms.min())
            rows, columns = np.nonzero(kept)
            found.append(Pairs(np.int32(first) + rows.astype(np.int32), columns, costs[kept]))
            first, count = first + len(costs), count + len(rows)
            _check_room_for(count)
        rows, columns, costs = map(np.concatenate, zip(*found, strict=True))
        pairs = Pairs(rows, columns.astype(np.int32), costs)
        spent = Distances(exact=first * len(centers))
        return Sifted(np.concatenate(labels), pairs, least_room, spent)


class ScreenedSieve:
    """By the screen. ``order`` has the first copies, with neighbours together."""

    def __init__(self, data: DenseData, centers: Array, order: Array, weights: Array) -> None:
        team, rows, k = data.team, data.original, len(centers)
        order = np.pad(order, (0, -len(order) % LANES), "edge")
        self._team, self._screen = team, (screen := screen_for(data, k, centers))
        self._panels = make_panels(team, rows, screen, order, fits(data, screen, _FOR_CODES))
        self._centers = CodedCenters(team, screen, k)
        self._arena = make_arena(team, screen, k, keep_scores=True)
        panels, width = len(order) // LANES, round_up(k, 16)
        size = ceil_div(4 * width * panels, data.budget - self._panels.codes.nbytes)
        self._cohorts = Cohorts(
            size,
            aligned((ceil_div(panels, size), width), np.float32, zero=True),
            weights.max(initial=1.0) / screen.gain**2,
            np.zeros(len(order), np.int32),
            np.zeros(len(order)),
            weights[order] if len(weights) else weights,
        )
        self._prices: Array | None = None
        self._room = max(2 * rows.n // team.size, _LEAST_ROOM)

    def _quote(self, prices: Array, wanted: Wanted, drifts: Array) -> Quote:
        k, last = len(prices), prices if self._prices is None else self._prices
        now, before, moved = padded = np.zeros((3, round_up(k, 16)))
        now[:k], before[:k], self._prices = prices, last, prices
        moved[:k] = np.where(drifts[:k] < FAR, drifts[:k].astype(float) / self._screen.gain, np.inf)
        return Quote(now, before, moved, float(np.abs(padded[:2]).max()), *wanted)

    def sift(self, centers: Array, prices: Array, wanted: Wanted) -> Sifted:
        team, cohorts, k = self._team, self._cohorts, len(centers)
        table = self._centers.update(centers)
        labels, sums = np.zeros(self._panels.rows.n, np.int32), np.zeros((team.size, 16))
        sums[:, LEAST_ROOM] = np.inf
        shape = team.size, self._room  # pages that are never reached cost no memory
        found = Pairs(np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape))
        out = Findings(labels, found, sums, np.empty((team.size, k + 8)))
        work = panel_tasks(team, len(cohorts.gaps), cohorts.size * panel_cycles(self._screen, k))
        quote = self._quote(prices, wanted, table.drift)
        team.run(sift, *work, (self._panels, table, self._arena), quote, cohorts, out)
        counts = sums[:, FOUND].astype(np.int64).tolist()
        if max(counts) > self._room:
            self._room = 3 * max(counts) // 2
            del found, out
            _check_room_for(sum(counts))
            return self.sift(centers, prices, wanted)
        pairs = (
            np.concatenate([own[:count] for own, count in zip(column, counts, strict=True)])
            for column in found
        )
        return Sifted(labels, Pairs(*pairs), sums[:, LEAST_ROOM].min(), take_tally(self._arena))
