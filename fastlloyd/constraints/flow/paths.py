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
from .arcs import HEAD, TAIL, Graph, has_room, make_graph, open_edge, refresh
from .network import NONE, Market, Network, expect_network

PUSH, PULL = 1, -1
_UNREACHED = ANY_AMOUNT = 2**63 - 1
#: A graph starts with room for so many arcs from each centre.
_ARCS_EACH = 64
#: The kernel returns to Python, where Ctrl-C can land, after looking at so many arcs.
_SLICE = 1 << 24
_BALANCED, _PAUSED, _FULL = range(3)


class TooSlow(Exception):
    """The prices were too far off."""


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
    reached: Int64[D1]  # the centres with a distance
    heap: Int64[D1]  # those that are not yet settled, as a binary heap
    places: Int64[D1]  # of each centre in that
    trail: Trail


@inlined
def _mirrored(market: Market, box: Box, c: int, sign: int) -> tuple[int, int, int, int]:
    """A cluster's price, the wall ahead of it, and the two limits, as a push sees them."""
    if sign == PUSH:
        return market.prices[c], box.high[c], market.least[c], market.most[c]
    return -market.prices[c], -box.low[c], -market.most[c], -market.least[c]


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
    return wall - price, ANY_AMOUNT


@inlined
def _lift(search: _Dijkstra, c: int, place: int) -> None:
    """Put a centre into the heap, at an open place or above it."""
    heap, distances = search.heap, search.distances
    while place and distances[heap[(place - 1) // 2]] > distances[c]:
        heap[place] = parent = heap[(place - 1) // 2]
        search.places[parent], place = place, (place - 1) // 2
    heap[place], search.places[c] = c, place


@inlined
def _pop_nearest(search: _Dijkstra, left: int) -> int:
    """Take the top of the heap, which leaves so many."""
    heap, distances, nearest, place = search.heap, search.distances, search.heap[0], 0
    while 2 * place + 1 < left:
        child = 2 * place + 1
        child += distances[heap[child + 1]] < distances[heap[child]] and child + 1 < left
        heap[place], search.places[heap[child]], place = heap[child], place, child
    _lift(search, heap[left], place)
    return nearest


@helper
def _find_outlet(
    network: Network,
    graph: Graph,
    market: Market,
    box: Box,
    search: _Dijkstra,
    source: int,
    sign: int,
) -> tuple[int, int, int]:
    """Dijkstra's search, and then the new prices, at which the path found costs nothing.

    Returns the path's end, the rows that it can take, and the work done. The source is its own
    outlet if its price gets to where it may keep its rows.
    """
    distances, reached, prices = search.distances, search.reached, market.prices
    near, far = (TAIL, HEAD) if sign == PUSH else (HEAD, TAIL)
    length, room = _outlet(market, box, source, sign, 1)
    end, waiting, count, work = source, 1, 1, 1
    distances[source], reached[0], search.heap[0] = 0, source, source
    while waiting and distances[search.heap[0]] < length:
        waiting -= 1
        c = _pop_nearest(search, waiting)
        here, following = distances[c] - sign * prices[c], graph.firsts[c, near]
        while following != NONE:
            number, arc = following, graph.arcs[following]
            other, following, work = arc.ends[far], arc.next[near], work + 1
            base, limit = here + sign * prices[other], min(length, distances[other])
            # Dropping moves only makes an arc dearer, so that can wait until it matters.
            if base + arc.change >= limit:
                continue
            if refresh(graph, network, number) and base + arc.change >= limit:
                continue
            if distances[other] == _UNREACHED:
                reached[count], search.places[other] = other, waiting
                count, waiting = count + 1, waiting + 1
            distances[other], move = base + arc.change, graph.moves[arc.top]
            _lift(search, other, search.places[other])
            search.trail.previous[other] = c
            search.trail.leaves[other], search.trail.joins[other] = move.leaves, move.joins
            rise, rows = _outlet(market, box, other, sign, 0)
            if distances[other] + rise < length:
                end, length, room = other, distances[other] + rise, rows
    for c in reached[:count]:
        prices[c] += sign * max(length - distances[c], 0)
        distances[c] = _UNREACHED
    return end, room, work


@helper
def narrowest(network: Network, trail: Trail, source: int, end: int, rows: int) -> int:
    """How many can go over each step of a path, up to ``rows``."""
    while end != source:
        rows, end = min(rows, network.flows[trail.leaves[end]]), trail.previous[end]
    return rows


@helper
def move_along(network: Network, trail: Trail, source: int, end: int, rows: int) -> None:
    while end != source:
        network.flows[trail.leaves[end]] -= rows
        network.flows[trail.joins[end]] += rows
        end = trail.previous[end]


@inlined
def _open_path(
    network: Network, graph: Graph, trail: Trail, source: int, end: int, rows: int
) -> bool:
    """Tell the graph of the edges whose only flow is the ``rows`` just moved, if it has room."""
    while end != source:
        edge, end = trail.joins[end], trail.previous[end]
        if network.flows[edge] == rows:
            if not has_room(graph, network, edge):
                return False
            open_edge(graph, network, edge)
    return True


@serial
def _balance(network: Network, graph: Graph, market: Market, box: Box, search: _Dijkstra) -> int:
    k, work = len(market.prices), 0
    expect_network(network, market)
    expect((len(graph.firsts) == k) & (len(box.low) == k) & (len(box.high) == k))
    expect((len(search.distances) == k) & (len(search.reached) == len(search.heap) == k))
    for sign in (PUSH, PULL):
        for source in range(k):
            while _excess(market, box, source, sign) > 0:
                if work > _SLICE:
                    return _PAUSED
                end, room, more = _find_outlet(network, graph, market, box, search, source, sign)
                rows, work = min(room, _excess(market, box, source, sign)), work + more
                rows = narrowest(network, search.trail, source, end, rows)
                move_along(network, search.trail, source, end, rows)
                market.sizes[source] -= sign * rows
                market.sizes[end] += sign * rows
                if rows and not _open_path(network, graph, search.trail, source, end, rows):
                    return _FULL
    return _BALANCED


def balance(network: Network, market: Market, box: Box, most_arcs: float) -> None:
    """Move rows and prices until every cluster has the size that suits its price, or is walled.

    Raises ``TooSlow`` some time after it has looked at ``most_arcs``.
    """
    k, state = len(market.prices), _FULL
    distances, reached, heap, places, *trail = np.full((7, k), _UNREACHED)
    search = _Dijkstra(distances, reached, heap, places, Trail(*trail))
    arcs = min(_ARCS_EACH * k, len(network.flows)) + k
    while state != _BALANCED:
        graph = make_graph(network, k, arcs)
        while (state := _balance(network, graph, market, box, search)) == _PAUSED:
            if (most_arcs := most_arcs - _SLICE) < 0:
                raise TooSlow
        arcs = max(len(graph.arcs), 2 * int(graph.used.min()))
        del graph


def misplaced(market: Market) -> int:
    """By how many rows the sizes miss those that suit the prices. With none, they are optimal."""
    prices, sizes, least, most = market
    suited = np.clip(sizes, np.where(prices > 0, most, least), np.where(prices < 0, least, most))
    return sum(np.abs(sizes - suited).tolist())
