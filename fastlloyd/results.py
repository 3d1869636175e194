"""What a fit returns: a model that also tells of its fit, and can write a report."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .arrays import Array, PerRow
from .data.checks import as_centers
from .loop.iterate import Iteration
from .model.archive import read_history
from .model.base import Contents, Model
from .model.upgrade import upgrade_settings
from .options import Metric
from .protocols import Distances
from .report import how_it_went, write_report
from .report.profile import Profile, make_profile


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

    def _add_time(self, phase: str, seconds: float) -> None:
        self.seconds[phase] = self.seconds.get(phase, 0.0) + seconds


class Fitted(Model):
    """What results and hierarchies share."""

    def __post_init__(self) -> None:
        """The centres of a fit need no check."""
        if self.cutoff is None and self.outliers is not None and self.distances is not None:
            self.cutoff = float(self.distances.max(where=~self.outliers, initial=0))

    def profile(self, X: Any) -> Profile:
        """Each cluster's means, and its commonest values in the text columns of a table ``X``."""
        return make_profile(self, X)

    def report(self, path: str | os.PathLike[str], X: Any, *, show: Any = None) -> None:
        """Write the HTML report on the clusters of ``X``.

        Rows are shown by ``show``: a column of a table ``X``, several, or a value for each row.
        """
        write_report(Path(path), self, X, show, self._end_of_report())

    def _end_of_report(self) -> str:
        return ""


@dataclass(repr=False, eq=False)
class KMeansResult(Fitted):
    """Its labels are the nearest centres, unless size limits keep a row from that."""

    labels: PerRow = field()
    inertia: float = field()
    n_iter: int
    converged: bool
    history: list[Iteration]  #: of the run that won
    stats: Stats
    settings: dict[str, Any]  #: ``kmeans(X, **settings)`` repeats the fit
    metric: Metric = field(kw_only=True)

    _KIND: ClassVar[str] = "model"

    def _end_of_report(self) -> str:
        return how_it_went(self)

    def _contents(self) -> Contents:
        (header, arrays), settings = super()._contents(), self.settings | {"metric": self.metric}
        if isinstance(settings["init"], np.ndarray):
            arrays["init"], settings["init"] = settings["init"], "array"
        elif callable(settings["init"]):
            settings["init"] = "callable"
        del header["metric"]
        return header | {
            "n_iter": self.n_iter,
            "converged": self.converged,
            "settings": settings,
            "stats": asdict(self.stats),
            "history": list(map(asdict, self.history)),
        }, arrays

    @classmethod
    def _fields_in(cls, header: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
        settings, stats = header["settings"], header["stats"]
        fields = super()._fields_in(header | {"metric": settings["metric"]}, arrays)
        if "init" in arrays:
            settings["init"] = as_centers(arrays["init"], "init", fields["centers"].shape[1])
        if header["version"] == 1:
            settings = upgrade_settings(settings, fields["scaling"])
        for name in ("distances", "seeding_distances"):
            stats[name] = Distances(**stats[name])
        return fields | {
            "inertia": float(header["inertia"]),
            "n_iter": int(header["n_iter"]),
            "converged": bool(header["converged"]),
            "history": read_history(header["history"]),
            "stats": Stats(**stats),
            "settings": settings,
        }

    def __repr__(self) -> str:
        k, d = self.centers.shape
        ending = "converged after" if self.converged else "stopped at"
        return (
            f"<KMeansResult: {k:,} clusters in {d:,} columns, inertia {self.inertia:.6g}, "
            f"{ending} {self.n_iter} iteration{'s' * (self.n_iter != 1)} of {self.stats.algorithm}>"
        )
