"""From exact sums to new centres."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, D3, D4, Array, Bool, Float64, Int32, Int64, aligned, ceil_div
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, at, copy_bytes, load, load_first, pointer, store
from ..simd.vector import convert, maximum, minimum, splat
from .csr import NO_CSR, Csr
from .grouping import group_by
from .measure import row_buffers
from .rounding import divide, join_limbs, round_quotient
from .rows import (
    ABSENT,
    Rows,
    absent_or_holds,
    distance,
    expect_buffers,
    expect_rows,
    prefetch_row,
    read_row,
    weight_of,
)
from .sums import Grid, Sums, add_row, add_value

_LARGEST_SINGLE = float(np.finfo(np.float32).max)


class Taken(NamedTuple):
    """Means that wait to be placed."""

    means: Float64[D2]  # (k, d, and zeros up to the grid's width)
    weights: Float64[D1]
    fresh: Bool[D1]
    unsure: Bool[D1]  # whether a mean holds a NaN for :func:`round_quotient` to settle
    single: bool
    d: int


class _Members(NamedTuple):
    """Cluster ``c`` holds the rows ``order[starts[c]:starts[c + 1]]``."""

    order: Int32[D1]
    starts: Int64[D1]
    rows: Rows
    sparse: Csr  # if it has any rows, then ``rows`` only gives their weights


class _Scratch(NamedTuple):
    """For each worker."""

    limbs: Float64[D3]  # one cluster's
    buffers: Float64[D3]  # three rows


@inlined
def _expect_taken(taken: Taken, grid: Grid, buffers: Array, worker: int) -> None:
    k, width = taken.means.shape
    expect((len(taken.weights) == k) & (len(taken.fresh) == k) & (len(taken.unsure) == k))
    expect((grid.cutters.shape[1] == width) & (len(grid.grain) == width) & (taken.d < width))
    expect_buffers(buffers, worker, 3, width)


@inlined
def _take(
    taken: Taken, c: int, limbs: Pointer, grid: Grid, copies: int, gap: int, joined: Pointer
) -> None:
    count, width = grid.cutters.shape
    join_limbs(limbs, count, width, copies, gap, joined)
    taken.weights[c] = joined[taken.d]
    taken.fresh[c] = taken.weights[c] > 0
    if taken.fresh[c]:
        mean = at(taken.means, c * width)
        taken.unsure[c] = divide(joined, width, taken.d, at(grid.grain, 0), taken.single, mean)


@parallel
def _take_sums(
    task: int,
    worker: int,
    size: int,
    limbs: Float64[D4],
    touched: Bool[D2],
    grid: Grid,
    buffers: Float64[D3],
    taken: Taken,
) -> None:
    copies, k, each = len(limbs), limbs.shape[1], grid.cutters.size
    _expect_taken(taken, grid, buffers, worker)
    expect((k == len(taken.means)) & (limbs.shape[2:] == grid.cutters.shape))
    expect((len(touched) == copies) & (touched.shape[1] >= k))
    for c in range(task * size, min(task * size + size, k)):
        changed = False
        for copy in range(copies):
            changed |= touched[copy, c]
            touched[copy, c] = False
        if changed:
            _take(taken, c, at(limbs, c * each), grid, copies, k * each, at(buffers[worker], 0))


@inlined
def _add_members(
    limbs: Pointer, cutters: Array, members: _Members, c: int, d: int, x: Pointer
) -> None:
    order, starts, rows, sparse = members
    for place in range(starts[c], starts[c + 1]):
        i = order[place]
        weight = weight_of(rows, i)
        if len(sparse.squares):
            for entry in range(sparse.starts[i], sparse.starts[i + 1]):
                add_value(limbs, cutters, sparse.columns[entry], sparse.values[entry], weight)
            add_value(limbs, cutters, d, 1.0, weight)
        else:
            prefetch_row(rows, order[min(place + 2, len(order) - 1)])
            read_row(rows, i, x)
            add_row(limbs, cutters, x, d, weight, 0)


@parallel
def _take_groups(
    task: int,
    worker: int,
    size: int,
    clusters: Int64[D1],
    members: _Members,
    grid: Grid,
    scratch: _Scratch,
    taken: Taken,
) -> None:
    rows, sparse_rows = members.rows, len(members.sparse.squares)
    _expect_taken(taken, grid, scratch.buffers, worker)
    expect_rows(rows)
    expect((len(members.order) <= rows.n) & (len(members.starts) > len(taken.means)))
    expect(sparse_rows == rows.n if sparse_rows else rows.d == taken.d)
    expect((worker < len(scratch.limbs)) & (scratch.limbs.shape[1:] == grid.cutters.shape))
    limbs, x = at(scratch.limbs[worker], 0), at(scratch.buffers[worker], 0)
    for c in clusters[task * size : task * size + size]:
        expect(0 <= c < len(taken.means))
        for place in range(0, grid.cutters.size, 8):
            store(limbs, place, splat(0.0, 8))
        _add_members(limbs, grid.cutters, members, c, taken.d, x)
        _take(taken, c, limbs, grid, 1, 0, x)


class _Move(NamedTuple):
    """How a centre follows its mean."""

    counts: Float64[D1]  # the weight that each centre stands for already, or absent
    zeros: Float64[D1]  # a row of them if centres have unit length, or absent
    single: bool
    overshoot: float


@inlined
def _rounded(value: Lanes, single: bool) -> Lanes:
    return convert(convert(value, np.float32), np.float64) if single else value


@parallel
def _place(
    task: int,
    worker: int,
    size: int,
    taken: Taken,
    move: _Move,
    centers: Float64[D2],
    shifts: Float64[D1],
) -> None:
    (k, d), (counts, zeros, single, overshoot) = centers.shape, move
    largest = _LARGEST_SINGLE if single else math.inf
    expect((k == len(taken.means)) & (d == taken.d) & (len(shifts) == k))
    expect(absent_or_holds(counts, k) & absent_or_holds(zeros, d))
    for c in range(task * size, min(task * size + size, k)):
        if not taken.fresh[c]:
            continue
        taken.fresh[c] = False
        mean, center, scale = at(taken.means[c], 0), at(centers, c * d), 1.0
        if len(counts):
            rate = taken.weights[c] / (counts[c] + taken.weights[c])
            for j in range(0, d if counts[c] else 0, 8):
                old = load_first(center, j, d - j, 8)
                store(mean, j, old + (load(mean, j, 8) - old) * rate)
            counts[c] += taken.weights[c]
        if len(zeros):
            square = distance(mean, at(zeros, 0), d)
            if square < 1e-200:  # too short to have a direction
                continue
            scale = 1.0 / math.sqrt(square)
        for j in range(0, d, 8):
            value = _rounded(load(mean, j, 8) * scale, single)
            if overshoot:
                value += (value - load_first(center, j, d - j, 8)) * overshoot
                value = _rounded(minimum(maximum(value, -largest), largest), single)
            store(mean, j, value)
        shifts[c] = distance(mean, center, d)
        copy_bytes(pointer(center, np.uint8), pointer(mean, np.uint8), 8 * d)


class Means:
    """Takes the means of some clusters, and then moves their centres there."""

    def __init__(
        self, team: Team, grid: Grid, k: int, d: int, single: bool, spherical: bool
    ) -> None:
        self.team, self.grid, self._single = team, grid, single
        #: Each cluster's weight when its mean was last taken.
        self.weights = np.zeros(k)
        means = aligned((k, len(grid.grain)), np.float64)
        fresh, unsure = np.zeros((2, k), np.bool_)
        self._taken = Taken(means, self.weights, fresh, unsure, single and not spherical, d)
        self._zeros = np.zeros(d if spherical else 0)
        self._buffers = row_buffers(team, d, 3)
        self._size = max(1, 4096 // (d + 16))

    def _settle(self, c: int, limbs: Array) -> None:
        means, _, _, unsure, single, d = self._taken
        unsure[c] = False
        for j in np.flatnonzero(np.isnan(means[c, :d])):
            means[c, j] = round_quotient(limbs[:, j], limbs[:, d], single)

    def take(self, sums: Sums) -> None:
        """Take the means of the clusters whose sums changed."""
        args = self._size, sums.limbs, sums.touched, self.grid, self._buffers, self._taken
        k = len(self.weights)
        self.team.run(_take_sums, ceil_div(k, self._size), k * (4 * sums.d + 100), *args)
        for c in self._taken.unsure.nonzero()[0].tolist():
            self._settle(c, sums.limbs[:, c].sum(axis=0))

    def take_afresh(self, clusters: Array, labels: Array, rows: Rows, sparse: Csr = NO_CSR) -> None:
        """Sum some clusters from nothing. With ``sparse``, ``rows`` only gives the weights."""
        members = _Members(*group_by(self.team, labels, len(self.weights)), rows, sparse)
        limbs = aligned((self.team.size, *self.grid.cutters.shape), np.float64)
        args = members, self.grid, _Scratch(limbs, self._buffers), self._taken
        cycles = len(clusters) * (4 * self._taken.d + 100) + len(labels) * (rows.d + 100)
        self.team.run(
            _take_groups, ceil_div(len(clusters), self._size), cycles, self._size, clusters, *args
        )
        for c in self._taken.unsure.nonzero()[0].tolist():
            self.team.run(_take_groups, 1, 0, 1, np.array([c]), *args)
            self._settle(c, limbs[0])

    def place(self, centers: Array, counts: Array = ABSENT, overshoot: float = 0.0) -> Array:
        """Move the centres to the means just taken, and return their squared shifts.

        With ``counts``, a centre already stands for that much weight, and moves only part way.
        With ``overshoot``, it goes on past the mean by that share of the way it came.
        """
        k, d = centers.shape
        shifts = np.zeros(k)
        args = (
            self._size,
            self._taken,
            _Move(counts, self._zeros, self._single, overshoot),
            centers,
            shifts,
        )
        self.team.run(_place, ceil_div(k, self._size), k * (d + 20), *args)
        return shifts
