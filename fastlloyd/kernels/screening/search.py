"""The nearest centres of every row, with nothing known beforehand."""

import numpy as np

from ...arrays import Array, aligned, ceil_div
from ..exact.rows import distance, read_row
from ..runtime.compiler import parallel
from ..runtime.threads import Team
from ..simd.memory import at, load, store
from ..simd.target import LANES
from ..simd.vector import bits, lowest_bit, maximum, minimum, splat
from .panels import (
    EXACT,
    Arena,
    Panels,
    make_arena,
    open_panel,
    panel_count,
    panel_tasks,
    want_panel,
    workspace,
)
from .screen import Screen, Table
from .sweep import (
    FAR,
    forget_upper,
    horizon,
    list_every_center,
    resolve,
    row_errors,
    score,
    shortlist,
    sweep,
    upper_bound,
)


def panel_cycles(screen: Screen, k: int) -> float:
    """A guess at the cost of scoring one panel against ``k`` centres."""
    return (k + 50) * (screen.words + 8.0)


@parallel
def _label(
    task: int, worker: int, size: int, panels: Panels, table: Table, arena: Arena, labels: Array
) -> None:
    work, k = workspace(arena, worker), len(table.exact)
    list_every_center(work, k)
    near, contested, own = 0, 0, work.labels
    for p in range(task * size, min(task * size + size, len(labels) // LANES)):
        want_panel(panels, p + 1, work)
        panel = open_panel(panels, p, work)
        forget_upper(work)
        found = sweep(panels.screen, table, panel, work, 0, k, 0, False)
        resolve(panels.rows, table, work, near, contested, own)
        near, own = found, at(labels, p * LANES)
        contested = shortlist(panels.rows, panels.screen, table, panel, work, near, own)
    resolve(panels.rows, table, work, near, contested, own)


def label_rows(team: Team, panels: Panels, table: Table, arena: Arena, labels: Array) -> None:
    """Write each row's nearest centre to ``labels``, which is padded to whole panels."""
    cost = panel_cycles(panels.screen, len(table.exact))
    tasks, size, cycles = panel_tasks(team, panel_count(panels.rows.n), cost)
    team.run(_label, tasks, cycles, size, panels, table, arena, labels)


@parallel
def _rank(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    table: Table,
    arena: Arena,
    shortlists: Array,
    labels: Array,
    distances: Array,
) -> None:
    rows, screen, work = panels.rows, panels.screen, workspace(arena, worker)
    k, m, uppers = len(table.exact), labels.shape[1], at(shortlists[worker], 0)
    list_every_center(work, k)
    for p in range(task * size, min(task * size + size, ceil_div(rows.n, LANES))):
        panel = open_panel(panels, p, work)
        error, fuzz = row_errors(screen, panel)
        score(screen, table, panel, work.listed, k, work.scores, work.errors, work)
        for rank in range(m):
            store(uppers, rank * LANES, splat(np.float32(FAR), LANES))
        last = splat(np.float32(FAR), LANES)
        for c in range(k):  # keep each lane's m least upper bounds, sorted
            value = load(work.scores, c * LANES, LANES)
            if bits(value < last * last):
                upper = upper_bound(value, fuzz, error + work.errors[c], screen.slack)
                for rank in range(m):
                    kept = load(uppers, rank * LANES, LANES)
                    last, upper = minimum(kept, upper), maximum(kept, upper)
                    store(uppers, rank * LANES, last)
        reach = horizon(last, error, screen.slack)
        for c in range(k):
            limit = reach + work.errors[c]
            work.rival_lanes[c] = bits(load(work.scores, c * LANES, LANES) <= limit * limit)
        for lane in range(min(LANES, rows.n - p * LANES)):
            i = p * LANES + lane
            read_row(rows, i, work.row)
            best, names, found = at(distances, i * m), at(labels, i * m), 0
            for block in range(0, k, 16):
                rivals = bits((load(work.rival_lanes, block, 16) & (1 << lane)) != 0)
                rivals &= (1 << min(k - block, 16)) - 1
                while rivals:
                    c = block + lowest_bit(rivals)
                    rivals &= rivals - 1
                    exact = distance(work.row, at(table.exact, c * rows.d), rows.d)
                    work.tally[EXACT] += 1
                    rank, found = found, min(found + 1, m)
                    while rank > 0 and exact < best[rank - 1]:
                        if rank < m:
                            best[rank], names[rank] = best[rank - 1], names[rank - 1]
                        rank -= 1
                    if rank < m:
                        best[rank], names[rank] = exact, c


def rank_centers(team: Team, panels: Panels, table: Table, m: int) -> tuple[Array, Array]:
    """Each row's ``m`` nearest centres in order, and their distances. Rows are in natural order."""
    n, k = panels.rows.n, len(table.exact)
    labels, distances = np.empty((n, m), np.int32), np.empty((n, m))
    cost = panel_cycles(panels.screen, k) + LANES * m * (panels.rows.d + m)
    tasks, size, cycles = panel_tasks(team, panel_count(n), cost)
    arena = make_arena(team, panels.screen, k, keep_scores=True)
    shortlists = aligned((team.size, m * LANES), np.float32)
    team.run(_rank, tasks, cycles, size, panels, table, arena, shortlists, labels, distances)
    return labels, distances
