"""scikit-learn's estimators, on fastlloyd's engine."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from ..algorithms import ALGORITHMS
from ..arrays import Array
from ..backends import METRICS, InMemory, local_source, make_team, open_source
from ..data.checks import as_centers, is_on_gpu, is_remote, is_sparse
from ..kernels.exact.rows import DTYPES
from ..seeding import INITS
from ..workflows.kmeans import kmeans
from ..workflows.minibatch import (
    MiniBatch,
    Schedule,
    default_init_size,
    fit_minibatch,
    score,
    seed_on_sample,
)
from ..workflows.nearest import predict
from ..workflows.restarts import Step
from ..workflows.result import column_names

_COUNT, _AMOUNT = Interval(Integral, 1, None, closed="left"), Interval(Real, 0, None, closed="left")
_READ_IN_PLACE = [np.float64, *DTYPES]


def _joins_as_float32(dtypes: Any) -> bool:
    """scikit-learn's rule for a table. Unlike pandas's own, it lets booleans into float32."""
    return all(isinstance(kind, np.dtype) for kind in dtypes) and np.result_type(*dtypes) == "f4"


class _Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [_COUNT],
        "init": [StrOptions(set(INITS)), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), _COUNT],
        "max_iter": [_COUNT],
        "tol": [_AMOUNT],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "metric": [StrOptions(set(METRICS))],
        "n_threads": [_COUNT, None],
    }
    device = "cpu"
    cluster_centers_: Array

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """The engine finds NaN and infinity itself, and needs no conversion of a usable array."""
        usable = isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype in DTYPES
        if is_remote(X) and hasattr(X, "columns") and _joins_as_float32(X.dtypes):
            X = X.astype(np.float32)
        if usable or is_remote(X) or is_on_gpu(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=_READ_IN_PLACE, ensure_all_finite=False
        )

    def _start(self, X: Any, auto_restarts: int) -> Any:
        """Check the settings against the data, set ``_n_init``, and return the ``init`` to use."""
        if not is_remote(X) and X.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={self.n_clusters}.")
        init, named = self.init, isinstance(self.init, str)
        lucky = callable(init) or (named and init == "random")
        self._n_init = self.n_init if self.n_init != "auto" else auto_restarts if lucky else 1
        if named:
            return init
        if callable(init):
            return lambda X, k, random_state: self._shaped(init(X, k, random_state=random_state))
        if self._n_init != 1:
            message = (
                "Explicit initial center position passed: performing only one init, not "
                f"{self._n_init}."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            self._n_init = 1
        return self._shaped(init)

    def _shaped(self, centers: Any) -> Any:
        centers = centers if is_sparse(centers) else np.asarray(centers)
        wanted = {"clusters": self.n_clusters, "features of the data": self.n_features_in_}
        for size, (what, count) in zip(centers.shape, wanted.items(), strict=False):
            if size != count:
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number "
                    f"of {what}, {count}."
                )
        return centers

    def _local(self, X: Any, sample_weight: Any = None) -> InMemory:
        return local_source(X, sample_weight, self.metric, make_team(self.n_threads))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's cluster."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if getattr(self, "compute_labels", True) else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's distance to each centre."""
        if is_remote(X):
            raise TypeError("fit_transform cannot take a Dask collection: use fit, then nearest")
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Any:
        """The nearest centre of each row."""
        check_is_fitted(self)
        return predict(
            self._checked(X), self.cluster_centers_, self.metric, self.n_threads, self.device
        )

    def transform(self, X: Any) -> Any:
        """The Euclidean distance (not squared) from each row to each centre."""
        check_is_fitted(self)
        source = self._local(self._checked(X))
        table = source.table(as_centers(self.cluster_centers_, "cluster_centers_", source.d))
        return np.sqrt(table, out=table).astype(
            np.result_type(source.dtype, self.cluster_centers_.dtype), copy=False
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of ``X`` about the fitted centres."""
        check_is_fitted(self)
        with open_source(
            self._checked(X), sample_weight, self.metric, make_team(self.n_threads), self.device
        ) as source:
            centers = as_centers(self.cluster_centers_, "cluster_centers_", source.d)
            with source.partition("lloyd", centers) as partition:
                partition.assign(centers)
                return -float(source.unscale(partition.inertia(centers)))


def _print_step(step: Step) -> None:
    if step.iteration == 1:
        print("Initialization complete")
    print(f"Iteration {step.iteration - 1}, inertia {step.inertia}.")
    if step.converged:
        why = f"center shift {step.shift} within tolerance" if step.moved else "strict convergence"
        print(f"Converged at iteration {step.iteration - 1}: {why}.")


class KMeans(_Clusterer):
    """``sklearn.cluster.KMeans``, plus the options of :func:`fastlloyd.kmeans`.

    ``algorithm`` defaults to "auto" and never changes the result. ``copy_x`` has no effect, as
    ``X`` is never changed. After fitting, ``result_`` is the full :class:`KMeansResult`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_Clusterer._parameter_constraints,
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"auto", *ALGORITHMS})],
        "empty": [StrOptions({"relocate", "keep"})],
        "train_size": [Real, None],
        "refine": ["boolean"],
        "verify": ["boolean"],
        "device": [StrOptions({"cpu", "cuda"})],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "auto",
        metric: str = "euclidean",
        empty: str = "relocate",
        train_size: int | float | None = None,
        refine: bool = False,
        verify: bool = False,
        n_threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_clusters, self.init, self.n_init, self.max_iter = n_clusters, init, n_init, max_iter
        self.tol, self.verbose, self.random_state, self.copy_x = tol, verbose, random_state, copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.empty = empty
        self.train_size = train_size
        self.refine, self.verify, self.n_threads, self.device = refine, verify, n_threads, device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``."""
        self._validate_params()
        names, X = column_names(X), self._checked(X, reset=True)
        init = self._start(X, auto_restarts=10)
        result = kmeans(
            X,
            self.n_clusters,
            init=init,
            n_init=self._n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            random_state=self.random_state,
            sample_weight=sample_weight,
            algorithm=self.algorithm,
            metric=self.metric,
            empty=self.empty,
            train_size=self.train_size,
            refine=self.refine,
            verify=self.verify,
            n_threads=self.n_threads,
            device=self.device,
            callback=_print_step if self.verbose else None,
            track_inertia=bool(self.verbose),
            _quiet=True,
        )
        result.columns = names
        if callable(init):
            result.settings["init"] = self.init  # the checking wrapper cannot be pickled
        if empty := result.stats.empty_clusters:
            warnings.warn(
                f"Number of distinct clusters ({self.n_clusters - empty}) found smaller than "
                f"n_clusters ({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.result_, self.cluster_centers_, self.labels_ = result, result.centers, result.labels
        self.inertia_, self.n_iter_ = result.inertia, result.n_iter
        return self


class MiniBatchKMeans(_Clusterer):
    """``sklearn.cluster.MiniBatchKMeans``, plus ``metric`` and ``n_threads``."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_Clusterer._parameter_constraints,
        "batch_size": [_COUNT],
        "compute_labels": ["boolean"],
        "max_no_improvement": [Interval(Integral, 0, None, closed="left"), None],
        "init_size": [_COUNT, None],
        "reassignment_ratio": [_AMOUNT],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose, self.compute_labels, self.random_state = verbose, compute_labels, random_state
        self.tol, self.max_no_improvement, self.init_size = tol, max_no_improvement, init_size
        self.n_init, self.reassignment_ratio = n_init, reassignment_ratio
        self.metric, self.n_threads = metric, n_threads

    def _schedule(self, n: int) -> Schedule:
        batch_size, k = min(self.batch_size, n), self.n_clusters
        self._init_size = min(self.init_size or default_init_size(batch_size, k, n), n)
        if self._init_size < k:
            message = (
                f"init_size={self.init_size} should be larger than n_clusters={k}; using "
                "3 * n_clusters."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
            self._init_size = min(3 * k, n)
        return Schedule(
            batch_size,
            self._init_size,
            int(self._n_init),
            self.max_iter,
            self.tol,
            self.max_no_improvement,
            self.reassignment_ratio,
        )

    def _publish(self, source: InMemory, dtype: Any) -> None:
        self.cluster_centers_ = self._model.centers.astype(dtype)
        if self.compute_labels:
            self.labels_, self.inertia_ = score(
                source, self.cluster_centers_.astype(np.float64, copy=False)
            )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from random batches of ``X`` until the inertia stops improving."""
        self._validate_params()
        X = self._checked(X, reset=True)
        init, source = self._start(X, auto_restarts=3), self._local(X, sample_weight)
        plan, random = self._schedule(source.n), check_random_state(self.random_state)
        report = print if self.verbose else lambda message: None
        self._model, self.n_steps_, mean = fit_minibatch(
            source, self.n_clusters, init, plan, random, report
        )
        self.n_iter_ = -(-self.n_steps_ * plan.batch_size // source.n)
        self.inertia_ = mean * source.total_weight()
        self._publish(source, source.dtype)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from ``X`` as one batch. The first batch also seeds the centres."""
        first = not self.__sklearn_is_fitted__()
        if first:
            self._validate_params()
        X = self._checked(X, reset=first)
        source = self._local(X, sample_weight)
        if first:
            init, random = self._start(X, auto_restarts=3), check_random_state(self.random_state)
            centers = seed_on_sample(
                source, self.n_clusters, init, self._schedule(source.n).init_size, random
            )
            self._model, self.n_steps_ = MiniBatch(centers, self.reassignment_ratio, random), 0
        else:
            self._model.centers = as_centers(
                self.cluster_centers_, "cluster_centers_", source.d, self.n_clusters
            )
        self._model.step(source, source.make_means(self.n_clusters))
        self.n_steps_ += 1
        self._publish(source, source.dtype if first else self.cluster_centers_.dtype)
        return self
