"""A mapped file that is larger than memory, read in order, once in each step.

The fast methods visit rows cluster by cluster, which would read the whole file for each. So the
file is cut into slabs that fit in memory, and each is sorted, labelled and summed by itself.
"""

import mmap
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..algorithms import ALGORITHMS
from ..algorithms.base import ScreenedAlgorithm
from ..arrays import Array, ceil_div
from ..data.memory import available_memory
from ..kernels.exact.sums import Sums
from ..kernels.screening.coding import CodedCenters
from ..protocols import CellChoices, Distances, Partition
from ..search.screening import screen_for
from .cell_search import DenseCellSearch
from .dense import DenseSource, SummedPartition

#: The slab at work and the one being read must both stay in the system's cache.
SLABS_IN_MEMORY = 8


class Slab(NamedTuple):
    span: slice
    data: DenseSource


def _read_in(X: Array) -> None:
    """Touch every page in order, which lets the system read ahead."""
    rows, columns = (max(1, mmap.PAGESIZE // max(abs(stride), 1)) for stride in X.strides)
    X[::rows, ::columns].max()


def _in_turn(slabs: list[Slab]) -> Iterator[Slab]:
    """Each slab once it is in memory, while the next is read."""
    with ThreadPoolExecutor(1, "fastlloyd") as reader:
        reading = reader.submit(_read_in, slabs[0].data.X)
        for number, slab in enumerate(slabs, 1):
            reading.result()
            if number < len(slabs):
                reading = reader.submit(_read_in, slabs[number].data.X)
            yield slab


class SlabbedPartition(SummedPartition):
    def __init__(
        self,
        data: "SlabbedSource",
        method: type[ScreenedAlgorithm],
        centers: Array,
        guesses: Array | None,
    ) -> None:
        data.end_hierarchy()
        super().__init__(data, len(centers))
        self._centers = CodedCenters(data.team, screen_for(data, self.k, centers), self.k)
        self._slabs, self._moved = data.slabs, 0
        self._algorithms = [method(slab.data, centers) for slab in self._slabs]
        for (span, slab), algorithm in zip(self._slabs, self._algorithms, strict=True):
            panels = slab.end_hierarchy()
            if guesses is not None:
                algorithm.start_from(guesses[span], panels)

    def _gather_labels(self) -> Array:
        return np.concatenate([algorithm.row_labels() for algorithm in self._algorithms])

    def _assign(self, centers: Array) -> Distances:
        table, self._moved = self._centers.update(centers), 0
        spent = Distances(center=int(np.count_nonzero(table.drift)))
        for part, slab in enumerate(_in_turn(self._slabs)):
            algorithm = self._algorithms[part]
            spent += algorithm.assign_coded(table)
            rows = slab.data.rows
            self._moved += self.sums.follow(rows, algorithm.labels, algorithm.order, part=part)
        return spent

    def _follow(self) -> int:
        """The sums followed each slab while it was in memory."""
        return self._moved


class SlabbedSearch:
    def __init__(self, data: "SlabbedSource", within: CellChoices, centers: Array) -> None:
        self._slabs, self._within = data.slabs, within
        self._searches: list[DenseCellSearch] = []
        self._screen = screen_for(data, len(centers), centers)
        self._centers = data.cell_codes.of_centers(data.team, self._screen, len(centers))

    def _start(self, slab: Slab) -> DenseCellSearch:
        cells, panels = self._within.cells, slab.data.cell_codes.of_rows(slab.data, self._screen)
        within = self._within._replace(cells=None if cells is None else cells[slab.span])
        return DenseCellSearch(panels, within, self._centers)

    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        spent = Distances()
        for part, slab in enumerate(_in_turn(self._slabs)):
            if part == len(self._searches):
                self._searches.append(self._start(slab))
            spent += self._searches[part].assign(centers, sums)
        return spent

    def labels(self) -> Array:
        return np.concatenate([search.labels() for search in self._searches])


class SlabbedSource(DenseSource):
    """Once its duplicates are merged, the working rows are in memory."""

    in_slabs = True

    @cached_property
    def slabs(self) -> list[Slab]:
        size = ceil_div(self.n, ceil_div(SLABS_IN_MEMORY * self.X.nbytes, available_memory()))
        spans = [slice(first, first + size) for first in range(0, self.n, size)]
        slabs = [Slab(span, self._part(self.X[span], self.weights.subset(span))) for span in spans]
        for slab in slabs:
            slab.data.budget = self.budget // len(slabs)
        return slabs

    def partition(
        self, algorithm: str, centers: Array, guesses: Array | None = None
    ) -> AbstractContextManager[Partition]:
        method = ALGORITHMS.get(algorithm)
        if self.merged or not (method and issubclass(method, ScreenedAlgorithm)):
            return super().partition(algorithm, centers, guesses)
        return nullcontext(SlabbedPartition(self, method, centers, guesses))

    def search_cells(self, within: CellChoices, centers: Array) -> SlabbedSearch:
        return SlabbedSearch(self, within, centers)

    def label(self, centers: Array) -> Array:
        return np.concatenate([slab.data.label(centers) for slab in _in_turn(self.slabs)])
