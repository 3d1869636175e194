"""The rows that could go to more than one centre, as a network with whole-number costs.

Rows with the same centres and the same differences in cost may form one *group*, so that they all
move at once. An *edge* joins a group to a centre, and its *flow* is how much takes it:
a count of rows or, under limits by weight, of units of weight.
"""

import math
from typing import Generic, NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float64, Int32, Int64, Shape
from ...kernels.runtime.compiler import expect, inlined, serial

#: Odd, with its bits well mixed: 2**63 over the golden ratio.
MIX = 0x4F1BBCDCBFA53E0B
NONE = -1
#: How many groups are remembered by their keys, so that further rows can join them.
_RECENT = 1 << 11


class Pairs(NamedTuple, Generic[Shape]):
    """Pairs of a row and a centre. Those of one row are adjacent, in the centres' order."""

    rows: Int32[Shape]
    centers: Int32[Shape]
    costs: Float64[Shape]  # weight x distance


class Network(NamedTuple):
    starts: Int64[D1]  # group g has the edges starts[g]:starts[g + 1], in the centres' order
    groups: Int32[D1]  # of each edge
    centers: Int32[D1]  # of each edge
    costs: Int64[D1]  # less that of the group's first edge
    flows: Int64[D1]


class Members(NamedTuple):
    """The network's rows."""

    rows: Int32[D1]
    groups: Int32[D1]


class Quota(NamedTuple):
    """Each cluster's limits."""

    least: Int64[D1]
    most: Int64[D1]

    def less(self, loads: Array) -> "Quota":
        """What is left of them."""
        return Quota(np.maximum(self.least - loads, 0), self.most - loads)

    def tightened(self, total: int) -> "Quota":
        """The same limits for so much in all, as they follow from the other clusters' too."""
        most = np.minimum(self.most, self.least + (total - sum(self.least.tolist())))
        return Quota(np.maximum(self.least, most - min(sum(most.tolist()) - total, total)), most)


class Market(NamedTuple):
    """For each cluster."""

    prices: Int64[D1]  # what a row pays to be there, on top of its cost
    sizes: Int64[D1]  # all its rows, in the network or not
    least: Int64[D1]
    most: Int64[D1]


class Supplies(NamedTuple):
    """For each row."""

    amounts: Int64[D1]  # its own and its copies', or 0 if it is a later copy
    labels: Int32[D1]  # a cheapest centre
    favourites: Int32[D1]  # the centre at which it starts, if that is one of the cheapest


@inlined
def priced(network: Network, prices: Array, edge: int) -> int:
    return network.costs[edge] + prices[network.centers[edge]]


@inlined
def cheapest_edge(network: Network, prices: Array, group: int) -> int:
    best = network.starts[group]
    for edge in range(best + 1, network.starts[group + 1]):
        if priced(network, prices, edge) < priced(network, prices, best):
            best = edge
    return best


@inlined
def expect_network(network: Network, market: Market) -> None:
    edges = len(network.centers)
    expect((len(network.groups) == edges) & (len(network.costs) == edges))
    expect(len(network.flows) == edges)
    expect(len(market.prices) == len(market.sizes) == len(market.least) == len(market.most))


@inlined
def _same_edges(network: Network, one: int, other: int) -> bool:
    first, second = network.starts[one], network.starts[other]
    count = network.starts[one + 1] - first
    if count != network.starts[other + 1] - second:
        return False
    for j in range(count):
        if network.centers[first + j] != network.centers[second + j]:
            return False
        if network.costs[first + j] != network.costs[second + j]:
            return False
    return True


@inlined
def _find_or_enter(network: Network, recent: Array, group: int, key: int) -> int:
    """A recent group with the same edges as this one, or else this. To miss one costs only time."""
    slot = key >> 30 & _RECENT - 1
    if recent[slot, 0] != key or not _same_edges(network, recent[slot, 1], group):
        recent[slot, 0], recent[slot, 1] = key, group
    return recent[slot, 1]


@serial
def _build(
    pairs: Pairs[D1],
    scale: float,
    supplies: Supplies,
    market: Market,
    network: Network,
    members: Members,
    recent: Int64[D2],
) -> tuple[int, int]:
    """Returns the numbers of members and of groups."""
    total = len(pairs.rows)
    expect_network(network, market)
    expect((len(network.centers) == total) & (len(members.rows) == total // 2))
    expect((len(network.starts) > len(members.rows)) & (recent.shape == (_RECENT, 2)))
    place = count = groups = network.starts[0] = 0
    while place < total:
        row, base = pairs.rows[place], int(pairs.costs[place] * scale)
        edge, key = network.starts[groups], 0
        while place < total and pairs.rows[place] == row:
            center, cost = pairs.centers[place], int(pairs.costs[place] * scale) - base
            network.groups[edge], network.centers[edge] = groups, center
            network.costs[edge], network.flows[edge] = cost, 0
            key = ((key + center) * MIX + cost) * MIX
            key ^= key >> 32
            place, edge = place + 1, edge + 1
        network.starts[groups + 1] = edge
        group = _find_or_enter(network, recent, groups, key)
        groups += group == groups
        members.rows[count], members.groups[count] = row, group
        count += 1
        best = cheapest_edge(network, market.prices, group)
        for edge in range(best + 1, network.starts[group + 1]):
            tied = priced(network, market.prices, edge) == priced(network, market.prices, best)
            best = edge if tied and network.centers[edge] == supplies.favourites[row] else best
        network.flows[best] += supplies.amounts[row]
        market.sizes[supplies.labels[row]] -= supplies.amounts[row]
        market.sizes[network.centers[best]] += supplies.amounts[row]
    return count, groups


@serial
def _add_up(labels: Int32[D1], amounts: Int64[D1], loads: Int64[D1]) -> None:
    expect(len(labels) == len(amounts))
    for row in range(len(labels)):
        if amounts[row]:
            expect(0 <= labels[row] < len(loads))
            loads[labels[row]] += amounts[row]


def loads_of(labels: Array, amounts: Array, k: int) -> Array:
    """Each label's total, exactly. A row with no amount may have any label."""
    _add_up(labels, amounts, loads := np.zeros(k, np.int64))
    return loads


@serial
def follow_flow(network: Network, members: Members, prices: Int64[D1], labels: Int32[D1]) -> int:
    """Give each member a centre that it flows to. Returns their greatest excess at ``prices``."""
    expect(
        (len(network.flows) == len(network.centers)) & (len(members.rows) == len(members.groups))
    )
    greatest = 0
    for member in range(len(members.rows)):
        group = members.groups[member]
        lowest = priced(network, prices, cheapest_edge(network, prices, group))
        for edge in range(network.starts[group], network.starts[group + 1]):
            if network.flows[edge]:
                labels[members.rows[member]] = network.centers[edge]
                greatest = max(greatest, priced(network, prices, edge) - lowest)
    return greatest


def build_network(
    pairs: Pairs[D1], exponent: int, supplies: Supplies, market: Market
) -> tuple[Network, Members]:
    """Costs are rounded down to multiples of 2**exponent, and each row takes its cheapest edge.

    Every row has two pairs or more. ``market.sizes`` are those of the labels, and follow the rows.
    """
    edges, most = len(pairs.rows), len(pairs.rows) // 2
    groups, centers = np.empty((2, edges), np.int32)
    costs, flows = np.empty((2, edges), np.int64)
    starts = np.empty(most + 1, np.int64)
    network = Network(starts, groups, centers, costs, flows)
    members = Members(*np.empty((2, most), np.int32))
    recent, scale = np.zeros((_RECENT, 2), np.int64), math.ldexp(1.0, -exponent)
    rows, count = _build(pairs, scale, supplies, market, network, members, recent)
    used = Network(starts[: count + 1], *(column[: starts[count]] for column in network[1:]))
    return used, Members(members.rows[:rows], members.groups[:rows])
