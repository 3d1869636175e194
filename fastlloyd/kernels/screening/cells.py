"""Rows grouped into cells, each of which has its own list of centres to choose among."""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, Array, Int32, Int64, aligned
from ..exact.grouping import filled, group_by
from ..exact.rows import absent_or_holds
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import at, copy_bytes, load_first, pointer, store
from ..simd.target import LANES
from ..simd.vector import lane_numbers, splat, where
from .panels import Work, panel_tasks

#: The label of a lane that only fills a panel, and of a row whose cell lists no centre.
UNLABELLED = -1


class Choices(NamedTuple):
    """The rows of cell ``c`` choose among ``centers[starts[c]:starts[c + 1]]``."""

    starts: Int64[D1]
    centers: Int32[D1]

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)


def runs_of(counts: Array) -> Choices:
    """Each cell has the next ``counts[c]`` centres."""
    starts = np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))
    return Choices(starts, np.arange(starts[-1], dtype=np.int32))


def listed_by_cell(cells: Array, count: int) -> Choices:
    """Each of ``count`` cells has the centres that lie in it."""
    starts = runs_of(np.bincount(cells, minlength=count)).starts
    return Choices(starts, np.argsort(cells, kind="stable").astype(np.int32))


def rows_of(table: Array) -> Choices:
    """Each cell has a row of a table of centres."""
    return Choices(np.arange(len(table) + 1) * table.shape[1], table.ravel())


class Grouping(NamedTuple):
    """Panels that each hold rows of one cell. A cell with no choices has none."""

    order: Int32[D1]  # the row in each lane; a cell's last row fills up its last panel
    cells: Int32[D1]  # of each panel
    sizes: Int32[D1]  # the lanes of each panel that are not filling


@parallel
def _fill(
    task: int,
    worker: int,
    size: int,
    by_cell: tuple[Int32[D1], Int64[D1]],
    firsts: Int64[D1],
    grouping: Grouping,
    labels: Int32[D1],
) -> None:
    """``by_cell`` has the rows and each cell's start in them, and ``firsts`` its first panel."""
    (rows, starts), panels = by_cell, len(grouping.cells)
    expect((len(grouping.order) == panels * LANES) & (len(grouping.sizes) == panels))
    expect((len(starts) == len(firsts)) & (firsts[-1] == panels) & (starts[-1] <= len(rows)))
    expect(absent_or_holds(labels, panels * LANES))
    cell, beyond = 0, len(firsts) - 1
    while beyond - cell > 1:
        middle = (cell + beyond) // 2
        cell, beyond = (middle, beyond) if firsts[middle] <= task * size else (cell, middle)
    for p in range(task * size, min(task * size + size, panels)):
        while firsts[cell + 1] <= p:
            cell += 1
        first = starts[cell] + (p - firsts[cell]) * LANES
        count = min(starts[cell + 1] - first, LANES)
        grouping.cells[p], grouping.sizes[p], real = cell, count, lane_numbers(LANES) < count
        members = load_first(rows, first, count, LANES)
        store(grouping.order, p * LANES, where(real, members, rows[first + count - 1]))
        if len(labels):
            store(labels, p * LANES, where(real, splat(np.int32(cell), LANES), UNLABELLED))


def group_into_panels(
    team: Team, cells: Array, choices: Choices, labelled: bool = False
) -> tuple[Grouping, Array]:
    """``cells`` has the cell of each row. If ``labelled``, that of each lane comes too."""
    rows, starts = group_by(team, cells, len(choices.starts) - 1)
    counts = (np.diff(starts) + LANES - 1) // LANES * (choices.counts > 0)
    firsts = np.concatenate(([0], counts.cumsum()))
    panels = int(firsts[-1])
    grouping = Grouping(*(np.empty(size, np.int32) for size in (panels * LANES, panels, panels)))
    labels = aligned((panels * LANES if labelled else 0,), np.int32)
    team.run(_fill, *panel_tasks(team, panels, 2 * LANES), (rows, starts), firsts, grouping, labels)
    return grouping, labels


def typical_choices(grouping: Grouping, choices: Choices) -> int:
    """About how many centres a panel meets."""
    some = grouping.cells[:: 1 + len(grouping.cells) // 64]
    return int((choices.starts[some + 1] - choices.starts[some]).sum()) // len(some)


@inlined
def list_choices(work: Work, choices: Choices, cell: int, room: int) -> int:
    """Copy a cell's choices to ``work.listed``, and count them."""
    first = choices.starts[cell]
    count = choices.starts[cell + 1] - first
    expect((count <= room) & (first + count <= len(choices.centers)))
    source = pointer(at(choices.centers, first), np.uint8)
    copy_bytes(pointer(work.listed, np.uint8), source, 4 * count)
    return count


@parallel
def _spread_out(
    task: int, worker: int, size: int, order: Int32[D1], labels: Int32[D1], out: Int32[D1]
) -> None:
    expect(len(labels) == len(order))
    for lane in range(task * size * LANES, min((task + 1) * size * LANES, len(order))):
        if labels[lane] != UNLABELLED:
            out[order[lane]] = labels[lane]


def in_row_order(
    team: Team, grouping: Grouping, labels: Array, n: int, others: Array | int = UNLABELLED
) -> Array:
    """``others`` label the rows that are in no panel."""
    out = filled(team, n, others)
    work = panel_tasks(team, len(grouping.cells), 3 * LANES)
    team.run(_spread_out, *work, grouping.order, labels, out)
    return out
