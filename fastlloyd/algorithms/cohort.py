"""Cohorts: one bound for each centre and each cohort of neighbouring rows.

Yinyang shares a bound among centres; this shares one among rows, which lie far closer together
than centres do, and lets every centre keep its own drift. A cohort is one panel, or several
where memory is short. For every row i of the cohort,

    upper[i] >= distance(i, its own centre)
    gaps[c]  <= distance(i, c) - upper[i].

So a centre with a positive gap is nearest to no row. In an iteration a gap loses the centre's
drift, and the most that any ``upper`` grew, which is measured by scoring the rows' own centres
first. If those all stood still, only a centre that moved can take a row, and only those gaps are
looked at.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, Array, Float32, Int64, aligned, ceil_div, round_up, spread_rows
from ..kernels.runtime.compiler import expect, helper, inlined, parallel, serial
from ..kernels.screening.gaps import (
    COARSE_ENDLESS,
    FINE_ENDLESS,
    Gaps,
    fine,
    load_fine,
    make_endless,
    store_fine,
    store_measured,
)
from ..kernels.screening.labelling import EVERY_LANE, label_panel, settle_near_calls
from ..kernels.screening.panels import (
    Arena,
    Panels,
    Work,
    fit_together,
    open_panel,
    panel_bytes,
    panel_tasks,
    want_panel,
    workspace,
)
from ..kernels.screening.prefetch import want
from ..kernels.screening.screen import FAR, OUTWARD, CenterTable
from ..kernels.screening.search import panel_cycles
from ..kernels.screening.survey import Findings, gaps_of
from ..kernels.screening.sweep import GAPS, forget_upper, sweep
from ..kernels.simd.memory import Lanes, Pointer, address_of, append_chosen, at, load, stack, store
from ..kernels.simd.target import LANES
from ..kernels.simd.vector import bits, greatest, lowest_bit, minimum, where
from ..search.sketching import guessed_radii, may_pay, order_by_radius, survey_if_it_pays
from .anchors import (
    BLOCK,
    NO_ANCHORS,
    Ageing,
    Anchors,
    age_coarse,
    drop_anchors,
    measure_from_anchors,
    quantum_for,
)
from .base import loosen
from .sorted import SortedAlgorithm

#: A sketch's gap that is below this share of the uppers would soon fail, for a whole cohort. It
#: costs less to score that centre in the survey, for the panels near it.
_LEEWAY = 0.22
#: The same after a hierarchy's start, from which the centres have far less to go.
_COOLED_LEEWAY = 0.08
#: In panels: cohorts up to this size are put into classes by radius.
_NARROW_SPAN = 3
#: The share of centres above which their motion is restless.
_RESTLESS = 0.9
_RADIUS_SAMPLE = 256


class Motion(NamedTuple):
    """The blocks of centres whose gaps are aged at once, each named by its first."""

    every_block: Int64[D1]
    moved_blocks: Int64[D1]
    afresh: bool  # whether the labels are only guesses, so that every centre counts as moved
    restless: bool  # whether so many moved that it does not pay to look for settled lanes
    anchors: Anchors


class _Buffers(NamedTuple):
    """For each worker."""

    settled: Int64[D2]  # for each of a cohort's panels, the lanes whose own centre stood still
    gaps: Float32[D2]  # for each listed centre, the least over the panels so far


@inlined
def _settled_lanes(labels: Pointer, drift: Array) -> int:
    """The lanes whose own centre stood still."""
    moves = stack(LANES, np.float32)
    for lane in range(LANES):
        moves[lane] = at(drift, labels[lane])[0]
    return bits(load(moves, 0, LANES) == 0)


@helper
def _list_owners(work: Work, gaps: Gaps, labels: Pointer, panels: int, count: int) -> int:
    """Add some panels' own centres to the list. A listed centre's gap is endless meanwhile."""
    for slot in range(count):
        make_endless(gaps, work.listed[slot])
    for first in range(0, panels * LANES, LANES):
        left = EVERY_LANE
        while left:
            owner = work.listed[count] = labels[first + lowest_bit(left)]
            left &= bits(load(labels, first, LANES) != owner)
            count += make_endless(gaps, owner)
    return count


@inlined
def _list_gapless(work: Work, gaps: Gaps, width: int) -> int:
    """List the centres with no fine gap, the rows' own among them, and make their gaps endless."""
    for c in range(0, width, 16):
        stored = load(fine(gaps), c, 16)
        work.marks[c >> 4] = bits(stored == 0)
        store(fine(gaps), c, where(stored == 0, FINE_ENDLESS, stored))
    count = 0
    for c in range(0, width, 16):
        count = append_chosen(work.listed, count, c, work.marks[c >> 4])
    return count


@inlined
def _rise(upper: Lanes, before: Pointer) -> np.float32:
    """At least the most that any lane rose. Adding 16 u covers this rounding, and the next."""
    rise = greatest(upper - load(before, 0, LANES))
    return rise + abs(rise) * np.float32(OUTWARD - 1)


@inlined
def _age_fine(
    gaps: Gaps, drift: Array, blocks: Array, ageing: Ageing, lists: tuple[Pointer, ...]
) -> tuple[int, int]:
    """As :func:`age_coarse`. A third list is room for each block's marks."""
    due_list, resting_list, marks = lists
    unmoved = np.float32(-1 if ageing.grown else 0)  # if no upper grew, such a centre keeps its gap
    for place, c in enumerate(blocks):
        before, moved = load_fine(gaps, c), load(drift, c, 16)
        after, changed = loosen(before, moved) - ageing.growth, moved > unmoved
        failed = bits(changed & (minimum(before, after) <= 0))
        rests = bits((before == 0) & (moved == 0)) if ageing.mixed else 0
        marks[place] = failed ^ rests | rests << 16
        store_fine(gaps, c, where(changed & (before > 0), after, before))
    due = resting = 0
    for place, c in enumerate(blocks):
        due = append_chosen(due_list, due, c, marks[place] & 0xFFFF)
        if ageing.mixed:
            resting = append_chosen(resting_list, resting, c, marks[place] >> 16 & 0xFFFF)
    return due, resting


@inlined
def _age(
    work: Work, gaps: Gaps, drift: Array, motion: Motion, ageing: Ageing, count: int
) -> tuple[int, int]:
    """Loosen the gaps that may have changed, and add the centres that have none left to the list.

    Returns its length before and after the *resting* centres, which stood still and had no gap.
    They come last, as a settled panel need not score them.
    """
    blocks = motion.every_block if ageing.grown else motion.moved_blocks
    lists = at(work.listed, count), work.near
    if gaps.per_quantum:
        due, resting = age_coarse(gaps, motion.anchors, blocks, ageing, lists)
    else:
        due, resting = _age_fine(gaps, drift, blocks, ageing, (*lists, work.marks))
    for slot in range(resting):
        work.listed[count + due + slot] = work.near[slot]
    return count + due, count + due + resting


@parallel
def _prune(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    table: CenterTable,
    motion: Motion,
    arena: Arena,
    buffers: _Buffers,
    state: Findings,
) -> None:
    (cohorts, row_bytes), span, screen = state.gaps.shape, state.span, panels.screen
    anchors, anchored, width = motion.anchors, state.quantum > 0, len(table.drift)
    expect(fit_together(panels, table) & (width <= arena.room))
    expect(row_bytes == (len(anchors.away) if anchored else 2 * width))
    expect((len(state.labels) == len(panels.order)) & (len(state.upper) == len(panels.order)))
    expect((buffers.settled.shape[1] >= span) & (buffers.gaps.shape[1] >= width))
    expect(
        not anchored or (len(anchors.drift), len(anchors.upper)) == (row_bytes, len(state.upper))
    )
    work = workspace(arena, worker)
    settled, least = at(buffers.settled[worker], 0), at(buffers.gaps[worker], 0)
    panel = work.panel
    for cohort in range(task * size, min(task * size + size, cohorts)):
        gaps, first = gaps_of(state, cohort), cohort * span
        stop = min(first + span, len(state.labels) // LANES)
        labels, lone = at(state.labels, first * LANES), stop - first == 1

        grown = calm = False
        for p in range(stop - first):
            own = at(labels, p * LANES)
            settled[p] = 0 if motion.restless else _settled_lanes(own, table.drift)
            grown, calm = grown | (settled[p] != EVERY_LANE), calm | (settled[p] == EVERY_LANE)
        owners = 0
        if grown and lone and not (motion.afresh or anchored):
            owners = _list_gapless(work, gaps, width)
        elif grown:
            owners = _list_owners(work, gaps, labels, stop - first, 0)

        # Measure the uppers of the panels in which an own centre moved.
        growth, risen, near = np.float32(-FAR), np.float32(-FAR), 0
        for p in range(first, stop):
            stored = at(state.upper, p * LANES)
            upper = load(stored, 0, LANES)
            if settled[p - first] != EVERY_LANE:
                want_panel(panels, p + 1, work)
                panel = open_panel(panels, p, work)
                forget_upper(work)
                near = sweep(screen, table, panel, work, 0, owners, 0, GAPS)
                upper = load(work.upper, 0, LANES)
            growth = max(growth, _rise(upper, stored))
            if anchored:
                risen = max(risen, _rise(upper, at(anchors.upper, p * LANES)))
            store(stored, 0, upper)

        ageing = Ageing(grown, grown & calm, growth, risen)
        active, count = _age(work, gaps, table.drift, motion, ageing, owners)
        if not count:
            continue
        if not grown:
            active = count = _list_owners(work, gaps, labels, stop - first, count)

        # Score the list, and label each panel. A lone panel has the first scores already.
        scored = owners if lone else 0
        if scored:
            want(work.ahead, address_of(gaps.memory) + row_bytes, row_bytes)
        for p in range(first, stop):
            stored = at(state.upper, p * LANES)
            want(work.ahead, address_of(at(stored, LANES)), 4 * LANES)
            if not scored:
                want_panel(panels, p + 1, work)
                panel, near = open_panel(panels, p, work), 0
                forget_upper(work)
            still = settled[p - first]
            wanted = active if still == EVERY_LANE else count
            near = sweep(screen, table, panel, work, scored, wanted, near, GAPS)
            for slot in range(0, active, 16):
                gap = load(work.gaps, slot, 16)
                store(least, slot, gap if p == first else minimum(gap, load(least, slot, 16)))
            # The gaps were measured against uppers that have only fallen since.
            store(stored, 0, minimum(load(work.upper, 0, LANES), load(stored, 0, LANES)))
            label_panel(panels, table, panel, work, near, at(state.labels, p * LANES), still)
        store_measured(gaps, work.listed, least, active)
    settle_near_calls(panels, table, work)


@serial
def _list_moved(drift: Float32[D1], every_block: Int64[D1], block: int, out: Int64[D1]) -> int:
    """List the blocks in which a centre moved, and count them."""
    expect((len(out) == len(every_block)) & (len(drift) % 16 == 0))
    count = 0
    for first in every_block:
        moved = 0
        for c in range(first, min(first + block, len(drift)), 16):
            moved |= bits(load(drift, c, 16) != 0)
        out[count] = first
        count += moved != 0
    return count


class Cohort(SortedAlgorithm):
    merges = True
    anchors = NO_ANCHORS

    def _order(self, table: CenterTable, labels: Array) -> Array:
        """Classes by radius suit a survey, but put more clusters into each of a wide cohort."""
        order, rows = super()._order(table, labels), self.data.rows
        room = self.data.budget - panel_bytes(rows.n, self.screen)
        narrow = self.k * len(order) // LANES <= _NARROW_SPAN * room
        if not (narrow and may_pay(self.screen, rows.n, self.k)):
            return order
        radii = guessed_radii(self.team, rows, self.screen, table.exact, labels)
        return order_by_radius(self.team, order, radii)

    def _allocate(self, table: CenterTable, budget: int) -> None:
        self._budget, self.upper = budget, aligned(self.labels.shape, np.float32)
        self.upper[:] = FAR

    def _make_gaps(self, quantum: float) -> Findings:
        """Coarse gaps, or fine ones if ``quantum`` is 0."""
        block, kind = (BLOCK, np.int8) if quantum else (16, np.int16)
        panels, width = len(self.labels) // LANES, round_up(self.k, block)
        span = ceil_div(panels, max(1, self._budget // (width * kind().itemsize)))
        self.gaps = aligned((ceil_div(panels, span), width), kind, zero=True)
        self._block, self._every_block = block, np.arange(0, width, block)
        self._moved_blocks = self._every_block.copy()
        self._buffers = _Buffers(
            aligned((self.team.size, round_up(span, 16)), np.int64),
            aligned((self.team.size, width + 16), np.float32),
        )
        leeway = _LEEWAY if self.passes else _COOLED_LEEWAY  # only guesses spare the first pass
        return Findings(self.labels, self.upper, self.gaps.view(np.int8), span, quantum, leeway)

    def _survey(self, table: CenterTable) -> bool:
        """Find the first gaps by sketches, if that pays."""
        if not may_pay(self.screen, self.data.rows.n, self.k):
            return False
        lanes = spread_rows(self.data.rows.n, _RADIUS_SAMPLE)
        rows = self.data.take(self.data.first_copies(self.order[lanes]))
        state = self._make_gaps(quantum_for(self.screen, table, rows, self.labels[lanes]))
        if not survey_if_it_pays(self.team, self.panels, table, self.arena, state):
            del self.gaps  # the budget has no room for both forms
            return False
        self.gaps[:, self.k :] = COARSE_ENDLESS
        self.state, self.anchors = state, drop_anchors(table, self.upper)
        return True

    def _prune(self, table: CenterTable, first_time: bool) -> None:
        if first_time:
            if self._survey(table):
                return
            self.state = self._make_gaps(0.0)
            self.gaps[:, self.k :] = FINE_ENDLESS
        state, drift = self.state, table.drift
        if state.quantum:
            measure_from_anchors(self.team, self.screen, table, self.anchors, state.quantum)
        blocks = _list_moved(drift, self._every_block, self._block, self._moved_blocks)
        moved = self._moved_blocks[:blocks]
        moving = 1 if first_time else np.count_nonzero(drift) / self.k
        restless = bool(moving > _RESTLESS)
        motion = Motion(self._every_block, moved, first_time, restless, self.anchors)
        share = 1 if first_time else min(0.25, 0.01 + moving)
        cost = state.span * panel_cycles(self.screen, self.k) * share
        work = panel_tasks(self.team, len(self.gaps), cost)
        self.team.run(_prune, *work, self.panels, table, motion, self.arena, self._buffers, state)
