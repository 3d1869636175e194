"""The rows that a trimmed fit seeds on. Seeding by distance would pick the outliers first.

There are no centres yet to be far from. So a row's remoteness is its distance to the eighth nearest
of a few random rows, which is large even for an outlier that was drawn itself, or lies near one.
"""

import numpy as np

from ..arrays import Array
from ..protocols import Source
from ..seeding.uniform import draw_distinct
from .trimming import Trimmer

#: The rows drawn: this many for each cluster, and at most this many.
LANDMARKS_EACH, LANDMARKS = 16, 256
RANK = 8


def remote_rows(source: Source, k: int, trimmer: Trimmer, random: np.random.RandomState) -> Array:
    """Those that the trimmer leaves out by their remoteness."""
    count = min(LANDMARKS_EACH * k, LANDMARKS, source.n_with_weight)
    landmarks = source.take(draw_distinct(source, count, random))
    # Among few rows, the rank stays within half of an average cluster.
    rank = min(RANK, max(source.n_with_weight // (2 * k), 2), count)
    return trimmer.choose(source.nearest(landmarks, rank)[1].reshape(source.n, rank)[:, -1])
