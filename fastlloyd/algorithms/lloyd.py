"""Lloyd's algorithm (1957): every row is screened against every centre, in every iteration."""

from functools import cached_property

from ..arrays import Array
from ..kernels.screening.panels import Panels, make_panels
from ..kernels.screening.screen import CenterTable
from ..kernels.screening.search import label_rows
from ..search.guessing import label_exactly
from ..search.screening import fits
from ..search.sketching import may_pay
from .base import ScreenedAlgorithm


class Lloyd(ScreenedAlgorithm):
    _guesses: Array | None = None
    _coded: Panels | None = None

    def start_from(self, guesses: Array, panels: Panels | None) -> None:
        self._guesses = guesses
        self._coded = panels if panels and panels.screen is self.screen else None

    @cached_property
    def _panels(self) -> Panels:
        stored = fits(self.data, self.screen)
        return self._coded or make_panels(self.team, self.data.rows, self.screen, stored=stored)

    def _assign(self, table: CenterTable) -> None:
        team, rows, screen = self.team, self.data.rows, self.screen
        if not self.passes and may_pay(screen, rows.n, self.k):  # it may well be the only pass
            panels = self._coded or make_panels(team, rows, screen)
            self.labels = label_exactly(team, panels, table, self.arena, self._guesses)
        else:
            self.labels = label_rows(team, self._panels, table, self.arena)
        self._guesses = None
