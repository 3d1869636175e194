"""Real worker processes on loopback."""

import gc
import os
import pickle
import signal
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from support import assert_same, blobs
from unkind import unkind

import fastlloyd
from fastlloyd.backends.dask import cluster as placing
from fastlloyd.backends.dask import distribute
from fastlloyd.backends.dask.cell_search import DaskCellSearch
from fastlloyd.backends.dask.messages import STALE
from fastlloyd.backends.dask.shard import Shard
from fastlloyd.cli import main
from fastlloyd.fit.checkpoint import Checkpoint
from fastlloyd.hierarchical import neighbours

X = blobs(3000, 20, dtype=np.float32)
WEIGHTS = np.random.default_rng(0).random(3000) * (np.arange(3000) > 700)
UNEVEN = da.from_array(X, ((1, 0, 699, 2000, 0, 300), (15, 5)))

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        # Or the cluster gives up on a worker that two tests kill 15 seconds apart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def same_fit(remote, rows=X, remote_options=None, **options):
    options = {"n_clusters": 6, "random_state": 0, "max_iter": 6, **options}
    result = fastlloyd.kmeans(remote, **options | (remote_options or {}))
    expected = fastlloyd.kmeans(rows, **options)
    assert_same(result, expected)
    np.testing.assert_array_equal(np.asarray(result.distances), expected.distances, strict=True)
    assert [step.moved for step in result.history] == [step.moved for step in expected.history]
    return result


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_one_column_is_refined_to_its_optimum(client, weights):
    result = same_fit(UNEVEN[:, :1], X[:, :1], refine=True, sample_weight=weights)
    assert result.inertia == fastlloyd.kmeans_1d(X[:, 0], 6, sample_weight=weights).inertia


@pytest.mark.parametrize("options", [{}, {"sample_weight": WEIGHTS, "metric": "cosine"}])
def test_a_hierarchy_has_the_bits_of_one_machine(client, options):
    options = {"n_clusters": 34, "passes": 3, "random_state": 0, **options}
    found, expected = (fastlloyd.hierarchy(rows, **options) for rows in (UNEVEN, X))
    for level, same in zip(found.levels, expected.levels, strict=True):
        np.testing.assert_array_equal(level.centers, same.centers, strict=True)
        np.testing.assert_array_equal(level.parents, same.parents)
    np.testing.assert_array_equal(found.labels.compute(), expected.labels)
    del found
    assert nothing_is_left(client)


def test_swaps_at_their_true_cost_have_the_bits_of_one_machine(client):
    options = {"n_clusters": 64, "init": X[-64:], "sample_weight": WEIGHTS}
    assert same_fit(UNEVEN, refine=True, **options).inertia < same_fit(UNEVEN, **options).inertia


def test_tied_and_stuck_rows_give_a_hierarchy_the_same_bits(client, monkeypatch):
    monkeypatch.setattr(neighbours, "REGION", 100)
    rows = unkind("one-hot pairs", 1500, 32, 128)
    found, expected = (
        fastlloyd.hierarchy(each, 128, random_state=0) for each in (da.from_array(rows, 400), rows)
    )
    assert found.passes > 6
    np.testing.assert_array_equal(found.centers, expected.centers, strict=True)
    np.testing.assert_array_equal(found.labels.compute(), expected.labels)


def test_a_hierarchy_outlives_a_worker_and_starts_exact_lloyd(client, monkeypatch):
    steps, assign = iter(range(1000)), DaskCellSearch.assign

    def lose_a_worker(*args):
        if next(steps) == 7:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        return assign(*args)

    monkeypatch.setattr(DaskCellSearch, "assign", lose_a_worker)
    same_fit(
        UNEVEN, init="hierarchical", sample_weight=WEIGHTS, train_size=2000, algorithm="cohort"
    )
    client.wait_for_workers(2)


def wait_until(condition):
    for _ in range(600):
        gc.collect()
        if condition():
            return True
        time.sleep(0.1)
    return False


def nothing_is_left(client):
    return wait_until(
        lambda: (
            not client.cluster.scheduler.tasks
            and not any(client.run(lambda dask_worker: len(dask_worker.data)).values())
        )
    )


@pytest.mark.parametrize(
    "options",
    [
        {"tol": 0.1},
        {"init": "random", "n_init": 3, "sample_weight": WEIGHTS},
        {"init": "k-means||", "metric": "cosine", "sample_weight": WEIGHTS},
        {"train_size": 500, "n_local_trials": 1},
        {"init": X[[0] * 40], "n_clusters": 40, "algorithm": "cohort"},
    ],
)
def test_same_bits_as_one_machine(client, options):
    assert same_fit(UNEVEN, **options).labels.chunks == UNEVEN.chunks[:1]


def dealt_out(client, rows, size):
    """Chunks that lie on the two workers in turn."""
    workers, chunks = sorted(client.nthreads()), np.split(rows, len(rows) // size)
    futures = [
        client.submit(np.copy, chunk, workers=workers[i % 2], pure=False)
        for i, chunk in enumerate(chunks)
    ]
    wait(futures)
    return da.concatenate([da.from_delayed(f, chunks[0].shape, rows.dtype) for f in futures])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "random", "n_init": 2, "sample_weight": WEIGHTS, "train_size": 9},
        {"init": "k-means||", "sample_weight": WEIGHTS, "train_size": 900},
        {"init": X[[0] * 40], "n_clusters": 40},
    ],
)
def test_shards_of_chunks_that_are_not_adjacent(client, options):
    same_fit(dealt_out(client, X, 500), **options)


def test_ties_and_errors_go_by_the_row_not_the_shard(client):
    rows = np.zeros((40, 1))
    rows[[15, 25], 0] = 1, -1
    same_fit(dealt_out(client, rows, 10), rows, init=rows[:2], n_clusters=2)
    rows[[15, 25]] = np.nan
    with pytest.raises(ValueError, match="NaN in row 15"):
        fastlloyd.kmeans(dealt_out(client, rows, 10), 2)
    with pytest.raises(ValueError, match="negative in row 15"):
        fastlloyd.kmeans(
            dealt_out(client, X[:40], 10), 2, sample_weight=np.nan_to_num(rows[:, 0], nan=-1)
        )


def test_chunks_are_neither_moved_nor_copied_and_bounds_stay_put(client, monkeypatch):
    once, answers = placing.Cluster._ask_once, []

    def addresses(dask_worker):
        values = list(dask_worker.data.values())
        read = {
            b.ctypes.data for shard in values if hasattr(shard, "firsts") for b in shard.X.blocks
        }
        return read, {v.ctypes.data for v in values if getattr(v, "shape", ()) == (500, 20)}

    def look(step):
        for read, held in client.run(addresses).values():
            assert read == held and len(held) == 3

    monkeypatch.setattr(
        placing.Cluster, "_ask_once", lambda *args: answers.append(once(*args)) or answers[-1]
    )
    assert nothing_is_left(client)
    fastlloyd.kmeans(dealt_out(client, X, 500), 6, init=X[:6], max_iter=4, callback=look)
    assert all(len(pair) == 2 and not any(one is STALE for one in pair) for pair in answers)


def test_shards_with_many_duplicates(client):
    rows = blobs(2000, 2)[np.random.default_rng(0).integers(2000, size=140_000)]
    same_fit(dealt_out(client, rows, 35_000), rows, n_clusters=16, n_local_trials=1)


def test_refine(client):
    same_fit(UNEVEN[:200], X[:200], n_clusters=2, refine=True)


def test_unknown_sizes_frames_and_remote_weights(client):
    kept, table = X[:, 0] > -1, pd.DataFrame(X).add_prefix("x")
    weights = da.from_array(WEIGHTS, 1000)[da.from_array(kept, 1000)]
    same_fit(
        UNEVEN[UNEVEN[:, 0] > -1], X[kept], {"sample_weight": weights}, sample_weight=WEIGHTS[kept]
    )
    frame = dd.from_pandas(table, 4)
    result = same_fit(frame[frame.x0 > -1], X[kept])
    model = fastlloyd.KMeans(6, init=X[:6], max_iter=2).fit(frame)
    assert_same(model.result_, fastlloyd.kmeans(X, 6, init=X[:6], max_iter=2))
    np.testing.assert_array_equal(
        result.predict(frame[frame.columns[::-1].tolist()]), result.predict(X)
    )


def test_a_result_describes_rows_that_stay_on_the_cluster(client):
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x"), 4)
    remote, local = (
        fastlloyd.kmeans(rows, 6, sample_weight=WEIGHTS, max_iter=2, random_state=0)
        for rows in (frame, X)
    )
    np.testing.assert_array_equal(remote.cluster_inertia, local.cluster_inertia)
    np.testing.assert_equal(remote.examples(2), local.examples(2))
    np.testing.assert_allclose(remote.profile(frame).means, local.profile(X).means)
    np.testing.assert_array_equal(remote.assign(frame).distances, local.distances)


def test_estimator_and_nearest(client):
    spilling = fastlloyd.Model(X[:20])
    np.testing.assert_array_equal(spilling.spill(UNEVEN), spilling.spill(X), strict=True)
    model = fastlloyd.KMeans(4, init=X[:4], max_iter=3).fit(UNEVEN)
    assert isinstance(model.labels_, da.Array) and model.score(UNEVEN) == -model.inertia_
    np.testing.assert_array_equal(model.predict(UNEVEN), model.labels_)
    for ours, expected in zip(
        fastlloyd.nearest(UNEVEN, X[:9], 2), fastlloyd.nearest(X, X[:9], 2), strict=True
    ):
        np.testing.assert_array_equal(ours.compute(), expected, strict=True)


def test_answers_merge_in_a_tree_over_many_shards_and_workers(client, monkeypatch):
    monkeypatch.setattr(placing, "FAN_IN", 2)
    monkeypatch.setattr(distribute, "SHARD_BYTES", 50_000)
    monkeypatch.setattr(placing, "_SHARED_BYTES", 0)
    client.cluster.scale(3)
    client.wait_for_workers(3)
    same_fit(UNEVEN.rechunk(200))
    client.cluster.scale(2)
    assert wait_until(lambda: len(client.nthreads()) == 2)


def test_traffic_does_not_grow_with_the_rows(client, monkeypatch):
    once, sizes = placing.Cluster._ask_once, []
    monkeypatch.setattr(
        placing.Cluster,
        "_ask_once",
        lambda *args: sizes.append(len(pickle.dumps((args[1:], answer := once(*args))))) or answer,
    )
    for n in (2000, 200_000):
        fastlloyd.kmeans(
            da.random.default_rng(0).random((n, 4), chunks=n // 4), 5, max_iter=3, random_state=0
        )
    assert max(sizes) < 5000


@pytest.mark.parametrize("phase", ["seeding", "iterating"])
def test_a_worker_dies_and_another_joins(client, phase, monkeypatch):
    ask, calls = placing.Cluster.collect, []

    def ask_through_faults(self, method, *args, **options):
        calls.append(method)
        if method is (Shard.savings if phase == "seeding" else Shard.assign):
            if calls.count(method) == 3:
                os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
            if calls.count(method) == 4:
                client.cluster.scale(3)
                client.wait_for_workers(3)
        return ask(self, method, *args, **options)

    monkeypatch.setattr(distribute, "SHARD_BYTES", 100_000)
    monkeypatch.setattr(placing.Cluster, "collect", ask_through_faults)
    same_fit(UNEVEN.rechunk(300), n_clusters=12, algorithm="cohort")
    client.cluster.scale(2)
    assert wait_until(lambda: len(client.nthreads()) == 2)


def test_every_task_runs_twice(client, monkeypatch):
    once = placing.Cluster._ask_once
    monkeypatch.setattr(placing.Cluster, "_ask_once", lambda *args: (once(*args), once(*args))[1])
    same_fit(UNEVEN, n_clusters=4)


def test_failing_or_cancelling_leaves_nothing(client):
    def interrupt(step):
        raise KeyboardInterrupt

    spoiled = X.copy()
    spoiled[[1234, 2900]] = np.nan
    with pytest.raises(KeyboardInterrupt) as cancelled:
        fastlloyd.kmeans(UNEVEN, 3, train_size=500, callback=interrupt)
    with pytest.raises(ValueError, match="NaN in row 1234") as failed:
        fastlloyd.kmeans(da.from_array(spoiled, 500), 3)
    with pytest.raises(KeyboardInterrupt) as later:
        fastlloyd.kmeans(
            UNEVEN,
            3,
            init="random",
            max_iter=2,
            callback=lambda step: step.restart and interrupt(step),
        )
    with pytest.raises(ValueError, match="sample_weight has shape") as early:
        fastlloyd.kmeans(UNEVEN, 3, sample_weight=np.ones(5))
    assert nothing_is_left(client), "even while the tracebacks live"
    del cancelled, failed, later, early


def test_lost_chunks_that_were_scattered_are_named(client):
    def kill(step):
        os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)

    parts = [client.scatter(X[i::2], workers=worker) for i, worker in enumerate(client.nthreads())]
    remote = da.concatenate([da.from_delayed(part, (1500, 20), X.dtype) for part in parts])
    with pytest.raises(RuntimeError, match="scattered"):
        fastlloyd.kmeans(
            remote, 6, init=X[:6], callback=lambda step: step.iteration == 1 and kill(step)
        )
    assert wait_until(lambda: len(client.nthreads()) == 2)


def test_frames_go_by_column_name_and_follow_the_local_types(client):
    table = pd.DataFrame(X[:200, :3], columns=["a", "itemsize", "chunks"]).assign(
        flag=X[:200, 4] > 0
    )
    parts = [table[:90], table[90:][table.columns[::-1]]]
    frame = dd.from_delayed(list(map(dask.delayed, parts)), meta=table[:0], verify_meta=False)
    same_fit(frame, table, n_clusters=2)
    fits = (fastlloyd.KMeans(2, random_state=0).fit(rows).result_ for rows in (frame, table))
    assert_same(*fits)


def test_a_series_of_vectors_is_read_as_its_pandas_twin(client):
    vectors = pd.Series(list(X[:300]))
    with dask.config.set({"dataframe.convert-string": False}):
        series = dd.from_pandas(vectors, npartitions=3)
        same_fit(series, vectors, n_clusters=3)
        same_fit(series, vectors, n_clusters=3, standardize=True)
        model = fastlloyd.KMeans(3, random_state=0).fit(series)
        np.testing.assert_array_equal(model.predict(series), model.predict(vectors))
        np.testing.assert_array_equal(model.result_.assign(series).labels, model.labels_)
    assert model.n_features_in_ == X.shape[1]


def test_no_rows_have_no_labels(client):
    none, result = da.from_array(X)[:0], fastlloyd.kmeans(X, 3, random_state=0)
    assert result.predict(none).compute().shape == (0,)
    assert [part.compute().shape for part in fastlloyd.nearest(none, X[:3], 2)] == [(0, 2)] * 2


def test_bad_input_is_refused_as_on_one_machine(client):
    gap = np.arange(3000) == 2900
    with pytest.raises(ValueError, match=r"sample_weight has a masked .* in row 2900"):
        fastlloyd.kmeans(UNEVEN, 2, sample_weight=np.ma.array(WEIGHTS, mask=gap))
    with pytest.raises(ValueError, match=r"from row 1500, X has a masked .* in row 1400"):
        fastlloyd.kmeans(da.from_array(np.ma.array(X[:, :1], mask=gap), 1500), 2)
    with pytest.raises(ValueError, match="below the supported range"):
        fastlloyd.nearest(UNEVEN.astype(float) * 1e-120, X[:3].astype(float) * 1e-120)


def test_what_cannot_work_is_refused_by_name(client):
    for name, value in {
        "verify": True,
        "init": lambda X, k, random_state: X[:k],
        "device": "cuda",
    }.items():
        with pytest.raises(ValueError, match=name):
            fastlloyd.kmeans(UNEVEN, 1, **{name: value})
    with pytest.raises(TypeError, match="Dask collection"):
        fastlloyd.MiniBatchKMeans(2).fit(UNEVEN)
    with pytest.raises(TypeError, match="fit_transform"):
        fastlloyd.KMeans(2).fit_transform(UNEVEN)


def test_command_line_on_a_cluster(client, tmp_path):
    table = (
        pd.DataFrame(X[:600])
        .add_prefix("x")
        .assign(name=[f"n{i}" for i in range(600)], w=WEIGHTS[-600:])
    )
    table.loc[5, "x1"] = np.nan
    for part in (0, 1):
        table[300 * part : 300 * part + 300].to_parquet(tmp_path / f"{part}.parquet")
        np.save(tmp_path / f"{part}.npy", X[part::2])
    tables = ["--id-column", "name", "--weight-column", "w", "--drop-missing", "--standardize"]
    for suffix, where, options in (
        ("npy", ["--workers", "2"], []),
        ("parquet", ["--scheduler", client.scheduler.address], tables),
    ):
        files = [str(tmp_path / f"{part}.{suffix}") for part in (0, 1)]
        for out, place in (("here", []), ("there", where)):
            assert (
                main(
                    [
                        "fit",
                        *files,
                        "-k",
                        "3",
                        "--force",
                        "--out",
                        str(tmp_path / out),
                        *options,
                        *place,
                    ]
                )
                == 0
            )
        for name in ("centers.npy", f"labels.{suffix}"):
            assert (tmp_path / "here" / name).read_bytes() == (
                tmp_path / "there" / name
            ).read_bytes()


def interrupted_fit(monkeypatch, *words):
    write = Checkpoint.write

    def write_and_stop(self):
        write(self)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "write", write_and_stop)
        assert main([*words, "--checkpoint-every", "0"]) == 130


def test_checkpoints_move_between_machines(client, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(3000.0).reshape(-1, 3) ** 2 % 1009)
    here = [
        "fit",
        "x.npy",
        "-k",
        "9",
        "--init",
        "random",
        "--n-init",
        "1",
        "--max-iter",
        "4",
        "--no-report",
        "--out",
    ]
    there = ["--scheduler", client.scheduler.address]
    assert main([*here, "whole"]) == 0
    interrupted_fit(monkeypatch, *here, "a", *there)
    interrupted_fit(monkeypatch, *here, "b")
    for out, place in (("a", []), ("b", there)):
        assert main([*here, out, "--resume", *place]) == 0
        assert "Resuming after 1 iterations" in capsys.readouterr().err
        assert Path(out, "centers.npy").read_bytes() == Path("whole/centers.npy").read_bytes()
