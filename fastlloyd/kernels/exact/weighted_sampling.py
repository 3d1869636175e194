"""Drawing rows in proportion to weight x value, as exact running sums would.

A ticket u in [0, 1) wins the first row whose running sum exceeds u times the total. Running sums
of truncated 62-bit masses settle nearly every ticket; exact sums settle the others.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float64, Int64, round_up
from ..runtime.compiler import expect, inlined, parallel, serial
from ..runtime.threads import Team
from ..simd.memory import at
from .accumulator import exact_dot
from .duplicates import NO_COPIES, Copies
from .rows import absent_or_holds

#: Besides one unit a row for truncation: the rounded products, the ticket, the total and the
#: target each err by 2**-53 of at most 2**62 units.
ROUNDING_UNITS = 4096


class Masses(NamedTuple):
    values: Float64[D1]  # for each distinct row
    weights: Float64[D1]  # for each distinct row, or empty; with copies, their counts
    copies: Copies
    blocks: Int64[D2]  # (workers, blocks): the workers' entries add up to a block's mass
    shift: int  # a block is 2**shift rows
    scale: Float64[D1]  # units in a mass of 1, as its only element


@inlined
def expect_masses(masses: Masses) -> int:
    """Return the number of rows, copies included."""
    values, copies = masses.values, masses.copies
    n = len(copies.members) or len(values)
    expect(absent_or_holds(masses.weights, len(values)) & (len(masses.scale) == 1))
    expect((len(copies.distinct_of) == len(copies.members)) & (len(masses.blocks) > 0))
    expect(absent_or_holds(copies.starts, len(values) + 1))
    expect(n <= masses.blocks.shape[1] << masses.shift)
    return n


@inlined
def _units(masses: Masses, u: int, value: float) -> int:
    """The truncated mass of one copy of distinct row ``u``."""
    if len(masses.weights) and not len(masses.copies.members):
        value *= at(masses.weights, u)[0]
    return int(value * at(masses.scale, 0)[0])


@inlined
def _row_units(masses: Masses, i: int) -> int:
    u = at(masses.copies.distinct_of, i)[0] if len(masses.copies.members) else i
    return _units(masses, u, at(masses.values, u)[0])


@inlined
def lower_value(masses: Masses, worker: int, u: int, value: float) -> None:
    """Lower a distinct row's value, and the masses of the blocks that hold its copies."""
    stored, blocks = at(masses.values, u), at(masses.blocks, worker * masses.blocks.shape[1])
    change = _units(masses, u, value) - _units(masses, u, stored[0])
    stored[0] = value
    if not len(masses.copies.members):
        blocks[u >> masses.shift] += change
        return
    for place in range(masses.copies.starts[u], masses.copies.starts[u + 1]):
        blocks[at(masses.copies.members, place)[0] >> masses.shift] += change


@serial
def _lower_values(masses: Masses, places: Int64[D1], values: Float64[D1]) -> None:
    expect_masses(masses)
    expect(len(values) == len(places))
    for entry in range(len(places)):
        lower_value(masses, 0, places[entry], values[entry])


@parallel
def _weigh_blocks(task: int, worker: int, masses: Masses) -> None:
    n = expect_masses(masses)
    expect(16 * task + 16 <= masses.blocks.shape[1])
    for block in range(16 * task, 16 * task + 16):
        units = 0
        for i in range(block << masses.shift, min(block + 1 << masses.shift, n)):
            units += _row_units(masses, i)
        masses.blocks[0, block] = units


@serial
def _settle(masses: Masses, tickets: Float64[D1], running: Int64[D1], winners: Int64[D1]) -> int:
    """Write each ticket's row, or -1 if it falls too near an edge. Return the total."""
    n = expect_masses(masses)
    expect((len(running) == masses.blocks.shape[1]) & (len(winners) == len(tickets)))
    for block in range(len(running)):
        running[block] = masses.blocks[0, block]
    for worker in range(1, len(masses.blocks)):
        for block in range(len(running)):
            running[block] += masses.blocks[worker, block]
    total, margin = 0, n + ROUNDING_UNITS
    for block in range(len(running)):
        running[block], total = total, total + running[block]
    for t in range(len(tickets)):
        target, low, high = int(tickets[t] * total), 0, len(running)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if running[middle] <= target else (low, middle)
        winners[t], before = -1, running[low]
        for i in range(low << masses.shift, min(low + 1 << masses.shift, n)):
            after = before + _row_units(masses, i)
            if after > target:
                winners[t] = i if before + margin < target < after - margin else -1
                break
            before = after
    return total


class WeightedSampler:
    """Values may fall between draws through :func:`lower_value`."""

    def __init__(
        self, team: Team, values: Array, weights: Array, copies: Copies = NO_COPIES
    ) -> None:
        self.team, self.n = team, len(copies.members) or len(values)
        shift = max(self.n.bit_length() // 2 - 1, 4)
        self._running = np.empty(round_up((self.n >> shift) + 1, 16), np.int64)
        blocks = np.zeros((team.size, len(self._running)), np.int64)
        self.masses = Masses(values, weights, copies, blocks, shift, np.zeros(1))

    def total(self) -> Fraction:
        return exact_dot(self.team, self.masses.weights, self.masses.values)

    def _between(self, low: int, high: int) -> Fraction:
        values, weights, copies = self.masses[:3]
        if len(copies.members):
            return exact_dot(self.team, weights[:0], values[copies.distinct_of[low:high]])
        return exact_dot(self.team, weights[low:high], values[low:high])

    def totals(self, edges: Array) -> list[Fraction]:
        """The mass of the rows between each edge and the next."""
        return [self._between(low, high) for low, high in pairwise(edges)]

    def lower(self, places: Array, values: Array) -> None:
        _lower_values(self.masses, places, values)

    def reweigh(self) -> bool:
        """Rescale so that the total fills 62 bits. Return whether there is any mass."""
        total, masses = self.total(), self.masses
        # A smaller total may hold products that underflowed. All tickets then go the exact way.
        masses.scale[0] = math.ldexp(1, 61 - math.frexp(total)[1]) if total > 1e-280 else 0.0
        masses.blocks[:] = 0
        self.team.run(_weigh_blocks, len(self._running) // 16, 4 * self.n, masses)
        return total > 0

    def draw(self, tickets: Sequence[Fraction] | Array) -> Array | None:
        """The winning rows, or None if no row has any mass."""
        winners, rounded = np.empty(len(tickets), np.int64), np.asarray(tickets, np.float64)
        args = self.masses, rounded, self._running, winners
        if _settle(*args) < 1 << 55:
            if not self.reweigh():
                return None
            _settle(*args)
        for t, winner in enumerate(winners.tolist()):
            if winner < 0:
                winners[t] = self._settle_exactly(Fraction(tickets[t]) * self.total())
        return winners

    def _settle_exactly(self, target: Fraction) -> int:
        low, high = 0, self.n
        while high - low > 1:
            middle = (low + high) // 2
            left = self._between(low, middle)
            low, high, target = (
                (low, middle, target) if left > target else (middle, high, target - left)
            )
        return low
