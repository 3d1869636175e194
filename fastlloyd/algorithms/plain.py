"""Every distance by the definition, with no screen or bound.

This is the reference for ``verify=True``, and the fastest way for tiny data.
"""

import numpy as np

from ..arrays import D1, D2, D3, Array, Float64, Int32
from ..data.dense import DenseData
from ..kernels.exact.measure import row_buffers
from ..kernels.exact.rows import Rows, distance, expect_buffers, expect_rows, read_row
from ..kernels.runtime.compiler import expect, parallel
from ..kernels.simd.memory import at
from ..protocols import Distances
from .base import Algorithm


@parallel
def _assign(
    i: int, worker: int, rows: Rows, centers: Float64[D2], buffers: Float64[D3], labels: Int32[D1]
) -> None:
    expect(centers.shape[1] == rows.d and len(labels) >= rows.n)
    expect_rows(rows)
    expect_buffers(buffers, worker, 1, rows.d)
    x, best = at(buffers[worker], 0), np.inf
    read_row(rows, i, x)
    for c in range(len(centers)):
        value = distance(x, at(centers[c], 0), rows.d)
        if value < best:
            best, labels[i] = value, c


class Plain(Algorithm):
    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        self._buffers = row_buffers(self.team, data.d)

    def assign(self, centers: Array) -> Distances:
        rows, pairs = self.data.rows, self.data.rows.n * self.k
        self.team.run(
            _assign, rows.n, pairs * (rows.d + 10), rows, centers, self._buffers, self.labels
        )
        return Distances(exact=pairs)
