"""The start that panel-wise bounds share: rows sorted by their cluster, or a guess at it.

Rows of one cluster need much the same centres, so a panel of them can skip the rest together.
"""

from abc import abstractmethod

from ..arrays import Array
from ..kernels.exact.grouping import gather
from ..kernels.screening.ordering import order_by_label
from ..kernels.screening.panels import Panels, make_panels
from ..kernels.screening.screen import CenterTable
from ..search.guessing import label_exactly
from ..search.screening import fits
from .base import ScreenedAlgorithm


class SortedAlgorithm(ScreenedAlgorithm):
    panels: Panels
    _bounded = False
    _guesses: Array | None = None

    def start_from(self, guesses: Array, panels: Panels | None) -> None:
        """Panels in its own order are read much faster, so it lets these go."""
        self._guesses = guesses

    def _assign(self, table: CenterTable) -> None:
        if self.passes:
            self._prune(table, first_time=not self._bounded)
            self._bounded = True
        elif self._guesses is not None:
            self._sort(table, self._guesses)
            self._guesses = None
            self._prune(table, first_time=True)
            self._bounded = True
        else:
            panels = make_panels(self.team, self.data.rows, self.screen)
            self._sort(table, label_exactly(self.team, panels, table, self.arena))

    def _order(self, table: CenterTable, labels: Array) -> Array:
        """The row in each lane."""
        rows = self.data.rows
        bisect = rows.d <= 64 or rows.n >= 512 * self.k  # small, wide clusters gain too little
        return order_by_label(self.team, rows, labels, table.exact, bisect)

    def _sort(self, table: CenterTable, labels: Array) -> None:
        team, rows, screen = self.team, self.data.rows, self.screen
        self.order = self._order(table, labels)
        self.labels = gather(team, labels, self.order)
        self.panels = make_panels(team, rows, screen, self.order, fits(self.data, screen, 0.95))
        self._allocate(table, self.data.budget - self.panels.codes.nbytes)

    @abstractmethod
    def _allocate(self, table: CenterTable, budget: int) -> None:
        """Make room for the bounds."""

    @abstractmethod
    def _prune(self, table: CenterTable, first_time: bool) -> None:
        """The first time there are no bounds, and the labels may be only guesses."""
