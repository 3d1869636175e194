"""Training a vector index at large k: the race, and how a hierarchy scales."""

import time
import tracemalloc
import warnings
from functools import partial

import numpy as np

import fastlloyd

from .datasets import LARGE_CLUSTERS, load
from .timing import apart, faiss_settings, row

#: Recall is of this many true neighbours of each held-out row, when this share of X is scanned.
QUERIES, NEIGHBOURS, SCANNED = 1000, 10, 0.003


def _fastlloyd(fit, X, k, **options):
    fit(X[: len(X) // 8], k // 4, random_state=0, **options)  # compiles or loads the kernels
    began = time.perf_counter()
    return fit(X, k, random_state=0, **options).centers, time.perf_counter() - began


def _superkmeans(X, k):
    """The second time includes its approximate labels."""
    from superkmeans import SuperKMeans

    began, peer = time.perf_counter(), SuperKMeans(k, X.shape[1])
    centers, trained = peer.train(X), time.perf_counter()
    peer.assign_training_points(X, centers)
    return centers, trained - began, time.perf_counter() - began


def _faiss_flat(X, k):
    """What ``IndexIVFFlat.train`` runs: ten iterations."""
    import faiss

    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(X.shape[1]), X.shape[1], k)
    began = time.perf_counter()
    index.train(X)
    return index.quantizer.reconstruct_n(), time.perf_counter() - began


def _faiss_two_level(X, k):
    from faiss.contrib.clustering import two_level_clustering

    began = time.perf_counter()
    centers = two_level_clustering(X, int(k**0.5), k, verbose=False)[0]
    return centers, time.perf_counter() - began


def _e_means(X, k):
    """Its default five passes."""
    from faiss.contrib.e_means import NumpyEmeans

    began = time.perf_counter()
    return NumpyEmeans(X.shape[1], k).train(X)[0], time.perf_counter() - began


CONTESTANTS = {
    "`hierarchy(passes=0)`": partial(_fastlloyd, fastlloyd.hierarchy, passes=0),
    "`hierarchy`": partial(_fastlloyd, fastlloyd.hierarchy),
    "`kmeans(max_iter=0)`": partial(_fastlloyd, fastlloyd.kmeans, max_iter=0),
    "`kmeans`": partial(_fastlloyd, fastlloyd.kmeans),
    "`kmeans(refine=True)`": partial(_fastlloyd, fastlloyd.kmeans, refine=True),
    "SuperKMeans": _superkmeans,
    "faiss, two levels": _faiss_two_level,
    "faiss": _faiss_flat,
    "e-means": _e_means,
}
#: It takes many minutes, so it runs on one data set.
LEFT_OUT = {("faiss", "tokens")}


def _train(contestant, name):
    warnings.simplefilter("ignore")
    return CONTESTANTS[contestant](load(name)[QUERIES:], LARGE_CLUSTERS[name])


def _judge(X, queries, truth, centers):
    """The mean squared distance, and the recall of an inverted file with these centres."""
    labels, distances = fastlloyd.nearest(X, centers)
    sizes = np.bincount(labels, minlength=len(centers))
    probes = fastlloyd.nearest(queries, centers, 512)[0]
    before = sizes[probes].cumsum(axis=1) - sizes[probes]
    read = np.clip((SCANNED * len(X) - before) / np.maximum(sizes[probes], 1), 0, 1)
    found = (labels[truth][:, :, None] == probes[:, None]) * read[:, None]
    return float(distances.mean()), float(found.sum(axis=2).mean())


def race():
    """For each data set and contestant: seconds, mean squared distance and recall."""
    results = {}
    row("data", "contestant", "seconds", "inertia against SuperKMeans's", "recall")
    for name in LARGE_CLUSTERS:
        queries, X = np.split(load(name), [QUERIES])
        truth = fastlloyd.nearest(queries, X, NEIGHBOURS)[0]
        found = results[name] = {}
        for contestant in (each for each in CONTESTANTS if (each, name) not in LEFT_OUT):
            settings = faiss_settings() if contestant.startswith(("faiss", "e-means")) else {}
            centers, *times = apart(_train, contestant, name, **settings)
            quality = _judge(X, queries, truth, centers)
            for seconds, suffix in zip(times, ("", " with labels"), strict=False):
                found[contestant + suffix] = seconds, *quality
        for contestant, (seconds, inertia, recall) in found.items():
            row(name, contestant, seconds, f"{inertia / found['SuperKMeans'][1] - 1:+.1%}", recall)
    return results


def _noisy_bytes(n):
    """sift1m repeated, each value moved by up to 4."""
    source, random = np.uint8(load("sift1m")), np.random.default_rng(0)
    X = np.resize(source, (n, source.shape[1]))
    for block in np.array_split(X, n // 100_000):
        block[:] = np.clip(block + random.integers(-4, 5, block.shape, np.int16), 0, 255)
    return X


def scale():
    """A hierarchy's time and peak memory: at ten times the size, and on other shapes."""
    random = np.random.default_rng(0)
    cases = {
        "sift1m with noise": (partial(_noisy_bytes, 10**6), 26_214),
        "the same, ten times": (partial(_noisy_bytes, 10**7), 262_144),
        "tokens side by side": (lambda: load("tokens")[:600_000].reshape(-1, 1152)[:, :1024], 4096),
        "noise": (partial(random.standard_normal, (10**6, 128), np.float32), 16_384),
        "narrow noise": (partial(random.standard_normal, (10**6, 3), np.float32), 16_384),
    }
    fastlloyd.hierarchy(_noisy_bytes(10**5), 5000)
    row("data", "shape", "k", "seconds", "passes", "peak MB", "half of X + 64 a row", "centres")
    for name, (make, k) in cases.items():
        X = make()
        tracemalloc.start()
        began = time.perf_counter()
        tree = fastlloyd.hierarchy(X, k, random_state=0)
        seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        sizes = peak, X.nbytes / 2 + 64 * len(X), 8 * tree.centers.size
        row(name, X.shape, f"{k:,}", seconds, tree.passes, *(round(size / 1e6) for size in sizes))
