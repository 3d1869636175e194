"""``kmeans_1d``: in one dimension, the global optimum."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team
from ..data.checks import as_count, as_numbers
from ..data.problems import as_stacked, check_each, require_dense
from ..empty_clusters import warn_of_empty_problems
from ..kernels.runtime.jobs import bundle, run_jobs
from .solve import solve_lines

#: Rows of a matrix are solved in batches of about this many values + 8 k.
BATCH_VALUES = 1 << 17


@dataclass(repr=False, eq=False)
class Optimum:
    """For a matrix, each field has an entry for each row."""

    centers: Array  #: (k,), in increasing order; with fewer distinct values, the last is repeated
    breaks: Array  #: (k - 1,), float64: cluster c has the values above break c - 1, up to break c
    labels: Array  #: int32, shaped like the values
    inertia: Any

    def __repr__(self) -> str:
        rows = f" in each of {len(self.centers):,} rows" * (self.centers.ndim == 2)
        return f"<Optimum: {self.centers.shape[-1]:,} clusters{rows}>"


def _weights_for(x: Array, sample_weight: Any) -> Array | None:
    """In a matrix of weights, a row of zeros prefers no value to another."""
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    if x.ndim == weights.ndim == 2 and not (weighted := weights.any(axis=1, keepdims=True)).all():
        return np.where(weighted, weights, 1)
    return weights


def kmeans_1d(
    x: Any, n_clusters: int, *, sample_weight: Any = None, n_threads: int | None = None
) -> Optimum:
    """The clusters of least inertia for a vector of values, or for each row of a matrix.

    Args:
        x: A dense vector, or a matrix with a problem in each row.
        n_clusters: The number of clusters, k.
        sample_weight: A non-negative weight for each value. A matrix's rows may share one vector.
            A row whose own weights are all zero is fitted without weights.
        n_threads: Threads for this call. The answer is the same for any number, on any machine.
    """
    require_dense(x, "kmeans_1d")
    x, k, team = as_numbers(x, "x"), as_count(n_clusters, "n_clusters"), make_team(n_threads)
    if x.ndim not in (1, 2) or not x.size:
        raise ValueError(f"x must be a vector or a matrix with some values, not of shape {x.shape}")
    if x.ndim == 2 and x.shape[1] == 1 < len(x):
        raise ValueError(
            "x is a column, but each row of a matrix is a problem: pass it as a vector"
        )

    def name_of(p: int) -> str:
        return "x" if x.ndim == 1 else f"x[{p}]"

    problems = as_stacked(np.atleast_2d(x)[..., None], _weights_for(x, sample_weight), "x")
    check_each(problems, k, name_of, "values")
    batches = bundle(np.arange(problems.count), problems.sizes + 8 * k, BATCH_VALUES)
    parts = run_jobs(team, lambda chosen, own: solve_lines(problems.part(chosen), k, own), batches)
    centers, breaks, labels, inertia, empty = map(np.concatenate, zip(*parts, strict=True))
    warn_of_empty_problems(empty, k, name_of)
    if x.ndim == 1:
        return Optimum(centers[0], breaks[0], labels[0], float(inertia[0]))
    return Optimum(centers, breaks, labels, inertia)
