"""The runs of a batch, all a step at a time: each step is one call for all problems still running.

The steps are a lone run's own sums, means, choice of rows for empty clusters and stopping rule.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..backends.batch import Batch, RunSearch
from ..backends.dense import move_centers
from ..kernels.exact.accumulator import accumulators, add_by_label
from ..kernels.exact.rows import ABSENT
from ..kernels.exact.sums import Sums
from ..kernels.exact.totals import are_lower, nearest_floats
from ..loop.iterate import Rules
from ..loop.stopping import gain_is_small, regrouped, shifts_are_small

#: A batch has about this many values: enough to repay a step's Python.
BATCH_VALUES = 1 << 21


class Runs(NamedTuple):
    """A finished run of each problem."""

    centers: Array  #: (problems, k, d)
    labels: Array  #: for each row, among the centres of all problems
    errors: Array  #: the inertia, as an accumulator
    n_iter: Array
    converged: Array


def batch_values(rows: Any, k: int, d: int) -> Any:
    """What a problem, or each of several, adds to a batch."""
    return (rows + 4 * k) * (d + 8)


def _exact_row_sums(batch: Batch, table: Array) -> Array:
    """``math.fsum`` of each row."""
    digits, rows = accumulators(len(table)), np.arange(len(table), dtype=np.int32)
    add_by_label(batch.team, ABSENT, table.ravel(), np.repeat(rows, table.shape[1]), digits)
    return nearest_floats(digits)


def _settled(
    batch: Batch, centers: Array, labels: Array, weights: Array, shifts: Array, tol: float
) -> Array:
    """Whether each problem's centres stood still, or passed both tests of their shifts."""
    weights, shifts = batch.by_problem(weights), batch.by_problem(shifts)
    settled = shifts.max(axis=1) == 0
    if tol == 0 or settled.all():
        return settled
    variances = batch.mean_variances
    slow = ~settled & shifts_are_small(shifts.max(axis=1), tol, variances)  # spares most sums
    if slow.any():
        slow[slow] = shifts_are_small(_exact_row_sums(batch, shifts[slow]), tol, variances[slow])
    if slow.any():
        inertias = nearest_floats(batch.errors(centers, labels, slow)[slow])
        weighted = _exact_row_sums(batch, weights[slow] * shifts[slow])
        settled[slow] = gain_is_small(weighted, tol, inertias)
    return settled


def run_in_lockstep(batch: Batch, start: Array, rules: Rules) -> Runs:
    """Lloyd's iteration from ``start``, which has k centres for one problem after another."""
    centers, k = start.astype(batch.dtype).astype(np.float64), len(start) // batch.count
    search, means = RunSearch(batch, centers), batch.make_means(len(centers))
    sums, labels = Sums(batch.team, batch.grid, len(centers), batch.d), search.labels()
    n_iter, running = np.zeros(batch.count, np.int64), np.ones(batch.count, np.bool_)
    stale = running.copy()  # whose centres moved after their rows were last labelled
    for _ in range(rules.max_iter):
        search.assign(centers, sums)
        means.take(sums)
        refillable = running & rules.relocate
        taken = batch.rows_for_empty(centers, labels, means.weights, refillable)
        shifts = move_centers(sums, means, centers, taken)
        settled = _settled(batch, centers, labels, means.weights, shifts, rules.tol)
        settled[[empty // k for empty, _ in taken]] = False
        stale[running] = batch.by_problem(shifts)[running].any(axis=1)
        n_iter += running
        running &= ~settled
        if not running.any():
            break
        search.keep_to(running)
    search.keep_to(stale)
    search.assign(centers)
    return Runs(batch.by_problem(centers), labels, batch.errors(centers, labels), n_iter, ~running)


def keep_better(batch: Batch, best: Runs, later: Runs) -> None:
    """A later run wins only with lower inertia and a different partition."""
    wins = are_lower(later.errors, best.errors) & batch.any_row(
        regrouped(later.labels, best.labels)
    )
    for kept, other in zip(best, later, strict=True):
        chosen = wins[batch.cells] if kept is best.labels else wins
        kept[chosen] = other[chosen]
