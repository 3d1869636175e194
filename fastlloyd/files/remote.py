"""Files that Dask's workers read for themselves."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, ceil_div
from ..extras import require
from .arrays import check_alike, read_array

#: The most that a worker reads of a .npy file at once.
_CHUNK_VALUES = 1 << 27


def _stack(parts: list[tuple[Any, Any]], dtype: Any) -> Any:
    da = require("dask.array", "dask")
    return da.concatenate([da.from_delayed(part, shape, dtype) for part, shape in parts])


def _npy_rows(path: Path, first: int, stop: int, width: int, dtype: Any) -> Array:
    return np.array(read_array(path).reshape(-1, width)[first:stop], dtype, order="C")


def read_npy(paths: list[Path], mapped: list[Array]) -> Any:
    from ..backends.dask.graph import dask, distributed

    parts = []
    dtype, workers = check_alike(paths, mapped), max(len(distributed.get_client().nthreads()), 1)
    step = max(
        1, min(ceil_div(sum(map(len, mapped)), workers), _CHUNK_VALUES // mapped[0].shape[1])
    )
    for path, X in zip(paths, mapped, strict=True):
        for first, stop in pairwise([*range(0, len(X), step), len(X)]):
            parts.append(
                (
                    dask.delayed(_npy_rows)(path.resolve(), first, stop, X.shape[1], dtype),
                    (stop - first, X.shape[1]),
                )
            )
    return _stack(parts, dtype)


def _parquet_rows(file: Any, plan: Any) -> tuple[Array, Array]:
    none = (np.empty((0, plan.width), plan.dtype), np.empty((0, bool(plan.weight) * 1)))
    rows, weights = map(np.concatenate, zip(none, *plan.blocks(file), strict=True))
    return rows, weights


def read_parquet(opened: list[Any], plan: Any) -> tuple[Any, Any]:
    """The rows, a chunk for each file, and the weights if there are any."""
    from ..backends.dask.graph import dask, distributed

    client = distributed.get_client()
    files = client.persist([dask.delayed(partial(_parquet_rows, file, plan))() for file in opened])
    shapes = dask.compute(*(file[0].shape for file in files))
    rows = _stack(
        [(file[0], shape) for file, shape in zip(files, shapes, strict=True) if shape[0]],
        plan.dtype,
    )
    weights = [
        (file[1], (shape[0], 1)) for file, shape in zip(files, shapes, strict=True) if shape[0]
    ]
    return rows, _stack(weights, np.float64)[:, 0] if plan.weight else None
