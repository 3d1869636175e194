"""Neighbour passes, which mend the borders between cells, in rounds with swaps between them."""

import math
from typing import Any

from ..arrays import Array
from ..kernels.exact.accumulator import rounded_totals
from ..kernels.screening.cells import Choices, rows_of
from ..protocols import CellChoices, CellSource, Distances
from .neighbours import nearest_centers
from .steps import OVERSHOOT, Clusters, Job, with_further
from .stuck import are_stuck, reseed
from .swaps import BRISK, CAREFUL, NO_SWAPS, Cells, Swaps, choose_swaps, find_splits
from .tree import Level

#: In a pass, a row chooses among this many centres.
NEIGHBOURS = 96
#: Passes between two listings of the neighbours.
ROUND = 2
#: Left to itself, it makes between these numbers of them.
FEWEST_PASSES, MOST_PASSES = 6, 64
#: After few swaps, only a few clusters are tried for a split.
FEWEST_TRIALS = 8


def _make_swaps(clusters: Clusters, parents: Array, swaps: Swaps) -> None:
    clusters.put(swaps.freed, swaps.halves[:, 0])
    clusters.put(swaps.split, swaps.halves[:, 1])
    parents[swaps.freed] = parents[swaps.split]


def _redirect(neighbours: Array, swaps: Swaps) -> Choices:
    """The choices of rows that are still labelled as they were before some swaps."""
    if not len(swaps.freed):
        return rows_of(neighbours)
    choices = neighbours.copy()
    choices[swaps.freed] = neighbours[swaps.heirs]
    lacking = ~(choices[swaps.split] == swaps.freed[:, None]).any(axis=1)
    return with_further(choices, swaps.split[lacking], swaps.freed[lacking])


def make_passes(
    source: CellSource,
    levels: list[Level],
    clusters: Clusters,
    labels: Any,
    passes: int | None,
    job: Job,
) -> tuple[Any, int]:
    """Improve the last level in place. Returns the labels, and the number of passes made."""
    (centers, parents), team = levels[-1], source.team
    k, limit = len(centers), MOST_PASSES if passes is None else passes
    neighbours, swaps, pace, trials, worthwhile = None, NO_SWAPS, BRISK, k, True
    inertias: list[float] = []
    for done in range(0, limit, ROUND):
        if passes is None and done >= FEWEST_PASSES and not worthwhile:
            return labels, done
        if neighbours is not None:
            census = source.census(labels, centers)
            job.spent += Distances(exact=source.n)
            errors = rounded_totals(census.errors())
            count = min(trials, math.ceil(pace.tried * k))
            splits = find_splits(Cells(source, labels, centers, census, errors), count, pace, job)
            early = pace is BRISK and trials >= pace.tried * k  # so the splits are a fair sample
            may_reseed = early and passes is None and k > NEIGHBOURS
            if may_reseed and are_stuck(team, centers, neighbours, errors, splits):
                labels = reseed(source, levels, clusters, labels, job)
                swaps, pace, trials, worthwhile, inertias = NO_SWAPS, CAREFUL, k, True, []
            else:
                swaps = choose_swaps(team, clusters, neighbours, splits, pace)
                if pace is CAREFUL:
                    clusters.absorb(swaps.freed, swaps.heirs)
                _make_swaps(clusters, parents, swaps)
                trials = max(2 * len(swaps.freed), FEWEST_TRIALS)
                inertias.append(math.fsum(errors.tolist()))
                stalled = len(inertias) > 2 and inertias[-1] >= inertias[-3]
                worthwhile = swaps.gain > pace.worthwhile * inertias[-1] and not stalled
        neighbours = nearest_centers(team, levels, NEIGHBOURS, job)
        choices = _redirect(neighbours, swaps)
        for left in reversed(range(min(ROUND, limit - done))):
            overshoot = OVERSHOOT if left else 0.0  # swaps are judged at the means
            within = CellChoices(labels, choices, counted=True)
            labels, choices = clusters.step(within, overshoot, job), rows_of(neighbours)
    return labels, limit
