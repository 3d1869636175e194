"""A fit on checked rows: seed, iterate, restart, refine."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..backends import InMemory, local_source
from ..constraints.inliers import remote_rows
from ..constraints.trimming import Trimmer
from ..inputs import training_positions
from ..kernels.runtime.clock import working_time
from ..kernels.runtime.threads import Team
from ..loop.iterate import Rules
from ..options import Options
from ..protocols import Source
from ..randomness import resolve_random_state
from ..results import KMeansResult, Stats
from .checkpoint import Checkpoint
from .refine import is_line
from .restarts import Opener, Run, Runner, better, count_work, open_partition
from .starts import Recluster, Start, plan_seeding, resolve_init

#: The iterations that k-means|| spends on its candidates.
_RECLUSTER_ITERATIONS = 10


def recluster_with(team: Team) -> Recluster:
    """The last step of k-means||."""

    def recluster(points: Array, weights: Array, k: int, seed: int) -> Array:
        candidates = local_source(points, weights / weights.max(), "euclidean", team)
        options = Options(k, "k-means++", max_iter=_RECLUSTER_ITERATIONS, random_state=seed)
        return fit_source(candidates, options).centers

    return recluster


def _inliers(source: InMemory, k: int, trim: float, random: np.random.RandomState) -> Source:
    """The same rows, with no weight on those that look like outliers."""
    trimmer = Trimmer(source.team, source.n, source.weights.values, trim)
    weights = source.weights.values.copy() if source.weighted else np.ones(source.n)
    weights[remote_rows(source, k, trimmer, random)] = 0
    metric = "cosine" if source.spherical else "euclidean"
    return local_source(source.X, weights, metric, source.team)


def _refined(
    source: Source, runner: Runner, run: Run, random: np.random.RandomState, stats: Stats
) -> Run:
    if runner.steering or not is_line(source):
        return better(source, run, count_work(stats, source, runner.refine(source, run, random)))
    # A run that stopped early may have the best partition, and yet not its means.
    optimum = count_work(stats, source, runner.refine_line(source, run))
    return run if run.outcome.inertia < optimum.outcome.inertia else optimum


def _best_run(
    source: Source, runner: Runner, options: Options, random: np.random.RandomState, stats: Stats
) -> Run:
    k, restarts, recluster = options.n_clusters, options.restarts(), recluster_with(source.team)
    seeded_on, trials, iterated = (
        runner.inliers or source,
        options.n_local_trials,
        options.max_iter > 0,
    )
    seedings = (
        plan_seeding(options.init, seeded_on, k, trials, random, recluster, iterated)
        for _ in range(restarts)
    )
    best = runner.best_of(source, seedings, restarts, stats)
    if options.refine and k > 1 and not best.outcome.stopped:
        best = _refined(source, runner, best, random, stats)
    if not best.occupied:
        raise ValueError("sample_weight is zero for every row trained on, or those rows are empty")
    return best


def _label_all(source: Source, centers: Array, options: Options, stats: Stats) -> Run:
    k, algorithm = len(centers), source.prepare("lloyd", len(centers), 0)
    runner = Runner(k, algorithm, Rules(0, 0.0), options.verify, steering=options.steering)
    run = runner.run_from(source, Start(centers))
    run.seconds = {"labelling": run.seconds["iterating"]}
    return count_work(stats, source, run)


def fit_source(
    everything: Source,
    options: Options,
    checkpoint: Checkpoint | None = None,
    opener: Opener = open_partition,
) -> KMeansResult:
    """Seed and iterate. The metric, scaling, threads and device are those of the source."""
    began, k = working_time(), options.n_clusters
    random, seed = resolve_random_state(options.random_state)
    positions = training_positions(everything, k, options.train_size, random)
    if steering := options.steering:
        steering.check(everything, k)
    source = everything if positions is None else everything.subset(positions)
    options = replace(options, init=resolve_init(options.init, source, k, options.n_local_trials))
    algorithm = source.prepare(options.algorithm, k, options.max_iter)
    stats = Stats("bounded" if steering and steering.limits else algorithm, source.team.size)
    runner = Runner(
        k,
        algorithm,
        options.rules,
        options.verify,
        options.progress,
        options.callback,
        checkpoint,
        opener,
        arranges=not options.given_centers,
    )
    if steering:
        runner = replace(runner, steering=steering.for_sample(source, everything))
    if steering and steering.trim and source.n_with_weight:
        assert isinstance(source, InMemory)
        inliers = _inliers(source, k, steering.trim, random)
        runner = replace(runner, inliers=inliers)
    stats._add_time("preparing", working_time() - began)
    if isinstance(options.init, str) and options.init == "k-means++":
        runner = replace(runner, seeding_steps=k)
    best = _best_run(source, runner, options, random, stats)
    outcome, sampled = best.outcome, source is not everything
    labelled = _label_all(everything, outcome.centers, options, stats) if sampled else best
    stats.empty_clusters = k - labelled.occupied
    distances, weights = labelled.outcome.row_distances, None
    if distances is not None:
        distances, weights = everything.deliver_measures(distances)
    return KMeansResult(
        outcome.centers.astype(source.dtype, copy=False),
        everything.deliver(labelled.labels),
        float(everything.unscale(labelled.outcome.inertia)),
        outcome.n_iter,
        outcome.converged,
        outcome.history,
        stats,
        options.settings(random_state=seed, train_size=source.n if sampled else None),
        metric=options.metric,
        outliers=labelled.outliers,
        distances=distances,
        weights=weights,
    )
