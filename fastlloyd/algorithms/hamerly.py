"""Hamerly's algorithm (2010): two bounds a row.

``upper`` is at least the distance to the row's own centre, and ``lower`` at most the distance to
any other. While upper < lower, the label stands. Rows that fail are gathered into panels and
screened against every centre.
"""

import math

import numpy as np

from ..arrays import Array, ceil_div
from ..data.dense import DenseData
from ..kernels.exact.rows import Rows, distance, prefetch_row, read_row
from ..kernels.runtime.compiler import helper, parallel
from ..kernels.screening.panels import (
    EXACT,
    Arena,
    Work,
    code_members,
    panel_count,
    panel_tasks,
    workspace,
)
from ..kernels.screening.screen import FLOOR, OUTWARD, Screen, Table
from ..kernels.screening.search import panel_cycles
from ..kernels.screening.sweep import (
    decide,
    forget_upper,
    list_every_center,
    lower_of_others,
    sweep,
)
from ..kernels.simd.memory import at, load, stack, store
from ..kernels.simd.target import LANES
from .base import INWARD, ScreenedAlgorithm

_BLOCK = 2048
_BLOCK_ROOM = _BLOCK + LANES


@helper
def _rescan(
    rows: Rows, screen: Screen, table: Table, work: Work, labels: Array, upper: Array, lower: Array
) -> None:
    k = len(table.exact)
    code_members(rows, screen, work.members, work.row, work.panel)
    forget_upper(work)
    near = sweep(screen, table, work.panel, work, 0, k, 0, True)
    decide(rows, screen, table, work.panel, work, near, work.labels)
    store(work.gaps, 0, lower_of_others(screen, work.panel, work, work.labels, 0, k))
    for lane in range(LANES):
        i = work.members[lane]
        labels[i], upper[i], lower[i] = work.labels[lane], work.upper[lane], work.gaps[lane]


@parallel
def _assign(
    task: int,
    worker: int,
    size: int,
    rows: Rows,
    screen: Screen,
    table: Table,
    arena: Arena,
    first_time: bool,
    rivals_drift: Array,
    labels: Array,
    upper: Array,
    lower: Array,
) -> None:
    work, due, count = workspace(arena, worker), stack(_BLOCK_ROOM, np.int32), 0
    list_every_center(work, len(table.exact))
    for i in range(task * size, min(task * size + size, rows.n)):
        due[count] = i
        if not first_time:
            upper[i] = (upper[i] + table.drift[labels[i]]) * np.float32(OUTWARD)
            lower[i] = lower[i] * np.float32(INWARD) - rivals_drift[labels[i]]
        count += first_time or upper[i] >= lower[i]
    if not first_time:  # the exact distance to its own centre may yet save a row
        work.tally[EXACT] += count
        doubtful, count = count, 0
        for slot in range(doubtful):
            prefetch_row(rows, due[min(slot + 4, doubtful - 1)])
            i = due[count] = due[slot]
            read_row(rows, i, work.row)
            own = distance(work.row, at(table.exact, labels[i] * rows.d), rows.d)
            upper[i] = math.sqrt(own) * screen.gain * OUTWARD + FLOOR
            count += upper[i] >= lower[i]
    for slot in range(count, count + LANES):
        due[slot] = due[max(count - 1, 0)]
    for first in range(0, count, LANES):
        store(work.members, 0, load(due, first, LANES))
        _rescan(rows, screen, table, work, labels, upper, lower)


class Hamerly(ScreenedAlgorithm):
    keeps_scores = True

    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        self.upper, self.lower = np.empty((2, data.rows.n), np.float32)

    def _assign(self, table: Table) -> None:
        drift, rows = table.drift[: self.k], self.data.rows
        rivals_drift = np.full(self.k, drift.max())  # the farthest that any *other* centre moved
        rivals_drift[drift.argmax()] = np.partition(table.drift, -2)[-2]
        cost = panel_cycles(self.screen, self.k)
        _, _, cycles = panel_tasks(self.team, panel_count(rows.n), cost)
        size = LANES * max(1, min(_BLOCK // LANES, int(2e7 / cost)))
        self.team.run(
            _assign,
            ceil_div(rows.n, size),
            cycles,
            size,
            rows,
            self.screen,
            table,
            self.arena,
            self.passes == 0,
            rivals_drift,
            self.labels,
            self.upper,
            self.lower,
        )
