"""``faiss.Kmeans``, with faiss's defaults and meanings. faiss itself is never imported."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team, open_source
from ..data.checks import as_centers, as_count, as_matrix, as_numbers
from ..data.containers import UnsupportedError
from ..fit.centers_only import fit_centers
from ..kernels.runtime.threads import Team
from ..loop.iterate import Iteration
from ..model.base import as_model
from ..model.members import imbalance
from ..model.nearest import nearest
from ..options import Device, Options
from ..protocols import Partition, Source
from ..seeding.uniform import draw_with_weight
from .constrained_centers import Constrained, Constraints, squared_norms
from .objective import Measured

ClusteringInitMethod_RANDOM, ClusteringInitMethod_KMEANS_PLUS_PLUS = 0, 1
#: Unit vectors that were rounded to float32 have lengths that agree to this share.
_SAME_LENGTH = 2.0**-22


class InputError(RuntimeError, ValueError):
    """Bad input: a ``RuntimeError`` as in faiss, and a ``ValueError`` as elsewhere here."""


@contextmanager
def _errors_as_in_faiss() -> Iterator[None]:
    try:
        yield
    except UnsupportedError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None


def get_num_gpus() -> int:
    """1 if ``device="cuda"`` can run here, and otherwise 0."""
    try:
        import_module("..backends.cuda.device", __package__).arrays()
    except (ImportError, RuntimeError):
        return 0
    return 1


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


def _give_directions(centers: Array, x: Array, random: np.random.RandomState) -> None:
    """Replace centres of zeros by rows that are not. If every row is zero, any direction does."""
    if len(zeros := np.flatnonzero(~centers.any(axis=1))):
        others = np.flatnonzero(x.any(axis=1))
        centers[zeros] = x[random.choice(others, len(zeros))] if len(others) else 1.0


def _greatest_products(
    x: Array, centers: Array, m: int, team: Team, device: Device
) -> tuple[Array, Array]:
    """Among centres of one length, the nearest has the greatest inner product."""
    row_squares, lengths = squared_norms(team, x), np.sqrt(squared_norms(team, centers))
    longest = lengths.max() or 1.0
    if lengths.min() >= longest * (1 - _SAME_LENGTH):
        units, scales = centers / lengths[:, None], lengths
    else:  # one more column, in which the rows are zero, makes up each length
        units = np.column_stack((centers / longest, np.sqrt(1 - np.square(lengths / longest))))
        x, scales = np.pad(x, ((0, 0), (0, 1))), np.full(len(centers), longest)
    found = nearest(x, units, m, n_threads=team.asked, device=device)
    labels, distances = (part.reshape(-1, m) for part in found)
    return labels, (row_squares[:, None] + 1 - distances) / 2 * scales[labels]


class Index:
    """The flat index over a :class:`Kmeans`'s centroids."""

    is_trained = True

    def __init__(self, owner: "Kmeans") -> None:
        self._owner, self.d = owner, owner.d

    @property
    def ntotal(self) -> int:
        return 0 if self._owner.centroids is None else len(self._owner.centroids)

    @_errors_as_in_faiss()
    def search(self, x: Any, k: int) -> tuple[Array, Array]:
        """(D, I) for the ``k`` best centroids: squared distances, or inner products."""
        owner, m = self._owner, min(as_count(k, "k"), self.ntotal)
        if owner.centroids is None:
            raise RuntimeError("train before assigning or searching")
        x, sign = as_numbers(x, "x"), -1 if owner.cp.spherical else 1
        scores = np.full((len(x), k), sign * np.finfo(np.float32).max)
        names = np.full((len(x), k), -1, np.int64)
        if len(x):
            x, centers = _as_vectors(x, self.d), as_centers(owner.centroids, "centroids", self.d)
            team = make_team(owner.n_threads)
            if owner.cp.spherical:
                found = _greatest_products(x, centers, m, team, owner.device)
            else:
                found = nearest(x, centers, m, n_threads=team.asked, device=owner.device)
            names[:, :m], scores[:, :m] = (part.reshape(-1, m) for part in found)
        return scores, names


@dataclass
class _Log:
    """The ``iteration_stats`` of one run, after those of the runs before it."""

    cp: ClusteringParameters
    measured: Measured = field(init=False)  #: the run's partition, once it has one
    stats: list[dict[str, Any]] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    @property
    def objective(self) -> float:
        return self.stats[-1]["obj"] if self.stats else 0.0

    def continued(self) -> "_Log":
        """The log of the next run."""
        return _Log(self.cp, list(self.stats), self.began)

    def add(self, step: Iteration) -> bool:
        """Returns whether to stop early."""
        before = self.objective
        entry = {
            "obj": self.measured.objective,
            "time": time.perf_counter() - self.began,
            "time_search": step.seconds + (self.stats[-1]["time_search"] if self.stats else 0.0),
            "imbalance_factor": imbalance(self.measured.counts),
            "nsplit": step.relocated,
        }
        self.stats.append(entry)
        if self.cp.verbose:
            print(f"  Iteration {step.iteration - 1}:", *(f"{n}={v:g}" for n, v in entry.items()))
        change = abs(self.objective - before)
        return step.iteration > 1 and change <= self.cp.early_stop_threshold * abs(before)


@dataclass(frozen=True)
class _FaissRuns:
    """Runs that keep to the ``constraints``, and are measured for the ``log``."""

    amend_start: Callable[[Array], None]
    constraints: Constraints
    log: _Log

    @contextmanager
    def open(self, rows: Source, algorithm: str, centers: Array, _: Any) -> Iterator[Partition]:
        self.amend_start(centers)
        centers[:] = self.constraints.project(rows.team, centers)
        with rows.partition(algorithm, centers) as partition:
            self.log.measured = Measured(partition, rows, self.constraints.unit)
            yield Constrained(self.log.measured, rows.team, len(centers), self.constraints)


class Kmeans:
    """Takes the fields of :class:`ClusteringParameters` as keywords, ``gpu`` and ``n_threads``."""

    def __init__(
        self,
        d: int,
        k: int,
        *,
        gpu: bool | int = False,
        n_threads: int | None = None,
        **options: Any,
    ) -> None:
        self.d, self.n_threads = as_count(d, "d"), n_threads
        self.gpu = get_num_gpus() if gpu else False
        known = {option.name for option in fields(ClusteringParameters)}
        for name, value in options.items():
            if name not in known and (
                value or name not in ("use_super_kmeans", "progressive_dim_steps")
            ):
                raise UnsupportedError(f"fastlloyd.faiss.Kmeans cannot honour {name}={value!r}")
        self.cp = ClusteringParameters(**{name: options[name] for name in known & options.keys()})
        self._check()
        self.reset(k)
        self.index = Index(self)

    @property
    def device(self) -> Device:
        return "cuda" if self.gpu else "cpu"

    def _check(self) -> None:
        if self.cp.init_method not in (
            ClusteringInitMethod_RANDOM,
            ClusteringInitMethod_KMEANS_PLUS_PLUS,
        ):
            raise UnsupportedError(
                f"fastlloyd.faiss.Kmeans cannot honour init_method={self.cp.init_method!r}"
            )
        if self.cp.spherical and self.cp.int_centroids:
            raise UnsupportedError(
                "fastlloyd.faiss.Kmeans cannot honour int_centroids with spherical"
            )

    @_errors_as_in_faiss()
    def reset(self, k: int | None = None) -> None:
        """Forget the training, and perhaps change the number of centroids."""
        if k is not None:
            self.k = as_count(int(k), "k")
        self.centroids: Any = None
        self.obj: Any = None
        self.iteration_stats: Any = None

    @_errors_as_in_faiss()
    def train(self, x: Any, weights: Any = None, init_centroids: Any = None) -> float:
        """Set ``centroids``, ``obj`` and ``iteration_stats``, and return the last objective."""
        self._check()
        cp, x, given = self.cp, _as_vectors(x, self.d), self._given(init_centroids)
        random = np.random.RandomState(cp.seed % 2**32 if cp.seed >= 0 else None)
        init, niter = "k-means++" if cp.init_method else "random", as_count(cp.niter, "niter", 0)
        options = Options(
            self.k, init, max_iter=niter, tol=0, random_state=random, n_local_trials=1
        )
        frozen = len(given) if cp.frozen_centroids else 0
        constraints = Constraints(frozen, bool(cp.spherical), bool(cp.int_centroids))

        def amend_start(centers: Array) -> None:
            centers[: len(given)] = given
            if cp.spherical:
                _give_directions(centers, x, random)

        with open_source(x, weights, "euclidean", make_team(self.n_threads), self.device) as rows:
            sample = self._sample(rows, random)

            def runs() -> Iterator[tuple[Array, _Log]]:
                log = _Log(cp)
                for _ in range(as_count(cp.nredo, "nredo")):
                    log = log.continued()
                    opener = _FaissRuns(amend_start, constraints, log).open
                    centers = fit_centers(sample, replace(options, callback=log.add), opener)
                    # As in faiss, the given centroids go on from where the last run left them.
                    given[frozen:] = centers[frozen : len(given)]
                    yield centers, log

            centers, log = (max if cp.spherical else min)(runs(), key=lambda run: run[1].objective)
        self.centroids, self.iteration_stats = centers.astype(np.float32), log.stats
        self.obj = np.array([step["obj"] for step in log.stats])
        return log.objective

    def _given(self, init_centroids: Any) -> Array:
        if init_centroids is None:
            return np.empty((0, self.d))
        model = as_model(init_centroids)
        start = model._as_start(None) if model else init_centroids
        given = as_centers(start, "init_centroids", self.d, dtype=np.float32)
        if len(given) > self.k:
            raise ValueError(f"init_centroids has {len(given)} rows, more than k={self.k}")
        if self.cp.spherical and self.cp.frozen_centroids:
            for row in np.flatnonzero(~given.any(axis=1))[:1]:
                raise ValueError(f"frozen centroid {row} is all zeros, so it cannot be spherical")
        return given

    def _sample(self, source: Source, random: np.random.RandomState) -> Source:
        """The rows to train on."""
        k, n, least = self.k, source.n, self.k * self.cp.min_points_per_centroid
        most = k * as_count(self.cp.max_points_per_centroid, "max_points_per_centroid")
        if n < k:
            raise ValueError(f"k={k} is more than the {n} rows of x")
        if n < least:
            message = (
                f"{n} rows are few for {k} centroids: min_points_per_centroid asks for {least}"
            )
            warnings.warn(message, stacklevel=4)
        if n <= most or source.n_with_weight < k:
            return source
        return source.subset(draw_with_weight(source, most, random))

    def assign(self, x: Any) -> tuple[Array, Array]:
        """(D, I) for each row's best centroid."""
        scores, names = self.index.search(x, 1)
        return scores.ravel(), names.ravel()
