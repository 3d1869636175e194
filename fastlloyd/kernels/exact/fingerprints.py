"""A hash of each row's values, the same for any type, layout or device that holds them.

It tells copies from rows that only tie, and gives a row random bits that its copies share.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, D3, Array, Float64, Int32, Int64, ceil_div, round_up
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import at, load
from ..simd.vector import reinterpret, splat, total
from .measure import pair_distances, row_buffers
from .rows import (
    ABSENT,
    WIDTH,
    Rows,
    absent_or_holds,
    distance,
    expect_buffers,
    expect_rows,
    prefetch_onward,
    read_row,
)

LOW_32 = (1 << 32) - 1
_MIXERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
_BLOCK = 1024


class _Own(NamedTuple):
    centers: Float64[D2]
    cells: Int32[D1]  # each row's centre, or empty
    distances: Float64[D1]  # to that


@inlined
def mix(state: int) -> int:
    for mixer in _MIXERS:
        state *= mixer
        state ^= state >> 32 & LOW_32
    return state


def column_keys(d: int) -> Array:
    """An odd number for each column: :func:`mix` of its number from 1."""
    keys = np.arange(1, d + 1, dtype=np.int64)
    for mixer in _MIXERS:
        keys *= mixer
        keys ^= keys >> 32 & LOW_32
    return keys | 1


@parallel
def _hash_values(
    task: int,
    worker: int,
    rows: Rows,
    keys: Int64[D1],
    room: Float64[D3],
    own: _Own,
    out: Int32[D1],
) -> None:
    expect_rows(rows)
    expect_buffers(room, worker, 1, rows.d)
    expect((len(out) == rows.n) & (len(keys) == round_up(rows.d, WIDTH)))
    expect((len(own.cells) == len(own.distances)) & absent_or_holds(own.cells, rows.n))
    expect(own.centers.shape[1] == rows.d)
    x = at(room[worker], 0)
    for i in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, rows.n)):
        prefetch_onward(rows, i)
        read_row(rows, i, x)
        state = splat(np.int64(0), 8)
        for j in range(0, len(keys), 8):
            word = reinterpret(load(x, j, 8) + 0.0, np.int64)  # -0 + 0 is 0
            state += (word ^ word >> 32 & LOW_32) * load(keys, j, 8)
        out[i] = total(state) >> 32
        if len(own.cells):
            own.distances[i] = distance(x, at(own.centers, own.cells[i] * rows.d), rows.d)


def hash_and_measure(team: Team, rows: Rows, centers: Array, cells: Array) -> tuple[Array, Array]:
    """Each row's fingerprint, and from the same pass, its distance to the centre of its cell.

    A fingerprint is the upper half of the sum of key x value, with a value's bits folded in two.
    """
    out, keys = np.empty(rows.n, np.int32), column_keys(round_up(rows.d, WIDTH))
    own = _Own(centers, cells, np.empty(len(cells)))
    args = rows, keys, row_buffers(team, rows.d), own, out
    team.run(_hash_values, ceil_div(rows.n, _BLOCK), rows.n * (rows.d + 30), *args)
    return out, own.distances


def fingerprints_of(team: Team, rows: Rows) -> Array:
    return hash_and_measure(team, rows, np.empty((0, rows.d)), np.empty(0, np.int32))[0]


def first_copy_of_each(team: Team, rows: Rows, weights: Array = ABSENT) -> Array:
    """For each row, the first with its values and weight. Two hashes find it, and are tested."""
    origin, cells = np.zeros((1, rows.d)), np.zeros(rows.n, np.int32)
    fingerprints, lengths = hash_and_measure(team, rows, origin, cells)
    keys = lengths.view(np.int64) ^ fingerprints.astype(np.int64) << 32
    if len(weights):
        keys ^= weights.view(np.int64) * _MIXERS[0]
    _, firsts, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    firsts = firsts[copy_of].astype(np.int32)
    later = np.flatnonzero(firsts != np.arange(rows.n))
    differ = pair_distances(team, (rows, later), (rows, firsts[later])) > 0
    differ |= weights[later] != weights[firsts[later]] if len(weights) else False
    firsts[later[differ]] = later[differ]
    return firsts
