"""From the chunks of a Dask collection to shards, and from the shards' answers back to chunks."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np

from ...arrays import Array
from ...data.checks import MAX_ROWS, as_matrix, as_numbers, check_shape, is_remote
from ...extras import require
from .cluster import Cluster
from .graph import Graph, dask, distributed, live_workers, release
from .layout import Layout, Piece, cut_up, share_out
from .messages import Whole
from .shard import make_shard

da = require("dask.array", "dask")

#: The larger a shard, the better it prunes. The smaller, the more evenly they move to new workers.
SHARD_BYTES = 4 << 30


def _weight_parts(compute: Callable[[Any], list[Any]], weights: Any, edges: Array) -> list[Any]:
    if weights is not None and not is_remote(weights):
        weights = as_numbers(weights, "sample_weight")
    if weights is None or np.ndim(weights) == 0:
        return [None if weights is None else float(weights)] * (len(edges) - 1)
    weights = weights.to_dask_array() if hasattr(weights, "to_dask_array") else da.asarray(weights)
    weights = weights.copy().compute_chunk_sizes() if np.isnan(weights.size) else weights
    if weights.shape != (edges[-1],):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {edges[-1]} rows")
    return compute(weights.rechunk((np.diff(edges).tolist(),)).to_delayed().tolist())


def _whole_rows(X: Any) -> tuple[list[Any], list[Any] | None, int]:
    """Delayed chunks of whole rows, a table's column names, and the bytes of a value."""
    if X.ndim == 1 and hasattr(type(X), "to_frame") and X.dtype.kind == "O":  # a Series of vectors
        X = X.to_frame()
    if X.ndim != 2:
        check_shape(X.shape, "X")
    if hasattr(type(X), "columns"):
        return X.to_delayed(), list(X.columns), 8
    X = da.asarray(X)
    X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    return X.to_delayed().ravel().tolist(), None, X.itemsize


def as_row_chunks(X: Any) -> Any:
    """A Dask array whose chunks are whole rows of numbers, and have known sizes."""
    parts, columns, _ = _whole_rows(X)
    if columns is None and not np.isnan(X.size):
        check_shape((min(X.shape[0], 1), X.shape[1]), "X")
        return da.asarray(X).rechunk({1: -1})
    blocks = [dask.delayed(_as_chunk)(part, columns) for part in parts]
    forms = dask.compute(*((block.shape, block.dtype) for block in blocks))
    chunks = [
        da.from_delayed(block, shape, dtype)
        for block, (shape, dtype) in zip(blocks, forms, strict=True)
        if shape[0]
    ]
    if not chunks:
        raise ValueError("X has no rows")
    return da.concatenate(chunks)


def _as_chunk(part: Any, columns: list[Any] | None) -> Array:
    if not len(part):
        return np.empty(part.shape)
    return as_matrix(part if columns is None else part[columns], "X")


def _plan(
    client: Any, chunks: list[Any], sizes: Sequence[int], row_bytes: int
) -> tuple[list[tuple[str, list[Piece]]], Layout]:
    """Each shard's home and pieces."""
    holders, workers = client.who_has(chunks), list(live_workers(client))
    shares = share_out(sizes, [holders.get(chunk.key, ()) for chunk in chunks], workers)
    most = min(max(SHARD_BYTES // row_bytes, 1), MAX_ROWS)
    shards = [(home, run) for home, share in shares.items() for run in cut_up(share, most)]
    owned = sorted((piece, shard) for shard, (_, run) in enumerate(shards) for piece in run)
    edges = np.cumsum([0, *(piece.size for piece, _ in owned)])
    return shards, Layout(edges, np.array([shard for _, shard in owned]))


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

    def held(futures: list[Any]) -> list[Any]:
        stack.callback(release, futures)
        return futures

    def rows_of(piece: Piece) -> Any:
        """A part of a chunk is cut off where the chunk lies, so that only that part travels."""
        chunk, part = chunks[piece.chunk], slice(piece.start, piece.stop)
        return chunk if piece.size == sizes[piece.chunk] else graph.add(getitem, chunk, part)

    with ExitStack() as stack:
        delayed, columns, itemsize = _whole_rows(X)
        chunks = held(client.compute(delayed))
        shapes = client.gather(held(client.map(np.shape, chunks, pure=False)))
        sizes, d = tuple(shape[0] for shape in shapes), shapes[0][1]
        check_shape((min(sum(sizes), 1), d), "X")
        shards, layout = _plan(client, chunks, sizes, d * itemsize)
        parts = _weight_parts(lambda delayed: held(client.compute(delayed)), weights, layout.edges)
        graph, make, tasks = Graph(), partial(make_shard, columns), []
        for shard, (home, run) in enumerate(shards):
            own = layout.pieces_of(shard)
            args = list(map(rows_of, run)), [parts[p] for p in own], layout.edges[own]
            tasks.append(graph.add(make, *args, home=home))
        whole = Whole(sum(sizes), spherical)
        return Cluster(client, graph.start(client, tasks), layout, whole, threads), sizes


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
