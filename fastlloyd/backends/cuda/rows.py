"""Rows on the GPU, in blocks. Blocks that do not fit there are sent again for each pass."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...data.checks import LARGEST, SMALLEST, refuse_direction, refuse_values
from ...data.weights import Weights
from ...kernels.exact.measure import Ranges
from ...kernels.exact.sums import Grid, make_grid
from . import device, exact
from .device import DeviceArray, launch, to_host
from .screen import Coded, Points, encode

#: The most bytes of a block as float64, and of a table of products.
BLOCK_BYTES, TABLE_BYTES = 1 << 31, 1 << 32


class Block(NamedTuple):
    span: slice
    X: DeviceArray
    scales: DeviceArray


class DeviceRows:
    def __init__(self, X: Any, spherical: bool) -> None:
        """``X`` is a checked matrix, on the host or on the device."""
        self.xp, self.X, (self.n, self.d) = device.arrays(), X, X.shape
        free = device.free_bytes()
        self._room, self.table_bytes = free // 2, min(TABLE_BYTES, free // 8)
        step = max(1, min(BLOCK_BYTES, free // 16) // (8 * self.d))
        self._spans = [slice(first, min(first + step, self.n)) for first in range(0, self.n, step)]
        self._kept: dict[Any, Any] = {}
        self.scales = self.xp.ones(self.n)
        self.ranges = self._scan(spherical)
        self.magnitude = float(self.ranges.magnitudes.max())
        sample = self.take(np.arange(0, self.n, self.n // 128 + 1))
        self.origin = self.xp.asarray(np.median(sample, axis=0))

    def grid_for(self, weights: Weights) -> Grid:
        return make_grid(self.n, self.ranges, weights.largest, weights.grain)

    def send_weights(self, weights: Weights) -> DeviceArray:
        """Ones, if there are none."""
        return self.xp.asarray(weights.values) if len(weights.values) else self.xp.ones(self.n)

    def _keep(self, key: Any, value: Any, size: int) -> None:
        if size <= self._room:
            self._kept[key], self._room = value, self._room - size

    def blocks(self) -> Iterator[Block]:
        for span in self._spans:
            if (X := self._kept.get(span.start)) is None:
                X = self.xp.ascontiguousarray(self.xp.asarray(given := self.X[span]))
                X = X.astype(np.float32) if X.dtype == np.float16 else X
                self._keep(span.start, X, 0 if X is given else X.nbytes)  # a view takes no room
            yield Block(span, X, self.scales[span])

    def values(self, block: Block) -> DeviceArray:
        out = self.xp.empty(block.X.shape)
        launch(exact.read_rows, out.size, block.X, block.scales, out)
        return out

    def coded(self, block: Block, gain: float) -> Coded:
        if (codes := self._kept.get((block.span.start, gain))) is None:
            codes = encode(self.xp, self.values(block), self.origin, gain)
            self._keep((block.span.start, gain), codes, codes.directions.nbytes)
        return Coded(Points(block.X, block.scales, codes.lengths), codes.directions)

    def coded_centers(self, centers: Array, gain: float) -> Coded:
        values = self.xp.asarray(centers)
        codes = encode(self.xp, values, self.origin, gain)
        return Coded(Points(values, self.xp.ones(len(values)), codes.lengths), codes.directions)

    def table_parts(self, count: int, k: int) -> list[slice]:
        """Runs of ``count`` rows, whose products with ``k`` centres each fit in one table."""
        step = max(8, min(self.table_bytes // 4, 2**31 - 1) // k // 8 * 8)
        return [slice(first, first + step) for first in range(0, count, step)]

    def gain_for(self, centers: Array) -> float:
        """Brings the largest value near 2**40, in coarse steps so that codes can be reused."""
        exponent = math.frexp(max(self.magnitude, centers.max(), -centers.min()))[1]
        return math.ldexp(1.0, 40 - exponent // 4 * 4)

    def _scan(self, spherical: bool) -> Ranges:
        xp, parts = self.xp, []
        for block in self.blocks():
            if not float(xp.abs(self.values(block)).max()) <= LARGEST:
                refuse_values(to_host(block.X), "X", block.span.start)
            if spherical:
                squares = to_host(self.own_distances(block, xp.zeros((1, self.d)), None))
                for row in np.flatnonzero(squares < SMALLEST**2)[:1]:
                    refuse_direction(to_host(block.X[row]), "X", block.span.start + row)
                block.scales[:] = xp.asarray(1 / np.sqrt(squares))
            values = self.values(block)
            least = xp.where(values == 0, LARGEST, xp.abs(values)).min(axis=0)
            parts.append(
                [to_host(part) for part in (values.min(axis=0), values.max(axis=0), least)]
            )
        low, high, least = np.stack(parts, axis=1)
        # The last mantissa bit of a column's smallest value divides all of its values.
        digits = 53 if spherical or self.X.dtype == np.float64 else 24
        grain = np.ldexp(1.0, np.maximum(np.frexp(least.min(axis=0))[1] - digits, -1074))
        return Ranges(low.min(axis=0), high.max(axis=0), grain)

    def own_distances(
        self, block: Block, centers: DeviceArray, labels: DeviceArray | None
    ) -> DeviceArray:
        out = self.xp.empty(len(block.X))
        labels = self.xp.zeros(len(out), np.int32) if labels is None else labels[block.span]
        launch(exact.own_distances, len(out), block.X, block.scales, centers, labels, out)
        return out

    def measure(self, centers: Array, labels: DeviceArray | None) -> DeviceArray:
        """Every row's distance to its centre."""
        on_device = self.xp.asarray(centers)
        return self.xp.concatenate(
            [self.own_distances(block, on_device, labels) for block in self.blocks()]
        )

    def all_distances(
        self, X: DeviceArray, scales: DeviceArray, centers: DeviceArray
    ) -> DeviceArray:
        out = self.xp.empty((len(X), len(centers)))
        launch(exact.all_distances, out.size, X, scales, centers, out)
        return out

    def select(self, positions: Array) -> Any:
        return self.X[positions if isinstance(self.X, np.ndarray) else self.xp.asarray(positions)]

    def take(self, positions: Array) -> Array:
        rows = self.select(positions)
        rows = rows if isinstance(rows, np.ndarray) else to_host(rows)
        return np.multiply(
            rows, to_host(self.scales[self.xp.asarray(positions)])[:, None], order="C"
        )
