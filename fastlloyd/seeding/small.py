"""k-means++ in a single call, for data too small to repay setting up a screen."""

import numpy as np

from ..arrays import Array, round_up
from ..data.dense import DenseData
from ..kernels.exact.accumulator import DIGITS, add_product, is_negative
from ..kernels.exact.rows import WIDTH, Rows, distance, expect_rows, read_row, weight_of
from ..kernels.runtime.compiler import expect, serial
from ..kernels.simd.memory import at, stack

#: The most rows x k x (d + 16) that count as small.
SMALL_WORK = 1 << 16
#: A sum of fewer than 2**12 products errs by under 2**-40 of their total.
MARGIN = 2.0**-38


@serial
def _seed(rows: Rows, tickets: Array, seeds: Array, X: Array, tried: Array, running: Array) -> bool:
    """Fill in ``seeds`` after the first, or return False if a ticket is too close to call."""
    expect_rows(rows)
    expect((X.shape == (rows.n, round_up(rows.d, WIDTH))) & (len(seeds) == len(tickets) + 1))
    expect((tried.shape == (3, rows.n)) & (len(running) == rows.n))
    digits = stack(DIGITS, np.int64)
    closest = at(tried[0], 0)
    best = at(tried[1], 0)
    trial = at(tried[2], 0)
    for i in range(rows.n):
        read_row(rows, i, at(X[i], 0))
    for i in range(rows.n):
        closest[i] = distance(at(X[i], 0), at(X[seeds[0]], 0), rows.d)
    for step in range(len(tickets)):
        total, lowest = 0.0, np.inf
        for i in range(rows.n):
            total += weight_of(rows, i) * closest[i]
            running[i] = total
        margin = total * MARGIN + 1e-280
        for t in range(tickets.shape[1]):
            target, row, potential = tickets[step, t] * total, 0, 0.0
            while row < rows.n - 1 and running[row] < target - margin:
                row += 1
            if running[row] <= target + margin:
                return False
            for i in range(rows.n):
                trial[i] = min(closest[i], distance(at(X[i], 0), at(X[row], 0), rows.d))
                potential += weight_of(rows, i) * trial[i]
            wins = potential < lowest
            if abs(potential - lowest) <= margin:
                for digit in range(DIGITS):
                    digits[digit] = 0
                for i in range(rows.n):
                    if trial[i] != best[i]:
                        add_product(digits, weight_of(rows, i), trial[i])
                        add_product(digits, weight_of(rows, i), -best[i])
                wins = is_negative(digits)
            if wins:
                seeds[step + 1], lowest, best, trial = row, potential, trial, best
        closest, best = best, closest
    return True


def seed_small(data: DenseData, tickets: Array, seeds: Array) -> bool:
    """Whether the data is small, and ``seeds`` is now complete."""
    if data.n * len(seeds) * (data.d + 16) > SMALL_WORK:
        return False
    X = np.empty((data.n, round_up(data.d, WIDTH)))
    return _seed(data.original, tickets, seeds, X, np.empty((3, data.n)), np.empty(data.n))
