"""For each two centres, the row that can go from one to the other at least cost.

A *move* takes a row from an edge with flow to another edge of its group. An *arc* has a pairing
heap of the moves between its two centres, by their change in cost, on which prices have no bearing.
A move whose edge has lost its flow stays in the heap until it gets to the top.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Int32, Int64, Shaped
from ...kernels.runtime.compiler import expect, helper, inlined, serial
from .network import MIX, NONE, Network

#: The change of an arc with no move: beyond any path, and safe to add prices to.
NO_MOVE = 1 << 62
#: An arc's two ends. It is in a linked list of each.
TAIL, HEAD = range(2)

_ARC = np.dtype([("change", "i8"), ("ends", "i4", 2), ("next", "i4", 2), ("top", "i4")], align=True)
_MOVE = np.dtype(
    [("change", "i8"), ("leaves", "i4"), ("joins", "i4"), ("child", "i4"), ("sibling", "i4")]
)
_ARCS, _MOVES = range(2)
#: A new graph has room for this many times the moves that it starts with.
_ROOM = 1.5


class Graph(NamedTuple):
    firsts: Int32[D2]  # (k, 2): the first arc with each centre as its TAIL, and as its HEAD
    arcs: Annotated[Shaped[D1], _ARC]
    moves: Annotated[Shaped[D1], _MOVE]
    slots: Int32[D1]  # a hash table of the arcs, by their ends
    used: Int64[D1]  # how many _ARCS and _MOVES


@inlined
def _arc_between(graph: Graph, tail: int, head: int) -> int:
    """It is made if there is none."""
    mask = len(graph.slots) - 1
    slot = (tail * len(graph.firsts) + head) * MIX & mask
    while graph.slots[slot] != NONE:
        ends = graph.arcs[graph.slots[slot]].ends
        if ends[TAIL] == tail and ends[HEAD] == head:
            return graph.slots[slot]
        slot = slot + 1 & mask
    number = graph.slots[slot] = graph.used[_ARCS]
    graph.used[_ARCS] += 1
    arc = graph.arcs[number]
    arc.change, arc.top = NO_MOVE, NONE
    arc.ends[TAIL], arc.ends[HEAD] = tail, head
    arc.next[TAIL], arc.next[HEAD] = graph.firsts[tail, TAIL], graph.firsts[head, HEAD]
    graph.firsts[tail, TAIL] = graph.firsts[head, HEAD] = number
    return number


@inlined
def _meld(moves: Array, one: int, other: int) -> int:
    """Join two heaps, of which the first may be empty, and return the top."""
    if one == NONE:
        return other
    if moves[other].change < moves[one].change:
        one, other = other, one
    moves[other].sibling, moves[one].child = moves[one].child, other
    return one


@helper
def _pop(moves: Array, top: int) -> int:
    """Meld the top's children in pairs, and then the pairs from last to first."""
    child, pairs = moves[top].child, NONE
    while child != NONE:
        second = moves[child].sibling
        following = NONE if second == NONE else moves[second].sibling
        pair = _meld(moves, second, child)
        moves[pair].sibling = pairs
        child, pairs = following, pair
    top = NONE
    while pairs != NONE:
        following = moves[pairs].sibling
        top, pairs = _meld(moves, top, pairs), following
    return top


@helper
def open_edge(graph: Graph, network: Network, edge: int) -> None:
    """Add the moves of an edge that has gained flow."""
    group = network.groups[edge]
    for other in range(network.starts[group], network.starts[group + 1]):
        if other == edge:
            continue
        arc = graph.arcs[_arc_between(graph, network.centers[edge], network.centers[other])]
        number = graph.used[_MOVES]
        graph.used[_MOVES] += 1
        move = graph.moves[number]
        move.change = network.costs[other] - network.costs[edge]
        move.leaves, move.joins, move.child = edge, other, NONE
        arc.top, arc.change = _meld(graph.moves, arc.top, number), min(arc.change, move.change)


@inlined
def refresh(graph: Graph, network: Network, number: int) -> bool:
    """Drop an arc's top moves while they have no row. Says whether any were dropped."""
    arc, dropped = graph.arcs[number], False
    while arc.top != NONE and not network.flows[graph.moves[arc.top].leaves]:
        arc.top, dropped = _pop(graph.moves, arc.top), True
        arc.change = NO_MOVE if arc.top == NONE else graph.moves[arc.top].change
    return dropped


@inlined
def has_room(graph: Graph, network: Network, edge: int) -> bool:
    """For the moves of an edge, and an arc for each."""
    group = network.groups[edge]
    spare = min(len(graph.moves) - graph.used[_MOVES], len(graph.arcs) - graph.used[_ARCS])
    return spare >= network.starts[group + 1] - network.starts[group]


@serial
def _open_all(graph: Graph, network: Network) -> bool:
    expect((len(graph.slots) > len(graph.arcs)) & (len(network.flows) == len(network.centers)))
    for edge in range(len(network.flows)):
        if network.flows[edge]:
            if not has_room(graph, network, edge):
                return False
            open_edge(graph, network, edge)
    return True


def make_graph(network: Network, k: int, arcs: int) -> Graph:
    """With room to spare. It starts with room for so many arcs, and takes more if it must."""
    moves = int((np.diff(network.starts) - 1)[network.groups[network.flows > 0]].sum())
    while True:
        graph = Graph(
            np.full((k, 2), NONE, np.int32),
            np.empty(arcs, _ARC),
            np.empty(int(_ROOM * moves) + 2 * k, _MOVE),
            np.full(1 << (arcs + arcs // 2).bit_length(), NONE, np.int32),
            np.zeros(2, np.int64),
        )
        if _open_all(graph, network):
            return graph
        del graph
        arcs *= 2
