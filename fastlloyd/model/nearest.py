"""The nearest centres of new rows, on the same screen as a fit and with no n x k table."""

from typing import Any

from ..arrays import PerRow
from ..backends import METRICS, make_team
from ..data.checks import as_centers, as_choice, as_count
from ..data.containers import is_empty
from ..data.dense import unit_scales
from ..data.intake import as_rows, ordered_like
from ..options import Device, Metric
from .base import as_model
from .prediction import Predictor


def nearest(
    X: Any,
    centers: Any,
    m: int = 1,
    *,
    metric: Metric | None = None,
    n_threads: int | None = None,
    device: Device = "cpu",
) -> tuple[PerRow, PerRow]:
    """Find the ``m`` nearest centres of each row, ties going to the lowest index.

    Returns int32 labels and float64 **squared** distances, of shape (n,) for ``m=1`` and (n, m),
    nearest first, otherwise. With ``metric="cosine"``, rows and centres count as unit vectors.
    A model or a fitted estimator, as ``centers``, brings its own metric, scaling and columns.
    """
    model, m = as_model(centers), as_count(m, "m")
    X, columns = as_rows(X, model.columns if model else None, may_be_empty=True)
    if model:
        if metric not in (None, model.metric):
            raise ValueError(f"metric is {metric!r}, but the model's is {model.metric!r}")
        predictor = model._predictor(n_threads, device)
    else:
        metric, team = "euclidean" if metric is None else metric, make_team(n_threads)
        centers = ordered_like(centers, columns, "centers")
        cosine = as_choice(metric, "metric", METRICS) == "cosine"
        if cosine or centers.ndim != 2 or is_empty(X):  # otherwise the search checks them
            centers = as_centers(centers, "centers", centers.shape[-1] if centers.ndim else 1)
        if cosine:
            centers *= unit_scales(team, centers, "centers")[:, None]
        predictor = Predictor(centers, metric, None, team, device)
    if m > len(predictor.centers):
        raise ValueError(f"m={m} is more than the {len(predictor.centers)} centers")
    return predictor.nearest(X, m)
