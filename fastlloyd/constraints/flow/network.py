"""The rows that could go to more than one centre, as a network with whole-number costs.

Rows with the same centres and the same differences in cost form one *group*, so that many copies
of a row move at once. An *edge* joins a group to a centre, and its *flow* is the rows that take it.
"""

import math
from typing import Generic, NamedTuple

import numpy as np

from ...arrays import D1, Array, Float64, Int32, Int64, Shape
from ...kernels.runtime.compiler import expect, inlined, serial

#: Odd, with its bits well mixed: 2**63 over the golden ratio.
MIX = 0x4F1BBCDCBFA53E0B
NONE = -1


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
    flows: Int32[D1]


class Members(NamedTuple):
    """The network's rows."""

    rows: Int32[D1]
    groups: Int32[D1]


class Market(NamedTuple):
    """For each cluster, and the limits that they share."""

    prices: Int64[D1]  # what a row pays to be there, on top of its cost
    sizes: Int64[D1]  # all its rows, in the network or not
    least: int
    most: int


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
    expect((len(network.flows) == edges) & (len(market.prices) == len(market.sizes)))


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
def _find_or_enter(network: Network, slots: Array, group: int, key: int) -> int:
    """The first group with the same edges as this one, by a hash table with open addressing."""
    slot = key >> 30 & len(slots) - 1
    while slots[slot] != NONE:
        if _same_edges(network, slots[slot], group):
            return slots[slot]
        slot = slot + 1 & len(slots) - 1
    slots[slot] = group
    return group


@serial
def _build(
    pairs: Pairs[D1],
    scale: float,
    labels: Int32[D1],
    market: Market,
    network: Network,
    members: Members,
    slots: Int32[D1],
) -> tuple[int, int]:
    """Returns the numbers of members and of groups."""
    total = len(pairs.rows)
    expect_network(network, market)
    expect((len(network.centers) == total) & (len(members.rows) == total // 2))
    expect((len(network.starts) > len(members.rows)) & (len(slots) > len(members.rows)))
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
        group = _find_or_enter(network, slots, groups, key)
        groups += group == groups
        members.rows[count], members.groups[count] = row, group
        count += 1
        edge = cheapest_edge(network, market.prices, group)
        network.flows[edge] += 1
        market.sizes[labels[row]] -= 1
        market.sizes[network.centers[edge]] += 1
    return count, groups


def build_network(
    pairs: Pairs[D1], exponent: int, labels: Array, market: Market
) -> tuple[Network, Members]:
    """Costs are rounded down to multiples of 2**exponent, and each row takes its cheapest edge.

    Every row has two pairs or more. ``market.sizes`` are those of ``labels``, and follow the rows.
    """
    edges, most = len(pairs.rows), len(pairs.rows) // 2
    groups, centers, flows = np.empty((3, edges), np.int32)
    starts, costs = np.empty(most + 1, np.int64), np.empty(edges, np.int64)
    network = Network(starts, groups, centers, costs, flows)
    members = Members(*np.empty((2, most), np.int32))
    slots = np.full(2 << most.bit_length(), NONE, np.int32)
    scale = math.ldexp(1.0, -exponent)
    rows, count = _build(pairs, scale, labels, market, network, members, slots)
    used = Network(starts[: count + 1], *(column[: starts[count]] for column in network[1:]))
    return used, Members(members.rows[:rows], members.groups[:rows])
