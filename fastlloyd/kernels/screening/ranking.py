"""The m nearest centres of every row, in order.

The screen finds a radius that surely holds m centres, and the definition ranks all that may lie
inside it. The centres are dealt into piles; if the best of m piles are inside, m centres are.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import D1, D2, D4, Array, Float32, Float64, Int32, aligned
from ..exact.rows import Rows, distance, read_row
from ..exact.sorting import sort_by_distance
from ..runtime.compiler import expect, helper, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, append_chosen, at, load, store
from ..simd.target import LANES
from ..simd.vector import bits, maximum, minimum, reinterpret, splat, where
from .cells import Choices, Grouping, list_choices
from .labelling import rivals_of_lane
from .panels import (
    CHUNK,
    EXACT,
    Arena,
    Panels,
    Work,
    fit_together,
    make_arena,
    open_panel,
    panel_tasks,
    want_panel,
    workspace,
)
from .prefetch import clear_queue
from .screen import FAR, CenterTable, Screen
from .search import panel_cycles
from .sieve import Sieves, make_sieves, sieve_of, sift
from .sketch import Sketches
from .sweep import horizon, row_errors, score, upper_bound

#: With this many piles for each centre wanted, the radius holds about 15% more than m.
_PILES_EACH, _LEAST_PILES = 4, 32
_BISECTIONS = 14


class Ranking(NamedTuple):
    labels: Int32[D2]  # (n, m)
    distances: Float64[D2]  # (n, m), or (0, m) if they are not wanted


class _Buffers(NamedTuple):
    """For each worker."""

    piles: Float32[D4]  # (workers, piles, 2, LANES): the best score, and its centre's error
    names: Int32[D2]  # a row's candidates, and as much room again to sort them
    distances: Float64[D2]


@inlined
def _deal(
    screen: Screen, table: CenterTable, panel: Pointer, work: Work, count: int, piles: Array
) -> int:
    """Score the listed centres. Leave an upper bound for each pile, and count the piles."""
    used, pile = min(len(piles), count), 0
    for first in range(0, count, CHUNK):
        size, scores = min(CHUNK, count - first), at(work.scores, first * LANES)
        score(
            screen, table, panel, at(work.listed, first), size, scores, at(work.errors, first), work
        )
        for slot in range(first, first + size):
            best, value = at(piles, 2 * pile * LANES), load(work.scores, slot * LANES, LANES)
            error = splat(work.errors[slot], LANES)
            if slot >= used:
                error = where(value < load(best, 0, LANES), error, load(best, LANES, LANES))
                value = minimum(value, load(best, 0, LANES))
            store(best, 0, value)
            store(best, LANES, error)
            pile = pile + 1 if pile + 1 < used else 0
    error, fuzz = row_errors(screen, panel)
    for pile in range(used):
        best = at(piles, 2 * pile * LANES)
        both = error + load(best, LANES, LANES)
        store(best, 0, upper_bound(load(best, 0, LANES), fuzz, both, screen.slack))
    return used


@inlined
def _radius(piles: Array, used: int, m: int) -> Lanes:
    """For each lane, a bound that ``m`` piles, or all, do not exceed. It bisects their bits."""
    lowest, highest = splat(np.float32(FAR), LANES), splat(np.float32(0), LANES)
    for pile in range(used):
        upper = load(piles, 2 * pile * LANES, LANES)
        lowest, highest = minimum(lowest, upper), maximum(highest, upper)
    low, high = reinterpret(lowest, np.int32), reinterpret(highest, np.int32)
    for _ in range(_BISECTIONS if m < used else 0):
        middle, inside = low + ((high - low) >> 1), splat(np.int32(0), LANES)
        for pile in range(used):
            upper = reinterpret(load(piles, 2 * pile * LANES, LANES), np.int32)
            inside = where(upper <= middle, inside + 1, inside)
        low, high = where(inside < m, middle, low), where(inside < m, high, middle)
    return reinterpret(high, np.float32)


@inlined
def list_rivals(work: Work, count: int, radius: Lanes) -> int:
    """List the centres that may lie within the horizon ``radius`` of some lane, with the lanes."""
    found = 0
    for slot in range(count):
        limit = radius + work.errors[slot]
        lanes = bits(load(work.scores, slot * LANES, LANES) <= limit * limit)
        work.rivals[found], work.rival_lanes[found] = work.listed[slot], lanes
        found += lanes != 0
    return found


@inlined
def _rank_lane(
    rows: Rows,
    table: CenterTable,
    work: Work,
    rivals: int,
    lane: int,
    names: Pointer,
    values: Pointer,
) -> int:
    """Sort one lane's rivals by the definition, and count them."""
    count = 0
    for block in range(0, rivals, 16):
        count = append_chosen(names, count, block, rivals_of_lane(work, lane, block, rivals))
    read_row(rows, work.members[lane], work.row)
    for place in range(count):
        names[place] = work.rivals[names[place]]
        values[place] = distance(work.row, at(table.exact, names[place] * rows.d), rows.d)
    work.tally[EXACT] += count
    sort_by_distance(values, names, count)
    return count


@helper
def _rank_panel(
    panels: Panels,
    table: CenterTable,
    work: Work,
    panel: Pointer,
    count: int,
    lanes: int,
    scratch: _Buffers,
    out: Ranking,
) -> None:
    """Rank the ``count`` listed centres for the first ``lanes`` rows. ``scratch`` is a worker's."""
    screen, m, piles = panels.screen, out.labels.shape[1], scratch.piles
    names, values = at(scratch.names, 0), at(scratch.distances, 0)
    upper = _radius(piles, _deal(screen, table, panel, work, count, piles), m)
    rivals = list_rivals(work, count, horizon(upper, row_errors(screen, panel)[0], screen.slack))
    for lane in range(lanes):
        found = _rank_lane(panels.rows, table, work, rivals, lane, names, values)
        i = work.members[lane]
        for rank in range(m):
            at(out.labels, i * m)[rank] = names[min(rank, found - 1)]
        for rank in range(m if len(out.distances) else 0):
            at(out.distances, i * m)[rank] = values[min(rank, found - 1)]


@inlined
def _own_buffers(buffers: _Buffers, arena: Arena, worker: int) -> _Buffers:
    expect((arena.scored == arena.room) & (buffers.names.shape[1] >= 2 * arena.room))
    return _Buffers(buffers.piles[worker], buffers.names[worker], buffers.distances[worker])


@parallel
def _rank(
    task: int,
    worker: int,
    size: int,
    search: tuple[Panels, Grouping, Choices],
    table: CenterTable,
    arena: Arena,
    buffers: _Buffers,
    out: Ranking,
) -> None:
    panels, grouping, choices = search
    expect(fit_together(panels, table) & (len(out.labels) == panels.rows.n))
    work, scratch = workspace(arena, worker), _own_buffers(buffers, arena, worker)
    for p in range(task * size, min(task * size + size, len(grouping.cells))):
        count = list_choices(work, choices, grouping.cells[p], arena.room)
        panel = open_panel(panels, p, work)
        _rank_panel(panels, table, work, panel, count, grouping.sizes[p], scratch, out)


@parallel
def _rank_sifted(
    task: int,
    worker: int,
    size: int,
    search: tuple[Panels, Sieves, Float32[D1]],
    table: CenterTable,
    arena: Arena,
    buffers: _Buffers,
    out: Ranking,
) -> None:
    (panels, sieves, reaches), k = search, len(table.exact)
    expect(fit_together(panels, table) & (len(out.labels) == panels.rows.n))
    expect((k <= arena.room) & (len(reaches) == len(panels.order)))
    work, scratch = workspace(arena, worker), _own_buffers(buffers, arena, worker)
    sieve = sieve_of(sieves, worker, k, False)
    for p in range(task * size, min(task * size + size, len(reaches) // LANES)):
        clear_queue(work.ahead)
        want_panel(panels, p + 1, work)
        panel = open_panel(panels, p, work)
        count = sift(sieve, panels.screen, panel, work, load(reaches, p * LANES, LANES))[0]
        _rank_panel(panels, table, work, panel, count, LANES, scratch, out)


def _run(
    team: Team, kernel: Any, search: tuple[Any, ...], most: int, table: CenterTable, out: Ranking
) -> Arena:
    """For panels that list at ``most`` so many centres. Returns the arena, for its tally."""
    panels, m = search[0], out.labels.shape[1]
    arena = make_arena(team, panels.screen, most, keep_scores=True)
    piles = min(max(_PILES_EACH * m, _LEAST_PILES), most)
    buffers = _Buffers(
        aligned((team.size, piles, 2, LANES), np.float32),
        aligned((team.size, 2 * arena.room), np.int32),
        aligned((team.size, 2 * arena.room), np.float64),
    )
    cost = panel_cycles(panels.screen, most) + LANES * m * (panels.rows.d / 4 + 50)
    work = panel_tasks(team, len(panels.order) // LANES, cost)
    team.run(kernel, *work, search, table, arena, buffers, out)
    return arena


def rank_centers(
    team: Team,
    panels: Panels,
    grouping: Grouping,
    choices: Choices,
    table: CenterTable,
    out: Ranking,
) -> Arena:
    """Rank each row's choices into ``out``; where they are too few, the last is repeated."""
    return _run(team, _rank, (panels, grouping, choices), int(choices.counts.max()), table, out)


def rank_within_reach(
    team: Team, panels: Panels, sketches: Sketches, reaches: Array, table: CenterTable, out: Ranking
) -> Arena:
    """Rank all the centres, for lanes that are known to have m of them within their ``reaches``."""
    search = panels, make_sieves(team, sketches), reaches
    return _run(team, _rank_sifted, search, len(table.exact), table, out)
