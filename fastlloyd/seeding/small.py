"""k-means++ in a single call, for a problem too small to repay setting up a screen.

Its sums are rounded. Where that could change a draw it gives up, and the exact sampler takes over.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import D1, D2, Array, Float64, Int64, aligned, ceil_div, round_up
from ..data.dense import DenseData
from ..kernels.exact.accumulator import DIGITS, add_product, is_negative
from ..kernels.exact.across import block_distances
from ..kernels.exact.rows import WIDTH, Rows, expect_rows, read_row, weight_of
from ..kernels.runtime.compiler import expect, helper, inlined, serial
from ..kernels.simd.memory import Pointer, at, load, stack, store
from ..kernels.simd.target import LANES
from ..kernels.simd.vector import minimum, splat, total
from ..thresholds import speed

#: In any order, a sum of n rounded products errs by at most (n + 1) 2**-53 of the total. Two such
#: sums are compared, one of them times a ticket, so this much for each row is ample.
MARGIN_A_ROW = 2.0**-50
#: In place of a row.
TOO_CLOSE = -1
_VALUES_A_ROW = 5


class Problem(NamedTuple):
    """A run of rows, and scratch memory with a value for each, up to a whole block."""

    rows: Rows
    first: int
    n: int
    weights: Pointer  # zero past the last row
    running: Pointer  # for each block, the mass up to its end
    values: Pointer
    trial: Pointer
    best: Pointer
    point: Pointer  # one row
    blocks: Pointer


@inlined
def _scratch_size(n: int, d: int) -> int:
    return round_up(n, LANES) * (_VALUES_A_ROW + d) + round_up(d, WIDTH)


def make_scratch(workers: int, n: int, d: int) -> Array:
    """Room for each worker to open a problem of up to ``n`` rows."""
    return aligned((workers, _scratch_size(n, d)), np.float64)


@inlined
def open_problem(rows: Rows, first: int, stop: int, scratch: Array) -> Problem:
    n = stop - first
    expect_rows(rows)
    expect((0 <= first < stop <= rows.n) & (len(scratch) >= _scratch_size(n, rows.d)))
    room, weights = round_up(n, LANES), at(scratch, 0)
    for i in range(room):
        weights[i] = weight_of(rows, first + i) if i < n else 0.0
    running, values = at(scratch, room), at(scratch, 2 * room)
    trial, best = at(scratch, 3 * room), at(scratch, 4 * room)
    point = at(scratch, _VALUES_A_ROW * room)
    blocks = at(point, round_up(rows.d, WIDTH))
    return Problem(rows, first, n, weights, running, values, trial, best, point, blocks)


@inlined
def fill(problem: Problem, values: Pointer, value: float) -> None:
    for i in range(0, problem.n, LANES):
        store(values, i, splat(value, LANES))


@inlined
def _margin(problem: Problem, mass: float) -> float:
    """The last term covers products that underflow."""
    return mass * (problem.n + 1) * MARGIN_A_ROW + 1e-280


@helper
def weigh(problem: Problem, values: Pointer) -> float:
    """Get ready to draw rows in proportion to weight x value, and return the total of those."""
    mass = 0.0
    for block in range(ceil_div(problem.n, LANES)):
        i = block * LANES
        mass += total(load(problem.weights, i, LANES) * load(values, i, LANES))
        problem.running[block] = mass
    return mass


@helper
def draw(problem: Problem, values: Pointer, mass: float, ticket: float) -> int:
    """The first row whose running sum exceeds ``ticket * mass``, or ``TOO_CLOSE``."""
    target, margin, block = ticket * mass, _margin(problem, mass), 0
    while (block + 1) * LANES < problem.n and problem.running[block] < target - margin:
        block += 1
    running = problem.running[block - 1] if block else 0.0
    for row in range(block * LANES, problem.n):
        running += problem.weights[row] * values[row]
        if running >= target - margin:
            return row if running > target + margin else TOO_CLOSE
    return TOO_CLOSE


@inlined
def _fill_blocks(problem: Problem) -> None:
    """The last row fills up the last block."""
    d = problem.rows.d
    for i in range(round_up(problem.n, LANES)):
        read_row(problem.rows, problem.first + min(i, problem.n - 1), problem.point)
        lane = at(problem.blocks, (i - i % LANES) * d + i % LANES)
        for j in range(d):
            lane[j * LANES] = problem.point[j]


@helper
def _try_seed(problem: Problem, row: int, closest: Pointer, trial: Pointer) -> float:
    """Write each row's distance to its nearest seed, were ``row`` one, and return the potential."""
    d, potential = problem.rows.d, splat(0.0, LANES)
    read_row(problem.rows, problem.first + row, problem.point)
    for i in range(0, problem.n, LANES):
        distances = block_distances(at(problem.blocks, i * d), problem.point, d)
        nearest = minimum(distances, load(closest, i, LANES))
        store(trial, i, nearest)
        potential += nearest * load(problem.weights, i, LANES)
    return total(potential)


@helper
def _is_lower(problem: Problem, trial: Pointer, best: Pointer) -> bool:
    """Compare two potentials exactly."""
    digits = stack(DIGITS, np.int64)
    for digit in range(DIGITS):
        digits[digit] = 0
    for i in range(problem.n):
        if trial[i] != best[i]:
            add_product(digits, problem.weights[i], trial[i])
            add_product(digits, problem.weights[i], -best[i])
    return is_negative(digits)


@helper
def add_seeds(problem: Problem, tickets: Array, seeds: Array) -> bool:
    """Fill in ``seeds`` after the first, or return False if a ticket is too close to call."""
    expect((len(seeds) == len(tickets) + 1) & (0 <= seeds[0] < problem.n))
    closest, trial, best = problem.values, problem.trial, problem.best
    _fill_blocks(problem)
    fill(problem, trial, np.inf)
    _try_seed(problem, seeds[0], trial, closest)
    for step in range(len(tickets)):
        mass, lowest = weigh(problem, closest), np.inf
        if mass == 0:  # every row is a seed already: the others repeat the first
            seeds[step + 1] = seeds[0]
            continue
        for t in range(tickets.shape[1]):
            row = draw(problem, closest, mass, tickets[step, t])
            if row == TOO_CLOSE:
                return False
            potential = _try_seed(problem, row, closest, trial)
            close = abs(potential - lowest) <= _margin(problem, mass)
            if _is_lower(problem, trial, best) if close else potential < lowest:
                seeds[step + 1], lowest, best, trial = row, potential, trial, best
        closest, best = best, closest
    return True


@serial
def _seed(rows: Rows, tickets: Float64[D2], seeds: Int64[D1], scratch: Float64[D1]) -> bool:
    return add_seeds(open_problem(rows, 0, rows.n, scratch), tickets, seeds)


def seed_small(data: DenseData, tickets: Array, seeds: Array) -> bool:
    """Whether the data is small, and ``seeds`` is now complete."""
    if data.n * len(seeds) * (data.d + 16) > speed.SEEDS_IN_ONE_CALL:
        return False
    return _seed(data.original, tickets, seeds, make_scratch(1, data.n, data.d)[0])
