"""``algorithm="auto"``: the crossovers measured by ``python -m benchmarks auto``."""

import numpy as np

from ..data.dense import DenseData
from ..kernels.exact.measure import all_distances
from ..kernels.exact.rows import view_rows
from ..thresholds import speed
from .boxes import NARROW_COLUMNS

#: Cohorts pay from this many clusters on data with structure, and from this many on any data.
SOME_CLUSTERS, MANY_CLUSTERS = 72, 144


def _has_contrast(data: DenseData, k: int) -> bool:
    """Whether a typical row is much nearer to its nearest centre than to most of the others."""
    rows = data.sample(16, salt=k)
    distances = np.sort(all_distances(data.team, view_rows(rows), data.sample(k)), axis=1)
    return bool(np.median(distances[:, distances.shape[1] // 2] > 1.5 * distances[:, 0]))


def choose(data: DenseData, k: int, max_iter: int) -> str:
    n, d = data.rows.n, data.d
    if n * k * (d + 16) <= speed.TINY_WORK or n * k <= speed.TINY_PAIRS:
        return "plain"
    if n * k < speed.FEW_PAIRS or max_iter < speed.FEW_ITERATIONS:
        return "lloyd"
    narrow = d <= NARROW_COLUMNS and k >= 16 and n >= k * (16, 16, 64, 1024)[d - 1]
    if narrow and (data.merged or not data.in_slabs):
        return "boxes"
    if k >= MANY_CLUSTERS or (k >= SOME_CLUSTERS and _has_contrast(data, k)):
        return "cohort"
    return "lloyd"
