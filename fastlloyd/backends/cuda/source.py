"""A dense data set for ``device="cuda"``."""

from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from ...algorithms import ALGORITHMS
from ...arrays import Array
from ...data.checks import as_choice, as_matrix, as_weights, check_magnitude, check_shape, is_on_gpu
from ...data.containers import NotNumbersError, center_type, readable_type
from ...data.dense import mean_of
from ...data.weights import Weights, scale_weights
from ...kernels.exact.accumulator import exact_dot
from ...kernels.exact.fingerprints import LOW_32, column_keys
from ...kernels.exact.rows import ABSENT
from ...kernels.exact.sums import Grid, Sums
from ...kernels.runtime.threads import Team
from ...protocols import REFERENCE, CellChoices, Partition, Potential
from ..dense import DenseSource
from ..local import LocalCellSource
from .cell_search import CudaCellSearch
from .device import adopt, arrays, to_host
from .potential import CudaPotential
from .rows import DeviceRows
from .runs import CudaPartition, DeviceSearch, DeviceSums


class CudaSource(LocalCellSource):
    def __init__(self, team: Team, X: Any, weights: Weights, spherical: bool) -> None:
        self.team, self.weights, self.spherical = team, weights, spherical
        self.rows, (self.n, self.d) = DeviceRows(X, spherical), X.shape
        self.dtype = center_type(X.dtype)
        self.magnitude, self._on_host = self.rows.magnitude, isinstance(X, np.ndarray)

    @cached_property
    def mean_variance(self) -> float:
        sums = DeviceSums(
            Sums(self.team, self.rows.grid_for(Weights()), 1, self.d), self.rows, Weights()
        )
        sums.follow(self.rows.xp.zeros(self.n, np.int32))
        distances = to_host(self.rows.measure(mean_of(sums.sums), None))
        return float(exact_dot(self.team, ABSENT, distances) / (self.n * self.d))

    def user_view(self) -> Any:
        return np.broadcast_to(self.rows.X, self.rows.X.shape) if self._on_host else self.rows.X

    def take(self, positions: Array) -> Array:
        return self.rows.take(positions)

    def subset(self, positions: Array) -> "CudaSource":
        return CudaSource(
            self.team, self.rows.select(positions), self.weights.subset(positions), self.spherical
        )

    def prepare(self, algorithm: str, k: int, max_iter: int) -> str:
        return (
            "lloyd"
            if as_choice(algorithm, "algorithm", ("auto", *ALGORITHMS)) in ("plain", "lloyd")
            else "hamerly"
        )

    def potential(self, k: int, trials: int, first: Array) -> AbstractContextManager[Potential]:
        return nullcontext(CudaPotential(self.team, self.rows, self.weights, first))

    def partition(
        self, algorithm: str, centers: Array, guesses: Array | None = None
    ) -> AbstractContextManager[Partition]:
        if algorithm == REFERENCE:  # on the CPU, so that it checks the GPU too
            X = self.rows.X if self._on_host else as_matrix(to_host(self.rows.X), "X")
            return DenseSource(self.team, X, self.weights, self.spherical).partition(
                algorithm, centers
            )
        return nullcontext(CudaPartition(self, self.rows, centers, prune=algorithm == "hamerly"))

    @property
    def grid(self) -> Grid:
        return self.rows.grid_for(self.weights)

    def search_cells(self, within: CellChoices, centers: Array) -> CudaCellSearch:
        return CudaCellSearch(self.rows, self.weights, within, self.fingerprints)

    @cached_property
    def fingerprints(self) -> Array:
        keys, parts = self.rows.xp.asarray(column_keys(self.d)), []
        for block in self.rows.blocks():
            words = (self.rows.values(block) + 0.0).view(np.int64)
            words ^= words >> 32 & LOW_32
            parts.append(to_host((words * keys).sum(axis=1) >> 32))
        return np.concatenate(parts).astype(np.int32)

    def _own_distances(self, centers: Array, labels: Array) -> Array:
        return to_host(self.rows.measure(centers, self.rows.xp.asarray(labels)))

    def deliver(self, labels: Array) -> Any:
        return labels if self._on_host else self.rows.xp.asarray(labels)

    def _home(self, array: Any) -> Any:
        return to_host(array) if self._on_host else array

    def _search(self, centers: Array) -> Any:
        check_magnitude(self.magnitude, "X and the centres", centers)
        search = DeviceSearch(self.team, self.rows, centers, prune=False)
        search.assign(centers)
        return search.labels

    def label(self, centers: Array) -> Any:
        return self._home(self._search(centers))

    def nearest(self, centers: Array, m: int) -> tuple[Any, Any]:
        rows, xp = self.rows, self.rows.xp
        if m == 1:
            labels = self._search(centers)
            return self._home(labels), self._home(rows.measure(centers, labels))
        found = []
        step = max(1, rows.table_bytes // (32 * len(centers)))
        on_device = xp.asarray(centers)
        for block in rows.blocks():
            for first in range(0, len(block.X), step):
                table = rows.all_distances(
                    block.X[first : first + step], block.scales[first : first + step], on_device
                )
                order = xp.argsort(table, axis=1, kind="stable")[:, :m]
                found.append((order.astype(np.int32), xp.take_along_axis(table, order, axis=1)))
        labels, distances = (
            self._home(xp.concatenate(parts)) for parts in zip(*found, strict=True)
        )
        return labels, distances


def open_source(
    X: Any, sample_weight: Any, spherical: bool, team: Team
) -> AbstractContextManager[CudaSource]:
    arrays()  # fails at once without a GPU
    if is_on_gpu(X):
        X = adopt(X)
        check_shape(X.shape, "X")
        if X.dtype.kind not in "biuf":
            raise NotNumbersError(f"X must hold real numbers, not {X.dtype}")
        X = X.astype(readable_type(X.dtype), copy=False)
    else:
        X = as_matrix(X, "X")
    if sample_weight is not None:
        sample_weight = as_weights(
            to_host(adopt(sample_weight)) if is_on_gpu(sample_weight) else sample_weight, len(X)
        )
    return nullcontext(CudaSource(team, X, scale_weights(team, sample_weight), spherical))
