"""From the chunks of a Dask collection to shards, and from the shards' answers back to chunks."""

import uuid
from collections.abc import Sequence
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np

from ...data.checks import MAX_ROWS, check_shape, is_remote
from ...extras import require
from ...kernels.memory import Array
from .cluster import Cluster
from .graph import Graph, distributed, live_workers
from .layout import Layout, Piece, cut_up, share_out
from .messages import Whole
from .shard import make_shard

da = require("dask.array", "dask")

#: The larger a shard, the better it prunes. The smaller, the more evenly they move to new workers.
SHARD_BYTES = 4 << 30


def _weight_parts(client: Any, weights: Any, edges: Array) -> list[Any]:
    if weights is None or (not is_remote(weights) and np.ndim(weights) == 0):
        return [weights] * (len(edges) - 1)
    weights = (
        weights.to_dask_array()
        if hasattr(weights, "to_dask_array")
        else da.asarray(weights if is_remote(weights) else np.asarray(weights))
    )
    weights = weights.copy().compute_chunk_sizes() if np.isnan(weights.size) else weights
    if weights.shape != (edges[-1],):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {edges[-1]} rows")
    return client.compute(weights.rechunk((np.diff(edges).tolist(),)).to_delayed().tolist())


def _chunks(client: Any, X: Any) -> list[Any]:
    """A future for each chunk of whole rows."""
    if X.ndim != 2:
        check_shape(X.shape, "X")
    if hasattr(X, "columns"):
        return client.compute(X.to_delayed())
    whole_rows = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    return client.compute(whole_rows.to_delayed().ravel().tolist())


def distribute(
    X: Any, weights: Any, spherical: bool, threads: int | None
) -> tuple[Cluster, tuple[int, ...]]:
    """Make shards of the chunks of ``X``. Also returns the rows in each chunk."""
    try:
        client = distributed.get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but no dask.distributed Client is active"
        ) from None
    chunks = _chunks(client, X)
    shapes = client.gather(client.map(np.shape, chunks, pure=False))
    sizes, d = tuple(shape[0] for shape in shapes), shapes[0][1]
    check_shape((min(sum(sizes), 1), d), "X")
    holders, workers = client.who_has(chunks), list(live_workers(client))
    shares = share_out(sizes, [holders.get(chunk.key, ()) for chunk in chunks], workers)
    most = min(max(SHARD_BYTES // (d * getattr(X, "itemsize", 8)), 1), MAX_ROWS)
    homes, runs = zip(
        *((home, run) for home, share in shares.items() for run in cut_up(share, most)), strict=True
    )
    pieces, owners = zip(
        *sorted((piece, shard) for shard, run in enumerate(runs) for piece in run), strict=True
    )
    layout = Layout(np.cumsum([0, *(piece.size for piece in pieces)]), np.array(owners))
    weight_parts = _weight_parts(client, weights, layout.edges)

    def rows_of(piece: Piece) -> Any:
        """A part of a chunk is cut off where the chunk lies, so that only that part travels."""
        chunk, part = chunks[piece.chunk], slice(piece.start, piece.stop)
        return chunk if piece.size == sizes[piece.chunk] else graph.add(getitem, chunk, part)

    graph, shards = Graph(), []
    for shard, (home, run) in enumerate(zip(homes, runs, strict=True)):
        own = layout.pieces_of(shard)
        args = [rows_of(piece) for piece in run], [weight_parts[p] for p in own], layout.edges[own]
        shards.append(graph.add(make_shard, *args, home=home))
    whole = Whole(sum(sizes), spherical)
    return Cluster(client, graph.start(client, shards), layout, whole, threads), sizes


def as_dask_array(
    layout: Layout, parts: Sequence[Any], chunks: tuple[int, ...], tail: tuple[int, ...], dtype: Any
) -> Any:
    """The rows of the shards' futures ``parts``, in their own order and in ``chunks``."""
    name, graph, done = f"fastlloyd-{uuid.uuid4().hex}", {}, [0] * len(parts)
    for p, (first, stop) in enumerate(pairwise(layout.edges.tolist())):
        shard = layout.owners[p]
        start, done[shard] = done[shard], done[shard] + stop - first
        graph[name, p, *(0 for _ in tail)] = getitem, parts[shard], slice(start, done[shard])
    sizes = tuple(np.diff(layout.edges).tolist())
    return da.Array(graph, name, (sizes, *zip(tail)), dtype).rechunk({0: chunks})
