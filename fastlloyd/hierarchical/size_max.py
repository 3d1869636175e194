"""``size_max`` for a hierarchy's last level.

A row that has to leave a crowded region may land far from its own centre, where no query looks for
it. So the smallest clusters first give their centres to the fullest, and only then do rows spill.
"""

import numpy as np

from ..arrays import Array
from ..backends.dense import DenseSource
from .overflow import spill
from .steps import Clusters, Job
from .tree import STEPS, Level


def _plan_gifts(sizes: Array, most: int) -> tuple[Array, Array]:
    """Which clusters give up their centres, and to which, in the order of those that take them.

    A further centre spares a cluster up to ``most`` rows of its excess, and moves all of the
    giver's rows. The greatest savings take the smallest clusters, while they save more rows.
    """
    wanted = np.maximum(sizes - 1, 0) // most
    takers = np.repeat(np.arange(len(sizes)), wanted)
    earlier = np.arange(len(takers)) - (wanted.cumsum() - wanted)[takers]
    savings = np.minimum(sizes[takers] - (earlier + 1) * most, most)
    best = np.argsort(-savings, kind="stable")
    givers = np.argsort(sizes, kind="stable")[: len(best)]
    count = np.count_nonzero(savings[best] > sizes[givers])
    return givers[:count], np.sort(takers[best[:count]])


def _rehome(source: DenseSource, centers: Array, packed: Array, labels: Array, rows: Array) -> None:
    """Give some rows their nearest centres, apart from those that are ``packed`` with copies."""
    if len(rows):
        others = np.delete(np.arange(len(centers)), packed)
        labels[rows] = others[source.subset(rows, weighted=False).label(centers[others])]


def _pack_copies(source: DenseSource, level: Level, labels: Array, most: int) -> Array:
    """Fill the smallest clusters with copies, which no search could tell apart, and list them."""
    sizes = np.bincount(labels, minlength=len(level.centers))
    crowded = np.flatnonzero((sizes > most)[labels])
    crowded = crowded[np.argsort(source.fingerprints[crowded], kind="stable")]
    counts = np.unique(source.fingerprints[crowded], return_counts=True)[1]
    ends = counts.cumsum() - (counts - 1) % most - 1  # of each row's copies, 1 to ``most`` stay
    packs = crowded[np.arange(len(crowded)) < np.repeat(ends, counts)].reshape(-1, most)
    givers = np.argsort(sizes, kind="stable")[: min(len(packs), np.count_nonzero(sizes < most))]
    packs, orphans = packs[: len(givers)], np.flatnonzero(np.isin(labels, givers))
    level.centers[givers] = source.take(packs[:, 0]).astype(source.dtype)
    level.parents[givers] = level.parents[labels[packs[:, 0]]]
    labels[packs] = givers[:, None]
    _rehome(source, level.centers, givers, labels, orphans)
    return givers


def _move_centers(source: DenseSource, level: Level, labels: Array, most: int, job: Job) -> Array:
    """Split the fullest clusters by k-means within each. Returns the new labels."""
    packed = _pack_copies(source, level, labels := labels.copy(), most)
    centers, parents = level
    givers, takers = _plan_gifts(np.bincount(labels, minlength=len(centers)), most)
    if not len(givers):
        return labels
    split = np.unique(takers)
    owners = np.concatenate((split, takers))
    names = np.concatenate((split, givers))[np.argsort(owners, kind="stable")].astype(np.int32)
    quotas = np.bincount(owners, minlength=len(centers))
    rows = source.census(labels, centers).draw(quotas, job.salt())
    seeds = np.repeat(centers, quotas, axis=0)
    seeds[rows >= 0] = source.take(rows[rows >= 0])
    parts = Clusters(source, seeds)
    places = parts.iterate_in_cells(labels, quotas, STEPS, job)
    centers[names], parents[givers] = parts.centers, parents[takers]
    moved = np.where(quotas[labels] > 0, names[places], labels)
    _rehome(source, centers, packed, moved, np.flatnonzero(np.isin(labels, givers)))
    return moved


def cap_sizes(source: DenseSource, level: Level, labels: Array, most: int, job: Job) -> Array:
    """Labels that give no cluster more than ``most`` rows. The level follows them, in place."""
    capped = spill(source, level.centers, _move_centers(source, level, labels, most, job), most)
    if (capped != labels).any():
        means = source.make_means(len(level.centers))
        source.take_means(means, np.arange(len(level.centers)), capped)
        means.place(level.centers)
    return capped
