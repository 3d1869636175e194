"""The centres nearest each centre, found through the tree rather than among all pairs."""

import numpy as np

from ..arrays import Array, ceil_div
from ..data.dense import DenseData
from ..data.weights import Weights
from ..kernels.runtime.threads import Team
from ..kernels.screening.cells import Choices, listed_by_cell
from ..protocols import CellChoices
from ..search.screening import rank_rows
from .steps import Job
from .tree import Level

#: A centre looks for its neighbours among about this many.
REGION = 4096


def regions(team: Team, levels: list[Level], job: Job) -> Choices | None:
    """For each parent of the last level, the children of the parents nearest to it.

    None if there are few enough centres to search them all.
    """
    if len(levels[-1].centers) <= REGION:
        return None
    cells, k = len(levels[-2].centers), len(levels[-1].centers)
    nearby = nearest_centers(team, levels[:-1], ceil_div(REGION * cells, k), job)
    own, nearby = listed_by_cell(levels[-1].parents, cells), np.sort(nearby, axis=1)
    counts = own.counts[nearby]
    counts[:, 1:][nearby[:, 1:] == nearby[:, :-1]] = 0  # a short list repeats its last entry
    ends = counts.cumsum()
    places = np.repeat(own.starts[1:][nearby.ravel()] - ends, counts.ravel()) + np.arange(ends[-1])
    return Choices(np.concatenate(([0], counts.sum(axis=1).cumsum())), own.centers[places])


def nearest_centers(team: Team, levels: list[Level], m: int, job: Job) -> Array:
    """For each centre of the last level, the ``m`` nearest in its region, nearest first."""
    centers, parents = levels[-1]
    choices = regions(team, levels, job)
    within = CellChoices(parents, choices) if choices else None
    points = DenseData(team, centers, Weights(), spherical=False)
    m = min(m, len(centers))
    ranking, spent = rank_rows(points, centers, m, within, measured=False)
    job.spent += spent.between_centers()
    return ranking.labels
