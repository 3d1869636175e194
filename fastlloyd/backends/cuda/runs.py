"""Iterating on the GPU. The host sees only what changed, and the centres."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ...algorithms.base import INWARD
from ...algorithms.bounds import Bounds
from ...algorithms.hamerly import rivals_drift
from ...arrays import Array
from ...data.weights import Weights
from ...kernels.exact.means import Means
from ...kernels.exact.measure import own_distances
from ...kernels.exact.rows import view_rows
from ...kernels.exact.sums import Sums
from ...kernels.runtime.threads import Team
from ...kernels.screening.screen import FLOOR, OUTWARD
from ...protocols import Distances, Outlier
from ..dense import move_centers
from ..local import LocalPartition, LocalSource
from . import exact, screen
from .device import DeviceArray, launch, products, to_host
from .rows import Block, DeviceRows
from .screen import Coded


class DeviceSearch:
    """Each row's label. With ``prune``, this is the algorithm of ``algorithms/hamerly.py``."""

    def __init__(self, team: Team, rows: DeviceRows, centers: Array, prune: bool) -> None:
        self._team, self._rows, self._prune = team, rows, prune
        self._gain, self._centers = rows.gain_for(centers), centers[:0]
        self.bounds = self._blank_bounds(rows.n)
        self.labels = self.bounds.labels

    def assign(self, centers: Array) -> Distances:
        rows, xp, k = self._rows, self._rows.xp, len(centers)
        coded, spent = rows.coded_centers(centers, self._gain), Distances()
        before, self._centers = self._centers, centers.copy()
        if pruning := self._prune and len(before) > 0:
            self._update_bounds(before, centers)
            apart = self._blank_bounds(k)  # as in Hamerly.safe_radii
            spent = Distances(center=k + self._compare(coded, coded, xp.arange(k), apart).total)
        for block in rows.blocks():
            bounds = Bounds(*(part[block.span] for part in self.bounds))
            due = xp.arange(len(block.X))
            if pruning:
                limit = xp.maximum(bounds.lower, apart.lower[bounds.labels] / np.float32(2))
                doubtful = xp.flatnonzero(bounds.upper >= limit)
                self._tighten(block, doubtful, coded.points.values, bounds)
                due = xp.flatnonzero(bounds.upper >= limit)
                spent += Distances(exact=len(doubtful))
            spent += self._compare(rows.coded(block, self._gain), coded, due, bounds)
        return spent

    def _blank_bounds(self, n: int) -> Bounds[Any]:
        return Bounds(self._rows.xp.zeros(n, np.int32), *self._rows.xp.zeros((2, n), np.float32))

    def _at_least(self, squares: Any) -> Any:
        """From the contract's distances to upper bounds in screen space."""
        return (squares**0.5 * self._gain * OUTWARD + FLOOR).astype(np.float32)

    def _update_bounds(self, before: Array, centers: Array) -> None:
        xp, (labels, upper, lower) = self._rows.xp, self.bounds
        numbers = np.arange(len(before), dtype=np.int32)
        drift = self._at_least(own_distances(self._team, view_rows(centers), before, numbers))
        upper[:] = (upper + xp.asarray(drift)[labels]) * np.float32(OUTWARD)
        lower[:] = lower * np.float32(INWARD) - xp.asarray(rivals_drift(drift))[labels]

    def _tighten(
        self, block: Block, listed: DeviceArray, centers: DeviceArray, bounds: Bounds[Any]
    ) -> None:
        """Measure some rows' distances to their own centres."""
        some = Block(slice(None), block.X[listed], block.scales[listed])
        squares = self._rows.own_distances(some, centers, bounds.labels[listed])
        bounds.upper[listed] = self._at_least(squares)

    def _compare(
        self, rows: Coded, centers: Coded, due: DeviceArray, bounds: Bounds[Any]
    ) -> Distances:
        """Screen the ``due`` rows against every centre, a table of products at a time."""
        xp, k = self._rows.xp, len(centers.directions)
        error, counted = np.float32(screen.cosine_error(self._rows.d)), xp.zeros(1, np.int64)
        screened = 0
        for part in self._rows.table_parts(len(due), k):
            some = due[part]
            padded = xp.concatenate((some, xp.zeros(-len(some) % 8, some.dtype)))
            table = products(centers.directions, rows.directions[padded])
            args = rows.points, centers.points, some, table, error, bounds, counted
            launch(screen.decide, len(some), *args)
            screened += table.size
        return Distances(screened, int(counted[0]))


class DeviceSums:
    """Changes to the exact sums are gathered by integer atomics, and added up on the host."""

    def __init__(
        self, sums: Sums, rows: DeviceRows, weights: Weights, counted: DeviceArray = None
    ) -> None:
        """``counted`` has the cluster in which ``sums`` hold each row, if they hold any."""
        xp, self._rows, self.sums = rows.xp, rows, sums
        self._weights = rows.send_weights(weights)
        self._counted = xp.full(rows.n, -1, np.int32) if counted is None else counted
        self._cutters = xp.asarray(self.sums.grid.cutters)
        self._quanta = self._cutters / (1.5 * 2.0**52)
        self._limbs = xp.zeros(self.sums.limbs.shape[1:], np.int64)

    def follow(self, labels: DeviceArray) -> int:
        xp, changed = self._rows.xp, labels != self._counted
        for block in self._rows.blocks():
            moved = xp.flatnonzero(changed[block.span])
            launch(
                exact.move_rows,
                len(moved) * (self._rows.d + 1),
                block.X,
                block.scales,
                self._weights[block.span],
                moved,
                self._counted[block.span],
                labels[block.span],
                self._cutters,
                self._quanta,
                self._limbs,
            )
        clusters = xp.flatnonzero(self._limbs.any(axis=(1, 2)))
        self.sums.include(to_host(clusters), to_host(self._limbs[clusters] * self._quanta))
        self._limbs[clusters], self._counted = 0, labels.copy()
        return int(changed.sum())


class CudaPartition(LocalPartition):
    def __init__(self, source: LocalSource, rows: DeviceRows, centers: Array, prune: bool) -> None:
        super().__init__(source, len(centers))
        self._rows, self.search = rows, DeviceSearch(source.team, rows, centers, prune)
        self._sums = DeviceSums(
            Sums(source.team, rows.grid_for(source.weights), self.k, rows.d), rows, source.weights
        )
        self._means = Means(
            source.team,
            self._sums.sums.grid,
            self.k,
            rows.d,
            source.dtype == np.float32,
            source.spherical,
        )

    @cached_property
    def row_labels(self) -> Array:  # type: ignore[override]
        return to_host(self.search.labels)

    def assign(self, centers: Array) -> int:
        self._spent += self.search.assign(centers)
        vars(self).pop("row_labels", None)
        moved = self._sums.follow(self.search.labels)
        self._means.take(self._sums.sums)
        return moved

    def weights(self) -> Array:
        return self._means.weights

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        return move_centers(self._sums.sums, self._means, centers, taken)

    def _measure(self, centers: Array, part: slice) -> Array:
        return to_host(self._rows.measure(centers, self.search.labels))[part]

    def errors(self, centers: Array, limit: Fraction | None) -> Array | None:
        return self.errors_in_parts(centers, None, self._rows.n)

    def labels(self) -> Array:
        return self.row_labels
