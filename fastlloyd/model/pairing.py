"""A result together with the rows that it describes, of which it keeps no copy."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..arrays import spread_rows
from .base import Model
from .members import as_labels, on_host

AnyModel = TypeVar("AnyModel", bound=Model)

#: So many rows are measured again. Rows that were only rounded or normalised since then pass.
_CHECKED_ROWS, _TOLERANCE = 32, 0.01
_FOR_OTHER_ROWS = "for other rows or centres than the fit's, use result.assign(X) as the result"


def result_for(result: AnyModel, X: Any, n_threads: int | None = None) -> AnyModel:
    """The result with the labels and distances of addressable rows ``X``, in NumPy arrays.

    One that has labels must be about these rows. One that has none labels them.
    """
    if result.labels is None:
        return result.assign(X, n_threads=n_threads)
    result = replace(result, **{name: on_host(part) for name, part in result._by_row().items()})
    predictor, labels = result._predictor(n_threads), as_labels(result.labels, len(result.centers))
    if X.shape[0] != len(labels):
        raise ValueError(
            f"X has {X.shape[0]:,} rows, but the result {len(labels):,}: {_FOR_OTHER_ROWS}"
        )
    rows = spread_rows(len(labels), _CHECKED_ROWS)
    found, kept, allowed = predictor.distances(X[rows], labels[rows]), result.distances, 0
    if kept is None:  # a hierarchy or an older model file, in which most labels are the nearest
        kept, allowed = predictor.nearest_on_host(X[rows], lambda: None)[1], len(rows) // 2
    else:
        kept = kept[rows]
    if (
        len(others := rows[~np.isclose(found, kept, _TOLERANCE, _TOLERANCE * kept.mean())])
        > allowed
    ):
        row = others[0]
        raise ValueError(f"row {row} of X is not the result's row {row}: {_FOR_OTHER_ROWS}")
    if result.distances is None:
        result.distances = predictor.distances(X, labels)
    if result.inertia is None:
        result.inertia = result._summed_inertia(n_threads)
    return result
