"""What the loop, the seeding and the public calls ask of the data, wherever it lives.

Dense arrays, sparse matrices, Dask collections and GPU arrays each answer these questions, and
everything above them is shared. A :class:`Source` is put together from one protocol for each job.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .arrays import Array
from .kernels.exact.sums import Grid, Sums
from .kernels.runtime.threads import Team
from .kernels.screening.cells import Choices

#: In place of an algorithm: plain Lloyd, summing every cluster afresh and merging no rows.
REFERENCE = "reference"


@dataclass(frozen=True)
class Distances:
    """How many distances were computed, by kind."""

    screened: int = 0  #: pairs of a row and a centre that the screen scored, wasted lanes included
    exact: int = 0  #: the contract's distances between a row and a centre
    center: int = 0  #: distances between centres
    box: int = 0  #: distances between a box of rows and a centre

    def __add__(self, other: "Distances") -> "Distances":
        return Distances(
            self.screened + other.screened,
            self.exact + other.exact,
            self.center + other.center,
            self.box + other.box,
        )

    def between_centers(self) -> "Distances":
        """The same work, where the rows were themselves centres."""
        return Distances(center=self.total)

    @property
    def total(self) -> int:
        return self.screened + self.exact + self.center + self.box


class Outlier(NamedTuple):
    """A row that an empty cluster might take."""

    distance: float
    row: int
    label: int
    values: Array
    weight: float


class Partition(Protocol):
    """The labels of one run, and the exact sums that go with them."""

    def assign(self, centers: Array) -> int:
        """Label every row with its nearest centre, and return how many rows moved."""

    def weights(self) -> Array:
        """Each cluster's weight, in the data's scaled units. Zero only for an empty cluster."""

    def sizes(self) -> Array:
        """The number of rows with weight in each cluster."""

    def outliers(self, centers: Array) -> Iterator[Outlier]:
        """The distinct rows with weight and distance: farthest first, then lowest first."""

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        """Move the centres in place, once the empty clusters have ``taken`` their rows.

        Returns the squared shifts.
        """

    def inertia(self, centers: Array) -> Fraction:
        """The exact inertia of the current labels, in the data's scaled units of weight."""

    def score(self, centers: Array) -> tuple[Fraction, Any]:
        """:meth:`inertia`, and from the same pass each row's distance to its centre."""

    def errors(self, centers: Array, limit: Fraction | None) -> Array | None:
        """Each cluster's inertia as an accumulator. May give up once the sum passes ``limit``."""

    def draw(self, centers: Array, tickets: Array) -> Array | None:
        """Rows drawn in proportion to weight x distance, or None if that is zero everywhere."""

    def labels(self) -> Any: ...

    def left_out(self) -> Array | None:
        """With trimming, whether each row counts in no cluster."""

    def spent(self) -> Distances:
        """The distances computed since this was last asked."""


class Drawing(Protocol):
    def draw(self, tickets: Array) -> Array | None:
        """Rows drawn in proportion to weight x distance, or None if that is zero everywhere."""


class Potential(Protocol):
    """Each row's distance to its nearest seed."""

    @property
    def sampler(self) -> Drawing: ...

    def contenders(self, candidates: Array) -> list[int]:
        """Take new candidates, and list in order those that could save the most."""

    def saving(self, t: int) -> Fraction:
        """Exactly how much candidate ``t`` would lower the potential."""

    def adopt(self, t: int) -> None:
        """Make candidate ``t`` a seed."""

    def distances(self) -> Distances: ...


class Turn(NamedTuple):
    """Half of the rows choose by Hartigan's rule. Any row that does not choose stays."""

    parity: int  #: of those rows' fingerprints
    heat: float  #: a row's pull on its own cluster counts this many times
    weights: Array  #: each cluster's


class CellChoices(NamedTuple):
    """Which centres each row may choose among."""

    cells: Any  #: each row's, as :meth:`CellSearch.labels` gave them; None for one cell of all
    choices: Choices
    counted: bool = False  #: whether the cells are clusters, whose sums hold the rows already
    turn: Turn | None = None  #: only for counted cells; otherwise rows take the nearest


class CellSearch(Protocol):
    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        """Label each row with the nearest of its choices, and move it there in ``sums``."""

    def labels(self) -> Any: ...


class Census(Protocol):
    """The rows' distances to the centres of their cells."""

    def errors(self) -> Array:
        """Each cell's inertia as an accumulator."""

    def sizes(self) -> Array:
        """The number of rows with weight in each cell."""

    def draw(self, quotas: Array, salt: int) -> Array:
        """For one cell after another, its quota of rows by priority; -1 where it has no more."""


class RowStore(Protocol):
    """A checked data set: its shape, and some of its rows."""

    n: int
    d: int
    dtype: np.dtype[Any]  #: of the centres
    spherical: bool
    team: Team

    @property
    def magnitude(self) -> float:
        """The largest size of any value."""

    def take(self, positions: Array) -> Array:
        """Some rows, as the float64 values that are clustered."""


class WeightedRows(RowStore, Protocol):
    """The weights are scaled by a power of two, so that their products can be summed exactly."""

    @property
    def weighted(self) -> bool: ...

    @property
    def n_with_weight(self) -> int: ...

    def weights_of(self, positions: Array) -> Array:
        """Some rows' scaled weights. Only for ``weighted`` data."""

    def rows_with_weight(self, ranks: Array) -> Array:
        """The numbers of some of those rows, from their increasing places among them."""

    def draw_weighted(self, tickets: Array, excluded: Array) -> Array | None:
        """Rows drawn in proportion to weight, or None if only ``excluded`` rows have any."""

    def unscale(self, total: Fraction) -> Fraction:
        """From the scaled units of weight to the user's."""


class CellSource(WeightedRows, Protocol):
    """For a hierarchy, which takes only dense rows."""

    @property
    def grid(self) -> Grid:
        """That of its clusters' exact sums."""

    def subset(self, positions: Array) -> "CellSource":
        """The data set of some rows, given in increasing order."""

    def distinct(self) -> "CellSource":
        """Itself, or if its copies are merged, fewer rows that give a hierarchy the same sums."""

    def search_cells(self, within: CellChoices, centers: Array) -> CellSearch:
        """A search that starts from ``centers``."""

    def census(self, cells: Any, centers: Array, instead: Any = None) -> Census:
        """With labels ``instead``, the rows of each cell are measured against those centres."""

    def interleave(self, even: Any, odd: Any) -> Any:
        """Labels from those for even and for odd fingerprints: each a search's, or one number."""


class SeedSource(WeightedRows, Protocol):
    """For choosing the first centres."""

    @property
    def dense(self) -> CellSource | None:
        """Itself, unless its rows are sparse."""

    def potential(self, k: int, trials: int, first: Array) -> AbstractContextManager[Potential]:
        """The state of k-means++ after its first seed."""

    def user_view(self) -> Any:
        """The data as a callable ``init`` should see it."""


class LloydSource(WeightedRows, Protocol):
    """For runs of Lloyd's iteration."""

    @property
    def mean_variance(self) -> float:
        """The mean of the columns' variances, unweighted as in scikit-learn."""

    def prepare(self, algorithm: str, k: int, max_iter: int) -> str:
        """Get ready for runs of an algorithm, and return its name, with "auto" resolved."""

    def partition(
        self, algorithm: str, centers: Array, guesses: Any = None
    ) -> AbstractContextManager[Partition]:
        """A run from ``centers``. It may start sooner from a cell search's labels for them."""

    def same_partition(self, first: Any, second: Any) -> bool:
        """Whether two labellings differ only in their clusters' numbers."""

    def on_one_thread(self) -> Self | None:
        """The same rows for one of several runs side by side, or None if runs must take turns."""


class AnswerSource(RowStore, Protocol):
    """For what users get about each row, which lies where their rows do."""

    def label(self, centers: Array) -> Any:
        """Each row's nearest centre."""

    def nearest(self, centers: Array, m: int) -> tuple[Any, Any]:
        """Each row's ``m`` nearest centres, and their distances."""

    def deliver(self, labels: Any) -> Any:
        """A partition's labels, in the form that the user gets."""

    def deliver_measures(self, distances: Any) -> tuple[Any, Any]:
        """The same for the distances of its ``score``, and for the rows' weights if any."""


class Source(SeedSource, LloydSource, AnswerSource, Protocol):
    """All that a fit needs."""

    def subset(self, positions: Array) -> "Source":
        """The data set of some rows, given in increasing order."""
