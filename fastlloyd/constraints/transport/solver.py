"""The optimal transport of some rows' amounts to one set of centres after another."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...kernels.exact.accumulator import exact_dot
from ...kernels.exact.fingerprints import first_copy_of_each
from ...kernels.exact.rows import ABSENT
from ...kernels.screening.ordering import order_by_label
from ...protocols import Distances
from ..flow.network import Quota, loads_of
from ..flow.ties import Pieces, write_labels
from .approach import Approach
from .costs import Costs
from .prices import FIRST_REACH, Flow, Prices, Task, TooFine
from .quanta import QUANTUM_BITS, TOTAL, total_in_quanta
from .sifting import ScreenedSieve, Sieve, TabledSieve

#: Covers the rounding of a sum of 2**31 costs, and the quantum that each of them may lose.
_TOTAL_SLACK = 2.0**-16
#: For divisible rows, the quantum is that of this many times an estimate of the total.
HEADROOM = 2.0**8


class Plan(NamedTuple):
    labels: Array  #: a split row's is its last centre, and one with no amount may have any
    pieces: Pieces
    costs: Array  #: each row's greatest, or 0 if it has no amount
    quantum: float


class Transport:
    """Rows with the same costs are one supply, that of the first of them."""

    def __init__(self, costs: Costs, centers: Array, screened: bool) -> None:
        self._costs, source, weights = costs, costs.source, costs.weights
        firsts = order = np.arange(source.n, dtype=np.int32)
        nearest = source.label(centers)
        if dense := source.dense:
            firsts = first_copy_of_each(dense.team, dense.original, weights)
            order = order_by_label(dense.team, dense.original, nearest, centers, bisect=True)
        if (weightless := weights == 0).any():  # they cost nothing anywhere
            firsts = np.where(weightless, np.int32(weightless.argmax()), firsts)
        self._first_copy, order = firsts, order[: source.n]
        order = order[firsts[order] == order]
        sieve: Sieve = TabledSieve(costs.distance_tables, weights)
        if dense and screened:
            sieve = ScreenedSieve(dense, centers, order, weights)
        typical = source.magnitude**2 * weights.max(initial=1.0)
        if (own := costs.of_all(centers, nearest)).any():
            typical = float(np.median(own[own > 0]))
        self._prices = Prices(sieve, costs, costs.exponent_for(typical * source.n))
        self._prices.set(np.zeros(len(centers)), FIRST_REACH * typical)
        self._approach = Approach(costs, self._prices, order)

    def take_spent(self) -> Distances:
        spent = self._prices.spent + Distances(exact=self._costs.measured)
        self._prices.spent, self._costs.measured = Distances(), 0
        return spent

    def _plan(self, centers: Array, amounts: Array, flow: Flow) -> Plan:
        labels, network, members, market, *_ = flow
        pieces = write_labels(network, members, market, (self._first_copy, amounts), labels)
        costs = self._costs.of_all(centers, labels) * (amounts > 0)
        np.maximum.at(costs, pieces.rows, self._costs.of(pieces.rows, centers, pieces.centers))
        return Plan(labels, pieces, costs, self._prices.quantum)

    def _next_exponent(self, costs: Array) -> int:
        """The present one if it is right, and otherwise a guess on the side where that lies.

        A quantum 256 times finer makes the least total at least 256 times greater.
        """
        exponent, rough = self._prices.exponent, float(costs.sum())
        guesses = [self._costs.exponent_for(rough * (1 + side * _TOTAL_SLACK)) for side in (-1, 1)]
        if guesses == [exponent, exponent]:
            return exponent
        total = total_in_quanta(self._costs.source.team, costs, exponent)
        if total >= TOTAL:
            return exponent + QUANTUM_BITS
        if total >= TOTAL >> QUANTUM_BITS:
            return exponent
        return min(guesses[1], exponent - QUANTUM_BITS)

    def _least_quantum(self, task: Task, amounts: Array) -> Plan:
        """The least total falls as the quantum rises, so the search may begin at any."""
        prices, search, finest = self._prices, self._approach.solve, self._costs.exponent_for(0)
        while True:
            try:
                plan = self._plan(task.centers, amounts, search(task))
                exponent, search = max(self._next_exponent(plan.costs), finest), prices.solve
                if exponent == prices.exponent:
                    return plan
            except TooFine:
                exponent, search = prices.exponent + QUANTUM_BITS, self._approach.solve
            finest = exponent if exponent > prices.exponent else finest
            prices.change_quantum(exponent)

    def _with_room_for(self, total: float, task: Task, amounts: Array) -> Plan | None:
        """At the quantum of a far greater total, if that is not too fine."""
        self._prices.change_quantum(self._costs.exponent_for(HEADROOM * total))
        with suppress(TooFine):
            plan = self._plan(task.centers, amounts, self._approach.solve(task))
            if total_in_quanta(self._costs.source.team, plan.costs, self._prices.exponent) < TOTAL:
                return plan
        return None

    def _fitting_quantum(self, task: Task, amounts: Array) -> Plan:
        """Divisible rows' costs have no such order, so the quanta are tried in a fixed one."""
        source = self._costs.source
        nearest = source.nearest(task.centers, 1)[1].ravel() * (amounts > 0)
        if plan := self._with_room_for(
            float(exact_dot(source.team, ABSENT, nearest)), task, amounts
        ):
            return plan
        total = source.n * source.d * (source.magnitude + np.abs(task.centers).max()) ** 2
        while finer := self._with_room_for(total, task, amounts):
            plan, total = finer, float(exact_dot(source.team, ABSENT, finer.costs))
            if self._costs.exponent_for(HEADROOM * total) >= self._prices.exponent:
                break
        assert plan, "no pair costs more than the first total allows"
        return plan

    def solve(self, centers: Array, amounts: Array, quota: Quota) -> Plan:
        """The limits must be possible."""
        n, total = len(amounts), int(amounts.sum())
        copies = loads_of(self._first_copy, np.minimum(amounts, 1), n)
        task = Task(centers, loads_of(self._first_copy, amounts, n), copies, quota.tightened(total))
        solve = self._fitting_quantum if self._costs.divisible else self._least_quantum
        return solve(task, amounts)
