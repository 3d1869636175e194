"""Cohorts: one bound for each centre and each cohort of neighbouring rows.

Yinyang shares a bound among centres; this shares one among rows, which lie far closer together
than centres do, and lets every centre keep its own drift. A cohort is one panel, or several
where memory is short. For every row i of the cohort,

    upper[i] >= distance(i, its own centre)
    gaps[c]  <= distance(i, c) - upper[i].

So a centre with a positive gap is nearest to no row. In an iteration a gap loses the centre's
drift, and the most that any ``upper`` grew. That growth is measured rather than bounded: the
centres with no gap, the rows' own among them, are scored first.
"""

import numpy as np

from ..arrays import Array, aligned, ceil_div, round_up
from ..kernels.runtime.compiler import inlined, parallel
from ..kernels.screening.ahead import want
from ..kernels.screening.panels import (
    Arena,
    Panels,
    Work,
    open_panel,
    panel_tasks,
    want_panel,
    workspace,
)
from ..kernels.screening.screen import OUTWARD, Screen, Table
from ..kernels.screening.search import panel_cycles
from ..kernels.screening.sweep import FAR, forget_upper, resolve, shortlist, sweep
from ..kernels.simd.memory import (
    Lanes,
    Pointer,
    address_of,
    append_chosen,
    at,
    load,
    pointer,
    store,
)
from ..kernels.simd.target import LANES
from ..kernels.simd.vector import (
    bits,
    convert,
    greatest,
    lane_numbers,
    minimum,
    reinterpret,
    splat,
    where,
)
from .base import loosen
from .sorted import SortedAlgorithm


@inlined
def _load_gaps(gaps: Pointer, c: int) -> Lanes:
    return reinterpret(convert(load(gaps, c, 16), np.int32) << 16, np.float32)


@inlined
def _store_gaps(gaps: Pointer, c: int, values: Lanes) -> None:
    """Keep the upper 16 bits. That rounds a positive gap down, and leaves the others below it."""
    store(gaps, c, convert(reinterpret(values, np.int32) >> 16, np.int16))


@inlined
def _start(gaps: Pointer, k: int, labels: Pointer, upper: Pointer, rows: int) -> None:
    """Bounds that score the rows' own centres first, and then fail for every other."""
    for c in range(0, k, 16):
        _store_gaps(gaps, c, where(lane_numbers(16) < k - c, splat(np.float32(1), 16), np.inf))
    for i in range(rows):
        gaps[labels[i]], upper[i] = 0, -FAR


@inlined
def _undisturbed(gaps: Pointer, drift: Array) -> bool:
    """If no centre that moved could win, the rows' own stood still: just age the gaps."""
    for c in range(0, len(drift), 16):
        moved = load(drift, c, 16)
        if bits((moved > 0) & (loosen(_load_gaps(gaps, c), moved) <= 0)):
            return False
    for c in range(0, len(drift), 16):
        moved, before = load(drift, c, 16), _load_gaps(gaps, c)
        _store_gaps(gaps, c, where(moved > 0, loosen(before, moved), before))
    return True


@inlined
def _rescan(
    screen: Screen,
    table: Table,
    panel: Pointer,
    work: Work,
    gaps: Pointer,
    upper: Pointer,
    out: Pointer,
) -> int:
    """Find a panel's near centres, and write the gaps that hold for it to ``out``."""
    k, start, stop, near = len(table.exact), 0, 0, 0
    for c in range(0, k, 16):
        stop = append_chosen(work.listed, stop, c, load(gaps, c, 16) <= 0)
    forget_upper(work)
    for round_number in range(2):
        near = sweep(screen, table, panel, work, start, stop, near, False)
        if round_number == 0:
            growth = greatest(load(work.upper, 0, LANES) - load(upper, 0, LANES))
            growth += abs(growth) * np.float32(OUTWARD - 1)
            start = stop
            for c in range(0, k, 16):
                before = _load_gaps(gaps, c)
                after = loosen(before, load(table.drift, c, 16)) - growth
                stop = append_chosen(work.listed, stop, c, (load(gaps, c, 16) > 0) & (after <= 0))
                _store_gaps(out, c, after)
    for slot in range(stop):
        out[work.listed[slot]] = pointer(work.gaps, np.int32)[slot] >> 16
    store(upper, 0, load(work.upper, 0, LANES))  # it only fell since the gaps were measured
    return near


@parallel
def _prune(
    task: int,
    worker: int,
    size: int,
    span: int,
    panels: Panels,
    table: Table,
    arena: Arena,
    first_time: bool,
    labels: Array,
    uppers: Array,
    all_gaps: Array,
    spare: Array,
) -> None:
    work, k, width = workspace(arena, worker), len(table.exact), all_gaps.shape[1]
    fresh, joined = at(spare[worker], 0), at(spare[worker, 1], 0)
    near, contested, own = 0, 0, work.labels
    for cohort in range(task * size, min(task * size + size, len(all_gaps))):
        gaps, first = at(all_gaps, cohort * width), cohort * span
        stop = min(first + span, len(labels) // LANES)
        if first_time:
            _start(
                gaps,
                k,
                at(labels, first * LANES),
                at(uppers, first * LANES),
                (stop - first) * LANES,
            )
        elif _undisturbed(gaps, table.drift):
            continue
        want(work.ahead, address_of(at(gaps, width)), 2 * width)
        for p in range(first, stop):
            want(work.ahead, address_of(at(uppers, (p + 1) * LANES)), 4 * LANES)
            want_panel(panels, p + 1, work)
            panel = open_panel(panels, p, work)
            out = gaps if span == 1 else joined if p == first else fresh
            found = _rescan(panels.screen, table, panel, work, gaps, at(uppers, p * LANES), out)
            resolve(panels.rows, table, work, near, contested, own)
            near, own = found, at(labels, p * LANES)
            contested = shortlist(panels.rows, panels.screen, table, panel, work, near, own)
            if span > 1:
                least = gaps if p == stop - 1 else joined
                for c in range(0, k, 16):
                    store(least, c, minimum(load(joined, c, 16), load(out, c, 16)))
    resolve(panels.rows, table, work, near, contested, own)


class Cohort(SortedAlgorithm):
    merges = True

    def _allocate(self, table: Table, budget: int) -> None:
        panels, width = len(self.labels) // LANES, round_up(self.k, 16)
        self.span = ceil_div(panels, max(1, budget // (2 * width)))
        self.gaps = aligned((ceil_div(panels, self.span), width), np.int16)
        self.upper = aligned(self.labels.shape, np.float32)
        self._spare = aligned((self.team.size, 2, width), np.int16)

    def _prune(self, table: Table, first_time: bool) -> None:
        cost = self.span * panel_cycles(self.screen, self.k) / (1 if first_time else 4)
        tasks, size, cycles = panel_tasks(self.team, len(self.gaps), cost)
        self.team.run(
            _prune,
            tasks,
            cycles,
            size,
            self.span,
            self.panels,
            table,
            self.arena,
            first_time,
            self.labels,
            self.upper,
            self.gaps,
            self._spare,
        )
