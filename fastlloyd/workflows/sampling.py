"""Samples of the rows that have weight."""

import numpy as np

from ..arrays import Array
from ..backends.local import LocalSource
from ..seeding.uniform import draw_sample


def rows_with_weight(source: LocalSource) -> Array:
    return np.flatnonzero(source.weights.values) if source.weighted else np.arange(source.n)


def draw_with_weight(source: LocalSource, count: int, random: np.random.RandomState) -> Array:
    """Up to ``count`` of the rows that have weight, all equally likely, in increasing order."""
    if not source.weighted:
        return draw_sample(source.n, min(count, source.n), random)
    rows = rows_with_weight(source)
    return rows[draw_sample(len(rows), count, random)] if count < len(rows) else rows
