"""The search of a hierarchy on the GPU. A row has few choices, so all get the exact distance."""

import numpy as np

from ...arrays import Array
from ...data.weights import Weights
from ...kernels.exact.sums import Sums
from ...kernels.screening.cells import UNLABELLED
from ...protocols import CellChoices, Distances
from . import exact
from .device import launch, to_host
from .rows import DeviceRows
from .runs import DeviceSums


class CudaCellSearch:
    def __init__(self, rows: DeviceRows, weights: Weights, within: CellChoices) -> None:
        xp, self._rows, self._weights = rows.xp, rows, weights
        cells = np.zeros(rows.n, np.int32) if within.cells is None else within.cells
        self._pairs = int(within.choices.counts[cells].sum())
        self._cells, self._choices = xp.asarray(cells), tuple(map(xp.asarray, within.choices))
        self._labels = self._cells if within.counted else xp.full(rows.n, UNLABELLED, np.int32)

    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        rows, before = self._rows, self._labels
        on_device, self._labels = rows.xp.asarray(centers), rows.xp.empty(rows.n, np.int32)
        for span, X, scales in rows.blocks():
            args = X, scales, on_device, self._cells[span], *self._choices, self._labels[span]
            launch(exact.nearest_choices, len(X), *args)
        if sums is not None:
            DeviceSums(sums, rows, self._weights, before).follow(self._labels)
        return Distances(exact=self._pairs)

    def labels(self) -> Array:
        return to_host(self._labels)
