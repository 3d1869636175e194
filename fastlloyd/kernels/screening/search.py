"""The nearest centre of every row, among all or among its cell's, with no bounds to go by."""

import numpy as np

from ...arrays import D1, Array, Int32, aligned, round_up
from ..runtime.compiler import expect, parallel
from ..runtime.threads import Team
from ..simd.memory import at, load, store
from ..simd.target import LANES
from ..simd.vector import lane_numbers, where
from .cells import UNLABELLED, Choices, Grouping, list_choices, runs_of, typical_choices
from .labelling import label_panel, settle_near_calls
from .panels import (
    CONTESTED,
    Arena,
    Panels,
    fit_together,
    open_panel,
    panel_count,
    panel_tasks,
    want_panel,
    workspace,
)
from .screen import CenterTable, Screen
from .sweep import NOTHING, forget_upper, list_every_center, sweep

_NO_CELLS = Grouping(*np.empty((3, 0), np.int32)), runs_of(np.empty(0, np.int64))


def panel_cycles(screen: Screen, k: int) -> float:
    """A guess at the cost of scoring one panel against ``k`` centres."""
    return (k + 50) * (screen.words + 8.0)


@parallel
def _label(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    cells: tuple[Grouping, Choices],
    table: CenterTable,
    arena: Arena,
    labels: Int32[D1],
) -> None:
    work, (grouping, choices) = workspace(arena, worker), cells
    count, real, in_cells = len(table.exact), LANES, len(grouping.cells) > 0
    expect(fit_together(panels, table) & (in_cells | (count <= arena.room)))
    expect(len(labels) == (len(grouping.cells) * LANES or round_up(panels.rows.n, LANES)))
    if not in_cells:
        list_every_center(work, count)
    for p in range(task * size, min(task * size + size, len(labels) // LANES)):
        if in_cells:
            count = list_choices(work, choices, grouping.cells[p], arena.room)
            real = grouping.sizes[p]
        want_panel(panels, p + 1, work)
        panel, own = open_panel(panels, p, work), at(labels, p * LANES)
        forget_upper(work)
        near = sweep(panels.screen, table, panel, work, 0, count, 0, NOTHING)
        label_panel(panels, table, panel, work, near, own, 0)
        if real < LANES:
            work.waiting[CONTESTED] &= (1 << real) - 1
            store(own, 0, where(lane_numbers(LANES) < real, load(own, 0, LANES), UNLABELLED))
    settle_near_calls(panels, table, work)


def label_rows(team: Team, panels: Panels, table: CenterTable, arena: Arena) -> Array:
    """Each row's nearest centre."""
    n, cost = panels.rows.n, panel_cycles(panels.screen, len(table.exact))
    labels = aligned((round_up(n, LANES),), np.int32)
    work = panel_tasks(team, panel_count(n), cost)
    team.run(_label, *work, panels, _NO_CELLS, table, arena, labels)
    return labels[:n]


def label_in_cells(
    team: Team,
    panels: Panels,
    grouping: Grouping,
    choices: Choices,
    table: CenterTable,
    arena: Arena,
) -> Array:
    """Each lane's nearest centre among its cell's choices."""
    labels = aligned((len(grouping.order),), np.int32)
    cost = panel_cycles(panels.screen, typical_choices(grouping, choices))
    work = panel_tasks(team, len(grouping.cells), cost)
    team.run(_label, *work, panels, (grouping, choices), table, arena, labels)
    return labels
