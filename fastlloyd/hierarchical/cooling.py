"""Neighbour passes by Hartigan's rule, which frees the rows that Lloyd's leaves where they are.

A row pulls its own centre toward itself, and in many columns that is enough to keep it there.
Hartigan's rule allows for the pull. The first passes overrate it, by a *heat* that then falls to 1,
so that rows also try the clusters that are nearly as good.
"""

from typing import Any

import numpy as np

from ..kernels.screening.cells import Choices, runs_of
from ..protocols import CellSource
from .neighbours import list_neighbours
from .steps import Clusters, Job
from .tree import Level

#: The heat of each pass.
HEATS = 6.0, 5.0, 4.0, 3.5, 3.0, 2.5, 2.0, 1.0
#: Passes between two listings of the neighbours.
LISTED_FOR = 4


def cool(source: CellSource, levels: list[Level], clusters: Clusters, labels: Any, job: Job) -> Any:
    """Improve the last level in place, and return the labels.

    A cluster whose centre stood still in one pass rests in the next, which would be cooler.
    """
    awake = np.ones(len(clusters.centers), np.bool_)
    for done, heat in enumerate(HEATS):
        if done % LISTED_FOR == 0:
            neighbours = list_neighbours(source.team, levels, job)
        choices = Choices(runs_of(awake * neighbours.shape[1]).starts, neighbours[awake].ravel())
        labels, awake = clusters.take_turns(labels, choices, heat, job)
        if not awake.any():
            break
    return labels
