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

#: In a pass, a row chooses among this many centres.
NEIGHBOURS = 96
#: A centre looks for them among about this many.
REGION = 4096


def regions(team: Team, levels: list[Level], job: Job) -> Choices | None:
    """For each parent of the last level, the children of the parents nearest to it.

    None if there are few enough centres to search them all, or no tree above them.
    """
    if len(levels[-1].centers) <= REGION or len(levels) == 1:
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


def list_neighbours(team: Team, levels: list[Level], job: Job) -> Array:
    return nearest_centers(team, levels, NEIGHBOURS, job)


def without_own(nearest: Array) -> Array:
    """Each centre's list less itself, or less the last if a copy of it comes first."""
    own_first = nearest[:, :1] == np.arange(len(nearest))[:, None]
    return np.where(own_first, nearest[:, 1:], nearest[:, :-1])
