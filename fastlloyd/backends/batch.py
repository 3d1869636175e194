"""Many problems as one data set: each is a run of its rows, and a cell with k centres of its own.

Centres are numbered throughout, so problem p has those from p k on. Exact sums do not depend on
what else shares their grid, so every problem's means are those that it would have alone.
"""

from functools import cached_property
from typing import Any, cast

import numpy as np

from ..arrays import Array, aligned
from ..data.problems import Problems
from ..data.weights import scale_weights
from ..kernels.exact.accumulator import accumulators, add_by_label
from ..kernels.exact.means import Means
from ..kernels.exact.measure import Ranges, own_distances
from ..kernels.exact.rows import ABSENT
from ..kernels.exact.sums import TOO_WIDE, Sums, make_grid
from ..kernels.exact.totals import nearest_floats
from ..kernels.runtime.threads import Team
from ..kernels.screening.batch_search import MOST_COLUMNS, RUN, code_runs, label_runs
from ..kernels.screening.cells import runs_of
from ..loop.empty import choose_rows
from ..protocols import CellChoices, CellSearch, Distances, Outlier, Partition
from .dense import DenseSource
from .local import LocalPartition

#: A sweep's bytes beat the search of runs only with more columns than this, and more k x columns.
NARROW_COLUMNS, NARROW_VALUES = 24, 6144
#: As :func:`scale_weights` leaves the largest weight of a lone problem.
_WEIGHT_EXPONENT = 200


class RunSearch:
    """A :class:`CellSearch` of a batch's problems, which can pass over those that are done."""

    def __init__(self, batch: "Batch", centers: Array) -> None:
        self._batch, self._labels = batch, aligned((batch.n,), np.int32)
        self._runs = self._running = code_runs(
            batch.team, batch.original, batch.starts, batch.by_problem(centers), batch.magnitude
        )

    def keep_to(self, running: Array) -> None:
        """From now on, the rows of the other problems keep their labels."""
        pieces = self._runs.pieces
        self._running = self._runs._replace(pieces=pieces[running[pieces[:, RUN]]])

    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        batch = self._batch
        label_runs(batch.team, self._running, batch.by_problem(centers), self._labels)
        if sums is not None:
            sums.follow(batch.original, self._labels)
        return Distances(screened=batch.n * len(centers) // batch.count)

    def labels(self) -> Array:
        return self._labels


class _OneProblem(LocalPartition):
    """As much of a partition as :func:`choose_rows` asks for."""

    def __init__(self, rows: DenseSource, labels: Array, distances: Array, weights: Array) -> None:
        super().__init__(rows, len(weights))
        self.row_labels, self._distances, self._weights = labels, distances, weights

    def weights(self) -> Array:
        return self._weights

    def _measure(self, centers: Array, part: slice) -> Array:
        return self._distances[part]


class Batch(DenseSource):
    """Each problem's weights are scaled by 2**exponent, as they would be were it alone."""

    def __init__(
        self, team: Team, problems: Problems, spherical: bool = False, known: Ranges | None = None
    ) -> None:
        self.starts, self.count, self.sizes = problems.starts, problems.count, problems.sizes
        self.cells = np.repeat(np.arange(self.count, dtype=np.int32), self.sizes)
        self.exponents, weights = np.zeros(self.count, np.int32), problems.weights
        if weights is not None:
            largest = np.maximum.reduceat(weights, self.starts[:-1])
            self.exponents = _WEIGHT_EXPONENT - np.frexp(largest)[1]
            weights = np.ldexp(weights, each := self.exponents[self.cells])
            if each.min() < 0 and (np.ldexp(weights, -each) != problems.weights).any():
                raise ValueError(TOO_WIDE)
        super().__init__(team, problems.X, scale_weights(team, weights), spherical, known=known)

    def by_problem(self, values: Array) -> Array:
        """From a row for each centre to (problems, k, ...)."""
        return values.reshape(self.count, -1, *values.shape[1:])

    def within_problem(self, labels: Array, k: int) -> Array:
        """From labels among all the centres to labels from 0 to k - 1."""
        return labels - self.cells * np.int32(k)

    def any_row(self, marked: Array) -> Array:
        """Whether each problem has a marked row."""
        return np.logical_or.reduceat(marked, self.starts[:-1])

    def search_cells(self, within: CellChoices, centers: Array) -> Any:
        narrow = self.d <= NARROW_COLUMNS or centers.size <= NARROW_VALUES * self.count
        if within.cells is self.cells and narrow and self.d <= MOST_COLUMNS:
            return RunSearch(self, centers)
        return super().search_cells(within, centers)

    def label_each(self, centers: Array) -> Array:
        """Each row's nearest centre among its own problem's."""
        choices = runs_of(np.full(self.count, len(centers) // self.count))
        search: CellSearch = self.search_cells(CellChoices(self.cells, choices), centers)
        search.assign(centers)
        return search.labels()

    def errors(self, centers: Array, labels: Array, chosen: Array | None = None) -> Array:
        """Each problem's inertia, in its scaled units, as an accumulator; 0 if not ``chosen``."""
        source, cells, digits = cast(DenseSource, self), self.cells, accumulators(self.count)
        if chosen is not None:
            positions = np.flatnonzero(chosen[cells])
            source, cells, labels = self.subset(positions), cells[positions], labels[positions]
        distances = own_distances(self.team, source.original, centers, labels)
        add_by_label(self.team, source.weights.values, distances, cells, digits)
        return digits

    def inertias(self, errors: Array) -> Array:
        """From :meth:`errors` to floats, in the user's units of weight."""
        return nearest_floats(errors, exponents=self.exponents)

    def occupied(self, labels: Array, k: int) -> Array:
        """How many of each problem's clusters have weight."""
        counted = labels[self.weights.values > 0] if self.weighted else labels
        return np.count_nonzero(self.by_problem(np.bincount(counted, None, self.count * k)), axis=1)

    @cached_property
    def mean_variances(self) -> Array:
        """Each problem's :attr:`mean_variance`."""
        team, rows, grid = self.team, self.unweighted(), make_grid(self.n, self.ranges, 1.0, 1.0)
        sums, cells = Sums(team, grid, self.count, self.d), aligned((self.n,), np.int32)
        cells[:] = self.cells
        sums.follow(rows, cells)
        means = Means(team, grid, self.count, self.d, single=False, spherical=False)
        means.take(sums)
        means.place(middles := np.zeros((self.count, self.d)))
        digits = accumulators(self.count)
        add_by_label(team, ABSENT, own_distances(team, rows, middles, cells), cells, digits)
        return nearest_floats(digits, divisors=self.sizes * self.d)

    def rows_for_empty(
        self, centers: Array, labels: Array, weights: Array, running: Array | bool = True
    ) -> list[tuple[int, Outlier]]:
        """The rows that the empty clusters of the ``running`` problems take."""
        weights, taken = self.by_problem(weights), list[tuple[int, Outlier]]()
        lacking, k = running & ~weights.all(axis=1), weights.shape[1]
        if not lacking.any():
            return taken
        distances = own_distances(self.team, self.original, centers, labels)
        if self.weighted:
            distances[self.weights.values == 0] = 0
        for p in np.flatnonzero(lacking & self.any_row(distances > 0)).tolist():
            own, first = np.arange(self.starts[p], self.starts[p + 1]), p * k
            problem = _OneProblem(self.subset(own), labels[own] - first, distances[own], weights[p])
            for empty, row in choose_rows(cast(Partition, problem), centers[first : first + k]):
                taken.append((first + empty, row._replace(label=first + row.label)))
        return taken
