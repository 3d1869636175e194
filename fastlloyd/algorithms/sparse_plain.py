"""Every distance of sparse rows by the definition, with no index or bound.

This is their reference for ``verify=True``.
"""

import numpy as np

from ..arrays import D1, D2, Array, Float64, Int32, aligned, ceil_div
from ..kernels.exact.csr import BLOCK, Csr, compress, is_whole, pair_distance
from ..kernels.runtime.compiler import expect, parallel
from ..kernels.runtime.threads import Team
from ..protocols import Distances


@parallel
def _assign(
    task: int,
    worker: int,
    rows: Csr,
    centers: Float64[D2],
    compressed: Csr,
    labels: Int32[D1],
    best: Float64[D1],
) -> None:
    expect(is_whole(rows) and len(rows.squares) == len(labels) == len(best))
    expect(is_whole(compressed) and len(compressed.squares) == len(centers))
    for c in range(len(centers)):  # outermost, so that the block's rows share its cache lines
        for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(labels))):
            distance = pair_distance(rows, i, centers, compressed, c)
            if distance < best[i]:
                best[i], labels[i] = distance, c


class SparsePlain:
    def __init__(self, team: Team, rows: Csr) -> None:
        self._team, self._rows = team, rows
        self.labels = aligned((len(rows.squares),), np.int32)

    def assign(self, centers: Array) -> Distances:
        team, rows, n, k = self._team, self._rows, len(self.labels), len(centers)
        args = rows, centers, compress(team, centers), self.labels, np.full(n, np.inf)
        team.run(_assign, ceil_div(n, BLOCK), 10 * k * (n + len(rows.values)), *args)
        return Distances(exact=n * k)
