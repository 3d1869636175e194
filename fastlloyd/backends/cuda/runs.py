"""Seeding and iterating on the GPU. The host sees only what changed, and the centres."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from ...algorithms.base import INWARD
from ...arrays import Array
from ...data.weights import Weights
from ...kernels.exact.accumulator import exact_dot
from ...kernels.exact.lottery import Lottery
from ...kernels.exact.means import Means
from ...kernels.exact.measure import own_distances
from ...kernels.exact.rows import view_rows
from ...kernels.exact.sums import Sums, make_grid
from ...kernels.runtime.threads import Team
from ...kernels.screening.screen import FLOOR, OUTWARD
from ...protocols import Distances, Outlier
from ...seeding.potential import UNSEEDED, could_be_greatest
from ..dense import move_centers
from ..local import LocalPartition, LocalSource
from . import exact, screen
from .device import DeviceArray, launch, products, to_host
from .rows import DeviceRows


class Search:
    """Each row's label, with an upper bound on its distance and a lower bound on all others'."""

    def __init__(self, team: Team, rows: DeviceRows, centers: Array, prune: bool) -> None:
        xp, self._team, self._rows, self._prune = rows.xp, team, rows, prune
        self._gain, self._centers = rows.gain_for(centers), centers[:0]
        self.labels = xp.zeros(rows.n, np.int32)
        self.upper, self.lower = xp.zeros((2, rows.n), np.float32)

    def _due(self, centers: Array) -> DeviceArray:
        xp, before, self._centers = self._rows.xp, self._centers, centers.copy()
        if not (self._prune and len(before)):
            return xp.ones(self._rows.n, np.bool_)
        shifts = own_distances(
            self._team, view_rows(centers), before, np.arange(len(before), dtype=np.int32)
        )
        drift = xp.asarray((np.sqrt(shifts) * self._gain * OUTWARD + FLOOR).astype(np.float32))
        self.upper = (self.upper + drift[self.labels]) * np.float32(OUTWARD)
        self.lower = self.lower * np.float32(INWARD) - drift.max()
        return self.upper >= self.lower

    def assign(self, centers: Array) -> Distances:
        rows, xp, k = self._rows, self._rows.xp, len(centers)
        due, on_device, counted = self._due(centers), xp.asarray(centers), xp.zeros(1, np.int64)
        coded = screen.encode(xp, on_device, rows.origin, self._gain)
        error = np.float32(screen.cosine_error(rows.d))
        step, screened = max(8, min(rows.table_bytes // 4, 2**31 - 1) // k // 8 * 8), 0
        for block in rows.blocks():
            listed, codes = xp.flatnonzero(due[block.span]), rows.codes(block, self._gain)
            state = self.labels[block.span], self.upper[block.span], self.lower[block.span]
            for first in range(0, len(listed), step):
                some = listed[first : first + step]
                padded = xp.concatenate((some, xp.zeros(-len(some) % 8, some.dtype)))
                table = products(coded.directions, codes.directions[padded])
                launch(
                    screen.decide,
                    len(some),
                    block.X,
                    block.scales,
                    on_device,
                    some,
                    table,
                    codes.lengths,
                    coded.lengths,
                    error,
                    *state,
                    counted,
                )
                screened += table.size
        return Distances(screened, int(counted[0]), center=k * self._prune)


class DeviceSums:
    """Changes to the exact sums are gathered by integer atomics, and added up on the host."""

    def __init__(self, team: Team, rows: DeviceRows, weights: Weights, k: int) -> None:
        xp, self._rows = rows.xp, rows
        self.sums = Sums(
            team, make_grid(rows.n, rows.ranges, weights.largest, weights.grain), k, rows.d
        )
        self._weights = xp.asarray(weights.values) if len(weights.values) else xp.ones(rows.n)
        self._counted = xp.full(rows.n, -1, np.int32)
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
        self._rows, self.search = rows, Search(source.team, rows, centers, prune)
        self._sums = DeviceSums(source.team, rows, source.weights, self.k)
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


class CudaPotential:
    """Every candidate's exact distances are computed: the pass is bound by reading the rows."""

    def __init__(self, team: Team, rows: DeviceRows, weights: Array, first: Array) -> None:
        xp, self._team, self._rows, self._weights, self._count = rows.xp, team, rows, weights, 0
        self._closest = xp.full(rows.n, UNSEEDED)
        self.lottery = Lottery(team, np.full(rows.n, UNSEEDED), weights)
        self._device_weights = xp.asarray(weights)[:, None] if len(weights) else 1.0
        self.contenders(first)
        self.adopt(0)

    def contenders(self, candidates: Array) -> list[int]:
        rows, xp, on_device = self._rows, self._rows.xp, self._rows.xp.asarray(candidates)
        self._tried = xp.concatenate(
            [rows.all_distances(block.X, block.scales, on_device) for block in rows.blocks()]
        )
        self._count += self._tried.size
        savings = (
            (xp.maximum(self._closest[:, None] - self._tried, 0) * self._device_weights)
            .sum(axis=0)
            .tolist()
        )
        return could_be_greatest(savings, savings)

    def _improved(self, t: int) -> tuple[Array, Array]:
        rows = self._rows.xp.flatnonzero(self._tried[:, t] < self._closest)
        return to_host(rows), to_host(self._tried[rows, t])

    def saving(self, t: int) -> Fraction:
        rows, after = self._improved(t)
        weights = self._weights[rows] if len(self._weights) else self._weights
        return exact_dot(self._team, weights, self.lottery.masses.values[rows]) - exact_dot(
            self._team, weights, after
        )

    def adopt(self, t: int) -> None:
        self.lottery.lower(*self._improved(t))
        self._closest = self._rows.xp.minimum(self._closest, self._tried[:, t])

    def distances(self) -> Distances:
        return Distances(exact=self._count)
