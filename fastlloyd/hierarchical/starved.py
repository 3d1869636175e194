"""Putting to use the centres that the first steps left with next to no rows.

In many columns, a mean of many rows is nearer to everything than a lone row is. So a cluster that
starts small only shrinks, and a few in a hundred would be wasted.
"""

import numpy as np

from ..arrays import Array
from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from ..protocols import CellSource

#: A centre is moved if its partner's error is likely this many times the cost of merging the two.
PAYOFF = 8
#: It goes to its partner's centre, and this share of the way on to that one's seed.
NUDGE = 1 / 8


def _light_and_heavy(weights: Array, quotas: Array) -> tuple[Array, Array]:
    """In each cell, the lightest cluster with the heaviest, and so on while they differ enough."""
    ends = quotas.cumsum()
    light = np.lexsort((weights, np.repeat(ends, quotas)))
    heavy = light[np.repeat(2 * ends - quotas - 1, quotas) - np.arange(len(light))]
    uneven = PAYOFF * weights[light] < weights[heavy]
    return light[uneven], heavy[uneven]


def reseat_starved(
    source: CellSource, centers: Array, weights: Array, quotas: Array, seeds: Array
) -> tuple[Array, Array]:
    """The centres to move, and where to. ``seeds`` are rows, or -1 where a cell had too few.

    A seed's distance stands for those of all its cluster's rows, which saves a pass over them.
    """
    light, heavy = _light_and_heavy(weights, quotas)
    seeded = seeds[heavy] >= 0
    light, heavy = light[seeded], heavy[seeded]
    if not len(light):
        return light, centers[light]
    rows, middles = source.take(seeds[heavy]), centers[heavy]

    def to_middles(points: Array) -> Array:
        return own_distances(source.team, view_rows(points), centers, heavy.astype(np.int32))

    errors, costs = weights[heavy] * to_middles(rows), weights[light] * to_middles(centers[light])
    pays = PAYOFF * costs < errors
    return light[pays], (middles + (rows - middles) * NUDGE)[pays].astype(source.dtype)
