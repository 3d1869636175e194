"""Orders of rows in which neighbours lie together. An order changes speed, never the answer."""

import numpy as np

from ...arrays import D1, D2, D3, Array, Float64, Int32, Int64
from ..exact.grouping import group_by
from ..exact.measure import row_buffers
from ..exact.rows import (
    WIDTH,
    Rows,
    distance,
    expect_buffers,
    expect_rows,
    prefetch_row,
    read_row,
    read_value,
    view_rows,
)
from ..runtime.compiler import expect, helper, parallel
from ..runtime.threads import Team
from ..simd.memory import Pointer, at, load, load_first, stack, store
from ..simd.target import LANES
from ..simd.vector import bits, splat, total

#: Up to this many columns, cuts are along an axis, which keeps bounding boxes small.
AXIS_COLUMNS = 8
#: A larger group is cut up as it comes, so that no task runs for long.
_LARGEST_TASK = 1 << 16
_EVERY_OTHER = 0xAAAA


@helper
def _select(keys: Pointer, order: Pointer, stop: int, cut: int) -> None:
    """Reorder so that the keys before ``cut`` are the smaller ones, or nearly so.

    Keys are compared 16 at a time, or each load would wait to learn where the last store went.
    """
    start, tolerance = 0, stop // 64
    for _ in range(8):
        size = stop - start
        a, b, c = keys[start + size // 4], keys[start + size // 2], keys[stop - 1 - size // 4]
        pivot = max(min(a, b), min(max(a, b), c))
        edge = start
        for first in range(start, stop, 16):
            block = load_first(keys, first, stop - first, 16)
            smaller = bits(block < pivot) | bits(block == pivot) & _EVERY_OTHER
            for i in range(first, min(first + 16, stop)):
                keys[i], keys[edge] = keys[edge], keys[i]
                order[i], order[edge] = order[edge], order[i]
                edge, smaller = edge + (smaller & 1), smaller >> 1
        if abs(edge - cut) <= tolerance:
            return
        start, stop = (start, edge) if edge > cut else (edge, stop)


@helper
def _far_pair(rows: Rows, order: Pointer, size: int, x: Pointer, a: Pointer, b: Pointer) -> None:
    """Leave in ``a`` the difference of two distant rows, from a small sample."""
    read_row(rows, order[size // 2], b)
    for source, target in ((b, a), (a, b)):
        best, chosen = -1.0, 0
        for i in range(0, size, (size + 7) // 8):
            read_row(rows, order[i], x)
            value = distance(x, source, rows.d)
            if value > best:
                best, chosen = value, i
        read_row(rows, order[chosen], target)
    for j in range(0, rows.d, WIDTH):
        store(a, j, load(a, j, WIDTH) - load(b, j, WIDTH))


@parallel
def _bisect(
    task: int,
    worker: int,
    rows: Rows,
    starts: Int64[D1],
    leaf: int,
    order: Int32[D1],
    buffers: Float64[D3],
    key_buffers: Float64[D2],
) -> None:
    """Halve one group again and again, cutting only at multiples of ``leaf``."""
    expect_rows(rows)
    expect_buffers(buffers, worker, 3, rows.d)
    expect((task + 1 < len(starts)) & (worker < len(key_buffers)))
    expect(starts[task + 1] <= min(len(order), starts[task] + key_buffers.shape[1]))
    x = at(buffers[worker], 0)
    direction = at(buffers[worker, 1], 0)
    spare = at(buffers[worker, 2], 0)
    listed, keys = at(order, 0), at(key_buffers[worker], 0)
    stops = stack(64, np.int64)
    start, stops[0], depth = starts[task], starts[task + 1], 0
    for i in range(start, min(stops[0], start + 8)):
        prefetch_row(rows, listed[i])
    while depth >= 0:
        stop = stops[depth]
        first, last = start // leaf, (stop - 1) // leaf
        if first >= last:
            start, depth = stop, depth - 1
            continue
        unit = 1  # cut at the roundest multiple, so that runs of 2, 4, 8 ... leaves are compact
        while first // (2 * unit) != last // (2 * unit):
            unit *= 2
        cut = last // unit * unit * leaf
        _far_pair(rows, at(listed, start), stop - start, x, direction, spare)
        axis = 0
        for j in range(1, min(rows.d, AXIS_COLUMNS)):
            axis = j if abs(direction[j]) > abs(direction[axis]) else axis
        for i in range(start, stop):
            if depth == 0:
                prefetch_row(rows, listed[min(i + 8, stop - 1)])
            if rows.d <= AXIS_COLUMNS:
                keys[i - start] = read_value(rows, listed[i], axis, x)
            else:
                read_row(rows, listed[i], x)
                product = splat(0.0, WIDTH)
                for j in range(0, rows.d, WIDTH):
                    product += load(x, j, WIDTH) * load(direction, j, WIDTH)
                keys[i - start] = total(product)
        _select(keys, at(listed, start), stop - start, cut - start)
        depth += 1
        stops[depth] = cut


def _bisect_groups(team: Team, rows: Rows, order: Array, starts: Array, leaf: int) -> None:
    starts = np.union1d(starts, np.arange(0, rows.n, _LARGEST_TASK))
    keys = np.empty((team.size, min(rows.n, _LARGEST_TASK)))
    args = rows, starts, leaf, order, row_buffers(team, rows.d, 3), keys
    team.run(_bisect, len(starts) - 1, rows.n * (2 * rows.d + 150), *args)


def order_points(team: Team, points: Array, leaf: int) -> Array:
    """An order of a few points, such as centres, in which each run of ``leaf`` is compact."""
    order = np.arange(len(points), dtype=np.int32)
    _bisect_groups(team, view_rows(points), order, np.array([0, len(points)]), leaf)
    return order


def order_by_label(team: Team, rows: Rows, labels: Array, centers: Array, bisect: bool) -> Array:
    """An order for panels: cluster by cluster, neighbouring clusters together."""
    sequence = order_points(team, centers, 2)
    order, starts = group_by(team, labels, len(centers), sequence, LANES)
    if bisect:
        _bisect_groups(team, rows, order, starts, LANES)
        order[rows.n :] = order[rows.n - 1]
    return order
