"""Renumbering one clustering to agree with another."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import local_source, make_team
from ..data.checks import is_remote
from ..extras import require
from .result import KMeansResult


def _pair(costs: Array) -> Array:
    """For each row of ``costs``, its partner column; rows left over get the next numbers."""
    rows, partners = require("scipy.optimize", "sklearn").linear_sum_assignment(costs)
    numbers = np.full(len(costs), -1, np.int32)
    numbers[rows] = partners
    numbers[numbers < 0] = costs.shape[1] + np.arange(len(costs) - len(rows))
    return numbers


def _match_labels(reference: Array, labels: Array) -> Array:
    if not {reference.dtype.kind, labels.dtype.kind} <= set("iu"):
        raise TypeError("match_clusters takes two results, or two arrays of integer labels")
    if reference.ndim != 1 or reference.shape != labels.shape:
        raise ValueError(
            f"the labels have shapes {reference.shape} and {labels.shape}, not one a row each"
        )
    (names, theirs), (own, ours) = (
        np.unique(part, return_inverse=True) for part in (reference, labels)
    )
    overlap = np.bincount(ours * len(names) + theirs, minlength=len(own) * len(names))
    spare = int(names[-1]) + 1 + np.arange(len(own))
    return np.concatenate((names.astype(np.int64), spare))[_pair(-overlap.reshape(len(own), -1))][
        ours
    ]


def match_clusters(reference: Any, result: Any) -> Any:
    """Renumber the clusters of ``result`` to agree best with those of ``reference``.

    Given two results, pairs their centres at the least total squared distance, and returns a
    renumbered copy of ``result``; the two may come from different rows. Given two arrays of labels
    for the same rows, pairs clusters at the greatest overlap, and returns renumbered labels.
    Clusters without a partner get new numbers.
    """
    reference, result = (getattr(part, "result_", part) for part in (reference, result))
    if not (isinstance(reference, KMeansResult) and isinstance(result, KMeansResult)):
        return _match_labels(
            *(np.asarray(getattr(part, "labels", part)) for part in (reference, result))
        )
    if reference.centers.shape[1] != result.centers.shape[1] or len(reference.centers) > len(
        result.centers
    ):
        raise ValueError(
            f"result's centres, of shape {result.centers.shape}, need the columns and at least the "
            f"rows of reference's, of shape {reference.centers.shape}"
        )
    if reference.columns and result.columns and reference.columns != result.columns:
        raise ValueError(
            f"the results have different columns: {reference.columns} and {result.columns}"
        )
    theirs = reference.scaling.undo(reference.centers) if reference.scaling else reference.centers
    theirs = result.scaling.apply(theirs) if result.scaling else theirs
    ours = local_source(result.centers, None, "euclidean", make_team(None))
    numbers, labels = _pair(ours.table(np.array(theirs, np.float64, order="C"))), result.labels
    if labels is not None:
        labels = (
            labels.map_blocks(numbers.take, dtype=np.int32)
            if is_remote(labels)
            else np.asarray(numbers, like=labels)[labels]
        )
    return replace(result, centers=result.centers[np.argsort(numbers)], labels=labels)
