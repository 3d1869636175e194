"""Limits by weight: from a transport plan, which may split rows, to a cluster for each whole row.

The best such labels are NP-hard to find. But a plan splits fewer rows than there are clusters, and
they can be rounded so that no cluster is off by a whole row. So the plan is made for limits that
leave room for that. Where some rows are too heavy for it, they are placed first, and lighter rows
make up the difference. What is still amiss is mended by exchanges of rows.
"""

from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ..arrays import Array
from ..backends import InMemory
from .exchanges import mend, misfits
from .flow.network import Quota, loads_of
from .flow.ties import Pieces
from .transport.solver import Plan
from .units import Units

#: The room left for rounding is at most this share of a cluster's mean weight.
MOST_ROOM = Fraction(1, 400)
#: In each further plan the rows are this many times lighter, while they have this share of all.
LIGHTER, LEAST_SHARE = 4, Fraction(1, 16)


class NoFit(ValueError):
    """No labels were found that keep the limits, though some may exist."""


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
    """By the room on each side that has a limit that could bind."""
    least = np.where(quota.least > 0, quota.least + room, 0)
    return Quota(least, quota.most - room * (quota.most < total))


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
        raise NoFit(
            f"no labels were found that keep the limits by weight: cluster {c} needs from {low} to "
            f"{high}, and the best try gave it {load}. Rows weigh up to "
            f"{units.written(heaviest[0])} and cannot be split, so allow about that much more "
            f"around the mean of {units.written(total // k)}"
        )
    return first._replace(labels=labels)
