"""Drawing a few distinct rows from every cell at once, by priority sampling.

A row's priority is weight x sqrt(distance) / u, where u in (0, 1] is a hash of its number, and a
cell takes its rows of highest priority (Duffield, Lund and Thorup 2007). Unlike those of
k-means++, these draws know nothing of each other, so without the root a far-off group would get too
many.

Of rows with one distance and one fingerprint, which are copies, only the best counts. The best of a
whole are among the best of its parts.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, Array, Float64, Int32, Int64
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import at, prefetch
from .fingerprints import mix
from .grouping import group_by
from .rows import absent_or_holds

_LOW_52 = (1 << 52) - 1
FROM_ZERO = np.empty(0, np.int64)


class Entrants(NamedTuple):
    """Rows, in increasing order."""

    numbers: Int64[D1]  # in the whole data set; or empty, if they count from 0
    cells: Int32[D1]
    distances: Float64[D1]  # to the cell's centre
    fingerprints: Int32[D1]
    weights: Float64[D1]  # or empty


@inlined
def _priority(entrants: Entrants, i: int, salt: int) -> float:
    state = mix((entrants.numbers[i] if len(entrants.numbers) else i) ^ salt)
    mass = np.sqrt(entrants.distances[i]) * (entrants.weights[i] if len(entrants.weights) else 1.0)
    return mass / (((state & _LOW_52) + 1) * 2.0**-52)


@inlined
def _are_copies(entrants: Entrants, a: int, b: int) -> bool:
    distances, fingerprints = entrants.distances, entrants.fingerprints
    return (distances[a] == distances[b]) & (fingerprints[a] == fingerprints[b])


@parallel
def _draw(
    cell: int,
    worker: int,
    entrants: Entrants,
    groups: tuple[Int32[D1], Int64[D1]],
    salt: int,
    slots: Int64[D1],
    winners: Int64[D1],
    priorities: Float64[D1],
) -> None:
    """Keep the cell's slots in order of priority. They start out empty, at priority 0."""
    order, starts = groups
    expect((len(entrants.distances) == len(order)) & (len(slots) == len(starts)))
    expect((len(winners) == slots[-1]) & (len(priorities) == slots[-1]))
    expect(len(entrants.fingerprints) == len(order))
    expect(absent_or_holds(entrants.numbers, len(order)))
    first, last = slots[cell], slots[cell + 1] - 1
    for place in range(starts[cell], starts[cell + 1] if first <= last else 0):
        i, later = order[place], order[min(place + 24, len(order) - 1)]
        prefetch(at(entrants.distances, later))
        priority = _priority(entrants, i, salt)
        if priority <= priorities[last]:
            continue
        slot = first  # the one that makes way: a copy's, else an empty one or the last
        while slot < last and winners[slot] >= 0 and not _are_copies(entrants, winners[slot], i):
            slot += 1
        if priority <= priorities[slot]:
            continue
        while slot > first and priorities[slot - 1] < priority:
            winners[slot], priorities[slot] = winners[slot - 1], priorities[slot - 1]
            slot -= 1
        winners[slot], priorities[slot] = i, priority


def draw_by_priority(team: Team, entrants: Entrants, quotas: Array, salt: int) -> Array:
    """For one cell after another, its quota of rows, best first; -1 where it has no more."""
    slots = np.concatenate(([0], np.cumsum(quotas, dtype=np.int64)))
    winners, priorities = np.full(slots[-1], -1), np.zeros(slots[-1])
    groups = group_by(team, entrants.cells, len(quotas))
    cycles = 20 * len(entrants.cells) + 4 * float(np.square(quotas, dtype=np.float64).sum())
    team.run(_draw, len(quotas), cycles, entrants, groups, salt, slots, winners, priorities)
    return winners
