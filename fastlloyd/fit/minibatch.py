"""Mini-batch k-means (Sculley 2010), with scikit-learn's sampling, stopping and reassignment.

A centre moves towards its rows of each batch at the rate 1 / (the weight it has seen), so it is
the running mean of all the rows ever given to it. A batch's sums are exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..inputs import check_trainable
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.means import Means
from ..kernels.runtime.clock import working_time
from ..options import Options
from ..progress import progress_bar
from ..protocols import Distances
from ..randomness import resolve_random_state
from ..results import KMeansResult, Stats
from ..search.screening import Labeller, screen_for
from ..seeding.uniform import draw_evenly
from .restarts import Step
from .starts import plan_seeding
from .training import recluster_with

_NONE = np.empty(0, np.int64)


def _inertia(source: InMemory, distances: Array) -> float:
    return float(source.unscale(exact_dot(source.team, source.weights.values, distances)))


def score(
    source: InMemory, centers: Array, labeller: Labeller | None = None
) -> tuple[Array, float]:
    """The labels and inertia of some centres."""
    if labeller and source.dense:
        labels = labeller.label(source.dense.original, centers)
        distances = source.own_distances(centers, labels)
    else:
        labels, distances = source.nearest(centers, 1)
    return labels, _inertia(source, distances)


def count_empty(source: InMemory, labels: Array, k: int) -> int:
    """The clusters that have no row with weight."""
    weights = source.weights.values if source.weighted else None
    return k - int(np.count_nonzero(np.bincount(labels, weights)))


def seed_on_sample(
    source: InMemory, k: int, init: Any, size: int, random: np.random.RandomState
) -> Array:
    sample = source.subset(random.randint(0, source.n, size)) if size < source.n else source
    seeding = plan_seeding(init, sample, k, None, random, recluster_with(source.team))
    return seeding(sample, lambda: None).centers.astype(source.dtype).astype(np.float64)


@dataclass
class MiniBatch:
    centers: Array
    counts: Array  #: the weight that each centre has seen
    reassignment_ratio: float
    random: np.random.RandomState
    since_reassigning: int = 0  #: in rows

    def step(
        self, batch: InMemory, means: Means, labeller: Labeller | None = None
    ) -> tuple[float, Array]:
        """Learn from one batch. Returns its inertia beforehand, and the squared shifts."""
        self.since_reassigning += batch.n
        reassigning = self.since_reassigning >= 10 * len(self.centers) or not self.counts.all()
        labels, inertia = score(batch, self.centers, labeller)
        batch.take_means(means, np.flatnonzero(np.bincount(labels)), labels)
        counts = np.ldexp(self.counts, batch.weights.exponent)
        shifts = means.place(self.centers, counts)
        self.counts = np.ldexp(counts, -batch.weights.exponent)
        if reassigning:
            self.since_reassigning = 0
            self._reassign(batch, shifts)
        return inertia, shifts

    def _reassign(self, batch: InMemory, shifts: Array) -> None:
        """Centres that have seen little jump to random rows, at most half a batch of them."""
        starved = np.flatnonzero(self.counts < self.reassignment_ratio * self.counts.max())
        usable = np.flatnonzero(batch.weights.values) if batch.weighted else np.arange(batch.n)
        starved = np.sort(
            starved[np.argsort(self.counts[starved], kind="stable")[: len(usable) // 2]]
        )
        if 0 < len(starved) < len(self.counts):
            rows = usable[self.random.choice(len(usable), len(starved), replace=False)]
            self.centers[starved] = batch.take(rows).astype(batch.dtype)
            self.counts[starved] = np.delete(self.counts, starved).min()
            shifts[starved] = math.inf


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    init_size: int
    n_init: int
    max_iter: int
    tol: float = 0.0
    max_no_improvement: int | None = 10
    reassignment_ratio: float = 0.01


class Learnt(NamedTuple):
    model: MiniBatch
    steps: int
    converged: bool
    smoothed: float  #: the batches' inertia per unit of weight


def fit_minibatch(
    source: InMemory,
    k: int,
    init: Any,
    plan: Schedule,
    random: np.random.RandomState,
    report: Callable[[str], object] = lambda message: None,
    callback: Callable[[Step], object] | None = None,
) -> Learnt:
    """``report`` gets scikit-learn's verbose lines. ``callback`` ends the fit by returning true."""
    judged = source.subset(random.randint(0, source.n, plan.init_size))
    starts = (seed_on_sample(source, k, init, plan.init_size, random) for _ in range(plan.n_init))
    start = min(starts, key=lambda centers: score(judged, centers)[1] if plan.n_init > 1 else 0)
    model = MiniBatch(start, np.zeros(k), plan.reassignment_ratio, random)
    steps = plan.max_iter * source.n // plan.batch_size
    sampler, means = source.sampler_by_weight(_NONE) if source.weighted else None, None
    labeller = None
    if source.dense:  # the centres stay among the rows and the start
        labeller = Labeller(source.team, screen_for(source.dense, k, start), k)
    tolerance = plan.tol and plan.tol * source.mean_variance
    smoothing = min(2 * plan.batch_size / (source.n + 1), 1)
    smoothed, lowest, stalled = 0.0, math.inf, 0
    for step in range(1, steps + 1):
        began = working_time()
        tickets = random.random_sample(plan.batch_size)
        rows = sampler.draw(tickets) if sampler else draw_evenly(source.n, tickets, _NONE)
        if rows is None:
            raise ValueError("every row of X is empty")
        batch = source.subset(rows, weighted=False)
        inertia, shifts = model.step(batch, means := means or batch.make_means(k), labeller)
        mean = inertia / plan.batch_size
        smoothed = mean if step <= 2 else smoothed * (1 - smoothing) + mean * smoothing
        report(
            f"Minibatch step {step}/{steps}: mean batch inertia: {mean}, ewa inertia: {smoothed}"
        )
        ending = None
        if step > 1:  # the seeding's inertia says nothing of progress
            lowest, stalled = (smoothed, 0) if smoothed < lowest else (lowest, stalled + 1)
            if tolerance and math.fsum(shifts.tolist()) <= tolerance:
                ending = "small centers change"
            elif plan.max_no_improvement is not None and stalled >= plan.max_no_improvement:
                ending = "lack of improvement in inertia"
        if ending:
            report(f"Converged ({ending}) at step {step}/{steps}")
        stopped = callback and callback(
            Step(
                iteration=step,
                moved=batch.n,
                shift=math.fsum(shifts[np.isfinite(shifts)].tolist()),
                relocated=int(np.isinf(shifts).sum()),
                converged=bool(ending),
                distances=Distances(batch.n * k),
                seconds=working_time() - began,
                inertia=inertia,
                restart=0,
                centers=model.centers.astype(source.dtype),
            )
        )
        if ending or stopped:
            break
    return Learnt(model, step, bool(ending), smoothed)


def default_init_size(batch_size: int, k: int, n: int) -> int:
    return min(3 * batch_size if 3 * batch_size >= k else 3 * k, n)


def fit_source_in_batches(source: InMemory, options: Options) -> KMeansResult:
    """A whole mini-batch fit with scikit-learn's other defaults. ``n_iter`` counts batches."""
    assert options.batch_size
    began, k = working_time(), options.n_clusters
    random, seed = resolve_random_state(options.random_state)
    check_trainable(source, k)
    size = min(options.batch_size, source.n)
    plan = Schedule(
        size,
        default_init_size(size, k, source.n),
        options.restarts(),
        options.max_iter,
        options.tol,
    )
    with progress_bar(options.progress, "batches", None) as advance:
        model, steps, converged, _ = fit_minibatch(
            source, k, options.init, plan, random, lambda message: advance(), options.callback
        )
    labels, distances = source.nearest(model.centers, 1)
    pairs = k * (steps * size + source.n)
    stats = Stats("mini-batch", source.team.size, Distances(pairs), lloyd_distances=pairs)
    stats.empty_clusters = count_empty(source, labels, k)
    stats._add_time("iterating", working_time() - began)
    centers, settings = model.centers.astype(source.dtype), options.settings(random_state=seed)
    inertia = _inertia(source, distances)
    result = KMeansResult(
        centers, labels, inertia, steps, converged, [], stats, settings, metric=options.metric
    )
    result.distances, result.weights = source.deliver_measures(distances)
    return result
