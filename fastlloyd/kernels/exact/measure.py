"""Passes over dense rows that need no screen: their ranges, copies, and exact distances."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...arrays import D1, D2, D3, Array, Float32, Float64, Int32, Int64, aligned, ceil_div, round_up
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Pointer, at, copy_bytes, load, load_first, pointer, prefetch, stack, store
from ..simd.vector import absolute, convert, maximum, minimum, reinterpret, sqrt, where
from .accumulator import DIGITS, accumulators, add_product, exact_total
from .rows import (
    ABSENT,
    FLOAT32,
    WIDTH,
    Rows,
    absent_or_holds,
    distance,
    expect_buffers,
    expect_rows,
    four_distances,
    prefetch_onward,
    read_row,
    row_address,
    weight_of,
)

#: More values of centres than this are fetched ahead.
_CACHED_VALUES = 1 << 17
#: The rows that meet each centre in turn: at most this many, and this many bytes.
_TABLE_ROWS, _FIRST_CACHE = 16, 1 << 15
_TABLE_CELLS = 16 * _TABLE_ROWS


class Ranges(NamedTuple):
    """For each column. NaN or infinity in a column makes its ``high`` infinite."""

    low: Array
    high: Array
    grain: Array  # the largest power of two that divides every value; infinite if all are zero

    @property
    def magnitudes(self) -> Array:
        return np.maximum(-self.low, self.high)


class FloatMatrix(NamedTuple):
    """A matrix of either type, for a kernel that compiles once. The other has no rows."""

    doubles: Float64[D2]
    singles: Float32[D2]


def _table(values: Array) -> FloatMatrix:
    doubles, singles = (
        values if values.dtype == kind else np.empty((0, 0), kind)
        for kind in (np.float64, np.float32)
    )
    return FloatMatrix(doubles, singles)


def row_buffers(team: Team, d: int, each: int = 1) -> Array:
    """Room for each worker to read ``each`` rows."""
    return aligned((team.size, each, round_up(d + 1, WIDTH)), np.float64)


def _blocks(rows: Rows, cycles_per_row: int) -> tuple[int, int]:
    """The rows in a task, and the number of tasks."""
    size = max(1, 100_000 // cycles_per_row)
    return size, ceil_div(rows.n, size)


@inlined
def _widen(row: Pointer, d: int, state: Pointer, width: int, layout: Any) -> None:
    """``state`` has the three rows of :class:`Ranges`, in the float type of ``row``.

    ``layout`` is that type, the integers as wide, and the mask of its mantissa.
    """
    low, high, grain = state, at(state, width), at(state, 2 * width)
    real, whole, mantissa = layout
    for j in range(0, d, 8):
        value = load_first(row, j, d - j, 8)
        magnitude = absolute(value)
        store(low, j, minimum(value, load(low, j, 8)))
        store(high, j, maximum(where(magnitude < np.inf, value, np.inf), load(high, j, 8)))
        # Clearing the lowest set bit of the mantissa subtracts just that bit's value.
        raw = reinterpret(magnitude, whole)
        bit = magnitude - reinterpret(raw & (raw - 1), real)
        bit = where((raw & mantissa) == 0, magnitude, bit)
        store(grain, j, minimum(where(raw == 0, np.inf, bit), load(grain, j, 8)))


@parallel
def _scan(
    task: int, worker: int, rows: Rows, size: int, buffers: Float64[D3], state: FloatMatrix
) -> None:
    singles, doubles = state.singles, state.doubles
    expect_rows(rows)
    expect_buffers(buffers, worker, 1, rows.d)
    x, width = at(buffers[worker], 0), buffers.shape[2]
    expect((len(buffers), 3 * width) == (singles.shape if len(singles) else doubles.shape))
    expect((len(singles) == 0) | (rows.kind == FLOAT32))
    for i in range(task * size, min(task * size + size, rows.n)):
        prefetch_onward(rows, i)
        if len(singles):
            row = pointer(row_address(rows, i), np.float32)
            _widen(row, rows.d, at(singles[worker], 0), width, (np.float32, np.int32, 2**23 - 1))
        else:
            read_row(rows, i, x)
            layout = np.float64, np.int64, 2**52 - 1
            _widen(x, round_up(rows.d, 8), at(doubles[worker], 0), width, layout)


def column_ranges(team: Team, rows: Rows) -> Ranges:
    """Float32 rows are scanned as they are, which is twice as fast."""
    buffers, single = row_buffers(team, rows.d), rows.kind == FLOAT32 and not len(rows.scales)
    state = aligned((team.size, 3, buffers.shape[2]), np.float32 if single else np.float64)
    state[:] = [[np.inf], [-np.inf], [np.inf]]
    size, tasks = _blocks(rows, rows.d + 10)
    args = rows, size, buffers, _table(state.reshape(team.size, -1))
    team.run(_scan, tasks, rows.n * (rows.d + 10), *args)
    low, high, grain = state[:, :, : rows.d].astype(np.float64, copy=False).transpose(1, 0, 2)
    return Ranges(low.min(axis=0), high.max(axis=0), grain.min(axis=0))


@parallel
def _to_own_center(
    task: int,
    worker: int,
    rows: Rows,
    size: int,
    centers: Float64[D2],
    labels: Int32[D1],
    buffers: Float64[D3],
    digits: Int64[D2],
    out: Float64[D1],
) -> None:
    expect_rows(rows)
    expect_buffers(buffers, worker, 1, rows.d)
    expect((len(centers) > 0) & (centers.shape[1] == rows.d))
    expect(absent_or_holds(labels, rows.n) & absent_or_holds(out, rows.n))
    expect((worker < len(digits)) & (digits.shape[1] == DIGITS))
    x = at(buffers[worker], 0)
    for i in range(task * size, min(task * size + size, rows.n)):
        prefetch_onward(rows, i)
        read_row(rows, i, x)
        label = labels[i] if len(labels) else 0
        if len(labels) and centers.size > _CACHED_VALUES:
            later = at(centers, labels[min(i + 2, rows.n - 1)] * rows.d)
            for j in range(0, min(rows.d, 512), 8):
                prefetch(at(later, j))
        value = distance(x, at(centers, label * rows.d), rows.d)
        if len(out):
            out[i] = value
        else:
            add_product(at(digits, worker * DIGITS), weight_of(rows, i), value)


def _own(team: Team, rows: Rows, centers: Array, labels: Array | None, out: Array) -> Array:
    labels = np.empty(0, np.int32) if labels is None else labels
    digits, (size, tasks) = accumulators(team.size), _blocks(rows, rows.d + 30)
    args = rows, size, centers, labels, row_buffers(team, rows.d), digits, out
    team.run(_to_own_center, tasks, rows.n * (rows.d + 30), *args)
    return digits


def own_distances(team: Team, rows: Rows, centers: Array, labels: Array | None) -> Array:
    """Each row's distance to its centre; with no labels, to the first centre."""
    out = np.empty(rows.n)
    _own(team, rows, centers, labels, out)
    return out


def exact_inertia(team: Team, rows: Rows, centers: Array, labels: Array | None) -> Fraction:
    """The exact weighted sum of :func:`own_distances`."""
    return exact_total(_own(team, rows, centers, labels, ABSENT))


@parallel
def _between_pairs(
    task: int,
    worker: int,
    size: int,
    ones: tuple[Rows, Int64[D1]],
    others: tuple[Rows, Int64[D1]],
    buffers: Float64[D3],
    out: Float64[D1],
) -> None:
    (left, firsts), (right, seconds) = ones, others
    expect_rows(left)
    expect_rows(right)
    expect_buffers(buffers, worker, 2, left.d)
    expect((len(firsts) == len(seconds) == len(out)) & (left.d == right.d))
    x, y = at(buffers[worker, 0], 0), at(buffers[worker, 1], 0)
    for pair in range(task * size, min(task * size + size, len(out))):
        expect(0 <= firsts[pair] < left.n and 0 <= seconds[pair] < right.n)
        if pair == task * size or firsts[pair] != firsts[pair - 1]:
            read_row(left, firsts[pair], x)
        read_row(right, seconds[pair], y)
        out[pair] = distance(x, y, left.d)


def pair_distances(team: Team, ones: tuple[Rows, Array], others: tuple[Rows, Array]) -> Array:
    """Between the rows at some positions and, pair by pair, those at others."""
    ones, others = (
        (rows, np.require(places, np.int64, ["C", "W"])) for rows, places in (ones, others)
    )
    out, cycles = np.empty(len(ones[1])), 50 + ones[0].d
    size = ceil_div(50_000, cycles)
    args = size, ones, others, row_buffers(team, ones[0].d, 2), out
    team.run(_between_pairs, ceil_div(len(out), size), len(out) * cycles, *args)
    return out


@parallel
def _to_every_center(
    task: int,
    worker: int,
    rows: Rows,
    centers: Float64[D2],
    buffers: Float64[D3],
    roots: bool,
    out: FloatMatrix,
) -> None:
    k, (each, width) = len(centers), buffers.shape[1:]
    expect_rows(rows)
    expect_buffers(buffers, worker, 1, rows.d)
    expect((centers.shape[1] == rows.d) & (each <= _TABLE_ROWS))
    expect((out.doubles.shape == (rows.n, k)) | (out.singles.shape == (rows.n, k)))
    first, block = task * each, at(buffers[worker], 0)
    count, found = min(each, rows.n - first), stack(_TABLE_CELLS, np.float64)
    for i in range(count):
        read_row(rows, first + i, at(block, i * width))
    for start in range(0, k, 16):
        for c in range(start, min(start + 16, k)):
            center = at(centers, c * rows.d)
            for i in range(0, count - 3, 4):
                four, cell = (
                    four_distances(at(block, i * width), width, center, rows.d),
                    16 * i + c - start,
                )
                found[cell], found[cell + 16], found[cell + 32], found[cell + 48] = four
            for i in range(count - count % 4, count):
                found[16 * i + c - start] = distance(at(block, i * width), center, rows.d)
        for i in range(count):
            if roots:
                store(found, 16 * i, sqrt(load(found, 16 * i, 16)))
            values, cell = load(found, 16 * i, 16), (first + i) * k + start
            if start + 16 > k:
                for c in range(k - start):
                    if len(out.singles):
                        at(out.singles, cell)[c] = found[16 * i + c]
                    else:
                        at(out.doubles, cell)[c] = found[16 * i + c]
            elif len(out.singles):
                store(out.singles, cell, convert(values, np.float32))
            else:
                store(out.doubles, cell, values)


def all_distances(
    team: Team, rows: Rows, centers: Array, roots: bool = False, dtype: Any = np.float64
) -> Array:
    """The n x k table of exact distances, or of their square roots."""
    out = np.empty((rows.n, len(centers)), dtype)
    each = max(1, min(_TABLE_ROWS, _FIRST_CACHE // (8 * rows.d)))
    args = rows, centers, row_buffers(team, rows.d, each), roots, _table(out)
    team.run(_to_every_center, ceil_div(rows.n, each), out.size * (rows.d / 4 + 15), *args)
    return out


@parallel
def _take(
    task: int,
    worker: int,
    size: int,
    rows: Rows,
    positions: Int64[D1],
    buffers: Float64[D3],
    out: Float64[D2],
) -> None:
    expect_rows(rows)
    expect_buffers(buffers, worker, 1, rows.d)
    expect(out.shape == (len(positions), rows.d))
    x = at(buffers[worker], 0)
    for place in range(task * size, min(task * size + size, len(positions))):
        expect(0 <= positions[place] < rows.n)
        read_row(rows, positions[place], x)
        copy_bytes(pointer(at(out[place], 0), np.uint8), pointer(x, np.uint8), 8 * rows.d)


def take_rows(team: Team, rows: Rows, positions: Array, out: Array | None = None) -> Array:
    """Some rows, as the float64 values that are clustered."""
    positions, cycles = np.ascontiguousarray(positions, np.int64), 100 + 2 * rows.d
    out, size = np.empty((len(positions), rows.d)) if out is None else out, ceil_div(30_000, cycles)
    args = size, rows, positions, row_buffers(team, rows.d), out
    team.run(_take, ceil_div(len(out), size), len(out) * cycles, *args)
    return out
