"""Which cluster each row counts in, if any, and the means that follow from that."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array, aligned
from ..backends import InMemory
from ..backends.dense import DenseSource, move_centers
from ..backends.local import LEFT_OUT, Totals
from ..kernels.exact import measure
from ..kernels.exact.means import Means
from ..kernels.exact.sums import Sums
from ..protocols import Outlier
from .trimming import Trimmer, first_copies

#: The empty clusters, each with the row that it takes.
Taken = Sequence[tuple[int, Outlier]]


class CountedRows:
    """Unmerged rows. With ``afresh``, their sums start from nothing each time."""

    def __init__(self, source: InMemory, k: int, afresh: bool) -> None:
        self._source, self._k, self._afresh = source, k, afresh
        self._totals: Totals = source.totals(k)
        self._followed = False
        self.labels: Array = np.empty(0, np.int32)
        self._counted = self.labels  # with LEFT_OUT
        self.left_out: Array = np.empty(0, np.int64)

    def relabel(self, labels: Array, left_out: Array) -> int:
        """Returns how many rows now count elsewhere."""
        before, counted = self._counted, labels.copy() if len(left_out) else labels
        counted[left_out] = LEFT_OUT
        self.labels, self._counted, self.left_out, self._followed = labels, counted, left_out, False
        return int(np.count_nonzero(counted != before)) if len(before) else len(counted)

    def _summed(self) -> Totals:
        """The labels are summed only on demand: a run without iterations never asks."""
        if not self._followed:
            if self._afresh:
                self._totals = self._source.totals(self._k)
            self._totals.follow(self._counted)
            self._followed = True
        return self._totals

    def weights(self) -> Array:
        return self._summed().weights

    def move(self, centers: Array, taken: Taken) -> Array:
        return self._summed().move(centers, taken)


class CountedCopies:
    """The same for trimmed, merged rows. Of each one's copies, the first few may be left out."""

    def __init__(self, source: DenseSource, k: int, trimmer: Trimmer) -> None:
        self._source, self._trimmer, self._sizes = source, trimmer, np.diff(source.copies.starts)
        self._sums, self._means = Sums(source.team, source.grid, k, source.d), source.make_means(k)
        self._labels: Array = np.empty(0, np.int32)
        self._gone: Array = np.zeros_like(self._sizes)
        self._counted, self._followed = aligned((source.rows.n,), np.int32), False
        #: The cluster, values and number of the copies that are left out of rows that count.
        self._withheld = np.empty(0, np.int64), np.empty((0, source.d)), np.empty(0)

    @property
    def labels(self) -> Array:
        return self._source.expand(self._labels)

    @property
    def left_out(self) -> Array:
        distinct = np.flatnonzero(self._gone)
        return first_copies(self._source.copies, distinct, self._gone[distinct])

    def _moved(self, labels: Array, gone: Array) -> int:
        """The copies that leave or join, and those that count throughout but change label."""
        relabelled = np.flatnonzero(labels != self._labels)
        counted = self._sizes[relabelled] - np.maximum(gone[relabelled], self._gone[relabelled])
        return int(np.abs(gone - self._gone).sum() + counted.sum())

    def relabel(self, centers: Array, labels: Array) -> int:
        source = self._source
        distances = measure.own_distances(source.team, source.rows, centers, labels)
        gone = self._trimmer.count_copies(distances, source.copies)
        moved = self._moved(labels, gone) if len(self._labels) else source.n
        self._labels, self._gone, self._followed = labels, gone, False
        return moved

    def _summed(self) -> Means:
        if not self._followed:
            source, sums, counts = self._source, self._sums, self._gone < self._sizes
            sums.add(*self._withheld)
            self._counted[:] = (self._labels - LEFT_OUT) * counts + LEFT_OUT  # np.where branches
            sums.follow(source.rows, self._counted)
            split = np.flatnonzero(counts & (self._gone > 0))
            clusters, gone = self._labels[split].astype(np.int64), self._gone[split].astype(float)
            values = source.take(source.first_copies(split))
            sums.add(clusters, values, -gone)
            self._means.take(sums)
            self._withheld, self._followed = (clusters, values, gone), True
        return self._means

    def weights(self) -> Array:
        return self._summed().weights

    def move(self, centers: Array, taken: Taken) -> Array:
        return move_centers(self._sums, self._summed(), centers, taken)
