"""From whatever holds some values to a NumPy array of real numbers.

Containers are known by the protocols that they speak, so none of their libraries is imported.
"""

import math
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from ..kernels.exact.rows import DTYPES
from .arrow import column_values, is_arrow_column

#: DLPack's kDLCUDA and kDLCUDAManaged.
_CUDA_DEVICES = (2, 13)
#: Floating-point types that NumPy lacks. float32 holds all of their values.
_SHORT_FLOAT = re.compile(r"bfloat16|float[468]_")
_NOT_REAL = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}


class NotNumbersError(TypeError, ValueError):
    """Python calls this a TypeError, and scikit-learn's users expect a ValueError."""


class UnsupportedError(ValueError, TypeError, NotImplementedError):
    """A refusal of things that are each fine, but do not work together."""


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr") and hasattr(X, "nnz")


def is_remote(X: Any) -> bool:
    """Whether this is a Dask collection. xarray's arrays pose as one even when they hold none."""
    return hasattr(type(X), "__dask_graph__") and getattr(X, "chunks", ()) is not None


def is_on_gpu(X: Any) -> bool:
    if hasattr(type(X), "__cuda_array_interface__") and hasattr(X, "__dlpack_device__"):
        # Reading the interface itself raises for a tensor that requires a gradient.
        return X.__dlpack_device__()[0] in _CUDA_DEVICES
    return not is_remote(X) and hasattr(X, "__cuda_array_interface__")


def is_empty(X: Any) -> bool:
    """Whether an array has no rows. A Dask collection may not know, and then counts as full."""
    return any(isinstance(rows, int) and not rows for rows in getattr(X, "shape", ())[:1])


def exportable(array: Any) -> Any:
    """The same values, on the same device, in a form that NumPy or CuPy can view."""
    if hasattr(type(array), "detach"):  # from a graph of gradients
        array = array.detach()
    if _SHORT_FLOAT.search(str(getattr(array, "dtype", ""))):
        return array.float() if hasattr(type(array), "float") else array.astype("float32")
    return array


def readable_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which the kernels read numbers of this type."""
    native = dtype.newbyteorder("=")
    return native if native in DTYPES else np.dtype(np.float64)


def center_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """That of the centres of such rows. Halves and bytes are float32 values too."""
    return np.dtype(np.float64 if readable_type(dtype) == np.float64 else np.float32)


def place(row: int | None, column: Any = None) -> str:
    """The end of a message about one value."""
    parts = [f"row {row}"] * (row is not None) + [f"column {column!r}"] * (column is not None)
    return f" in {', '.join(parts)}" if parts else ""


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType"


def _is_real(kind: type) -> bool:
    unreal = complex | np.complexfloating | np.timedelta64
    return issubclass(kind, numbers.Number | np.bool_) and not issubclass(kind, unreal)


def _is_vector(kind: type) -> bool:
    return hasattr(kind, "__len__") and not issubclass(kind, str | bytes | dict | set)


def _unbox(objects: Array, name: str, column: Any) -> Array:
    """Python's numbers as float64, with NaN for those that are missing."""
    if not all(map(_is_real, set(map(type, objects.flat)))):
        objects = objects.copy()
        for position, item in np.ndenumerate(objects):
            if _is_missing(item):
                objects[position] = math.nan
            elif not _is_real(type(item)):
                row, *others = position or (None,)
                where = place(row, others[0] if others and column is None else column)
                raise NotNumbersError(f"{name} must hold real numbers, but has {item!r:.60}{where}")
    try:
        return objects.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} has an integer beyond float64{place(None, column)}") from None


def _stack(vectors: Sequence[Any], name: str, column: Any) -> Array:
    """A row for each vector."""
    rows = []
    for number, vector in enumerate(vectors):
        if not _is_vector(type(vector)):
            raise ValueError(f"{name} has {vector!r:.60} for a vector{place(number, column)}")
        rows.append(vector if type(vector) in (list, tuple) else _view(vector))
        if np.ma.is_masked(rows[-1]):
            raise ValueError(f"{name} has a masked (missing) value{place(number, column)}")
    try:
        return np.array(rows)
    except ValueError:
        sizes = [len(row) if getattr(row, "ndim", 1) else 0 for row in rows]
        odd = next((number for number, size in enumerate(sizes) if size != sizes[0]), None)
        detail = "" if odd is None else f": it has {sizes[0]} values in row 0, but {sizes[odd]}"
        raise ValueError(
            f"{name} is not a rectangular array of numbers{detail}{place(odd, column)}"
        ) from None


def _view(value: Any) -> Array:
    """An array of any type, which shares the container's memory where it can."""
    if type(value) is np.ndarray and value.dtype.isbuiltin == 1:
        return value
    if is_arrow_column(value):
        return column_values(value)
    value = exportable(value)
    if is_sparse(value):
        return value.toarray()
    if is_on_gpu(value):  # small arguments, such as centres, may come from a GPU
        fetch = getattr(value, "cpu", None) or getattr(value, "get", None)
        value = fetch() if fetch else value
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return value if np.ma.isMaskedArray(value) else np.asarray(value)


def real_array(value: Any, name: str, column: Any = None) -> Array:
    """Booleans, integers or floats. ``column`` is the name of ``value`` in its table."""
    items = value if isinstance(value, list | tuple) else _view(value)
    if np.ma.is_masked(items):
        row = np.argwhere(np.atleast_1d(np.ma.getmask(items)))[0, 0]
        raise ValueError(f"{name} has a masked (missing) value{place(row, column)}")
    boxed = not isinstance(items, np.ndarray) or (items.dtype == object and items.ndim == 1)
    if boxed and any(map(_is_vector, set(map(type, items)))):
        array = _stack(list(items), name, column)
    else:
        array = np.asarray(items)
    if array.dtype == object:
        return _unbox(array, name, column)
    if array.dtype.kind not in "biuf":
        kind = _NOT_REAL.get(array.dtype.kind, array.dtype)
        raise NotNumbersError(f"{name} must hold real numbers, not {kind}{place(None, column)}")
    return array
