"""Labelling rows among many centres: a cheap guess first, which sketches then put right."""

import math

from ..arrays import Array, spread_rows
from ..kernels.exact.grouping import gather, scatter
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team
from ..kernels.screening.confined import (
    group_into_panels,
    in_row_order,
    label_confined,
    listed_by_cell,
)
from ..kernels.screening.ordering import order_by_label
from ..kernels.screening.panels import Arena, Panels, make_panels
from ..kernels.screening.screen import Table
from ..kernels.screening.search import label_rows
from ..kernels.screening.survey import labels_only
from .sketching import guessed_radii, may_pay, order_by_radius, survey_if_it_pays


def guess_labels(team: Team, panels: Panels, table: Table, arena: Arena) -> Array:
    """Some centres stand for cells, and a row takes the nearest centre in its nearest cell."""
    centers = table.exact
    chosen = spread_rows(len(centers), math.isqrt(len(centers)))
    cells = table._replace(
        exact=centers[chosen], codes=table.codes[chosen], remainders=table.remainders[:0]
    )
    theirs = label_rows(team, make_panels(team, view_rows(centers), panels.screen), cells, arena)
    choices = listed_by_cell(theirs, len(chosen))
    grouping = group_into_panels(team, label_rows(team, panels, cells, arena), choices)
    panels = panels._replace(order=grouping.order)
    found = label_confined(team, panels, grouping, choices, table, arena)
    return in_row_order(team, grouping, found, panels.rows.n)


def label_exactly(
    team: Team, panels: Panels, table: Table, arena: Arena, guesses: Array | None = None
) -> Array:
    """Each row's nearest centre, by sketches where they pay. The panels must not be stored."""
    rows, k = panels.rows, len(table.exact)
    if may_pay(panels.screen, rows.n, k):
        guesses = guess_labels(team, panels, table, arena) if guesses is None else guesses
        radii = guessed_radii(team, rows, panels.screen, table.exact, guesses)
        order = order_by_label(team, rows, guesses, table.exact, bisect=False)
        order = order_by_radius(team, order, radii)
        found = labels_only(gather(team, guesses, order), gather(team, radii, order))
        if survey_if_it_pays(team, panels._replace(order=order), table, arena, found):
            return scatter(team, found.labels, order, rows.n)
    return label_rows(team, panels, table, arena)
