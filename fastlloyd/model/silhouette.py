"""How far apart the clusters of some rows lie."""

import math

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..extras import require

_COLUMNS_AT_ONCE = 256


def distances_apart(source: InMemory) -> Array:
    """The distance between each two rows."""
    parts = np.array_split(np.arange(source.n), source.n // _COLUMNS_AT_ONCE + 1)
    return np.sqrt(np.hstack([source.table(source.take(part)) for part in parts]))


def silhouette(apart: Array, labels: Array) -> float:
    """NaN if the rows are all in one cluster, or each in its own."""
    if not 1 < len(np.unique(labels)) < len(labels):
        return math.nan
    metrics = require("sklearn.metrics", "sklearn")
    return float(metrics.silhouette_score(apart, labels, metric="precomputed"))
