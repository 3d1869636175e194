"""The cheapest way to cut sorted values into clusters, when each cluster costs a penalty.

Cut j lies before value j. The cheapest path of cuts up to j has no fewer clusters as j grows, so
the cuts fall into *layers*: runs whose paths have 1, 2, 3, ... clusters. Each layer is worked out
from the one before, in which the best cut moves right as j does (costs are Monge).

No cost is a difference of sums. A cluster is the union of a run on each side of the edge between
two layers, and every term of its cost is positive, so offsets and outliers lose no digits.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import ceil_div
from ..kernels.runtime.compiler import helper, inlined
from ..kernels.simd.memory import Pointer, load, store
from ..kernels.simd.vector import minimum, splat, where

#: Cuts that are worked out together, one in each lane. Every array of a line has this many spare.
BLOCK = 8


class Line(NamedTuple):
    """Distinct values in increasing order, and what is known of each cut."""

    n: int
    values: Pointer
    weights: Pointer  # positive
    costs: Pointer  # of the cheapest path to the cut, without its penalties
    previous: Pointer  # int32: the cut before it in that path
    # Of the run between the cut and the edge:
    errors: Pointer  # its inertia, and for a cut before the edge also that cut's cost
    offsets: Pointer  # how far its mean is from the first value after the edge
    inverses: Pointer  # 1 / its weight


class Path(NamedTuple):
    cuts: Pointer  # int32: from 0 to n
    k: int
    cost: float


class _Run(NamedTuple):
    """Values that were added one by one, each beyond the last."""

    last: float
    weight: float
    inverse: float
    moment: float  # the weighted sum of the distances to the last
    error: float


@inlined
def _begin(line: Line, i: int) -> _Run:
    return _Run(line.values[i], line.weights[i], 1 / line.weights[i], 0.0, 0.0)


@inlined
def _extend(run: _Run, line: Line, i: int) -> _Run:
    """West's update, with the distance from the mean summed from the gaps."""
    moment = run.moment + run.weight * abs(line.values[i] - run.last)
    distance, weight = moment * run.inverse, run.weight + line.weights[i]
    inverse = 1 / weight
    added = distance * distance * (run.weight * inverse * line.weights[i])
    return _Run(line.values[i], weight, inverse, moment, run.error + added)


@helper
def cost_as_one(line: Line) -> float:
    run = _begin(line, 0)
    for i in range(1, line.n):
        run = _extend(run, line, i)
    return run.error


@inlined
def _measure_before(line: Line, first: int, edge: int) -> None:
    """The runs from each cut of a layer to its last, the edge."""
    line.errors[edge], line.offsets[edge], line.inverses[edge] = line.costs[edge], 0.0, np.inf
    run, total = _begin(line, max(edge - 1, 0)), 0.0
    for i in range(edge - 1, first - 1, -1):
        if i < edge - 1:
            run = _extend(run, line, i)
        total += line.weights[i] * (line.values[edge] - line.values[i])
        line.errors[i] = line.costs[i] + run.error
        line.offsets[i], line.inverses[i] = total * run.inverse, run.inverse


@inlined
def _measure_after(line: Line, edge: int, reach: int) -> None:
    """The runs from the edge to each cut up to ``reach``."""
    run, total = _begin(line, edge), 0.0
    for i in range(edge, reach):
        if i > edge:
            run = _extend(run, line, i)
        total += line.weights[i] * (line.values[i] - line.values[edge])
        line.errors[i + 1] = run.error
        line.offsets[i + 1], line.inverses[i + 1] = total * run.inverse, run.inverse


@inlined
def _search_block(line: Line, j: int, low: int, high: int) -> None:
    """For the block of cuts from ``j`` on, the best previous cut from ``low`` to ``high``.

    The inertia after the edge is added last, as an outlier there could round the differences away.
    """
    offsets, inverses = load(line.offsets, j, BLOCK), load(line.inverses, j, BLOCK)
    least, best = splat(np.inf, BLOCK), splat(np.int32(low), BLOCK)
    for i in range(low, high + 1):
        apart = offsets + line.offsets[i]
        costs = apart * apart / (inverses + line.inverses[i]) + line.errors[i]  # Ward's formula
        best, least = where(costs < least, i, best), minimum(costs, least)
    store(line.costs, j, least + load(line.errors, j, BLOCK))
    store(line.previous, j, best)


@inlined
def _search_layer(line: Line, first: int, edge: int, reach: int) -> None:
    """Divide and conquer: a block's best cuts lie between those of two blocks done before it."""
    blocks, stride = ceil_div(reach - edge, BLOCK), 1
    while 2 * stride <= blocks:
        stride *= 2
    while stride:
        for block in range(stride - 1, blocks, 2 * stride):
            j = edge + 1 + block * BLOCK
            low = line.previous[j - (stride - 1) * BLOCK - 1] if block >= stride else first
            high = line.previous[j + stride * BLOCK] if block + stride < blocks else edge
            _search_block(line, j, low, high)
        stride //= 2


@helper
def _is_past_layer(line: Line, edge: int, j: int, penalty: float) -> bool:
    """Whether one more cut, between the edge and ``j``, would pay for itself."""
    budget, run = line.costs[j] - penalty, _begin(line, j - 1)
    for i in range(j - 1, edge, -1):
        if line.costs[i] + run.error < budget:
            return True
        run = _extend(run, line, i - 1)
    return False


@helper
def _next_layer(line: Line, first: int, edge: int, guess: int, penalty: float) -> int:
    """Work out the layer after that from ``first`` to ``edge``, and return its last cut."""
    _measure_before(line, first, edge)
    inside, reach = edge + 1, min(edge + guess, line.n)
    while True:
        _measure_after(line, edge, reach)
        _search_layer(line, first, edge, reach)
        if _is_past_layer(line, edge, reach, penalty):
            break
        if reach == line.n:
            return reach
        inside, reach = reach, min(2 * reach - edge, line.n)
    while reach - inside > 1:
        middle = (inside + reach) // 2
        if _is_past_layer(line, edge, middle, penalty):
            reach = middle
        else:
            inside = middle
    return inside


@helper
def cheapest_path(line: Line, penalty: float, cuts: Pointer) -> Path:
    first = edge = count = 0
    line.costs[0] = 0.0
    while edge < line.n:
        guess = (edge - first) * 5 // 4 + BLOCK
        first, edge = edge + 1, _next_layer(line, first, edge, guess, penalty)
        count += 1
    cuts[count] = line.n
    for place in range(count, 0, -1):
        cuts[place - 1] = line.previous[cuts[place]]
    return Path(cuts, count, line.costs[line.n])
