"""Runs in which a row need not count in its nearest cluster: with size limits, or trimmed.

Both look at all the rows at once, so those must be in this process. Copies of a row may be
told apart, so duplicates stay merged only for trimming, which can count them.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..backends.dense import DenseSource
from ..backends.local import Labelling, LocalPartition
from ..data.checks import RowError
from ..kernels.screening.ordering import order_by_label
from ..protocols import REFERENCE, Distances, Outlier, Source
from .counting import CountedCopies, CountedRows
from .sizes import Assigner, Problem, ScreenedSieve, Sieve, SizeLimits, TabledSieve
from .trimming import Trimmer

_TABLE_CELLS = 1 << 18
#: A sample for prices takes one row in so many, if that leaves this many for each cluster.
_STRIDE, _SAMPLED_EACH = 8, 12


class Steering(NamedTuple):
    """At most one of them is set."""

    limits: SizeLimits | None = None
    trim: float = 0.0

    def check(self, source: Source, k: int) -> InMemory:
        """The same source, once it is clear that its ``k`` clusters can be steered so."""
        assert isinstance(source, InMemory), "the table of conflicts refuses any other"
        if self.limits:
            self.limits.check(source.n, k)
        if self.limits and source.n_with_weight < source.n:
            row = int(np.argmin(source.weights.values))
            raise RowError(
                f"size_min and size_max take only rows with weight, but row {row} has "
                "sample_weight 0 or, with metric='cosine', is empty: leave such rows out",
                row,
            )
        return source

    def for_sample(self, size: int, n: int) -> "Steering":
        return self._replace(limits=self.limits and self.limits.for_sample(size, n))


def _costs(source: InMemory, centers: Array, labels: Array) -> Array:
    distances = source.own_distances(centers, labels)
    return distances * source.weights.values if source.weighted else distances


def _blocks_of_table(source: InMemory, centers: Array) -> Iterator[Array]:
    step = max(1, _TABLE_CELLS // len(centers))
    parts = [slice(first, min(first + step, source.n)) for first in range(0, source.n, step)]
    return source.table_in_parts(centers, parts)


def _sample_assigner(
    limits: SizeLimits, source: DenseSource, order: Array, centers: Array
) -> Assigner:
    rows = np.sort(order[_STRIDE // 2 : source.n : _STRIDE])
    return _assigner(limits.for_sample(len(rows), source.n), source.subset(rows), "auto", centers)


def _assigner(limits: SizeLimits, source: InMemory, algorithm: str, centers: Array) -> Assigner:
    nearest, sample = source.label(centers), None
    sieve: Sieve
    if (dense := source.dense) is None or algorithm in ("plain", REFERENCE):
        sieve = TabledSieve(partial(_blocks_of_table, source), source.weights.values)
    else:
        order = order_by_label(dense.team, dense.original, nearest, centers, bisect=True)
        sieve = ScreenedSieve(dense, centers, order)
        if source.n >= _STRIDE * _SAMPLED_EACH * len(centers):
            sample = cache(partial(_sample_assigner, limits, dense, order, centers.copy()))
    weight = float(source.weights.values.mean()) if source.weighted else 1.0
    problem = Problem(
        source.team,
        source.n,
        limits,
        sieve,
        partial(_costs, source),
        typical_cost=float(_costs(source, centers, nearest).mean()) or weight * source.magnitude**2,
        mean_weight=weight,
        weight_exponent=source.weights.exponent,
        sample=sample,
    )
    return Assigner(problem, centers)


class SteeredPartition(LocalPartition):
    """A row that is left out has a label, but no weight or distance."""

    def __init__(self, source: InMemory, algorithm: str, centers: Array, how: Steering) -> None:
        if source.dense:
            source.dense.end_hierarchy()
        self._rows, afresh, k = source.unmerged(), algorithm == REFERENCE, len(centers)
        super().__init__(self._rows, k)
        searched, weights = self._rows if afresh or not how.trim else source, source.weights.values
        self._label: Labelling
        if how.limits:
            self._label = _assigner(how.limits, searched, algorithm, centers).label
        else:
            self._label = searched.labelling(algorithm, centers)
        self._trimmer = Trimmer(source.team, source.n, weights, how.trim) if how.trim else None
        self._counted: CountedRows | CountedCopies
        if self._trimmer and searched.dense and searched.dense.merged:
            self._counted = CountedCopies(searched.dense, k, self._trimmer)
        else:
            self._counted = CountedRows(searched, k, self._trimmer, afresh)

    @cached_property
    def row_labels(self) -> Array:  # type: ignore[override]
        return self._counted.labels

    def assign(self, centers: Array) -> int:
        labels, spent = self._label(centers)
        self._spent += spent + Distances(exact=len(labels) if self._trimmer else 0)
        vars(self).pop("row_labels", None)
        return self._counted.relabel(centers, labels)

    def weights(self) -> Array:
        return self._counted.weights()

    def sizes(self) -> Array:
        weights, gone = self._rows.weights.values, self._counted.left_out
        gone = gone[weights[gone] > 0] if len(weights) else gone
        return super().sizes() - np.bincount(self.row_labels[gone], minlength=self.k)

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        return self._counted.move(centers, taken)

    def _measure(self, centers: Array, part: slice) -> Array:
        distances = self._rows.own_distances(centers, self.row_labels)
        distances[self._counted.left_out] = 0
        return distances[part]

    def score(self, centers: Array) -> tuple[Fraction, Array]:
        """The rows that are left out have their true distances here."""
        inertia, distances = super().score(centers)
        if len(gone := np.sort(self._counted.left_out)):
            distances[gone] = self._rows.subset(gone).own_distances(centers, self.row_labels[gone])
        return inertia, distances

    def errors(self, centers: Array, limit: Fraction | None) -> Array | None:
        return self.errors_in_parts(centers, None, self._rows.n)

    def labels(self) -> Array:
        return self.row_labels

    def left_out(self) -> Array | None:
        if not self._trimmer:
            return None
        marked = np.zeros(self._rows.n, np.bool_)
        marked[self._counted.left_out] = True
        return marked
