"""What the scikit-learn estimators share: their input, their options and their fitted methods."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils._param_validation import InvalidParameterError
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ..arrays import Array
from ..backends import InMemory, local_source, make_team
from ..compatibility import refuse_conflicts
from ..data.arrow import rereadable
from ..data.checks import as_centers, as_numbers, is_remote
from ..data.containers import UnsupportedError, center_type, is_empty
from ..data.intake import as_rows
from ..inputs import Inputs, take_in
from ..model.base import as_start
from ..model.prediction import Predictor
from ..model.scaling import Scaling
from ..options import Options

#: In place of scikit-learn's constraints, for parameters that take more values here.
CHECKED_BY_OPTIONS = dict.fromkeys(("init", "algorithm"), "no_validation")


def _rows_of(X: Any, wanted: list[str] | None, may_be_empty: bool) -> tuple[Any, list[str] | None]:
    """A refusal of an array also has scikit-learn's words, which its estimator checks look for."""
    try:
        return as_rows(X, wanted, may_be_empty)
    except (TypeError, ValueError) as ours:
        try:
            if isinstance(X, np.ndarray):
                check_array(X, ensure_all_finite=False)
        except (TypeError, ValueError) as theirs:
            raise type(ours)(f"{ours}\n{theirs}") from None
        raise


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """The public attributes are the state: every method reads them afresh."""

    cluster_centers_: Array
    scaling_: Scaling | None = None
    device = Options.device
    standardize = Options.standardize  # for estimators that were pickled without it
    #: A fitted table's names, which scikit-learn keeps only if they are strings.
    _names: list[str] | None = None

    @property
    def _columns(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else self._names

    def _options(self) -> Options:
        self._validate_params()
        try:
            return Options.among(vars(self), batch_size=None)  # a Schedule has the batches
        except UnsupportedError:
            raise
        except (TypeError, ValueError) as error:
            raise InvalidParameterError(str(error)) from None

    def _rows(self, X: Any, reset: bool = False, may_be_empty: bool = False) -> Any:
        """Take in the rows, and record their columns or hold them to those recorded."""
        validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)  # names only
        X, names = _rows_of(X, None if reset else self._columns, may_be_empty)
        # The backends refuse other shapes, and find the width of a Dask table's vectors.
        width = X.shape[1] if X.ndim == 2 and not (is_remote(X) and names) else None
        if reset:
            self._names, self.n_features_in_ = names, width
        elif width not in (None, fitted := getattr(self, "n_features_in_", width)):
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting {fitted} "
                "features as input."
            )
        return X

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._rows(X, may_be_empty=True)

    def _predictor(self) -> Predictor:
        team = make_team(self.n_threads)
        return Predictor(self.cluster_centers_, self.metric, self.scaling_, team, self.device)

    def _begin(self, X: Any, sample_weight: Any, auto_restarts: int) -> tuple[Inputs, Options]:
        """The data and the options of a new fit, checked against each other."""
        options, X = self._options(), self._rows(X, reset=True)
        options.refuse_conflicts(rows=X)
        if not is_remote(X) and X.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={self.n_clusters}.")
        self._n_init = options.restarts(auto_restarts)
        if options.given_centers and self.n_init not in ("auto", 1):
            message = (
                "Explicit initial center position passed: performing only one init, not "
                f"{self.n_init}."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        inputs = take_in(X, sample_weight, options.standardize)._replace(columns=self._columns)
        return inputs, replace(options, init=self._checked_init(), n_init=self._n_init)

    def _checked_init(self) -> Any:
        init = self.init
        if callable(init):
            return lambda X, k, random_state: self._shaped(init(X, k, random_state=random_state))
        return init if isinstance(init, str) else self._shaped(init)

    def _shaped(self, centers: Any) -> Array:
        centers = as_start(centers, self._columns)
        wanted = {"clusters": self.n_clusters, "features of the data": self.n_features_in_}
        for size, (what, count) in zip(centers.shape, wanted.items(), strict=False):
            if count not in (size, None):
                advice = " fastlloyd.kmeans can seed the rest." * (len(centers) < self.n_clusters)
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number "
                    f"of {what}, {count}.{advice}"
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
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's cluster."""
        self.fit(X := rereadable(X), sample_weight=sample_weight)
        return self.labels_ if getattr(self, "compute_labels", True) else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return each row's distance to each centre."""
        refuse_conflicts("transform", rows=X)
        return self.fit(X := rereadable(X), sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Any:
        """The nearest centre of each row."""
        X = self._new_rows(X)
        return self._predictor().label(X, self)

    def spill(self, X: Any) -> Array:
        """A second centre for each row, as :meth:`fastlloyd.Model.spill` gives it."""
        X = self._new_rows(X)
        return self._predictor().first_and_second(X)[1]

    def transform(self, X: Any) -> Any:
        """The Euclidean distance (not squared) from each row to each centre."""
        refuse_conflicts("transform", rows=X)
        if is_empty(X := self._new_rows(X)):
            single = X.ndim == 1 or center_type(X.dtype) == np.float32
            return np.empty((0, self._n_features_out), self._centers_type if single else np.float64)
        source = self._local(self._predictor().scaled(X))
        centers = as_centers(self.cluster_centers_, "cluster_centers_", source.d)
        return source.lengths(centers, np.result_type(source.dtype, self._centers_type))

    @property
    def _centers_type(self) -> np.dtype[Any]:
        return center_type(as_numbers(self.cluster_centers_, "cluster_centers_").dtype)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of ``X`` about the fitted centres."""
        X = self._new_rows(X)
        return -self._predictor().inertia(X, sample_weight)
