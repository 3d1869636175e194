"""The objective that faiss reports at each iteration: unweighted, and before the update."""

import math

import numpy as np

from ..arrays import Array
from ..backends.dense import SummedPartition
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.rows import ABSENT
from ..loop.wrapper import Wrapper
from ..protocols import Partition, Source


class Measured(Wrapper):
    """After each ``assign``, holds its ``objective`` and the ``counts`` of all clusters' rows.

    The objective is the sum of squared distances or, with ``inner_products`` and centres of unit
    length, of the rows' inner products with their centres.
    """

    def __init__(self, inner: Partition, source: Source, inner_products: bool) -> None:
        super().__init__(inner)
        self._source, self._inner_products = source, inner_products
        self._squares: float | None = None
        self.objective = 0.0
        self.counts: Array = np.empty(0)

    def assign(self, centers: Array) -> int:
        moved = self.inner.assign(centers)
        if self._source.weighted:
            self.counts = np.bincount(self.inner.labels(), minlength=len(centers))
        else:
            self.counts = self.inner.weights().copy()
        if isinstance(self.inner, SummedPartition) and not self._source.weighted:
            self.objective = self._from_sums(self.inner.sums.limbs, centers)
        else:
            self.objective = self._by_a_pass(centers)
        if self._inner_products:  # 2 x·c = |x|² + 1 - |x - c|²
            self.objective = (self._sum_of_squares(centers) + self._source.n - self.objective) / 2
        return moved

    def _by_a_pass(self, centers: Array) -> float:
        if self._source.weighted:
            return float(exact_dot(self._source.team, ABSENT, self.inner.score(centers)[1]))
        return float(self.inner.inertia(centers))

    def _sum_of_squares(self, centers: Array) -> float:
        if self._squares is None:
            self._squares = self._by_a_pass(np.zeros_like(centers))
        return self._squares

    def _from_sums(self, limbs: Array, centers: Array) -> float:
        """Where the clusters' sums are at hand, they spare a pass over the rows."""
        sums = limbs.sum(axis=0).sum(axis=1)[:, : centers.shape[1]]
        terms = ((self.counts[:, None] * centers - 2 * sums) * centers).sum(axis=1)
        return max(math.fsum([self._sum_of_squares(centers), *terms.tolist()]), 0.0)
