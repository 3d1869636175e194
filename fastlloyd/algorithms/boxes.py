"""Box filtering (Kanungo et al. 2002), for narrow rows.

Rows are sorted so that each panel, each run of 8 panels and each run of 64 has a small bounding
box. A box keeps, of its parent's centres, those that could be nearest somewhere in it. So few
are left that they go straight to the definition, a vector of rows at a time. Nothing is kept
between iterations.
"""

import numpy as np

from ..arrays import Array, aligned, ceil_div, round_up
from ..data.dense import DenseData
from ..data.screening import screen_for, spatial_order
from ..kernels.exact.measure import row_buffers
from ..kernels.exact.rows import Rows, distance, prefetch_row, read_row
from ..kernels.runtime.compiler import helper, inlined, parallel
from ..kernels.screening.panels import BOXED, EXACT
from ..kernels.simd.memory import Lanes, Pointer, at, load, prefetch, store
from ..kernels.simd.target import LANES
from ..kernels.simd.vector import bits, greatest, least, lowest_bit, minimum, splat, where
from ..protocols import Distances
from .base import Algorithm

#: Up to this many columns, distances run across rows, and boxes prune best.
NARROW_COLUMNS = 4
#: Filtering a panel's own box pays only with more centres than this.
_FEW_CENTERS = 8
#: Relative margin of the filter: far above the (d + 3) 2**-53 of any distance, for d <= 2**20.
MARGIN = 2.0**-28
#: Above what underflow can take from a distance.
TINY = 2.0**-1000


@inlined
def _transpose(rows: Rows, order: Array, p: int, x: Pointer, columns: Pointer) -> None:
    for lane in range(LANES):
        prefetch_row(rows, order[min(p * LANES + lane + 16, len(order) - 1)])
        read_row(rows, order[p * LANES + lane], x)
        for j in range(rows.d):
            columns[j * LANES + lane] = x[j]


@parallel
def _measure(
    task: int, worker: int, rows: Rows, order: Array, stored: Array, buffers: Array, boxes: Array
) -> None:
    """``boxes[task]`` gets the corners of its panels, then of its 8 runs, then its own."""
    d = rows.d
    for place in range(64):
        p, box = min(task * 64 + place, len(order) // LANES - 1), at(boxes[task, place], 0)
        columns = at(stored[p], 0) if len(stored) else at(buffers[worker, 1], 0)
        _transpose(rows, order, p, at(buffers[worker], 0), columns)
        for j in range(d):
            values = load(columns, j * LANES, LANES)
            box[j], box[d + j] = least(values), greatest(values)
    for child in range(72):
        inner, box = at(boxes[task, child], 0), at(boxes[task, 64 + child // 8], 0)
        for j in range(d):
            box[j] = min(box[j], inner[j]) if child % 8 else inner[j]
            box[d + j] = max(box[d + j], inner[d + j]) if child % 8 else inner[d + j]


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
    for first in range(0, count, 8):
        to_middle = splat(0.0, 8)
        for j in range(d):
            offset = load(source, j * room + first, 8) - 0.5 * (box[j] + box[d + j])
            to_middle += offset * offset
        lowest = least(minimum(to_middle, np.inf))
        place = first + lowest_bit(bits(to_middle == lowest))
        nearest, best = (lowest, place) if lowest < nearest else (nearest, best)
    diagonal = 0.0
    for j in range(d):
        diagonal += (box[d + j] - box[j]) ** 2
    survivors = 0
    for first in range(0, count, 8):
        theirs = ours = splat(0.0, 8)
        for j in range(d):
            z, a = load(source, j * room + first, 8), source[j * room + best]
            corner = where(z > a, splat(box[d + j], 8), box[j])
            theirs += (z - corner) * (z - corner)
            ours += (a - corner) * (a - corner)
        possible = bits(theirs <= ours * (1 + MARGIN) + (diagonal * MARGIN + TINY))
        possible &= (1 << min(count - first, 8)) - 1
        while possible:
            place = first + lowest_bit(possible)
            possible &= possible - 1
            for j in range(d + 1):
                kept[j * room + survivors] = source[j * room + place]
            survivors += 1
    for j in range(d):
        store(kept, j * room + survivors, splat(np.inf, 8))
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


@parallel
def _assign(
    task: int,
    worker: int,
    rows: Rows,
    order: Array,
    stored: Array,
    boxes: Array,
    centers: Array,
    everyone: Array,
    lists: Array,
    buffers: Array,
    labels: Array,
    tally: Array,
) -> None:
    d, room, x = rows.d, everyone.shape[1], at(buffers[worker], 0)
    top, middle, leaf = at(lists[worker], 0), at(lists[worker, 1], 0), at(lists[worker, 2], 0)
    in_top = _filter(at(boxes[task, 72], 0), d, room, at(everyone, 0), len(centers), top)
    tested, in_middle, computed = len(centers), 0, 0
    for place in range(min(64, len(labels) // LANES - task * 64)):
        if place % 8 == 0:
            in_middle = _filter(at(boxes[task, 64 + place // 8], 0), d, room, top, in_top, middle)
            tested += in_top
        p, count, kept = task * 64 + place, in_middle, middle
        if count > _FEW_CENTERS:
            count, kept = _filter(at(boxes[task, place], 0), d, room, middle, count, leaf), leaf
            tested += in_middle
        if count == 1:
            store(labels, p * LANES, splat(np.int32(kept[d * room]), LANES))
            continue
        computed += count * LANES
        if d <= NARROW_COLUMNS:
            columns = at(stored[p], 0) if len(stored) else at(buffers[worker, 1], 0)
            if len(stored):
                for line in range(0, d * LANES, 8):
                    prefetch(at(columns, 2 * d * LANES + line))
            else:
                _transpose(rows, order, p, x, columns)
            store(labels, p * LANES, _label_narrow(columns, d, kept, room, count))
            continue
        for i in range(p * LANES, p * LANES + LANES):
            read_row(rows, order[i], x)
            best = np.inf
            for slot in range(count):
                center = int(kept[d * room + slot])
                value = distance(x, at(centers, center * d), d)
                if value < best:
                    best, labels[i] = value, center
    tally[worker, EXACT] += computed
    tally[worker, BOXED] += 3 * tested  # to the middle, and twice to a corner


class Boxes(Algorithm):
    merges = True

    def __init__(self, data: DenseData, centers: Array) -> None:
        super().__init__(data, centers)
        team, d, self.order = self.team, data.d, spatial_order(data, screen_for(data, self.k))
        self._buffers, panels = row_buffers(team, d, 1 + LANES), len(self.order) // LANES
        if "boxes" not in data.shared:
            storing = d <= NARROW_COLUMNS and 8 * d * len(self.order) <= data.budget
            stored = aligned((panels * storing, d, LANES), np.float64)
            boxes = np.empty((ceil_div(panels, 64), 73, 2 * d))
            team.run(
                _measure,
                len(boxes),
                data.rows.n * (20 + d),
                data.rows,
                self.order,
                stored,
                self._buffers,
                boxes,
            )
            data.shared["boxes"] = stored, boxes
        (self._stored, self._boxes), room = data.shared["boxes"], round_up(self.k, 8) + 8
        self._everyone = np.full((d + 1, room), np.inf)
        self._everyone[-1] = np.arange(room)
        self._lists = aligned((team.size, 3, d + 1, room), np.float64)

    def assign(self, centers: Array) -> Distances:
        d, tasks, tally = self.data.d, len(self._boxes), np.zeros((self.team.size, 16), np.int64)
        self._everyone[:-1, : self.k] = centers.T
        cycles = tasks * (20_000 + self.k * d * (8 if d <= NARROW_COLUMNS else 64 * LANES))
        self.team.run(
            _assign,
            tasks,
            cycles,
            self.data.rows,
            self.order,
            self._stored,
            self._boxes,
            centers,
            self._everyone,
            self._lists,
            self._buffers,
            self.labels,
            tally,
        )
        return Distances(exact=int(tally[:, EXACT].sum()), box=int(tally[:, BOXED].sum()))
