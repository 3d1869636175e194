"""Labels and distances for new rows: the one path behind every model and estimator."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import local_source, open_source
from ..backends.sparse import as_csr
from ..compatibility import LIMITS
from ..constraints.partition import SteeredPartition
from ..data.blocks import block_rows, blocks_of
from ..data.checks import as_centers, as_matrix, as_numbers, refuse_direction, refuse_values
from ..data.containers import is_empty, is_on_gpu, is_remote, is_sparse
from ..data.intake import as_rows, check_width
from ..kernels.runtime.threads import Team
from ..options import Device, Options
from ..protocols import Source
from .members import on_host
from .prepared import label_for
from .scaling import Scaling, rescale
from .spilling import CANDIDATES, second_centers


def limits_among(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those that a call was given."""
    return {name: arguments[name] for name in LIMITS if arguments[name] is not None}


def _for_no_rows(X: Any, dtype: type, *tail: int) -> Any:
    """An empty answer, which lies where the answer for any other such ``X`` would."""
    if is_on_gpu(X):
        from ..backends.cuda.device import arrays

        return arrays().empty((0, *tail), dtype)
    return (
        np.empty_like(X, dtype, shape=(0, *tail)) if is_remote(X) else np.empty((0, *tail), dtype)
    )


class Predictor(NamedTuple):
    """It takes rows in their original units, and uses the centres just as they are."""

    centers: Any  #: checked on use, as their owner may have changed them
    metric: str
    scaling: Scaling | None
    team: Team
    device: Device = "cpu"

    def scaled(self, X: Any) -> Any:
        return rescale(X, self.scaling) if self.scaling and not is_empty(X) else X

    def _open(self, X: Any, weights: Any = None) -> AbstractContextManager[Source]:
        return open_source(self.scaled(X), weights, self.metric, self.team, self.device)

    def _centers_for(self, rows: Any) -> Array:
        """Not yet copied or checked for their values. ``rows`` is a source, or an empty array."""
        centers = as_numbers(self.centers, "centers")
        if is_empty(rows):
            check_width(rows, centers.shape[-1])
        elif centers.ndim == 2 and rows.d != centers.shape[1]:
            raise ValueError(f"X has {rows.d} columns, but the centres have {centers.shape[1]}")
        return centers

    def _checked_centers(self, source: Source) -> Array:
        return as_centers(self._centers_for(source), "centers", source.d)

    def label(
        self, X: Any, owner: Any, limits: dict[str, Any] | None = None, weights: Any = None
    ) -> Any:
        """Labels alone. Centres that are prepared for them are kept for as long as ``owner`` is."""
        steering = None
        if limits:
            (options := Options(**limits, device=self.device)).refuse_conflicts(rows=X)
            steering = options.steering
        if is_empty(X):
            k = len(self._centers_for(X))
            if steering and steering.limits:
                steering.limits.check(0, k)
            return _for_no_rows(X, np.int32)
        with self._open(X, weights if steering else None) as source:
            if not steering:
                return label_for(owner, source, self._centers_for(source))
            centers = self._checked_centers(source)
            rows = steering.check(source, len(centers))
            partition = SteeredPartition(rows, "auto", centers, steering)
            partition.assign(centers)
            return partition.labels()

    def nearest(self, X: Any, m: int = 1) -> tuple[Any, Any]:
        """Each row's ``m`` nearest centres, and its distances to them. They lie where it does."""
        if is_empty(X):
            self._centers_for(X)
            tail = (m,) * (m > 1)
            return _for_no_rows(X, np.int32, *tail), _for_no_rows(X, np.float64, *tail)
        with self._open(X) as source:
            return source.nearest(self._checked_centers(source), m)

    def first_and_second(self, X: Any) -> tuple[Array, Array]:
        """Each row's nearest centre, and the one that it spills to, in NumPy arrays."""
        if len(centers := as_matrix(self.centers, "centers")) < 2:
            raise ValueError("spill needs two centres or more")
        nearest, distances = map(on_host, self.nearest(X, min(CANDIDATES, len(centers))))
        return nearest[:, 0].copy(), second_centers(self.team, centers, nearest, distances)

    def _nearest_by_block(
        self, X: Array, advance: Callable[[], object]
    ) -> Iterator[tuple[Any, Any]]:
        first = 0
        for block in blocks_of(X):
            try:
                yield self.nearest(block)
            except ValueError:  # say it again with the row's number in the whole
                refuse_values(block := self.scaled(block), "X", first)
                for row in np.flatnonzero(~block.any(axis=1) & (self.metric == "cosine"))[:1]:
                    refuse_direction(block[row], "X", first + row)
                raise
            first += len(block)
            advance()

    def nearest_on_host(self, X: Any, advance: Callable[[], object]) -> tuple[Array, Array]:
        """In NumPy arrays. An array goes a block at a time, so it may be larger than memory."""
        in_blocks = isinstance(X, np.ndarray) and not is_empty(X)
        parts = self._nearest_by_block(X, advance) if in_blocks else [self.nearest(X)]
        labels, distances = zip(*(map(on_host, part) for part in parts), strict=True)
        return np.concatenate(labels), np.concatenate(distances)

    def distances(self, X: Any, labels: Array) -> Array:
        """To the centres of checked ``labels``, which need not be the nearest."""
        if not len(labels):
            return np.empty(0)
        parts, step = [], block_rows(X)
        for first in range(0, len(labels), step):
            block, own = on_host(X[first : first + step]), labels[first : first + step]
            source = local_source(self.scaled(block), None, self.metric, self.team)
            parts.append(source.own_distances(self._checked_centers(source), own))
        return np.concatenate(parts)

    def inertia(self, X: Any, weights: Any) -> float:
        """Summed where the rows are."""
        with self._open(X, weights) as source:
            centers = self._checked_centers(source)
            with source.partition("lloyd", centers) as partition:
                partition.assign(centers)
                return float(source.unscale(partition.inertia(centers)))


def addressable_rows(X: Any, columns: list[str] | None, may_be_empty: bool = False) -> Any:
    """The rows, in a holder that can be indexed by their positions."""
    X = as_rows(X, columns, may_be_empty)[0]
    if may_be_empty and is_empty(X):
        return X
    if is_remote(X):
        from ..backends.dask.distribute import as_row_chunks

        return as_row_chunks(X)
    return as_csr(X) if is_sparse(X) else X
