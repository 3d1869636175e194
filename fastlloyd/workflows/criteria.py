"""Measures of how well a number of clusters fits, and each one's pick."""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..backends import InMemory, local_source

REFERENCE_SETS = 5


def davies_bouldin(source: InMemory, centers: Array) -> float:
    """The mean of each cluster's worst ratio of two clusters' spreads to their distance."""
    labels, distances = source.nearest(centers, 1)
    weights = source.weights.values if source.weighted else np.ones(source.n)
    sizes = np.bincount(labels, weights, len(centers))
    used = np.flatnonzero(sizes)
    if len(used) < 2:
        return math.nan
    spreads = np.bincount(labels, weights * np.sqrt(distances), len(centers))[used] / sizes[used]
    apart = np.sqrt(
        local_source(centers[used], None, "euclidean", source.team).table(centers[used])
    )
    np.fill_diagonal(apart, np.inf)
    return float(((spreads[:, None] + spreads) / apart).max(axis=1).mean())


def gap_statistic(
    rows: Array,
    ks: list[int],
    inertia: Callable[[Array, int], float],
    random: np.random.RandomState,
) -> tuple[Array, Array]:
    """The gap and its standard error (Tibshirani et al. 2001), against the principal axes' box."""
    left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    turned = left * sizes
    low, high = turned.min(axis=0), turned.max(axis=0)
    sets = [rows, *(random.uniform(low, high, turned.shape) for _ in range(REFERENCE_SETS))]
    logs = np.log([[max(inertia(points, k), 1e-300) for k in ks] for points in sets])
    return logs[1:].mean(axis=0) - logs[0], logs[1:].std(axis=0) * math.sqrt(1 + 1 / REFERENCE_SETS)


def elbow_strengths(ks: Array, inertias: Array) -> Array:
    """How many times faster log inertia falls against log k just before each k than just after."""
    slopes = -np.diff(np.log(np.maximum(inertias, 1e-300))) / np.diff(np.log(ks))
    slopes = np.maximum(slopes, 1e-3)
    return np.concatenate(([np.nan], slopes[:-1] / slopes[1:], [np.nan]))[: len(ks)]


def pick_greatest(
    ks: Array, values: Array, within: float | Array = 0.0, last: bool = False
) -> int | None:
    """The first k, or the ``last``, whose value is ``within`` reach of the greatest."""
    if np.isnan(values).all():
        return None
    best = np.nanargmax(values)
    close = ks[values >= values[best] - np.broadcast_to(within, values.shape)[best]]
    return int(close[-1 if last else 0])
