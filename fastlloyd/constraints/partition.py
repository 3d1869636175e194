"""Runs in which a row need not count in its nearest cluster: with limits, or trimmed.

Both look at all the rows at once, so those must be in this process. Copies of a row may be
told apart, so duplicates stay merged only for trimming, which can count them.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..backends.local import LocalPartition
from ..protocols import REFERENCE, Distances, Outlier, Source
from .assignment import Assigner
from .counting import CountedCopies, CountedRows
from .limits import Limits
from .trimming import Trimmer


class Steering(NamedTuple):
    limits: Limits | None = None
    trim: float = 0.0

    @property
    def may_cycle(self) -> bool:
        """Whether an iteration may raise the inertia, so that the labels need never settle."""
        return bool(self.limits and (self.trim or self.limits.by_weight))

    def _total(self, source: InMemory) -> int | float:
        return source.total_weight() if self.limits and self.limits.by_weight else source.n

    def check(self, source: Source, k: int) -> InMemory:
        """The same source, once it is clear that its ``k`` clusters can be steered so."""
        assert isinstance(source, InMemory), "the table of conflicts refuses any other"
        if self.limits:  # the upper limits need not hold the rows that trimming will leave out
            limits = self.limits._replace(most=None) if self.trim else self.limits
            self.limits.arrays(k)
            limits.check(self._total(source), k)
        return source

    def for_sample(self, sample: Source, everything: Source) -> "Steering":
        assert isinstance(sample, InMemory) and isinstance(everything, InMemory)
        if not self.limits or sample.n == everything.n:
            return self
        heaviest = float(sample.given_weights().max()) if sample.weighted else 1.0
        totals = self._total(sample), self._total(everything)
        return self._replace(limits=self.limits.in_proportion(*totals, heaviest))

    def arrange(self, source: Source, centers: Array) -> Array:
        """Centres in the order that gives the greatest limits to those with most near them."""
        if not (self.limits and self.limits.differ):
            return centers
        assert isinstance(source, InMemory)
        k, (least, most) = len(centers), self.limits.arrays(len(centers))
        weights = source.weights.values if self.limits.by_weight and source.weighted else None
        arranged = np.empty_like(centers)
        loads = np.bincount(source.label(centers), weights, k)
        arranged[np.lexsort((least, most))] = centers[np.argsort(loads, kind="stable")]
        return arranged


class SteeredPartition(LocalPartition):
    """A row that is left out has a label, but no weight or distance."""

    def __init__(self, source: InMemory, algorithm: str, centers: Array, how: Steering) -> None:
        if source.dense:
            source.dense.end_hierarchy()
        self._rows, afresh, k = source.unmerged(), algorithm == REFERENCE, len(centers)
        super().__init__(self._rows, k)
        merges = how.trim and not (afresh or how.limits)
        searched, weights = source if merges else self._rows, source.weights.values
        self._nearest = searched.labelling(algorithm, centers) if how.trim else None
        self._assigner = how.limits and Assigner(
            searched, how.limits, k, algorithm not in ("plain", REFERENCE)
        )
        self._trimmer = Trimmer(source.team, source.n, weights, how.trim) if how.trim else None
        self._counted: CountedRows | CountedCopies
        if self._trimmer and searched.dense and searched.dense.merged:
            self._counted = CountedCopies(searched.dense, k, self._trimmer)
        else:
            self._counted = CountedRows(searched, k, afresh)

    @cached_property
    def row_labels(self) -> Array:  # type: ignore[override]
        return self._counted.labels

    def assign(self, centers: Array) -> int:
        vars(self).pop("row_labels", None)
        left_out, counted = np.empty(0, np.int64), None
        if self._nearest and self._trimmer:
            labels, spent = self._nearest(centers)
            self._spent += spent + Distances(exact=len(labels))
            if isinstance(self._counted, CountedCopies):
                return self._counted.relabel(centers, labels)
            left_out = self._trimmer.choose(self._rows.own_distances(centers, labels))
        if self._assigner:
            if self._trimmer:
                (counted := np.ones(self._rows.n, np.bool_))[left_out] = False
            within = self._assigner.label(centers, counted)
            labels = within if counted is None else np.where(counted, within, labels)
            self._spent += self._assigner.take_spent()
        assert isinstance(self._counted, CountedRows)
        return self._counted.relabel(labels, left_out)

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
