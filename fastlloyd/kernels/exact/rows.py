"""Reading dense rows where they lie, and the one distance that decides.

The element type is a run-time switch inside :func:`read_row`, so every other kernel sees float64
and compiles once for all types, strides and read-only flags.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ...arrays import CACHE_LINE, D1, Array, Float64, Int64, round_up
from ..runtime.compiler import expect, helper, inlined
from ..simd.memory import Lanes, Pointer, at, load, load_first, pointer, prefetch, store
from ..simd.target import AVX512, HALF_FLOATS
from ..simd.vector import convert, reinterpret, splat, total, where, widen_halves
from .stacked import Stacked, translate

#: The number of interleaved partial sums in the distance. Row buffers are padded to this.
WIDTH = 16
#: So many of each of four rows' partial sums fit in the registers.
_SUMS_AT_ONCE = WIDTH if AVX512 else WIDTH // 2

DTYPES = tuple(map(np.dtype, (np.float32, np.float64, np.uint8, np.int8, np.float16)))
FLOAT32, FLOAT64, UINT8, INT8, FLOAT16 = range(5)
ABSENT = np.empty(0)
#: In place of an order of the rows: the one they have.
NATURAL = np.empty(0, np.int32)
_ONWARD = 2048  # bytes
_NO_TABLE = np.empty(0, np.int64)


class Rows(NamedTuple):
    """A view of a matrix whose rows are contiguous, which keeps the matrix alive."""

    address: int  # with a table, an offset
    stride: int
    row_bytes: int
    kind: int
    n: int
    d: int
    scales: Float64[D1]  # a factor for each row (the cosine metric), or empty
    weights: Float64[D1]  # or empty
    table: Int64[D1]  # that of a Stacked matrix, or empty

    def part(self, span: slice) -> "Rows":
        first, stop, _ = span.indices(self.n)
        address = self.address + first * self.stride
        scales = self.scales[span]
        weights = self.weights[span]
        return self._replace(address=address, n=stop - first, scales=scales, weights=weights)


def view_rows(X: Array | Stacked, scales: Array = ABSENT, weights: Array = ABSENT) -> Rows:
    (n, d), kind = X.shape, DTYPES.index(X.dtype)
    if isinstance(X, Stacked):
        address, stride, table = 0, X.row_bytes, X.table
    elif d > 1 and n and X.strides[1] != X.itemsize:
        raise ValueError("a kernel was given a matrix whose rows are not contiguous")
    else:
        address, stride, table = X.__array_interface__["data"][0], X.strides[0], _NO_TABLE
    # X itself would give the kernels a type for each of its own, so the table's base holds it.
    table = np.asarray(SimpleNamespace(__array_interface__=table.__array_interface__, owner=X))
    return Rows(address, stride, d * X.dtype.itemsize, kind, n, d, scales, weights, table)


@inlined
def absent_or_holds(values: Array, count: int) -> bool:
    return (len(values) == 0) | (len(values) >= count)


@inlined
def expect_rows(rows: Rows) -> None:
    expect(absent_or_holds(rows.scales, rows.n) & absent_or_holds(rows.weights, rows.n))


@inlined
def expect_buffers(buffers: Array, worker: int, each: int, d: int) -> None:
    """The worker has room to read ``each`` rows, as :func:`row_buffers` leaves it."""
    workers, count, width = buffers.shape
    expect((worker < workers) & (count >= each) & (width >= round_up(d, WIDTH)))


@inlined
def row_address(rows: Rows, i: int) -> int:
    address = rows.address + i * rows.stride
    return translate(at(rows.table, 0), address) if len(rows.table) else address


@inlined
def _from_halves(raw: Lanes) -> Lanes:
    if HALF_FLOATS:
        return widen_halves(raw)
    # Moved into a float32's fields, a half is 2**112 too small. An all-ones exponent (infinity or
    # NaN) comes out at 65536 or more, which no finite half reaches.
    half = convert(raw, np.int32)
    size = reinterpret((half & 0x7FFF) << 13, np.float32) * 2.0**112
    size = reinterpret(where(size < 65536, size, np.inf), np.int32)
    return reinterpret(size | (half & 0x8000) << 16, np.float32)


@helper
def _read_small(address: int, kind: int, d: int, scale: float, out: Pointer) -> None:
    for j in range(0, d, WIDTH):
        if kind == FLOAT16:
            halves = load_first(pointer(address, np.uint16), j, d - j, WIDTH)
            values = convert(_from_halves(halves), np.float64)
        else:
            source = pointer(address, np.uint8)
            raw = load(source, j, WIDTH) if j + WIDTH <= d else load_first(source, j, d - j, WIDTH)
            if kind == UINT8:
                values = convert(raw, np.float64)
            else:
                values = convert(reinterpret(raw, np.int8), np.float64)
        store(out, j, values * scale)


@helper
def _read(address: int, kind: int, d: int, scale: float, out: Pointer) -> None:
    whole = d - d % WIDTH
    if kind == FLOAT32:
        single = pointer(address, np.float32)
        for j in range(0, whole, WIDTH):
            store(out, j, convert(load(single, j, WIDTH), np.float64) * scale)
        if whole < d:
            store(
                out, whole, convert(load_first(single, whole, d - whole, WIDTH), np.float64) * scale
            )
    elif kind == FLOAT64:
        double = pointer(address, np.float64)
        for j in range(0, whole, WIDTH):
            store(out, j, load(double, j, WIDTH) * scale)
        if whole < d:
            store(out, whole, load_first(double, whole, d - whole, WIDTH) * scale)
    else:
        _read_small(address, kind, d, scale, out)


@inlined
def read_row(rows: Rows, i: int, out: Pointer) -> None:
    """Write row ``i``, scaled, as float64, followed by zeros up to a multiple of ``WIDTH``."""
    scale = at(rows.scales, i)[0] if len(rows.scales) else 1.0
    _read(row_address(rows, i), rows.kind, rows.d, scale, out)


@inlined
def read_value(rows: Rows, i: int, j: int, spare: Pointer) -> float:
    """Column ``j`` of row ``i``. It may read the whole row to ``spare``."""
    if rows.kind > FLOAT64 or len(rows.scales):
        read_row(rows, i, spare)
        return spare[j]
    if rows.kind == FLOAT32:
        return pointer(row_address(rows, i), np.float32)[j]
    return pointer(row_address(rows, i), np.float64)[j]


@inlined
def prefetch_row(rows: Rows, i: int) -> None:
    start = row_address(rows, i)
    if len(rows.weights):
        prefetch(at(rows.weights, i))
    prefetch(start)
    for offset in range(CACHE_LINE - 1, min(rows.row_bytes + CACHE_LINE - 1, 1024), CACHE_LINE):
        prefetch(start + (offset if rows.d > 4 else rows.row_bytes + 3))


@inlined
def prefetch_onward(rows: Rows, i: int) -> None:
    """For rows that are read in order. Left to the hardware, they come at a third of the speed."""
    start = row_address(rows, i) + _ONWARD
    for offset in range(0, rows.row_bytes, CACHE_LINE):
        prefetch(start + offset)


@inlined
def touch_row(rows: Rows, i: int) -> None:
    """Start to look up the pages at both ends of a row, which takes longer than reading it."""
    prefetch(row_address(rows, i))
    prefetch(row_address(rows, i) + rows.row_bytes - 1)


@inlined
def weight_of(rows: Rows, i: int) -> float:
    return at(rows.weights, i)[0] if len(rows.weights) else 1.0


@helper
def distance(x: Pointer, c: Pointer, d: int) -> float:
    """The contract's squared distance.

    Partial sum ``p`` adds the squared differences of columns p, p + 16, ... in order. The 16
    sums are joined by adding the upper half to the lower half, four times. Lanes past the last
    column add zero, which changes nothing.
    """
    sums = splat(0.0, WIDTH)
    whole = d - d % WIDTH
    for j in range(0, whole, WIDTH):
        difference = load(x, j, WIDTH) - load(c, j, WIDTH)
        sums += difference * difference
    if whole < d:
        difference = load_first(x, whole, d - whole, WIDTH) - load_first(c, whole, d - whole, WIDTH)
        sums += difference * difference
    return total(sums)


@inlined
def _plus_square(sums: Lanes, difference: Lanes) -> Lanes:
    return sums + difference * difference


@inlined
def four_distances(x: Pointer, width: int, c: Pointer, d: int) -> tuple[float, float, float, float]:
    """:func:`distance` for four rows that were read ``width`` apart, which share the centre."""
    one = two = three = four = zeros = splat(0.0, _SUMS_AT_ONCE)
    for lane in range(0, WIDTH, _SUMS_AT_ONCE):  # adding two halves is the definition's first step
        first = second = third = fourth = zeros
        for j in range(lane, d, WIDTH):
            whole = j + _SUMS_AT_ONCE <= d
            values = load(c, j, _SUMS_AT_ONCE) if whole else load_first(c, j, d - j, _SUMS_AT_ONCE)
            first = _plus_square(first, load(x, j, _SUMS_AT_ONCE) - values)
            second = _plus_square(second, load(x, width + j, _SUMS_AT_ONCE) - values)
            third = _plus_square(third, load(x, 2 * width + j, _SUMS_AT_ONCE) - values)
            fourth = _plus_square(fourth, load(x, 3 * width + j, _SUMS_AT_ONCE) - values)
        one, two, three, four = one + first, two + second, three + third, four + fourth
    return total(one), total(two), total(three), total(four)
