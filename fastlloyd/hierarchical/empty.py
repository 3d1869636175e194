"""Giving rows to the clusters that have none."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..protocols import CellChoices, CellSource
from .steps import Clusters, Job, with_further
from .swaps import draw_rows, survey
from .tree import Level


def _deal(count: int, errors: Array) -> Array:
    """Quotas, dealt round the clusters that have any error, from the greatest down."""
    worst = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]
    return np.bincount(np.resize(worst, count) if len(worst) else worst, minlength=len(errors))


def fill_empty(source: CellSource, level: Level, clusters: Clusters, labels: Any, job: Job) -> Any:
    """Move their centres to rows of other clusters, while that fills any. Returns the labels."""
    k = before = len(level.centers)
    while 0 < len(empty := np.flatnonzero(clusters.weights == 0)) < before:
        cells, before = survey(source, labels, clusters, job), len(empty)
        rows, donors = draw_rows(cells.census, _deal(before, cells.errors), job)
        if not len(rows):
            break
        moved = empty[: len(rows)]
        clusters.put(moved, source.take(rows))
        level.parents[moved] = level.parents[donors]
        choices = with_further(np.arange(k, dtype=np.int32)[:, None], donors, moved)
        labels = clusters.step(CellChoices(labels, choices, counted=True), 0.0, job)
    return labels
