"""What a codebook is trained on: a run of a matrix's columns, or what earlier ones left of it."""

import numpy as np

from ...arrays import CACHE_LINE, D1, D2, D3, Array, Float32, Float64, Int32, Int64, UInt8, ceil_div
from ..runtime.compiler import expect, parallel
from ..runtime.threads import Team
from ..simd.memory import at, copy_bytes, pointer, prefetch
from .rows import Rows, row_address, view_rows
from .stacked import Stacked

_BLOCK, _ROWS_AHEAD = 128, 12
_Matrix = Float32[D2] | Float64[D2]


@parallel
def _split(task: int, worker: int, rows: Rows, positions: Int64[D1], out: UInt8[D3]) -> None:
    parts, n, size = out.shape
    expect((parts * size == rows.row_bytes) & (len(positions) == n))
    for place in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, n)):
        soon = positions[min(place + _ROWS_AHEAD, n - 1)]
        expect(0 <= positions[place] < rows.n and 0 <= soon < rows.n)
        later = row_address(rows, soon)
        for offset in range(0, min(rows.row_bytes + CACHE_LINE - 1, 512), CACHE_LINE):
            prefetch(later + offset)
        row = pointer(row_address(rows, positions[place]), np.uint8)
        for part in range(parts):
            copy_bytes(at(out, (part * n + place) * size), at(row, part * size), size)


def split_columns(team: Team, X: Array | Stacked, positions: Array, parts: int) -> Array:
    """``X[positions]`` in equal runs of columns, as (parts, rows, columns / parts)."""
    out = np.empty((parts, len(positions), X.shape[1] // parts), X.dtype)
    args = view_rows(X), np.require(positions, np.int64, ["C", "W"]), out.view(np.uint8)
    team.run(_split, ceil_div(len(positions), _BLOCK), out.size + 200 * len(positions), *args)
    return out


@parallel
def _subtract(task: int, worker: int, X: _Matrix, table: _Matrix, labels: Int32[D1]) -> None:
    expect((X.shape[1] == table.shape[1]) & (len(labels) == len(X)))
    for i in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, len(X))):
        expect(0 <= labels[i] < len(table))
        row, entry = at(X[i], 0), at(table[labels[i]], 0)
        for j in range(X.shape[1]):
            row[j] -= entry[j]


def subtract_rows(team: Team, X: Array, table: Array, labels: Array) -> None:
    """``X -= table[labels]``."""
    table = np.require(table, X.dtype, ["C", "W"])
    team.run(_subtract, ceil_div(len(X), _BLOCK), X.size, X, table, labels)
