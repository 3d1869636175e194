"""Working through data a block at a time, so that it may be larger than memory."""

import hashlib
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Array
from ...backends import open_source
from ...backends.dense import DenseSource
from ...data.checks import as_matrix, is_remote, is_sparse, refuse_values
from ...data.weights import Weights
from ...kernels.runtime.threads import Team
from ...workflows.result import Scaling

BLOCK_CELLS = 1 << 23
#: A larger array is kept in a temporary file.
IN_MEMORY_BYTES = 1 << 28


def _block_rows(X: Any) -> int:
    return X.shape[0] if is_sparse(X) else max(1, BLOCK_CELLS // X.shape[1])


def blocks_of(X: Any) -> Iterator[Any]:
    step = _block_rows(X)
    return (X[first : first + step] for first in range(0, X.shape[0], step))


def map_blocks(function: Callable[[Any], Any], X: Any) -> Iterable[Any]:
    """A Dask array's blocks are worked on where they lie."""
    if not is_remote(X):
        return map(function, blocks_of(X))
    import dask

    return dask.compute(*map(dask.delayed(function), X.to_delayed().ravel()))


def collect(
    blocks: Iterable[Array], shape: tuple[int, int], dtype: Any, scratch: Path | None
) -> Array:
    """The blocks as one array."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= IN_MEMORY_BYTES:
        out = np.empty(shape, dtype)
    else:
        with tempfile.TemporaryFile(dir=scratch) as file:
            for block in blocks:
                file.write(np.ascontiguousarray(block, dtype).data)
            file.flush()
            return np.memmap(file, dtype, "r", shape=shape)
    first = 0
    for block in blocks:
        out[first : first + len(block)] = block
        first += len(block)
    return out


def _column_sums(block: Array, mean: Array | None = None) -> list[Fraction]:
    block = as_matrix(block if mean is None else np.square(block - mean), "X")
    source = DenseSource(Team(1), block, Weights(), False)
    limbs = source.column_sums(source.n, source.ranges).limbs[0, 0, :, : source.d]
    return [sum(map(Fraction, column), Fraction()) for column in limbs.T.tolist()]


def standard_scaling(X: Any) -> Scaling:
    """From exact sums, so that it is the same for any split into files or shards."""

    def column_means(around: Array | None) -> Array:
        parts = map_blocks(partial(_column_sums, mean=around), X)
        return np.array([float(sum(column) / X.shape[0]) for column in zip(*parts, strict=True)])

    if not is_remote(X):
        refuse_values(X, "X")
    try:
        mean = column_means(None)
    except ValueError:  # from a chunk: say it again with the row's number in the whole
        with open_source(X, None, "euclidean", Team(1), "cpu"):
            raise
    scale = np.sqrt(column_means(mean))
    return Scaling(mean, np.where(scale > 0, scale, 1.0))


def _digest(block: Any) -> bytes:
    digest = hashlib.sha256(repr((block.shape, block.dtype)).encode())
    for part in (block.indptr, block.indices, block.data) if is_sparse(block) else (block,):
        digest.update(np.ascontiguousarray(part).data)
    return digest.digest()


def fingerprint_of_chunks(X: Any) -> str:
    return hashlib.sha256(b"".join(map_blocks(_digest, X))).hexdigest()


def fingerprint(X: Any) -> str:
    """The same on one machine and on any cluster."""
    return fingerprint_of_chunks(X.rechunk({0: _block_rows(X)}) if is_remote(X) else X)
