"""SciPy sparse matrices. The rows are never densified; the centres are dense."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from ..algorithms import ALGORITHMS
from ..algorithms.inverted import Inverted
from ..algorithms.sparse_plain import SparsePlain
from ..arrays import Array, aligned
from ..data.checks import (
    LARGEST,
    SMALLEST,
    RowError,
    as_choice,
    as_numbers,
    check_magnitude,
    check_shape,
    refuse_value,
)
from ..data.containers import center_type
from ..data.memory import check_room
from ..data.weights import Weights, scale_weights
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.csr import Index, all_distances, compress, make_csr, make_index, own_distances
from ..kernels.exact.means import Means
from ..kernels.exact.measure import Ranges, column_ranges
from ..kernels.exact.rows import ABSENT, Rows, view_rows
from ..kernels.exact.sums import Grid, Sums, make_grid
from ..kernels.runtime.threads import Team
from ..protocols import REFERENCE, Distances, Outlier, Partition, Potential
from ..seeding.sparse import SparsePotential
from .local import LEFT_OUT, Labelling, LocalPartition, LocalSource

_ZERO = np.zeros((1, 1))
_TABLE_CELLS = 1 << 21


def as_csr(X: Any) -> Any:
    """Checked CSR with sorted, distinct columns. ``X`` is copied if it has to change."""
    check_shape(X.shape, "X", max_columns=2**31 - 64)
    X = X.tocsr()
    X = type(X)((as_numbers(X.data, "X"), X.indices, X.indptr), X.shape)
    X.check_format(full_check=True)  # the kernels trust the indices
    if not X.has_canonical_format:
        X = X.astype(center_type(X.dtype))
        X.sum_duplicates()
    for entry in np.flatnonzero(~(np.abs(X.data.astype(np.float64)) <= LARGEST))[:1]:
        refuse_value(X.data[entry], "X", int(np.searchsorted(X.indptr, entry, "right")) - 1)
    return X


class SparseSource(LocalSource):
    """Under the cosine metric an empty row has no weight, and gets label 0."""

    dense = None

    def __init__(
        self, team: Team, X: Any, weights: Weights, spherical: bool, known: Ranges | None = None
    ) -> None:
        self.team, self.X, self.weights, self.spherical = team, X, weights, spherical
        self.n, self.d = X.shape
        self.dtype = center_type(X.dtype)
        self.rows, self.blank = make_csr(team, X.indptr, X.indices, X.data), np.empty(0, np.int64)
        if spherical:
            self._normalize()
        self._ranges = known or column_ranges(
            team, view_rows(np.append(self.rows.values, 0)[:, None])
        )
        self.magnitude = float(self._ranges.magnitudes[0])

    def _normalize(self) -> None:
        starts, columns, values, squares = self.rows
        self.blank = np.flatnonzero(squares < SMALLEST**2)
        for row in self.blank[self.X[self.blank].nonzero()[0]][:1]:
            raise RowError(
                f"row {row} of X is shorter than {SMALLEST:g}, too short for metric='cosine'", row
            )
        squares[self.blank] = 1
        self.rows = make_csr(
            self.team, starts, columns, values * np.repeat(1 / np.sqrt(squares), np.diff(starts))
        )
        if len(self.blank):
            weights = self.weights if self.weighted else scale_weights(self.team, np.ones(self.n))
            self.weights = weights._replace(values=weights.values.copy())
            self.weights.values[self.blank] = 0

    def grid_for(self, weights: Weights, d: int) -> Grid:
        ranges = Ranges(*(np.repeat(part, d) for part in self._ranges))
        return make_grid(self.n, ranges, weights.largest, weights.grain)

    def weight_rows(self, weights: Array) -> Rows:
        """Dense rows of one zero, to carry the weights."""
        return view_rows(np.broadcast_to(_ZERO, (self.n, 1)), weights=weights)

    @property
    def grid(self) -> Grid:
        return self.grid_for(self.weights, self.d)

    def make_means(self, k: int) -> Means:
        return Means(self.team, self.grid, k, self.d, self.dtype == np.float32, self.spherical)

    def take_means(self, means: Means, clusters: Array, labels: Array) -> None:
        means.take_afresh(clusters, labels, self.weight_rows(self.weights.values), self.rows)

    @cached_property
    def mean_variance(self) -> float:
        means = Means(self.team, self.grid_for(Weights(), self.d), 1, self.d, False, False)
        mean = np.zeros((1, self.d))
        means.take_afresh(
            np.zeros(1, np.int64), np.zeros(self.n, np.int32), self.weight_rows(ABSENT), self.rows
        )
        means.place(mean)
        # The exact sum of |x - mean|². Leaving out the mean's rounding would cancel far from 0.
        team, (_, columns, values, _) = self.team, self.rows
        scatter = (
            exact_dot(team, values, values)
            - 2 * exact_dot(team, values, mean[0, columns])
            + self.n * exact_dot(team, mean[0], mean[0])
        )
        return max(float(scatter / (self.n * self.d)), 0.0)

    def user_view(self) -> Any:
        return self.X.copy()

    def take(self, positions: Array) -> Array:
        out, (starts, columns, values, _) = np.zeros((len(positions), self.d)), self.rows
        for row, i in zip(out, positions, strict=True):
            row[columns[starts[i] : starts[i + 1]]] = values[starts[i] : starts[i + 1]]
        return out

    def subset(self, positions: Array, weighted: bool = True) -> "SparseSource":
        weights = self.weights.subset(positions) if weighted else Weights()
        return SparseSource(self.team, self.X[positions], weights, self.spherical, self._ranges)

    def prepare(self, algorithm: str, k: int, max_iter: int) -> str:
        check_room(24 * k * self.d, f"{k:,} dense centres of {self.d:,} columns")
        as_choice(algorithm, "algorithm", ("auto", *ALGORITHMS))
        return algorithm if algorithm in ("plain", "lloyd") else "inverted"

    def potential(self, k: int, trials: int, first: Array) -> AbstractContextManager[Potential]:
        return nullcontext(
            SparsePotential(self.team, self.rows, self.weights.values, trials, first)
        )

    def partition(
        self, algorithm: str, centers: Array, guesses: None = None
    ) -> AbstractContextManager[Partition]:
        return nullcontext(SparsePartition(self, algorithm, centers))

    def labelling(self, algorithm: str, centers: Array) -> Labelling:
        search = (
            SparsePlain(self.team, self.rows)
            if algorithm in ("plain", REFERENCE)
            else Inverted(self.team, self.rows, prune=algorithm == "inverted")
        )

        def label(centers: Array) -> tuple[Array, Distances]:
            spent, labels = search.assign(centers), search.labels.copy()
            labels[self.blank] = 0
            return labels, spent

        return label

    def totals(self, k: int) -> "SparseTotals":
        return SparseTotals(self, k)

    def unmerged(self) -> "SparseSource":
        return self

    def own_distances(self, centers: Array, labels: Array) -> Array:
        return own_distances(self.team, self.rows, centers, labels)

    def label(self, centers: Array) -> Array:
        return self.nearest(centers, 1)[0]

    def _index(self, centers: Array) -> Index:
        return make_index(compress(self.team, centers), np.arange(len(centers)), self.d)

    def table(self, centers: Array) -> Array:
        return all_distances(self.team, self.rows, self._index(centers), 0, self.n)

    def table_in_parts(self, centers: Array, parts: list[slice]) -> Iterator[Array]:
        index = self._index(centers)
        return (all_distances(self.team, self.rows, index, part.start, part.stop) for part in parts)

    def lengths(self, centers: Array, dtype: Any) -> Array:
        """The roots of :meth:`table`."""
        table = self.table(centers)
        return np.sqrt(table, out=table).astype(dtype, copy=False)

    def nearest(self, centers: Array, m: int) -> tuple[Array, Array]:
        check_magnitude(self.magnitude, "X and the centres", centers)
        return self.search(self._index(centers), m)

    def search(self, index: Index, m: int) -> tuple[Array, Array]:
        if m == 1:
            search = Inverted(self.team, self.rows, prune=False)
            search.compare(index, index, np.ones(len(index.centers), np.bool_))
            search.labels[self.blank] = 0
            return search.labels, search.own
        labels, distances = np.empty((self.n, m), np.int32), np.empty((self.n, m))
        for first in range(0, self.n, step := max(1, _TABLE_CELLS // len(index.centers))):
            part = slice(first, min(first + step, self.n))
            table = all_distances(self.team, self.rows, index, part.start, part.stop)
            labels[part] = np.argsort(table, axis=1, kind="stable")[:, :m]
            distances[part] = np.take_along_axis(table, labels[part], axis=1)
        labels[self.blank] = np.arange(m)
        return labels, distances


class SparseTotals:
    """Dense sums of sparse rows would be mostly zeros, so a changed cluster is summed afresh."""

    def __init__(self, data: SparseSource, k: int) -> None:
        self._data, self._labels, self._means = (
            data,
            aligned((data.n,), np.int32),
            data.make_means(k),
        )
        self._weight_sums = Sums(data.team, data.grid_for(data.weights, 1), k, 1)
        self._weight_means = Means(data.team, self._weight_sums.grid, k, 1, False, False)
        self.weights, self._changed = self._weight_means.weights, np.zeros(k, np.bool_)

    def follow(self, labels: Array) -> int:
        self._labels[:], sums = labels, self._weight_sums
        moved = sums.follow(self._data.weight_rows(self._data.weights.values), self._labels)
        self._changed |= sums.touched[:, : len(self._changed)].any(axis=0)
        self._weight_means.take(sums)
        return moved

    def move(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        data, labels, lent = self._data, self._labels.copy(), np.zeros_like(self._changed)
        for empty, outlier in taken:
            labels[outlier.row], lent[[empty, outlier.label]] = empty, True
        weights = data.weights.values
        if not (counted := labels != LEFT_OUT).all():
            labels, weights = labels * counted, counted * (weights if data.weighted else 1.0)
        changed, self._changed = np.flatnonzero(self._changed | lent), lent
        self._means.take_afresh(changed, labels, data.weight_rows(weights), data.rows)
        return self._means.place(centers)


class SparsePartition(LocalPartition):
    def __init__(self, data: SparseSource, algorithm: str, centers: Array) -> None:
        super().__init__(data, len(centers))
        self.data, self._afresh = data, algorithm == REFERENCE
        self._label, self._totals = data.labelling(algorithm, centers), data.totals(self.k)

    def assign(self, centers: Array) -> int:
        self.row_labels, spent = self._label(centers)
        self._spent += spent
        if self._afresh:
            self._totals = self.data.totals(self.k)
        return self._totals.follow(self.row_labels)

    def weights(self) -> Array:
        return self._totals.weights

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        return self._totals.move(centers, taken)

    def _measure(self, centers: Array, part: slice) -> Array:
        first, rows = part.indices(self.data.n)[0], self.data.rows
        rows = rows._replace(starts=rows.starts[first:], squares=rows.squares[first:])
        return own_distances(self.data.team, rows, centers, self.row_labels[part])

    def labels(self) -> Array:
        return self.row_labels
