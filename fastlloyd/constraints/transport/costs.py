"""What rows cost at given centres."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Array
from ...backends import InMemory
from ...kernels.exact.measure import pair_distances
from ...kernels.exact.rows import ABSENT, view_rows
from .quanta import exponent_for

_TABLE_CELLS = 1 << 18


class Costs:
    """Weight x distance. If rows are ``divisible``, that of a unit of weight: only the distance."""

    def __init__(self, source: InMemory, divisible: bool) -> None:
        self.source, self.divisible = source, divisible
        self.weights = ABSENT if divisible else source.weights.values
        self.measured = 0  # how many distances

    def exponent_for(self, total: float) -> int:
        return exponent_for(total, 0 if self.divisible else self.source.weights.exponent)

    def of_all(self, centers: Array, labels: Array) -> Array:
        return self._weighed(self.source.own_distances(centers, labels), slice(None))

    def of(self, rows: Array, centers: Array, labels: Array) -> Array:
        """With a label for each of ``rows``."""
        if not len(rows):
            return np.empty(0)
        if dense := self.source.dense:
            ends = (dense.original, rows), (view_rows(centers), labels)
            return self._weighed(pair_distances(dense.team, *ends), rows)
        chosen = self.source.subset(rows, weighted=False)
        return self._weighed(chosen.own_distances(centers, labels.astype(np.int32)), rows)

    def _weighed(self, distances: Array, rows: Array | slice) -> Array:
        self.measured += len(distances)
        return distances * self.weights[rows] if len(self.weights) else distances

    def distance_tables(self, centers: Array) -> Iterator[Array]:
        """Every distance, for a block of rows at a time."""
        n, step = self.source.n, max(1, _TABLE_CELLS // len(centers))
        parts = [slice(first, min(first + step, n)) for first in range(0, n, step)]
        return self.source.table_in_parts(centers, parts)
