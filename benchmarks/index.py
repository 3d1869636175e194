"""A whole faiss index, built by ``fastlloyd.faiss.build`` and by faiss's own train and add."""

import time

import numpy as np

import fastlloyd

from .datasets import load
from .timing import apart, faiss_settings, fastest, row

QUERIES, NEIGHBOURS, RECALLS = 2000, 10, (0.9, 0.95)
BUILDERS = "faiss", "build", "build, spilled"


def _split(name, n):
    rows = load(name)[: n + QUERIES]
    return rows[QUERIES:], rows[:QUERIES]


def _true_neighbours(X, queries):
    parts = range(0, len(X), 100_000)
    found = [fastlloyd.nearest(queries, X[i : i + parts.step], NEIGHBOURS) for i in parts]
    labels = np.hstack([own + first for (own, _), first in zip(found, parts, strict=True)])
    best = np.hstack([distances for _, distances in found]).argsort(axis=1)[:, :NEIGHBOURS]
    return np.take_along_axis(labels, best, axis=1)


def _build(builder, factory, X):
    import faiss

    index = faiss.index_factory(X.shape[1], factory)
    began = time.perf_counter()
    if builder == "faiss":
        index.train(X)
        index.add(X)
    else:
        fastlloyd.faiss.build(index, X, spill=builder != "build")
    return index, time.perf_counter() - began


def _rows_read(index, queries, truth):
    """For each of RECALLS, the rows in the lists that a query must read, and how many lists."""
    from faiss.contrib.inspect_tools import get_invlist

    lists = [get_invlist(index.invlists, number)[0] for number in range(index.nlist)]
    sizes, ids = np.array([len(own) for own in lists]), np.concatenate(lists)
    homes = np.repeat(np.arange(index.nlist), sizes)[np.argsort(ids)].reshape(ids.max() + 1, -1)
    probes = index.quantizer.search(queries, 256)[1]
    hits = (homes[truth][..., None] == probes[:, None, None]).any(axis=2)
    recalls = np.maximum.accumulate(hits, axis=2).mean(axis=(0, 1))
    read = np.interp(RECALLS, recalls, sizes[probes].cumsum(axis=1).mean(axis=0))
    return read.round().astype(int), np.searchsorted(recalls, RECALLS) + 1


def search_spilled(index, queries, m):
    """The manual's way of dropping repeated IDs."""
    ids = index.search(queries, 2 * m)[1]
    repeated = np.tril(ids[:, :, None] == ids[:, None, :], -1).any(axis=2)
    return np.take_along_axis(ids, repeated.argsort(axis=1, kind="stable")[:, :m], axis=1)


def _measure(builder, factory, name, n, truth):
    X, queries = _split(name, n)
    if builder != "faiss":
        _build(builder, "IVF64,PQ8", X[:20_000])  # loads the kernels
    index, seconds = _build(builder, factory, X)
    read, probes = _rows_read(index, queries, truth)
    index.nprobe = int(probes[-1])
    search = search_spilled if builder == BUILDERS[-1] else lambda *args: index.search(*args[1:])[1]
    searching, found = fastest(lambda: search(index, queries, NEIGHBOURS), budget=1.5)
    recall = (found[:, :, None] == truth[:, None]).any(axis=1).mean()
    return seconds, *read, index.nprobe, round(len(queries) / searching), recall


def _race(jobs):
    heads = "seconds", *(f"rows read for {recall}" for recall in RECALLS), "nprobe for the last"
    row("data", "rows", "index", "builder", *heads, "queries a second", "their recall")
    for name, n, factory in jobs:
        truth = _true_neighbours(*_split(name, n))
        for builder in BUILDERS:
            figures = apart(_measure, builder, factory, name, n, truth, **faiss_settings())
            row(name, n, factory, builder, *figures)


def flat_lists():
    sizes = ("text", 98_000, 1024), ("sift", 198_000, 2048), ("tokens", 300_000, 2048)
    _race((name, n, f"IVF{k},Flat") for name, n, k in sizes)


def coded_lists():
    """``np`` spares faiss its polysemous training, which ``build`` leaves out too."""
    _race([("tokens", 300_000, "IVF1024,PQ48np"), ("tokens", 971_000, "IVF8192,PQ48np")])
