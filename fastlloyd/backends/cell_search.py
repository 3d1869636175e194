"""The search of a hierarchy on dense rows: each cell's rows against that cell's centres."""

import numpy as np

from ..arrays import Array
from ..data.dense import DenseData
from ..kernels.exact.grouping import filled
from ..kernels.exact.sums import Sums
from ..kernels.runtime.threads import Team
from ..kernels.screening.cells import UNLABELLED, Choices, group_into_panels, in_row_order
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.hartigan import Pulls, relabel_by_cost
from ..kernels.screening.panels import Panels, code_rows, make_arena, make_panels
from ..kernels.screening.screen import Screen
from ..kernels.screening.search import label_in_cells
from ..protocols import CellChoices, Distances
from ..search.screening import fits, take_tally
from .local import LocalCellSource


class CellCodes:
    """What one search of a hierarchy leaves for the next: each has its own order and centres."""

    def __init__(self) -> None:
        self.panels: Panels | None = None
        self._centers: CodedCenters | None = None

    def of_rows(self, data: DenseData, screen: Screen) -> Panels:
        """Panels in any order, filled from the rows' codes if those fit in memory."""
        if self.panels is None or self.panels.screen is not screen:
            self.panels = make_panels(data.team, data.original, screen)
            if not data.merged and fits(data, screen, 0.95):
                codes = code_rows(data.team, data.rows, screen)
                self.panels = self.panels._replace(row_codes=codes)
        return self.panels

    def of_centers(self, team: Team, screen: Screen, k: int) -> CodedCenters:
        """The largest table is kept, as fresh memory is slow to touch."""
        kept = self._centers
        if kept is None or kept.screen is not screen or len(kept.table.exact) < k:
            kept = self._centers = CodedCenters(team, screen, k)
        return kept if len(kept.table.exact) == k else CodedCenters(team, screen, k)


class DenseCellSearch:
    """It works on the original rows, even where duplicates are merged."""

    def __init__(
        self, data: LocalCellSource, panels: Panels, within: CellChoices, centers: CodedCenters
    ) -> None:
        self._team, self._choices = centers.team, within.choices
        cells = np.zeros(panels.rows.n, np.int32) if within.cells is None else within.cells
        self._pulls, self._others = None, cells if within.turn else UNLABELLED
        if turn := within.turn:  # the other half goes to one more cell, which has no choices
            self._pulls = Pulls(turn.heat, turn.weights, data.weights.values)
            (starts, listed), resting = self._choices, len(turn.weights)
            self._choices = Choices(np.append(starts, starts[-1]), listed)
            cells = data.interleave(*((resting, cells) if turn.parity else (cells, resting)))
        self._grouping, self._labels = group_into_panels(
            self._team, cells, self._choices, within.counted
        )
        if not within.counted:
            self._labels = filled(self._team, len(self._grouping.order), UNLABELLED)
        self._panels = panels._replace(order=self._grouping.order)
        self._centers, most = centers, int(self._choices.counts.max())
        self._arena = make_arena(self._team, panels.screen, most, keep_scores=bool(turn))

    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        if not len(self._labels):  # a shard may have no row with a choice
            return Distances()
        panels, before, table = self._panels, self._labels, self._centers.update(centers)
        search = panels, self._grouping, self._choices
        if self._pulls:
            self._labels = relabel_by_cost(self._team, search, table, self._pulls, self._arena)
        else:
            self._labels = label_in_cells(self._team, *search, table, self._arena)
        if sums is not None:
            sums.move(panels.rows, panels.order, before, self._labels)
        return take_tally(self._arena)

    def labels(self) -> Array:
        return in_row_order(
            self._team, self._grouping, self._labels, self._panels.rows.n, self._others
        )
