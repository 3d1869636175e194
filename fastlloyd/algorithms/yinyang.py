"""Yinyang k-means (Ding et al. 2015, simplified as by Newling and Fleuret 2016).

Centres form groups of neighbours, a whole number of tiles each. For each row, ``upper`` is at
least the distance to its own centre, and ``lower[group]`` at most the distance to any other
centre of that group. A panel scores a group when the bounds of any of its rows fail.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D3, Float32, Int32, Int64, aligned, ceil_div, round_up
from ..kernels.runtime.compiler import expect, parallel
from ..kernels.screening.labelling import decide
from ..kernels.screening.ordering import order_points
from ..kernels.screening.panels import Arena, Panels, open_panel, panel_tasks, want_panel, workspace
from ..kernels.screening.screen import CenterTable
from ..kernels.screening.search import panel_cycles
from ..kernels.screening.sweep import (
    NOTHING,
    SCORES,
    forget_upper,
    list_owners,
    lower_of_others,
    sweep,
)
from ..kernels.simd.memory import at, load, store
from ..kernels.simd.target import LANES
from ..kernels.simd.vector import bits
from .base import loosen
from .bounds import Bounds, widen
from .sorted import SortedAlgorithm

#: Groups hold a multiple of this many centres, which fills whole tiles on every CPU.
_LEAST_GROUP = 16


class Groups(NamedTuple):
    size: int
    centers: Int32[D1]  # group after group
    group_of: Int64[D1]
    drift: Float32[D1]  # the greatest in each group


@parallel
def _prune(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    table: CenterTable,
    arena: Arena,
    groups: Groups,
    first_time: bool,
    bounds: Bounds[D3],
) -> None:
    (held, uppers, lowers), k = bounds, len(table.exact)
    expect(len(groups.centers) == len(groups.group_of) == k <= len(groups.drift) * groups.size)
    expect(len(held) == len(uppers) == len(panels.order) == len(lowers) * LANES)
    expect(lowers.shape[1:] == (len(groups.drift), LANES) and table.exact.shape[1] == panels.rows.d)
    work, screen = workspace(arena, worker), panels.screen
    for p in range(task * size, min(task * size + size, len(lowers))):
        own, lower, upper = at(held, p * LANES), at(lowers[p], 0), at(uppers, p * LANES)
        for lane in range(LANES):
            upper[lane] = widen(upper[lane], table.drift[own[lane]])
        radius, due = load(upper, 0, LANES), 0
        for g in range(len(groups.drift)):
            bound = (
                radius * 0 if first_time else loosen(load(lower, g * LANES, LANES), groups.drift[g])
            )
            store(lower, g * LANES, bound)
            due |= bits(bound <= radius)
        if not due:
            continue
        want_panel(panels, p + 1, work)
        # Tighten the upper bounds on the rows' own centres, whose groups are then always scored.
        panel, count = open_panel(panels, p, work), list_owners(work, own)
        forget_upper(work)
        sweep(screen, table, panel, work, 0, count, 0, NOTHING)
        for slot in range(count):
            lower[groups.group_of[work.listed[slot]] * LANES] = 0
        radius, count = load(work.upper, 0, LANES), 0
        for g in range(len(groups.drift)):
            if bits(load(lower, g * LANES, LANES) <= radius):
                for place in range(g * groups.size, min(g * groups.size + groups.size, k)):
                    work.listed[count] = groups.centers[place]
                    count += 1
        near = sweep(screen, table, panel, work, 0, count, 0, SCORES)
        decide(panels, table, panel, work, near, own)
        store(upper, 0, load(work.upper, 0, LANES))
        for first in range(0, count, groups.size):
            bound = lower_of_others(
                screen, panel, work, own, first, min(first + groups.size, count)
            )
            store(lower, groups.group_of[work.listed[first]] * LANES, bound)


class Yinyang(SortedAlgorithm):
    keeps_scores = True

    def _allocate(self, table: CenterTable, budget: int) -> None:
        """Groups widen as k grows, to keep their bounds within the budget."""
        affordable = max(1, budget // (4 * len(self.labels)))
        size = round_up(ceil_div(self.k, affordable), _LEAST_GROUP)
        centers, count = order_points(self.team, table.exact, size), ceil_div(self.k, size)
        group_of = np.argsort(centers) // size
        self.groups = Groups(size, centers, group_of, np.empty(count, np.float32))
        lower = aligned((len(self.labels) // LANES, count, LANES), np.float32)
        self.bounds = Bounds(self.labels, np.zeros(len(self.labels), np.float32), lower)

    def _prune(self, table: CenterTable, first_time: bool) -> None:
        groups = self.groups
        edges = np.arange(0, self.k, groups.size)
        np.maximum.reduceat(table.drift[groups.centers], edges, out=groups.drift)
        cost = panel_cycles(self.screen, self.k)
        tasks, cycles, size = panel_tasks(self.team, len(self.bounds.lower), cost)
        args = size, self.panels, table, self.arena, groups, first_time, self.bounds
        self.team.run(_prune, tasks, cycles, *args)
