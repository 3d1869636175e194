"""Exact sums of each cluster's rows, kept up to date from the rows that move.

A value is cut into pieces at fixed binary positions, and each piece is added to its own limb.
A limb is a float64 that only ever holds a multiple of its quantum below 2**53 quanta, so no
addition rounds: order, threads and shards cannot matter, and a row that leaves takes away
exactly what it brought. Column ``d`` holds the weight, as the sum of a column of ones.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import (
    CACHE_LINE,
    D1,
    D2,
    D3,
    D4,
    Array,
    Bool,
    Float64,
    Int32,
    Int64,
    aligned,
    ceil_div,
    round_up,
)
from ..runtime.compiler import expect, helper, inlined, parallel, serial
from ..runtime.threads import Team
from ..simd.memory import (
    Lanes,
    Pointer,
    append_bits,
    at,
    load,
    lock,
    prefetch,
    stack,
    store,
    unlock,
)
from ..simd.vector import bits, convert, fma, lane_numbers, splat, where
from .measure import Ranges, row_buffers
from .rows import (
    FLOAT32,
    NATURAL,
    Rows,
    absent_or_holds,
    expect_buffers,
    expect_rows,
    prefetch_row,
    read_row,
    row_address,
    touch_row,
    weight_of,
)

#: Sums up to this size are copied for each worker; larger ones are shared, under locks.
PRIVATE_BYTES = 1 << 20
TOO_WIDE = (
    "sample_weight spans too wide a range for exact sums: its smallest values times those of X "
    "would underflow; set the negligible weights to zero"
)
#: With shared sums, each worker has so many tasks, and each cluster's lock a cache line.
_TASKS_EACH, _LOCK_WORDS = 8, CACHE_LINE // 4
_CHUNK, _CHUNK_ROOM = 512, 576
#: The pages of so many scattered rows are looked up side by side.
_PAGES_AHEAD = 8


class Grid(NamedTuple):
    """Where values are cut, for each column. It depends on the whole data set alone."""

    #: (limbs, width): adding one and taking it away rounds to that limb's quantum
    cutters: Float64[D2]
    grain: Float64[D1]  # (width,): every sum is a multiple of this


def make_grid(n: int, columns: Ranges, max_weight: float, weight_grain: float) -> Grid:
    """The grid for ``n`` rows.

    With every |w x| below 2**top and n below 2**h, let the first quantum be 2**(top - b), where
    b = 51 - h, and each later one 2**b times smaller. What reaches a limb is then at most 2**b
    quanta. A row gives two pieces (a product and its rounding error), so a limb stays within
    2**52 quanta. The last quantum is at most the grain, so nothing is left over.
    """
    d = len(columns.low)
    magnitudes, grains = np.ones((2, round_up(d + 1, 8)))
    magnitudes[:d], grains[:d] = columns.magnitudes, columns.grain
    grains[magnitudes == 0] = 1
    top = np.frexp(magnitudes)[1] + np.frexp(max_weight)[1]
    bottom = np.frexp(grains)[1] + np.frexp(weight_grain)[1] - 2
    if bottom.min() < -1074:
        raise ValueError(TOO_WIDE)
    limb_bits = 51 - n.bit_length()
    limbs = max(1, ceil_div(int((top - bottom).max()), limb_bits))
    quanta = np.maximum(top - limb_bits * np.arange(1, limbs + 1)[:, None], -1074)
    return Grid(np.ldexp(1.5, quanta + 52), np.ldexp(1.0, bottom))


@inlined
def _add_whole(limbs: Pointer, cutters: Array, x: Pointer, d: int, sign: float, later: int) -> int:
    """The usual case of :func:`add_row`: no weight, and one or two limbs. Returns its columns.

    It also fetches the row at ``later``, a line at a time: all at once would stall the core.
    """
    width, whole = cutters.shape[1], d - d % 16
    for j in range(0, whole, 16):
        prefetch(later + 4 * j)
        rest = load(x, j, 16) * sign
        if len(cutters) == 2:
            cutter = load(cutters, j, 16)
            piece = (rest + cutter) - cutter
            store(limbs, width + j, load(limbs, width + j, 16) + (rest - piece))
            rest = piece
        store(limbs, j, load(limbs, j, 16) + rest)
    return whole


@helper
def add_row(limbs: Pointer, cutters: Array, x: Pointer, d: int, weight: float, later: int) -> None:
    """Add ``weight * x`` to one cluster. Rounding is symmetric, so ``-weight`` undoes it.

    ``later`` is the address of a row that will be wanted soon, or any other.
    """
    count, width = cutters.shape
    usual = abs(weight) == 1.0 and count <= 2
    for j in range(_add_whole(limbs, cutters, x, d, weight, later) if usual else 0, width, 8):
        value = load(x, j, 8)
        if j + 8 > d:
            column = convert(lane_numbers(8) + j, np.int64)
            value = where(column < d, value, where(column == d, splat(1.0, 8), 0.0))
        rest = value * weight
        if abs(weight) == 1.0:
            for limb in range(count - 1):
                cutter = load(cutters, limb * width + j, 8)
                piece = (rest + cutter) - cutter
                store(limbs, limb * width + j, load(limbs, limb * width + j, 8) + piece)
                rest -= piece
        else:
            lost = fma(value, weight, 0.0 - rest)
            for limb in range(count - 1):
                cutter = load(cutters, limb * width + j, 8)
                piece, lost_piece = (rest + cutter) - cutter, (lost + cutter) - cutter
                store(
                    limbs, limb * width + j, load(limbs, limb * width + j, 8) + (piece + lost_piece)
                )
                rest -= piece
                lost -= lost_piece
            rest += lost
        if count < 3 or bits(rest != 0):  # a third limb is rarely reached
            last = (count - 1) * width + j
            store(limbs, last, load(limbs, last, 8) + rest)


@inlined
def add_value(limbs: Pointer, cutters: Array, column: int, value: float, weight: float) -> None:
    """:func:`add_row` for one column."""
    rest = value * weight
    lost = fma(value, weight, -rest)
    for limb in range(len(cutters)):
        cutter = cutters[limb, column]
        piece, lost_piece = (rest + cutter) - cutter, (lost + cutter) - cutter
        limbs[limb * cutters.shape[1] + column] += piece + lost_piece
        rest -= piece
        lost -= lost_piece


class _Ledger(NamedTuple):
    """The arrays of :class:`Sums`."""

    limbs: Float64[D4]  # (copies, k, limbs, width)
    touched: Bool[D2]
    cutters: Float64[D2]
    locks: Int32[D2]  # with no rows if each task has its own copy


class _Labels(NamedTuple):
    """For each place in ``order``."""

    order: Int32[D1]  # the row, or empty for the natural order
    new: Int32[D1]
    counted: Int32[D1]  # the cluster whose sum holds the row, or -1


@inlined
def _row_at(order: Array, place: int) -> int:
    return at(order, place)[0] if len(order) else place


@inlined
def _list_movers(labels: _Labels, start: int, stop: int, listed: Pointer) -> tuple[int, int]:
    """List a chunk of places whose row joins or leaves. Return how many, and where to go on."""
    count = 0
    while count < _CHUNK and start < stop:
        chosen = 0
        for first in range(start, min(start + 64, stop), 16):
            # Both arrays have a spare line after their end.
            moved = load(labels.new, first, 16) != load(labels.counted, first, 16)
            if len(labels.order):
                prefetch(at(labels.order, first))
            chosen |= (bits(moved) & (1 << min(stop - first, 16)) - 1) << first - start
        count, start = append_bits(listed, count, start, chosen), start + 64
    return count, start


@inlined
def _open_account(ledger: _Ledger, copy: int, c: int) -> Pointer:
    """The limbs of a cluster that is about to change."""
    if not ledger.touched[copy, c]:  # a store would take the line from the other cores
        ledger.touched[copy, c] = True
    if len(ledger.locks):
        lock(at(ledger.locks, c * _LOCK_WORDS))
    return at(ledger.limbs, (copy * ledger.limbs.shape[1] + c) * ledger.cutters.size)


@inlined
def _close_account(ledger: _Ledger, c: int) -> None:
    if len(ledger.locks):
        unlock(at(ledger.locks, c * _LOCK_WORDS))


@inlined
def _cut_in_two(cutters: Array, x: Pointer, d: int, weight: float, j: int) -> tuple[Lanes, Lanes]:
    """Eight columns' pieces for a grid of at most two limbs. ``x`` is padded with zeros."""
    value = where(lane_numbers(8) == d - j, 1.0, load(x, j, 8))
    cutter, rest = load(cutters, j, 8), value * weight
    lost = fma(value, weight, 0.0 - rest)
    piece, lost_piece = (rest + cutter) - cutter, (lost + cutter) - cutter
    return piece + lost_piece, (rest - piece) + (lost - lost_piece)


@inlined
def _book_narrow(
    ledger: _Ledger, copy: int, clusters: tuple[int, int], x: Pointer, d: int, weight: float
) -> None:
    """:func:`add_row` for the cluster joined and the one left. Its loops would cost the most."""
    (count, width), sign = ledger.cutters.shape, 1.0
    high, low = _cut_in_two(ledger.cutters, x, d, weight, 0)
    later_high, later_low = _cut_in_two(ledger.cutters, x, d, weight, width - 8)
    for c in clusters:
        if c >= 0:
            limbs = _open_account(ledger, copy, c)
            store(limbs, 0, load(limbs, 0, 8) + high * sign)
            if width > 8:
                store(limbs, 8, load(limbs, 8, 8) + later_high * sign)
            if count > 1:
                store(limbs, width, load(limbs, width, 8) + low * sign)
            if count > 1 and width > 8:
                store(limbs, width + 8, load(limbs, width + 8, 8) + later_low * sign)
            _close_account(ledger, c)
        sign = -sign


@inlined
def _expect_fitting(rows: Rows, labels: _Labels, ledger: _Ledger, tasks: int) -> None:
    (copies, k), n = ledger.limbs.shape[:2], len(labels.counted)
    expect_rows(rows)
    expect((len(labels.new) >= n) & absent_or_holds(labels.order, n))
    expect((n == rows.n) | (len(labels.order) > 0))
    expect(ledger.limbs.shape[2:] == ledger.cutters.shape)
    expect(copies == tasks or (copies == 1 and ledger.locks.shape == (k, _LOCK_WORDS)))
    expect(ledger.cutters.shape[1] == round_up(rows.d + 1, 8))
    expect((len(ledger.touched) == copies) & (ledger.touched.shape[1] >= k))


@parallel
def _follow(
    task: int,
    worker: int,
    window: tuple[int, int, int],
    rows: Rows,
    labels: _Labels,
    ledger: _Ledger,
    buffers: Float64[D3],
    counts_rows: bool,
    moved: Int64[D2],
) -> None:
    """A task takes a share of the places from ``first`` to ``stop``."""
    first, stop, tasks = window
    _expect_fitting(rows, labels, ledger, tasks)
    expect_buffers(buffers, worker, 1, rows.d + 1)
    expect((stop <= len(labels.counted)) & (worker < len(moved)))
    size = ceil_div(stop - first, tasks)
    start, copy = first + task * size, 0 if len(ledger.locks) else task
    stop, arrivals = min(start + size, stop), 0
    x, listed = at(buffers[worker], 0), stack(_CHUNK_ROOM, np.int32)
    lead = 2 + 16 * CACHE_LINE // (rows.row_bytes + CACHE_LINE)  # rows to prefetch ahead
    spread_out = rows.d >= 64 and rows.kind == FLOAT32 and len(ledger.cutters) <= 2
    spread_out &= not len(rows.weights)  # then add_row does the prefetching
    narrow = rows.d < 16 and len(ledger.cutters) <= 2
    while start < stop:
        count, start = _list_movers(labels, start, stop, listed)
        for slot in range(-lead, count if count else -lead):
            coming = _row_at(labels.order, listed[min(slot + lead, count - 1)])
            if slot % _PAGES_AHEAD == 0 and rows.row_bytes >= CACHE_LINE:
                for soon in range(slot + _PAGES_AHEAD, min(slot + 2 * _PAGES_AHEAD, count)):
                    touch_row(rows, _row_at(labels.order, listed[soon]))
            if slot < 0 or not spread_out:
                prefetch_row(rows, coming)
            if slot < 0:
                continue
            place = listed[slot]
            i = _row_at(labels.order, place)
            read_row(rows, i, x)
            weight = weight_of(rows, i)
            joined, left = at(labels.new, place)[0], at(labels.counted, place)[0]
            if narrow:
                _book_narrow(ledger, copy, (joined, left), x, rows.d, weight)
            else:
                later = row_address(rows, coming)
                for c, signed in ((joined, weight), (left, -weight)):
                    if c >= 0:
                        limbs = _open_account(ledger, copy, c)
                        add_row(limbs, ledger.cutters, x, rows.d, signed, later)
                        _close_account(ledger, c)
            if joined >= 0:
                arrivals += int(weight) if counts_rows else 1
            at(labels.counted, place)[0] = joined
    moved[worker, 0] += arrivals


@serial
def add_listed(
    limbs: Float64[D3],
    cutters: Float64[D2],
    clusters: Int64[D1],
    X: Float64[D2],
    weights: Float64[D1],
) -> None:
    """Add float64 rows, each followed by 8 spare columns, to the given clusters."""
    d = X.shape[1] - 8
    expect((len(X) == len(clusters)) & (len(weights) == len(clusters)))
    expect((limbs.shape[1:] == cutters.shape) & (cutters.shape[1] == round_up(d + 1, 8)))
    for i in range(len(clusters)):
        expect(0 <= clusters[i] < len(limbs))
        add_row(at(limbs[clusters[i]], 0), cutters, at(X[i], 0), d, weights[i], 0)


class Sums:
    """The sums of ``k`` clusters. ``limbs`` holds one or more copies, whose total counts."""

    def __init__(self, team: Team, grid: Grid, k: int, d: int) -> None:
        self.team, self.grid, self.d = team, grid, d
        copies = team.size if k * grid.cutters.nbytes <= PRIVATE_BYTES else 1
        self.limbs = aligned((copies, k, *grid.cutters.shape), np.float64, zero=True)
        #: Which clusters have changed since their means were last taken.
        self.touched = np.zeros((copies, round_up(k, 64)), np.bool_)
        shared = copies < team.size
        locks = aligned((k if shared else 0, _LOCK_WORDS), np.int32, zero=True)
        self._ledger = _Ledger(self.limbs, self.touched, grid.cutters, locks)
        self._tasks = team.size * (_TASKS_EACH if shared else 1)
        self._counted: dict[int, Array] = {}  # for each part
        self._buffers = row_buffers(team, d)

    def follow(
        self,
        rows: Rows,
        labels: Array,
        order: Array = NATURAL,
        counts_rows: bool = False,
        part: int = 0,
    ) -> int:
        """Move the rows whose label changed, and return how many did.

        ``labels`` come from :func:`aligned` and follow ``order``, the same in every call for one
        ``part`` of the data. With ``counts_rows`` a row stands for as many rows as its weight says.
        """
        if part not in self._counted:
            self._counted[part] = aligned((rows.n,), np.int32)
            self._counted[part][:] = -1
        return self._apply(rows, _Labels(order, labels, self._counted[part]), counts_rows)

    def move(self, rows: Rows, order: Array, before: Array, after: Array) -> None:
        """Move the rows ``order`` from cluster to cluster, where -1 is none. Uses up ``before``."""
        self._apply(rows, _Labels(order, after, before), False)
        for copy in self.limbs[1:]:  # in another order, a row may meet another copy
            self.limbs[0] += copy
            copy[:] = 0

    def _apply(self, rows: Rows, labels: _Labels, counts_rows: bool) -> int:
        moved, tasks, places = (
            np.zeros((self.team.size, 8), np.int64),
            self._tasks,
            len(labels.counted),
        )
        args = rows, labels, self._ledger, self._buffers, counts_rows, moved
        # A place always meets the same copy, so each copy is the sum of a set of rows.
        window = max(tasks * (1 << 27) // self.grid.cutters.size, 1)
        for first in range(0, places, window):
            stop = min(first + window, places)
            cycles = (stop - first) * (2 + rows.d / 8)
            self.team.run(_follow, tasks, cycles, (first, stop, tasks), *args)
        return sum(moved[:, 0].tolist())

    def add(self, clusters: Array, X: Array, weights: Array) -> None:
        """Add a few rows by value; negative weights take them away again."""
        padded = np.zeros((len(X), self.d + 8))
        padded[:, : self.d] = X
        add_listed(self.limbs[0], self.grid.cutters, clusters.astype(np.int64), padded, weights)
        self.touched[0, clusters] = True

    def include(self, clusters: Array, limbs: Array) -> None:
        """Add limbs on the same grid that were summed elsewhere, for distinct ``clusters``."""
        self.limbs[0, clusters] += limbs
        self.touched[0, clusters] = True
