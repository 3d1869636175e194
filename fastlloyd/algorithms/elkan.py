"""Elkan's algorithm ("Using the triangle inequality to accelerate k-means", 2003).

For a row x with the centre a, and any centre c,

    upper        >=  d(x, a)
    lower(c)     <=  d(x, c)
    halves(a, c) <=  d(a, c) / 2.

If upper < lower(c) or upper < halves(a, c) (the paper's lemma 1), then c is farther than a. The
first pass is like any other, from a = 0 and bounds that say nothing, so lemma 1 prunes it too.

Steps are numbered as in the paper. Two are done in another way, which prunes the same:

- Step 5 would take each centre's move from n lower bounds. Instead, a bound is stored with the
  length of its centre's path so far, its *travel*, added. Then lower(c) = stored(c) - travel(c).
- A distance is the float32 screen's bracket. Only where two brackets overlap does the contract's
  distance decide.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, Array, Float32, aligned, ceil_div, round_up
from ..data.dense import DenseData
from ..kernels.exact.rows import WIDTH, Rows, distance, prefetch_row, read_row, view_rows
from ..kernels.runtime.compiler import expect, helper, inlined, parallel
from ..kernels.screening.coding import CodedCenters, encode_center
from ..kernels.screening.panels import (
    EXACT,
    SCREENED,
    Arena,
    Panels,
    Work,
    make_arena,
    make_panels,
    open_panel,
    panel_count,
    workspace,
)
from ..kernels.screening.screen import FAR, CenterTable, Screen
from ..kernels.screening.search import panel_cycles
from ..kernels.screening.sweep import list_every_center, lower_bound, row_errors, score, upper_bound
from ..kernels.simd.memory import Lanes, Pointer, append_chosen, at, load, prefetch, stack, store
from ..kernels.simd.target import LANES
from ..kernels.simd.tile import ERROR
from ..kernels.simd.vector import bits, lane_numbers, least, splat, total
from ..protocols import Distances
from ..search.screening import take_tally
from .base import INWARD, Algorithm
from .bounds import Bounds, expect_bounds, float_screen, widen

#: The most rows in a task, and the most cycles if that makes them fewer.
_BLOCK, _BLOCK_CYCLES = 512, 4_000_000
#: So many of the next row's bounds are prefetched. The hardware then follows by itself.
_AHEAD = 256


class Geometry(NamedTuple):
    """The centres in screen space. Whatever runs across centres is padded to whole vectors."""

    screen: Screen
    table: CenterTable
    points: Float32[D2]  # the values of their codes, padded with zeros
    halves: Float32[D2]  # infinite for a centre and itself, and in the padding
    safe_radius: Float32[D1]  # the paper's s: the least of each centre's halves
    #: between any two passes, it grows by at least the sum of the centre's moves
    travel: Float32[D1]


class Bracket(NamedTuple):
    """A distance lies between these two float32 values."""

    low: float
    high: float


def extend_travel(travel: Array, drift: Array) -> None:
    """Add a move. Rounding to nearest could lose it, so go on to the next float32."""
    travel += drift
    np.nextafter(travel, np.float32(np.inf), out=travel, where=drift > 0)


@inlined
def with_travel(lower: float, travel: float) -> np.float32:
    """A lower bound as it is stored. Taking 4 u covers both roundings.

    Testing ``stored > upper + travel`` needs no margin: a float32 that is above a rounded sum is
    above the sum.
    """
    return np.float32(lower + travel) * np.float32(INWARD)


@parallel
def _halve_distances(
    p: int, worker: int, centers: Panels, table: CenterTable, arena: Arena, halves: Float32[D2]
) -> None:
    """Step 1, for a panel of centres against those up to its last. The table is symmetric."""
    screen, k = centers.screen, len(table.exact)
    expect(centers.rows.n == k and halves.shape == (k, round_up(k, LANES)))
    work, first, stop = workspace(arena, worker), p * LANES, min(p * LANES + LANES, k)
    list_every_center(work, stop)
    panel = open_panel(centers, p, work)
    score(screen, table, panel, work.listed, stop, work.scores, work.errors, work)
    error = row_errors(screen, panel)[0]
    for c in range(stop):
        half = lower_bound(load(work.scores, c * LANES, LANES), error, screen.slack) * 0.5
        store(halves[c], first, half)
        store(work.scores, c * LANES, half)
    for lane in range(stop - first):
        mirrored = at(halves[first + lane], 0)
        for c in range(first):
            mirrored[c] = work.scores[c * LANES + lane]


@inlined
def _contenders(geometry: Geometry, lower: Pointer, own: int, upper: float, first: int) -> Lanes:
    """Which of the centres from ``first`` on meet step 3's conditions (i) to (iii)."""
    halves = load(geometry.halves, own * geometry.halves.shape[1] + first, WIDTH)
    travel = load(geometry.travel, first, WIDTH)
    return (halves <= upper) & (load(lower, first, WIDTH) <= travel + upper)


@inlined
def _measure(geometry: Geometry, code: Pointer, lower: Pointer, c: int) -> Bracket:
    """Bracket the distance from a coded row to the centre ``c``, and renew that lower bound."""
    screen, width = geometry.screen, geometry.points.shape[1]
    x, center = at(code, screen.header), at(geometry.points, c * width)
    squares = splat(np.float32(0), WIDTH)
    for j in range(0, width, WIDTH):
        difference = load(x, j, WIDTH) - load(center, j, WIDTH)
        squares += difference * difference
    squared, error = splat(total(squares), 1), splat(code[ERROR], 1)  # a panel of one lane
    low = least(lower_bound(squared, error, screen.slack))
    lower[c] = with_travel(low, at(geometry.travel, c)[0])
    return Bracket(low, least(upper_bound(squared, np.float32(0), error, screen.slack)))


@helper
def _wins_near_call(rows: Rows, table: CenterTable, work: Work, i: int, c: int, own: int) -> bool:
    """Whether ``c`` beats ``own`` by the definition, with a tie to the lower index."""
    read_row(rows, i, work.row)
    theirs = distance(work.row, at(table.exact, c * rows.d), rows.d)
    ours = distance(work.row, at(table.exact, own * rows.d), rows.d)
    work.tally[EXACT] += 2
    return theirs < ours or (theirs == ours and c < own)


@inlined
def _relabel(
    rows: Rows, geometry: Geometry, bounds: Bounds[D2], work: Work, code: Pointer, i: int
) -> None:
    """Step 3, for one row. Centres before ``start`` are dealt with."""
    k, width = geometry.halves.shape
    own, lower, start = int(bounds.labels[i]), at(bounds.lower, i * width), 0
    while not bits(_contenders(geometry, lower, own, bounds.upper[i], start)):
        start += WIDTH
        if start >= k:
            return

    read_row(rows, i, work.row)  # step 3a: the upper bound is out of date
    encode_center(geometry.screen, work.row, code)
    best, measured = _measure(geometry, code, lower, own), 1

    while start < k:  # step 3b, begun again from each centre that proves nearer
        count = 0
        for first in range(start - start % WIDTH, k, WIDTH):
            chosen = _contenders(geometry, lower, own, best.high, first)
            chosen &= lane_numbers(WIDTH) >= start - first
            count = append_chosen(work.listed, count, first, bits(chosen))
        start = k
        for slot in range(count):
            c = int(work.listed[slot])
            rival = _measure(geometry, code, lower, c)
            measured += 1
            if rival.low <= best.high and (
                rival.high < best.low or _wins_near_call(rows, geometry.table, work, i, c, own)
            ):
                own, best, start = c, rival, c + 1
                break
    bounds.labels[i], bounds.upper[i] = own, best.high
    work.tally[SCREENED] += measured


@parallel
def _assign(
    task: int,
    worker: int,
    size: int,
    rows: Rows,
    geometry: Geometry,
    arena: Arena,
    codes: Float32[D2],
    first_time: bool,
    bounds: Bounds[D2],
) -> None:
    (k, width), padded = geometry.halves.shape, round_up(rows.d, WIDTH)
    expect(geometry.table.exact.shape == (k, rows.d) and geometry.points.shape == (k, padded))
    expect(len(geometry.travel) == bounds.lower.shape[1] == width)
    expect_bounds(bounds, rows)
    expect(size <= _BLOCK and len(geometry.safe_radius) == k and codes.shape[1] == WIDTH + padded)
    work, due, count = workspace(arena, worker), stack(_BLOCK, np.int32), 0
    code = at(codes[worker], WIDTH - geometry.screen.header)  # its values start a cache line
    for i in range(task * size, min(task * size + size, rows.n)):
        own = bounds.labels[i]
        bounds.upper[i] = widen(bounds.upper[i], geometry.table.drift[own])  # step 6
        due[count] = i
        count += bounds.upper[i] >= geometry.safe_radius[own]  # step 2
    for slot in range(count):
        i, following = due[slot], due[min(slot + 1, count - 1)]
        prefetch_row(rows, following)
        for c in range(0, min(k, _AHEAD), WIDTH):
            prefetch(at(bounds.lower, following * width + c))
        if first_time:
            for c in range(0, width, WIDTH):
                store(bounds.lower, i * width + c, splat(np.float32(0), WIDTH))
        _relabel(rows, geometry, bounds, work, code, i)


class Elkan(Algorithm):
    @staticmethod
    def extra_bytes(n: int, k: int) -> int:
        """The lower bounds, and the table of halves."""
        return 4 * (n + k) * round_up(k, LANES)

    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        team, k, n = self.team, self.k, data.rows.n
        self.screen = float_screen(data, centers)
        self._centers = CodedCenters(team, self.screen, k)
        self._arena = make_arena(team, self.screen, k, keep_scores=True)
        width, padded = round_up(k, LANES), round_up(data.d, WIDTH)
        self._codes = aligned((team.size, WIDTH + padded), np.float32, zero=True)
        self.geometry = Geometry(
            self.screen,
            self._centers.table,
            points=aligned((k, padded), np.float32, zero=True),
            halves=aligned((k, width), np.float32),
            safe_radius=np.empty(k, np.float32),
            travel=aligned((width,), np.float32, zero=True),
        )
        self.labels[:] = 0
        upper = np.full(n, FAR, np.float32)
        self.bounds = Bounds(self.labels, upper, aligned((n, width), np.float32))
        self._first_time = True

    def assign(self, centers: Array) -> Distances:
        between_centers, rows = self._follow(centers), self.data.rows
        cycles_each = self.k * (rows.d / 8 + 4)
        size = max(1, min(_BLOCK, int(_BLOCK_CYCLES / cycles_each)))
        args = size, rows, self.geometry, self._arena, self._codes, self._first_time, self.bounds
        self.team.run(_assign, ceil_div(rows.n, size), rows.n * cycles_each, *args)
        self._first_time = False
        return take_tally(self._arena) + Distances(center=between_centers)

    def _follow(self, centers: Array) -> int:
        """Steps 5 and 1. Returns the number of distances between centres that they took."""
        geometry, k, table = self.geometry, self.k, self._centers.update(centers)
        geometry.points[:, : self.data.d] = table.codes[:, self.screen.header :]
        extend_travel(geometry.travel[:k], table.drift[:k])
        panels, count = make_panels(self.team, view_rows(table.exact), self.screen), panel_count(k)
        args = panels, table, self._arena, geometry.halves
        self.team.run(_halve_distances, count, count * panel_cycles(self.screen, k), *args)
        geometry.halves[:, k:] = np.inf
        np.fill_diagonal(geometry.halves, np.inf)
        geometry.halves.min(axis=1, out=geometry.safe_radius)
        return take_tally(self._arena).total + int(np.count_nonzero(table.drift))
