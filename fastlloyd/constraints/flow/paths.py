"""Successive shortest paths over the centres, with the prices as potentials.

Every row always sits at a centre that is cheapest for it, price included. The labels are optimal
once, as well, the sizes are within their limits, each cluster with a positive price is full, and
each with a negative price is as small as allowed (complementary slackness).

A cluster with too many rows *pushes* them along a shortest path to one with room, which raises
prices. One with too few *pulls*, which lowers them. Pulling is pushing with prices and sizes
negated, so one code does both. Neither makes any other cluster too large or too small.

No price leaves its box. A cluster whose price is at the wall keeps its excess or its lack.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, Int64
from ...kernels.runtime.compiler import expect, helper, inlined, serial
from .arcs import HEAD, TAIL, Graph, make_graph, open_edge, refresh, spare_moves
from .network import NONE, Market, Network, expect_network

PUSH, PULL = 1, -1
_UNREACHED, _ANY_NUMBER = 2**63 - 1, 2**31
#: A new graph has room for this many times the moves that it starts with.
_ROOM = 4


class Box(NamedTuple):
    """The least and the greatest price allowed for each cluster."""

    low: Int64[D1]
    high: Int64[D1]


class Trail(NamedTuple):
    """How a search came to each centre: from which one, and by a move between which edges."""

    previous: Int64[D1]
    leaves: Int64[D1]
    joins: Int64[D1]


class _Dijkstra(NamedTuple):
    distances: Int64[D1]
    reached: Int64[D1]  # the centres with a distance; those that are settled come first
    trail: Trail


@inlined
def _mirrored(market: Market, box: Box, c: int, sign: int) -> tuple[int, int, int, int]:
    """A cluster's price, the wall ahead of it, and the two limits, as a push sees them."""
    if sign == PUSH:
        return market.prices[c], box.high[c], market.least, market.most
    return -market.prices[c], -box.low[c], -market.most, -market.least


@inlined
def _excess(market: Market, box: Box, c: int, sign: int) -> int:
    price, wall, least, most = _mirrored(market, box, c, sign)
    return 0 if price == wall else sign * market.sizes[c] - (least if price < 0 else most)


@inlined
def _outlet(market: Market, box: Box, c: int, sign: int, fewer: int) -> tuple[int, int]:
    """How far the price must rise for a cluster, less ``fewer`` rows, to take more; how many."""
    price, wall, least, most = _mirrored(market, box, c, sign)
    size = sign * market.sizes[c] - fewer
    if size < least:
        return 0, least - size
    if size < most and wall >= 0:
        return max(-price, 0), most - size
    return wall - price, _ANY_NUMBER


@inlined
def _settle_nearest(search: _Dijkstra, settled: int, count: int) -> int:
    """Bring the nearest of the other centres to the place after the settled ones."""
    reached, best = search.reached, settled
    nearest = search.distances[reached[best]]
    for place in range(settled + 1, count):
        if search.distances[reached[place]] < nearest:
            best, nearest = place, search.distances[reached[place]]
    reached[settled], reached[best] = reached[best], reached[settled]
    return reached[settled]


@helper
def _find_outlet(
    network: Network,
    graph: Graph,
    market: Market,
    box: Box,
    search: _Dijkstra,
    source: int,
    sign: int,
) -> tuple[int, int]:
    """Dijkstra's search, and then the new prices, at which the path found costs nothing.

    Returns the path's end, and the rows that it can take. The source is its own outlet if its
    price gets to where it may keep its rows.
    """
    distances, reached, prices = search.distances, search.reached, market.prices
    near, far = (TAIL, HEAD) if sign == PUSH else (HEAD, TAIL)
    length, room = _outlet(market, box, source, sign, 1)
    end, settled, count = source, 0, 1
    distances[source], reached[0] = 0, source
    while settled < count:
        c = _settle_nearest(search, settled, count)
        if distances[c] >= length:
            break
        settled += 1
        here, following = distances[c] - sign * prices[c], graph.firsts[c, near]
        while following != NONE:
            number, arc = following, graph.arcs[following]
            other, following = arc.ends[far], arc.next[near]
            base, limit = here + sign * prices[other], min(length, distances[other])
            # Dropping moves only makes an arc dearer, so that can wait until it matters.
            if base + arc.change >= limit:
                continue
            if refresh(graph, network, number) and base + arc.change >= limit:
                continue
            if distances[other] == _UNREACHED:
                reached[count] = other
                count += 1
            distances[other], move = base + arc.change, graph.moves[arc.top]
            search.trail.previous[other] = c
            search.trail.leaves[other], search.trail.joins[other] = move.leaves, move.joins
            rise, rows = _outlet(market, box, other, sign, 0)
            if distances[other] + rise < length:
                end, length, room = other, distances[other] + rise, rows
    for c in reached[:count]:
        prices[c] += sign * max(length - distances[c], 0)
        distances[c] = _UNREACHED
    return end, room


@helper
def move_along(network: Network, trail: Trail, source: int, end: int, rows: int) -> int:
    """Move as many as can go, up to ``rows``, over each step of a path. Returns how many."""
    c = end
    while c != source:
        rows, c = min(rows, network.flows[trail.leaves[c]]), trail.previous[c]
    c = end
    while c != source:
        network.flows[trail.leaves[c]] -= rows
        network.flows[trail.joins[c]] += rows
        c = trail.previous[c]
    return rows


@inlined
def _open_path(
    network: Network, graph: Graph, trail: Trail, source: int, end: int, rows: int
) -> bool:
    """Tell the graph of the edges whose only flow is the ``rows`` just moved, if it has room."""
    while end != source:
        edge, end = trail.joins[end], trail.previous[end]
        if network.flows[edge] == rows:
            group = network.groups[edge]
            if spare_moves(graph) < network.starts[group + 1] - network.starts[group]:
                return False
            open_edge(graph, network, edge)
    return True


@serial
def _balance(network: Network, graph: Graph, market: Market, box: Box, search: _Dijkstra) -> bool:
    """Returns False if it has to stop because the graph is full."""
    k = len(market.prices)
    expect_network(network, market)
    expect((len(graph.firsts) == k) & (len(box.low) == k) & (len(box.high) == k))
    expect((len(search.distances) == k) & (len(search.reached) == k))
    for sign in (PUSH, PULL):
        for source in range(k):
            while _excess(market, box, source, sign) > 0:
                end, room = _find_outlet(network, graph, market, box, search, source, sign)
                rows = min(room, _excess(market, box, source, sign))
                rows = move_along(network, search.trail, source, end, rows)
                market.sizes[source] -= sign * rows
                market.sizes[end] += sign * rows
                if rows and not _open_path(network, graph, search.trail, source, end, rows):
                    return False
    return True


def balance(network: Network, market: Market, box: Box) -> None:
    """Move rows and prices until every cluster has the size that suits its price, or is walled."""
    k, moves = len(market.prices), len(network.centers)  # a group starts on one edge
    distances, reached, *trail = np.full((5, k), _UNREACHED)
    search = _Dijkstra(distances, reached, Trail(*trail))
    while not _balance(network, make_graph(network, k, _ROOM * moves), market, box, search):
        moves = max(moves, int(np.diff(network.starts)[network.groups[network.flows > 0]].sum()))


def misplaced(market: Market) -> int:
    """By how many rows the sizes miss those that suit the prices. With none, they are optimal."""
    prices, sizes, least, most = market
    suited = np.clip(sizes, np.where(prices > 0, most, least), np.where(prices < 0, least, most))
    return int(np.abs(sizes - suited).sum())
