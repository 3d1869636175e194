"""Which lists a row is filed in, by the index's own metric, and what each of them stores."""

import numpy as np

from ..arrays import Array
from ..data.checks import SMALLEST
from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from ..kernels.exact.subspaces import subtract_rows
from ..kernels.runtime.threads import Team
from ..model.prediction import Predictor
from .ivf import InvertedFile


def squared_lengths(team: Team, rows: Array) -> Array:
    return own_distances(team, view_rows(rows), np.zeros((1, rows.shape[1])), None)


def has_direction(team: Team, rows: Array) -> Array:
    return squared_lengths(team, rows) >= SMALLEST**2


def _on_a_sphere(team: Team, centers: Array) -> Array:
    """Scaled alike, and made unit vectors by one more column, in which the rows are zero.

    The greatest inner product is then with the nearest centre by cosine.
    """
    squares = squared_lengths(team, centers)
    longest = squares.max() or 1.0
    return np.column_stack((centers, np.sqrt(longest - squares))) / np.sqrt(longest)


class Filing:
    """For an index that has its centres, and rows that have been through its transforms."""

    def __init__(self, index: InvertedFile, team: Team, spill: bool) -> None:
        self._index, self._team, self._spill, self._centers = index, team, spill, index.centers
        self._predictor = Predictor(self._centers, "euclidean", None, team)
        if index.by_product:
            self._predictor = Predictor(_on_a_sphere(team, self._centers), "cosine", None, team)

    def labels(self, rows: Array) -> tuple[Array, ...]:
        """Each row's list, and with ``spill`` its second one."""
        if self._index.by_product:  # every list is as good for a row of zeros
            rows = np.column_stack((rows, ~has_direction(self._team, rows)))
        if self._spill:
            return self._predictor.first_and_second(rows)
        return (self._predictor.label(rows, self),)

    def stored(self, rows: Array, labels: Array) -> Array:
        """The values that are encoded."""
        if self._index.lists.by_residual:
            subtract_rows(self._team, rows := rows.copy(), self._centers, labels)
        return rows
