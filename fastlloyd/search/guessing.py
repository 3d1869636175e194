"""Labelling or ranking among many centres: a cheap guess first, which sketches then put right."""

import math

import numpy as np

from ..arrays import Array, spread_rows
from ..kernels.exact.grouping import gather, scatter
from ..kernels.exact.means import Means
from ..kernels.exact.measure import column_ranges
from ..kernels.exact.rows import view_rows
from ..kernels.exact.sums import Sums, make_grid
from ..kernels.runtime.threads import Team
from ..kernels.screening.cells import (
    Choices,
    Grouping,
    group_into_panels,
    in_row_order,
    listed_by_cell,
)
from ..kernels.screening.coding import CodedCenters
from ..kernels.screening.ordering import order_by_label
from ..kernels.screening.panels import Arena, Panels, make_arena, make_panels
from ..kernels.screening.ranking import Ranking, rank_centers, rank_within_reach
from ..kernels.screening.screen import FAR, CenterTable, all_to_screen
from ..kernels.screening.search import label_in_cells, label_rows
from ..kernels.screening.survey import Findings, labels_only
from .sketching import guessed_radii, may_pay, order_by_radius, plan_sketches, survey_if_it_pays

#: For a greater m, the m-th nearest centre in a row's own cell is too loose a bound.
MOST_RANKS = 16
_CELL_STEPS = 4


def _cut_into_cells(
    team: Team, panels: Panels, table: CenterTable, arena: Arena
) -> tuple[Panels, Grouping, Choices]:
    """Cells of centres, by a rough k-means, and the rows that are nearest to each.

    Cells around sampled centres would do in few columns. In many, a few would take nearly all.
    """
    centers, screen = table.exact, panels.screen
    middles = centers[spread_rows(len(centers), math.isqrt(len(centers)))]
    rows, k = view_rows(centers), len(middles)
    points, coded = make_panels(team, rows, screen, stored=True), CodedCenters(team, screen, k)
    sums = Sums(team, make_grid(rows.n, column_ranges(team, rows), 1.0, 1.0), k, rows.d)
    means = Means(team, sums.grid, k, rows.d, single=False, spherical=False)
    for _ in range(_CELL_STEPS):
        sums.follow(rows, cells := label_rows(team, points, coded.update(middles), arena))
        means.take(sums)
        means.place(middles)
    occupied, cells = np.unique(cells, return_inverse=True)
    choices, coded = listed_by_cell(cells, len(occupied)), CodedCenters(team, screen, len(occupied))
    nearest = label_rows(team, panels, coded.update(middles[occupied]), arena)
    grouping, _ = group_into_panels(team, nearest, choices)
    return panels._replace(order=grouping.order), grouping, choices


def guess_labels(team: Team, panels: Panels, table: CenterTable, arena: Arena) -> Array:
    """Each row's nearest centre in its own cell."""
    by_cell, grouping, choices = _cut_into_cells(team, panels, table, arena)
    found = label_in_cells(team, by_cell, grouping, choices, table, arena)
    return in_row_order(team, grouping, found, panels.rows.n)


def _line_up(
    team: Team, panels: Panels, table: CenterTable, guesses: Array, radii: Array
) -> tuple[Panels, Findings]:
    order = order_by_label(team, panels.rows, guesses, table.exact, bisect=False)
    order = order_by_radius(team, order, radii)
    found = labels_only(gather(team, guesses, order), gather(team, radii, order))
    return panels._replace(order=order), found


def label_exactly(
    team: Team, panels: Panels, table: CenterTable, arena: Arena, guesses: Array | None = None
) -> Array:
    """Each row's nearest centre, by sketches where they pay. The panels must not be stored."""
    rows, k = panels.rows, len(table.exact)
    if may_pay(panels.screen, rows.n, k):
        guesses = guess_labels(team, panels, table, arena) if guesses is None else guesses
        radii = guessed_radii(team, rows, panels.screen, table.exact, guesses)
        lined_up, found = _line_up(team, panels, table, guesses, radii)
        if survey_if_it_pays(team, lined_up, table, arena, found):
            return scatter(team, found.labels, lined_up.order, rows.n)
    return label_rows(team, panels, table, arena)


def rank_by_sketches(team: Team, panels: Panels, table: CenterTable, out: Ranking) -> list[Arena]:
    """Rank all the centres, if that pays. Returns the arenas that it used, or none if it did not.

    A row's m nearest centres are no farther than the m nearest in its own cell.
    """
    (n, m), k, screen = out.labels.shape, len(table.exact), panels.screen
    if not (len(out.distances) and m <= MOST_RANKS and may_pay(screen, n, k)):
        return []
    arena = make_arena(team, screen, k)
    used = [arena, rank_centers(team, *_cut_into_cells(team, panels, table, arena), table, out)]
    radii = all_to_screen(screen, out.distances[:, -1].copy()).astype(np.float32)
    if m > 1:
        radii[out.labels[:, -1] == out.labels[:, -2]] = FAR  # the cell has too few
    lined_up, found = _line_up(team, panels, table, out.labels[:, 0].copy(), radii)
    plans = plan_sketches(team, lined_up, table, found)
    for own, sketches, found in plans:
        used.append(rank_within_reach(team, own, sketches, found.upper, table, out))
    return used if plans else []
