"""Panels of coded rows, stored or coded as they are read, and the scratch memory to work on one."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...arrays import Array, aligned, ceil_div, round_up
from ..exact.rows import NATURAL, WIDTH, Rows, prefetch_row, read_row, row_address
from ..runtime.compiler import helper, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Pointer, address_of, at, load, pointer, store
from ..simd.target import LANES, ROW_BIAS
from ..simd.vector import lane_numbers, minimum
from .ahead import CAPACITY, clear_queue, want, want_row
from .screen import Screen, encode

#: Centres scored between two looks at the results. Their scores stay in the first-level cache.
CHUNK = 128
#: What a worker tallies.
SCREENED, EXACT, BOXED = range(3)


class Panels(NamedTuple):
    rows: Rows
    screen: Screen
    order: Array  # the row in each lane, padded to whole panels; empty for the natural order
    codes: Array  # (panels, words * LANES); with no panels, rows are coded as they are read


class Arena(NamedTuple):
    """Scratch memory for each worker, and where each buffer of a :class:`Work` starts."""

    memory: Array
    starts: tuple[int, ...]
    tally: Array


class Work(NamedTuple):
    """One worker's buffers."""

    row: Pointer  # float64
    panel: Pointer  # a panel coded on the spot
    members: Pointer  # int32: the row in each lane
    labels: Pointer  # int32: each lane's nearest centre
    upper: Pointer  # for each lane, an upper bound on the distance to its nearest centre
    listed: Pointer  # int32: centres to score
    gaps: Pointer  # for each listed centre: see sweep
    errors: Pointer
    scores: Pointer
    near: Pointer  # int32: the centres not yet ruled out
    near_errors: Pointer
    near_scores: Pointer
    rivals: Pointer  # int32: the near centres of the panel whose near calls are still open
    rival_lanes: Pointer  # int32: for each, the lanes that it may win
    doubted: Pointer  # int32: that panel's members
    ahead: Pointer  # the prefetch queue
    tally: Pointer


def make_arena(team: Team, screen: Screen, k: int, keep_scores: bool = False) -> Arena:
    """Pages that a run never reaches, as most of ``near_scores``, cost no memory."""
    room = round_up(k, 16) + 32
    scored = room if keep_scores else min(room, CHUNK)
    sizes = [2 * round_up(screen.d + 1, WIDTH), screen.words * LANES, LANES, LANES, LANES]
    sizes += [room, room, scored, scored * LANES, room, room, room * LANES]
    sizes += [room, room, LANES, 2 * CAPACITY]
    starts = (0, *accumulate(sizes))
    memory = aligned((team.size, starts[-1]), np.float32)
    return Arena(memory, starts, np.zeros((team.size, 16), np.int64))


@inlined
def workspace(arena: Arena, worker: int) -> Work:
    base, start = at(arena.memory, worker * arena.memory.shape[1]), arena.starts
    ints = pointer(base, np.int32)
    work = Work(
        pointer(base, np.float64),
        at(base, start[1]),
        at(ints, start[2]),
        at(ints, start[3]),
        at(base, start[4]),
        at(ints, start[5]),
        at(base, start[6]),
        at(base, start[7]),
        at(base, start[8]),
        at(ints, start[9]),
        at(base, start[10]),
        at(base, start[11]),
        at(ints, start[12]),
        at(ints, start[13]),
        at(ints, start[14]),
        pointer(at(base, start[15]), np.int64),
        at(arena.tally, worker * 16),
    )
    clear_queue(work.ahead)
    return work


@helper
def code_members(rows: Rows, screen: Screen, members: Pointer, x: Pointer, panel: Pointer) -> None:
    for lane in range(4):
        prefetch_row(rows, members[lane])
    for lane in range(LANES):
        if lane + 4 < LANES:
            prefetch_row(rows, members[lane + 4])
        read_row(rows, members[lane], x)
        encode(screen, x, 127, screen.step, ROW_BIAS, at(panel, lane), LANES)


@inlined
def list_members(panels: Panels, p: int, members: Pointer) -> None:
    """The last panel is filled up with copies of its last row."""
    if len(panels.order):
        store(members, 0, load(panels.order, p * LANES, LANES))
    else:
        store(members, 0, minimum(lane_numbers(LANES), panels.rows.n - 1 - p * LANES) + p * LANES)


@inlined
def open_panel(panels: Panels, p: int, work: Work) -> Pointer:
    """Fill in ``work.members``, and return the panel's codes."""
    list_members(panels, p, work.members)
    if len(panels.codes):
        return at(panels.codes, p * panels.codes.shape[1])
    code_members(panels.rows, panels.screen, work.members, work.row, work.panel)
    return work.panel


@inlined
def want_panel(panels: Panels, p: int, work: Work) -> None:
    """Queue what :func:`open_panel` will read, if there is such a panel."""
    rows = panels.rows
    if p < len(panels.codes):
        want(work.ahead, address_of(at(panels.codes[p], 0)), 4 * panels.codes.shape[1])
    elif len(panels.order):
        for place in range(p * LANES, min(p * LANES + LANES, rows.n)):
            want_row(work.ahead, rows, at(panels.order, place)[0])
    elif p * LANES < rows.n and rows.stride == rows.row_bytes:
        want(work.ahead, row_address(rows, p * LANES), LANES * rows.stride)


@parallel
def _store_panels(task: int, worker: int, size: int, panels: Panels, arena: Arena) -> None:
    work = workspace(arena, worker)
    for p in range(task * size, min(task * size + size, len(panels.codes))):
        list_members(panels, p, work.members)
        code_members(panels.rows, panels.screen, work.members, work.row, at(panels.codes[p], 0))


def panel_count(n: int) -> int:
    return ceil_div(n, LANES)


def panel_bytes(n: int, screen: Screen) -> int:
    return panel_count(n) * LANES * screen.words * 4


def panel_tasks(team: Team, panels: int, cycles_each: float) -> tuple[int, int, float]:
    """The number of tasks, the panels in each, and the cycles in all."""
    size = max(1, min(int(400_000 / cycles_each), panels // (8 * team.size)))
    return ceil_div(panels, size), size, panels * cycles_each


def make_panels(
    team: Team, rows: Rows, screen: Screen, order: Array = NATURAL, stored: bool = False
) -> Panels:
    count = panel_count(len(order) or rows.n) if stored else 0
    panels = Panels(rows, screen, order, aligned((count, screen.words * LANES), np.float32))
    if stored:
        tasks, size, cycles = panel_tasks(team, count, LANES * (rows.d + 30))
        team.run(_store_panels, tasks, cycles, size, panels, make_arena(team, screen, 0))
    return panels
