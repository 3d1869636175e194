"""The search of a hierarchy on dense rows: each cell's rows against that cell's centres."""

import numpy as np

from ..arrays import Array, aligned
from ..data.dense import DenseData
from ..kernels.exact.sums import Sums
from ..kernels.screening.cells import UNLABELLED, cells_as_labels, group_into_panels, in_row_order
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.panels import make_arena, make_panels
from ..kernels.screening.screen import Screen
from ..kernels.screening.search import label_in_cells
from ..protocols import CellChoices, Distances
from ..search.screening import panels_of, screen_for, take_tally


def coded_centers(data: DenseData, screen: Screen, k: int) -> CodedCenters:
    """The largest table serves one search after another: fresh memory is slow to touch."""
    kept = data.coded_centers
    if kept is None or kept.screen is not screen or len(kept.table.exact) < k:
        kept = data.coded_centers = CodedCenters(data.team, screen, k)
    return kept if len(kept.table.exact) == k else CodedCenters(data.team, screen, k)


class DenseCellSearch:
    """It works on the original rows, even where duplicates are merged."""

    def __init__(self, data: DenseData, within: CellChoices, centers: Array) -> None:
        self._team, self._choices = data.team, within.choices
        cells = np.zeros(data.n, np.int32) if within.cells is None else within.cells
        self._grouping = group_into_panels(self._team, cells, self._choices)
        if within.counted:
            self._labels = cells_as_labels(self._grouping)
        else:
            self._labels = aligned(self._grouping.order.shape, np.int32)
            self._labels[:] = UNLABELLED
        screen = screen_for(data, len(centers), centers)
        if data.merged:
            panels = make_panels(self._team, data.original, screen)
        else:  # each search of a hierarchy has its own order, but all share the rows' codes
            panels = panels_of(data, screen, keep=True)
        self._panels = panels._replace(order=self._grouping.order)
        self._centers = coded_centers(data, screen, len(centers))
        self._arena = make_arena(self._team, screen, int(self._choices.counts.max()))

    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        if not len(self._labels):  # a shard may have no row with a choice
            return Distances()
        panels, before, table = self._panels, self._labels, self._centers.update(centers)
        self._labels = label_in_cells(
            self._team, panels, self._grouping, self._choices, table, self._arena
        )
        if sums is not None:
            sums.move(panels.rows, panels.order, before, self._labels)
        return take_tally(self._arena)

    def labels(self) -> Array:
        return in_row_order(self._team, self._grouping, self._labels, self._panels.rows.n)
