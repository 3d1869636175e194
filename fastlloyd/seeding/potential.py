"""Each row's distance to its nearest seed, and what a candidate seed would save.

The screen brackets every candidate's saving at once. Exact distances are computed only for the
candidates whose brackets leave the winner in doubt, and for the winner. A panel is not even
scored if the triangle inequality rules the candidates out (Raff 2021): no row can gain from a
candidate farther from the panel's pivot than its own distances to the pivot and to its seed.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, D3, Array, Float32, Float64, Int32, Int64, aligned, ceil_div, round_up
from ..data.dense import DenseData
from ..kernels.exact.accumulator import DIGITS, accumulators, add_product, exact_total
from ..kernels.exact.measure import row_buffers
from ..kernels.exact.rows import distance, read_row, weight_of
from ..kernels.exact.weighted_sampling import Masses, WeightedSampler, lower_value
from ..kernels.runtime.compiler import expect, inlined, parallel
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.panels import (
    EXACT,
    Arena,
    Panels,
    Work,
    fit_together,
    list_members,
    make_arena,
    make_panels,
    open_panel,
    panel_count,
    prefetch_lanes,
    want_panel,
    workspace,
)
from ..kernels.screening.prefetch import clear_queue
from ..kernels.screening.screen import FAR, OUTWARD, CenterTable, inward, to_screen
from ..kernels.screening.sweep import (
    horizon,
    list_every_center,
    lower_bound,
    row_errors,
    score,
    upper_bound,
)
from ..kernels.simd.memory import Lanes, at, load, store
from ..kernels.simd.target import LANES
from ..kernels.simd.vector import bits, convert, greatest, lowest_bit, maximum, splat, total
from ..protocols import Distances
from ..search.screening import fits, screen_for, spatial_order, take_tally

#: Sorting rows into compact panels pays only where pivots can prune.
PIVOT_COLUMNS, PIVOT_WORK = 64, 1 << 20
#: A bracket's terms are rounded to float32 once, and fewer than 2**31 are added in float64.
BRACKET_MARGIN = 2.0**-20
#: More than any distance between accepted rows, and still finite when weighted.
UNSEEDED = 1e210


def could_be_greatest(lows: list[float], highs: list[float]) -> list[int]:
    """Which of some bracketed savings could be the greatest. Tiny ones may have underflowed."""
    certain = max(lows) * (1 - 2 * BRACKET_MARGIN)
    return [t for t, high in enumerate(highs) if high >= certain or certain < 2.0**-900]


class Radii(NamedTuple):
    """In the panels' order, in screen space."""

    #: at least each row's distance to its seed; -1 in lanes that only fill a panel
    rows: Float32[D1]
    widths: Float32[D1]  # for each panel, at least any row's distance to the pivot
    panels: Float32[D1]  # a panel's width plus the greatest of its ``rows``
    weights: Float64[D1]  # or empty
    #: (groups of LANES panels, candidates, LANES): the lanes a candidate may improve
    hits: Int32[D3]


@inlined
def _may_improve(work: Work, t: int, limit: Lanes) -> int:
    limit += work.errors[t]
    return bits(load(work.scores, t * LANES, LANES) <= limit * limit)


@parallel
def _bracket(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    pivots: Float32[D2],
    table: CenterTable,
    arena: Arena,
    radii: Radii,
    brackets: Float64[D3],
) -> None:
    work, screen, trials = workspace(arena, worker), panels.screen, len(table.exact)
    expect(fit_together(panels, table) & (trials <= arena.scored) & (brackets.shape[1] >= trials))
    expect((radii.hits.shape[1] == trials) & (len(radii.panels) == len(radii.hits) * LANES))
    list_every_center(work, trials)
    for group in range(task * size, min(task * size + size, len(radii.hits))):
        hits, due = at(radii.hits[group], 0), (1 << LANES) - 1
        for t in range(trials):
            store(hits, t * LANES, splat(np.int32(0), LANES))
        if len(pivots):
            panel, due = at(pivots[group], 0), 0
            score(screen, table, panel, work.listed, trials, work.scores, work.errors, work)
            limit = horizon(
                load(radii.panels, group * LANES, LANES), row_errors(screen, panel)[0], screen.slack
            )
            for t in range(trials):
                due |= _may_improve(work, t, limit)
        due &= (1 << min(len(radii.rows) // LANES - group * LANES, LANES)) - 1
        while due:
            lane = lowest_bit(due)
            due &= due - 1
            p = group * LANES + lane
            clear_queue(work.ahead)
            if len(panels.codes):
                later = due & due - 1 or 1 << LANES
                want_panel(panels, group * LANES + lowest_bit(later), work)
            panel = open_panel(panels, p, work)
            score(screen, table, panel, work.listed, trials, work.scores, work.errors, work)
            error, fuzz = row_errors(screen, panel)
            most = load(radii.rows, p * LANES, LANES)
            real, limit = bits(most > 0), horizon(most, error, screen.slack)
            for t in range(trials):
                lanes = _may_improve(work, t, limit) & real
                if not lanes:
                    continue
                hits[t * LANES + lane] = lanes
                value, both = load(work.scores, t * LANES, LANES), error + work.errors[t]
                near = maximum(lower_bound(value, both, screen.slack), 0)
                far = upper_bound(value, fuzz, both, screen.slack)
                least = inward(most)
                low = convert(maximum(least - far, 0) * (least + far), np.float64)
                high = convert(maximum(most - near, 0) * (most + near), np.float64)
                if len(radii.weights):
                    weights = load(radii.weights, p * LANES, LANES)
                    low, high = low * weights, high * weights
                bracket = at(brackets[worker, t], 0)
                bracket[0] += total(low)
                bracket[1] += np.inf if bits(most >= FAR) else total(high)


class _Visit(NamedTuple):
    candidate: int
    commit: bool
    digits: Int64[D2]


@parallel
def _visit_hits(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    table: CenterTable,
    arena: Arena,
    radii: Radii,
    masses: Masses,
    visit: _Visit,
) -> None:
    """Compute a candidate's exact distances: to adopt them, or only to add up its saving."""
    t, commit, digits = visit
    work, rows = workspace(arena, worker), panels.rows
    expect(fit_together(panels, table) & (t < len(table.exact)) & (len(masses.values) == rows.n))
    seed, saving = at(table.exact, t * rows.d), at(digits, worker * DIGITS)
    for group in range(task * size, min(task * size + size, len(radii.hits))):
        hits = at(radii.hits[group, t], 0)
        due = bits(load(hits, 0, LANES) != 0)
        while due:
            p, lanes = group * LANES + lowest_bit(due), hits[lowest_bit(due)] & (1 << LANES) - 1
            due &= due - 1
            list_members(panels, p, work.members)
            prefetch_lanes(rows, work.members, lanes)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                i = work.members[lane]
                read_row(rows, i, work.row)
                value, before = distance(work.row, seed, rows.d), at(masses.values, i)[0]
                work.tally[EXACT] += 1
                if value < before and commit:
                    lower_value(masses, worker, i, value)
                    radii.rows[p * LANES + lane] = to_screen(panels.screen, value)
                elif value < before:
                    add_product(saving, weight_of(rows, i), before)
                    add_product(saving, weight_of(rows, i), -value)
            widest = greatest(load(radii.rows, p * LANES, LANES))
            radii.panels[p] = (radii.widths[p] + widest) * OUTWARD


@parallel
def _prepare(
    group: int,
    worker: int,
    panels: Panels,
    arena: Arena,
    pivot: Float64[D3],
    radii: Radii,
    pivoted: bool,
) -> None:
    work, rows, center = workspace(arena, worker), panels.rows, at(pivot[worker], 0)
    expect((len(radii.rows) == round_up(rows.n, LANES)) & (pivot.shape[2] >= rows.d))
    for p in range(group * LANES, min(group * LANES + LANES, len(radii.rows) // LANES)):
        list_members(panels, p, work.members)
        real, widest = min(LANES, rows.n - p * LANES), 0.0
        radii.hits[group, 0, p % LANES] = (1 << real) - 1  # the first seed improves every row
        read_row(rows, work.members[LANES // 2], center)
        for lane in range(LANES):
            i = work.members[lane]
            radii.rows[p * LANES + lane] = -1
            if len(radii.weights):
                radii.weights[p * LANES + lane] = weight_of(rows, i)
            if pivoted:
                read_row(rows, i, work.row)
                widest = max(widest, distance(work.row, center, rows.d))
        work.tally[EXACT] += LANES * pivoted
        radii.widths[p] = to_screen(panels.screen, widest)


class DensePotential:
    """k-means++'s state on dense rows, starting from the seed ``first``."""

    def __init__(self, data: DenseData, k: int, trials: int, first: Array) -> None:
        team, rows, screen = data.team, data.rows, screen_for(data, k)
        self._team = team
        pivoted = data.d <= PIVOT_COLUMNS and rows.n * k >= PIVOT_WORK and not data.in_slabs
        count = panel_count(rows.n)
        groups = panel_count(count)
        if pivoted:
            self._panels = make_panels(
                team, rows, screen, spatial_order(data, screen), fits(data, screen)
            )
            pivots = np.resize(self._panels.order[LANES // 2 :: LANES], groups * LANES)
            self._pivots = make_panels(team, rows, screen, pivots, stored=True).codes
        else:
            self._panels = make_panels(team, rows, screen, stored=fits(data, screen))
            self._pivots = self._panels.codes[:0]
        self._radii = Radii(
            np.empty(count * LANES, np.float32),
            np.zeros(groups * LANES, np.float32),
            np.zeros(groups * LANES, np.float32),
            np.empty(count * LANES if len(rows.weights) else 0),
            np.zeros((groups, trials, LANES), np.int32),
        )
        self._arena = make_arena(team, screen, trials, keep_scores=True)
        self._candidates = CodedCenters(team, screen, trials)
        self._brackets = aligned((team.size, round_up(trials, 4), 2), np.float64)
        self._digits = accumulators(team.size)
        self.sampler = WeightedSampler(team, np.full(rows.n, UNSEEDED), rows.weights, data.copies)
        self._size = max(1, min(groups // (8 * team.size), 2048 // screen.words))
        self._tasks, self._cycles = ceil_div(groups, self._size), rows.n * (screen.words + 4) / 4
        args = self._panels, self._arena, row_buffers(team, rows.d), self._radii, pivoted
        team.run(_prepare, groups, rows.n * (rows.d + 20), *args)
        self._candidates.update(np.repeat(first, trials, axis=0))
        self.adopt(0)

    def contenders(self, candidates: Array) -> list[int]:
        table = self._candidates.update(candidates)
        self._brackets[:] = 0
        args = (
            self._size,
            self._panels,
            self._pivots,
            table,
            self._arena,
            self._radii,
            self._brackets,
        )
        self._team.run(_bracket, self._tasks, self._cycles, *args)
        low, high = self._brackets.sum(axis=0).T[:, : len(candidates)].tolist()
        return could_be_greatest(low, high)

    def saving(self, t: int) -> Fraction:
        self._digits[:] = 0
        self._visit(t, commit=False)
        return exact_total(self._digits)

    def adopt(self, t: int) -> None:
        self._visit(t, commit=True)

    def _visit(self, t: int, commit: bool) -> None:
        self._team.run(
            _visit_hits,
            self._tasks,
            self._cycles,
            self._size,
            self._panels,
            self._candidates.table,
            self._arena,
            self._radii,
            self.sampler.masses,
            _Visit(t, commit, self._digits),
        )

    def distances(self) -> Distances:
        return take_tally(self._arena)
