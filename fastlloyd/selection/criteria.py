"""Measures of how well a number of clusters fits, and each one's pick."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory, local_source

REFERENCE_SETS = 5
#: Structure shows if some gap beats that of one cluster by this much, and by 3 standard errors.
CLEAR_GAP = 0.05
#: Slopes of log inertia against log k count as at least this, so that their ratio is finite.
_FLAT = 1e-3
_LEAST_INERTIA = 1e-300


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


class Gap(NamedTuple):
    value: float
    error: float

    def stands_out_from(self, other: "Gap") -> bool:
        return self.value > other.value + max(CLEAR_GAP, 3 * math.hypot(self.error, other.error))


def reference_sets(rows: Array, random: np.random.RandomState) -> list[Array]:
    """Uniform points in the box of the rows' principal axes."""
    left, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    turned = left * sizes
    low, high = turned.min(axis=0), turned.max(axis=0)
    return [random.uniform(low, high, turned.shape) for _ in range(REFERENCE_SETS)]


def gap_statistic(rows: Array, references: list[Array], inertia: Callable[[Array], float]) -> Gap:
    """The gap of Tibshirani et al. 2001, and its standard error."""
    own, *others = np.log([max(inertia(points), _LEAST_INERTIA) for points in (rows, *references)])
    # So few sets can agree by luck. The square of a centred uniform value has a variance of 4/5 of
    # its mean squared, which gives the spread of log inertia in a cube; a flatter box has more.
    spread = max(float(np.std(others)), math.sqrt(0.8 / rows.size))
    return Gap(np.mean(others) - own, spread * math.sqrt(1 + 1 / len(others)))


def elbow_strength(k: int, largest: int, inertia: Callable[[int], float]) -> float:
    """How many times faster log inertia falls against log k just before ``k`` than just after.

    The neighbours are a tenth of k away, or 1: any nearer, and the luck of each fit would decide.
    If inertia rises on either side, one of the fits is a poor one, and there is no strength.
    """
    if not 1 < k < largest:
        return math.nan
    step = max(1, k // 10)
    ks = [k - step, k, min(k + step, largest)]
    logs = np.log([max(inertia(each), _LEAST_INERTIA) for each in ks])
    before, after = -np.diff(logs) / np.diff(np.log(ks))
    return max(before, _FLAT) / max(after, _FLAT) if min(before, after) >= 0 else math.nan


def pick_greatest(
    ks: Array, values: Array, within: float | Array = 0.0, last: bool = False
) -> int | None:
    """The first k, or the ``last``, whose value is ``within`` reach of the greatest."""
    if np.isnan(values).all():
        return None
    best = np.nanargmax(values)
    close = ks[values >= values[best] - np.broadcast_to(within, values.shape)[best]]
    return int(close[-1 if last else 0])
