"""NumPy arrays as the kernels want them, and the arithmetic of their sizes."""

import math
from typing import Annotated, Any, TypeVar

import numpy as np

Array = np.ndarray[Any, Any]
#: A value for each row. Rows on a cluster or a GPU get a Dask or CuPy array, and no rows get None.
PerRow = Array | Any

# A kernel's arrays are annotated as in ``Float64[D2]``: a C-contiguous, writable matrix of float64.
# That is the type for which the kernel is compiled ahead of time.
D1 = tuple[int]
D2 = tuple[int, int]
D3 = tuple[int, int, int]
D4 = tuple[int, int, int, int]
Shape = TypeVar("Shape", bound=tuple[int, ...])
Shaped = np.ndarray[Shape, Any]
Bool = Annotated[Shaped[Shape], np.bool_]
Int8 = Annotated[Shaped[Shape], np.int8]
Int32 = Annotated[Shaped[Shape], np.int32]
Int64 = Annotated[Shaped[Shape], np.int64]
UInt8 = Annotated[Shaped[Shape], np.uint8]
UInt32 = Annotated[Shaped[Shape], np.uint32]
Float32 = Annotated[Shaped[Shape], np.float32]
Float64 = Annotated[Shaped[Shape], np.float64]

CACHE_LINE = 64


def ceil_div(size: int, part: int) -> int:
    return (size + part - 1) // part


def round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


def aligned(shape: tuple[int, ...], dtype: Any, zero: bool = False) -> Array:
    """An array that starts on a cache line, with a spare line after its end."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = (np.zeros if zero else np.empty)(size + 2 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, spare.data, -spare.__array_interface__["data"][0] % CACHE_LINE)


def spread_rows(n: int, count: int, salt: int = 0) -> Array:
    """Up to ``count`` distinct positions, the same on every call."""
    return np.sort(np.random.default_rng(salt).choice(n, min(count, n), replace=False))
