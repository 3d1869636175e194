"""The start that panel-wise bounds share: one plain pass, then rows sorted by their cluster.

Rows of one cluster need much the same centres, so a panel of them can skip the rest together.
"""

from abc import abstractmethod

from ..data.screening import fits
from ..kernels.exact.grouping import gather
from ..kernels.screening.ordering import order_by_label
from ..kernels.screening.panels import Panels, make_panels
from ..kernels.screening.screen import Table
from ..kernels.screening.search import label_rows
from .base import ScreenedAlgorithm


class SortedAlgorithm(ScreenedAlgorithm):
    panels: Panels

    def _assign(self, table: Table) -> None:
        if self.passes:
            self._prune(table, first_time=self.passes == 1)
            return
        team, rows, screen = self.team, self.data.rows, self.screen
        label_rows(team, make_panels(team, rows, screen), table, self.arena, self.labels)
        bisect = rows.d <= 64 or rows.n >= 512 * self.k  # small, wide clusters gain too little
        self.order = order_by_label(team, rows, self.labels[: rows.n], table.exact, bisect)
        self.labels = gather(team, self.labels, self.order)
        self.panels = make_panels(team, rows, screen, self.order, fits(self.data, screen, 0.95))
        self._allocate(table, self.data.budget - self.panels.codes.nbytes)

    @abstractmethod
    def _allocate(self, table: Table, budget: int) -> None:
        """Make room for the bounds."""

    @abstractmethod
    def _prune(self, table: Table, first_time: bool) -> None: ...
