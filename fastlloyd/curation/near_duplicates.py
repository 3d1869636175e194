"""Semantic de-duplication: the rows of one cluster that point nearly the same way."""

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team
from ..compatibility import refuse_conflicts
from ..data.checks import LARGEST, as_matrix, refuse_values
from ..data.dense import unit_scales
from ..data.memory import available_memory, is_mapped
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team
from ..kernels.screening.screen import MAX_INTEGER_COLUMNS, make_screen, with_int16_blocks
from ..kernels.simd.dots import SHORT_MOST
from ..kernels.simd.target import BYTE_DOT, SHORT_SUMS
from ..model.base import as_model
from ..model.members import as_labels, on_host
from ..model.pairing import result_for
from ..model.prediction import addressable_rows
from ..search.screening import INTEGER_COLUMNS
from .pair_search import find_representatives

#: Multiples of one row are nearer than this as unit vectors. A norm adds 2**16 squares in turn at
#: most, so it errs by under 2**-37, and the two lie under 2**-36 apart.
SAME_DIRECTION = 2.0**-70
#: No value of two unit vectors differs by more.
_WIDEST_DIFFERENCE = 2.0


def check_threshold(threshold: Any) -> float:
    if not isinstance(threshold, numbers.Real) or isinstance(threshold, bool):
        raise TypeError(f"threshold must be a number, not {threshold!r}")
    if not -1 <= float(threshold) <= 1:
        raise ValueError(f"threshold is a cosine similarity, from -1 to 1, not {threshold}")
    return float(threshold)


def _rows_and_labels(X: Any, result: Any, n_threads: int | None) -> tuple[Array, Array]:
    model = as_model(result)
    refuse_conflicts("near_duplicates", rows=X)
    X = addressable_rows(X, model.columns if model else None)
    refuse_conflicts("near_duplicates", rows=X)  # a table may hold a sparse matrix
    if model:
        labels = result_for(model, X, n_threads).labels
        return as_matrix(model._prepare(X), "X"), as_labels(labels, len(model.centers))
    labels = np.asarray(on_host(result))
    if labels.shape != (len(X),) or labels.dtype.kind not in "iu":
        raise ValueError(
            "result must be a model, a fitted estimator, or an integer for each of the "
            f"{len(X):,} rows, such as their labels"
        )
    return X, np.unique(labels, return_inverse=True)[1].astype(np.int32)


def _checked_scales(team: Team, X: Array) -> Array:
    scales = unit_scales(team, X, "X")
    if not scales.min() >= 1 / LARGEST:  # so some row is too long, or has no length at all
        refuse_values(X, "X")
    return scales


def _search(team: Team, X: Array, scales: Array, labels: Array, limit: float) -> Array:
    d = X.shape[1]
    integer = bool(BYTE_DOT) and INTEGER_COLUMNS <= d <= MAX_INTEGER_COLUMNS
    screen = make_screen(np.zeros(d), _WIDEST_DIFFERENCE, integer)
    if integer and SHORT_SUMS:  # rows are coded as centres, whose halves are then no longer
        screen = with_int16_blocks(screen, math.isqrt(SHORT_MOST) + 1.0, np.zeros(d))
    return find_representatives(team, view_rows(X, scales), screen, labels, limit)


def _batches_of_clusters(labels: Array, most_rows: int) -> Iterator[Array]:
    """The rows of whole clusters, in order. Only a batch of one cluster has over ``most_rows``."""
    first, rows = 0, 0
    for cluster, size in enumerate(np.bincount(labels).tolist()):
        if rows and size and rows + size > most_rows:
            yield np.flatnonzero((first <= labels) & (labels < cluster))
            first, rows = cluster, 0
        rows += size
    yield np.flatnonzero(first <= labels)


def _search_on_disk(
    team: Team, X: Array, scales: Array, labels: Array, limit: float, most_rows: int
) -> Array:
    """A cluster's rows lie all over the file, so those of many are read in one sweep."""
    representatives = np.arange(len(X))
    for rows in _batches_of_clusters(labels, most_rows):
        if len(rows) <= most_rows:
            representatives[rows] = rows[_search(team, X[rows], scales[rows], labels[rows], limit)]
        else:  # it stays on disk, and every other row is a cluster of its own
            alone = np.arange(1, len(X) + 1, dtype=np.int32)
            alone[rows] = 0
            representatives[rows] = _search(team, X, scales, alone, limit)[rows]
    return representatives


def near_duplicates(
    X: Any, result: Any, threshold: float, *, n_threads: int | None = None
) -> Array:
    """For each row, the position of the row that stands for it: an earlier one, or itself.

    A cluster's rows are taken in order. A row is kept, and stands for itself, unless its cosine
    similarity to an earlier kept row of its cluster is at least ``threshold``. Then the first such
    row stands for it. The answer is the same for any threads or machine.

    Args:
        X: Dense rows, which may be a memory map that is larger than memory.
        result: The fit of these rows, a model without labels, or an integer label for each row.
            After a fit with ``standardize``, the rows are compared in standard units.
        threshold: From -1 to 1. At 1, only rows with the same direction are duplicates.
        n_threads: Threads for this call.
    """
    limit = max(2 - 2 * check_threshold(threshold), SAME_DIRECTION)
    team, (X, labels) = make_team(n_threads), _rows_and_labels(X, result, n_threads)
    scales = _checked_scales(team, X)
    if is_mapped(X) and X.nbytes > (room := available_memory() // 2):
        return _search_on_disk(team, X, scales, labels, limit, room // X[0].nbytes)
    return _search(team, X, scales, labels, limit)
