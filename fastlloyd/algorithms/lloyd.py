"""Lloyd's algorithm (1957): every row is screened against every centre, in every iteration."""

from ..arrays import Array
from ..data.dense import DenseData
from ..data.screening import fits
from ..kernels.screening.panels import make_panels
from ..kernels.screening.screen import Table
from ..kernels.screening.search import label_rows
from .base import ScreenedAlgorithm


class Lloyd(ScreenedAlgorithm):
    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        self._panels = make_panels(
            self.team, data.rows, self.screen, stored=fits(data, self.screen)
        )

    def _assign(self, table: Table) -> None:
        label_rows(self.team, self._panels, table, self.arena, self.labels)
