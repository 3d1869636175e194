"""Moving the centres that are needed least into the clusters that would gain most from another.

The tree shares out centres before it knows where they are needed, and Lloyd's step never carries
one far. Merging two clusters costs, and splitting one gains, Ward's w w' / (w + w') x distance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...kernels.exact.measure import own_distances
from ...kernels.exact.rows import view_rows
from ...kernels.runtime.threads import Team
from ...protocols import Census, Source
from .steps import Clusters, Job

SPLIT_STEPS = 2
#: A merge costs less than Ward's figure, as some rows find other centres, and a split gains more.
OPTIMISM = 2
_NONE = np.empty(0, np.int64)


class Splits(NamedTuple):
    clusters: Array
    halves: Array  # (clusters, 2, d)
    gains: Array


class Swaps(NamedTuple):
    """The centres ``freed`` leave their rows to ``heirs``, and take half of those ``split``."""

    freed: Array
    heirs: Array
    split: Array
    halves: Array
    gain: float  #: what the splits gain, less what the merges cost


NO_SWAPS = Swaps(_NONE, _NONE, _NONE, _NONE, 0.0)


def _ward(team: Team, clusters: Clusters, partners: Array) -> Array:
    """What merging each cluster with its partner would add to the inertia."""
    centers, own, theirs = clusters.centers, clusters.weights, clusters.weights[partners]
    apart = own_distances(team, view_rows(centers), centers, partners.astype(np.int32))
    return np.divide(own, own + theirs, out=np.zeros(len(own)), where=own > 0) * theirs * apart


def draw_from_worst(census: Census, errors: Array, count: int, job: Job) -> Array:
    """A row from each of the ``count`` clusters of greatest error, and -1 for the others."""
    worst, quotas = np.argsort(-errors, kind="stable"), np.zeros(len(errors), int)
    quotas[worst[:count]] = 1
    drawn = np.full(len(errors), -1)
    drawn[quotas > 0] = census.draw(quotas, job.salt())
    return drawn


def try_splits(source: Source, labels: Any, centers: Array, drawn: Array, job: Job) -> Splits:
    """Run 2-means in each cluster with a ``drawn`` row, from that row and its mirror image."""
    chosen = np.flatnonzero(drawn >= 0)
    if not len(chosen):
        return Splits(chosen, np.empty((0, 2, source.d)), np.empty(0))
    rows = source.take(drawn[chosen])
    largest = float(np.finfo(source.dtype).max)
    seeds = np.stack((rows, np.clip(2 * centers[chosen] - rows, -largest, largest)), axis=1)
    halves = Clusters(source, seeds.reshape(-1, source.d))
    halves.iterate_in_cells(labels, 2 * (drawn >= 0), SPLIT_STEPS, job)
    gains = _ward(source.team, halves, np.arange(2 * len(chosen)) ^ 1)[::2]
    return Splits(chosen, halves.centers.reshape(seeds.shape), gains)


def choose_swaps(team: Team, clusters: Clusters, neighbours: Array, splits: Splits) -> Swaps:
    """Pair the greatest gains with the least costs while that pays, using each cluster once."""
    itself = neighbours[:, 0] == np.arange(len(neighbours))
    heirs = np.where(itself, neighbours[:, 1], neighbours[:, 0])
    costs = _ward(team, clusters, heirs)
    # Of two clusters that cost the same, as a pair of neighbours do, the lighter goes.
    cheapest = iter(np.lexsort((clusters.weights, costs)).tolist())
    has_weight, heir_of = (clusters.weights > 0).tolist(), heirs.tolist()
    used, freed, taken = set[int](), [], []
    for trial in np.argsort(-splits.gains, kind="stable").tolist():
        if (cluster := int(splits.clusters[trial])) in used:
            continue
        used.add(cluster)
        for center in cheapest:
            merged = {center, heir_of[center]} if has_weight[center] else {center}
            if heir_of[center] != center and used.isdisjoint(merged):
                break
        else:
            break
        if costs[center] >= OPTIMISM * splits.gains[trial]:
            break
        used |= merged
        freed.append(center)
        taken.append(trial)
    gain = math.fsum((splits.gains[taken] - costs[freed]).tolist())
    split, halves = splits.clusters[taken], splits.halves[taken]
    return Swaps(np.array(freed, np.int64), heirs[freed], split, halves, gain)
