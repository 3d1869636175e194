"""The fit of one k and its measures, from random numbers that depend on the seed and k alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..backends import InMemory, local_source, make_team
from ..data.checks import is_sparse
from ..extras import require
from ..fit.kmeans import fit
from ..inputs import Inputs
from ..model.silhouette import distances_apart, silhouette
from ..options import Options
from ..randomness import resolve_random_state
from ..results import KMeansResult
from ..seeding.uniform import draw_with_weight
from .criteria import Gap, davies_bouldin, elbow_strength, gap_statistic, reference_sets

#: A sample has at least this many rows for each cluster.
ROWS_PER_CLUSTER = 3
#: Each use of random numbers has a stream of its own.
_SAMPLE, _HALVES = range(2)


class Sample:
    """Rows drawn in proportion to weight, which therefore need none."""

    def __init__(self, source: InMemory, size: int, random: np.random.RandomState) -> None:
        if source.weighted:
            positions = source.draw_weighted(random.random_sample(size), np.empty(0, np.int64))
        else:
            positions = draw_with_weight(source, size, random)
        assert positions is not None, "a fit has shown that some row has weight"
        self.positions, self.source = positions, source.subset(positions, weighted=False)
        self._random, self._gaps = random, dict[int, Gap]()

    @cached_property
    def apart(self) -> Array:
        return distances_apart(self.source)

    @cached_property
    def _points(self) -> tuple[Array, list[Array]]:
        rows = self.source.take(np.arange(self.source.n))
        return rows, reference_sets(rows, self._random)

    def gap(self, k: int, inertia: Callable[[Array, int], float]) -> Gap:
        if is_sparse(self.source.X):
            return Gap(math.nan, math.nan)
        if k not in self._gaps:
            self._gaps[k] = gap_statistic(*self._points, lambda points: inertia(points, k))
        return self._gaps[k]


class Evaluator:
    def __init__(self, inputs: Inputs, options: Options, sample_size: int, repeats: int) -> None:
        self._metrics = require("sklearn.metrics", "sklearn")
        random, seed = resolve_random_state(options.random_state)
        self.options, self._entropy = replace(options, random_state=seed), random.randint(2**31)
        team = make_team(options.n_threads)
        self.source = local_source(inputs.X, inputs.weights, options.metric, team)
        self._inputs, self._least_size, self._repeats = inputs, sample_size, repeats
        self._fits: dict[int, KMeansResult] = {}
        self._last_sample: Sample | None = None

    def _random(self, stream: int, number: int) -> np.random.RandomState:
        return np.random.RandomState([self._entropy, stream, number])

    def fit(self, k: int) -> KMeansResult:
        if k not in self._fits:
            self._fits[k] = fit(self._inputs, replace(self.options, n_clusters=k))
        return self._fits[k]

    def sample_size(self, k: int) -> int:
        return min(max(self._least_size, ROWS_PER_CLUSTER * k), self.source.n)

    def _sample(self, k: int) -> Sample:
        size = self.sample_size(k)
        if self._last_sample is None or self._last_sample.source.n != size:
            self._last_sample = Sample(self.source, size, self._random(_SAMPLE, size))
        return self._last_sample

    def _trained_on(self, k: int) -> int:
        return self.fit(k).settings.get("train_size") or self.source.n

    def _stability(self, k: int, sample: Sample, labels: Array) -> float:
        """The sample's agreement with fits, from new seeds, on halves of the rows with weight."""
        source, random, scores = self.source, self._random(_HALVES, k), []
        available = source.n_with_weight
        if available <= k:
            return math.nan
        size = max(min(self._trained_on(k), available) // 2, k)
        for _ in range(self._repeats):
            rows = draw_with_weight(source, size, random)
            weights = source.weights.values[rows] if source.weighted else None
            half = self._inputs._replace(X=source.X[rows], weights=weights)
            options = replace(self.options, n_clusters=k, train_size=None, random_state=random)
            others = sample.source.label(fit(half, options).centers.astype(np.float64))
            scores.append(self._metrics.adjusted_rand_score(labels, others))
        return float(np.mean(scores))

    def measure(self, k: int) -> dict[str, float]:
        """The measures of the fit itself."""
        result, sample = self.fit(k), self._sample(k)
        labels = result.labels[sample.positions]
        score = silhouette(sample.apart, labels)
        stability = math.nan if math.isnan(score) else self._stability(k, sample, labels)
        return {
            "k": k,
            "inertia": result.inertia,
            "silhouette": score,
            "davies_bouldin": davies_bouldin(self.source, result.centers.astype(np.float64)),
            "stability": stability,
        }

    def agreement(self, k: int, classes: Array) -> dict[str, float]:
        """With the known classes of the rows that have weight."""
        rows = self.source.rows_with_weight(np.arange(self.source.n_with_weight))
        pair = classes[rows], self.fit(k).labels[rows]
        return {
            "ari": self._metrics.adjusted_rand_score(*pair),
            "nmi": self._metrics.normalized_mutual_info_score(*pair),
        }

    def _inertia_of_points(self, points: Array, k: int) -> float:
        options = replace(self.options, n_clusters=k, metric="euclidean", train_size=None)
        return fit(Inputs(points), options).inertia

    def shape(self, k: int) -> dict[str, float]:
        """How the inertia compares with that of nearby ks, and of data with no clusters."""
        elbow = elbow_strength(k, self._trained_on(k), lambda other: self.fit(other).inertia)
        gap = self._sample(k).gap(k, self._inertia_of_points)
        return {"elbow": elbow, "gap": gap.value, "gap_error": gap.error}

    def shows_structure(self, k: int) -> bool:
        gap, single = (self._sample(k).gap(each, self._inertia_of_points) for each in (k, 1))
        return gap.stands_out_from(single)
