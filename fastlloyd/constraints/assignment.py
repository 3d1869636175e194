"""Labels within limits. Rows that would drown the others' costs, or that have none, go apart."""

from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.measure import own_distances
from ..kernels.exact.rows import view_rows
from ..protocols import Distances
from .flow.network import Quota, loads_of
from .limits import Limits
from .transport.costs import Costs
from .transport.solver import Plan, Transport
from .units import Units
from .whole_rows import NoFit, place_whole_rows

#: The costs are drowned if most of those above zero are below this many quanta.
DROWNED = 2.0**20
#: Then the dear rows, whose costs are at least this share of the greatest, keep their labels.
DEAR = 2.0**-20
#: A point is remote if it is farther from the middle than this many times the rows' radius.
REMOTE = 2.0**20
#: Labels for centres that are pulled in may cost this share more, which rounding could hide.
HIDDEN = 2.0**-40


class _Rows(NamedTuple):
    """Those that are still to be labelled, and what the limits leave for them."""

    amounts: Array
    quota: Quota

    def without(self, fixed: Array, labels: Array) -> "_Rows":
        loads = loads_of(labels, self.amounts * fixed, len(self.quota.least))
        return _Rows(self.amounts * ~fixed, self.quota.less(loads))


class Assigner:
    """For one set of centres after another. Each stage keeps its own prices."""

    def __init__(self, source: InMemory, limits: Limits, k: int, screened: bool) -> None:
        self._source, self._limits, self._k, self._screened = source, limits, k, screened
        self._units = Units.of(source) if limits.by_weight else None
        self._stages: dict[object, Transport] = {}
        self._weightless: Assigner | None = None

    def take_spent(self) -> Distances:
        parts: list[Transport | Assigner] = [*self._stages.values()]
        parts += [self._weightless] if self._weightless else []
        return sum((part.take_spent() for part in parts), Distances())

    def _solve(self, stage: object, centers: Array, rows: _Rows) -> Plan:
        if stage not in self._stages:
            costs = Costs(self._source, bool(self._units))
            self._stages[stage] = Transport(costs, centers, self._screened)
        solve = partial(self._stages[stage].solve, centers)
        if not self._units:
            return solve(*rows)
        return place_whole_rows(solve, self._source, centers, *rows, self._units)

    def _costs(self, centers: Array, labels: Array, rows: _Rows) -> Array:
        return Costs(self._source, bool(self._units)).of_all(centers, labels) * (rows.amounts > 0)

    def _choose_for_remote_centers(
        self, depth: int, centers: Array, rows: _Rows, labels: Array
    ) -> Array:
        """Distances to such a centre have lost the digits that tell the other rows apart.

        So the others are labelled again, with those centres pulled in: in the same directions, and
        in the same order of distance. Those labels are kept unless they clearly cost more.
        """
        source, open_rows = self._source, rows.amounts > 0
        apart = source.own_distances(centers, labels)
        by_distance = np.flatnonzero(open_rows)[np.argsort(apart[open_rows], kind="stable")]
        middle = source.take(by_distance[len(by_distance) // 4, None])
        outward = source.own_distances(middle, np.zeros(source.n, np.int32))
        if not outward[open_rows].any():
            return labels
        radius = REMOTE * np.sqrt(np.median(outward[open_rows & (outward > 0)]))
        lengths = np.sqrt(own_distances(source.team, view_rows(centers), middle, None))
        near = open_rows & (np.sqrt(outward) <= radius)
        if not (lengths > radius)[labels[near]].any():
            return labels
        remote = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths <= radius) :]
        new_lengths = radius * (1 + np.arange(len(remote)) / len(remote))
        shares, pulled = np.minimum(new_lengths / lengths[remote], 1), centers.copy()
        pulled[remote] = middle + (centers[remote] - middle) * shares[:, None]
        rows = rows.without(~near, labels)
        chosen = np.where(near, self._solve((depth, "pulled"), pulled, rows).labels, labels)
        amounts = rows.amounts.astype(np.float64)
        old, new = (
            exact_dot(source.team, amounts, self._costs(centers, own, rows))
            for own in (labels, chosen)
        )
        return chosen if new - old <= old * Fraction(HIDDEN) else labels

    def _label_in_tiers(self, depth: int, centers: Array, rows: _Rows) -> Array:
        labels, _, costs, quantum = self._solve(depth, centers, rows)
        above_zero = np.count_nonzero(costs)
        if 2 * (above_zero - np.count_nonzero(costs >= DROWNED * quantum)) <= above_zero:
            return labels
        with suppress(NoFit):  # then the labels so far will do
            labels = self._choose_for_remote_centers(depth, centers, rows, labels)
            costs = self._costs(centers, labels, rows)
            others = rows.without(dear := costs >= DEAR * costs.max(), labels)
            if others.amounts.any():
                return np.where(dear, labels, self._label_in_tiers(depth + 1, centers, others))
        return labels

    def _seat_weightless(self, centers: Array, rows: _Rows, labels: Array) -> None:
        """They cost nothing anywhere. So they take the places left, as if they had weight."""
        weightless = (weights := self._source.weights.values) == 0
        amounts, quota = rows.without(weights > 0, labels)
        if not amounts.any():
            return
        if not self._weightless:
            source = self._source.subset(np.flatnonzero(weightless), weighted=False)
            self._weightless = Assigner(source, self._limits, self._k, self._screened)
        rows = _Rows(amounts[weightless], quota)
        labels[weightless] = self._weightless._label_in_tiers(0, centers, rows)

    def label(self, centers: Array, counted: Array | None = None) -> Array:
        """Only the rows that are ``counted`` have labels that mean anything."""
        source, limits, k = self._source, self._limits, self._k
        amounts = self._units.amounts if self._units else np.ones(source.n, np.int64)
        amounts = amounts if counted is None else amounts * counted
        total, whose = int(amounts.sum()), "X has" if counted is None else "trim leaves"
        if self._units:
            quota = self._units.quota(limits, amounts, k, whose)
        else:
            limits.check(total, k, whose)
            quota = Quota(*np.minimum(limits.arrays(k), total).astype(np.int64))
        labels = self._label_in_tiers(0, centers, rows := _Rows(amounts, quota))
        if self._units:
            self._units.confirm(limits, labels, amounts, k)
        if source.n_with_weight == source.n:
            return labels
        if self._units:
            return np.where(amounts > 0, labels, source.label(centers))
        self._seat_weightless(centers, rows, labels)
        return labels
