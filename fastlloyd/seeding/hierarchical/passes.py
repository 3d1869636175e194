"""Neighbour passes, which mend the borders between cells, in rounds with swaps between them."""

import math
from typing import Any

from ...arrays import Array
from ...kernels.exact.accumulator import rounded_totals
from ...protocols import Distances, Source
from .neighbours import nearest_centers
from .steps import OVERSHOOT, Clusters, Job
from .swaps import NO_SWAPS, Swaps, choose_swaps, draw_from_worst, try_splits
from .tree import Level

#: In a pass, a row chooses among this many centres.
NEIGHBOURS = 96
#: Passes between two listings of the neighbours.
ROUND = 2
#: Left to itself, it stops after a round whose swaps gain no more than this share of the inertia.
WORTHWHILE, FEWEST_PASSES, MOST_PASSES = 0.02, 6, 64
#: At most this share of the clusters is tried for a split; after few swaps, only a few.
TRIED_SHARE, FEWEST_TRIALS = 0.25, 8


def _make_swaps(clusters: Clusters, parents: Array, swaps: Swaps) -> None:
    clusters.put(swaps.split, swaps.halves[:, 0])
    clusters.put(swaps.freed, swaps.halves[:, 1])
    parents[swaps.freed] = parents[swaps.split]


def _redirect(neighbours: Array, swaps: Swaps) -> Array:
    """The choices of rows that are still labelled as they were before some swaps."""
    if not len(swaps.freed):
        return neighbours
    choices = neighbours.copy()
    choices[swaps.freed] = neighbours[swaps.heirs]
    lacking = ~(choices[swaps.split] == swaps.freed[:, None]).any(axis=1)
    choices[swaps.split[lacking], -1] = swaps.freed[lacking]
    return choices


def make_passes(
    source: Source,
    levels: list[Level],
    clusters: Clusters,
    labels: Any,
    passes: int | None,
    job: Job,
) -> tuple[Any, int]:
    """Improve the last level in place. Returns the labels, and the number of passes made."""
    k, limit = len(clusters.centers), MOST_PASSES if passes is None else passes
    neighbours, swaps, trials, worthwhile = None, NO_SWAPS, k, True
    for done in range(0, limit, ROUND):
        if passes is None and done >= FEWEST_PASSES and not worthwhile:
            return labels, done
        if neighbours is not None:
            census = source.census(labels, clusters.centers)
            job.spent += Distances(exact=source.n)
            errors = rounded_totals(census.errors())
            drawn = draw_from_worst(census, errors, min(trials, math.ceil(TRIED_SHARE * k)), job)
            splits = try_splits(source, labels, clusters.centers, drawn, job)
            swaps = choose_swaps(source.team, clusters, neighbours, splits)
            _make_swaps(clusters, levels[-1].parents, swaps)
            trials = max(2 * len(swaps.freed), FEWEST_TRIALS)
            worthwhile = swaps.gain > WORTHWHILE * math.fsum(errors.tolist())
        neighbours = nearest_centers(source.team, levels, NEIGHBOURS, job)
        choices = _redirect(neighbours, swaps)
        for left in reversed(range(min(ROUND, limit - done))):
            overshoot = OVERSHOOT if left else 0.0  # swaps are judged at the means
            labels, choices = clusters.step_among(labels, choices, overshoot, job), neighbours
    return labels, limit
