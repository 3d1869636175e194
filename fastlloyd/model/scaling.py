"""``standardize=True``: each column brought to mean 0 and variance 1."""

from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import open_source
from ..backends.dense import DenseSource
from ..compatibility import refuse_conflicts
from ..data.blocks import blocks_of, collect, map_blocks
from ..data.checks import as_matrix, is_remote
from ..data.memory import LEAST_BUDGET, available_memory, is_mapped
from ..data.weights import Weights
from ..kernels.exact.measure import column_ranges
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team


class Scaling(NamedTuple):
    """The rows were clustered as (x - mean) / scale."""

    mean: Array
    scale: Array

    def apply(self, X: Array) -> Array:
        scaled = X - self.mean
        scaled /= self.scale
        return scaled

    def undo(self, X: Array) -> Array:
        return X * self.scale + self.mean


def _dense_rows(X: Any) -> Any:
    """A matrix, or a Dask array of whole rows."""
    refuse_conflicts("standardize", rows=X)
    if not is_remote(X):
        return as_matrix(X, "X")
    from ..backends.dask.distribute import as_row_chunks

    return as_row_chunks(X)


def _column_sums(block: Array, around: Array | None) -> list[Fraction]:
    """Exactly: of the values, or of their squared deviations from ``around``."""
    if not len(block):
        return [Fraction()] * block.shape[1]
    team, block, ranges = Team(1), as_matrix(block, "X"), None
    if around is not None:
        block = np.square(block - around)
        ranges = column_ranges(team, view_rows(block))  # squares may pass the limit on values
    source = DenseSource(team, block, Weights(), False, known=ranges)
    limbs = source.column_sums(source.n, source.ranges).limbs[0, 0, :, : source.d]
    return [sum(map(Fraction, column), Fraction()) for column in limbs.T.tolist()]


def _column_means(X: Any, around: Array | None) -> Array:
    parts = map_blocks(partial(_column_sums, around=around), X)
    return np.array([float(sum(column) / X.shape[0]) for column in zip(*parts, strict=True)])


def _measure(X: Any) -> Scaling:
    """From exact, unweighted sums, so that it is the same for any split into files or shards."""
    try:
        mean = _column_means(X, None)
    except ValueError:  # from a block: say it again with the row's number in the whole
        with open_source(X, None, "euclidean", Team(1)):
            raise
    scale = np.sqrt(_column_means(X, mean))
    return Scaling(mean, np.where(scale > 0, scale, 1.0))


def _copy_fits_in_memory(X: Array) -> bool:
    needed = 8 * X.size
    return needed <= LEAST_BUDGET or (not is_mapped(X) and needed <= available_memory() // 2)


def rescale(X: Any, scaling: Scaling, scratch: Path | None = None) -> Any:
    """A float64 copy in standard units, kept on disk if ``X`` is or if memory is short."""
    X = _dense_rows(X)
    if X.shape[1] != len(scaling.mean):
        raise ValueError(f"X has {X.shape[1]} columns, but the centres have {len(scaling.mean)}")
    if is_remote(X) or _copy_fits_in_memory(X):
        return scaling.apply(X)
    return collect(map(scaling.apply, blocks_of(X)), X.shape, np.float64, scratch)


def standardize(X: Any, scratch: Path | None = None) -> tuple[Any, Scaling]:
    """The rows in standard units, and those units."""
    X = _dense_rows(X)
    scaling = _measure(X)
    return rescale(X, scaling, scratch), scaling
