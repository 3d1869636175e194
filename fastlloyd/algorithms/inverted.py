"""Sparse rows against an inverted index of the centres that moved.

Each row keeps its exact distance to its own centre, and ``rest``: no other centre was ever
computed to be nearer than that. A centre that has not moved is still as far as it was, so these
bounds need no margin. Only a row whose best falls behind ``rest`` meets all the centres again.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, Array, Bool, Float64, Int32, Int64, aligned, ceil_div, round_up
from ..kernels.exact.csr import (
    BLOCK,
    Csr,
    Index,
    compress,
    has_room,
    index_distances,
    is_whole,
    make_index,
)
from ..kernels.runtime.compiler import expect, inlined, parallel
from ..kernels.runtime.threads import Team
from ..kernels.simd.memory import Pointer, at, load
from ..kernels.simd.vector import bits, least, lowest_bit, minimum, splat
from ..protocols import Distances


class _Standing(NamedTuple):
    """What each row knows from the last pass."""

    labels: Int32[D1]
    own: Float64[D1]
    rest: Float64[D1]


class _Centers(NamedTuple):
    everyone: Index
    movers: Index  # or everyone again, if too many moved for pruning to pay
    moved: Bool[D1]  # for each centre


@inlined
def _pop_least(values: Pointer, count: int) -> tuple[float, int]:
    """Take out the least value, the first of equals, and return it with its place."""
    lowest = splat(np.inf, 8)
    for c in range(0, count, 8):
        lowest = minimum(load(values, c, 8), lowest)
    value, first = least(lowest), 0
    while not bits(load(values, first, 8) == value):
        first += 8
    place = first + lowest_bit(bits(load(values, first, 8) == value))
    values[place] = np.inf
    return value, place


@parallel
def _assign(
    task: int,
    worker: int,
    rows: Csr,
    centers: _Centers,
    standing: _Standing,
    buffers: Float64[D2],
    counts: Int64[D2],
) -> None:
    (everyone, movers, moved), (labels, own, rest) = centers, standing
    expect(is_whole(rows) and len(rows.squares) == len(labels) == len(own) == len(rest))
    expect(has_room(buffers, everyone) and has_room(buffers, movers))
    expect(len(moved) == len(everyone.centers) and worker < len(buffers) == len(counts))
    values, pruning = at(buffers[worker], 0), len(movers.centers) < len(everyone.centers)
    for i in range(task * BLOCK, min(task * BLOCK + BLOCK, len(labels))):
        if pruning:
            index_distances(rows, i, movers, values)
            counts[worker, 0] += len(movers.centers)
            best, place = _pop_least(values, len(movers.squares))
            label, second = movers.centers[place], _pop_least(values, len(movers.squares))[0]
            if not moved[labels[i]]:
                if (own[i], labels[i]) < (best, label):
                    rest[i] = min(rest[i], best)
                    continue
                second = min(second, own[i])  # whatever beats the old winner beats all that it beat
            if not moved[labels[i]] or best < rest[i]:
                labels[i], own[i], rest[i] = label, best, min(rest[i], second)
                continue
        index_distances(rows, i, everyone, values)
        counts[worker, 0] += len(everyone.centers)
        own[i], labels[i] = _pop_least(values, len(everyone.squares))
        rest[i] = _pop_least(values, len(everyone.squares))[0]


class Inverted:
    def __init__(self, team: Team, rows: Csr, prune: bool) -> None:
        self.team, self.rows, self._prune, n = team, rows, prune, len(rows.squares)
        self.labels, self.own = aligned((n,), np.int32), np.empty(n)
        self._standing = _Standing(self.labels, self.own, np.empty(n))
        self._before: list[bytes] = []

    def assign(self, centers: Array) -> Distances:
        (k, d), compressed = centers.shape, compress(self.team, centers)
        spans = map(slice, compressed.starts[:-1], compressed.starts[1:])
        now = [compressed.columns[s].tobytes() + compressed.values[s].tobytes() for s in spans]
        moved = np.ones(k, np.bool_)
        if self._prune and self._before:
            moved[:] = [new != old for new, old in zip(now, self._before, strict=True)]
        self._before, count = now, np.count_nonzero(moved)
        if count == 0:
            return Distances()
        everyone = movers = make_index(compressed, np.arange(k), d)
        if count < 0.7 * k:
            movers = make_index(compressed, np.flatnonzero(moved), d)
        return self.compare(everyone, movers, moved)

    def compare(self, everyone: Index, movers: Index, moved: Array) -> Distances:
        k = len(moved)
        buffers = aligned((self.team.size, round_up(k, 8)), np.float64)
        counts = np.zeros((self.team.size, 16), np.int64)
        self.team.run(
            _assign,
            ceil_div(len(self.labels), BLOCK),
            len(self.rows.values) * (k / 2 + 20),
            self.rows,
            _Centers(everyone, movers, moved),
            self._standing,
            buffers,
            counts,
        )
        return Distances(exact=int(counts.sum()))
