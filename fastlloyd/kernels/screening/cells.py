"""Rows grouped into cells, each of which has its own list of centres to choose among."""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, Array, Int32, Int64, aligned
from ..exact.grouping import group_by
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import at, copy_bytes, pointer
from ..simd.target import LANES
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
    task: int, worker: int, size: int, rows: Int32[D1], firsts: Int64[D1], grouping: Grouping
) -> None:
    expect((len(grouping.order) == len(firsts) * LANES) & (len(grouping.sizes) == len(firsts)))
    for p in range(task * size, min(task * size + size, len(firsts))):
        for lane in range(LANES):
            grouping.order[p * LANES + lane] = rows[firsts[p] + min(lane, grouping.sizes[p] - 1)]


def group_into_panels(team: Team, cells: Array, choices: Choices) -> Grouping:
    """``cells`` has the cell of each row."""
    rows, starts = group_by(team, cells, len(choices.starts) - 1)
    counts = (np.diff(starts) + LANES - 1) // LANES * (choices.counts > 0)
    owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    firsts = (starts[:-1] - (counts.cumsum() - counts) * LANES)[owners]
    firsts += np.arange(len(owners)) * LANES
    sizes = np.minimum(starts[1:][owners] - firsts, LANES).astype(np.int32)
    grouping = Grouping(np.empty(len(owners) * LANES, np.int32), owners, sizes)
    team.run(_fill, *panel_tasks(team, len(owners), 2 * LANES), rows, firsts, grouping)
    return grouping


def cells_as_labels(grouping: Grouping) -> Array:
    """Each lane's cell."""
    labels = aligned((len(grouping.order),), np.int32)
    by_panel = labels.reshape(-1, LANES)
    by_panel[:] = grouping.cells[:, None]
    partial = np.flatnonzero(grouping.sizes < LANES)
    filling = np.arange(LANES) >= grouping.sizes[partial, None]
    by_panel[partial] = np.where(filling, UNLABELLED, by_panel[partial])
    return labels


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
    out = np.full(n, others, np.int32)
    work = panel_tasks(team, len(grouping.cells), 3 * LANES)
    team.run(_spread_out, *work, grouping.order, labels, out)
    return out
