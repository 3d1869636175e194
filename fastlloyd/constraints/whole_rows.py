"""Limits by weight: from a transport plan, which may split rows, to a cluster for each whole row.

The best such labels are NP-hard to find. But a plan splits fewer rows than there are clusters, and
they can be rounded so that no cluster is off by a whole row. So the plan is made for limits that
leave room for that. Where some rows are too heavy for it, they are placed first, and lighter rows
make up the difference. What is still amiss is mended by exchanges of rows.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from ..data.checks import RowError
from .exchanges import mend, misfits
from .flow.network import Quota, loads_of
from .flow.ties import Pieces
from .limits import TOLERANCE, Limits
from .transport.solver import Plan

#: The weight of all rows is under 2**this units.
UNIT_BITS = 60
#: The room left for rounding is at most this share of a cluster's mean weight.
MOST_ROOM = Fraction(1, 400)
#: In each further plan the rows are this many times lighter, while they have this share of all.
LIGHTER, LEAST_SHARE = 4, Fraction(1, 16)


class Units(NamedTuple):
    """Weights as whole numbers, with no common factor."""

    amounts: Array
    unit: Fraction  #: in the user's units of weight
    exact: bool

    @classmethod
    def of(cls, source: InMemory) -> "Units":
        weights = source.given_weights() if source.weighted else np.ones(source.n)
        exponent = math.frexp(source.total_weight())[1] - UNIT_BITS
        scaled = np.ldexp(weights, -exponent)
        amounts = np.maximum(np.rint(scaled), weights > 0).astype(np.int64)
        factor = int(np.gcd.reduce(amounts))
        whole = bool((weights % 1 == 0).all() and (amounts == scaled).all())
        return cls(amounts // factor, factor * Fraction(2) ** exponent, whole)

    def quota(self, limits: Limits, amounts: Array, k: int, whose: str) -> Quota:
        """An error unless rows that could be split would keep the limits."""
        total, slack = int(amounts.sum()), Fraction(0 if self.exact else 2 * TOLERANCE)
        limits.check(float(total * self.unit), k, whose)
        cap, (lows, highs) = float(2 * total * self.unit), limits.arrays(k)
        least = [math.ceil(Fraction(low) * (1 - slack) / self.unit) for low in lows.tolist()]
        most = [
            min(Fraction(min(high, cap)) * (1 + slack) // self.unit, total)
            for high in highs.tolist()
        ]
        if amounts.max() > max(most):
            row = int(amounts.argmax())
            raise RowError(
                f"weight_max cannot hold: row {row} alone weighs {self.written(amounts[row])}, and "
                f"no cluster may have more than {highs.max():,.15g}",
                row,
            )
        if not sum(least) <= total <= sum(most) or any(map(int.__gt__, least, most)):
            raise ValueError(
                "the limits by weight cannot hold: every weight is a multiple of "
                f"{self.written(1)}, so the clusters need {self.written(sum(least))} in all, or "
                f"take {self.written(sum(most))}, and {whose} {self.written(total)}"
            )
        return Quota(np.array(least), np.array(most))

    def written(self, amount: int) -> str:
        return f"{float(int(amount) * self.unit):,.15g}"


def round_pieces(pieces: Pieces, amounts: Array, labels: Array) -> None:
    """Give each split row one of its centres, so that no cluster is off by as much as a row.

    Rows and centres make a forest, which is walked from its lowest centres down. A cluster comes to
    its turn less than a row off. It takes a row if that leaves it nearer its load than giving that
    up would, and otherwise the greatest other piece's centre does. Either way it stays so.
    """
    rows_of, centers_of = defaultdict(list), defaultdict(list)
    for row, center, amount in zip(*(column.tolist() for column in pieces), strict=True):
        rows_of[center].append(row)
        centers_of[row].append((center, amount))
    off, waiting = defaultdict[int, int](int), sorted(rows_of, reverse=True)
    while waiting:
        for row in rows_of.pop(center := waiting.pop(), ()):
            if not (shares := dict(centers_of.pop(row, ()))):
                continue
            whole, others = int(amounts[row]), [c for c in shares if c != center]
            keeps = 2 * (shares[center] - off[center]) >= whole
            labels[row] = taker = center if keeps else max(others, key=shares.__getitem__)
            for c, amount in shares.items():
                off[c] += whole * (c == taker) - amount
            waiting += others


def _room(quota: Quota, total: int) -> int:
    """For rounding: up to half of what the limits leave."""
    (least, most), k = quota, len(quota.least)
    spares = sum(most.tolist()) - total, total - sum(least.tolist())
    return min(min(spares) // (2 * k), int((most - least).min()) // 4, int(MOST_ROOM * total / k))


def _weight_limits(amounts: Array, room: int) -> list[int]:
    """The greatest weight of the rows that each plan may move."""
    limits, total = [int(amounts.max())], int(amounts.sum())
    while limits[-1] > room + 1:
        lighter = amounts[amounts <= max(limits[-1] // LIGHTER, room + 1)]
        if int(lighter.sum()) < LEAST_SHARE * total:
            break
        limits.append(int(lighter.max()))
    return limits


def _narrowed(quota: Quota, room: int, total: int) -> Quota:
    """By the room on each side that has a limit, as far as ``total`` can still be placed."""
    least = np.where(quota.least > 0, quota.least + room, 0)
    return Quota(least, np.maximum(quota.most - room * (quota.most < total), least))


def place_whole_rows(
    solve: Callable[[Array, Quota], Plan],
    source: InMemory,
    centers: Array,
    amounts: Array,
    quota: Quota,
    units: Units,
) -> Plan:
    k, total = len(centers), int(amounts.sum())
    heaviest = _weight_limits(amounts, room := _room(quota, total))
    narrowed = _narrowed(quota, min(room, heaviest[-1] - 1), total)
    first = solve(amounts, narrowed)
    round_pieces(first.pieces, amounts, labels := first.labels)
    for limit in heaviest[1:]:
        if not misfits(loads_of(labels, amounts, k), quota).any():
            break
        light = amounts * (amounts <= limit)
        left, free = narrowed.less(loads_of(labels, amounts - light, k)), int(light.sum())
        left = left._replace(most=np.maximum(left.most, 0))
        if not sum(left.least.tolist()) <= free <= sum(left.most.tolist()):
            break
        plan = solve(light, left)
        round_pieces(plan.pieces, light, plan.labels)
        labels = np.where(light > 0, plan.labels, labels)
    loads = mend(source, centers, amounts, quota, labels)
    for c in np.flatnonzero(misfits(loads, quota))[:1]:
        low, high, load = map(units.written, (quota.least[c], quota.most[c], loads[c]))
        raise ValueError(
            f"no labels were found that keep the limits by weight: cluster {c} needs from {low} to "
            f"{high}, and the best try gave it {load}. Rows weigh up to "
            f"{units.written(heaviest[0])} and cannot be split, so allow about that much more "
            f"around the mean of {units.written(total // k)}"
        )
    return first._replace(labels=labels)
