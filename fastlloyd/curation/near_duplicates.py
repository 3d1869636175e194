"""Semantic de-duplication: the rows that point nearly the same way as an earlier one."""

import numbers
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import local_source, make_team
from ..backends.dense import DenseSource
from ..compatibility import refuse_conflicts
from ..data.checks import LARGEST, as_count, refuse_values
from ..data.dense import unit_scales
from ..data.intake import as_rows, check_width
from ..data.memory import available_memory, is_mapped
from ..kernels.exact.fingerprints import first_copy_of_each
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team
from ..model.base import Model, as_model
from ..model.members import on_host
from ..thresholds.answer import AUTO_PROBES, EXACT_SEARCH, FEW_CLUSTERS, PAIR_COLUMNS
from .keeping import Shelf, find_representatives
from .pair_search import Part

Probes = int | Literal["auto", "all"]

#: Multiples of one row are nearer than this as unit vectors. A norm adds 2**16 squares in turn at
#: most, so it errs by under 2**-37, and the two lie under 2**-36 apart.
SAME_DIRECTION = 2.0**-70
#: The most rows in a span, and the share of the free memory that one from a mapped file may fill.
SPAN_ROWS, SPAN_SHARE = 1 << 22, 1 / 4


def check_threshold(threshold: Any) -> float:
    if not isinstance(threshold, numbers.Real) or isinstance(threshold, bool):
        raise TypeError(f"threshold must be a number, not {threshold!r}")
    if not -1 <= float(threshold) <= 1:
        raise ValueError(f"threshold is a cosine similarity, from -1 to 1, not {threshold}")
    return float(threshold)


def count_probes(probes: Any, shape: tuple[int, int], corpus_rows: int, k: int) -> int | None:
    """How many of ``k`` clusters each row searches, or None for all."""
    if isinstance(probes, str):
        n, d = shape
        quick = (n * (n - 1) // 2 + n * corpus_rows) * (d + PAIR_COLUMNS) <= EXACT_SEARCH
        if probes not in ("auto", "all"):
            raise ValueError(f"probes must be one of 'auto', 'all' or a number, not {probes!r}")
        if probes == "all" or quick or not FEW_CLUSTERS < k < n:
            return None
        probes = AUTO_PROBES
    return count if (count := as_count(probes, "probes")) < k else None


def _dense_rows(X: Any, columns: list[str] | None, **options: Any) -> tuple[Array, Any]:
    refuse_conflicts("near_duplicates", rows=X)
    X, names = as_rows(X, columns, **options)
    refuse_conflicts("near_duplicates", rows=X)  # a table may hold a sparse matrix
    return X, names


def _as_groups(labels: Any, n: int) -> Array:
    labels = np.asarray(on_host(labels))
    if labels.shape != (n,) or labels.dtype.kind not in "iu":
        raise ValueError(
            "result must be a model, a fitted estimator, or an integer for each of the "
            f"{n:,} rows, such as their labels"
        )
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def _model_of(team: Team, X: Array, groups: Array) -> Model:
    """The mean direction of each group. One without any keeps that of its first row."""
    source = local_source(X, None, "cosine", team)
    assert isinstance(source, DenseSource)
    centers = source.take(np.unique(groups, return_index=True)[1])
    source.take_means(means := source.make_means(len(centers)), np.arange(len(centers)), groups)
    means.place(centers)
    return Model(centers, metric="cosine")


class _Reader(NamedTuple):
    """What turns any span of the user's rows into a part."""

    team: Team
    scaled: Callable[[Array], Array]
    probe: Callable[[Array, slice], Array]  #: the clusters that a span's scaled rows probe

    def shelf(self, X: Array, name: str) -> Shelf:
        size, known = SPAN_ROWS, dict[int, Array]()
        if is_mapped(X) and len(X):
            size = min(size, max(int(SPAN_SHARE * available_memory()) // X[0].nbytes, 1))

        def read(span: slice) -> Part:
            scales = unit_scales(self.team, rows := self.scaled(X[span]), name, span.start)
            if not scales.min() >= 1 / LARGEST:  # so some row is too long, or has no length at all
                refuse_values(rows, name, span.start)
            if span.start not in known:
                known[span.start] = self.probe(rows, span).reshape(len(rows), -1)
            return Part(view_rows(rows, scales), known[span.start])

        return Shelf([slice(i, min(i + size, len(X))) for i in range(0, len(X), size)], read)


def near_duplicates(
    X: Any,
    result: Any,
    threshold: float,
    probes: Probes = "auto",
    against: Any = None,
    *,
    return_similarity: bool = False,
    n_threads: int | None = None,
) -> Any:
    """For each row, the position of the row that stands for it: an earlier one, or itself.

    Rows are taken in order. One is kept, and stands for itself, unless its cosine similarity to an
    earlier kept row is at least ``threshold``. Then the first such row that the search meets stands
    for it. The answer is the same for any threads or machine.

    Args:
        X: Dense rows, which may be a memory map that is larger than memory.
        result: Any model of such rows, or an integer label for each row. After a fit with
            ``standardize``, the rows are compared in standard units.
        threshold: From -1 to 1. At 1, only rows with the same direction are duplicates.
        probes: Two rows are compared if they share one of so many nearest clusters. "all" misses
            nothing. "auto" is that for data small enough to take seconds, and otherwise 4.
        against: A corpus, all of whose rows count as kept and as earlier than those of ``X``. It
            may be mapped too. Its row j is given as ``len(X) + j``.
        return_similarity: Also return each row's cosine similarity to the one that stands for it.
        n_threads: Threads for this call.
    """
    limit = max(2 - 2 * check_threshold(threshold), SAME_DIRECTION)
    team, model = make_team(n_threads), as_model(result)
    X, columns = _dense_rows(X, model.columns if model else None)
    columns, corpus = model.columns or columns if model else columns, X[:0]
    if against is not None:
        corpus = _dense_rows(against, columns, may_be_empty=True)[0]
    if corpus.ndim == 2 and corpus.shape[1] != X.shape[1]:
        raise ValueError(f"against has {corpus.shape[1]} columns, but X has {X.shape[1]}")
    if model:
        check_width(X, model.centers.shape[1])
    groups = np.empty(0, np.int32) if model else _as_groups(result, len(X))
    k = len(model.centers) if model else int(groups.max()) + 1
    count = count_probes(probes, X.shape, len(corpus), k)
    if count and not model and (count > 1 or len(corpus)):
        model = _model_of(team, X, groups)
    elif count and not model:
        groups = groups[first_copy_of_each(team, view_rows(X))]

    def probe(rows: Array, span: slice) -> Array:
        if count and model:
            return model._predictor(n_threads)._replace(scaling=None).nearest(rows, count)[0]
        return groups[span] if count else np.zeros(len(rows), np.int32)

    reader = _Reader(team, model._predictor().scaled if model else np.asarray, probe)
    shelves = reader.shelf(X, "X"), reader.shelf(corpus, "against")
    representatives, distances = find_representatives(team, *shelves, limit, k if count else 1)
    return (representatives, 1 - distances / 2) if return_similarity else representatives
