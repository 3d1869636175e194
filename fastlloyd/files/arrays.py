"""Reading arrays: .npy, .npz (dense or sparse), .fvecs and .bvecs."""

from collections import Counter
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends.sparse import as_csr
from ..data.blocks import IN_MEMORY_BYTES, block_rows, blocks_of, collect, map_blocks
from ..data.checks import MAX_COLUMNS, as_numbers, check_shape, is_remote, is_sparse
from ..extras import require
from ..kernels.exact.rows import DTYPES
from ..model.archive import DAMAGE, read_npz
from .formats import VECTORS
from .wording import listed


def _read_vectors(path: Path, dtype: np.dtype[Any]) -> Array:
    """Each row is its length, as an int32, and then its values."""
    if not path.stat().st_size:
        return np.empty(0, dtype)
    raw = np.memmap(path, np.uint8, "r")
    d = int(raw[:4].view("<i4")[0]) if len(raw) >= 4 else 0
    if not 0 < d <= MAX_COLUMNS or len(raw) % (4 + d * dtype.itemsize):
        raise ValueError(
            f"its {len(raw):,} bytes are not whole rows of {d:,} values, as its header claims"
        )
    records = raw.reshape(-1, 4 + d * dtype.itemsize)
    for row in np.flatnonzero(records[:, :4].view("<i4")[:, 0] != d)[:1]:
        raise ValueError(f"row {row} does not have the {d} values of the first")
    return records[:, 4:].view(dtype)


def _read_archive(path: Path, key: str | None) -> Any:
    arrays = read_npz(path, skip_objects=True)
    if {"format", "shape", "data"} <= arrays.keys():
        if (
            arrays["shape"].min() < 0
            or arrays["shape"].max() > (1 << 24) + 64 * arrays["data"].size
        ):
            raise ValueError(
                f"it claims shape {arrays['shape'].tolist()} for {arrays['data'].size:,} values"
            )
        matrix = require("scipy.sparse", "cli").load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return as_csr(matrix) if matrix.shape[0] else matrix
    matrices = [name for name, array in arrays.items() if array.ndim == 2] or list(arrays)
    key = key or (matrices[0] if len(matrices) == 1 else None)
    if key not in arrays:
        raise ValueError(f"it holds the arrays {listed(arrays)}: choose one with --key")
    return arrays[key]


def read_array(path: Path, key: str | None = None) -> Any:
    """A matrix or a flat array, which may be empty. It is mapped where the format allows."""
    suffix = path.suffix.lower()
    try:
        if suffix in VECTORS:
            X = _read_vectors(path, np.dtype(VECTORS[suffix]))
        else:
            X = (
                _read_archive(path, key)
                if suffix == ".npz"
                else np.lib.format.open_memmap(path, "r")
            )
        if not is_sparse(X) and X.shape[:1] != (0,):
            check_shape((*X.shape, 1) if X.ndim == 1 else X.shape, "the array")
            as_numbers(X[:1], "the array")
    except (*DAMAGE, OSError, AttributeError, IndexError) as error:
        cause = "it is shorter than its header claims" if "mmap length" in str(error) else error
        raise ValueError(f"cannot read {path}: {cause}") from None
    return X


def as_matrices(paths: list[Path], parts: list[Any], width: int | None) -> list[Any]:
    """A flat array is a row if the matrices beside it, or else ``width``, say so; or a column."""
    width = next((part.shape[1] for part in parts if part.ndim == 2 and part.shape[0]), width)
    if width is None:
        for length, count in Counter(filter(None, (part.shape[0] for part in parts))).items():
            if length > 1 and count > 1:
                path = next(p for p, X in zip(paths, parts, strict=True) if X.shape[0] == length)
                raise ValueError(
                    f"{path} is one of {count:,} flat arrays of {length:,} values, which could "
                    f"each be a row or a part of one column: save them with shape (1, {length}) "
                    f"or ({length}, 1), or as one array"
                )
    return [
        part if part.ndim != 1 else part[None] if len(part) == width else part[:, None]
        for part in parts
    ]


def read_matrix(path: Path) -> Any:
    """A flat array is one column."""
    return as_matrices([path], [read_array(path)], None)[0]


def check_alike(paths: list[Path], parts: list[Any]) -> np.dtype[Any]:
    """The type in which several arrays are clustered together."""
    for path, part in zip(paths, parts, strict=True):
        if part.shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"{path} has {part.shape[1]} columns, but {paths[0]} has {parts[0].shape[1]}"
            )
    dtype = np.result_type(*(part.dtype for part in parts))
    return dtype if dtype in DTYPES else np.dtype(np.float64)


def join_arrays(paths: list[Path], parts: list[Any], scratch: Path | None) -> Any:
    dtype, first = check_alike(paths, parts), parts[0]
    if any(map(is_sparse, parts)):
        sparse = require("scipy.sparse", "cli")
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    if len(parts) == 1 and first.dtype == dtype and first.strides[1] == first.itemsize:
        return (
            first if first.nbytes > IN_MEMORY_BYTES else np.array(first)
        )  # larger pages are faster
    return collect(
        chain(*map(blocks_of, parts)), (sum(map(len, parts)), first.shape[1]), dtype, scratch
    )


def _are_complete(block: Array, spherical: bool) -> Array:
    finite = np.asarray(np.isfinite(block).all(axis=1))
    return finite & block.any(axis=1) if spherical else finite


def drop_missing(X: Any, spherical: bool, scratch: Path | None) -> tuple[Any, Array]:
    """The rows that are finite and, if ``spherical``, not all zeros; and which those are."""
    if is_sparse(X):
        raise ValueError("--drop-missing is for tables and dense arrays, not a sparse matrix")
    kept = np.concatenate([*map_blocks(partial(_are_complete, spherical=spherical), X)])
    if kept.all() or is_remote(X):
        return X if kept.all() else X[kept], kept
    marks = np.split(kept, range(block_rows(X), len(X), block_rows(X)))
    blocks = (block[own] for block, own in zip(blocks_of(X), marks, strict=True))
    return collect(blocks, (int(kept.sum()), X.shape[1]), X.dtype, scratch), kept
