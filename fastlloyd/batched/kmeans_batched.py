"""``kmeans_batched``: many problems in one call, each with the answer that it would get alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import local_source, make_team
from ..backends.batch import Batch
from ..compatibility import refuse_conflicts
from ..data.checks import as_centers, as_matrix, as_numbers, as_weights
from ..data.containers import center_type
from ..data.dense import unit_scales
from ..data.intake import as_rows
from ..data.problems import Problems, as_groups, as_stacked, check_each
from ..empty_clusters import warn_of_empty_problems
from ..fit.starts import given_centers
from ..fit.training import fit_source
from ..kernels.runtime.jobs import bundle, run_jobs
from ..kernels.runtime.threads import Team
from ..kernels.screening.batch_search import MOST_COLUMNS
from ..model.base import as_start
from ..options import CountOrAuto, Empty, Init, Metric, Options
from ..randomness import RandomStateLike, draw_seeds, resolve_random_state
from ..seeding.plusplus import default_trials
from ..thresholds import speed
from .lockstep import BATCH_VALUES, batch_values, keep_better, run_in_lockstep
from .mersenne_twister import make_generators
from .seeding import seed_each

#: The starts that a batch can make. For problems of its size, "auto" is k-means++.
_LOCKSTEP_INITS = ("auto", "k-means++", "random")


@dataclass(repr=False, eq=False)
class BatchedResult:
    """Each array has an entry for each problem, unless it says otherwise."""

    centers: Array  #: (problems, k, d)
    labels: Array  #: int32, from 0 to k - 1: (problems, rows), or with ``groups`` one for each row
    inertia: Array
    n_iter: Array
    converged: Array
    empty_clusters: Array
    seeds: Array  #: the ``random_state`` with which :func:`kmeans` gives the same bits
    groups: Array | None = None  #: the problems' names, in sorted order

    def __repr__(self) -> str:
        count, k, d = self.centers.shape
        return f"<BatchedResult: {count:,} problems, each with {k:,} clusters in {d:,} columns>"


class _Fit:
    """Fills in a result, some problems at a time. Threads may share it if their problems differ."""

    def __init__(self, problems: Problems, options: Options, starts: Array | None) -> None:
        self._problems, self._options, self._starts = problems, options, starts
        (n, d), count = problems.X.shape, problems.count
        dtype = center_type(problems.X.dtype)
        self.done = np.zeros(count, np.bool_)
        self.result = BatchedResult(
            centers=np.empty((count, options.n_clusters, d), dtype),
            labels=np.empty(n, np.int32),
            inertia=np.empty(count),
            n_iter=np.empty(count, np.int64),
            converged=np.empty(count, np.bool_),
            empty_clusters=np.empty(count, np.int64),
            seeds=draw_seeds(resolve_random_state(options.random_state)[0], count),
        )

    def _start(self, batch: Batch, chosen: Array, generators: Array) -> Array:
        options, k = self._options, self._options.n_clusters
        if self._starts is not None:
            given = self._starts[chosen].reshape(-1, batch.d)
            return given_centers(given, "init", batch, len(given))
        trials = 0 if options.init == "random" else options.n_local_trials or default_trials(k)
        seeds = seed_each(batch.team, batch.original, batch.starts, generators, k, trials)
        self.done[chosen] &= seeds.sure
        return batch.take((batch.starts[:-1, None] + seeds.rows * seeds.sure[:, None]).ravel())

    def together(self, chosen: Array, team: Team) -> None:
        """The rare problem with a draw too close to call is not ``done`` after this."""
        options, result, k = self._options, self.result, self._options.n_clusters
        batch = Batch(team, self._problems.part(chosen), options.metric == "cosine")
        generators, self.done[chosen] = make_generators(result.seeds[chosen]), True
        runs = (
            run_in_lockstep(batch, self._start(batch, chosen, generators), options.rules)
            for _ in range(1 if options.given_centers else options.restarts())
        )
        best = next(runs)
        for later in runs:
            keep_better(batch, best, later)
        result.centers[chosen], result.inertia[chosen] = best.centers, batch.inertias(best.errors)
        result.labels[self._problems.rows_of(chosen)] = batch.within_problem(best.labels, k)
        result.n_iter[chosen], result.converged[chosen] = best.n_iter, best.converged
        result.empty_clusters[chosen] = k - batch.occupied(best.labels, k)

    def alone(self, p: int, team: Team) -> None:
        options, result, chosen = self._options, self.result, np.array([p])
        problem = self._problems.part(chosen)
        init = options.init if self._starts is None else self._starts[p]
        options = replace(options, init=init, random_state=int(result.seeds[p]))
        fit = fit_source(local_source(problem.X, problem.weights, options.metric, team), options)
        result.centers[p], result.inertia[p] = fit.centers, fit.inertia
        result.labels[self._problems.rows_of(chosen)] = fit.labels
        result.n_iter[p], result.converged[p] = fit.n_iter, fit.converged
        result.empty_clusters[p] = fit.stats.empty_clusters


def _as_starts(problems: Problems, options: Options, team: Team) -> Array:
    """The centres in ``init``, as (problems, k, d)."""
    init = as_numbers(options.init, "init")
    shape = problems.count, options.n_clusters, problems.X.shape[1]
    if init.shape not in (shape, shape[1:]):
        raise ValueError(f"init has shape {init.shape}, but must be {shape} or {shape[1:]}")
    centers = as_centers(init.reshape(-1, shape[2]), "init", shape[2])
    if options.metric == "cosine":
        unit_scales(team, centers, "init")
    return np.broadcast_to(init, shape)


def fit_problems(problems: Problems, options: Options, team: Team) -> BatchedResult:
    """Small problems run in lockstep, batch by batch, and the others as lone fits."""
    k, d, sizes, init = options.n_clusters, problems.X.shape[1], problems.sizes, options.init
    given = options.given_centers
    fit = _Fit(problems, options, _as_starts(problems, options, team) if given else None)
    if (given or init in _LOCKSTEP_INITS) and d <= MOST_COLUMNS:
        small = np.flatnonzero(sizes <= speed.LOCKSTEP_WORK // (k * (d + 8)))
        batches = bundle(small, batch_values(sizes[small], k, d), BATCH_VALUES)
        list(run_jobs(team, fit.together, batches))
    short = (sizes <= speed.SHORT_FIT // (k * d)) & (
        not callable(init)
    )  # it may not be thread-safe
    for side_by_side in (True, False):
        left = np.flatnonzero(~fit.done & (short == side_by_side)).tolist()
        list(run_jobs(team, fit.alone, left, side_by_side))
    return fit.result


def kmeans_batched(
    X: Any,
    n_clusters: int,
    *,
    groups: Any = None,
    init: Init | Any = Options.init,
    n_init: CountOrAuto = Options.n_init,
    max_iter: int = Options.max_iter,
    tol: float | None = Options.tol,
    random_state: RandomStateLike = Options.random_state,
    sample_weight: Any = None,
    metric: Metric = Options.metric,
    empty: Empty = Options.empty,
    n_local_trials: int | None = Options.n_local_trials,
    n_threads: int | None = Options.n_threads,
) -> BatchedResult:
    """Cluster each of many problems into ``n_clusters``.

    Problem p gets the bits of ``kmeans(its rows, n_clusters, random_state=result.seeds[p], ...)``.

    Args:
        X: A dense (problems, rows, columns) array or, with ``groups``, rows by columns.
        groups: For each row, the name of its problem: a number or a string.
        init: As in :func:`kmeans`. Centres are (problems, k, d); or (k, d), or a model, for all.
        sample_weight: One for each row. Without ``groups``, (problems, rows) or (rows,).

    The other arguments are those of :func:`kmeans`.
    """
    options = Options.among(locals())
    refuse_conflicts("kmeans_batched", rows=X)
    team, names, columns = make_team(options.n_threads), None, None
    if isinstance(groups, str):
        raise TypeError(f"groups needs a value for each row, such as table[{groups!r}]")
    if groups is None:
        if isinstance(X, list | tuple) and len({np.shape(problem)[:1] for problem in X}) > 1:
            raise ValueError("problems of different sizes go in one matrix, with groups")
        if (X := as_numbers(X, "X")).ndim != 3:
            raise ValueError(
                f"X must be (problems, rows, columns), or come with groups, not of shape {X.shape}"
            )
        problems = as_stacked(X, sample_weight, "X")
    else:
        X, columns = as_rows(X)
        X = local_source(as_matrix(X, "X"), None, metric, team).user_view()  # checked in its order
        names, order, starts = as_groups(groups, len(X))
        weights = None if sample_weight is None else as_weights(sample_weight, len(X))[order]
        problems = Problems(np.take(X, order, axis=0), starts, weights)
    if options.given_centers:
        options = replace(options, init=as_start(options.init, columns))

    def name_of(p: int) -> str:
        return f"problem {p} of X" if names is None else f"group {names.item(p)!r}"

    check_each(problems, options.n_clusters, name_of)
    if metric == "cosine" and names is None:
        unit_scales(team, problems.X, "X, counting through all problems,")
    result = fit_problems(problems, options, team)
    if names is None:
        result.labels = result.labels.reshape(X.shape[:2])
    else:
        result.labels[order], result.groups = result.labels.copy(), names
    warn_of_empty_problems(result.empty_clusters, options.n_clusters, name_of)
    return result
