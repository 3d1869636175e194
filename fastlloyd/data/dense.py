"""A dense data set: read in place, scanned once, with what every run on it can share."""

from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ..arrays import Array, aligned, spread_rows
from ..kernels.exact.duplicates import NO_COPIES, merge_rows, row_hashes
from ..kernels.exact.grouping import gather
from ..kernels.exact.means import Means
from ..kernels.exact.measure import Ranges, column_ranges, exact_inertia, own_distances, take_rows
from ..kernels.exact.rows import ABSENT, Rows, view_rows
from ..kernels.exact.stacked import Stacked
from ..kernels.exact.sums import Grid, Sums, make_grid
from ..kernels.runtime.threads import Team
from .checks import LARGEST, SMALLEST, refuse_direction, refuse_values
from .containers import center_type
from .memory import is_mapped, spare_bytes
from .weights import Weights

_MERGE_SAMPLE = 4096
T = TypeVar("T")


def unit_scales(team: Team, X: Array | Stacked, name: str, first_row: int = 0) -> Array:
    """The float64 reciprocal norm of each row."""
    squares = own_distances(team, view_rows(X), np.zeros((1, X.shape[1])), None)
    if len(short := np.flatnonzero(squares < SMALLEST**2)[:1]):
        refuse_direction(X[short], name, first_row + short[0])
    return np.reciprocal(np.sqrt(squares, out=squares), out=squares)


class Memo:
    """What has been worked out once for all runs. It changes only speed."""

    def __init__(self) -> None:
        self._made: dict[Callable[..., Any], Any] = {}

    def get(
        self, make: Callable[..., T], *args: Any, suits: Callable[[T], bool] | None = None
    ) -> T:
        """What ``make`` gave before, unless that no longer ``suits``."""
        made = self._made.get(make)
        if made is None or (suits and not suits(made)):
            made = self._made[make] = make(*args)
        return made


class DenseData:
    """``original`` views the user's rows. So does ``rows``, unless duplicates are merged."""

    #: Whether they lie in a file too large for memory, which must be read in order.
    in_slabs = False

    def __init__(
        self,
        team: Team,
        X: Any,
        weights: Weights,
        spherical: bool,
        first_row: int = 0,
        known: Ranges | None = None,
    ) -> None:
        """``known`` are the ranges of a checked data set that X, maybe Stacked, comes from."""
        self.team, self.X, self.weights, self.spherical = team, X, weights, spherical
        self.n, self.d = X.shape
        self.dtype = center_type(X.dtype)
        self.mapped = is_mapped(X)
        self.ranges = known or column_ranges(team, view_rows(X))
        if not known and not self.ranges.magnitudes.max() <= LARGEST:
            refuse_values(X, "X", first_row)
        scales = unit_scales(team, X, "X", first_row) if spherical else ABSENT
        self.rows = self.original = view_rows(X, scales, weights.values)
        if spherical and not known:
            self.ranges = column_ranges(team, self.rows)
        self.copies, self.working = NO_COPIES, X
        #: Of the working rows, and of the values, which a subset shares.
        self.of_rows, self.of_values = Memo(), Memo()

    @cached_property
    def magnitude(self) -> float:
        """The largest size of any value."""
        return float(self.ranges.magnitudes.max())

    @property
    def merged(self) -> bool:
        return self.copies is not NO_COPIES

    @cached_property
    def grid(self) -> Grid:
        return make_grid(self.n, self.ranges, self.weights.largest, self.weights.grain)

    @cached_property
    def budget(self) -> int:
        """Bytes for stored codes and bounds: half of X and 64 a row, less what else is held."""
        held = 32 * self.rows.n + self.rows.scales.nbytes + self.rows.weights.nbytes
        if self.merged:
            held += 12 * self.n + self.working.nbytes
        return spare_bytes(self.X.nbytes // 2 + 64 * self.n - held, self.mapped)

    def merge_duplicates(self) -> None:
        """Work on the distinct rows, weighted by their counts, if they are few enough to pay."""
        if self.merged or len(self.weights.values) or self.n < 4 * _MERGE_SAMPLE:
            return
        sample = self.X[spread_rows(self.n, _MERGE_SAMPLE)]
        # If half of the rows are copies, the sample holds about size² / 2n equal pairs or more.
        hashes = np.sort(row_hashes(self.team, view_rows(sample)))
        if np.count_nonzero(hashes[1:] == hashes[:-1]) < max(_MERGE_SAMPLE**2 / (2 * self.n), 8):
            return
        room = spare_bytes(self.X.nbytes // 3 + 16 * self.n, self.mapped) // self.rows.row_bytes
        if merged := merge_rows(self.team, self.rows, min(self.n * 2 // 3, room)):
            raw, counts, self.copies = merged
            self.working = raw.view(self.X.dtype)
            scales = unit_scales(self.team, self.working, "X") if self.spherical else ABSENT
            self.rows = view_rows(self.working, scales, counts)
            self.of_rows = Memo()
            vars(self).pop("budget", None)

    def take(self, positions: Array) -> Array:
        """Some of the original rows, as the float64 values that are clustered."""
        return take_rows(self.team, self.original, positions)

    def sample(self, count: int, salt: int = 0) -> Array:
        """Some scattered working rows, as float64, for choices that only affect speed."""
        return self.take(self.first_copies(spread_rows(self.rows.n, count, salt)))

    def first_copies(self, positions: Array) -> Array:
        """From positions in ``rows`` to the first original row that each stands for."""
        return self.copies.members[self.copies.starts[positions]] if self.merged else positions

    def expand(self, labels: Array) -> Array:
        """From labels of ``rows`` to labels of the original rows."""
        return gather(self.team, labels, self.copies.distinct_of) if self.merged else labels

    def unweighted(self) -> Rows:
        return self.rows if self.merged else self.rows._replace(weights=ABSENT)

    def column_sums(self, n: int, ranges: Ranges) -> Sums:
        """The unweighted sum of all rows, on the grid of a data set with ``n`` rows in all."""
        sums = Sums(self.team, make_grid(n, ranges, 1.0, 1.0), 1, self.d)
        sums.follow(self.unweighted(), aligned((self.rows.n,), np.int32, zero=True))
        return sums

    def scatter(self, mean: Array) -> Fraction:
        """The unweighted sum of the distances to one point."""
        return exact_inertia(self.team, self.unweighted(), mean, None)

    @cached_property
    def mean_variance(self) -> float:
        """The mean of the columns' variances, unweighted as in scikit-learn."""
        return float(
            self.scatter(mean_of(self.column_sums(self.n, self.ranges))) / (self.n * self.d)
        )


def mean_of(sums: Sums) -> Array:
    """The float64 mean of a single cluster, as one row."""
    means, mean = Means(sums.team, sums.grid, 1, sums.d, False, False), np.zeros((1, sums.d))
    means.take(sums)
    means.place(mean)
    return mean
