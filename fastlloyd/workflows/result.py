"""What a fit returns, and its file."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..data.checks import as_centers, as_matrix, is_remote
from ..loop.iterate import Iteration
from ..protocols import Distances
from .archive import DAMAGE, read_archive, read_history, write_archive
from .nearest import predict


@dataclass
class Stats:
    """The work of the whole call, all restarts included."""

    algorithm: str  #: the one that ran, with "auto" resolved
    n_threads: int
    distances: Distances = field(default_factory=Distances)  #: computed while iterating
    seeding_distances: Distances = field(default_factory=Distances)
    lloyd_distances: int = 0  #: what plain Lloyd computes: n x k for each labelling of the rows
    seconds: dict[str, float] = field(default_factory=dict)  #: by phase
    empty_clusters: int = 0

    @property
    def saved(self) -> float:
        """The share of plain Lloyd's distances that was not computed in any form."""
        return 1 - self.distances.total / max(self.lloyd_distances, 1)

    def add_time(self, phase: str, seconds: float) -> None:
        self.seconds[phase] = self.seconds.get(phase, 0.0) + seconds


class Scaling(NamedTuple):
    """The rows were clustered as (x - mean) / scale."""

    mean: Array
    scale: Array

    def apply(self, X: Array) -> Array:
        return (X - self.mean) / self.scale

    def undo(self, X: Array) -> Array:
        return X * self.scale + self.mean


@dataclass(repr=False, eq=False)
class KMeansResult:
    centers: Array  #: (k, d): float32 for float32 data, and float64 otherwise
    labels: Any  #: int32: each row's nearest centre
    inertia: float  #: the weighted sum of squared distances to those centres
    n_iter: int
    converged: bool
    history: list[Iteration]  #: of the run that won
    stats: Stats
    settings: dict[str, Any]  #: ``kmeans(X, **settings)`` repeats the fit
    columns: list[str] | None = None  #: the names of a table's columns
    scaling: Scaling | None = None  #: from the command line's ``--standardize``

    def prepare(self, X: Any) -> Any:
        """New rows as the centres see them: columns matched by name, and scaled."""
        if self.columns and (names := column_names(X)):
            if missing := [name for name in self.columns if name not in names]:
                raise ValueError(f"X lacks the columns {', '.join(map(repr, missing))}")
            X = X if names == self.columns else X[self.columns]
            if len(self.columns) < self.centers.shape[1] and not is_remote(X):  # list columns
                X = np.column_stack([X[name].to_list() for name in self.columns])
        if self.scaling is None:
            return X
        X = X if is_remote(X) else as_matrix(X, "X")
        if X.shape[1] != len(self.scaling.mean):
            raise ValueError(
                f"X has {X.shape[1]} columns, but the centres have {len(self.scaling.mean)}"
            )
        return self.scaling.apply(X)

    def predict(self, X: Any, *, n_threads: int | None = None, device: str = "cpu") -> Any:
        """The nearest centre of each row of ``X``."""
        return predict(self.prepare(X), self.centers, self.settings["metric"], n_threads, device)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, atomically. Labels that live on a cluster or a GPU are left out."""
        arrays: dict[str, Any] = {
            "centers": self.centers,
            **(self.scaling._asdict() if self.scaling else {}),
        }
        if isinstance(self.labels, np.ndarray):
            arrays["labels"] = self.labels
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


def column_names(X: Any) -> list[str] | None:
    """A table's column names, if they are distinct strings."""
    names = list(getattr(X, "columns", ()))
    usable = (
        names and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    )
    return names if usable else None


def load(path: str | os.PathLike[str]) -> KMeansResult:
    """Read a model file. Nothing in it is ever executed."""
    header, arrays = read_archive(Path(path), "model")
    try:
        settings, stats, centers = header["settings"], header["stats"], arrays["centers"]
        as_centers(centers, "centers", centers.shape[1])
        settings["init"] = arrays.get("init", settings["init"])
        for name in ("distances", "seeding_distances"):
            stats[name] = Distances(**stats[name])
        return KMeansResult(
            centers,
            arrays.get("labels"),
            header["inertia"],
            header["n_iter"],
            header["converged"],
            read_history(header["history"]),
            Stats(**stats),
            settings,
            header["columns"],
            Scaling(arrays["mean"], arrays["scale"]) if "mean" in arrays else None,
        )
    except (*DAMAGE, IndexError, AttributeError) as error:
        raise ValueError(f"{path} is a damaged fastlloyd model: {error!r}") from None
