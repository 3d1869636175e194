"""The main call: check, seed, restart, verify."""

import math
import numbers
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team, open_source
from ..data.checks import as_centers, as_choice, as_count, check_magnitude
from ..kernels.runtime.threads import Team
from ..loop.iterate import Rules
from ..protocols import Source
from ..seeding import INITS, Recluster, plan_seeding
from ..seeding.uniform import draw_sample
from .checkpoint import Checkpoint
from .randomness import RandomStateLike, resolve_random_state
from .restarts import Runner, Step, better, count_work
from .result import KMeansResult, Stats, column_names


class EmptyClusterWarning(UserWarning):
    """Fewer clusters have rows than were asked for."""


def _restarts(n_init: Any, init: Any) -> int:
    fixed = not (isinstance(init, str) or callable(init))
    if isinstance(n_init, str):
        as_choice(n_init, "n_init", ["auto"])
        return 10 if callable(init) or (isinstance(init, str) and init == "random") else 1
    count = as_count(n_init, "n_init")
    return 1 if fixed else count


def make_rules(max_iter: Any, tol: Any, empty: Any, track_inertia: bool) -> Rules:
    if not isinstance(tol, numbers.Real):
        raise TypeError(f"tol must be a number, not {tol!r}")
    if not 0 <= float(tol) < math.inf:
        raise ValueError(f"tol must be finite and not negative, not {tol}")
    relocate = as_choice(empty, "empty", ["relocate", "keep"]) == "relocate"
    return Rules(as_count(max_iter, "max_iter"), float(tol), relocate, track_inertia)


def training_positions(
    source: Source, k: int, train_size: Any, random: np.random.RandomState
) -> Array | None:
    """The rows to train on, or None for all, once it is clear that they can make ``k`` clusters."""
    check_magnitude(source.magnitude, "X")
    if source.n < k:
        raise ValueError(f"n_clusters={k} is more than the {source.n} rows of X")
    if train_size is None:
        return None
    if isinstance(train_size, float | np.floating):
        if not 0 < train_size <= 1:
            raise ValueError(
                f"train_size must be a number of rows or a share in (0, 1], not {train_size}"
            )
        train_size = round(train_size * source.n)
    if as_count(train_size, "train_size", least=0) < k:
        raise ValueError(f"train_size gives {train_size} rows, fewer than n_clusters={k}")
    if train_size >= source.n:
        return None
    return draw_sample(source.n, train_size, random)


def training_rows(source: Source, k: int, train_size: Any, random: np.random.RandomState) -> Source:
    positions = training_positions(source, k, train_size, random)
    return source if positions is None else source.subset(positions)


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    init: Any = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: RandomStateLike = None,
    sample_weight: Any = None,
    algorithm: str = "auto",
    metric: str = "euclidean",
    empty: str = "relocate",
    train_size: int | float | None = None,
    refine: bool = False,
    verify: bool = False,
    n_threads: int | None = None,
    device: str = "cpu",
    progress: bool = False,
    callback: Callable[[Step], object] | None = None,
    n_local_trials: int | None = None,
    track_inertia: bool = False,
    _checkpoint: Checkpoint | None = None,
    _quiet: bool = False,
) -> KMeansResult:
    """Cluster the rows of ``X``.

    The same data, settings and seed give the same bits, whatever ``algorithm``, ``n_threads``,
    ``device`` or machine.

    Args:
        X: Rows by columns: an array, memory map, list, DataFrame, SciPy sparse matrix, Dask
            collection or GPU array. It is never changed.
        n_clusters: The number of clusters, k.
        init: "k-means++" (greedy), "k-means||", "random", an array of k centres, or a callable
            ``init(X, n_clusters, random_state)`` that returns one.
        n_init: Restarts; the lowest inertia wins. "auto" is 10 for "random" and callables, else 1.
        max_iter: The most iterations of a run.
        tol: Stop once the centres' shifts are this small, relative to the data's spread.
        random_state: A seed or NumPy generator. None draws a seed from NumPy's global state.
        sample_weight: A non-negative weight for each row.
        algorithm: "auto", "lloyd", "elkan", "hamerly", "yinyang", "cohort", "boxes" or "plain".
        metric: "euclidean" or "cosine".
        empty: Whether an empty cluster takes the farthest row ("relocate") or stays ("keep").
        train_size: Train on this many random rows, or this share of them, then label them all.
        refine: Search for a better optimum after convergence.
        verify: Run a plain Lloyd in step, and raise ``VerificationError`` at any difference.
        n_threads: Threads for this call. By default, as many as the process is allowed.
        device: "cpu" or "cuda".
        progress: Show progress bars.
        callback: Called with a ``Step`` after each iteration. Returning true ends the fit.
        n_local_trials: Candidates for each k-means++ seed: 2 + ln k by default, 1 for plain.
        track_inertia: Record each iteration's inertia in ``history``.
    """
    began = time.perf_counter()
    k, rules = as_count(n_clusters, "n_clusters"), make_rules(max_iter, tol, empty, track_inertia)
    trials = None if n_local_trials is None else as_count(n_local_trials, "n_local_trials")
    restarts = _restarts(n_init, as_choice(init, "init", INITS) if isinstance(init, str) else init)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r}")
    random, seed = resolve_random_state(random_state)
    with open_source(X, sample_weight, metric, make_team(n_threads), device) as everything:
        source = training_rows(everything, k, train_size, random)
        name = source.prepare(algorithm, k, rules.max_iter)
        runner = Runner(k, name, rules, verify, progress, callback, _checkpoint)
        stats = Stats(name, source.team.size)
        stats.add_time("preparing", time.perf_counter() - began)
        recluster = recluster_with(source.team)
        seedings = (
            plan_seeding(init, source, k, trials, random, recluster) for _ in range(restarts)
        )
        best = runner.best_of(source, seedings, restarts, stats)
        if refine and k > 1 and not best.outcome.stopped:
            best = better(
                source, best, count_work(stats, source, runner.refine(source, best, random))
            )
        outcome, labelled = best.outcome, best
        if not best.occupied:
            raise ValueError(
                "sample_weight is zero for every row trained on, or those rows are empty"
            )
        if source is not everything:
            name = everything.prepare("lloyd", k, 0)
            labelled = Runner(k, name, Rules(0, 0.0), verify).run_from(everything, outcome.centers)
            labelled.seconds = {"labelling": labelled.seconds["iterating"]}
            count_work(stats, everything, labelled)
        labels = everything.deliver(labelled.labels)
        inertia = everything.unscale(labelled.outcome.inertia)
    stats.empty_clusters = k - labelled.occupied
    if stats.empty_clusters and not _quiet:
        message = (
            f"only {labelled.occupied} of the {k} clusters have rows; X may have too "
            "few distinct rows"
        )
        warnings.warn(message, EmptyClusterWarning, stacklevel=2)
    settings = {
        "n_clusters": k,
        "init": init
        if isinstance(init, str) or callable(init)
        else as_centers(init, "init", source.d),
        "n_init": restarts,
        "max_iter": rules.max_iter,
        "tol": rules.tol,
        "random_state": seed,
        "algorithm": algorithm,
        "metric": metric,
        "empty": empty,
        "refine": bool(refine),
        "train_size": None if source is everything else source.n,
        "n_local_trials": trials,
    }
    centers = outcome.centers.astype(source.dtype, copy=False)
    return KMeansResult(
        centers,
        labels,
        float(inertia),
        outcome.n_iter,
        outcome.converged,
        outcome.history,
        stats,
        settings,
        column_names(X),
    )


def recluster_with(team: Team) -> Recluster:
    """The last step of k-means||."""

    def recluster(points: Array, weights: Array, k: int, seed: int) -> Array:
        options: dict[str, Any] = {
            "max_iter": 10,
            "random_state": seed,
            "n_threads": team.size,
            "_quiet": True,
        }
        return kmeans(points, k, sample_weight=weights / weights.max(), **options).centers

    return recluster
