"""Lowering the inertia past where Lloyd's rule and Ward's figures stall.

A row pulls its own centre toward itself, and in many columns that is enough to keep it there.
Hartigan's rule allows for the pull. The first passes overrate it, by a *heat* that then falls to 1,
so that rows also try the clusters that are nearly as good.

While it is hot, centres are swapped at their true cost. Ward's figure sends all of a freed centre's
rows to one neighbour, but truly each goes to its own second nearest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..kernels.exact.accumulator import rounded_totals
from ..kernels.screening.cells import Choices, rows_of, runs_of
from ..protocols import CellChoices, CellSource, Distances
from .emphasis import Emphasis, by_weight, equal
from .neighbours import list_neighbours, without_own
from .steps import Clusters, Job
from .swaps import (
    THOROUGH,
    Cells,
    Merges,
    Swaps,
    cheapest_merges,
    choose_swaps,
    find_splits,
    make_swaps,
    survey,
)
from .tree import Level

#: The heat of the pass after each round of swaps.
HOTTEST = 6.0
#: A row's second nearest centre is sought among this many neighbours of its first.
RUNNERS_UP = 48


class Effort(NamedTuple):
    optimisms: tuple[float, ...]  #: of each round of swaps
    fewest: int  #: after this many rounds, they go on only while they are worthwhile
    emphasis: Emphasis = equal
    heats: tuple[float, ...] = (4.0, 3.5, 3.0, 2.5, 2.0, 1.0)  #: of the passes after all the rounds

    def for_stuck_rows(self) -> "Effort":
        """There the passes win nothing back, so a swap must pay for itself."""
        return self._replace(optimisms=(1.0,) if self.optimisms else (), emphasis=equal)


BRIEF = Effort(optimisms=(), fewest=0, heats=(5.0, 3.5, 2.0))
FULL = Effort(optimisms=(1.2, 1.0), fewest=2, emphasis=by_weight)
REFINING = Effort(optimisms=(2.0, 1.5, 1.2, *[1.0] * 13), fewest=3)


def _removal_costs(cells: Cells, neighbours: Array, job: Job) -> Array:
    """What each cluster's rows would add to the inertia, if each took another centre."""
    source, labels, centers, _, errors, _ = cells
    others = rows_of(without_own(neighbours[:, : RUNNERS_UP + 1]))
    search = source.search_cells(CellChoices(labels, others), centers)
    job.spent += search.assign(centers) + Distances(exact=source.n)
    return rounded_totals(source.census(labels, centers, search.labels()).errors()) - errors


def _plan_swaps(
    cells: Cells, clusters: Clusters, neighbours: Array, optimism: float, job: Job
) -> Swaps:
    """Each costs the lesser of the two figures. Where that is Ward's, the heir moves at once."""
    heirs, wards = cheapest_merges(cells.source.team, clusters, neighbours, THOROUGH)
    removals = _removal_costs(cells, neighbours, job)
    merges = Merges(heirs, np.minimum(wards, removals))
    splits = find_splits(cells, len(heirs), THOROUGH, job)
    swaps = choose_swaps(cells, clusters, merges, splits, optimism)
    merged = (wards < removals)[swaps.freed]
    clusters.absorb(swaps.freed[merged], swaps.heirs[merged])
    return swaps


def cool(
    source: CellSource,
    levels: list[Level],
    clusters: Clusters,
    start: tuple[Any, Array],
    effort: Effort,
    job: Job,
) -> Any:
    """Improve the last level in place, from the labels and neighbours. Returns the labels."""
    team, awake = source.team, np.ones(len(clusters.centers), np.bool_)
    labels, neighbours = start
    for rounds, optimism in enumerate(effort.optimisms, 1):
        cells = survey(source, labels, clusters, job, effort.emphasis)
        swaps = _plan_swaps(cells, clusters, neighbours, optimism, job)
        neighbours, choices = make_swaps(team, levels, clusters, swaps, job)
        labels = clusters.step(CellChoices(labels, choices, counted=True), 0.0, job)
        labels, awake = clusters.take_turns(labels, rows_of(neighbours), HOTTEST, job)
        worthwhile = swaps.gain > THOROUGH.worthwhile * math.fsum(cells.errors.tolist())
        if rounds >= effort.fewest and not worthwhile:
            break
    for done, heat in enumerate(effort.heats):
        if not awake.any():  # a cluster whose centre stood still rests in the next, cooler pass
            break
        if 2 * done == len(effort.heats):
            neighbours = list_neighbours(team, levels, job)
        choices = Choices(runs_of(awake * neighbours.shape[1]).starts, neighbours[awake].ravel())
        labels, awake = clusters.take_turns(labels, choices, heat, job)
    return labels
