"""Neighbour passes, which mend the borders between cells, in rounds with swaps between them."""

import math
from typing import Any, NamedTuple

from ..kernels.screening.cells import rows_of
from ..protocols import CellChoices, CellSource
from .emphasis import Emphasis
from .steps import OVERSHOOT, Clusters, Job
from .stuck import are_stuck, reseed
from .swaps import (
    BRISK,
    CAREFUL,
    NO_SWAPS,
    cheapest_merges,
    choose_swaps,
    find_splits,
    make_swaps,
    survey,
)
from .tree import Level

#: Passes between two listings of the neighbours.
ROUND = 2
#: After few swaps, only a few clusters are tried for a split.
FEWEST_TRIALS = 8


class Plan(NamedTuple):
    counts: range  #: it makes one of these numbers of passes
    emphasis: Emphasis


class Passes(NamedTuple):
    labels: Any
    neighbours: Any  #: as they were last listed, or None
    made: int
    stuck: bool  #: whether rows were


def make_passes(
    source: CellSource, levels: list[Level], clusters: Clusters, labels: Any, plan: Plan, job: Job
) -> Passes:
    """Improve the last level in place."""
    centers, team, counts = clusters.centers, source.team, plan.counts
    k, limit = len(centers), counts[-1]
    neighbours, swaps, pace, trials, worthwhile = None, NO_SWAPS, BRISK, k, True
    inertias: list[float] = []
    for done in range(0, limit, ROUND):
        if done in counts and not worthwhile:
            return Passes(labels, neighbours, done, pace is CAREFUL)
        if neighbours is not None:
            cells = survey(source, labels, clusters, job, plan.emphasis)
            splits = find_splits(cells, min(trials, math.ceil(pace.tried * k)), pace, job)
            early = pace is BRISK and trials >= pace.tried * k  # so the splits are a fair sample
            may_reseed = early and len(counts) > 1 and k > neighbours.shape[1]
            if may_reseed and are_stuck(team, centers, neighbours, cells.errors, splits):
                labels = reseed(source, levels, clusters, labels, job)
                swaps, pace, trials, worthwhile, inertias = NO_SWAPS, CAREFUL, k, True, []
            else:
                merges = cheapest_merges(team, clusters, neighbours, pace)
                swaps = choose_swaps(cells, clusters, merges, splits, pace.optimism)
                if pace is CAREFUL:
                    clusters.absorb(swaps.freed, swaps.heirs)
                trials = max(2 * len(swaps.freed), FEWEST_TRIALS)
                inertias.append(math.fsum(cells.errors.tolist()))
                stalled = len(inertias) > 2 and inertias[-1] >= inertias[-3]
                worthwhile = swaps.gain > pace.worthwhile * inertias[-1] and not stalled
        neighbours, choices = make_swaps(team, levels, clusters, swaps, job)
        for left in reversed(range(min(ROUND, limit - done))):
            overshoot = OVERSHOOT if left else 0.0  # swaps are judged at the means
            within = CellChoices(labels, choices, counted=True)
            labels, choices = clusters.step(within, overshoot, job), rows_of(neighbours)
    return Passes(labels, neighbours, limit, pace is CAREFUL)
