"""Box filtering (Kanungo et al. 2002), for narrow rows.

Rows are sorted so that they form trees of three levels, with a small bounding box at each node: a
leaf is a panel, a branch is a run of leaves, and the root is a run of branches. A box keeps, of
its parent's centres, those that could be nearest somewhere in it. So few are left that they go
straight to the definition, a vector of rows at a time. Nothing is kept between iterations.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import (
    CACHE_LINE,
    D1,
    D2,
    D3,
    D4,
    Array,
    Float64,
    Int32,
    Int64,
    aligned,
    ceil_div,
    round_up,
)
from ..data.dense import DenseData
from ..kernels.exact.measure import row_buffers
from ..kernels.exact.rows import Rows, distance, expect_buffers, expect_rows, prefetch_row, read_row
from ..kernels.runtime.compiler import expect, helper, inlined, parallel
from ..kernels.screening.panels import BOXED, EXACT
from ..kernels.simd.memory import Lanes, Pointer, address_of, at, load, prefetch, store
from ..kernels.simd.target import LANES
from ..kernels.simd.vector import bits, greatest, least, lowest_bit, minimum, splat, where
from ..protocols import Distances
from ..search.screening import screen_for, spatial_order
from .base import Algorithm

#: Up to this many columns, distances run across rows, and boxes prune best.
NARROW_COLUMNS = 4
#: Filtering a panel's own box pays only with more centres than this.
_FEW_CENTERS = 16
#: Relative margin of the filter: far above the (d + 3) 2**-53 of any distance, for d <= 2**20.
MARGIN = 2.0**-28
#: Above what underflow can take from a distance.
TINY = 2.0**-1000
#: The children of a root or of a branch.
_FAN_OUT = 8
#: A tree's boxes are stored leaves first, then branches, then the root. So the parent of box b is
#: box ``_LEAVES + b // _FAN_OUT``.
_LEAVES = _FAN_OUT**2
_ROOT = _LEAVES + _FAN_OUT
#: Centres that the filter tests at once.
_TESTED = 8
#: How many rows ahead to prefetch.
_AHEAD = 16


class Forest(NamedTuple):
    """What every run on the same rows shares."""

    rows: Rows
    order: Int32[D1]  # the row in each lane
    columns: Float64[D3]  # (panels, d, LANES); with no panels, rows are transposed as they are read
    boxes: Float64[D3]  # (trees, nodes, 2 d): the low corner, then the high one


class Scratch(NamedTuple):
    """For each worker."""

    buffers: Float64[D3]  # a row, and then a panel's columns
    lists: Float64[D4]  # the centres left in the root, the branch and the leaf: see _filter
    tally: Int64[D2]


@inlined
def _expect_forest(forest: Forest, buffers: Array, worker: int) -> None:
    d, panels = forest.rows.d, len(forest.order) // LANES
    expect_rows(forest.rows)
    expect_buffers(buffers, worker, 1 + LANES, d)
    expect(forest.boxes.shape == (ceil_div(panels, _LEAVES), _ROOT + 1, 2 * d))
    expect(len(forest.columns) == 0 or forest.columns.shape == (panels, d, LANES))


@inlined
def _transpose(rows: Rows, order: Array, p: int, x: Pointer, columns: Pointer) -> None:
    for lane in range(LANES):
        prefetch_row(rows, order[min(p * LANES + lane + _AHEAD, len(order) - 1)])
        read_row(rows, order[p * LANES + lane], x)
        for j in range(rows.d):
            columns[j * LANES + lane] = x[j]


@parallel
def _measure(tree: int, worker: int, forest: Forest, buffers: Float64[D3]) -> None:
    """Find a tree's boxes. Leaves past the last panel repeat it."""
    _expect_forest(forest, buffers, worker)
    (rows, order, stored, boxes), d = forest, forest.rows.d
    for leaf in range(_LEAVES):
        p, box = min(tree * _LEAVES + leaf, len(order) // LANES - 1), at(boxes[tree, leaf], 0)
        columns = at(stored[p], 0) if len(stored) else at(buffers[worker, 1], 0)
        _transpose(rows, order, p, at(buffers[worker], 0), columns)
        for j in range(d):
            values = load(columns, j * LANES, LANES)
            box[j], box[d + j] = least(values), greatest(values)
    for child in range(_ROOT):
        inner, box = at(boxes[tree, child], 0), at(boxes[tree, _LEAVES + child // _FAN_OUT], 0)
        eldest = child % _FAN_OUT == 0
        for j in range(d):
            box[j] = inner[j] if eldest else min(box[j], inner[j])
            box[d + j] = inner[d + j] if eldest else max(box[d + j], inner[d + j])


@helper
def _filter(box: Pointer, d: int, room: int, source: Pointer, count: int, kept: Pointer) -> int:
    """Copy to ``kept`` the centres of ``source`` that could win in the box, and count them.

    Both hold ``d`` rows of coordinates and a row of centre numbers, ``room`` apart.

    Take any centre a. For a centre z, |x - z|² - |x - a|² is linear in x, and least at the corner
    v farthest towards z - a. Rounding takes at most a share e of either computed distance, and
    |x - z|² <= 2 |v - z|² + 2 diagonal², likewise for a. So z loses everywhere in the box if at v
    it loses by more than 4 e of both distances and the squared diagonal.
    """
    nearest, best = np.inf, 0
    for first in range(0, count, _TESTED):
        to_middle = splat(0.0, _TESTED)
        for j in range(d):
            offset = load(source, j * room + first, _TESTED) - 0.5 * (box[j] + box[d + j])
            to_middle += offset * offset
        lowest = least(minimum(to_middle, np.inf))
        place = first + lowest_bit(bits(to_middle == lowest))
        nearest, best = (lowest, place) if lowest < nearest else (nearest, best)
    diagonal = 0.0
    for j in range(d):
        diagonal += (box[d + j] - box[j]) ** 2
    survivors = 0
    for first in range(0, count, _TESTED):
        theirs = ours = splat(0.0, _TESTED)
        for j in range(d):
            z, a = load(source, j * room + first, _TESTED), source[j * room + best]
            corner = where(z > a, splat(box[d + j], _TESTED), box[j])
            theirs += (z - corner) * (z - corner)
            ours += (a - corner) * (a - corner)
        possible = bits(theirs <= ours * (1 + MARGIN) + (diagonal * MARGIN + TINY))
        possible &= (1 << min(count - first, _TESTED)) - 1
        while possible:
            place = first + lowest_bit(possible)
            possible &= possible - 1
            for j in range(d + 1):
                kept[j * room + survivors] = source[j * room + place]
            survivors += 1
    for j in range(d):
        store(kept, j * room + survivors, splat(np.inf, _TESTED))
    return survivors


@inlined
def _square(columns: Pointer, j: int, center: Pointer, room: int) -> Lanes:
    difference = load(columns, j * LANES, LANES) - center[j * room]
    return difference * difference


@inlined
def _label_narrow(columns: Pointer, d: int, kept: Pointer, room: int, count: int) -> Lanes:
    """The contract's distance for four columns or fewer: (s0 + s2) + (s1 + s3)."""
    best, labels = splat(np.inf, LANES), splat(np.int32(0), LANES)
    for slot in range(count):  # in order of their numbers, so a tie stays with the lowest
        center = at(kept, slot)
        value = _square(columns, 0, center, room)
        if d > 2:
            value += _square(columns, 2, center, room)
        if d > 3:
            value += _square(columns, 1, center, room) + _square(columns, 3, center, room)
        elif d > 1:
            value += _square(columns, 1, center, room)
        labels, best = where(value < best, np.int32(center[d * room]), labels), minimum(value, best)
    return labels


@inlined
def _open_columns(forest: Forest, p: int, buffers: Array) -> Pointer:
    """The columns of panel ``p``. ``buffers`` are one worker's."""
    d = forest.rows.d
    if not len(forest.columns):
        _transpose(forest.rows, forest.order, p, at(buffers, 0), at(buffers[1], 0))
        return at(buffers[1], 0)
    columns = at(forest.columns[p], 0)
    for offset in range(0, 8 * d * LANES, CACHE_LINE):  # those of the panel after next
        prefetch(address_of(columns) + 2 * 8 * d * LANES + offset)
    return columns


@parallel
def _assign(
    tree: int,
    worker: int,
    forest: Forest,
    centers: Float64[D2],
    everyone: Float64[D2],
    scratch: Scratch,
    labels: Int32[D1],
) -> None:
    """``everyone`` lists all the centres, in the form that :func:`_filter` takes."""
    rows, order, (k, d), room = forest.rows, forest.order, centers.shape, everyone.shape[1]
    _expect_forest(forest, scratch.buffers, worker)
    expect(d == rows.d and len(labels) == len(order))
    expect(room >= k + _TESTED and len(everyone) == d + 1)
    expect(scratch.lists.shape[1:] == (3, d + 1, room))
    boxes, buffers, lists = forest.boxes[tree], scratch.buffers[worker], scratch.lists[worker]
    root, branch, leaf = at(lists[0], 0), at(lists[1], 0), at(lists[2], 0)
    in_root = _filter(at(boxes[_ROOT], 0), d, room, at(everyone, 0), k, root)
    tested, in_branch, computed = k, 0, 0
    for place in range(min(_LEAVES, len(labels) // LANES - tree * _LEAVES)):
        if place % _FAN_OUT == 0:
            box = at(boxes[_LEAVES + place // _FAN_OUT], 0)
            in_branch = _filter(box, d, room, root, in_root, branch)
            tested += in_root
        p, count, kept = tree * _LEAVES + place, in_branch, branch
        if count > _FEW_CENTERS:
            count, kept = _filter(at(boxes[place], 0), d, room, branch, count, leaf), leaf
            tested += in_branch
        if count == 1:
            store(labels, p * LANES, splat(np.int32(kept[d * room]), LANES))
            continue
        computed += count * LANES
        if d <= NARROW_COLUMNS:
            columns = _open_columns(forest, p, buffers)
            store(labels, p * LANES, _label_narrow(columns, d, kept, room, count))
            continue
        for i in range(p * LANES, p * LANES + LANES):
            x, best = at(buffers, 0), np.inf
            read_row(rows, order[i], x)
            for slot in range(count):
                center = int(kept[d * room + slot])
                value = distance(x, at(centers, center * d), d)
                if value < best:
                    best, labels[i] = value, center
    scratch.tally[worker, EXACT] += computed
    scratch.tally[worker, BOXED] += 3 * tested  # to the middle, and twice to a corner


def _plant(data: DenseData, order: Array, buffers: Array) -> Forest:
    d, panels = data.d, len(order) // LANES
    storing = d <= NARROW_COLUMNS and 8 * d * len(order) <= data.budget
    columns = aligned((panels * storing, d, LANES), np.float64)
    boxes = np.empty((ceil_div(panels, _LEAVES), _ROOT + 1, 2 * d))
    forest = Forest(data.rows, order, columns, boxes)
    data.team.run(_measure, len(boxes), data.rows.n * (20 + d), forest, buffers)
    return forest


class Boxes(Algorithm):
    merges = True

    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        team, d, self.order = self.team, data.d, spatial_order(data, screen_for(data, self.k))
        room = round_up(self.k, _TESTED) + _TESTED
        self._scratch = Scratch(
            buffers=row_buffers(team, d, 1 + LANES),
            lists=aligned((team.size, 3, d + 1, room), np.float64),
            tally=np.zeros((team.size, 16), np.int64),
        )
        self._forest = data.of_rows.get(_plant, data, self.order, self._scratch.buffers)
        self._everyone = np.full((d + 1, room), np.inf)
        self._everyone[-1] = np.arange(room)

    def assign(self, centers: Array) -> Distances:
        d, trees, tally = self.data.d, len(self._forest.boxes), self._scratch.tally
        self._everyone[:-1, : self.k], tally[:] = centers.T, 0
        passes = _FAN_OUT if d <= NARROW_COLUMNS else _LEAVES * LANES
        args = self._forest, centers, self._everyone, self._scratch, self.labels
        self.team.run(_assign, trees, trees * (20_000 + self.k * d * passes), *args)
        return Distances(exact=int(tally[:, EXACT].sum()), box=int(tally[:, BOXED].sum()))
