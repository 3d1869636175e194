"""The best k clusters of values on a line, in memory that does not grow with k.

The least inertia is convex in the number of clusters, so some penalty for each cluster makes k of
them the cheapest (Aggarwal, Schieber and Tokuyama 1994). A few tries find it. They use only IEEE
arithmetic in a fixed order, so even among equal optima every machine picks the same.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D2, D3, Array, Float64, Int32
from ..kernels.runtime.compiler import expect, helper, inlined, parallel
from ..kernels.runtime.threads import Team
from ..kernels.simd.memory import Pointer, at
from .penalised import BLOCK, Line, Path, cheapest_path, cost_as_one

#: On normal data, the inertia is about 2.5 / k² of that of one cluster, and so falls by 5 / k³.
_FIRST_PENALTY = 5.0
#: Beside a largest weight near 2**200 this is nothing, and its reciprocal is finite.
_LEAST_WEIGHT = 2.0**-800


class _Scratch(NamedTuple):
    """For each worker."""

    floats: Float64[D3]  # the six arrays of floats in a line
    cuts: Int32[D3]  # the line's own, and three paths


@inlined
def _open_line(values: Array, weights: Array, floats: Array, previous: Pointer) -> Line:
    """Merge equal values, and leave out those without weight."""
    distinct, merged, n = at(floats[0], 0), at(floats[1], 0), 0
    for i in range(len(values)):
        weight = weights[i] if len(weights) else 1.0
        if n and values[i] == distinct[n - 1]:
            merged[n - 1] += weight
        elif weight:
            distinct[n], merged[n] = values[i], max(weight, _LEAST_WEIGHT)
            n += 1
    costs, errors = at(floats[2], 0), at(floats[3], 0)
    return Line(n, distinct, merged, costs, previous, errors, at(floats[4], 0), at(floats[5], 0))


@inlined
def _splice(few: Path, many: Path, k: int, cuts: Pointer) -> Pointer:
    """A cheapest path of k clusters, from one of fewer and one of more at the same penalty.

    Where a cluster of ``many`` lies within one of ``few``, the two paths can swap their tails. As
    costs are Monge, that adds nothing to their sum, so both are still the cheapest.
    """
    extra, i = k - few.k, 1
    while many.cuts[i + extra] > few.cuts[i]:
        i += 1
    for place in range(k + 1):
        cuts[place] = many.cuts[place] if place < i + extra else few.cuts[place - extra]
    return cuts


@helper
def _best_cuts(line: Line, k: int, paths: Array) -> Pointer:
    """Close in on k from both sides. The line has at least k values.

    A try guesses its penalty as if the inertia fell as 1 / k². If that gains nothing, the next is
    the penalty at which both sides cost the same: it finds a count between them, if any is cheaper.
    """
    few, many = Path(at(paths[0], 0), 1, cost_as_one(line)), Path(at(paths[1], 0), line.n, 0.0)
    few.cuts[0], few.cuts[1] = 0, line.n
    for cut in range(line.n + 1):
        many.cuts[cut] = cut
    spare, too_high, too_low = at(paths[2], 0), np.inf, 0.0
    penalty = _FIRST_PENALTY * few.cost / k / k / k
    while few.k < k < many.k:
        guessed = too_low < penalty < too_high
        if not guessed:
            penalty = (few.cost - many.cost) / (many.k - few.k)
        path = cheapest_path(line, penalty, spare)
        if few.k < path.k < many.k:
            if path.k <= k:
                few, spare, too_high = path, few.cuts, penalty
            else:
                many, spare, too_low = path, many.cuts, penalty
            ratio = path.k / k
            penalty *= ratio * ratio * ratio
        elif guessed:
            penalty = np.inf
        else:
            return _splice(few, many, k, spare)
    return few.cuts if few.k == k else many.cuts


@parallel
def _solve(
    p: int,
    worker: int,
    values: Float64[D2],
    weights: Float64[D2],
    room: _Scratch,
    tops: Float64[D2],
) -> None:
    (count, n), k = values.shape, tops.shape[1] + 1
    expect((p < count) & (len(weights) == count) & (len(tops) == count))
    expect((weights.shape[1] == 0) | (weights.shape[1] == n))
    expect((worker < len(room.floats)) & (room.floats.shape[1:] == (6, n + BLOCK)))
    expect((worker < len(room.cuts)) & (room.cuts.shape[1:] == (4, n + BLOCK)))
    line = _open_line(values[p], weights[p], room.floats[worker], at(room.cuts[worker, 3], 0))
    expect(line.n > 0)
    cuts = _best_cuts(line, min(k, line.n), room.cuts[worker])
    for c in range(k - 1):
        tops[p, c] = line.values[cuts[min(c + 1, line.n)] - 1]


def optimal_tops(team: Team, values: Array, weights: Array | None, k: int) -> Array:
    """For each row of float64 values, the greatest value in each of its best clusters but the last.

    A row with fewer distinct values than k repeats its greatest.
    """
    count, n = values.shape
    if weights is None:
        values, weights = np.sort(values, axis=1), np.empty((count, 0))
    else:
        order = np.argsort(values, axis=1, kind="stable")  # equal values' weights add in one order
        values, weights = (np.take_along_axis(each, order, axis=1) for each in (values, weights))
    workers, tops = min(team.size, count), np.empty((count, k - 1))
    room = _Scratch(np.zeros((workers, 6, n + BLOCK)), np.empty((workers, 4, n + BLOCK), np.int32))
    team.run(_solve, count, 300 * values.size, values, weights, room, tops)
    return tops
