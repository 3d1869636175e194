"""The nearest centre of every row, with nothing known beforehand."""

import numpy as np

from ...arrays import D1, Array, Int32, aligned, round_up
from ..runtime.compiler import expect, parallel
from ..runtime.threads import Team
from ..simd.memory import at
from ..simd.target import LANES
from .labelling import label_panel, settle_near_calls
from .panels import (
    Arena,
    Panels,
    fit_together,
    open_panel,
    panel_count,
    panel_tasks,
    want_panel,
    workspace,
)
from .screen import Screen, Table
from .sweep import NOTHING, forget_upper, list_every_center, sweep


def panel_cycles(screen: Screen, k: int) -> float:
    """A guess at the cost of scoring one panel against ``k`` centres."""
    return (k + 50) * (screen.words + 8.0)


@parallel
def _label(
    task: int, worker: int, size: int, panels: Panels, table: Table, arena: Arena, labels: Int32[D1]
) -> None:
    work, k = workspace(arena, worker), len(table.exact)
    expect(fit_together(panels, table) & (k <= arena.room))
    expect(len(labels) == round_up(panels.rows.n, LANES))
    list_every_center(work, k)
    for p in range(task * size, min(task * size + size, len(labels) // LANES)):
        want_panel(panels, p + 1, work)
        panel = open_panel(panels, p, work)
        forget_upper(work)
        near = sweep(panels.screen, table, panel, work, 0, k, 0, NOTHING)
        label_panel(panels, table, panel, work, near, at(labels, p * LANES), 0)
    settle_near_calls(panels, table, work)


def label_rows(team: Team, panels: Panels, table: Table, arena: Arena) -> Array:
    """Each row's nearest centre."""
    n, cost = panels.rows.n, panel_cycles(panels.screen, len(table.exact))
    labels = aligned((round_up(n, LANES),), np.int32)
    team.run(_label, *panel_tasks(team, panel_count(n), cost), panels, table, arena, labels)
    return labels[:n]
