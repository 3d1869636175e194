"""What a fit returns, and its file."""

import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..arrays import Array
from ..backends import METRICS, make_team
from ..data.checks import as_centers, as_choice, as_count, as_weights
from ..data.containers import is_empty
from ..data.intake import as_rows
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.rows import ABSENT
from ..loop.iterate import Iteration
from ..progress import progress_bar
from ..protocols import Distances
from ..randomness import RandomStateLike, resolve_random_state
from . import members
from .archive import read_archive, read_history, reporting_damage, write_archive
from .assignment import Model, addressable_rows
from .members import as_labels, on_host
from .nearest import predict
from .scaling import Scaling, rescale
from .upgrade import upgrade_settings

if TYPE_CHECKING:
    from ..report.profile import Profile

#: The model's name in a folder of results.
MODEL_FILE = "model.npz"
#: The fields of a result that have a value for each row.
_BY_ROW = "labels", "distances", "weights", "outliers"
_READ_ONLY = "_read_only"


@dataclass
class Stats:
    """The work of the whole call, all restarts included."""

    algorithm: str  #: the one that ran, with "auto" resolved
    n_threads: int
    distances: Distances = field(default_factory=Distances)  #: computed while iterating
    seeding_distances: Distances = field(default_factory=Distances)
    lloyd_distances: int = 0  #: what plain Lloyd computes: n x k for each labelling of the rows
    seconds: dict[str, float] = field(default_factory=dict)  #: by phase, and apart, "compiling"
    empty_clusters: int = 0

    @property
    def saved(self) -> float:
        """The share of plain Lloyd's distances that was not computed in any form."""
        return 1 - self.distances.total / max(self.lloyd_distances, 1)

    def add_time(self, phase: str, seconds: float) -> None:
        self.seconds[phase] = self.seconds.get(phase, 0.0) + seconds


@dataclass(repr=False, eq=False)
class KMeansResult:
    centers: Array  #: (k, d): float32 for float32 data, and float64 otherwise
    labels: Any  #: int32: each row's nearest centre, unless size limits keep it from that
    inertia: float  #: the weighted sum of squared distances to those centres
    n_iter: int
    converged: bool
    history: list[Iteration]  #: of the run that won
    stats: Stats
    settings: dict[str, Any]  #: ``kmeans(X, **settings)`` repeats the fit
    columns: list[str] | None = None  #: the names of a table's columns
    scaling: Scaling | None = None  #: from ``standardize``
    reading: dict[str, Any] | None = None  #: how the command line read the table, as JSON values
    outliers: Any = None  #: with ``trim``: a boolean for each row, true if it was left out
    distances: Any = None  #: float64: each row's squared distance to its centre
    weights: Any = None  #: float64: each row's ``sample_weight``, if any was given
    cutoff: float | None = None  #: with ``trim``: the greatest distance of a row that counted

    def __post_init__(self) -> None:
        if self.cutoff is None and self.outliers is not None and self.distances is not None:
            self.cutoff = float(self.distances.max(where=~self.outliers, initial=0))

    def read_only(self) -> Self:
        """This result, which from now on refuses to be changed. Its copies do not."""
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

    def by_row(self) -> dict[str, Any]:
        """What it holds for each row, by the field's name."""
        return {name: part for name in _BY_ROW if (part := getattr(self, name)) is not None}

    def without_rows(self) -> Self:
        """The model alone."""
        return replace(self, labels=None, distances=None, weights=None, outliers=None)

    def _of_rows(self, name: str) -> Array:
        if (values := getattr(self, name)) is None:
            raise ValueError(f"this result has no {name}: result.assign(X) gives one that has")
        return as_labels(values, len(self.centers)) if name == "labels" else on_host(values)

    def counted_weights(self) -> Array | None:
        """Each row's weight in the means and the inertia, or None if all have a weight of one."""
        weights = on_host(self.weights)
        if self.outliers is None:
            return weights
        return np.where(on_host(self.outliers), 0.0, 1.0 if weights is None else weights)

    @property
    def sizes(self) -> Array:
        """The number of rows with each label."""
        return np.bincount(self._of_rows("labels"), minlength=len(self.centers))

    @property
    def imbalance(self) -> float:
        """faiss's factor, k Σ size² / n²: 1 for equal sizes, and k if one cluster has every row."""
        return members.imbalance(self.sizes)

    @property
    def cluster_inertia(self) -> Array:
        """Each cluster's part of ``inertia``."""
        labels, distances = self._of_rows("labels"), self._of_rows("distances")
        return members.cluster_inertia(labels, len(self.centers), distances, self.counted_weights())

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

    # These two methods are the only calls up the layers, so they import on use.

    def profile(self, X: Any) -> "Profile":
        """Each cluster's means, and its commonest values in the text columns of a table ``X``."""
        from ..report.profile import make_profile

        return make_profile(self, X)

    def report(self, path: str | os.PathLike[str], X: Any, *, show: Any = None) -> None:
        """Write the HTML report on the clusters of ``X``.

        Rows are shown by ``show``: a column of a table ``X``, several, or a value for each row.
        """
        from ..report import write_report

        write_report(Path(path), self, X, show)

    def as_start(self, columns: list[str] | None) -> Array:
        """The centres in the original units, for a fit on rows with these ``columns``."""
        centers = self.scaling.undo(self.centers) if self.scaling else self.centers
        if not (self.columns and columns) or self.columns == columns:
            return centers
        if set(self.columns) != set(columns) or len(columns) != centers.shape[1]:
            raise ValueError(f"init has the columns {self.columns}, but the data {columns}")
        return centers[:, [self.columns.index(name) for name in columns]]

    def prepare(self, X: Any) -> Any:
        """New rows as the centres see them: columns matched by name, and scaled."""
        X = as_rows(X, self.columns, may_be_empty=True)[0]
        return rescale(X, self.scaling) if self.scaling and not is_empty(X) else X

    def predict(
        self,
        X: Any,
        *,
        size_min: int | None = None,
        size_max: int | None = None,
        n_threads: int | None = None,
        device: str = "cpu",
    ) -> Any:
        """The nearest centre of each row, or the best labels within limits for this batch."""
        X, metric = self.prepare(X), self.settings["metric"]
        return predict(self, X, self.centers, metric, n_threads, device, size_min, size_max)

    def model(self, n_threads: int | None) -> Model:
        centers = as_centers(self.centers, "centers", self.centers.shape[1])
        return Model(centers, self.settings["metric"], self.scaling, make_team(n_threads))

    def assign(
        self,
        X: Any,
        *,
        sample_weight: Any = None,
        size_min: int | None = None,
        size_max: int | None = None,
        n_threads: int | None = None,
        device: str = "cpu",
        progress: bool = False,
    ) -> Self:
        """This model with the labels, distances and inertia of other rows, in NumPy arrays.

        The labels are those of :meth:`predict`, whatever the weights. After a trimmed fit, the
        rows beyond its ``cutoff`` are outliers.
        """
        model, X = self.model(n_threads), addressable_rows(X, self.columns, may_be_empty=True)
        if size_min is None and size_max is None:
            with progress_bar(progress, "labelling", None) as advance:
                labels, distances = model.nearest(X, device, advance)
        else:
            labels = on_host(
                self.predict(
                    X, size_min=size_min, size_max=size_max, n_threads=n_threads, device=device
                )
            )
            distances = model.distances(X, labels)
        result = replace(self.without_rows(), labels=labels, distances=distances)
        result.weights = None if sample_weight is None else as_weights(sample_weight, len(labels))
        result.outliers = None if self.cutoff is None else distances > self.cutoff
        weights = result.counted_weights()
        result.inertia = float(
            exact_dot(model.team, ABSENT if weights is None else weights, distances)
        )
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, atomically. What lives on a cluster or a GPU is left out."""
        arrays: dict[str, Any] = {
            "centers": self.centers,
            **(self.scaling._asdict() if self.scaling else {}),
        }
        if isinstance(self.labels, np.ndarray):
            parts = self.by_row().items()  # labels that were set by hand may be of other rows
            arrays |= {name: on_host(part) for name, part in parts if len(part) == len(self.labels)}
        settings = dict(self.settings)
        if isinstance(settings["init"], np.ndarray):
            arrays["init"], settings["init"] = settings["init"], "array"
        elif callable(settings["init"]):
            settings["init"] = "callable"
        header = {
            "inertia": self.inertia,
            "n_iter": self.n_iter,
            "converged": self.converged,
            "settings": settings,
            "columns": self.columns,
            "reading": self.reading,
            "cutoff": self.cutoff,
            "stats": asdict(self.stats),
            "history": list(map(asdict, self.history)),
        }
        write_archive(Path(path), "model", header, arrays)

    def __repr__(self) -> str:
        k, d = self.centers.shape
        ending = "converged after" if self.converged else "stopped at"
        return (
            f"<KMeansResult: {k:,} clusters in {d:,} columns, inertia {self.inertia:.6g}, "
            f"{ending} {self.n_iter} iteration{'s' * (self.n_iter != 1)} of {self.stats.algorithm}>"
        )


def _read_scaling(arrays: dict[str, Array], d: int) -> Scaling | None:
    if not arrays.keys() & Scaling._fields:
        return None
    mean, scale = (as_centers(arrays[name][None], name, d)[0] for name in Scaling._fields)
    if not (scale > 0).all():
        raise ValueError("scale must be positive")
    return Scaling(mean, scale)


def _read_settings(
    header: dict[str, Any], arrays: dict[str, Array], scaling: Scaling | None
) -> dict[str, Any]:
    settings, d = header["settings"], arrays["centers"].shape[1]
    as_choice(settings["metric"], "metric", METRICS)
    if "init" in arrays:
        settings["init"] = as_centers(arrays["init"], "init", d)
    return upgrade_settings(settings, scaling) if header["version"] == 1 else settings


def _read_by_row(arrays: dict[str, Array], k: int) -> dict[str, Any]:
    if "labels" not in arrays:
        return {}
    labels = as_labels(arrays["labels"], k)
    by_row = {"labels": labels}
    for name, dtype in (("distances", np.float64), ("weights", np.float64), ("outliers", np.bool_)):
        if name in arrays:
            values: Array = arrays[name].astype(dtype, casting="equiv")
            by_row[name] = values
            if values.shape != labels.shape or not (np.isfinite(values) & (values >= 0)).all():
                raise ValueError(f"{name} must be one finite value, not negative, for each label")
    return by_row


def load(path: str | os.PathLike[str]) -> KMeansResult:
    """Read a model file, or the one in a folder of results. Nothing in it is ever executed."""
    file = Path(path, MODEL_FILE) if os.path.isdir(path) else Path(path)
    header, arrays = read_archive(file, "model")
    with reporting_damage(file, "model"):
        (k, d), stats, columns = arrays["centers"].shape, header["stats"], header["columns"]
        centers = as_centers(arrays["centers"], "centers", d)
        single = arrays["centers"].dtype.newbyteorder("=") == np.float32
        scaling, reading = _read_scaling(arrays, d), header.get("reading")
        if columns is not None and not (isinstance(columns, list) and len(columns) <= d):
            raise ValueError(f"columns must be a list of at most {d} names")
        for name in ("distances", "seeding_distances"):
            stats[name] = Distances(**stats[name])
        by_row = _read_by_row(arrays, k)
        return KMeansResult(
            centers.astype(np.float32) if single else centers,
            by_row.pop("labels", None),
            float(header["inertia"]),
            int(header["n_iter"]),
            bool(header["converged"]),
            read_history(header["history"]),
            Stats(**stats),
            _read_settings(header, arrays, scaling),
            columns and list(map(str, columns)),
            scaling,
            reading and dict(reading),
            cutoff=None if header.get("cutoff") is None else float(header["cutoff"]),
            **by_row,
        )
