"""The search of a hierarchy on the GPU. A row has few choices, so all get the exact distance."""

import numpy as np

from ...arrays import Array
from ...data.weights import Weights
from ...kernels.exact.sums import Sums
from ...kernels.screening.cells import UNLABELLED
from ...protocols import CellChoices, Distances, Turn
from . import exact
from .device import DeviceArray, launch, to_host
from .rows import DeviceRows
from .runs import DeviceSums


class CudaCellSearch:
    def __init__(
        self, rows: DeviceRows, weights: Weights, within: CellChoices, fingerprints: Array
    ) -> None:
        xp, self._rows, self._weights = rows.xp, rows, weights
        cells = np.zeros(rows.n, np.int32) if within.cells is None else within.cells
        self._turn, counts = within.turn, within.choices.counts[cells]
        if within.turn:
            counts *= fingerprints & 1 == within.turn.parity
        self._pairs, self._choosing = int(counts.sum()), counts > 0
        self._cells, self._choices = xp.asarray(cells), tuple(map(xp.asarray, within.choices))
        self._labels = self._cells if within.counted else xp.full(rows.n, UNLABELLED, np.int32)

    def _take_nearest(self, centers: DeviceArray) -> None:
        for span, X, scales in self._rows.blocks():
            args = X, scales, centers, self._cells[span], *self._choices, self._labels[span]
            launch(exact.nearest_choices, len(X), *args)

    def _take_cheapest(self, centers: DeviceArray, turn: Turn) -> None:
        xp, weights = self._rows.xp, self._rows.send_weights(self._weights)
        totals = xp.asarray(turn.weights)
        for span, X, scales in self._rows.blocks():
            choosing = xp.asarray(np.flatnonzero(self._choosing[span]))
            args = X, scales, weights[span], centers, totals, turn.heat, choosing, *self._choices
            launch(exact.cheapest_choices, len(choosing), *args, self._labels[span])

    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        rows, before, self._labels = self._rows, self._labels, self._cells.copy()
        if self._turn:
            self._take_cheapest(rows.xp.asarray(centers), self._turn)
        else:
            self._take_nearest(rows.xp.asarray(centers))
        if sums is not None:
            DeviceSums(sums, rows, self._weights, before).follow(self._labels)
        return Distances(exact=self._pairs)

    def labels(self) -> Array:
        return to_host(self._labels)
