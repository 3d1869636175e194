"""Lloyd's step where each row may choose only among its cell's centres."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Array
from ...kernels.exact.means import Means
from ...kernels.exact.sums import Sums
from ...kernels.screening.confined import rows_of, runs_of
from ...protocols import ConfinedSearch, Confinement, Distances, Source

#: Lloyd's steps keep going the same way, so a centre that goes on past its mean, by this share of
#: the way it came, gets as far in fewer (over-relaxation). From a seed the way is long already.
OVERSHOOT, FIRST_OVERSHOOT = 0.75, 0.25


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

    def __init__(self, source: Source, centers: Array) -> None:
        self._source, self.centers = source, centers.astype(source.dtype).astype(np.float64)
        (k, d), team, grid = centers.shape, source.team, source.grid
        self.sums = Sums(team, grid, k, d)
        self._means = Means(team, grid, k, d, source.dtype == np.float32, source.spherical)

    @property
    def weights(self) -> Array:
        return self._means.weights

    def _step(self, search: ConfinedSearch, overshoot: float, job: Job) -> None:
        job.spent += search.assign(self.centers, self.sums)
        self._means.take(self.sums)
        self._means.place(self.centers, overshoot=overshoot)
        if overshoot:
            self.sums.touched[0, : len(self.centers)] = True  # they have to come back
        job.advance()

    def iterate_in_cells(self, cells: Any, quotas: Array, steps: int, job: Job) -> Any:
        """Run k-means in each cell, which has the next ``quotas`` centres. Returns the labels."""
        confinement = Confinement(cells, runs_of(quotas))
        search = self._source.confine(confinement, self.centers)
        for overshoot in (FIRST_OVERSHOOT, *[OVERSHOOT] * (steps - 2), 0.0):
            self._step(search, overshoot, job)
        return search.labels()

    def step_among(self, labels: Any, choices: Array, overshoot: float, job: Job) -> Any:
        """One step, in which each cluster's rows choose from its row of ``choices``."""
        confinement = Confinement(labels, rows_of(choices), counted=True)
        search = self._source.confine(confinement, self.centers)
        self._step(search, overshoot, job)
        return search.labels()

    def put(self, places: Array, centers: Array) -> None:
        """Move some centres away from their means, until the next update."""
        self.centers[places] = centers
        self.sums.touched[0, places] = True
