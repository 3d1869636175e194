"""A model's labels and distances for some rows, which may be more than memory holds."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import local_source, open_source
from ..backends.sparse import as_csr
from ..data.blocks import block_rows, blocks_of
from ..data.checks import is_remote, is_sparse, refuse_direction, refuse_values
from ..data.containers import is_empty
from ..data.intake import as_rows, check_width
from ..kernels.runtime.threads import Team
from .members import on_host
from .scaling import Scaling, rescale


class Model(NamedTuple):
    """It takes rows in their original units, and an array a block at a time."""

    centers: Array  #: float64
    metric: str
    scaling: Scaling | None
    team: Team

    def _scaled(self, X: Any) -> Any:
        check_width(X, self.centers.shape[1])
        return rescale(X, self.scaling) if self.scaling else X

    def _nearest_in_whole(self, X: Any, device: str) -> tuple[Array, Array]:
        with open_source(X, None, self.metric, self.team, device) as source:
            labels, distances = source.nearest(self.centers, 1)
            return on_host(labels), on_host(distances)

    def _nearest_by_block(
        self, X: Array, device: str, advance: Callable[[], object]
    ) -> Iterator[tuple[Array, Array]]:
        first = 0
        for block in map(self._scaled, blocks_of(X)):
            try:
                yield self._nearest_in_whole(block, device)
            except ValueError:  # say it again with the row's number in the whole
                refuse_values(block, "X", first)
                for row in np.flatnonzero(~block.any(axis=1) & (self.metric == "cosine"))[:1]:
                    refuse_direction(block[row], "X", first + row)
                raise
            first += len(block)
            advance()

    def nearest(self, X: Any, device: str, advance: Callable[[], object]) -> tuple[Array, Array]:
        """Each row's nearest centre, and its distance."""
        if is_empty(X):
            check_width(X, self.centers.shape[1])
            return np.empty(0, np.int32), np.empty(0)
        if not isinstance(X, np.ndarray):
            return self._nearest_in_whole(self._scaled(X), device)
        labels, distances = zip(*self._nearest_by_block(X, device, advance), strict=True)
        return np.concatenate(labels), np.concatenate(distances)

    def distances(self, X: Any, labels: Array) -> Array:
        """To the centres of checked ``labels``, which need not be the nearest."""
        if not len(labels):
            return np.empty(0)
        team, parts, step = self.team, [], block_rows(X)
        for first in range(0, len(labels), step):
            block, own = on_host(X[first : first + step]), labels[first : first + step]
            source = local_source(self._scaled(block), None, self.metric, team)
            parts.append(source.own_distances(self.centers, own))
        return np.concatenate(parts)


def addressable_rows(X: Any, columns: list[str] | None, may_be_empty: bool = False) -> Any:
    """The rows, in a holder that can be indexed by their positions."""
    X = as_rows(X, columns, may_be_empty)[0]
    if may_be_empty and is_empty(X):
        return X
    if is_remote(X):
        from ..backends.dask.distribute import as_row_chunks

        return as_row_chunks(X)
    return as_csr(X) if is_sparse(X) else X
