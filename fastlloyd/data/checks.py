"""Turning what users pass into arrays, or into an error that names the cause."""

import math
import numbers
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..kernels.exact.rows import DTYPES
from .containers import UnsupportedError, place, readable_type, real_array
from .containers import is_on_gpu as is_on_gpu
from .containers import is_remote as is_remote
from .containers import is_sparse as is_sparse
from .tables import Table, open_table

#: Within this range, no weighted sum of squared distances leaves float64's.
LARGEST, SMALLEST = 1e100, 1e-100
MAX_ROWS, MAX_COLUMNS = 2**31 - 64, 2**20


class RowError(ValueError):
    """A fault of one row of the data. Whoever knows where that row came from can say so."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row  #: as the message has it

    def naming(self, row: str) -> str:
        """The message, with another name for the row."""
        return re.sub(rf"row {self.row}( of X)?", row, str(self), count=1)


def _about_row(message: str, name: str, row: int) -> ValueError:
    return RowError(message, int(row)) if name == "X" else ValueError(message)


def _is_readable(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype in DTYPES


def _table_rows(table: Table, name: str) -> Array:
    """The values are checked here, where their columns still have names."""
    rows, origins = table.join(name)
    floats = rows.size and rows.dtype.kind == "f"
    if floats and not max(float(rows.max()), -float(rows.min())) <= LARGEST:
        refuse_values(rows, name, columns=origins)
    return rows


def as_numbers(value: Any, name: str) -> Array:
    """An array of real numbers, of a type that the kernels read, from any container."""
    if _is_readable(value):
        return value
    value = open_table(value)
    with np.errstate(over="ignore"):
        array = _table_rows(value, name) if isinstance(value, Table) else real_array(value, name)
        return array.astype(readable_type(array.dtype), copy=False)


def check_shape(shape: tuple[int, ...], name: str, max_columns: int = MAX_COLUMNS) -> None:
    if len(shape) != 2:
        hint = "; for one column use reshape(-1, 1), for one row reshape(1, -1)" * (len(shape) == 1)
        raise ValueError(
            f"{name} must be 2-dimensional (rows, columns), not of shape {shape}{hint}"
        )
    for size, limit, what in zip(shape, (MAX_ROWS, max_columns), ("rows", "columns"), strict=True):
        if size == 0:
            raise ValueError(f"{name} has no {what}")
        if size > limit:
            raise ValueError(f"{name} has {size:,} {what}; the limit is {limit:,}")


def _check_before_copying(value: Any, name: str) -> None:
    if is_remote(value):
        raise UnsupportedError(
            f"{name} is a Dask collection, which only kmeans, nearest, predict and KMeans's fit "
            "and score take"
        )
    if is_on_gpu(value):
        raise UnsupportedError(
            f"{name} is on a GPU: use device='cuda' with kmeans, KMeans, nearest or predict"
        )
    if len(getattr(value, "shape", ())) > 1:  # one dimension may be a column of vectors
        check_shape(tuple(value.shape), name)


def as_matrix(value: Any, name: str) -> Array:
    """A matrix with contiguous rows: ``value`` itself wherever possible."""
    X = value
    if not _is_readable(value):
        _check_before_copying(value, name)
        X = as_numbers(value, name)
    check_shape(X.shape, name)
    return X if X.strides[1] == X.itemsize or X.shape[1] == 1 else np.ascontiguousarray(X)


def refuse_values(X: Array, name: str, first_row: int = 0, columns: Sequence[str] = ()) -> None:
    """Raise for the first row with a value that is not finite or too large, if there is one."""
    X = X[:, None] if X.ndim == 1 else X
    step = max(1, (1 << 20) // X.shape[1])
    for start in range(0, len(X), step):
        block = X[start : start + step].astype(np.float64)
        for row, column in np.argwhere(~(np.abs(block) <= LARGEST))[:1]:
            refuse_value(
                block[row, column],
                name,
                first_row + start + row,
                columns[column] if columns else None,
            )


def refuse_value(value: float, name: str, row: int, column: str | None = None) -> None:
    fault = f"contains {'NaN' if math.isnan(value) else 'infinity'}{place(row, column)}"
    if math.isfinite(value):
        fault = (
            f"has {value:g}{place(row, column)}, outside the supported range "
            f"of -{LARGEST:g} to {LARGEST:g}; rescale it"
        )
    raise _about_row(f"{name} {fault}", name, row)


def refuse_direction(values: Array, name: str, row: int) -> None:
    cause = f"shorter than {SMALLEST:g}" if values.any() else "all zeros"
    message = f"row {row} of {name} is {cause}, so it has no direction for metric='cosine'"
    raise _about_row(message, name, row)


def check_magnitude(largest: float, name: str, centers: Array | None = None) -> None:
    if largest < SMALLEST and centers is not None:
        largest = max(largest, np.abs(centers).max())
    if 0 < largest < SMALLEST:
        raise ValueError(
            f"the largest value of {name} is {largest:g}, below the supported range "
            f"of {SMALLEST:g} to {LARGEST:g}; rescale it"
        )


def as_centers(value: Any, name: str, d: int, k: int | None = None, dtype: Any = None) -> Array:
    """A float64 copy, rounded to ``dtype`` first if that is given."""
    given = as_numbers(value, name)
    if k and given.shape[1:] == (d,) and len(given) != k:
        raise ValueError(f"{name} has shape {given.shape}, but n_clusters={k} needs ({k}, {d})")
    if given.ndim != 2 or given.shape != (k or len(given), d) or not len(given):
        wanted = f"({k or 'n_clusters'}, {d})"
        raise ValueError(f"{name} has shape {given.shape}, but must be {wanted} to match the data")
    with np.errstate(over="ignore"):
        centers = np.array(given.astype(dtype or given.dtype, copy=False), np.float64, order="C")
    if not max(centers.max(), -centers.min()) <= LARGEST:
        refuse_values(given, name)
        raise ValueError(f"{name} has values outside the range of the data's type, {dtype}")
    return centers


def as_weights(value: Any, n: int, first_row: int = 0) -> Array:
    """One float64 weight a row. A single number stands for every row."""
    weights = as_numbers(value, "sample_weight")
    if weights.shape not in ((), (n,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows")
    weights = np.array(np.broadcast_to(weights, n), np.float64)
    refuse_values(weights, "sample_weight", first_row)
    for row in np.flatnonzero(weights < 0)[:1]:
        raise ValueError(f"sample_weight is negative in row {first_row + row}")
    return weights


def as_count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
