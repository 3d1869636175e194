"""Dense rows in this process's memory, or mapped into it."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..algorithms import ALGORITHMS
from ..algorithms.auto import choose
from ..algorithms.plain import Plain
from ..arrays import Array, aligned
from ..data.checks import as_choice, check_magnitude
from ..data.dense import DenseData, Memo
from ..data.memory import check_room
from ..data.weights import Weights
from ..kernels.exact.duplicates import NO_COPIES
from ..kernels.exact.fingerprints import fingerprints_of, hash_and_measure
from ..kernels.exact.means import Means
from ..kernels.exact.measure import all_distances, exact_inertia, own_distances
from ..kernels.exact.priority_sampling import Entrants
from ..kernels.exact.subspaces import split_columns
from ..kernels.exact.sums import Sums
from ..kernels.runtime.threads import Team
from ..kernels.screening.panels import Panels
from ..protocols import REFERENCE, CellChoices, CellSearch, Distances, Outlier, Partition, Potential
from ..search.screening import Labeller, rank_rows, screen_for
from ..seeding.few import PlainPotential
from ..seeding.potential import DensePotential
from ..thresholds import speed
from .cell_search import CellCodes, DenseCellSearch
from .local import Labelling, LocalCellSource, LocalCensus, LocalPartition


def move_centers(
    sums: Sums, means: Means, centers: Array, taken: Sequence[tuple[int, Outlier]]
) -> Array:
    """:meth:`Partition.update`, for sums whose means have been taken."""
    if taken:
        clusters = np.array([(empty, row.label) for empty, row in taken]).ravel()
        values = np.repeat([row.values for _, row in taken], 2, axis=0)
        weights = np.array([(row.weight, -row.weight) for _, row in taken]).ravel()
        sums.add(clusters, values, weights)
        means.take(sums)
        sums.add(clusters, values, -weights)  # the sums go on following the labels
    return means.place(centers)


class DenseTotals:
    """The :class:`Totals` of unmerged rows."""

    def __init__(self, data: "DenseSource", k: int) -> None:
        self._rows, self._labels = data.original, aligned((data.n,), np.int32)
        self._sums, self._means = Sums(data.team, data.grid, k, data.d), data.make_means(k)
        self.weights = self._means.weights

    def follow(self, labels: Array) -> int:
        self._labels[:] = labels
        moved = self._sums.follow(self._rows, self._labels)
        self._means.take(self._sums)
        return moved

    def move(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        return move_centers(self._sums, self._means, centers, taken)


class SummedPartition(LocalPartition):
    """The sums and means of dense rows, however they are labelled."""

    def __init__(self, data: "DenseSource", k: int) -> None:
        super().__init__(data, k)
        self.data, self.sums, self._labelled = data, Sums(data.team, data.grid, k, data.d), False

    @abstractmethod
    def _assign(self, centers: Array) -> Distances: ...

    @abstractmethod
    def _follow(self) -> int:
        """Bring the sums up to the labels, and return how many rows moved."""

    @abstractmethod
    def _gather_labels(self) -> Array: ...

    @cached_property
    def row_labels(self) -> Array:  # type: ignore[override]
        return self._gather_labels()

    def _label(self, centers: Array) -> None:
        self._spent += self._assign(centers)
        vars(self).pop("row_labels", None)

    def relabel(self, centers: Array) -> int:
        """Assign and update the sums, but take no means."""
        self._label(centers)
        return self._follow()

    def assign(self, centers: Array) -> int:
        if not self._labelled:
            self._label(centers)
            self._labelled = True
            return self.data.n
        means, moved = self._means, self.relabel(centers)
        means.take(self.sums)
        return moved

    @cached_property
    def _means(self) -> Means:
        """The first labels are summed only on demand: a run without iterations never asks."""
        self._follow()
        means = self.data.make_means(self.k)
        means.take(self.sums)
        return means

    def weights(self) -> Array:
        return self._means.weights

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        means = self._means
        return move_centers(self.sums, means, centers, taken)

    def _measure(self, centers: Array, part: slice) -> Array:
        return own_distances(
            self.data.team, self.data.rows.part(part), centers, self.row_labels[part]
        )

    def inertia(self, centers: Array) -> Fraction:
        self._spent += Distances(exact=self.data.rows.n)
        return exact_inertia(self.data.team, self.data.rows, centers, self.row_labels)

    def labels(self) -> Array:
        return self.data.expand(self.row_labels)


class DensePartition(SummedPartition):
    def __init__(
        self, data: "DenseSource", algorithm: str, centers: Array, guesses: Array | None = None
    ) -> None:
        panels = data.end_hierarchy()
        super().__init__(data, len(centers))
        self._afresh = algorithm == REFERENCE
        self.algorithm = (Plain if self._afresh else ALGORITHMS[algorithm])(data, centers)
        if guesses is not None:
            if len(guesses) != data.rows.n:  # they are of all the copies
                guesses = guesses[data.first_copies(np.arange(data.rows.n))]
            self.algorithm.start_from(guesses, panels)

    def _assign(self, centers: Array) -> Distances:
        return self.algorithm.assign(centers)

    def _follow(self) -> int:
        data, algorithm = self.data, self.algorithm
        if self._afresh:
            self.sums = Sums(data.team, data.grid, self.k, data.d)
            self.sums.touched[:] = True
        return self.sums.follow(data.rows, algorithm.labels, algorithm.order, data.merged)

    def _gather_labels(self) -> Array:
        return self.algorithm.row_labels()


class DenseSource(DenseData, LocalCellSource):
    @property
    def working_weights(self) -> Array:
        return self.rows.weights

    def user_view(self) -> Array:
        view = self.X.view()
        view.flags.writeable = False
        return view

    def _part(self, X: Array, weights: Weights) -> "DenseSource":
        part = DenseSource(self.team, X, weights, self.spherical, known=self.ranges)
        part.of_values = self.of_values
        return part

    def subset(self, positions: Array, weighted: bool = True) -> "DenseSource":
        weights = self.weights.subset(positions) if weighted else Weights()
        return self._part(split_columns(self.team, self.X, positions, 1)[0], weights)

    def make_means(self, k: int) -> Means:
        return Means(self.team, self.grid, k, self.d, self.dtype == np.float32, self.spherical)

    def take_means(self, means: Means, clusters: Array, labels: Array) -> None:
        means.take_afresh(clusters, labels, self.original)

    def table(self, centers: Array) -> Array:
        return all_distances(self.team, self.original, centers)

    def table_in_parts(self, centers: Array, parts: list[slice]) -> Iterator[Array]:
        return (all_distances(self.team, self.original.part(part), centers) for part in parts)

    def own_distances(self, centers: Array, labels: Array) -> Array:
        return own_distances(self.team, self.original, centers, labels)

    def lengths(self, centers: Array, dtype: Any) -> Array:
        """The roots of :meth:`table`."""
        return all_distances(self.team, self.original, centers, True, dtype)

    def prepare(self, algorithm: str, k: int, max_iter: int) -> str:
        as_choice(algorithm, "algorithm", ("auto", *ALGORITHMS))
        if algorithm == "auto" or ALGORITHMS[algorithm].merges:
            self.merge_duplicates()
        name = choose(self, k, max_iter) if algorithm == "auto" else algorithm
        check_room(
            ALGORITHMS[name].extra_bytes(self.rows.n, k),
            f"the bounds of algorithm={name!r} (try 'auto')",
        )
        return name

    def potential(self, k: int, trials: int, first: Array) -> AbstractContextManager[Potential]:
        if self.n * k <= speed.TINY_PAIRS:
            return nullcontext(PlainPotential(self, first))
        return nullcontext(DensePotential(self, k, trials, first))

    def partition(
        self, algorithm: str, centers: Array, guesses: Array | None = None
    ) -> AbstractContextManager[Partition]:
        data = self.unmerged() if algorithm == REFERENCE else self
        return nullcontext(DensePartition(data, algorithm, centers, guesses))

    def labelling(self, algorithm: str, centers: Array) -> Labelling:
        method = (Plain if algorithm == REFERENCE else ALGORITHMS[algorithm])(self, centers)

        def label(centers: Array) -> tuple[Array, Distances]:
            spent = method.assign(centers)
            return method.row_labels(), spent

        return label

    def totals(self, k: int) -> "DenseTotals":
        return DenseTotals(self, k)

    def unmerged(self) -> Self:
        if not self.merged:
            return self
        whole = copy.copy(self)
        whole.rows, whole.copies, whole.of_rows = self.original, NO_COPIES, Memo()
        return whole

    def on_one_thread(self) -> Self:
        alone = copy.copy(self)
        alone.team, alone.cell_codes = Team(1), CellCodes()
        return alone

    @cached_property
    def cell_codes(self) -> CellCodes:
        return CellCodes()

    def search_cells(self, within: CellChoices, centers: Array) -> CellSearch:
        screen, codes = screen_for(self, len(centers), centers), self.cell_codes
        coded = codes.of_centers(self.team, screen, len(centers))
        return DenseCellSearch(codes.of_rows(self, screen), within, coded)

    def end_hierarchy(self) -> Panels | None:
        """Free what it kept. Returns any codes of the working rows, for the run that follows."""
        panels, self.cell_codes = self.cell_codes.panels, CellCodes()
        return panels if panels and len(panels.row_codes) and not self.merged else None

    @cached_property
    def fingerprints(self) -> Array:
        return fingerprints_of(self.team, self.original)

    def distinct(self) -> "DenseSource":
        return DistinctRows(self) if self.merged else self

    def _own_distances(self, centers: Array, labels: Array) -> Array:
        if "fingerprints" in vars(self):
            return own_distances(self.team, self.original, centers, labels)
        self.fingerprints, distances = hash_and_measure(self.team, self.original, centers, labels)
        return distances

    def label(self, centers: Array) -> Array:
        check_magnitude(self.magnitude, "X and the centres", centers)
        if self.n <= speed.FEW_ROWS:
            plain = Plain(self, centers)
            plain.assign(centers)
            return plain.row_labels()
        screen = screen_for(self, len(centers), centers)
        return self.expand(Labeller(self.team, screen, len(centers)).label(self.rows, centers))

    def nearest(self, centers: Array, m: int) -> tuple[Array, Array]:
        if m == 1:
            labels = self.label(centers)
            return labels, own_distances(self.team, self.original, centers, labels)
        check_magnitude(self.magnitude, "X and the centres", centers)
        return rank_rows(self, centers, m)[0]


class DistinctRows(DenseSource):
    """A source's merged rows, which a hierarchy cannot tell from all the copies."""

    def __init__(self, whole: DenseSource) -> None:
        super().__init__(whole.team, whole.working, Weights(), whole.spherical, known=whole.ranges)
        self.rows = self.original = whole.rows
        self._whole, self.grid, self.of_values = whole, whole.grid, whole.of_values

    def census(self, cells: Array | None, centers: Array) -> LocalCensus:
        """That of all the copies. So rows are drawn, and taken, by their numbers in the whole."""
        entrants, of = super().census(cells, centers).entrants, self._whole.copies.distinct_of
        of_copies = Entrants(*(part[of] if len(part) else part for part in entrants))
        return LocalCensus(self.team, of_copies, len(centers))

    def take(self, positions: Array) -> Array:
        return self._whole.take(positions)
