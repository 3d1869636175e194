"""Within each cluster, the first kept row that is near each row.

The rule: a cluster's rows are taken in order, and a row is *kept* unless an earlier kept row lies
within the limit, by the definition. The first such row *claims* it. A row that nothing has claimed
so far is *open*.

The work goes in rounds. In each cluster the first ``HEAD`` open rows are settled among themselves.
Those that are kept then claim what they can of the later rows, on all threads. So a worker never
holds more than ``HEAD`` codes, however large a cluster is.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import CACHE_LINE, D1, D3, Array, Float32, Float64, Int32, Int64, aligned
from ..kernels.exact.grouping import group_by
from ..kernels.exact.measure import row_buffers
from ..kernels.exact.rows import (
    WIDTH,
    Rows,
    distance,
    expect_buffers,
    expect_rows,
    read_row,
    row_address,
)
from ..kernels.runtime.compiler import expect, helper, inlined, parallel
from ..kernels.runtime.threads import Team
from ..kernels.screening.coding import encode_center
from ..kernels.screening.panels import CHUNK, Arena, Work, gather_members, make_arena, workspace
from ..kernels.screening.prefetch import clear_queue, want_row
from ..kernels.screening.screen import CenterTable, Screen, to_screen
from ..kernels.screening.sweep import horizon, score
from ..kernels.simd.memory import Pointer, at, load, pointer, prefetch, store
from ..kernels.simd.target import LANES, ROW_BIAS
from ..kernels.simd.tile import ERROR
from ..kernels.simd.vector import bits, lane_numbers, lowest_bit, minimum, splat

#: The rows of a cluster that one round settles, and the later rows that one task takes.
HEAD, TAIL = 2048, 4096
#: So much of a row is fetched, this many rows before it is coded.
_FETCHED_BYTES, _AHEAD = 4096, 6
#: A word with ``ROW_BIAS``, which is 128 or 0, in each byte. Adding that to a byte is an XOR.
_BIASES = int(np.full(4, ROW_BIAS, np.uint8).view(np.int32)[0])


class PairSearch(NamedTuple):
    rows: Rows
    screen: Screen  # around zero: a task shifts its rows itself
    limit: float  # a squared distance
    order: Int32[D1]  # the open rows, by cluster and then in order
    representatives: Int64[D1]  # for each row, the one that claimed it, or itself


class Tasks(NamedTuple):
    """Places in ``order``. The kept rows of first:settled may claim those of start:stop.

    If ``start`` is ``first``, the task is to settle a head.
    """

    first: Int64[D1]
    settled: Int64[D1]
    start: Int64[D1]
    stop: Int64[D1]


class Head(NamedTuple):
    """One worker's room for the rows that may claim others. ``work.listed`` has their slots."""

    first: int  # the place in ``order`` of slot 0
    table: (
        CenterTable  # only its codes: a slot for each row of the head, and then for a panel's rows
    )
    origin: Pointer  # the row in slot 0, so that the codes' errors are small beside the cluster
    row: Pointer


@inlined
def _code(search: PairSearch, head: Head, place: int, slot: int) -> None:
    """Code a row as a centre."""
    rows, screen, x = search.rows, search.screen, head.row
    later = search.order[min(place + _AHEAD, len(search.order) - 1)]
    prefetch(at(rows.scales, later))
    prefetch(at(search.representatives, later))
    start = row_address(rows, later)
    for offset in range(0, min(rows.row_bytes + CACHE_LINE - 1, _FETCHED_BYTES), CACHE_LINE):
        prefetch(start + offset)
    read_row(rows, search.order[place], x)
    for j in range(0, rows.d, WIDTH):  # as coding does for a screen with this origin
        store(x, j, load(x, j, WIDTH) - load(head.origin, j, WIDTH))
    code = at(head.table.codes, slot * screen.words)
    encode_center(screen, x, code)


@inlined
def _fill_panel(
    search: PairSearch, head: Head, work: Work, start: int, size: int, slot: int
) -> None:
    """Code some rows, from ``slot`` on. With a bias on its bytes, each code also serves a lane."""
    screen = search.screen
    for lane in range(size):
        work.members[lane] = search.order[start + lane]
        _code(search, head, start + lane, slot + lane)
    store(work.labels, 0, minimum(lane_numbers(LANES), size - 1) + slot)
    gather_members(head.table.codes, work.labels, work.panel)
    if screen.integer:
        words = pointer(work.panel, np.int32)
        for word in range(screen.header, screen.words):
            store(words, word * LANES, load(words, word * LANES, LANES) ^ _BIASES)


@inlined
def _want_panel(search: PairSearch, work: Work, start: int) -> None:
    """Queue, for the tile to fetch, the rows of the next panel that are not yet on their way."""
    clear_queue(work.ahead)
    for place in range(start + _AHEAD, min(start + LANES, len(search.order))):
        want_row(work.ahead, search.rows, search.order[place])


@inlined
def _list_unclaimed(
    search: PairSearch, head: Head, work: Work, start: int, stop: int, count: int
) -> int:
    """Add the slots of these places to a list of ``count``, and return its new length."""
    for place in range(start, stop):
        row = search.order[place]
        work.listed[count] = place - head.first
        count += search.representatives[row] == row
    return count


@helper
def _claim_exactly(search: PairSearch, head: Head, work: Work, slot: int, lanes: int) -> int:
    """Let one row claim those of ``lanes`` that the rule gives it, and return them."""
    claimant, claimed = search.order[head.first + slot], 0
    if search.representatives[claimant] != claimant:  # a row of its own panel has just taken it
        return 0
    read_row(search.rows, claimant, head.row)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        if work.members[lane] > claimant:
            read_row(search.rows, work.members[lane], work.row)
            if distance(work.row, head.row, search.rows.d) <= search.limit:
                search.representatives[work.members[lane]] = claimant
                claimed |= 1 << lane
    return claimed


@helper
def _claim(
    search: PairSearch, head: Head, work: Work, start: int, stop: int, open_lanes: int
) -> int:
    """Offer the panel to ``work.listed[start:stop]`` in turn. Returns the lanes still open."""
    screen = search.screen
    # A pair within the limit is at most ``upper`` apart in screen space, so by the bound of
    # ``horizon`` the root of its score is at most ``radius`` plus the claimant's error.
    upper = splat(np.float32(to_screen(screen, search.limit)), LANES)
    radius = horizon(upper, load(work.panel, ERROR * LANES, LANES), screen.slack)
    while open_lanes and start < stop:
        listed, count = at(work.listed, start), min(CHUNK, stop - start)
        score(screen, head.table, work.panel, listed, count, work.scores, work.errors, work)
        for entry in range(count):
            reach = radius + work.errors[entry]
            near = bits(load(work.scores, entry * LANES, LANES) <= reach * reach) & open_lanes
            if near:
                open_lanes &= ~_claim_exactly(search, head, work, listed[entry], near)
        start += count
    return open_lanes


@parallel
def _claim_rows(
    task: int,
    worker: int,
    search: PairSearch,
    tasks: Tasks,
    codes: Float32[D3],
    buffers: Float64[D3],
    arena: Arena,
) -> None:
    rows, room = search.rows, codes.shape[1] - LANES
    first, settled = tasks.first[task], tasks.settled[task]
    start, stop = tasks.start[task], tasks.stop[task]
    settling = start == first
    expect_rows(rows)
    expect_buffers(buffers, worker, 2, rows.d)
    expect((rows.d == search.screen.d) & (len(search.representatives) == rows.n))
    expect((worker < len(codes)) & (codes.shape[2] == search.screen.words) & (room <= arena.room))
    expect((stop <= len(search.order)) & ((stop if settling else settled) - first <= room))
    work, origin = workspace(arena, worker), at(buffers[worker], 0)
    none = codes[worker][0][:0]
    table = CenterTable(buffers[worker][:0], codes[worker], codes[worker][:0], none, none)
    head = Head(first, table, origin, at(buffers[worker][1], 0))
    read_row(search.rows, search.order[first], origin)
    kept = _list_unclaimed(search, head, work, first, settled, 0)
    for entry in range(kept):
        _code(search, head, first + work.listed[entry], work.listed[entry])
    for place in range(start, stop, LANES):
        size = min(LANES, stop - place)
        _fill_panel(search, head, work, place, size, place - first if settling else room)
        _want_panel(search, work, place + LANES)
        lanes = _claim(search, head, work, 0, kept, (1 << size) - 1)
        if settling:  # the panel's open rows meet each other, and those left are kept
            listed = _list_unclaimed(search, head, work, place, place + size, kept)
            _claim(search, head, work, kept, listed, lanes)
            kept = _list_unclaimed(search, head, work, place, place + size, kept)


def _plan_round(starts: Array) -> tuple[Tasks, Tasks]:
    """The tasks for the heads, and those for the tails. A cluster's only row needs none."""
    crowded = np.flatnonzero(np.diff(starts) > 1)
    firsts, ends = starts[crowded], starts[crowded + 1]
    middles = np.minimum(firsts + HEAD, ends)
    tails = [
        (first, middle, start, min(start + TAIL, end))
        for first, middle, end in np.column_stack((firsts, middles, ends))[middles < ends].tolist()
        for start in range(middle, end, TAIL)
    ]
    columns = np.array(tails, np.int64).reshape(-1, len(Tasks._fields)).T.copy()
    return Tasks(firsts, firsts, firsts, middles), Tasks(*columns)


def find_representatives(
    team: Team, rows: Rows, screen: Screen, labels: Array, limit: float
) -> Array:
    """For each row, the row that claims it, or itself. ``screen`` covers the rows' differences."""
    k, representatives = int(labels.max()) + 1, np.arange(rows.n)
    order, starts = group_by(team, labels, k)
    room = min(HEAD, np.diff(starts).max())
    codes = aligned((team.size, room + LANES, screen.words), np.float32)
    scratch = codes, row_buffers(team, rows.d, 2), make_arena(team, screen, int(room))
    while len(order):
        search = PairSearch(rows, screen, limit, order, representatives)
        heads, tails = _plan_round(starts)
        for tasks in (heads, tails):
            claimants = np.minimum(tasks.stop - tasks.first, HEAD)
            cycles = (tasks.stop - tasks.start) @ (claimants / LANES + 8) * (screen.words + 8)
            team.run(_claim_rows, len(tasks.first), cycles, search, tasks, *scratch)
        spans = zip(tails.start, tails.stop, strict=True)
        later = np.concatenate([order[:0], *(order[start:stop] for start, stop in spans)])
        order = later[representatives[later] == later]
        starts = np.searchsorted(labels[order], np.arange(k + 1))
    return representatives
