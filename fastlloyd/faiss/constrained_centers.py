"""Lloyd's iteration with centres that are frozen, whole numbers or of unit length, as in faiss.

The rows stay as they are, which is what sets unit centres apart from the cosine metric.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team
from ..loop.empty import Reserved
from ..protocols import Outlier, Partition


def squared_norms(team: Team, X: Array) -> Array:
    return own_distances(team, view_rows(X), np.zeros((1, X.shape[1])), None)


class Constraints(NamedTuple):
    frozen: int  #: how many of the first centres never move
    unit: bool
    whole: bool

    def project(self, team: Team, centers: Array) -> Array:
        """The nearest allowed centres. For unit length, none may be zero."""
        if self.unit:
            # Not rounded to float32: lengths that differ by 1e-7 would decide for short rows.
            return centers / np.sqrt(squared_norms(team, centers))[:, None]
        if self.whole:
            centers = np.trunc(centers + np.copysign(0.5, centers))
        return centers.astype(np.float32).astype(np.float64)


class Constrained(Reserved):
    """A frozen cluster may stay empty, and a unit centre whose mean is zero stays put."""

    def __init__(self, inner: Partition, team: Team, k: int, constraints: Constraints) -> None:
        self._team, self._constraints = team, constraints
        self._free = np.arange(k) >= constraints.frozen
        super().__init__(inner, self._free)

    def outliers(self, centers: Array) -> Iterator[Outlier]:
        outliers = self.inner.outliers(centers)
        return (row for row in outliers if row.values.any()) if self._constraints.unit else outliers

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        """The shifts are those of the means, and so zero once no label changes."""
        means = centers.copy()
        shifts = self.inner.update(means, taken)
        moving = self._free & (shifts > 0)
        if self._constraints.unit:
            moving &= means.any(axis=1)
        if moving.any():
            centers[moving] = self._constraints.project(self._team, means[moving])
        return shifts
