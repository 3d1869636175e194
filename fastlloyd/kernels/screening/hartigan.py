"""Hartigan's rule: each row takes the cluster where it would add the least inertia.

A row of weight w draws the mean of others, of weight W, toward itself by its *pull*, w / W. So it
would add only distance / (1 + pull) to another cluster, and adds distance x (1 + pull) to its own.

The screen divides all of a row's costs by its own cluster's factor, so that each is a distance
times some g <= 1. The bounds of ``sweep`` then hold for sqrt(g) x distance with g x score, as the
errors only shrink. The six roundings of g x score move its root by 3 u, which fits in the slack.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, Array, Float64, Int32, aligned
from ..exact.rows import absent_or_holds, distance, read_row
from ..runtime.compiler import expect, helper, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, at, load, stack, store
from ..simd.target import LANES
from ..simd.tile import NORM
from ..simd.vector import bits, convert, lane_numbers, lowest_bit, maximum, splat, sqrt, where
from .cells import UNLABELLED, Choices, Grouping, list_choices, typical_choices
from .labelling import choose_winners, closer_bracket, rivals_of_lane, want_contested
from .panels import (
    EXACT,
    Arena,
    Panels,
    Work,
    fit_together,
    open_panel,
    panel_tasks,
    want_panel,
    workspace,
)
from .screen import FAR, CenterTable, Screen
from .search import panel_cycles
from .sweep import horizon, row_errors, score, upper_bound

#: Rows move together, and many would rush at a tiny cluster. So no pull is above 1 / this.
LEAST_ROWS = 16.0
#: The least positive float64. Dividing by at least this gives a row without weight no pull.
TINY = 5e-324


class Pulls(NamedTuple):
    heat: float  # a row's pull on its own cluster counts this many times
    clusters: Float64[D1]  # the weight of each
    rows: Float64[D1]  # the weight of each, or empty if all have 1


class _Leaving(NamedTuple):
    """The rows of a panel."""

    cluster: int
    weights: Lanes  # float64
    discount: Lanes  # 1 / their factors in that cluster


@inlined
def _cost(pulls: Pulls, i: int, own: int, c: int, squared: float) -> float:
    """The definition."""
    weight = pulls.rows[i] if len(pulls.rows) else 1.0
    others = pulls.clusters[c] - weight if c == own else pulls.clusters[c]
    pull = weight / max(others, LEAST_ROWS * weight, TINY)
    return squared * (1 + pulls.heat * pull) if c == own else squared / (1 + pull)


@inlined
def _lane_pulls(weights: Lanes, others: Lanes) -> Lanes:
    return convert(weights / maximum(maximum(weights * LEAST_ROWS, others), TINY), np.float32)


@inlined
def _leaving(pulls: Pulls, work: Work, own: int, room: Pointer) -> _Leaving:
    for lane in range(LANES):
        room[lane] = pulls.rows[work.members[lane]] if len(pulls.rows) else 1.0
    weights = load(room, 0, LANES)
    factors = _lane_pulls(weights, pulls.clusters[own] - weights) * pulls.heat + 1
    return _Leaving(own, weights, 1 / factors)


@inlined
def _scales(pulls: Pulls, rows: _Leaving, c: int) -> Lanes:
    """Each lane's g."""
    if c == rows.cluster:
        return splat(np.float32(1), LANES)
    others = at(pulls.clusters, c)[0]
    if len(pulls.rows):
        return rows.discount / (_lane_pulls(rows.weights, others) + 1)
    return rows.discount * (1 / (1 + 1 / max(others, LEAST_ROWS)))


@inlined
def _keep_rivals(
    screen: Screen,
    pulls: Pulls,
    rows: _Leaving,
    errors: tuple[Lanes, Lanes],
    work: Work,
    count: int,
) -> int:
    """Drop the scored centres that are cheapest for no lane, and list the others as rivals."""
    (error, fuzz), kept = errors, 0
    best, scale, theirs = splat(np.float32(np.inf), LANES), error * 0 + 1, error * 0
    for slot in range(count):
        scales = _scales(pulls, rows, work.listed[slot])
        scaled = load(work.scores, slot * LANES, LANES) * scales
        store(work.near_scores, slot * LANES, scaled)
        lower = scaled < best
        best, scale = where(lower, scaled, best), where(lower, scales, scale)
        theirs = where(lower, work.errors[slot], theirs)
    upper = upper_bound(best / scale, fuzz, error + theirs, screen.slack)
    radius = horizon(where(upper < FAR, upper * sqrt(scale), FAR), error, screen.slack)
    for slot in range(count):
        limit = radius + work.errors[slot]
        lanes = bits(load(work.near_scores, slot * LANES, LANES) <= limit * limit)
        if lanes:
            store(work.scores, kept * LANES, load(work.scores, slot * LANES, LANES))
            work.rivals[kept], work.rival_lanes[kept] = work.listed[slot], lanes
            work.listed[kept] = work.listed[slot]
            kept += 1
    return kept


@inlined
def _add_remainders(
    screen: Screen, table: CenterTable, panel: Pointer, work: Work, count: int
) -> Lanes:
    """Score what the listed centres' codes leave out. Returns how low the new scores may be."""
    rest = CenterTable(table.exact, table.remainders, table.remainders, table.drift, table.worst)
    score(screen, rest, panel, work.listed, count, work.near_scores, work.errors, work)
    fuzz = splat(np.float32(0), LANES)
    for slot in range(count):
        norm, place = at(table.codes, work.listed[slot] * screen.words)[NORM], slot * LANES
        first, addition = load(work.scores, place, LANES), load(work.near_scores, place, LANES)
        low, high = closer_bracket(panel, first, addition, norm)
        store(work.scores, place, low)
        fuzz = maximum(fuzz, high - low)
    return fuzz


@helper
def _settle(
    panels: Panels,
    table: CenterTable,
    pulls: Pulls,
    work: Work,
    waiting: tuple[int, int, int],
    labels: Pointer,
) -> None:
    """Label a panel's contested lanes by the definition, ties to the lowest index."""
    rows, (own, count, contested) = panels.rows, waiting
    while contested:
        lane = lowest_bit(contested)
        contested &= contested - 1
        read_row(rows, work.doubted[lane], work.row)
        best, label = np.inf, 0
        for block in range(0, count, 16):
            rivals = rivals_of_lane(work, lane, block, count)
            while rivals:
                c = work.rivals[block + lowest_bit(rivals)]
                rivals &= rivals - 1
                squared = distance(work.row, at(table.exact, c * rows.d), rows.d)
                cost = _cost(pulls, work.doubted[lane], own, c, squared)
                work.tally[EXACT] += 1
                if (cost < best) | (cost == best) & (c < label):
                    best, label = cost, c
        labels[lane] = label


@parallel
def _relabel(
    task: int,
    worker: int,
    size: int,
    search: tuple[Panels, Grouping, Choices],
    table: CenterTable,
    pulls: Pulls,
    arena: Arena,
    labels: Int32[D1],
) -> None:
    """A panel's near calls wait while the next is scored, which fetches their rows."""
    (panels, grouping, choices), work = search, workspace(arena, worker)
    expect(fit_together(panels, table) & (arena.scored == arena.room))
    expect((len(labels) == len(grouping.cells) * LANES) & (len(pulls.clusters) == len(table.exact)))
    expect(absent_or_holds(pulls.rows, panels.rows.n))
    screen, room = panels.screen, stack(LANES, np.float64)
    waiting, found = (0, 0, 0), at(labels, 0)
    for p in range(task * size, min(task * size + size, len(grouping.cells))):
        own, real = grouping.cells[p], grouping.sizes[p]
        count = list_choices(work, choices, own, arena.room)
        want_panel(panels, p + 1, work)
        panel = open_panel(panels, p, work)
        score(screen, table, panel, work.listed, count, work.scores, work.errors, work)
        _settle(panels, table, pulls, work, waiting, found)
        rows, found = _leaving(pulls, work, own, room), at(labels, p * LANES)
        (error, fuzz), contested = row_errors(screen, panel), 0
        for closer in range(2 if len(table.remainders) else 1):
            if closer:
                fuzz = _add_remainders(screen, table, panel, work, count)
            count = _keep_rivals(screen, pulls, rows, (error, fuzz), work, count)
            contested = choose_winners(work, count, found) & (1 << real) - 1
            if not contested:
                break
        store(found, 0, where(lane_numbers(LANES) < real, load(found, 0, LANES), UNLABELLED))
        want_contested(panels, work, contested)
        waiting = own, count, contested
    _settle(panels, table, pulls, work, waiting, found)


def relabel_by_cost(
    team: Team,
    search: tuple[Panels, Grouping, Choices],
    table: CenterTable,
    pulls: Pulls,
    arena: Arena,
) -> Array:
    """Each lane's cheapest choice, where the cells are clusters. ``arena`` must keep scores."""
    panels, grouping, choices = search
    labels = aligned((len(grouping.order),), np.int32)
    cost = panel_cycles(panels.screen, typical_choices(grouping, choices))
    work = panel_tasks(team, len(grouping.cells), cost)
    team.run(_relabel, *work, search, table, pulls, arena, labels)
    return labels
