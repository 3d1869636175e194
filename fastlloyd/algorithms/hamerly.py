"""Hamerly's algorithm ("Making k-means even faster", 2010): two bounds a row.

For a row x with the centre a,

    upper  >=  d(x, a)
    lower  <=  d(x, c)      for every other centre c
    s(a)   <=  d(a, c) / 2  likewise.

While upper < max(lower, s(a)), the label stands. If not, the distance to its own centre tightens
``upper``, and a row that fails again is compared with every centre. Those rows are gathered into
panels for the screen, so their new bounds are the screen's brackets.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, Array, Bool, Float32, ceil_div
from ..data.dense import DenseData
from ..kernels.exact.rows import NATURAL, Rows, distance, prefetch_row, read_row, view_rows
from ..kernels.runtime.compiler import expect, inlined, parallel
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.labelling import decide
from ..kernels.screening.panels import (
    EXACT,
    Arena,
    Panels,
    Work,
    make_arena,
    make_panels,
    open_panel,
    panel_count,
    panel_tasks,
    want_panel,
    workspace,
)
from ..kernels.screening.ranking import list_rivals
from ..kernels.screening.screen import FAR, CenterTable, Screen, inward, to_screen
from ..kernels.screening.search import panel_cycles
from ..kernels.screening.sweep import (
    SCORES,
    forget_upper,
    horizon,
    list_every_center,
    lower_bound,
    row_errors,
    sweep,
    upper_bound,
)
from ..kernels.simd.memory import Lanes, Pointer, at, load, stack, store
from ..kernels.simd.target import LANES, SHORT_SUMS
from ..kernels.simd.vector import minimum, splat
from ..protocols import Distances
from ..search.screening import screen_for, take_tally
from .base import Algorithm, loosen
from .bounds import Bounds, expect_bounds, float_screen, widen

#: A byte code's error comes off every lower bound. Only rows this wide may be coded so: their
#: bounds seldom hold anyway, and bytes save them the most.
_BYTE_COLUMNS = 96
#: Rows whose bounds one task tests.
_BLOCK = 256
#: Rows are tested and then rescanned a slab at a time, so that a file is read once, in order.
#: This is each thread's share of a slab.
_SLAB_BYTES = 8 << 20
#: How many rows ahead to prefetch.
_AHEAD = 4


class Motion(NamedTuple):
    """What the last update means for the rows of each centre."""

    rivals_drift: Float32[D1]  # at least the farthest that any other centre moved
    safe_radius: Float32[D1]  # the paper's s


class Slab(NamedTuple):
    rows: Rows  # all of them
    first: int
    due: Bool[D1]  # for each row from ``first`` on, whether it must be compared with every centre


@inlined
def _may_move(bounds: Bounds[D1], motion: Motion, i: int) -> bool:
    upper = bounds.upper[i]
    return (upper >= bounds.lower[i]) & (upper >= motion.safe_radius[bounds.labels[i]])


@parallel
def _test_bounds(
    task: int,
    worker: int,
    slab: Slab,
    screen: Screen,
    table: CenterTable,
    motion: Motion,
    arena: Arena,
    bounds: Bounds[D1],
) -> None:
    rows, (k, d) = slab.rows, table.exact.shape
    expect(d == rows.d and len(motion.rivals_drift) == len(motion.safe_radius) == k)
    expect(slab.first + len(slab.due) <= rows.n)
    expect_bounds(bounds, rows)
    work, doubtful, count = workspace(arena, worker), stack(_BLOCK, np.int32), 0
    for place in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, len(slab.due))):
        i = slab.first + place
        own = bounds.labels[i]
        bounds.upper[i] = widen(bounds.upper[i], table.drift[own])  # UPDATE-BOUNDS
        bounds.lower[i] = loosen(bounds.lower[i], motion.rivals_drift[own])
        doubtful[count] = i
        count += _may_move(bounds, motion, i)  # the first bound test
    for slot in range(count):
        prefetch_row(rows, doubtful[min(slot + _AHEAD, count - 1)])
        i = doubtful[slot]
        read_row(rows, i, work.row)
        squared = distance(work.row, at(table.exact, bounds.labels[i] * d), d)
        bounds.upper[i] = to_screen(screen, squared)
        slab.due[i - slab.first] = _may_move(bounds, motion, i)  # the second bound test
    work.tally[EXACT] += count


@inlined
def _measure_rivals(panels: Panels, table: CenterTable, work: Work, rivals: int) -> Lanes:
    """For each lane, at most the distance to the nearest of its rivals."""
    rows, lengths = panels.rows, stack(LANES, np.float32)
    for lane in range(LANES):
        read_row(rows, work.members[lane], work.row)
        least = np.inf
        for slot in range(rivals):
            if work.rival_lanes[slot] >> lane & 1:
                center = at(table.exact, work.rivals[slot] * rows.d)
                least = min(least, distance(work.row, center, rows.d))
                work.tally[EXACT] += 1
        lengths[lane] = to_screen(panels.screen, least)
    return inward(load(lengths, 0, LANES))


@inlined
def _second_nearest(panels: Panels, table: CenterTable, panel: Pointer, work: Work) -> Lanes:
    """A lower bound for each lane, from its scores for all centres but the one it has chosen."""
    screen, k = panels.screen, len(table.exact)
    for lane in range(LANES):
        work.scores[work.labels[lane] * LANES + lane] = FAR * FAR
    least = splat(np.float32(FAR * FAR), LANES)
    for c in range(k):
        least = minimum(least, load(work.scores, c * LANES, LANES))
    error, fuzz = row_errors(screen, panel)
    if not (SHORT_SUMS and screen.integer):
        return lower_bound(least, error + table.worst[0], screen.slack)
    # The centres' codes are so coarse here that such a bound would prune less than the paper's.
    upper = upper_bound(least, fuzz, error + table.worst[0], screen.slack)
    rivals = list_rivals(work, k, horizon(upper, error, screen.slack))
    return _measure_rivals(panels, table, work, rivals)


@parallel
def _rescan(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    table: CenterTable,
    arena: Arena,
    bounds: Bounds[D1],
) -> None:
    """POINT-ALL-CTRS, for a panel of rows at a time."""
    rows, screen, (k, d) = panels.rows, panels.screen, table.exact.shape
    expect(d == rows.d and len(panels.order) % LANES == 0)
    expect_bounds(bounds, rows)
    work, lower = workspace(arena, worker), stack(LANES, np.float32)
    count = ceil_div(len(panels.order) or rows.n, LANES)
    list_every_center(work, k)
    for p in range(task * size, min(task * size + size, count)):
        if p + 1 < count:
            want_panel(panels, p + 1, work)
        panel = open_panel(panels, p, work)
        forget_upper(work)
        near = sweep(screen, table, panel, work, 0, k, 0, SCORES)
        decide(panels, table, panel, work, near, work.labels)
        store(lower, 0, _second_nearest(panels, table, panel, work))
        for lane in range(LANES):
            i = work.members[lane]
            bounds.labels[i] = work.labels[lane]
            bounds.upper[i], bounds.lower[i] = work.upper[lane], lower[lane]


def rivals_drift(drift: Array) -> Array:
    """The longest move, but for the centre that made it, which gets the second longest."""
    rivals, farthest = np.full_like(drift, drift.max()), drift.argmax()
    rivals[farthest] = max(drift[:farthest].max(initial=0), drift[farthest + 1 :].max(initial=0))
    return rivals


def _whole_panels(positions: Array) -> Array:
    """Repeat the last row to fill its panel."""
    order = np.empty(panel_count(len(positions)) * LANES, np.int32)
    order[: len(positions)], order[len(positions) :] = positions, positions[-1]
    return order


class Hamerly(Algorithm):
    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        wide = data.d >= _BYTE_COLUMNS
        self.screen = screen_for(data, self.k, centers) if wide else float_screen(data, centers)
        self.arena = make_arena(self.team, self.screen, self.k, keep_scores=True)
        self.bounds = Bounds(self.labels, *np.empty((2, data.rows.n), np.float32))
        self._centers, self._first_time = CodedCenters(self.team, self.screen, self.k), True

    def assign(self, centers: Array) -> Distances:
        table = self._centers.update(centers)
        if self._first_time:
            self._compare_with_all(self.data.rows, NATURAL, table, self.bounds)
            self._first_time = False
            return take_tally(self.arena)
        motion = Motion(rivals_drift(table.drift[: self.k]), self.safe_radii(table))
        between_centers = take_tally(self.arena).total + int(np.count_nonzero(table.drift))
        self._prune(table, motion)
        return take_tally(self.arena) + Distances(center=between_centers)

    def _prune(self, table: CenterTable, motion: Motion) -> None:
        rows = self.data.rows
        size = _BLOCK * self.team.size * max(1, _SLAB_BYTES // (_BLOCK * (rows.row_bytes + 32)))
        for first in range(0, rows.n, size):
            due = np.zeros(min(size, rows.n - first), np.bool_)
            args = Slab(rows, first, due), self.screen, table, motion, self.arena, self.bounds
            self.team.run(_test_bounds, ceil_div(len(due), _BLOCK), len(due) * (rows.d + 20), *args)
            if due.any():
                order = _whole_panels(np.flatnonzero(due)) + np.int32(first)
                self._compare_with_all(rows, order, table, self.bounds)

    def safe_radii(self, table: CenterTable) -> Array:
        """Taken as a row, a centre is nearest to itself, so its ``lower`` is twice its s.

        If a copy of it wins the tie, then the centre itself is among the others, and s <= 0.
        """
        found = Bounds(np.empty(self.k, np.int32), *np.empty((2, self.k), np.float32))
        self._compare_with_all(view_rows(table.exact), NATURAL, table, found)
        return found.lower / 2

    def _compare_with_all(
        self, rows: Rows, order: Array, table: CenterTable, bounds: Bounds[D1]
    ) -> None:
        panels = make_panels(self.team, rows, self.screen, order)
        count, cost = panel_count(len(order) or rows.n), panel_cycles(self.screen, self.k)
        tasks, cycles, size = panel_tasks(self.team, count, cost)
        self.team.run(_rescan, tasks, cycles, size, panels, table, self.arena, bounds)
