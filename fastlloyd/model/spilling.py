"""A second centre for each row, by SOAR's rule (Sun, Simcha, Dopson, Guo and Kumar 2023).

A query misses a row's first list when it lies along the row's residual r = x - c. So the second
centre c' should not err the same way: it has the least |x - c'|² + ((x - c')·r)² / |r|².
"""

import numpy as np

from ..arrays import Array
from ..kernels.exact.measure import pair_distances
from ..kernels.exact.rows import view_rows
from ..kernels.runtime.threads import Team

#: It is chosen among this many nearest centres, less the first.
CANDIDATES = 8
_BLOCK_ROWS = 1 << 14


def _costs(team: Team, centers: Array, nearest: Array, distances: Array) -> Array:
    """The law of cosines gives (x - c')·r from three distances, so no row is read again."""
    points, others, own = view_rows(centers), distances[:, 1:], distances[:, :1]
    firsts = np.repeat(nearest[:, 0], others.shape[1])
    apart = pair_distances(team, (points, firsts), (points, nearest[:, 1:].ravel()))
    products = (others + own - apart.reshape(others.shape)) / 2
    with np.errstate(over="ignore"):
        along = np.divide(products, own, out=np.zeros_like(others), where=own > 0) * products
    return others + np.minimum(along, others)  # as Cauchy and Schwarz say, despite any rounding


def second_centers(team: Team, centers: Array, nearest: Array, distances: Array) -> Array:
    """From each row's nearest centres in order, and their distances. The nearer wins a tie."""
    seconds = np.empty(len(nearest), np.int32)
    for first in range(0, len(nearest), _BLOCK_ROWS):
        own = nearest[block := slice(first, first + _BLOCK_ROWS)]
        best = _costs(team, centers, own, distances[block]).argmin(axis=1)
        seconds[block] = own[np.arange(len(own)), 1 + best]
    return seconds
