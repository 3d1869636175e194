"""scikit-learn's functions, on fastlloyd's engine."""

from typing import Any

from ..arrays import Array
from ..backends import make_team, open_source
from ..data.checks import as_count, check_magnitude
from ..options import Metric
from ..randomness import resolve_random_state
from ..seeding.plusplus import default_trials, plus_plus
from ..seeding.uniform import draw_distinct
from .classes import KMeans


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    """Return the centres, labels and inertia of :class:`KMeans`, which takes the ``options``."""
    model = KMeans(n_clusters, **options).fit(X, sample_weight=sample_weight)
    return (model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_)[
        : 3 + bool(return_n_iter)
    ]


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    metric: Metric = "euclidean",
    n_threads: int | None = None,
) -> tuple[Array, Array]:
    """Return k-means++'s seeds and their row numbers. ``x_squared_norms`` is not needed."""
    k = as_count(n_clusters, "n_clusters")
    trials = (
        default_trials(k) if n_local_trials is None else as_count(n_local_trials, "n_local_trials")
    )
    random = resolve_random_state(random_state)[0]
    with open_source(X, sample_weight, metric, make_team(n_threads)) as source:
        check_magnitude(source.magnitude, "X")
        if source.n < k:
            raise ValueError(f"n_samples={source.n} should be >= n_clusters={k}.")
        if x_squared_norms is not None and len(x_squared_norms) != source.n:
            raise ValueError(
                f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the "
                f"length of n_samples {source.n}."
            )
        source.prepare("auto", k, 0)
        first = int(draw_distinct(source, 1, random)[0])
        rows = plus_plus(source, first, random.random_sample((k - 1, trials)))[0]
        return source.take(rows).astype(source.dtype, copy=False), rows
