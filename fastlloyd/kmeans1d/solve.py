"""The best clusters of values on a line, with the contract's means, labels and inertia."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends.batch import Batch
from ..data.problems import Problems
from ..kernels.exact.means import Means
from ..kernels.exact.sums import Sums
from ..kernels.runtime.threads import Team
from .breaks import breaks_between, label_by_breaks
from .optimum import optimal_tops


class Solved(NamedTuple):
    """Each has an entry for each problem."""

    centers: Array
    breaks: Array
    labels: Array
    inertia: Array
    empty_clusters: Array


def _centers(sums: Sums, count: int, k: int, single: bool) -> tuple[Array, Array]:
    """Each problem's means, and how many of its clusters are empty. Those repeat the last mean."""
    means = Means(sums.team, sums.grid, count * k, 1, single, spherical=False)
    sums.touched[:] = True
    means.take(sums)
    means.place(column := np.full((count * k, 1), -np.inf))
    empty = np.count_nonzero(means.weights.reshape(count, k) == 0, axis=1)
    return np.maximum.accumulate(column.reshape(count, k), axis=1), empty


def solve_lines(problems: Problems, k: int, team: Team) -> Solved:
    """Problems of one column and one size."""
    batch = Batch(team, problems)
    values = batch.X.reshape(batch.count, -1).astype(np.float64)
    weights = batch.weights.values.reshape(values.shape) if batch.weighted else None
    tops = optimal_tops(team, values, weights, k)
    sums = Sums(team, batch.grid, batch.count * k, 1)
    sums.follow(batch.original, label_by_breaks(team, values, tops))
    centers, empty = _centers(sums, batch.count, k, single=False)
    breaks = breaks_between(centers)  # far from 0, float32 centres would be too coarse for this
    if batch.dtype == np.float32:
        centers = _centers(sums, batch.count, k, single=True)[0]
    labels = label_by_breaks(team, values, breaks)
    inertia = batch.inertias(batch.errors(centers.reshape(-1, 1), labels))
    labels = batch.within_problem(labels, k).reshape(values.shape)
    return Solved(centers.astype(batch.dtype), breaks, labels, inertia, empty)
