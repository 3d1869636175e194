"""Lloyd's algorithm (1957): every row is screened against every centre, in every iteration."""

from functools import cached_property

from ..kernels.screening.panels import Panels, make_panels
from ..kernels.screening.screen import CenterTable
from ..kernels.screening.search import label_rows
from ..search.guessing import label_exactly
from ..search.screening import fits, panels_of
from ..search.sketching import may_pay
from .base import ScreenedAlgorithm


class Lloyd(ScreenedAlgorithm):
    @cached_property
    def _panels(self) -> Panels:
        if len((panels := panels_of(self.data, self.screen)).row_codes):
            return panels
        return make_panels(
            self.team, self.data.rows, self.screen, stored=fits(self.data, self.screen)
        )

    def _assign(self, table: CenterTable) -> None:
        team, rows, screen = self.team, self.data.rows, self.screen
        if not self.passes and may_pay(screen, rows.n, self.k):  # it may well be the only pass
            guesses = self.data.take_hint(self.k)
            self.labels = label_exactly(
                team, panels_of(self.data, screen), table, self.arena, guesses
            )
        else:
            self.labels = label_rows(team, self._panels, table, self.arena)
