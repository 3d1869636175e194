"""Finding the pairs of rows that lie within a limit, by the definition.

An *asker* is a row that may be a duplicate, and a *claimant* one that may stand for it. They meet
in each cluster that both probe. Askers fill the panels, and claimants are coded as centres, a chunk
at a time. Where there is only one cluster, sketches sift the claimants first.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, D3, Array, Float64, Int32, Int64, spread_rows
from ..data.dense import DenseData
from ..data.weights import Weights
from ..kernels.exact.grouping import group_by
from ..kernels.exact.measure import row_buffers, take_rows
from ..kernels.exact.rows import Rows, distance, expect_buffers, read_row
from ..kernels.runtime.compiler import expect, helper, inlined, parallel
from ..kernels.runtime.threads import Team
from ..kernels.screening.cells import Grouping, group_into_panels, runs_of
from ..kernels.screening.coding import code_as_centers
from ..kernels.screening.labelling import as_mask
from ..kernels.screening.panels import (
    CHUNK,
    NO_CODES,
    SCREENED,
    Arena,
    Panels,
    Work,
    code_rows,
    fit_together,
    make_arena,
    make_panels,
    open_panel,
    panel_tasks,
    want_panel,
    workspace,
)
from ..kernels.screening.prefetch import clear_queue
from ..kernels.screening.screen import CenterTable, covers, to_screen
from ..kernels.screening.search import panel_cycles
from ..kernels.screening.sieve import Sieve, Sieves, make_sieves, sieve_of, sift
from ..kernels.screening.sketch import NO_SKETCHES, Sketcher, Sketches, sketch_rows
from ..kernels.screening.sweep import horizon, score
from ..kernels.simd.memory import Pointer, at, load, store
from ..kernels.simd.target import LANES
from ..kernels.simd.tile import ERROR
from ..kernels.simd.vector import bits, lane_numbers, lowest_bit, splat, where
from ..search.screening import INTEGER_ROWS, screen_for
from ..search.sketching import WORTHWHILE, Trials, may_pay

#: The claimants of a chunk. Each chunk codes the askers again.
CLAIMANTS = 1 << 15
#: Each worker has room for so many pairs, and this many more for each probe of a row.
PAIRS, PAIRS_EACH = 1 << 17, 2
#: Above any position.
NOBODY = np.iinfo(np.int32).max
#: The screen and the sketches are chosen on so many rows, as if for so many centres.
_TRIAL_ROWS, _TRIAL_CENTERS = 4096, 256


class Part(NamedTuple):
    """Rows that fit in memory together."""

    rows: Rows  # as unit vectors
    probes: Array  # (n, clusters): those that each row probes
    codes: Array = NO_CODES  # of the rows as askers, if they are stored


class Some(NamedTuple):
    part: Part
    positions: Array  # in increasing order


class _Chunk(NamedTuple):
    rows: Rows
    positions: Int32[D1]  # by cluster, and then in order
    starts: Int64[D1]  # of each cluster among them
    table: CenterTable  # only its codes
    sieves: Sieves  # with no sketches, unless they pay


class _Findings(NamedTuple):
    """Without room for pairs, each lane's first claimant is wanted."""

    firsts: Int32[D1]
    pairs: Int64[D2]  # (workers, room): claimant << 32 | asker, where the claimant is the earlier
    counts: Int64[D2]  # (workers, a cache line). Pairs beyond the room are only counted


@inlined
def _stop_before(positions: Array, first: int, stop: int, row: int) -> int:
    """Where the claimants from ``row`` on begin."""
    while first < stop:
        middle = (first + stop) // 2
        first, stop = (middle + 1, stop) if positions[middle] < row else (first, middle)
    return stop


@helper
def _within_limit(askers: Rows, work: Work, claimant: Pointer, lanes: int, limit: float) -> int:
    """Those of the ``lanes`` that are, by the definition."""
    within = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        read_row(askers, work.members[lane], work.row)
        within |= (distance(work.row, claimant, askers.d) <= limit) << lane
    return within


@inlined
def _note_pairs(out: _Findings, worker: int, work: Work, claimant: int, lanes: int) -> None:
    later = lanes & bits(load(work.members, 0, LANES) > claimant)
    while later:
        count = out.counts[worker, 0]
        if count < out.pairs.shape[1]:
            out.pairs[worker, count] = claimant << 32 | work.members[lowest_bit(later)]
        out.counts[worker, 0], later = count + 1, later & later - 1


@parallel
def _search(
    task: int,
    worker: int,
    size: int,
    askers: tuple[Panels, Grouping],
    chunk: _Chunk,
    limit: float,
    scratch: tuple[Arena, Float64[D3]],
    out: _Findings,
) -> None:
    (panels, grouping), (arena, buffers), k = askers, scratch, len(chunk.positions)
    screen, pairing, sifting = (
        panels.screen,
        out.pairs.shape[1] > 0,
        len(chunk.sieves.sketches.terms) > 0,
    )
    expect(fit_together(panels, chunk.table) & (len(chunk.table.codes) == k <= arena.room))
    expect((len(out.firsts) == len(panels.order)) & (len(out.counts) == len(out.pairs) > worker))
    expect((grouping.cells[-1] + 1 < len(chunk.starts)) & (chunk.rows.d == screen.d))
    expect_buffers(buffers, worker, 1, screen.d)
    work, reach = workspace(arena, worker), splat(np.float32(to_screen(screen, limit)), LANES)
    x = at(buffers[worker], 0)
    for p in range(task * size, min(task * size + size, len(grouping.cells))):
        first, stop = chunk.starts[grouping.cells[p]], chunk.starts[grouping.cells[p] + 1]
        if pairing:
            stop = _stop_before(chunk.positions, first, stop, panels.order[p * LANES + LANES - 1])
        firsts = at(out.firsts, p * LANES)
        lanes = bits(load(firsts, 0, LANES) == NOBODY) & (1 << grouping.sizes[p]) - 1
        if first == stop or not lanes or out.counts[worker, 0] > out.pairs.shape[1]:
            continue
        clear_queue(work.ahead)
        want_panel(panels, p + 1, work)
        panel, count = open_panel(panels, p, work), stop - first
        if sifting:
            whole = sieve_of(chunk.sieves, worker, k, False)
            earlier = Sieve(whole.sketches, stop, whole.sketch, whole.excesses, whole.gaps, False)
            count = sift(earlier, screen, panel, work, reach)[0]
        for slot in range(0, 0 if sifting else count, 16):
            store(work.listed, slot, lane_numbers(16) + (first + slot))
        # A pair within the limit is at most ``reach`` apart in screen space, so by the bound of
        # ``horizon`` the root of its score is at most ``radius`` plus the claimant's error.
        radius, start = horizon(reach, load(panel, ERROR * LANES, LANES), screen.slack), 0
        while lanes and start < count:
            listed, some = at(work.listed, start), min(CHUNK, count - start)
            score(screen, chunk.table, panel, listed, some, work.scores, work.errors, work)
            for slot in range(some):
                bound = radius + work.errors[slot]
                near = bits(load(work.scores, slot * LANES, LANES) <= bound * bound) & lanes
                if not near:
                    continue
                claimant = chunk.positions[listed[slot]]
                if pairing:
                    _note_pairs(out, worker, work, claimant, near)
                    continue
                read_row(chunk.rows, claimant, x)
                near = _within_limit(panels.rows, work, x, near, limit)
                store(firsts, 0, where(as_mask(near), claimant, load(firsts, 0, LANES)))
                lanes ^= near
            start += some


class PairSearch:
    """``limit`` is a squared distance. ``part`` has rows like those that will be searched."""

    def __init__(self, team: Team, part: Part, limit: float, clusters: int) -> None:
        self.team, self.limit, self._clusters = team, limit, clusters
        some = spread_rows(part.rows.n, _TRIAL_ROWS)
        sample = take_rows(team, part.rows, np.resize(some, max(len(some), INTEGER_ROWS)))
        data = DenseData(team, sample, Weights(), spherical=False)
        self._screen = screen_for(data, _TRIAL_CENTERS, magnitude=1.0)
        self._sketcher: Sketcher | None = None

    def with_codes(self, part: Part) -> Part:
        """For askers. Bytes take at most about a quarter of what such rows do, or are not kept."""
        if 3 * self._screen.words * 4 > part.rows.row_bytes:
            return part
        return part._replace(codes=code_rows(self.team, part.rows, self._screen))

    def use_sketches_if_they_pay(self, part: Part, claimants: int) -> None:
        """For a search in which each of the part's rows meets so many."""
        n, screen = part.rows.n, self._screen
        if self._clusters > 1 or not (may_pay(screen, claimants, n) and covers(screen, 1.0)):
            return
        some, rest = np.array_split(spread_rows(n, 2 * _TRIAL_ROWS)[::-1], [min(n // 8, 512)])
        askers, others = Some(part, np.sort(some)), Some(part, np.sort(rest))

        def scored(sketches: Sketches) -> float:
            self._sketcher = sketches.sketcher
            tally = self._run(askers, others, 0)[2].tally
            return tally[:, SCREENED].sum() / (len(some) * len(others.positions))

        cost, sketches = Trials(self.team, screen, part.rows, others.positions).cheapest(scored)
        self._sketcher = sketches.sketcher if cost < WORTHWHILE else None

    def _chunk(self, rows: Rows, positions: Array, starts: Array) -> _Chunk:
        team, screen, sketches = self.team, self._screen, NO_SKETCHES
        if self._sketcher:
            sketches = sketch_rows(team, self._sketcher, screen, rows, positions)
        table = code_as_centers(team, screen, rows, positions)
        return _Chunk(rows, positions, starts, table, make_sieves(team, sketches))

    def _run(self, askers: Some, claimants: Some, room: int) -> tuple[Array, _Findings, Arena]:
        """Also returns the asker in each lane."""
        team, screen, probes = self.team, self._screen, askers.part.probes[askers.positions]
        homes = claimants.part.probes[claimants.positions]
        probed = (np.bincount(probes.ravel(), minlength=self._clusters) > 0)[homes]
        order, starts = group_by(team, homes[probed], self._clusters)
        positions = claimants.positions[np.nonzero(probed)[0][order]].astype(np.int32)
        (places, cells, sizes), _ = group_into_panels(
            team, probes.ravel(), runs_of(np.diff(starts))
        )
        lanes = askers.positions[places // probes.shape[1]].astype(np.int32)
        out = _Findings(
            np.full(len(lanes), NOBODY, np.int32),
            np.empty((team.size, room), np.int64),
            np.zeros((team.size, 8), np.int64),
        )
        arena = make_arena(team, screen, min(len(positions), CLAIMANTS))
        for first in range(0, len(positions), CLAIMANTS):
            own = positions[first : first + CLAIMANTS]
            chunk = self._chunk(claimants.part.rows, own, (starts - first).clip(0, len(own)))
            clusters = np.flatnonzero(counts := np.diff(chunk.starts))
            begin, end = np.searchsorted(cells, [clusters[0], clusters[-1] + 1]).tolist()
            span = slice(begin * LANES, end * LANES)
            grouping = Grouping(lanes[span], cells[begin:end], sizes[begin:end])
            panels = make_panels(team, askers.part.rows, screen, grouping.order)
            panels = panels._replace(row_codes=askers.part.codes)
            cost = panel_cycles(screen, counts[grouping.cells].mean()) + LANES * screen.d
            args = (panels, grouping), chunk, self.limit, (arena, row_buffers(team, screen.d))
            work = panel_tasks(team, end - begin, cost / (4 if self._sketcher else 1))
            team.run(_search, *work, *args, out._replace(firsts=out.firsts[span]))
            if out.counts.max() > room:
                break
        return lanes, out, arena

    def first_claimants(self, askers: Some, claimants: Some) -> tuple[Array, Array]:
        """The askers that are near a claimant that they meet, and the first such."""
        lanes, out, _ = self._run(askers, claimants, 0)
        found = out.firsts != NOBODY
        keys = np.sort(lanes[found].astype(np.int64) << 32 | out.firsts[found])
        keys = keys[np.diff(keys >> 32, prepend=-1) > 0]
        return keys >> 32, keys & NOBODY

    def possible_pairs(self, rows: Some) -> Array | None:
        """As claimant << 32 | asker, in order: all that the screen leaves, or None if too many."""
        entries = len(rows.positions) * rows.part.probes.shape[1]
        room = min(PAIRS + PAIRS_EACH * entries, entries**2)
        _, (_, pairs, counts), _ = self._run(rows, rows, room)
        if counts.max() > room:
            return None
        return np.sort(
            np.concatenate([own[:c] for own, c in zip(pairs, counts[:, 0], strict=True)])
        )
