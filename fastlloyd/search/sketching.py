"""Whether sketches pay for some rows and centres, and how long they should be.

The choice changes only speed, so it may rest on NumPy's linear algebra.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array, ceil_div, round_up, spread_rows
from ..kernels.exact.grouping import gather, group_by
from ..kernels.exact.measure import own_distances, take_rows
from ..kernels.exact.rows import Rows, view_rows
from ..kernels.runtime.limits import serial_blas
from ..kernels.runtime.threads import Team
from ..kernels.screening.panels import (
    SCREENED,
    Arena,
    Panels,
    make_arena,
    make_panels,
    slice_panels,
)
from ..kernels.screening.screen import (
    NO_COLUMNS,
    CenterTable,
    Screen,
    all_to_screen,
    covers,
    reflected,
)
from ..kernels.screening.sketch import Sketches, make_sketcher, sketch_rows
from ..kernels.screening.survey import Findings, labels_only, survey
from ..kernels.simd.target import LANES

#: With fewer columns or centres, the work around the tile outweighs what a sketch saves.
FEWEST_COLUMNS, FEWEST_CENTERS = 48, 2048
#: Finding the axes costs as much as scoring this many pairs, and this many more for each column².
SETUP_PAIRS, AXES_PAIRS = 1 << 26, 1000
#: The lengths to try, as shares of the columns.
SHARES = (1 / 16, 3 / 32, 1 / 8, 5 / 32, 3 / 16, 1 / 4, 5 / 16, 3 / 8, 1 / 2)
#: A pass on sketches must cost less than this share of a full one.
WORTHWHILE = 0.85
#: The work around the tile for each pair, in columns: for a sketch, and for a score.
_AROUND_SKETCH, _AROUND_SCORE = 10, 36
#: Scattered centres take this many times as long to score as a run of them.
_SCATTERED = 1.4
#: Rows near their centres need only short sketches, so rows are classed by these quantiles.
CLASS_EDGES = (0, 0.2, 0.4, 0.6, 0.75, 0.87, 0.95, 1)
_AXES_SAMPLE, _BOX_SAMPLE, _RADIUS_SAMPLE, _TRIAL_PANELS = 8192, 256, 4096, 16
_LONGEST = 512


def may_pay(screen: Screen, n: int, k: int) -> bool:
    large = n * k >= SETUP_PAIRS + AXES_PAIRS * screen.d**2
    return screen.integer and screen.d >= FEWEST_COLUMNS and k >= FEWEST_CENTERS and large


@serial_blas()
def principal_axes(points: Array, wide: Array = NO_COLUMNS) -> Array:
    """As rows, the widest first. They are those of the other columns than the ``wide`` ones."""
    others = np.delete(np.arange(points.shape[1]), wide)
    centred = (points - points.mean(axis=0))[:, others]
    centred /= max(np.abs(centred).max(), np.finfo(float).tiny)
    centred, axes = centred.astype(np.float32), np.zeros((len(others), points.shape[1]))
    axes[:, others] = np.linalg.eigh(centred.T @ centred)[1].T[::-1]
    return axes


def guessed_radii(team: Team, rows: Rows, screen: Screen, centers: Array, guesses: Array) -> Array:
    """For each row, an upper bound on the distance to its centre, tighter than codes give."""
    return all_to_screen(screen, own_distances(team, rows, centers, guesses)).astype(np.float32)


def order_by_radius(team: Team, order: Array, radii: Array) -> Array:
    """The same order within each class of rows, and one class after another."""
    classes = np.zeros(len(radii), np.int8)
    for edge in np.quantile(radii[spread_rows(len(radii), _RADIUS_SAMPLE)], CLASS_EDGES[1:-1]):
        classes += radii > np.float32(edge)
    classes = gather(team, classes.astype(np.int32), order[: len(radii)])
    return gather(team, order, group_by(team, classes, len(CLASS_EDGES) - 1, multiple=LANES)[0])


class Trials:
    """Sketches of some rows that serve as centres, in each length that is asked for."""

    def __init__(self, team: Team, screen: Screen, rows: Rows, positions: Array) -> None:
        self._team, self._screen, self._centers = team, screen, (rows, positions)
        for_axes, self._sample = (
            reflected(screen, take_rows(team, rows, positions[spread_rows(len(positions), size)]))
            for size in (_AXES_SAMPLE, _BOX_SAMPLE)
        )
        self._axes, self._made = principal_axes(for_axes, screen.wide), dict[int, Sketches]()
        sizes = (max(int(share * screen.d), len(screen.wide) + 3) for share in SHARES)
        self._sizes = sorted({min(round_up(size, 8), _LONGEST) for size in sizes})

    def _sketches(self, size: int) -> Sketches:
        if size not in self._made:
            axes = self._axes[: size - len(self._screen.wide) - 2]
            sketcher = make_sketcher(self._screen, axes, self._sample)
            self._made[size] = sketch_rows(self._team, sketcher, self._screen, *self._centers)
        return self._made[size]

    def cheapest(self, scored: Callable[[Sketches], float]) -> tuple[float, Sketches]:
        """Those that cost least, as a share of a full pass, given the share that each leaves.

        Classes come in order of radius, so none needs much shorter sketches than the last did.
        """
        costs, d, k = dict[int, float](), self._screen.d, len(self._centers[1])
        for size in self._sizes:
            sketching = (size + _AROUND_SKETCH) / (d + _AROUND_SCORE) + size / k
            if costs and sketching >= min(costs.values()):
                break
            costs[size] = sketching + _SCATTERED * scored(self._sketches(size))
        best = min(costs, key=costs.__getitem__)
        del self._sizes[: max(self._sizes.index(best) - 1, 0)]
        return costs[best], self._sketches(best)


def _trial_survey(
    team: Team, panels: Panels, table: CenterTable, found: Findings
) -> Callable[[Sketches], float]:
    """What finds the share of the centres that sketches leave to be scored, on a few panels."""
    chosen, k = spread_rows(len(found.labels) // LANES, _TRIAL_PANELS), len(table.exact)
    lanes = (chosen[:, None] * LANES + np.arange(LANES)).ravel()
    trial = make_panels(team, panels.rows, panels.screen, panels.order[lanes], stored=True)
    arena = make_arena(team, panels.screen, k)

    def scored(sketches: Sketches) -> float:
        guesses = labels_only(found.labels[lanes], found.upper[lanes], found.leeway)
        arena.tally[:] = 0
        survey(team, trial, table, sketches, arena, guesses)
        return arena.tally[:, SCREENED].sum() / (len(lanes) * k)

    return scored


class Plan(NamedTuple):
    """For one class of rows."""

    panels: Panels
    sketches: Sketches
    found: Findings


def plan_sketches(team: Team, panels: Panels, table: CenterTable, found: Findings) -> list[Plan]:
    """The sketches that suit each class of rows, or none if a full pass costs about as little."""
    screen, centers = panels.screen, table.exact
    if not may_pay(screen, panels.rows.n, len(centers)):
        return []
    if not covers(screen, max(centers.max(), -centers.min())):
        return []
    cohorts = ceil_div(len(found.labels) // LANES, found.span)
    trials = Trials(team, screen, view_rows(centers), np.arange(len(centers)))
    cost, plans = 0.0, []
    for first, stop in pairwise(sorted({round(edge * cohorts) for edge in CLASS_EDGES})):
        own_panels = slice_panels(panels, slice(first * found.span, stop * found.span))
        own_findings = found.part(slice(first, stop))
        share, sketches = trials.cheapest(_trial_survey(team, own_panels, table, own_findings))
        cost += share * (stop - first) / cohorts
        plans.append(Plan(own_panels, sketches, own_findings))
    return plans if cost < WORTHWHILE else []


def survey_if_it_pays(
    team: Team, panels: Panels, table: CenterTable, arena: Arena, found: Findings
) -> bool:
    """Returns whether it did."""
    for plan in (plans := plan_sketches(team, panels, table, found)):
        survey(team, plan.panels, table, plan.sketches, arena, plan.found)
    return bool(plans)
