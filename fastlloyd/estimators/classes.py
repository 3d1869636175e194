"""scikit-learn's estimators, on fastlloyd's engine."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..arrays import Array, ceil_div
from ..backends import InMemory
from ..compatibility import refuse_conflicts
from ..constraints.limits import Limit
from ..data.checks import as_centers, as_numbers
from ..data.containers import UnsupportedError
from ..empty_clusters import EmptyClusterWarning, describe_empty_clusters
from ..fit.kmeans import fit, start_for
from ..fit.minibatch import (
    MiniBatch,
    Schedule,
    count_empty,
    default_init_size,
    fit_minibatch,
    score,
    seed_on_sample,
)
from ..fit.restarts import Step
from ..fit.starts import given_centers
from ..model.prediction import limits_among
from ..options import (
    AUTO_RESTARTS,
    LLOYD_TOLERANCE,
    Algorithm,
    CountOrAuto,
    Device,
    Empty,
    Init,
    Metric,
    Options,
)
from ..results import KMeansResult
from .base import CHECKED_BY_OPTIONS, Clusterer

#: scikit-learn's ``n_init="auto"`` for mini-batches, where the start is a matter of luck.
_AUTO_BATCH_RESTARTS = 3


class FewClustersWarning(EmptyClusterWarning, ConvergenceWarning):
    """A filter on fastlloyd's warning or on scikit-learn's catches this one."""


def _keep_parameters(estimator: Clusterer, arguments: dict[str, Any]) -> None:
    """scikit-learn wants each argument of ``__init__`` stored as it came, and nothing else."""
    for name, value in arguments.items():
        if name != "self":
            setattr(estimator, name, value)


def _print_step(step: Step) -> None:
    if step.iteration == 1:
        print("Initialization complete")
    print(f"Iteration {step.iteration - 1}, inertia {step.inertia}.")
    if step.converged:
        why = f"center shift {step.shift} within tolerance" if step.moved else "strict convergence"
        print(f"Converged at iteration {step.iteration - 1}: {why}.")


class KMeans(Clusterer, cluster.KMeans):
    """``sklearn.cluster.KMeans``, plus the options of :func:`fastlloyd.kmeans`.

    ``algorithm`` defaults to "auto" and never changes the result. ``copy_x`` has no effect, as
    ``X`` is never changed. After fitting, ``result_`` is the full :class:`KMeansResult`.
    """

    __module__ = "fastlloyd"  # for pickles
    _parameter_constraints: ClassVar = (
        cluster.KMeans._parameter_constraints | CHECKED_BY_OPTIONS | {"max_iter": "no_validation"}
    )
    # For estimators that were pickled without them.
    size_min, size_max, trim = Options.size_min, Options.size_max, Options.trim
    weight_min, weight_max = Options.weight_min, Options.weight_max

    def __init__(
        self,
        n_clusters: int = Options.n_clusters,
        *,
        init: Init | Any = "k-means++",
        n_init: CountOrAuto = Options.n_init,
        max_iter: int = Options.max_iter,
        tol: float = LLOYD_TOLERANCE,
        verbose: int = 0,
        random_state: Any = Options.random_state,
        copy_x: bool = True,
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
        verify: bool = Options.verify,
        n_threads: int | None = Options.n_threads,
        device: Device = Options.device,
    ) -> None:
        _keep_parameters(self, locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of ``X``."""
        inputs, options = self._begin(X, sample_weight, AUTO_RESTARTS)
        if self.verbose:
            options = replace(options, callback=_print_step, track_inertia=True)
        result = fit(inputs, options)
        if callable(self.init):
            result.settings["init"] = self.init  # the checking wrapper cannot be pickled
        self._result, self.cluster_centers_, self.labels_ = result, result.centers, result.labels
        self.inertia_, self.n_iter_, self.scaling_ = result.inertia, result.n_iter, result.scaling
        self.n_features_in_ = result.centers.shape[1]
        if empty := result.stats.empty_clusters:
            warnings.warn(
                f"Number of distinct clusters ({self.n_clusters - empty}) found smaller than "
                f"n_clusters ({self.n_clusters}). Possibly due to duplicate points in X.",
                FewClustersWarning,
                stacklevel=2,
            )
        return self

    def predict(
        self,
        X: Any,
        *,
        sample_weight: Any = None,
        size_min: Limit = None,
        size_max: Limit = None,
        weight_min: Limit = None,
        weight_max: Limit = None,
    ) -> Any:
        """The nearest centre of each row, or the best labels within limits for this batch."""
        X = self._new_rows(X)
        return self._predictor().label(X, self, limits_among(locals()), sample_weight)

    @property
    def result_(self) -> KMeansResult:
        """The last fit, read-only, with the estimator's attributes as they are now."""
        check_is_fitted(self)
        return replace(
            self._result,
            centers=as_numbers(self.cluster_centers_, "cluster_centers_"),
            labels=getattr(self, "labels_", None),
            inertia=self.inertia_,
            n_iter=self.n_iter_,
            settings=self._result.settings | {"metric": self.metric},
            metric=self.metric,
            columns=self._columns,
            scaling=self.scaling_,
        )._read_only()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if result := self.__dict__.pop("result_", None):  # pickled by version 0.2.0
            self._result, self._names = result, result.columns


class MiniBatchKMeans(Clusterer, cluster.MiniBatchKMeans):
    """``sklearn.cluster.MiniBatchKMeans``, plus ``metric``, ``standardize`` and ``n_threads``.

    ``counts_`` is the weight that each centre has seen, which sets how far a batch moves it.
    """

    __module__ = "fastlloyd"  # for pickles
    _parameter_constraints: ClassVar = (
        cluster.MiniBatchKMeans._parameter_constraints | CHECKED_BY_OPTIONS
    )

    def __init__(
        self,
        n_clusters: int = Options.n_clusters,
        *,
        init: Init | Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = Options.random_state,
        tol: float = Schedule.tol,
        max_no_improvement: int | None = Schedule.max_no_improvement,
        init_size: int | None = None,
        n_init: CountOrAuto = Options.n_init,
        reassignment_ratio: float = Schedule.reassignment_ratio,
        metric: Metric = Options.metric,
        standardize: bool = Options.standardize,
        n_threads: int | None = Options.n_threads,
    ) -> None:
        _keep_parameters(self, locals())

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

    def _publish(self, model: MiniBatch, source: InMemory, dtype: Any) -> None:
        self.cluster_centers_, self.counts_ = model.centers.astype(dtype), model.counts
        self._random, self._since_reassigning = model.random, model.since_reassigning
        if self.compute_labels:
            centers = self.cluster_centers_.astype(np.float64, copy=False)
            self.labels_, self.inertia_ = score(source, centers)
        else:  # they would be those of earlier centres
            self.__dict__.pop("labels_", None)
            self.__dict__.pop("inertia_", None)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from random batches of ``X`` until the inertia stops improving."""
        refuse_conflicts("MiniBatchKMeans", rows=X)
        inputs, options = self._begin(X, sample_weight, _AUTO_BATCH_RESTARTS)
        source, k = self._local(inputs.X, sample_weight), options.n_clusters
        plan, random = self._schedule(source.n), check_random_state(self.random_state)
        report = print if self.verbose else lambda message: None
        model, self.n_steps_, _, mean = fit_minibatch(
            source, k, start_for(inputs, options), plan, random, report
        )
        self.n_iter_ = ceil_div(self.n_steps_ * plan.batch_size, source.n)
        self.scaling_ = inputs.scaling
        self._publish(model, source, source.dtype)
        if not self.compute_labels:
            self.inertia_ = mean * source.total_weight()
        elif empty := count_empty(source, self.labels_, k):
            message = describe_empty_clusters(k, empty, in_batches=True)
            warnings.warn(message, FewClustersWarning, stacklevel=2)
        return self

    def _afresh(self, centers: Array, random: np.random.RandomState) -> MiniBatch:
        return MiniBatch(centers, np.zeros(len(centers)), self.reassignment_ratio, random)

    def _resumed(self, source: InMemory) -> MiniBatch:
        """From the attributes. Centres that came without counts have seen nothing yet."""
        name, k = "cluster_centers_", self.n_clusters
        random = getattr(self, "_random", None) or check_random_state(self.random_state)
        counts = as_numbers(getattr(self, "counts_", ()), "counts_").astype(np.float64)
        if counts.shape != (k,):
            return self._afresh(given_centers(self.cluster_centers_, name, source, k), random)
        if not ((counts >= 0) & (counts < np.inf)).all():
            raise ValueError("counts_ must be finite and not negative")
        centers = as_centers(self.cluster_centers_, name, source.d, k)
        waited = getattr(self, "_since_reassigning", 0)
        return MiniBatch(centers, counts, self.reassignment_ratio, random, waited)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from ``X`` as one batch. Unless there are centres already, it also seeds them."""
        refuse_conflicts("MiniBatchKMeans", rows=X)
        if self._options().standardize and not self.scaling_:
            raise UnsupportedError(
                "standardize needs all the rows, so partial_fit can only follow fit"
            )
        if self.__sklearn_is_fitted__():
            X = self._rows(X, reset=not hasattr(self, "n_features_in_"))
            source = self._local(self._predictor().scaled(X), sample_weight)
            model, dtype = self._resumed(source), self._centers_type
        else:
            inputs, options = self._begin(X, sample_weight, _AUTO_BATCH_RESTARTS)
            source, random = (
                self._local(inputs.X, sample_weight),
                check_random_state(self.random_state),
            )
            size = self._schedule(source.n).init_size
            centers = seed_on_sample(source, options.n_clusters, options.init, size, random)
            model, dtype = self._afresh(centers, random), source.dtype
        model.step(source, source.make_means(len(model.centers)))
        self.n_steps_ = getattr(self, "n_steps_", 0) + 1
        self._publish(model, source, dtype)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if model := self.__dict__.pop("_model", None):  # pickled by version 0.2.0
            self.counts_, self._random = model.counts, model._random
            self._since_reassigning = model._since_reassigning
