"""Swaps at their true cost, which spend more time than a hierarchy's for less inertia.

Ward's figure sends all of a freed centre's rows to one neighbour, and so overstates the cost. Truly
each goes to its own second nearest. These swaps thin out the centres where rows are dense, which
suits the inertia but not an index.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array
from ..kernels.exact.accumulator import rounded_totals
from ..kernels.screening.cells import rows_of, runs_of
from ..protocols import CellChoices, CellSource, Distances
from .build import Tree, finish
from .cooling import HEATS
from .neighbours import list_neighbours, without_own
from .steps import Clusters, Job
from .swaps import THOROUGH, Cells, cheapest_merges, choose_swaps, find_splits, make_swaps, survey
from .tree import Level

#: The first rounds are bolder than the rest, as the passes that follow win back much of a cost.
FIRST_OPTIMISMS = 2.0, 2.0, 1.5
MOST_ROUNDS = 16
#: A row's second nearest centre is sought among this many neighbours of its first.
RUNNERS_UP = 48


def removal_costs(cells: Cells, neighbours: Array, job: Job) -> Array:
    """What each cluster's rows would add to the inertia, if each took another centre."""
    source, labels, centers, _, errors = cells
    others = rows_of(without_own(neighbours[:, : RUNNERS_UP + 1]))
    search = source.search_cells(CellChoices(labels, others), centers)
    job.spent += search.assign(centers) + Distances(exact=source.n)
    return rounded_totals(source.census(labels, centers, search.labels()).errors()) - errors


def swap_at_true_cost(
    whole: CellSource, centers: Array, labels: Any, seed: Any, advance: Callable[[], object]
) -> Tree:
    """Go on from some centres, and the ``labels`` of the rows' nearest among them."""
    job, source, k = Job(np.random.RandomState(seed), advance), whole.distinct(), len(centers)
    clusters, team = Clusters(source, centers.copy()), source.team
    levels = [Level(clusters.centers, np.zeros(k, np.int32))]
    known, anew = CellChoices(labels, runs_of(np.ones(k))), CellChoices(None, runs_of([k]))
    labels = clusters.step(known if source is whole else anew, 0.0, job)
    neighbours = list_neighbours(team, levels, job)
    for done in range(MOST_ROUNDS):
        early = done < len(FIRST_OPTIMISMS)
        optimism = FIRST_OPTIMISMS[done] if early else THOROUGH.optimism
        cells = survey(source, labels, clusters.centers, job)
        merges = cheapest_merges(team, clusters, neighbours, THOROUGH)
        np.minimum(merges.costs, removal_costs(cells, neighbours, job), out=merges.costs)
        splits = find_splits(cells, k, THOROUGH, job)
        swaps = choose_swaps(clusters, merges, splits, optimism)
        neighbours, choices = make_swaps(team, levels, clusters, swaps, job)
        labels = clusters.step(CellChoices(labels, choices, counted=True), 0.0, job)
        labels = clusters.take_turns(labels, rows_of(neighbours), HEATS[0], job)[0]
        worthwhile = swaps.gain > THOROUGH.worthwhile * math.fsum(cells.errors.tolist())
        if not (early or worthwhile):
            break
    return finish(source, levels, clusters, labels, job, passes=2 * (done + 1), cooled=True)
