"""Renumbering one clustering to agree with another."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import local_source, make_team
from ..extras import require
from .base import Model, as_model


def _pair(costs: Array) -> Array:
    """For each row of ``costs``, its partner column; rows left over get the next numbers."""
    rows, partners = require("scipy.optimize", "sklearn").linear_sum_assignment(costs)
    numbers = np.full(len(costs), -1, np.int32)
    numbers[rows] = partners
    numbers[numbers < 0] = costs.shape[1] + np.arange(len(costs) - len(rows))
    return numbers


def _match_labels(reference: Array, labels: Array) -> Array:
    if not {reference.dtype.kind, labels.dtype.kind} <= set("iu"):
        raise TypeError("match_clusters takes two models, or two arrays of integer labels")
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


def _labels_of(value: Any) -> Array:
    return np.asarray(getattr(value, "labels_", getattr(value, "labels", value)))


def _match_models(reference: Model, result: Model) -> Model:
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
    theirs = reference._as_start(None)
    theirs = result.scaling.apply(theirs) if result.scaling else theirs
    ours = local_source(result.centers, None, "euclidean", make_team(None))
    return result._renumbered(_pair(ours.table(np.array(theirs, np.float64, order="C"))))


def match_clusters(reference: Any, result: Any) -> Any:
    """Renumber the clusters of ``result`` to agree best with those of ``reference``.

    Given two models or fitted estimators, pairs their centres at the least total squared distance,
    and returns a renumbered copy of the second model; the two may come from different rows. Given
    two arrays of labels for the same rows, pairs clusters at the greatest overlap, and returns
    renumbered labels. Clusters without a partner get new numbers.
    """
    first, second = as_model(reference), as_model(result)
    if not (first and second):
        return _match_labels(_labels_of(reference), _labels_of(result))
    return _match_models(first, second)
