"""Freeing rows that hold their own centres in place.

Where a cluster has only a few distinct rows, or a few tight groups, each pulls the centre toward
itself. In many columns, no other centre then comes as near. So rows stay with the seeds that their
cell happened to have, while k-means++ would have let them choose among all.
"""

import math
from typing import Any

import numpy as np

from ..arrays import Array
from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team
from ..kernels.screening.cells import rows_of, runs_of
from ..protocols import CellChoices, CellSource, Distances
from .empty import fill_empty
from .neighbours import regions
from .steps import Clusters, Job
from .swaps import Splits, draw_rows
from .tree import Level

#: Pairs of places in a list of neighbours. Where one is all in a centre's own blob, or all beyond
#: it, its distances grow by a share of about 4 / dimensions.
STRETCHES = (2, 12), (12, 96)
#: They count as level if they grow by less than this many times the clusters' coarseness.
LEVEL = 2.5
#: A cluster is a single piece if its error is at most this share of the mean one.
NEGLIGIBLE = 2.0**-10


def are_stuck(team: Team, centers: Array, neighbours: Array, errors: Array, splits: Splits) -> bool:
    """Whether the clusters are made of few pieces, for the dimensions that they lie in.

    Splitting m pieces that are all as far apart gains 1 / (m - 1) of their error. In few dimensions
    any split gains much, but there distances grow quickly down a list of neighbours.
    """
    tried = math.fsum(errors[np.unique(splits.clusters)].tolist())
    if not tried:
        return False
    lone = float(np.mean(errors * len(errors) <= NEGLIGIBLE * math.fsum(errors.tolist())))
    coarseness, points = math.fsum(splits.gains.tolist()) / tried + lone, view_rows(centers)

    def median_at(place: int) -> float:
        neighbour = neighbours[:, place - 1].copy()
        return float(np.median(own_distances(team, points, centers, neighbour)))

    return lone > 0.5 or any(
        median_at(far) < (1 + LEVEL * coarseness) * median_at(near) for near, far in STRETCHES
    )


def reseed(
    source: CellSource, levels: list[Level], clusters: Clusters, labels: Any, job: Job
) -> Any:
    """Move each centre to one of its rows, and let rows choose in their whole region."""
    (centers, parents), k = levels[-1], len(clusters.centers)
    labels = fill_empty(source, levels[-1], clusters, labels, job)
    rows, owners = draw_rows(source.census(labels, centers), np.ones(k, np.int64), job)
    job.spent += Distances(exact=source.n)
    clusters.put(owners, source.take(rows))
    within = CellChoices(None, runs_of(np.array([k])))
    if choices := regions(source.team, levels, job):
        to_parents = source.search_cells(CellChoices(labels, rows_of(parents[:, None])), centers)
        job.spent += to_parents.assign(centers)  # with one choice, the centres play no part
        within = CellChoices(to_parents.labels(), choices)
    return clusters.step(within, 0.0, job)
