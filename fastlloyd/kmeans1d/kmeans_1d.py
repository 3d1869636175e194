"""``kmeans_1d``: in one dimension, the global optimum."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team
from ..compatibility import refuse_conflicts
from ..data.checks import as_count, as_numbers, refuse_values
from ..data.problems import as_stacked, check_each
from ..empty_clusters import warn_of_empty_problems
from ..kernels.runtime.jobs import bundle, run_jobs
from .breaks import label_by_breaks
from .solve import solve_lines

#: Rows of a matrix are solved in batches of about this many values + 8 k.
BATCH_VALUES = 1 << 17


@dataclass(repr=False, eq=False)
class Optimum:
    """Each field also has the leading axes of the values, if they have any."""

    centers: Array  #: (k,), in increasing order; with fewer distinct values, the last is repeated
    breaks: Array  #: (k - 1,), float64: cluster c has the values above break c - 1, up to break c
    labels: Array  #: int32, shaped like the values
    inertia: float | Any

    def predict(self, x: Any, *, n_threads: int | None = None) -> Array:
        """The cluster of each value. With several problems, ``x`` begins with their axes."""
        refuse_conflicts("kmeans_1d", rows=x)
        x, leading, k = as_numbers(x, "x"), self.centers.shape[:-1], self.centers.shape[-1]
        if x.shape[: len(leading)] != leading:
            raise ValueError(f"x has shape {x.shape}, but must begin with the problems', {leading}")
        if not x.size:
            return np.empty(x.shape, np.int32)
        refuse_values(x.reshape(len(x), -1) if x.ndim else x[None], "x")
        values = np.array(x, np.float64, order="C").reshape(math.prod(leading), -1)
        breaks = np.array(self.breaks, np.float64, order="C").reshape(len(values), k - 1)
        return (label_by_breaks(make_team(n_threads), values, breaks) % k).reshape(x.shape)

    def __repr__(self) -> str:
        rows = f" in each of {np.size(self.inertia):,} rows" * (self.centers.ndim > 1)
        return f"<Optimum: {self.centers.shape[-1]:,} clusters{rows}>"


def _weights_for(x: Array, sample_weight: Any) -> Array | None:
    """In a matrix of weights, a row of zeros prefers no value to another."""
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "sample_weight")
    if x.ndim == 1 or weights.ndim < 2:
        return weights
    if weights.shape != x.shape:
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but must be {x.shape} or {x.shape[-1:]}"
        )
    weights = weights.reshape(-1, x.shape[-1])
    weighted = weights.any(axis=1, keepdims=True)
    return weights if weighted.all() else np.where(weighted, weights, 1)


def kmeans_1d(
    x: Any, n_clusters: int, *, sample_weight: Any = None, n_threads: int | None = None
) -> Optimum:
    """The clusters of least inertia for a vector of values, or for each row of an array.

    Args:
        x: A dense array. Each row, along its last axis, is a problem of its own.
        n_clusters: The number of clusters, k.
        sample_weight: A non-negative weight for each value. The rows may share one vector.
            A row whose own weights are all zero is fitted without weights.
        n_threads: Threads for this call. The answer is the same for any number, on any machine.
    """
    refuse_conflicts("kmeans_1d", rows=x)
    x, k, team = as_numbers(x, "x"), as_count(n_clusters, "n_clusters"), make_team(n_threads)
    if not x.ndim or not x.size:
        raise ValueError(f"x must be a vector or an array with some values, not of shape {x.shape}")
    if x.ndim == 2 and x.shape[1] == 1 < len(x):
        raise ValueError(
            "x is a column, but each row of a matrix is a problem: pass it as a vector"
        )

    def name_of(p: int) -> str:
        place = ", ".join(map(str, np.unravel_index(p, x.shape[:-1])))
        return f"x[{place}]" if place else "x"

    problems = as_stacked(x.reshape(-1, x.shape[-1], 1), _weights_for(x, sample_weight), "x")
    check_each(problems, k, name_of, "values")
    batches = bundle(np.arange(problems.count), problems.sizes + 8 * k, BATCH_VALUES)
    parts = run_jobs(team, lambda chosen, own: solve_lines(problems.part(chosen), k, own), batches)
    centers, breaks, labels, inertia, empty = map(np.concatenate, zip(*parts, strict=True))
    warn_of_empty_problems(empty, k, name_of)
    leading = x.shape[:-1]
    errors = inertia.reshape(leading) if leading else float(inertia[0])
    centers, breaks = centers.reshape(*leading, k), breaks.reshape(*leading, k - 1)
    return Optimum(centers, breaks, labels.reshape(x.shape), errors)
