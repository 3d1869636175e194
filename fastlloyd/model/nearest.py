"""The nearest centres of new rows, on the same screen as a fit and with no n x k table."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team, open_source
from ..constraints.partition import SteeredPartition
from ..data.checks import as_centers, as_count, as_numbers
from ..data.containers import is_empty, is_on_gpu, is_remote
from ..data.dense import unit_scales
from ..data.intake import as_rows, check_width, ordered_like
from ..options import Options
from .prepared import label_for


def for_no_rows(X: Any, dtype: type, *tail: int) -> Any:
    """An empty answer, which lies where the answer for any other such ``X`` would."""
    if is_on_gpu(X):
        from ..backends.cuda.device import arrays

        return arrays().empty((0, *tail), dtype)
    return (
        np.empty_like(X, dtype, shape=(0, *tail)) if is_remote(X) else np.empty((0, *tail), dtype)
    )


def _checked_centers(centers: Array, d: int, m: int) -> Array:
    centers = as_centers(centers, "centers", d)
    if as_count(m, "m") > len(centers):
        raise ValueError(f"m={m} is more than the {len(centers)} centers")
    return centers


def nearest(
    X: Any,
    centers: Any,
    m: int = 1,
    *,
    metric: str = "euclidean",
    n_threads: int | None = None,
    device: str = "cpu",
) -> tuple[Any, Any]:
    """Find the ``m`` nearest centres of each row, ties going to the lowest index.

    Returns int32 labels and float64 **squared** distances, of shape (n,) for ``m=1`` and (n, m),
    nearest first, otherwise. With ``metric="cosine"``, rows and centres count as unit vectors.
    """
    X, columns = as_rows(X, may_be_empty=True)
    centers = ordered_like(centers, columns, "centers")
    if is_empty(X):
        _checked_centers(centers, (X if X.ndim == 2 else np.atleast_1d(centers)).shape[-1], m)
        tail = (m,) * (m > 1)
        return for_no_rows(X, np.int32, *tail), for_no_rows(X, np.float64, *tail)
    with open_source(X, None, metric, make_team(n_threads), device) as source:
        centers = _checked_centers(centers, source.d, m)
        if source.spherical:
            centers *= unit_scales(source.team, centers, "centers")[:, None]
        return source.nearest(centers, int(m))


def predict(
    model: Any,
    X: Any,
    centers: Any,
    metric: str,
    n_threads: int | None,
    device: str = "cpu",
    size_min: int | None = None,
    size_max: int | None = None,
) -> Any:
    """Labels alone, for the fitted centres of ``model``, which are used just as they are."""
    limited = size_min is not None or size_max is not None
    steering = Options(size_min=size_min, size_max=size_max).steering if limited else None
    centers = as_numbers(centers, "centers")
    if is_empty(X):
        check_width(X, centers.shape[-1])
        if steering and steering.limits:
            steering.limits.check(0, len(centers))
        return for_no_rows(X, np.int32)
    with open_source(X, None, metric, make_team(n_threads), device) as source:
        if centers.ndim == 2 and source.d != centers.shape[1]:
            raise ValueError(f"X has {source.d} columns, but the centres have {centers.shape[1]}")
        if not steering:
            return label_for(model, source, centers)
        centers = as_centers(centers, "centers", source.d)
        partition = SteeredPartition(
            steering.check(source, len(centers)), "auto", centers, steering
        )
        partition.assign(centers)
        return partition.labels()
