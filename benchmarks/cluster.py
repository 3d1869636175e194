"""Two one-thread Dask workers against one two-thread process, and against dask-ml."""

import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np

import fastlloyd

from .datasets import common_start, enlarged
from .timing import ITERATIONS, fastest, fixed, row

ROWS, CHUNK, ROUNDS, RUNS = 2_000_000, 125_000, 5, 4


def _read(path, first):
    return np.array(np.load(path, mmap_mode="r")[first : first + CHUNK])


@contextmanager
def _on_two_workers(X):
    """X as a Dask array, already in the memory of a new cluster with Dask's default settings."""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as workers,
        Client(workers),
    ):
        np.save(path := Path(folder, "rows.npy"), X)
        parts = [dask.delayed(_read)(path, first) for first in range(0, len(X), CHUNK)]
        chunks = [da.from_delayed(part, (CHUNK, X.shape[1]), X.dtype) for part in parts]
        wait(remote := da.concatenate(chunks).persist())
        yield remote


def _reply_bytes(remote, options):
    from fastlloyd.backends.dask import source

    with mock.patch.object(source, "unpack", wraps=source.unpack) as unpack:
        fastlloyd.kmeans(remote, **options)
    return [call.args[0].terms.nbytes for call in unpack.call_args_list]


def dask_cluster():
    """The two take turns, each on a new copy of X. No cluster runs beside the one process.

    A turn keeps its best run: on a virtual machine, memory is slow while it is new.
    """
    X, times = enlarged("sift", ROWS), []
    options = fixed(common_start(X, 1024))
    for _ in range(ROUNDS):
        alone, here = fastest(partial(fastlloyd.kmeans, X.copy(), n_threads=2, **options), 99, RUNS)
        with _on_two_workers(X) as remote:
            shared, there = fastest(partial(fastlloyd.kmeans, remote, **options), 99, RUNS)
            assert np.array_equal(there.labels.compute(), here.labels)
        assert (there.centers.tobytes(), there.inertia) == (here.centers.tobytes(), here.inertia)
        times.append((alone, shared, shared / alone))
        row("one process, two workers, ratio", *times[-1])
    alone, shared, ratios = zip(*times, strict=True)
    row("least", min(alone), min(shared), min(shared) / min(alone))
    row("median", median(alone), median(shared), median(ratios))
    row("a full pass on the workers, seconds", there.history[1].seconds)
    with _on_two_workers(X) as remote:
        replies = _reply_bytes(remote, options)
        row(
            "MB from a worker: first, median and last",
            *(size / 1e6 for size in (replies[0], median(replies), replies[-1])),
        )
        seeding = partial(fastlloyd.kmeans, remote[::1000], 50, max_iter=1, random_state=0)
        row("k-means++, seconds a seed on tiny shards", fastest(seeding, 60, 2)[0] / 50)


def dask_ml():
    from dask_ml.cluster import KMeans

    X = enlarged("sift", ROWS)
    start = common_start(X, 1024)
    with _on_two_workers(X) as remote:
        ours, result = fastest(partial(fastlloyd.kmeans, remote, **fixed(start)), 99, RUNS)
        theirs, model = fastest(
            partial(KMeans(1024, init=start, max_iter=ITERATIONS, tol=0).fit, remote)
        )
    row("fastlloyd", ours, result.n_iter, result.inertia)
    # dask-ml's own inertia_ adds up distances that are not squared.
    inertia = fastlloyd.nearest(X, model.cluster_centers_)[1].sum()
    row("dask-ml", theirs, model.n_iter_, inertia, f"{theirs / ours:.1f} times as long")
