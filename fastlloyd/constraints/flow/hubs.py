"""A group that fills several clusters, such as many copies of one row, becomes a node of its own.

Otherwise it would give each of those clusters an arc to each of its centres. Its *hub* is one more
centre, whose size may not change, and each of its edges becomes a group of two: that edge, and one
to the hub, which never runs dry. So the hub's price follows the group's least cost with price.
"""

import numpy as np

from ...arrays import Array
from .network import Market, Network
from .paths import Box, balance

#: A group gets a hub if it has this many times a cluster's mean size.
CLUSTERS_FILLED = 2


def _with_hubs(network: Network, market: Market, crowds: Array, edges: Array) -> Network:
    """``edges`` are those of the groups ``crowds``, which keep them, but without flow."""
    hubs = np.searchsorted(crowds, network.groups[edges])
    firsts = np.flatnonzero(np.diff(hubs, prepend=-1))
    centers, costs, flows = (column[edges] for column in network[2:])
    lowest = np.minimum.reduceat(costs + market.prices[centers], firsts)
    groups = len(network.starts) - 1 + np.arange(len(edges))
    spokes = (
        (groups, groups),
        (centers, len(market.prices) + hubs),
        (costs, lowest[hubs]),
        (flows, np.add.reduceat(flows, firsts)[hubs] + 1),
    )
    network.flows[edges] = 0
    columns = (
        np.concatenate((old, np.column_stack(new).ravel()), dtype=old.dtype)
        for old, new in zip(network[1:], spokes, strict=True)
    )
    ends = network.starts[-1] + 2 * np.arange(1, len(edges) + 1)
    return Network(np.append(network.starts, ends), *columns)


def balance_by_hubs(network: Network, market: Market, box: Box, most_arcs: float) -> None:
    """The same as ``balance``."""
    k, count = len(market.prices), len(network.flows)
    amounts = np.add.reduceat(network.flows, network.starts[:-1])
    crowded = amounts > CLUSTERS_FILLED * (int(market.sizes.sum()) // k)
    if not len(crowds := np.flatnonzero(crowded)):
        return balance(network, market, box, most_arcs)
    edges = np.flatnonzero(crowded[network.groups])
    wider = _with_hubs(network, market, crowds, edges)
    joint = Market(*(np.pad(column, (0, len(crowds))) for column in market))
    wall = np.full(len(crowds), (box.high - box.low).max() + 1)  # farther than any price can move
    balance(wider, joint, Box(np.append(box.low, -wall), np.append(box.high, wall)), most_arcs)
    network.flows[:] = wider.flows[:count]
    network.flows[edges] = wider.flows[count::2]
    market.prices[:], market.sizes[:] = joint.prices[:k], joint.sizes[:k]
    return None
