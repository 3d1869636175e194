"""``Model``: centres, how rows are measured against them, and any rows that they have labelled."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Array, PerRow
from ..backends import METRICS, make_team
from ..constraints.limits import Limit
from ..data.checks import as_centers, as_choice, as_count, as_numbers, as_weights
from ..data.containers import center_type, is_remote
from ..data.dense import unit_scales
from ..data.intake import as_rows, ordered_like
from ..data.tables import Table, open_table
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.rows import ABSENT
from ..options import Device, Metric
from ..progress import progress_bar
from ..randomness import RandomStateLike, resolve_random_state
from . import members
from .archive import File, write_archive
from .members import as_labels, on_host
from .prediction import Predictor, addressable_rows, limits_among
from .scaling import Scaling

#: The fields that have a value for each row, and their types.
_BY_ROW = {"labels": np.int32, "distances": np.float64, "weights": np.float64, "outliers": np.bool_}
_READ_ONLY = "_frozen"
#: Rounding a unit vector to float32 changes its length by at most a quarter of this.
_UNIT_TOLERANCE = 2.0**-22

#: What a file holds: JSON values, and arrays.
Contents = tuple[dict[str, Any], dict[str, Any]]


def _absent() -> Any:
    return field(default=None)


@dataclass(repr=False, eq=False)
class Model:
    """Centres that can label rows. Results and hierarchies are models too.

    ``Model(centers)`` makes one from an array or a table. With ``metric="cosine"``, its centres
    become unit vectors.
    """

    centers: Array  #: (k, d), in standard units if there is a ``scaling``
    _: KW_ONLY
    metric: Metric = "euclidean"
    columns: list[str] | None = None  #: the names of a table's columns
    scaling: Scaling | None = None  #: from ``standardize``
    cutoff: float | None = None  #: with ``trim``: the greatest distance of a row that counted
    reading: dict[str, Any] | None = None  #: how the command line read the table, as JSON values
    # The rest describes the rows of its fit, or those given to ``assign``, and may be None.
    labels: PerRow = _absent()  #: int32: each row's cluster
    inertia: float = _absent()  #: the weighted sum of the ``distances``, without the outliers
    distances: PerRow = _absent()  #: float64: each row's squared distance to its centre
    weights: PerRow = _absent()  #: float64: each row's ``sample_weight``, if any was given
    outliers: PerRow = _absent()  #: with ``trim``: a boolean for each row, true if it is left out

    #: What its file says that it is.
    _KIND: ClassVar[str] = "set of centres"

    def __post_init__(self) -> None:
        if isinstance(given := open_table(self.centers), Table) and self.columns is None:
            self.columns = given.names
        given = ordered_like(given, self.columns, "centers")
        centers = as_centers(given, "centers", given.shape[-1] if given.ndim else 1)
        if as_choice(self.metric, "metric", METRICS) == "cosine" and not are_unit(centers):
            centers *= unit_scales(make_team(None), centers, "centers")[:, None]
        self.centers = centers.astype(center_type(given.dtype), copy=False)

    def __repr__(self) -> str:
        k, d = self.centers.shape
        return f"<Model: {k:,} clusters in {d:,} columns, {self.metric}>"

    def _read_only(self) -> Self:
        """This model, which from now on refuses to be changed. Its copies do not."""
        vars(self)[_READ_ONLY] = True
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if _READ_ONLY in vars(self):
            raise AttributeError(
                f"cannot set {name}: result_ is made afresh from the estimator's attributes. "
                f"Set those, or use dataclasses.replace(model.result_, {name}=...)"
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != _READ_ONLY}

    # New rows

    def _predictor(self, n_threads: int | None = None, device: Device = "cpu") -> Predictor:
        return Predictor(self.centers, self.metric, self.scaling, make_team(n_threads), device)

    def _prepare(self, X: Any) -> Any:
        """New rows as the centres see them: columns matched by name, and scaled."""
        return self._predictor().scaled(as_rows(X, self.columns, may_be_empty=True)[0])

    def predict(
        self,
        X: Any,
        *,
        sample_weight: Any = None,
        size_min: Limit = None,
        size_max: Limit = None,
        weight_min: Limit = None,
        weight_max: Limit = None,
        n_threads: int | None = None,
        device: Device = "cpu",
    ) -> PerRow:
        """The nearest centre of each row, or the best labels within limits for this batch.

        The weights matter only with limits, and then as they do in a fit.
        """
        X = as_rows(X, self.columns, may_be_empty=True)[0]
        limits = limits_among(locals())
        return self._predictor(n_threads, device).label(X, self, limits, sample_weight)

    def assign(
        self,
        X: Any,
        *,
        sample_weight: Any = None,
        size_min: Limit = None,
        size_max: Limit = None,
        weight_min: Limit = None,
        weight_max: Limit = None,
        n_threads: int | None = None,
        device: Device = "cpu",
        progress: bool = False,
    ) -> Self:
        """This model with the labels, distances and inertia of other rows, in NumPy arrays.

        The labels are those of :meth:`predict`, which gets the weights only for limits by weight.
        After a trimmed fit, the rows beyond its ``cutoff`` are outliers.
        """
        predictor = self._predictor(n_threads, device)
        X = addressable_rows(X, self.columns, may_be_empty=True)
        if not (limits := limits_among(locals())):
            with progress_bar(progress, "labelling", None) as advance:
                labels, distances = predictor.nearest_on_host(X, advance)
        else:
            weights = None if weight_min is None and weight_max is None else sample_weight
            labels = on_host(predictor.label(X, self, limits, weights))
            distances = predictor.distances(X, labels)
        model = replace(self._without_rows(), labels=labels, distances=distances)
        if sample_weight is not None:
            model.weights = as_weights(sample_weight, len(labels))
        if self.cutoff is not None:
            model.outliers = distances > self.cutoff
        model.inertia = model._summed_inertia(n_threads)
        return model

    def spill(self, X: Any, *, n_threads: int | None = None, device: Device = "cpu") -> Array:
        """A second centre for each row, by SOAR's rule, in a NumPy array.

        An index that also stores each row in that centre's list reads fewer rows for its recall.
        """
        X = as_rows(X, self.columns, may_be_empty=True)[0]
        return self._predictor(n_threads, device).first_and_second(X)[1]

    # The rows that it has labelled

    def _by_row(self) -> dict[str, Any]:
        """What it holds for each row, by the field's name."""
        return {name: part for name in _BY_ROW if (part := getattr(self, name)) is not None}

    def _without_rows(self) -> Self:
        return replace(self, labels=None, distances=None, weights=None, outliers=None)

    def _of_rows(self, name: str) -> Array:
        if (values := getattr(self, name)) is None:
            raise ValueError(f"this result has no {name}: result.assign(X) gives one that has")
        return as_labels(values, len(self.centers)) if name == "labels" else on_host(values)

    def _counted_weights(self) -> Array | None:
        """Each row's weight in the means and the inertia, or None if all have a weight of one."""
        weights = on_host(self.weights)
        if self.outliers is None:
            return weights
        return np.where(on_host(self.outliers), 0.0, 1.0 if weights is None else weights)

    def _summed_inertia(self, n_threads: int | None) -> float:
        weights, team = self._counted_weights(), make_team(n_threads)
        return float(exact_dot(team, ABSENT if weights is None else weights, self.distances))

    @property
    def sizes(self) -> Array:
        """The number of rows with each label."""
        return np.bincount(self._of_rows("labels"), minlength=len(self.centers))

    @property
    def cluster_weights(self) -> Array:
        """Each cluster's total weight, without outliers."""
        labels, k = self._of_rows("labels"), len(self.centers)
        return np.bincount(labels, self._counted_weights(), k).astype(np.float64)

    @property
    def imbalance(self) -> float:
        """faiss's factor, k Σ size² / n²: 1 for equal sizes, and k if one cluster has every row."""
        return members.imbalance(self.sizes)

    @property
    def cluster_inertia(self) -> Array:
        """Each cluster's part of ``inertia``."""
        labels, distances, k = (
            self._of_rows("labels"),
            self._of_rows("distances"),
            len(self.centers),
        )
        return members.cluster_inertia(labels, k, distances, self._counted_weights())

    def examples(self, m: int = 5) -> list[Array]:
        """For each cluster, the positions of up to ``m`` rows, nearest its centre first."""
        labels, distances = self._of_rows("labels"), self._of_rows("distances")
        return members.nearest_members(labels, len(self.centers), distances, as_count(m, "m"))

    def sample(self, m: int, *, random_state: RandomStateLike = 0, among: Any = None) -> Array:
        """The positions, in order, of ``m`` random rows, spread evenly over the clusters.

        A cluster too small for its share gives all of its rows. Outliers are never drawn, nor are
        rows that are false in the boolean array ``among``.
        """
        labels, (random, _) = self._of_rows("labels"), resolve_random_state(random_state)
        eligible = np.ones(len(labels), np.bool_) if among is None else np.asarray(on_host(among))
        if eligible.shape != labels.shape or eligible.dtype != np.bool_:
            raise ValueError(f"among must be true or false for each of the {len(labels):,} rows")
        if self.outliers is not None:
            eligible = eligible & ~on_host(self.outliers)
        rows, k = np.flatnonzero(eligible), len(self.centers)
        return members.even_sample(labels, k, rows, as_count(m, "m"), random)

    # Its centres

    def _as_start(self, columns: list[str] | None) -> Array:
        """The centres in the original units, for rows with these ``columns``."""
        centers = self.scaling.undo(self.centers) if self.scaling else self.centers
        if not (self.columns and columns) or self.columns == columns:
            return centers
        if set(self.columns) != set(columns) or len(columns) != centers.shape[1]:
            raise ValueError(f"init has the columns {self.columns}, but the data {columns}")
        return centers[:, [self.columns.index(name) for name in columns]]

    def _renumbered(self, numbers: Array) -> Self:
        """A copy in which cluster j has become ``numbers[j]``."""
        if is_remote(labels := self.labels):
            labels = labels.map_blocks(numbers.take, dtype=np.int32)  # type: ignore[union-attr]
        elif labels is not None:
            labels = np.asarray(numbers, like=labels)[labels]
        return replace(self, centers=self.centers[np.argsort(numbers)], labels=labels)

    # Its file

    def save(self, path: File, *, rows: bool = True) -> None:
        """Write the model to a path, atomically, or to a binary file object.

        With ``rows=False`` the file has nothing for each row, such as its label. Nor has it ever
        what lives on a cluster or a GPU.
        """
        write_archive(path, self._KIND, *(self if rows else self._without_rows())._contents())

    def _contents(self) -> Contents:
        arrays = {"centers": self.centers, **(self.scaling._asdict() if self.scaling else {})}
        if isinstance(self.labels, np.ndarray):
            parts = self._by_row().items()  # labels that were set by hand may be of other rows
            arrays |= {name: on_host(part) for name, part in parts if len(part) == len(self.labels)}
        names = "metric", "columns", "cutoff", "reading", "inertia"
        return {name: getattr(self, name) for name in names}, arrays

    @classmethod
    def _fields_in(cls, header: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
        """The inverse of :meth:`_contents`. A file may be damaged, so all of it is checked."""
        (k, d), columns, reading = arrays["centers"].shape, header["columns"], header.get("reading")
        if columns is not None and not (isinstance(columns, list) and len(columns) <= d):
            raise ValueError(f"columns must be a list of at most {d} names")
        numbers = {name: header.get(name) for name in ("cutoff", "inertia")}
        return {
            "centers": read_centers(arrays["centers"], d),
            "metric": as_choice(header["metric"], "metric", METRICS),
            "columns": columns and list(map(str, columns)),
            "scaling": _read_scaling(arrays, d),
            "reading": reading and dict(reading),
            **{name: None if value is None else float(value) for name, value in numbers.items()},
            **_read_by_row(arrays, k),
        }


def are_unit(centers: Array) -> bool:
    lengths = np.linalg.norm(centers.astype(np.float64, copy=False), axis=1)
    return bool((np.abs(lengths - 1) <= _UNIT_TOLERANCE).all())


def read_centers(stored: Array, d: int) -> Array:
    return as_centers(stored, "centers", d).astype(center_type(stored.dtype), copy=False)


def _read_scaling(arrays: dict[str, Array], d: int) -> Scaling | None:
    if not arrays.keys() & Scaling._fields:
        return None
    mean, scale = (as_centers(arrays[name][None], name, d)[0] for name in Scaling._fields)
    if not (scale > 0).all():
        raise ValueError("scale must be positive")
    return Scaling(mean, scale)


def _read_by_row(arrays: dict[str, Array], k: int) -> dict[str, Any]:
    if "labels" not in arrays:
        return {"labels": None}
    by_row = {"labels": (labels := as_labels(arrays["labels"], k))}
    for name in arrays.keys() & _BY_ROW.keys() - {"labels"}:
        values = by_row[name] = arrays[name].astype(_BY_ROW[name], casting="equiv")
        if values.shape != labels.shape or not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError(f"{name} must be one finite value, not negative, for each label")
    return by_row


def as_model(value: Any) -> Model | None:
    """A model itself, or that of a k-means estimator, ours or not. Anything else gives None."""
    if isinstance(value, Model):
        return value
    if hasattr(type(value), "fit_predict"):
        if hasattr(value, "result_"):
            return value.result_
        names = getattr(value, "_columns", getattr(value, "feature_names_in_", None))
        return Model(
            _fitted(value, "cluster_centers_"),
            metric=getattr(value, "metric", "euclidean"),
            columns=None if names is None else list(names),
            scaling=getattr(value, "scaling_", None),
        )
    if hasattr(type(value), "train") and hasattr(value, "cp"):  # a faiss.Kmeans
        metric: Metric = "cosine" if value.cp.spherical else "euclidean"
        return Model(_fitted(value, "centroids"), metric=metric)
    return None


def _fitted(estimator: Any, name: str) -> Array:
    if (centers := getattr(estimator, name, None)) is None:
        raise ValueError(f"this {type(estimator).__name__} has no {name}: give a fitted k-means")
    return as_numbers(centers, name)


def require_model(value: Any, name: str) -> Model:
    if not (model := as_model(value)):
        raise TypeError(f"{name} must be a model or a fitted estimator, not {type(value).__name__}")
    return model


def as_start(init: Any, columns: list[str] | None) -> Array:
    """Centres, or a model's, in the original units of rows with these ``columns``."""
    model = as_model(init)
    return model._as_start(columns) if model else ordered_like(init, columns, "init")
