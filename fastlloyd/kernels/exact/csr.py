"""Sparse rows, and their own distance, which costs only their non-zeros.

    distance = max(0, (|x|² - 2 x·c) + |c|²)

Each of the three sums adds its products one by one in column order, unfused. Leaving out a zero
product changes nothing, so every way of walking them here gives the same bits, and a row is at
exactly 0 from a centre equal to it.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array, aligned, ceil_div, round_up
from ..runtime.compiler import inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, at, load, load_first, store
from ..simd.vector import bits, lowest_bit, maximum, splat

BLOCK = 256


class Csr(NamedTuple):
    starts: Array  # int64
    columns: Array  # int32, increasing within a row
    values: Array  # float64
    squares: Array  # |x|²


NO_CSR = Csr(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0), np.empty(0))


@inlined
def distances_from_dots(square: float, dots: Lanes, squares: Lanes) -> Lanes:
    return maximum((square - 2.0 * dots) + squares, 0.0)


@parallel
def _square_rows(task: int, worker: int, rows: Csr) -> None:
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(rows.squares))):
        total = 0.0
        for entry in range(rows.starts[i], rows.starts[i + 1]):
            total += rows.values[entry] * rows.values[entry]
        rows.squares[i] = total


def make_csr(team: Team, starts: Array, columns: Array, values: Array) -> Csr:
    parts = zip((starts, columns, values), (np.int64, np.int32, np.float64), strict=True)
    starts, columns, values = (np.require(part, dtype, ("C", "W")) for part, dtype in parts)
    rows = Csr(starts, columns, values, np.empty(len(starts) - 1))
    team.run(_square_rows, ceil_div(len(rows.squares), BLOCK), 4 * len(values), rows)
    return rows


@parallel
def _find_non_zeros(c: int, worker: int, dense: Array, counts: Array, out: Csr) -> None:
    """Count them, or write them out if ``out`` has room."""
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
    task: int, worker: int, rows: Csr, centers: Array, squares: Array, labels: Array, out: Array
) -> None:
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(out))):
        center, dot = at(centers[labels[i]], 0), 0.0
        for entry in range(rows.starts[i], rows.starts[i + 1]):
            dot += rows.values[entry] * center[rows.columns[entry]]
        out[i] = max((rows.squares[i] - 2.0 * dot) + squares[labels[i]], 0.0)


def own_distances(team: Team, rows: Csr, centers: Array, labels: Array) -> Array:
    out, squares = np.empty(len(labels)), compress(team, centers).squares
    team.run(
        _to_own_center,
        ceil_div(len(out), BLOCK),
        20 * len(rows.values),
        rows,
        centers,
        squares,
        labels,
        out,
    )
    return out


class Index(NamedTuple):
    """Some centres, column by column. A column that many of them use is a dense vector."""

    centers: Array  # their numbers, increasing
    squares: Array  # padded to whole vectors with infinity
    starts: Array  # where each column's entries begin
    places: Array  # an entry's centre, as a position in ``centers``
    values: Array
    dense_of: Array  # a column's row of ``dense``, or -1
    dense: Array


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
    squares = np.full(width, np.inf)
    squares[: len(chosen)] = all_centers.squares[chosen]
    starts, places = by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32)
    return Index(chosen, squares, starts, places, by_column.data, dense_of, dense)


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
    for c in range(0, width, 8):
        store(
            out, c, distances_from_dots(rows.squares[i], load(out, c, 8), load(index.squares, c, 8))
        )


@parallel
def _to_every_center(
    task: int, worker: int, rows: Csr, first: int, index: Index, out: Array
) -> None:
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(out))):
        index_distances(rows, first + i, index, at(out[i], 0))


def all_distances(team: Team, rows: Csr, index: Index, first: int, stop: int) -> Array:
    """The table of distances from a range of rows to the indexed centres."""
    out = np.empty((stop - first, len(index.squares)))
    team.run(_to_every_center, ceil_div(len(out), BLOCK), 8 * out.size, rows, first, index, out)
    return out[:, : len(index.centers)]
