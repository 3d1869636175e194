"""``faiss.Kmeans``, with faiss's defaults and meanings. faiss itself is never imported."""

import math
import time
import warnings
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .arrays import Array
from .backends import local_source, make_team
from .backends.dense import DensePartition, DenseSource
from .data.checks import as_centers, as_count, as_matrix
from .kernels.exact.accumulator import exact_dot
from .kernels.exact.measure import own_distances
from .kernels.exact.rows import ABSENT, view_rows
from .kernels.runtime.threads import Team
from .loop.iterate import Iteration, Rules, iterate
from .seeding import plan_seeding
from .workflows.kmeans import recluster_with, training_rows
from .workflows.nearest import nearest

ClusteringInitMethod_RANDOM, ClusteringInitMethod_KMEANS_PLUS_PLUS = 0, 1


@dataclass(slots=True)
class ClusteringParameters:
    niter: int = 25
    nredo: int = 1
    verbose: bool = False
    spherical: bool = False
    int_centroids: bool = False
    frozen_centroids: bool = False
    min_points_per_centroid: int = 39
    max_points_per_centroid: int = 256
    seed: int = 1234
    init_method: int = ClusteringInitMethod_RANDOM
    early_stop_threshold: float = 0.0
    # These four tune how faiss works inside, and have nothing to change here.
    update_index: bool = False
    decode_block_size: int = 32768
    check_input_data_for_NaNs: bool = True
    use_faster_subsampling: bool = False


def _as_vectors(x: Any, d: int) -> Array:
    """Bytes and halves are float32 values already, and are read in place."""
    x = as_matrix(x, "x")
    if x.shape[1] != d:
        raise ValueError(f"x has {x.shape[1]} columns, but d={d}")
    return x.astype(np.float32) if x.dtype == np.float64 else x


def _squared_norms(team: Team, X: Array) -> Array:
    return own_distances(team, view_rows(X), np.zeros((1, X.shape[1])), None)


def _unweighted_inertia(
    partition: DensePartition, centers: Array, lengths: float
) -> tuple[float, Array]:
    """faiss's objective, and the clusters' sizes. ``lengths`` is the sum of the rows' |x|²."""
    if partition.data.weighted:
        return float(
            exact_dot(partition.data.team, ABSENT, partition.distances(centers))
        ), partition.sizes()
    # The sums give it without a pass over the rows, and far more precisely than faiss has it.
    sums = partition.sums.limbs.sum(axis=0).sum(axis=1)[:, : centers.shape[1]]
    sizes = partition.weights()
    terms = ((sizes[:, None] * centers - 2 * sums) * centers).sum(axis=1)
    return max(math.fsum([lengths, *terms.tolist()]), 0.0), sizes


class Index:
    """The flat index over a :class:`Kmeans`'s centroids."""

    is_trained = True

    def __init__(self, owner: "Kmeans") -> None:
        self._owner, self.d = owner, owner.d

    @property
    def ntotal(self) -> int:
        return 0 if self._owner.centroids is None else len(self._owner.centroids)

    def search(self, x: Any, k: int) -> tuple[Array, Array]:
        """(D, I) for the ``k`` best centroids: squared distances, or inner products."""
        owner, m = self._owner, min(as_count(k, "k"), self.ntotal)
        if owner.centroids is None:
            raise RuntimeError("train before assigning or searching")
        sign = -1 if owner.cp.spherical else 1
        scores = np.full((len(x), k), sign * np.finfo(np.float32).max)
        names = np.full((len(x), k), -1, np.int64)
        if len(x):
            x, centers = _as_vectors(x, self.d), as_centers(owner.centroids, "centroids", self.d)
            labels, values = (
                part.reshape(-1, m) for part in nearest(x, centers, m, n_threads=owner.n_threads)
            )
            if owner.cp.spherical:  # among unit vectors, the nearest has the greatest inner product
                team = make_team(owner.n_threads)
                if np.ptp(_squared_norms(team, centers)) > 1e-4:
                    raise ValueError("with spherical=True the centroids must have unit length")
                values = (
                    _squared_norms(team, x)[:, None]
                    + _squared_norms(team, centers)[labels]
                    - values
                ) / 2
            scores[:, :m], names[:, :m] = values, labels
        return scores, names


class Kmeans:
    """Takes the fields of :class:`ClusteringParameters` as keywords, and ``n_threads``."""

    def __init__(self, d: int, k: int, *, n_threads: int | None = None, **options: Any) -> None:
        self.d, self.n_threads, self.gpu = as_count(d, "d"), n_threads, False
        known = {field.name for field in fields(ClusteringParameters)}
        for name, value in options.items():
            if name not in known and (
                value or name not in ("gpu", "use_super_kmeans", "progressive_dim_steps")
            ):
                raise NotImplementedError(f"fastlloyd.faiss.Kmeans cannot honour {name}={value!r}")
        self.cp = ClusteringParameters(**{name: options[name] for name in known & options.keys()})
        self._check()
        self.reset(k)
        self.index = Index(self)

    def _check(self) -> None:
        if self.cp.init_method not in (
            ClusteringInitMethod_RANDOM,
            ClusteringInitMethod_KMEANS_PLUS_PLUS,
        ):
            raise NotImplementedError(
                f"fastlloyd.faiss.Kmeans cannot honour init_method={self.cp.init_method!r}"
            )
        if self.cp.spherical and self.cp.int_centroids:
            raise NotImplementedError(
                "fastlloyd.faiss.Kmeans cannot honour int_centroids with spherical"
            )

    def reset(self, k: int | None = None) -> None:
        """Forget the training, and perhaps change the number of centroids."""
        if k is not None:
            self.k = as_count(k, "k")
        self.centroids: Any = None
        self.obj: Any = None
        self.iteration_stats: Any = None

    def train(self, x: Any, weights: Any = None, init_centroids: Any = None) -> float:
        """Set ``centroids``, ``obj`` and ``iteration_stats``, and return the last objective."""
        self._check()
        cp, k, team = self.cp, self.k, make_team(self.n_threads)
        random = np.random.RandomState(cp.seed % 2**32 if cp.seed >= 0 else None)
        everything = local_source(_as_vectors(x, self.d), weights, "euclidean", team)
        source = training_rows(
            everything,
            k,
            k * as_count(cp.max_points_per_centroid, "max_points_per_centroid"),
            random,
        )
        assert isinstance(source, DenseSource)
        if everything.n < k * cp.min_points_per_centroid:
            message = (
                f"{everything.n} rows are few for {k} centroids: min_points_per_centroid asks for "
                f"{k * cp.min_points_per_centroid}"
            )
            warnings.warn(message, stacklevel=2)
        given = (
            np.empty((0, self.d))
            if init_centroids is None
            else as_centers(init_centroids, "init_centroids", self.d)
        )
        if len(given) > k:
            raise ValueError(f"init_centroids has {len(given)} rows, more than k={k}")
        algorithm, runs = source.prepare("auto", k, as_count(cp.niter, "niter", least=0)), []
        for _ in range(as_count(cp.nredo, "nredo")):
            init = "k-means++" if cp.init_method else "random"
            centers = plan_seeding(init, source, k, 1, random, recluster_with(team))(
                source, lambda: None
            )[0]
            centers[: len(given)] = given
            stats = self._run(
                source, algorithm, centers, frozen=len(given) * bool(cp.frozen_centroids)
            )
            runs.append(((stats[-1]["obj"] if stats else 0.0), centers, stats))
        objective, centers, self.iteration_stats = (max if cp.spherical else min)(
            runs, key=lambda run: run[0]
        )
        self.centroids = centers.astype(np.float32)
        self.obj = np.array([step["obj"] for step in self.iteration_stats])
        return objective

    def _constrain(self, team: Team, centers: Array) -> None:
        if self.cp.spherical:
            norms = np.sqrt(_squared_norms(team, centers))
            centers /= np.where(norms > 0, norms, 1)[:, None]
        if self.cp.int_centroids:
            centers[:] = np.trunc(centers + np.copysign(0.5, centers))
        centers[:] = centers.astype(np.float32)

    def _run(
        self, source: DenseSource, algorithm: str, centers: Array, frozen: int
    ) -> list[dict[str, Any]]:
        cp, team, began, stats = self.cp, source.team, time.perf_counter(), list[dict[str, Any]]()
        self._constrain(team, centers)
        partition, before = DensePartition(source, algorithm, centers), centers.copy()
        lengths = float(source.scatter(np.zeros((1, self.d))))

        def watch(step: Iteration, centers: Array) -> bool:
            inertia, sizes = _unweighted_inertia(partition, before, lengths)
            stats.append(
                {
                    "obj": (lengths + source.n - inertia) / 2 if cp.spherical else inertia,
                    "time": time.perf_counter() - began,
                    "time_search": step.seconds + (stats[-1]["time_search"] if stats else 0.0),
                    "imbalance_factor": float(self.k * np.square(sizes / sizes.sum()).sum()),
                    "nsplit": step.relocated,
                }
            )
            if cp.verbose:
                print(
                    f"  Iteration {step.iteration - 1}:",
                    *(f"{name}={value:g}" for name, value in stats[-1].items()),
                )
            self._constrain(team, centers)
            centers[:frozen] = before[:frozen]
            before[:] = centers
            last, latest = stats[-2]["obj"] if stats[1:] else np.inf, stats[-1]["obj"]
            return bool(stats[1:]) and abs(last - latest) <= cp.early_stop_threshold * abs(last)

        iterate(source, partition, centers, Rules(cp.niter, 0.0, score=False, label=False), watch)
        return stats

    def assign(self, x: Any) -> tuple[Array, Array]:
        """(D, I) for each row's best centroid."""
        scores, names = self.index.search(x, 1)
        return scores.ravel(), names.ravel()
