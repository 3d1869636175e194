"""Lloyd's step where each row may choose only among its cell's centres."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from ..kernels.exact.means import Means
from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from ..kernels.exact.sums import Sums
from ..kernels.screening.cells import Choices, runs_of
from ..protocols import CellChoices, CellSearch, CellSource, Distances
from .starved import reseat_starved

#: Lloyd's steps keep going the same way, so a centre that goes on past its mean, by this share of
#: the way it came, gets as far in fewer (over-relaxation). From a seed the way is long already.
OVERSHOOT, FIRST_OVERSHOOT = 0.75, 0.25
#: Rounding a unit vector to float32 changes its square by only about 2**-23.
OFF_SPHERE = 2.0**-22


def _overshoots(steps: int) -> tuple[float, ...]:
    return (FIRST_OVERSHOOT, *[OVERSHOOT] * (steps - 2), 0.0)


def _restore_lengths(source: CellSource, centers: Array) -> None:
    """A centre that left the sphere, and then lost its rows, has no mean to bring it back."""
    squares = own_distances(source.team, view_rows(centers), np.zeros((1, source.d)), None)
    off = np.flatnonzero((np.abs(squares - 1) > OFF_SPHERE) & (squares > 0))
    centers[off] = (centers[off] * (1 / np.sqrt(squares[off, None]))).astype(source.dtype)


def with_further(table: Array, cells: Array, centers: Array) -> Choices:
    """Each cell has its row of a table, and ``cells`` have ``centers`` as well."""
    (count, width), order = table.shape, np.argsort(cells, kind="stable")
    starts = np.concatenate(([0], np.cumsum(width + np.bincount(cells, minlength=count))))
    listed = table.ravel()
    return Choices(
        starts, np.insert(listed, cells[order] * width, centers[order]) if len(cells) else listed
    )


@dataclass
class Job:
    """What every stage of one hierarchy shares."""

    random: np.random.RandomState
    advance: Callable[[], object]  #: called after each step
    spent: Distances = field(default_factory=Distances)

    def salt(self) -> int:
        return int(self.random.randint(2**62, dtype=np.int64))


class Clusters:
    """Centres, and the exact sums of their rows. A centre without rows stays where it is."""

    def __init__(self, source: CellSource, centers: Array) -> None:
        """It takes over the float64 ``centers``, and rounds them to the source's type."""
        self._source, self.centers = source, np.positive(centers, out=centers, dtype=source.dtype)
        (k, d), team, grid = centers.shape, source.team, source.grid
        self.sums = Sums(team, grid, k, d)
        self._means = Means(team, grid, k, d, source.dtype == np.float32, source.spherical)

    @property
    def weights(self) -> Array:
        return self._means.weights

    def _step(self, search: CellSearch, overshoot: float, job: Job) -> None:
        job.spent += search.assign(self.centers, self.sums)
        self._means.take(self.sums)
        self._means.place(self.centers, overshoot=overshoot)
        if overshoot:
            self.sums.touched[0, : len(self.centers)] = True  # they have to come back
        elif self._source.spherical:
            _restore_lengths(self._source, self.centers)
        job.advance()

    def iterate_in_cells(self, cells: Any, quotas: Array, steps: int, job: Job) -> Any:
        """Run k-means in each cell, which has the next ``quotas`` centres. Returns the labels."""
        within = CellChoices(cells, runs_of(quotas))
        search = self._source.search_cells(within, self.centers)
        for overshoot in _overshoots(steps):
            self._step(search, overshoot, job)
        return search.labels()

    def iterate_by_halves(
        self, cells: Any, quotas: Array, steps: int, job: Job, seeds: Array | None = None
    ) -> Any:
        """The same, but the steps relabel the rows of even and of odd fingerprint by turns.

        Each half then meets newer centres (Neal and Hinton's incremental EM), so six such steps
        get as far as four whole ones. Given the rows that are the ``seeds``, it reseats the centres
        that starve.
        """
        source, cells = self._source, 0 if cells is None else cells
        resting, choices = len(quotas), runs_of(np.append(quotas, 0))
        halves = source.interleave(cells, resting), source.interleave(resting, cells)
        searches = [
            source.search_cells(CellChoices(half, choices), self.centers) for half in halves
        ]
        for step, overshoot in enumerate(_overshoots(steps)):
            if seeds is not None and step == len(halves):  # every row has a label by now
                self.put(*reseat_starved(source, self.centers, self.weights, quotas, seeds))
            self._step(searches[step % 2], overshoot, job)
        return source.interleave(*(search.labels() for search in searches))

    def step(self, within: CellChoices, overshoot: float, job: Job) -> Any:
        """One step for all rows. Returns the labels."""
        if not within.counted:
            self.sums.limbs[:], self.sums.touched[0, : len(self.centers)] = 0, True
        search = self._source.search_cells(within, self.centers)
        self._step(search, overshoot, job)
        return search.labels()

    def absorb(self, merged: Array, heirs: Array) -> None:
        """Move each heir to its mean with the clusters ``merged`` into it, to keep their rows."""
        centers, weights = self.centers, self.weights.copy()
        for c, heir in zip(merged.tolist(), heirs.tolist(), strict=True):
            if weights[c]:
                weights[heir] += weights[c]
                way = (centers[c] - centers[heir]) * (weights[c] / weights[heir])
                self.put(heir, (centers[heir] + way).astype(self._source.dtype))
        if self._source.spherical:
            _restore_lengths(self._source, centers)

    def put(self, places: Array | int, centers: Array) -> None:
        """Move some centres away from their means, until the next update."""
        self.centers[places] = centers
        self.sums.touched[0, places] = True
