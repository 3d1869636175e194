"""From an optimal flow to the one answer: of all optimal labels, the first in dictionary order.

At optimal prices, an edge is *tight* if none of its group is cheaper. The optimal labels are just
those that use tight edges, and give each cluster a size that suits its price. So row after row
takes the lowest tight centre from which the others can make way, and then leaves the network.
A row that is many units of weight gives each such centre in turn as many as it can.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, Array, Bool, Int32, Int64
from ...kernels.runtime.compiler import expect, helper, serial
from .network import NONE, Market, Members, Network, cheapest_edge, expect_network, priced
from .paths import Trail, move_along, narrowest


class _Ties(NamedTuple):
    tied: Bool[D1]  # for each edge: whether it is one of several tight ones in its group
    edges: Int64[D1]  # those edges: centre c has edges[starts[c]:starts[c + 1]]
    starts: Int64[D1]
    lowest: Int64[D1]  # for each group: the first edge that a row of it may yet take


class _Frontier(NamedTuple):
    origins: Int64[D1]  # the centre at which each one's stretch of the path begins, or NONE
    queue: Int64[D1]
    trail: Trail


class Pieces(NamedTuple):
    """Of the rows that are split among centres: row by row, in the centres' order."""

    rows: Int64[D1]
    centers: Int64[D1]
    amounts: Int64[D1]


@serial
def _label_untied(
    network: Network,
    members: Members,
    market: Market,
    labels: Int32[D1],
    tied: Bool[D1],
    waiting: Bool[D1],
) -> None:
    """Label each row with its cheapest centre, and mark the edges and members that are tied."""
    expect_network(network, market)
    expect((len(tied) == len(network.centers)) & (len(waiting) == len(members.rows)))
    for member in range(len(members.rows)):
        group = members.groups[member]
        best = cheapest_edge(network, market.prices, group)
        for edge in range(best + 1, network.starts[group + 1]):
            if priced(network, market.prices, edge) == priced(network, market.prices, best):
                tied[best] = tied[edge] = waiting[member] = True
        labels[members.rows[member]] = network.centers[best]


@helper
def _send_round(
    network: Network, market: Market, search: _Frontier, taken: int, given_up: int, grown: int
) -> None:
    """Move rows of a group from one edge to another, and others along the path between them."""
    start, end = network.centers[taken], network.centers[given_up]
    shrunk, trail = search.origins[end], search.trail
    rows = narrowest(network, trail, shrunk, end, network.flows[given_up])
    if shrunk != start:  # the path has two stretches
        rows = min(rows, market.most[grown] - market.sizes[grown])
        rows = min(rows, market.sizes[shrunk] - market.least[shrunk])
        rows = narrowest(network, trail, start, grown, rows)
        move_along(network, trail, start, grown, rows)
        market.sizes[grown] += rows
        market.sizes[shrunk] -= rows
    move_along(network, trail, shrunk, end, rows)
    network.flows[given_up] -= rows
    network.flows[taken] += rows


@helper
def _make_way(network: Network, market: Market, ties: _Ties, search: _Frontier, taken: int) -> bool:
    """Give the edge ``taken`` more flow, if an optimal labelling does, by a breadth-first search.

    Its centre passes a row on, and so does the next, as far as one that the group can leave. Once
    on the way, a cluster without a price may grow instead, and any other such one shrink.
    """
    origins, queue, start = search.origins, search.queue, network.centers[taken]
    origins[start], queue[0] = start, start
    done, count, grown, given_up = 0, 1, NONE, NONE
    while done < count and given_up == NONE:
        c = queue[done]
        done += 1
        for near in ties.edges[ties.starts[c] : ties.starts[c + 1]]:
            group = network.groups[near]
            if not network.flows[near] or near == taken:
                continue
            if group == network.groups[taken]:
                given_up = near
                break
            for far in range(ties.lowest[group], network.starts[group + 1]):
                other = network.centers[far]
                if ties.tied[far] and origins[other] == NONE:
                    origins[other], queue[count] = origins[c], other
                    search.trail.previous[other] = c
                    search.trail.leaves[other], search.trail.joins[other] = near, far
                    count += 1
        if grown == NONE and market.prices[c] == 0 and market.sizes[c] < market.most[c]:
            grown = c
            for other in range(len(origins)):
                can_shrink = market.prices[other] == 0 and market.sizes[other] > market.least[other]
                if can_shrink and origins[other] == NONE:
                    origins[other], queue[count] = other, other
                    count += 1
    if given_up != NONE:
        _send_round(network, market, search, taken, given_up, grown)
    for c in queue[:count]:
        origins[c] = NONE
    return given_up != NONE


@serial
def _label_tied(
    network: Network,
    members: tuple[Members, Int64[D1]],
    market: Market,
    ties: _Ties,
    search: _Frontier,
    out: tuple[Int32[D1], Pieces],
) -> int:
    """The members come with their amounts. Returns the number of pieces."""
    ((rows, groups), amounts), (labels, pieces), k, count = members, out, len(market.prices), 0
    expect_network(network, market)
    expect((len(search.origins) == k) & (len(search.queue) == k) & (len(amounts) == len(rows)))
    expect((len(ties.tied) == len(network.centers)) & (len(ties.starts) == k + 1))
    for member in range(len(rows)):
        group, left = groups[member], amounts[member]
        for edge in range(ties.lowest[group], network.starts[group + 1]):
            ties.lowest[group] = edge  # one that failed cannot do later, with fewer rows to move
            growing = ties.tied[edge]
            while growing and network.flows[edge] < left:
                growing = _make_way(network, market, ties, search, edge)
            taken = min(network.flows[edge], left)
            network.flows[edge], left = network.flows[edge] - taken, left - taken
            if 0 < taken < amounts[member]:
                expect(count < len(pieces.rows))
                pieces.rows[count], pieces.centers[count] = rows[member], network.centers[edge]
                pieces.amounts[count], count = taken, count + 1
            if not left:
                labels[rows[member]] = network.centers[edge]
                break
    return count


def write_labels(
    network: Network, members: Members, market: Market, copies: tuple[Array, Array], labels: Array
) -> Pieces:
    """Label every row, from the labels of first copies and an optimal flow, which is used up.

    ``copies`` are each row's first copy and its own amount. A first labelling in dictionary order
    is a corner of the feasible ones, so its pieces make no cycle, and are fewer than 2 k.
    """
    k, (first_copy, amounts) = len(market.prices), copies
    tied, waiting = np.zeros(len(network.centers), np.bool_), np.zeros(len(members.rows), np.bool_)
    _label_untied(network, members, market, labels, tied, waiting)
    labels[:], groups = labels.take(first_copy), np.full(len(labels), NONE, np.int32)
    groups[members.rows[waiting]] = members.groups[waiting]
    rows = np.flatnonzero((groups := groups.take(first_copy)) != NONE).astype(np.int32)
    rows = rows[amounts[rows] > 0]
    edges = np.flatnonzero(tied)
    edges = edges[np.argsort(network.centers[edges])]
    starts = np.searchsorted(network.centers[edges], np.arange(k + 1))
    ties = _Ties(tied, edges, starts, network.starts.copy())
    origins, queue, *trail = np.full((5, k), NONE)
    search, pieces = _Frontier(origins, queue, Trail(*trail)), np.empty((3, 2 * k), np.int64)
    waiters = Members(rows, groups[rows]), amounts[rows]
    count = _label_tied(network, waiters, market, ties, search, (labels, Pieces(*pieces)))
    return Pieces(*pieces[:, :count])
