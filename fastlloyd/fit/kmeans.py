"""The main call, and ``fit``, the step that the other interfaces share with it."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..backends import local_source, make_team, open_source
from ..constraints.limits import Limit
from ..data.checks import as_centers
from ..empty_clusters import EmptyClusterWarning, describe_empty_clusters
from ..inputs import Inputs, take_in
from ..kernels.runtime.clock import compile_time, working_time
from ..model.base import as_start
from ..options import Algorithm, CountOrAuto, Device, Empty, Init, Metric, Options
from ..randomness import RandomStateLike
from ..results import KMeansResult
from .checkpoint import Checkpoint
from .minibatch import fit_source_in_batches
from .restarts import Step
from .training import fit_source


def start_for(inputs: Inputs, options: Options) -> Any:
    """``init``, with any centres in the units of the inputs."""
    if not (options.given_centers and inputs.scaling):
        return options.init
    d = len(inputs.scaling.mean)
    return inputs.scaling.apply(as_centers(options.init, "init", d))


def _fit_where_the_rows_are(
    inputs: Inputs, options: Options, checkpoint: Checkpoint | None
) -> KMeansResult:
    began, X, team = working_time(), inputs.X, make_team(options.n_threads)
    if options.batch_size:
        return fit_source_in_batches(local_source(X, inputs.weights, options.metric, team), options)
    with open_source(X, inputs.weights, options.metric, team, options.device) as source:
        opened = working_time()
        result = fit_source(source, options, checkpoint)
    result.stats._add_time("preparing", opened - began)
    return result


def fit(inputs: Inputs, options: Options, checkpoint: Checkpoint | None = None) -> KMeansResult:
    """A whole fit, which gives no warning. The inputs decide whether it is standardized."""
    options.refuse_conflicts(rows=inputs.X)
    if options.given_centers:
        options = replace(options, init=as_start(options.init, inputs.columns))
    scaled = replace(options, init=start_for(inputs, options))
    compiled_before = compile_time()
    result = _fit_where_the_rows_are(inputs, scaled, checkpoint)
    if compiling := compile_time() - compiled_before:
        result.stats._add_time("compiling", compiling)
    if options.given_centers:  # in the original units
        result.settings["init"] = as_centers(options.init, "init", result.centers.shape[1])
    result.settings["standardize"] = inputs.scaling is not None
    result.columns, result.scaling = inputs.columns, inputs.scaling
    return result


def warn_of_empty_clusters(result: KMeansResult) -> None:
    """Points at the code that called this one's caller."""
    if empty := result.stats.empty_clusters:
        in_batches = bool(result.settings.get("batch_size"))
        trim = result.settings.get("trim", 0.0)
        message = describe_empty_clusters(len(result.centers), empty, in_batches, trim)
        warnings.warn(message, EmptyClusterWarning, stacklevel=3)


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    init: Init | Any = Options.init,
    n_init: CountOrAuto = Options.n_init,
    max_iter: int = Options.max_iter,
    tol: float | None = Options.tol,
    random_state: RandomStateLike = Options.random_state,
    sample_weight: Any = None,
    algorithm: Algorithm = Options.algorithm,
    metric: Metric = Options.metric,
    empty: Empty = Options.empty,
    train_size: int | float | None = Options.train_size,
    refine: bool = Options.refine,
    size_min: Limit = Options.size_min,
    size_max: Limit = Options.size_max,
    weight_min: Limit = Options.weight_min,
    weight_max: Limit = Options.weight_max,
    trim: float = Options.trim,
    standardize: bool = Options.standardize,
    batch_size: int | None = Options.batch_size,
    verify: bool = Options.verify,
    n_threads: int | None = Options.n_threads,
    device: Device = Options.device,
    progress: bool = Options.progress,
    callback: Callable[[Step], object] | None = Options.callback,
    n_local_trials: int | None = Options.n_local_trials,
    track_inertia: bool = Options.track_inertia,
) -> KMeansResult:
    """Cluster the rows of ``X``.

    The same data, settings and seed give the same bits, whatever ``algorithm``, ``n_threads``,
    ``device`` or machine.

    Args:
        X: Rows by columns: an array, tensor, memory map, list, table, column of vectors, SciPy
            sparse matrix, Dask collection or GPU array. It is never changed.
        n_clusters: The number of clusters, k.
        init: "k-means++" (greedy), "hierarchical", "k-means||", "random", an array of centres,
            or a callable ``init(X, n_clusters, random_state)`` that returns k of them. "auto" is
            "hierarchical" where k is large, and otherwise "k-means++". If an array has fewer than
            k centres, k-means++ seeds the rest. A model or a fitted estimator stands for its
            centres.
        n_init: Restarts; the lowest inertia wins. "auto" is 10 for "random" and callables, else 1.
        max_iter: The most iterations of a run. With 0, the rows are only labelled.
        tol: Stop once the centres' shifts are this small, relative to the data's spread. By
            default 1e-4, or with ``batch_size`` 0.
        random_state: A seed or NumPy generator. None draws a seed from NumPy's global state.
        sample_weight: A non-negative weight for each row.
        algorithm: "auto", "lloyd", "elkan", "hamerly", "yinyang", "cohort", "boxes" or "plain".
        metric: "euclidean" or "cosine".
        empty: Whether an empty cluster takes the farthest row ("relocate") or stays ("keep").
        train_size: Train on this many random rows, or this share of them, then label them all.
        refine: Search for a better optimum after convergence.
        size_min: The fewest rows that a cluster may have. Each limit may also be a list, with
            a value for each cluster.
        size_max: The most. Each iteration's labels are the best that keep both limits.
        weight_min: The least total ``sample_weight`` that a cluster may have.
        weight_max: The most. Rows are never split, so these labels are only nearly the best.
        trim: The share of the weight, farthest from its centres, to leave out of the means and
            the inertia. The result's ``outliers`` marks those rows.
        standardize: Bring each column to mean 0 and variance 1 first. Centres given as ``init``
            are in the original units.
        batch_size: Learn from random batches of this many rows (mini-batch k-means).
        verify: Run a plain Lloyd in step, and raise ``VerificationError`` at any difference.
        n_threads: Threads for this call. By default, as many as the process is allowed.
        device: "cpu" or "cuda".
        progress: Show progress bars.
        callback: Called with a ``Step`` after each iteration or batch. Returning true ends the fit.
        n_local_trials: Candidates for each k-means++ seed: 2 + ln k by default, 1 for plain.
        track_inertia: Record each iteration's inertia in ``history``.
    """
    options = Options.among(locals())
    result = fit(take_in(X, sample_weight, options.standardize), options)
    warn_of_empty_clusters(result)
    return result
