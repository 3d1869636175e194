"""A result together with the rows that it describes, of which it keeps no copy."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import spread_rows
from .members import as_labels, on_host
from .result import KMeansResult

#: So many rows are measured again. Rows that were only rounded or normalised since then pass.
_CHECKED_ROWS, _TOLERANCE = 32, 0.01
_FOR_OTHER_ROWS = "for other rows or centres than the fit's, use result.assign(X) as the result"


def result_for(result: KMeansResult, X: Any, n_threads: int | None = None) -> KMeansResult:
    """The result with the labels and distances of addressable rows ``X``, in NumPy arrays.

    One that has labels must be about these rows. One that has none labels them.
    """
    if result.labels is None:
        return result.assign(X, n_threads=n_threads)
    result = replace(result, **{name: on_host(part) for name, part in result.by_row().items()})
    model, labels = result.model(n_threads), as_labels(result.labels, len(result.centers))
    if X.shape[0] != len(labels):
        raise ValueError(
            f"X has {X.shape[0]:,} rows, but the result {len(labels):,}: {_FOR_OTHER_ROWS}"
        )
    rows = spread_rows(len(labels), _CHECKED_ROWS)
    found = model.distances(X[rows], labels[rows])
    if result.distances is None:  # as in an older model file, whose labels are the nearest
        kept = model.nearest(X[rows], "cpu", lambda: None)[1]
        result = replace(result, distances=model.distances(X, labels))
    else:
        kept = result.distances[rows]
    for row in rows[~np.isclose(found, kept, _TOLERANCE, _TOLERANCE * kept.mean())][:1]:
        raise ValueError(f"row {row} of X is not the result's row {row}: {_FOR_OTHER_ROWS}")
    return result
