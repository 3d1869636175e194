"""What every algorithm does: given centres, say which is nearest to each row."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ..arrays import Array, aligned, round_up
from ..data.dense import DenseData
from ..kernels.exact.grouping import scatter
from ..kernels.exact.rows import NATURAL
from ..kernels.runtime.compiler import inlined
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.panels import Panels, make_arena
from ..kernels.screening.screen import CenterTable
from ..kernels.simd.memory import Lanes
from ..kernels.simd.target import LANES
from ..protocols import Distances
from ..search.screening import screen_for, take_tally

#: Taking 4 u of a bound (u = 2**-24) covers the rounding of two subtractions from it.
INWARD = 1 - 2.0**-22


@inlined
def loosen(bound: Lanes, drift: Lanes) -> Lanes:
    """A lower bound after a move of at most ``drift``, which is already rounded outward."""
    return bound * INWARD - drift


class Algorithm(ABC):
    """Bounds are only a cache: any centres may follow any others, and the labels are exact."""

    #: Whether merging duplicate rows is part of the method.
    merges: ClassVar[bool] = False

    def __init__(self, data: DenseData, centers: Array) -> None:
        self.data, self.team, self.k = data, data.team, len(centers)
        #: The labels, padded to whole panels, follow this order from the first pass on.
        self.order, self.labels = NATURAL, aligned((round_up(data.rows.n, LANES),), np.int32)

    @staticmethod
    def extra_bytes(n: int, k: int) -> int:
        """What its bounds need whatever the budget."""
        return 0

    def start_from(self, guesses: Array, panels: Panels | None) -> None:  # noqa: B027
        """Before the first pass, offer it rough labels, and any panels that were coded for them."""

    @abstractmethod
    def assign(self, centers: Array) -> Distances:
        """Bring ``labels`` up to date."""

    def row_labels(self) -> Array:
        """A copy of the labels, in the rows' own order."""
        n = self.data.rows.n
        return (
            scatter(self.team, self.labels, self.order, n)
            if len(self.order)
            else self.labels[:n].copy()
        )


class ScreenedAlgorithm(Algorithm):
    #: Whether its kernel needs every score of a panel at once.
    keeps_scores: ClassVar[bool] = False

    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        self.screen = screen_for(data, self.k, centers)
        self.arena = make_arena(self.team, self.screen, self.k, self.keeps_scores)
        self.passes = 0
        self._centers = CodedCenters(self.team, self.screen, self.k)

    def assign(self, centers: Array) -> Distances:
        table = self._centers.update(centers)
        return self.assign_coded(table) + Distances(center=int(np.count_nonzero(table.drift)))

    def assign_coded(self, table: CenterTable) -> Distances:
        """:meth:`assign`, for a table whose drifts are those since the last call."""
        self._assign(table)
        self.passes += 1
        return take_tally(self.arena)

    @abstractmethod
    def _assign(self, table: CenterTable) -> None: ...
