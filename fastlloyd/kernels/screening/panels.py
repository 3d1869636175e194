"""Panels of coded rows, stored or coded as they are read, and the scratch memory to work on one."""

from itertools import accumulate
from typing import Annotated, NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float32, Int32, Int64, aligned, ceil_div, round_up
from ..exact.rows import NATURAL, WIDTH, Rows, prefetch_onward, prefetch_row, row_address
from ..runtime.compiler import expect, helper, inlined, parallel, serial
from ..runtime.threads import Team
from ..simd.memory import Pointer, address_of, at, load, pointer, store
from ..simd.target import LANES
from ..simd.transpose import SIDE, transpose_codes
from ..simd.vector import lane_numbers, lowest_bit, minimum
from .coding import encode_row
from .prefetch import CAPACITY, clear_queue, want, want_row
from .screen import CenterTable, Screen

#: Centres scored between two looks at the results. Their scores stay in the first-level cache.
CHUNK = 128
#: What a worker tallies.
SCREENED, EXACT, BOXED, SKETCHED = range(4)
#: Of the panel whose near calls wait: how many rivals, which lanes, and its labels' address.
RIVALS, CONTESTED, DESTINATION = range(3)
NO_CODES = np.empty((0, 0), np.float32)


class Panels(NamedTuple):
    rows: Rows
    screen: Screen
    order: Int32[D1]  # the row in each lane, padded to whole panels; empty for the natural order
    codes: Float32[D2]  # (panels, words * LANES); with no panels, rows are coded as they are read
    row_codes: Float32[D2]  # (rows, words), to fill panels from instead; or with no rows


class Work(NamedTuple):
    """One worker's buffers."""

    row: Pointer  # float64
    panel: Pointer  # a panel coded on the spot
    members: Pointer  # int32: the row in each lane
    labels: Pointer  # int32: each lane's nearest centre
    upper: Pointer  # for each lane, an upper bound on the distance to its nearest centre
    listed: Pointer  # int32: centres to score
    marks: Pointer  # int32: some bits for each block of 16 centres
    gaps: Pointer  # for each listed centre: see sweep
    errors: Pointer
    scores: Pointer
    near: Pointer  # int32: the centres not yet ruled out
    near_errors: Pointer
    near_scores: Pointer
    rivals: Pointer  # int32: the near centres of the panel whose near calls are still open
    rival_lanes: Pointer  # int32: for each, the lanes that it may win
    doubted: Pointer  # int32: that panel's members
    waiting: Pointer  # int64: the rest of what is kept of it
    ahead: Pointer  # the prefetch queue
    tally: Pointer


class Arena(NamedTuple):
    """Scratch memory for each worker."""

    memory: Float32[D2]
    starts: Annotated[Work, int]  # where each buffer starts in a worker's memory, in words
    tally: Int64[D2]
    room: int  # for this many listed centres
    scored: int  # and this many centres' scores


def make_arena(team: Team, screen: Screen, k: int, keep_scores: bool = False) -> Arena:
    """Pages that a run never reaches, as most of ``near_scores``, cost no memory."""
    room = round_up(k, 16) + 32
    scored = room if keep_scores else min(room, CHUNK)
    sizes = Work(
        row=2 * round_up(screen.d + 1, WIDTH),
        panel=round_up(screen.words, SIDE) * LANES,
        members=LANES,
        labels=LANES,
        upper=LANES,
        listed=room,
        marks=round_up(room // 16, 16),
        gaps=room,
        errors=scored,
        scores=scored * LANES,
        near=room,
        near_errors=room,
        near_scores=room * LANES,
        rivals=room,
        rival_lanes=room,
        doubted=LANES,
        waiting=16,
        ahead=2 * CAPACITY,
        tally=0,  # it is kept apart, for Python to read
    )
    *starts, words = accumulate(sizes, initial=0)
    memory = aligned((team.size, words), np.float32)
    return Arena(memory, Work(*starts), tallies(team), room, scored)


def tallies(team: Team) -> Array:
    """Each worker's counts, on cache lines of its own."""
    return np.zeros((team.size, 16), np.int64)


@serial
def empty_tallies(tally: Int64[D2]) -> tuple[int, int]:
    """Returns the pairs that were screened or sketched, and the exact distances."""
    expect(tally.shape[1] > SKETCHED)
    screened = exact = 0
    for own in tally:
        screened, exact = screened + own[SCREENED] + own[SKETCHED], exact + own[EXACT]
        own[SCREENED] = own[SKETCHED] = own[EXACT] = own[BOXED] = 0
    return screened, exact


@inlined
def workspace(arena: Arena, worker: int) -> Work:
    expect(worker < len(arena.memory))
    floats, starts = at(arena.memory, worker * arena.memory.shape[1]), arena.starts
    ints = pointer(floats, np.int32)
    work = Work(
        row=pointer(at(floats, starts.row), np.float64),
        panel=at(floats, starts.panel),
        members=at(ints, starts.members),
        labels=at(ints, starts.labels),
        upper=at(floats, starts.upper),
        listed=at(ints, starts.listed),
        marks=at(ints, starts.marks),
        gaps=at(floats, starts.gaps),
        errors=at(floats, starts.errors),
        scores=at(floats, starts.scores),
        near=at(ints, starts.near),
        near_errors=at(floats, starts.near_errors),
        near_scores=at(floats, starts.near_scores),
        rivals=at(ints, starts.rivals),
        rival_lanes=at(ints, starts.rival_lanes),
        doubted=at(ints, starts.doubted),
        waiting=pointer(at(floats, starts.waiting), np.int64),
        ahead=pointer(at(floats, starts.ahead), np.int64),
        tally=at(arena.tally, worker * arena.tally.shape[1]),
    )
    clear_queue(work.ahead)
    work.waiting[CONTESTED] = 0
    return work


@inlined
def fit_together(panels: Panels, table: CenterTable) -> bool:
    """Whether rows, codes and centres all have the widths of one screen."""
    screen = panels.screen
    rows_fit = (panels.rows.d == screen.d) & (panels.codes.shape[1] == screen.words * LANES)
    rows_fit &= len(panels.row_codes) == 0 or panels.row_codes.shape == (
        panels.rows.n,
        screen.words,
    )
    rows_fit &= len(table.remainders) == 0 or table.remainders.shape == table.codes.shape
    return rows_fit & (table.exact.shape[1] == screen.d) & (table.codes.shape[1] == screen.words)


@helper
def code_members(rows: Rows, screen: Screen, members: Pointer, x: Pointer, panel: Pointer) -> None:
    for lane in range(4):
        prefetch_row(rows, members[lane])
    for lane in range(LANES):
        if lane + 4 < LANES:
            prefetch_row(rows, members[lane + 4])
        encode_row(screen, rows, members[lane], x, at(panel, lane), LANES)


@helper
def gather_members(row_codes: Array, members: Pointer, panel: Pointer) -> None:
    """Reads up to a cache line past a code, which an aligned array has to spare."""
    for lane in range(0, LANES, SIDE):
        transpose_codes(at(row_codes, 0), row_codes.shape[1], at(members, lane), at(panel, lane))


@inlined
def list_members(panels: Panels, p: int, members: Pointer) -> None:
    """The last panel is filled up with copies of its last row."""
    if len(panels.order):
        store(members, 0, load(panels.order, p * LANES, LANES))
    else:
        store(members, 0, minimum(lane_numbers(LANES), panels.rows.n - 1 - p * LANES) + p * LANES)


@inlined
def prefetch_lanes(rows: Rows, members: Pointer, lanes: int) -> None:
    """Ask for the rows of the lanes in a mask, before any of them is read."""
    while lanes:
        prefetch_row(rows, members[lowest_bit(lanes)])
        lanes &= lanes - 1


@inlined
def open_panel(panels: Panels, p: int, work: Work) -> Pointer:
    """Fill in ``work.members``, and return the panel's codes."""
    list_members(panels, p, work.members)
    if len(panels.codes):
        return at(panels.codes, p * panels.codes.shape[1])
    if len(panels.row_codes):
        gather_members(panels.row_codes, work.members, work.panel)
    else:
        code_members(panels.rows, panels.screen, work.members, work.row, work.panel)
    return work.panel


@inlined
def want_panel(panels: Panels, p: int, work: Work) -> None:
    """Queue what :func:`open_panel` will read, if there is such a panel."""
    rows = panels.rows
    if p < len(panels.codes):
        want(work.ahead, address_of(at(panels.codes[p], 0)), 4 * panels.codes.shape[1])
    elif len(panels.row_codes):
        start, size = address_of(at(panels.row_codes, 0)), 4 * panels.row_codes.shape[1]
        for place in range(p * LANES, min(p * LANES + LANES, len(panels.order))):
            want(work.ahead, start + at(panels.order, place)[0] * size, size)
    elif len(panels.order):
        for place in range(p * LANES, min(p * LANES + LANES, len(panels.order))):
            want_row(work.ahead, rows, at(panels.order, place)[0])
    elif p * LANES < rows.n and rows.stride == rows.row_bytes:
        want(work.ahead, row_address(rows, p * LANES), LANES * rows.stride)


@parallel
def _store_panels(task: int, worker: int, size: int, panels: Panels, arena: Arena) -> None:
    expect(panels.codes.shape[1] == panels.screen.words * LANES)
    work = workspace(arena, worker)
    for p in range(task * size, min(task * size + size, len(panels.codes))):
        list_members(panels, p, work.members)
        code_members(panels.rows, panels.screen, work.members, work.row, at(panels.codes[p], 0))


def panel_count(n: int) -> int:
    return ceil_div(n, LANES)


def panel_bytes(n: int, screen: Screen) -> int:
    return panel_count(n) * LANES * screen.words * 4


def panel_tasks(team: Team, panels: int, cycles_each: float) -> tuple[int, float, int]:
    """For :meth:`Team.run`: the number of tasks, the cycles in all, and the panels in each."""
    size = max(1, min(int(400_000 / cycles_each), panels // (16 * team.size)))
    return ceil_div(panels, size), panels * cycles_each, size


def make_panels(
    team: Team, rows: Rows, screen: Screen, order: Array = NATURAL, stored: bool = False
) -> Panels:
    count = panel_count(len(order) or rows.n) if stored else 0
    codes = aligned((count, screen.words * LANES), np.float32)
    panels = Panels(rows, screen, order, codes, NO_CODES)
    if stored:
        work = panel_tasks(team, count, LANES * (rows.d + 30))
        team.run(_store_panels, *work, panels, make_arena(team, screen, 0))
    return panels


@parallel
def _code_rows(
    task: int, worker: int, size: int, rows: Rows, screen: Screen, arena: Arena, out: Float32[D2]
) -> None:
    expect((out.shape == (rows.n, screen.words)) & (rows.d == screen.d))
    x = workspace(arena, worker).row
    for i in range(task * size * LANES, min((task + 1) * size * LANES, rows.n)):
        prefetch_onward(rows, i)
        encode_row(screen, rows, i, x, at(out, i * screen.words), 1)


def code_rows(team: Team, rows: Rows, screen: Screen) -> Array:
    """Codes that lie row by row, for rows that will be put into panels in many orders."""
    codes = aligned((rows.n, screen.words), np.float32)
    work = panel_tasks(team, panel_count(rows.n), LANES * (rows.d + 30))
    team.run(_code_rows, *work, rows, screen, make_arena(team, screen, 0), codes)
    return codes


def slice_panels(panels: Panels, span: slice) -> Panels:
    """Some of the panels of an order."""
    lanes = slice(span.start * LANES, span.stop * LANES)
    return panels._replace(order=panels.order[lanes], codes=panels.codes[span])
