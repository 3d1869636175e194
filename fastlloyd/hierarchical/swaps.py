"""Moving the centres that are needed least into the clusters that would gain most from another.

The tree shares out centres before it knows where they are needed, and Lloyd's step never carries
one far. Merging two clusters costs, and splitting one gains, Ward's w w' / (w + w') x distance.
"""

import math
import sys
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..arrays import D1, D2, Array, Float64, Int64, ceil_div
from ..kernels.exact.accumulator import rounded_totals
from ..kernels.exact.measure import own_distances, take_rows
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.compiler import expect, parallel
from ..kernels.runtime.threads import Team
from ..kernels.screening.cells import Choices
from ..protocols import CellSource, Census, Distances
from .emphasis import Emphasis, equal
from .neighbours import list_neighbours, without_own
from .steps import Clusters, Job, with_further
from .tree import Level

#: The most rows that a trial draws from one cluster.
MOST_PARTS = 256
#: A trial holds about eight float64 rows for each cluster. So it takes this share of them at a
#: time, or as many as have this many values.
BATCH_SHARE, BATCH_VALUES = 0.25, 1 << 19
_SEEDS_EACH = 64  # in a task
_NONE = np.empty(0, np.int64)


class Pace(NamedTuple):
    tried: float  #: at most this share of the clusters is tried for a split
    steps: int  #: in each trial
    parts: float  #: the most rows drawn from a cluster, for each mean error that it has
    partners: int  #: a cluster would merge with the cheapest of this many neighbours
    optimism: float  #: a merge may cost this many times what its split gains
    worthwhile: float  #: passes stop once a round's swaps gain at most this share of the inertia


#: A merge costs less than Ward's figure, as some rows find other centres, and a split gains more.
BRISK = Pace(tried=0.25, steps=2, parts=1 / 8, partners=1, optimism=2, worthwhile=0.02)
#: Where rows are stuck, Ward's figures are the true ones, and the passes gain little but by swaps.
CAREFUL = Pace(tried=1, steps=2, parts=1, partners=12, optimism=1, worthwhile=0.008)
#: For swaps at their true cost, whose optimism is set round by round.
THOROUGH = Pace(tried=1, steps=3, parts=1 / 8, partners=12, optimism=1, worthwhile=0.001)


class Cells(NamedTuple):
    """The clusters, as they stand before a round."""

    source: CellSource
    labels: Any
    centers: Array
    census: Census
    errors: Array
    emphasis: Array  #: what each one's cost and gains are multiplied by


class Splits(NamedTuple):
    """Parts that might leave their clusters. A cluster may have several."""

    clusters: Array
    halves: Array  # (parts, 2, d): the centres of the part, and of its cluster's heaviest part
    gains: Array


class Merges(NamedTuple):
    """For each cluster, what it would cost to free its centre."""

    heirs: Array
    costs: Array


class Swaps(NamedTuple):
    """The centres ``freed`` leave their rows to ``heirs``, and take a part of those ``split``."""

    freed: Array
    heirs: Array
    split: Array
    halves: Array
    gain: float  #: what the splits gain, less what the merges cost


NO_SWAPS = Swaps(_NONE, _NONE, _NONE, np.empty((0, 2, 1)), 0.0)


def survey(
    source: CellSource, labels: Any, clusters: Clusters, job: Job, emphasis: Emphasis = equal
) -> Cells:
    census = source.census(labels, clusters.centers)
    job.spent += Distances(exact=source.n)
    errors = rounded_totals(census.errors())
    return Cells(
        source, labels, clusters.centers, census, errors, emphasis(clusters.weights, errors)
    )


def _ward(team: Team, clusters: Clusters, partners: Array) -> Array:
    """What merging each cluster with its partner would add to the inertia."""
    centers, own, theirs = clusters.centers, clusters.weights, clusters.weights[partners]
    apart = own_distances(team, view_rows(centers), centers, partners.astype(np.int32))
    return np.divide(own, own + theirs, out=np.zeros(len(own)), where=own > 0) * theirs * apart


def draw_rows(census: Census, quotas: Array, job: Job) -> tuple[Array, Array]:
    """Up to its quota of rows from each cluster in turn, and the cluster of each."""
    rows = census.draw(quotas, job.salt())
    return rows[rows >= 0], np.repeat(np.arange(len(quotas)), quotas)[rows >= 0]


@parallel
def _seed_trials(
    task: int,
    worker: int,
    rows: Float64[D2],
    places: Int64[D1],
    owners: Int64[D1],
    centers: Float64[D2],
    largest: float,
    seeds: Float64[D2],
) -> None:
    """Put each row in its place. After its owner's last goes that row's mirror image."""
    expect((len(places) == len(owners) == len(rows)) & (places[-1] + 2 == len(seeds)))
    expect((rows.shape[1] == centers.shape[1] == seeds.shape[1]) & (owners[-1] < len(centers)))
    for i in range(task * _SEEDS_EACH, min((task + 1) * _SEEDS_EACH, len(rows))):
        last = i + 1 == len(rows) or owners[i + 1] != owners[i]
        for j in range(rows.shape[1]):
            seeds[places[i], j] = rows[i, j]
        for j in range(rows.shape[1] if last else 0):
            mirrored = 2 * centers[owners[i], j] - rows[i, j]
            seeds[places[i] + 1, j] = min(max(mirrored, -largest), largest)


def _try_from(cells: Cells, rows: Array, splits: Splits, steps: int, job: Job) -> None:
    """Run k-means in each cluster of ``splits``, from its ``rows``, and fill in the outcome."""
    (source, labels, centers, *_), (owners, halves, gains) = cells, splits
    team, counts = source.team, np.bincount(owners, minlength=len(centers))
    quotas = counts + (counts > 0)
    places = np.arange(len(rows)) + (counts > 0).cumsum()[owners] - 1
    seeds, largest = np.empty((quotas.sum(), source.d)), float(np.finfo(source.dtype).max)
    args = source.take(rows), places, owners, centers, largest, seeds
    team.run(_seed_trials, ceil_div(len(rows), _SEEDS_EACH), 2 * seeds.size, *args)
    trial = Clusters(source, seeds)
    trial.iterate_in_cells(labels, quotas, steps, job)
    firsts = np.repeat(quotas.cumsum() - quotas, quotas)
    heaviest = np.lexsort((-trial.weights, firsts))[firsts]
    others = np.flatnonzero(heaviest != np.arange(len(seeds)))
    pairs = np.stack((others, heaviest[others]), axis=1).ravel()
    take_rows(team, view_rows(trial.centers), pairs, halves.reshape(-1, source.d))
    gains[:] = _ward(team, trial, heaviest)[others]


def _try_splits(cells: Cells, draws: Array, steps: int, job: Job) -> Splits:
    """From so many rows of each cluster. A batch of clusters at a time, which changes no result."""
    (rows, owners), (k, d) = draw_rows(cells.census, draws, job), cells.centers.shape
    splits = Splits(owners, np.empty((len(rows), 2, d)), np.empty(len(rows)))
    size = max(math.ceil(k * BATCH_SHARE), BATCH_VALUES // d)
    starts = np.flatnonzero(np.diff(owners, prepend=-1))[::size].tolist()
    for start, stop in pairwise([*starts, len(rows)]):
        _try_from(cells, rows[start:stop], Splits(*(v[start:stop] for v in splits)), steps, job)
    return splits


def find_splits(cells: Cells, count: int, pace: Pace, job: Job) -> Splits:
    """Try the ``count`` clusters of greatest error, with its emphasis.

    In many columns, a split of m far-flung pieces takes off just one, and gains about 1 / m of the
    error. So a cluster of great error is tried again, with a row for every other piece.
    """
    errors, k = cells.errors, len(cells.errors)
    draws = np.zeros(k, np.int64)
    draws[np.argsort(-errors * cells.emphasis, kind="stable")[:count]] = 1
    splits = _try_splits(cells, draws, pace.steps, job)
    least = max(math.fsum(errors.tolist()) / k / pace.parts, sys.float_info.min)
    draws[:] = 0
    draws[splits.clusters] = np.minimum(
        errors[splits.clusters] / np.maximum(2 * splits.gains, least), MOST_PARTS
    )
    if not (again := draws > 1).any():
        return splits
    kept = (part[~again[splits.clusters]] for part in splits)
    further = _try_splits(cells, draws * again, pace.steps, job)
    return Splits(*map(np.concatenate, zip(kept, further, strict=True)))


def cheapest_merges(team: Team, clusters: Clusters, neighbours: Array, pace: Pace) -> Merges:
    """For a cluster with no neighbour but itself, the cost is infinite."""
    own, partners = np.arange(len(neighbours)), without_own(neighbours[:, : pace.partners + 1]).T
    costs = np.where(partners == own, np.inf, [_ward(team, clusters, each) for each in partners])
    return Merges(partners[costs.argmin(axis=0), own], costs.min(axis=0))


def choose_swaps(
    cells: Cells, clusters: Clusters, merges: Merges, splits: Splits, optimism: float
) -> Swaps:
    """Pair the greatest gains with the least costs, while cost < optimism x gain.

    A cluster is split, or freed, or an heir. Only one with several parts can be split and an heir.
    """
    heirs, costs = merges.heirs, merges.costs * cells.emphasis
    gains = splits.gains * cells.emphasis[splits.clusters]
    # Of two clusters that cost the same, as a pair of neighbours do, the lighter goes.
    cheapest = iter(np.lexsort((clusters.weights, costs)).tolist())
    has_weight, heir_of = (clusters.weights > 0).tolist(), heirs.tolist()
    large = (np.bincount(splits.clusters, minlength=len(heirs)) > 1).tolist()
    # The used cannot be freed, and the moving cannot be heirs.
    used, moving, freed, taken = set[int](), set[int](), [], []
    for trial in np.argsort(-gains, kind="stable").tolist():
        cluster = int(splits.clusters[trial])
        if cluster in (moving if large[cluster] else used):
            continue
        used.add(cluster)
        if not large[cluster]:
            moving.add(cluster)
        for center in cheapest:
            heir = heir_of[center]
            if center not in used and not (has_weight[center] and heir in moving):
                break
        else:
            break
        if costs[center] >= optimism * gains[trial]:
            break
        used |= {center, heir} if has_weight[center] else {center}
        moving.add(center)
        freed.append(center)
        taken.append(trial)
    gain = math.fsum((gains[taken] - costs[freed]).tolist())
    split, halves = splits.clusters[taken], splits.halves[taken]
    return Swaps(np.array(freed, np.int64), heirs[freed], split, halves, gain)


def make_swaps(
    team: Team, levels: list[Level], clusters: Clusters, swaps: Swaps, job: Job
) -> tuple[Array, Choices]:
    """Returns the new neighbours, and the choices of rows that are still labelled as before."""
    (freed, heirs, split, halves, _), parents = swaps, levels[-1].parents
    clusters.put(freed, halves[:, 0])
    clusters.put(split, halves[:, 1])
    parents[freed] = parents[split]
    neighbours = list_neighbours(team, levels, job)
    choices = neighbours.copy()
    choices[freed] = neighbours[heirs]
    lacking = ~(choices[split] == freed[:, None]).any(axis=1)
    return neighbours, with_further(choices, split[lacking], freed[lacking])
