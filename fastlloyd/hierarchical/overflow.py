"""``size_max`` for a hierarchy: rows leave overfull clusters greedily, those that lose least first.

In a round, each overfull cluster lists the centres nearest its own that have room. A row's *loss*
is its weight x how much farther the nearest of those is than its own centre. In order of loss, and
then of row, each takes the nearest of them that still has room, while its cluster is overfull.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, D3, Array, Float64, Int32, Int64
from ..data.dense import DenseData
from ..data.weights import Weights
from ..kernels.exact.measure import own_distances, row_buffers
from ..kernels.exact.rows import Rows, distance, expect_buffers, expect_rows, read_row
from ..kernels.runtime.compiler import expect, inlined, serial
from ..kernels.screening.cells import Choices, runs_of
from ..kernels.simd.memory import Pointer, at
from ..protocols import CellChoices
from ..search.screening import rank_rows

#: The length of a cluster's list: in the first round, doubled in each one after, and at most.
FIRST_LISTED, MOST_LISTED = 16, 256


class _Clusters(NamedTuple):
    centers: Float64[D2]
    labels: Int32[D1]
    sizes: Int64[D1]
    most: int


@inlined
def _nearest_with_room(x: Pointer, clusters: _Clusters, choices: Choices, own: int) -> int:
    """With none, its own."""
    best, nearest, d = own, np.inf, clusters.centers.shape[1]
    for c in choices.centers[choices.starts[own] : choices.starts[own + 1]]:
        if clusters.sizes[c] < clusters.most:
            squared = distance(x, at(clusters.centers, c * d), d)
            if squared < nearest:
                best, nearest = c, squared
    return best


@serial
def _move(
    rows: Rows,
    queue: Int64[D1],
    favourites: Int32[D1],
    choices: Choices,
    clusters: _Clusters,
    room: Float64[D3],
) -> None:
    centers, labels, sizes, most = clusters
    expect_rows(rows)
    expect_buffers(room, 0, 1, rows.d)
    expect((centers.shape == (len(sizes), rows.d)) & (len(choices.starts) == len(sizes) + 1))
    expect((len(labels) == rows.n) & (len(favourites) == rows.n))
    for i in queue:
        own, chosen = labels[i], favourites[i]
        if sizes[own] <= most:
            continue
        if sizes[chosen] >= most:
            read_row(rows, i, at(room, 0))
            chosen = _nearest_with_room(at(room, 0), clusters, choices, own)
        sizes[own] -= 1
        sizes[chosen] += 1
        labels[i] = chosen


def _list_roomy(data: DenseData, clusters: _Clusters, length: int) -> Choices:
    """For each overfull cluster, the nearest centres with room, in the order of their numbers."""
    centers, _, sizes, most = clusters
    overfull, roomy = sizes > most, np.flatnonzero(sizes < most).astype(np.int32)
    length = min(length, len(roomy))
    points = DenseData(data.team, centers[overfull], Weights(), spherical=False)
    places = rank_rows(points, centers[roomy], length, measured=False)[0].labels
    return Choices(runs_of(overfull * length).starts, roomy[np.sort(places, axis=1)].ravel())


def spill(data: DenseData, centers: Array, labels: Array, most: int) -> Array:
    """New labels, which give no cluster more than ``most`` rows. There must be room for all."""
    rows, labels, length = data.original, labels.copy(), FIRST_LISTED
    clusters = _Clusters(centers, labels, np.bincount(labels, minlength=len(centers)), most)
    own = own_distances(data.team, rows, centers, labels)  # a row that has moved never moves again
    while len(crowded := np.flatnonzero((clusters.sizes > most)[labels])):
        choices = _list_roomy(data, clusters, length)
        favourites, distances = rank_rows(data, centers, 1, CellChoices(labels, choices))[0]
        losses = distances[crowded, 0] - own[crowded]
        losses *= rows.weights[crowded] if len(rows.weights) else 1.0
        queue = crowded[np.argsort(losses, kind="stable")]
        _move(rows, queue, favourites.ravel(), choices, clusters, row_buffers(data.team, data.d))
        length = min(2 * length, MOST_LISTED)
    return labels
