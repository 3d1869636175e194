"""Sparse rows, and their own distance, which costs only their non-zeros.

    distance = (|x|² - 2 x·c) + |c|²

Each of the three sums adds its products one by one in column order, unfused. Leaving out a zero
product changes nothing, so every way of walking them here gives the same bits. Where the terms
cancel too far for the result to be trusted, the dense distance is taken in its place.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float64, Int32, Int64, aligned, ceil_div, round_up
from ..runtime.compiler import expect, helper, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, at, load, load_first, stack, store
from ..simd.vector import bits, lowest_bit, minimum, splat, total
from .rows import WIDTH

BLOCK = 256
#: A result s below this share of |x|² has cancelled. With at most m terms in a sum, s is within
#: (m + 2) 2**-53 (|x| + |c|)² of the true D, to first order. As |c| <= |x| + sqrt(D), that is at
#: most (m + 2) 2**-53 (8 |x|² + 2 D): for any s that is kept, a share of about (m + 2) 2**-26.
CANCELLED = 2.0**-24
_PAST_THE_END = 2**31


class Csr(NamedTuple):
    starts: Int64[D1]
    columns: Int32[D1]  # increasing within a row
    values: Float64[D1]
    squares: Float64[D1]  # |x|²


NO_CSR = Csr(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0), np.empty(0))


@inlined
def is_whole(rows: Csr) -> bool:
    """Whether every row has its span, and every span its entries."""
    n = len(rows.squares)
    return len(rows.starts) > n and rows.starts[n] <= len(rows.columns) == len(rows.values)


@inlined
def distances_from_dots(square: float, dots: Lanes, squares: Lanes) -> Lanes:
    return (square - 2.0 * dots) + squares


@inlined
def has_cancelled(distances: Lanes, square: float) -> Lanes:
    return distances < square * CANCELLED


@helper
def dense_distance(rows: Csr, i: int, centers: Csr, c: int) -> float:
    """The bits of :func:`rows.distance`, from the columns in which either is not zero."""
    sums = stack(WIDTH, np.float64)
    store(sums, 0, splat(0.0, WIDTH))
    own, own_stop = rows.starts[i], rows.starts[i + 1]
    other, other_stop = centers.starts[c], centers.starts[c + 1]
    while own < own_stop or other < other_stop:
        own_column = rows.columns[own] if own < own_stop else _PAST_THE_END
        other_column = centers.columns[other] if other < other_stop else _PAST_THE_END
        column, difference = min(own_column, other_column), 0.0
        if own_column == column:
            difference, own = rows.values[own], own + 1
        if other_column == column:
            difference, other = difference - centers.values[other], other + 1
        sums[column % WIDTH] += difference * difference
    return total(load(sums, 0, WIDTH))


@inlined
def pair_distance(rows: Csr, i: int, centers: Array, compressed: Csr, c: int) -> float:
    """The definition, for one row and one centre."""
    center, dot = at(centers[c], 0), 0.0
    for entry in range(rows.starts[i], rows.starts[i + 1]):
        dot += rows.values[entry] * center[rows.columns[entry]]
    distance = distances_from_dots(rows.squares[i], dot, compressed.squares[c])
    if has_cancelled(distance, rows.squares[i]):
        return dense_distance(rows, i, compressed, c)
    return distance


@parallel
def _square_rows(task: int, worker: int, rows: Csr) -> None:
    expect(is_whole(rows))
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(rows.squares))):
        square = 0.0
        for entry in range(rows.starts[i], rows.starts[i + 1]):
            square += rows.values[entry] * rows.values[entry]
        rows.squares[i] = square


def make_csr(team: Team, starts: Array, columns: Array, values: Array) -> Csr:
    parts = zip((starts, columns, values), (np.int64, np.int32, np.float64), strict=True)
    starts, columns, values = (np.require(part, dtype, ("C", "W")) for part, dtype in parts)
    rows = Csr(starts, columns, values, np.empty(len(starts) - 1))
    team.run(_square_rows, ceil_div(len(rows.squares), BLOCK), 4 * len(values), rows)
    return rows


@parallel
def _find_non_zeros(c: int, worker: int, dense: Float64[D2], counts: Int64[D1], out: Csr) -> None:
    """Count them, or write them out if ``out`` has room."""
    expect(len(counts) == len(dense) and (len(out.values) == 0 or len(out.starts) > len(dense)))
    row, d, count = at(dense[c], 0), dense.shape[1], 0
    for j in range(0, d, 32):
        found = bits((load(row, j, 32) if j + 32 <= d else load_first(row, j, d - j, 32)) != 0.0)
        while found:
            if len(out.values):
                column, entry = j + lowest_bit(found), out.starts[c] + count
                out.columns[entry], out.values[entry] = column, row[column]
            found &= found - 1
            count += 1
    counts[c] = count


def compress(team: Team, dense: Array) -> Csr:
    counts = np.empty(len(dense), np.int64)
    team.run(_find_non_zeros, len(dense), dense.size, dense, counts, NO_CSR)
    starts = np.concatenate(([0], counts.cumsum()))
    out = Csr(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1]), NO_CSR.squares)
    team.run(_find_non_zeros, len(dense), dense.size, dense, counts, out)
    return make_csr(team, *out[:3])


@parallel
def _to_own_center(
    task: int,
    worker: int,
    rows: Csr,
    centers: Float64[D2],
    compressed: Csr,
    labels: Int32[D1],
    out: Float64[D1],
) -> None:
    expect(is_whole(rows) and len(labels) == len(out) <= len(rows.squares))
    expect(is_whole(compressed) and len(compressed.squares) == len(centers))
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(out))):
        out[i] = pair_distance(rows, i, centers, compressed, labels[i])


def own_distances(team: Team, rows: Csr, centers: Array, labels: Array) -> Array:
    out = np.empty(len(labels))
    args = rows, centers, compress(team, centers), labels, out
    team.run(_to_own_center, ceil_div(len(out), BLOCK), 20 * len(rows.values), *args)
    return out


def padded(squares: Array, width: int) -> Array:
    """Lanes past the last centre are infinitely far from every row."""
    return np.concatenate((squares, np.full(width - len(squares), np.inf)))


class Index(NamedTuple):
    """Some centres, column by column. A column that many of them use is a dense vector."""

    centers: Int64[D1]  # their numbers, increasing
    squares: Float64[D1]  # padded to whole vectors with infinity
    starts: Int64[D1]  # where each column's entries begin
    places: Int32[D1]  # an entry's centre, as a position in ``centers``
    values: Float64[D1]
    dense_of: Int32[D1]  # a column's row of ``dense``, or -1
    dense: Float64[D2]
    all_centers: Csr


def make_index(all_centers: Csr, chosen: Array, d: int) -> Index:
    from scipy.sparse import csr_array

    shape, width = (len(all_centers.squares), d), round_up(len(chosen), 8)
    by_column = csr_array(all_centers[2::-1], shape)[chosen].tocsc()
    crowded = np.flatnonzero(np.diff(by_column.indptr) * 12 > width)
    dense = aligned((len(crowded), width), np.float64, zero=True)
    dense_of = np.full(d, -1, np.int32)
    dense[:, : len(chosen)], dense_of[crowded] = (
        by_column[:, crowded].T.toarray(),
        np.arange(len(crowded)),
    )
    squares = padded(all_centers.squares[chosen], width)
    starts, places = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32)
    return Index(chosen, squares, starts, places, by_column.data, dense_of, dense, all_centers)


@inlined
def has_room(out: Array, index: Index) -> bool:
    """Whether a row of ``out`` takes the distances to the indexed centres, in whole vectors."""
    width = len(index.squares)
    return width % 8 == 0 and len(index.centers) <= width == index.dense.shape[1] <= out.shape[1]


@inlined
def index_distances(rows: Csr, i: int, index: Index, out: Pointer) -> None:
    """Write the distances from row ``i`` to the indexed centres."""
    width, places, values = len(index.squares), at(index.places, 0), at(index.values, 0)
    for c in range(0, width, 8):
        store(out, c, splat(0.0, 8))
    for entry in range(rows.starts[i], rows.starts[i + 1]):
        column, value = rows.columns[entry], rows.values[entry]
        if index.dense_of[column] >= 0:
            vector = at(index.dense, index.dense_of[column] * width)
            for c in range(0, width, 8):
                store(out, c, load(out, c, 8) + value * load(vector, c, 8))
        else:
            for other in range(index.starts[column], index.starts[column + 1]):
                out[places[other]] += value * values[other]
    square, lowest = rows.squares[i], splat(np.inf, 8)
    for c in range(0, width, 8):
        distances = distances_from_dots(square, load(out, c, 8), load(index.squares, c, 8))
        store(out, c, distances)
        lowest = minimum(distances, lowest)
    if bits(has_cancelled(lowest, square)):
        for place in range(len(index.centers)):
            if has_cancelled(out[place], square):
                out[place] = dense_distance(rows, i, index.all_centers, index.centers[place])


@parallel
def _to_every_center(
    task: int, worker: int, rows: Csr, first: int, index: Index, out: Float64[D2]
) -> None:
    expect(is_whole(rows) and first + len(out) <= len(rows.squares) and has_room(out, index))
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(out))):
        index_distances(rows, first + i, index, at(out[i], 0))


def all_distances(team: Team, rows: Csr, index: Index, first: int, stop: int) -> Array:
    """The table of distances from a range of rows to the indexed centres."""
    out = np.empty((stop - first, len(index.squares)))
    team.run(_to_every_center, ceil_div(len(out), BLOCK), 8 * out.size, rows, first, index, out)
    return out[:, : len(index.centers)]
