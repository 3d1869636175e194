"""Working through data a block at a time, so that it may be larger than memory."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from .checks import is_remote, is_sparse

BLOCK_CELLS = 1 << 23
#: A larger array is kept in a temporary file.
IN_MEMORY_BYTES = 1 << 28


def block_rows(X: Any) -> int:
    return X.shape[0] if is_sparse(X) else max(1, BLOCK_CELLS // X.shape[1])


def blocks_of(X: Any) -> Iterator[Any]:
    step = block_rows(X)
    return (X[first : first + step] for first in range(0, X.shape[0], step))


def map_blocks(function: Callable[[Any], Any], X: Any) -> Iterable[Any]:
    """A Dask array's blocks, which must hold whole rows, are worked on where they lie."""
    if not is_remote(X):
        return map(function, blocks_of(X))
    import dask

    return dask.compute(*map(dask.delayed(function), X.to_delayed().ravel()))


def collect(
    blocks: Iterable[Array], shape: tuple[int, int], dtype: Any, scratch: Path | None
) -> Array:
    """The blocks as one array. A large one is mapped from a nameless file in ``scratch``."""
    if math.prod(shape) * np.dtype(dtype).itemsize > IN_MEMORY_BYTES:
        with tempfile.TemporaryFile(dir=scratch) as file:
            for block in blocks:
                file.write(np.ascontiguousarray(block, dtype).data)
            file.flush()
            return np.memmap(file, dtype, "r", shape=shape)
    out, first = np.empty(shape, dtype), 0
    for block in blocks:
        out[first : first + len(block)] = block
        first += len(block)
    return out
