import inspect
import itertools
from dataclasses import fields
from typing import get_args

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client
from scipy import sparse
from support import assert_same, blobs

import fastlloyd
from fastlloyd.algorithms import ALGORITHMS
from fastlloyd.backends import DEVICES, METRICS
from fastlloyd.data import blocks
from fastlloyd.model import scaling
from fastlloyd.model.upgrade import upgrade_settings
from fastlloyd.options import Algorithm, Device, Metric, Options

X = blobs(400, 3) * [1, 1e3, 1e-3] + [0, 5e4, 7]
WEIGHTS = np.random.default_rng(0).random(400)


def test_kmeans_offers_every_option_with_its_default():
    offered = dict(inspect.signature(fastlloyd.kmeans).parameters)
    for option in fields(Options)[1:]:
        assert offered.pop(option.name).default == option.default
    assert list(offered) == ["X", "n_clusters", "sample_weight"]


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"sample_weight": WEIGHTS}, {"batch_size": 64}]
)
def test_standardize_is_a_fit_of_the_scaled_rows(options):
    result = fastlloyd.kmeans(X, 4, standardize=True, random_state=0, **options)
    np.testing.assert_allclose(result.scaling, [X.mean(axis=0), X.std(axis=0)], rtol=1e-12)
    assert_same(result, fastlloyd.kmeans(result.scaling.apply(X), 4, random_state=0, **options))
    np.testing.assert_array_equal(result.predict(X), result.labels)


@pytest.mark.parametrize("factor", [2.0**-300, 2.0**300])
def test_standardize_takes_the_whole_range_of_values(factor):
    options = {"standardize": True, "random_state": 0}
    assert_same(fastlloyd.kmeans(X * factor, 4, **options), fastlloyd.kmeans(X, 4, **options))


def test_a_mapped_file_is_standardized_in_blocks_on_disk(tmp_path, monkeypatch):
    expected, units = scaling.standardize(X)
    np.save(tmp_path / "x.npy", X)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 100)
    monkeypatch.setattr(blocks, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(scaling, "LEAST_BUDGET", 100)
    found, same_units = scaling.standardize(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert isinstance(found, np.memmap)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(same_units, units)
    with pytest.raises(ValueError, match="NaN in row 400"):
        scaling.standardize(np.vstack((X, [np.nan] * 3)))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": X[:4]},
        {"batch_size": 64},
        {"batch_size": 64, "init": X[:4]},
        {"train_size": 0.5},
    ],
)
def test_saved_settings_repeat_every_fit(tmp_path, options, standardize):
    result = fastlloyd.kmeans(X, 4, standardize=standardize, **options)
    result.reading = {"decimal": ",", "ids": ["id"]}
    result.save(tmp_path / "model.npz")
    loaded = fastlloyd.load(tmp_path)
    assert loaded.reading == result.reading
    assert_same(fastlloyd.kmeans(X, **loaded.settings), result)


def test_a_standardized_start_of_version_1_comes_back_exactly():
    random = np.random.default_rng(0)
    mean, scale, *start = random.normal(size=(50, 200)) * 10.0 ** random.integers(-9, 9, (50, 200))
    units = scaling.Scaling(mean, np.abs(scale))
    saved = units.apply(np.array([*start, mean, 0 * mean]))
    assert (units.apply(units.undo(saved)) != saved).any()
    upgraded = upgrade_settings({"init": saved}, units)
    np.testing.assert_array_equal(units.apply(upgraded["init"]), saved)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (sparse.csr_array(X), {"standardize": True}, "standardize does not work with a sparse"),
        (X, {"batch_size": 10, "refine": True}, "batch_size does not work with refine"),
        (X, {"batch_size": 10, "device": "cuda"}, "batch_size does not work with device"),
        (da.from_array(X), {"batch_size": 10}, "batch_size does not work with a Dask"),
        (X, {"standardize": "no"}, "standardize must be True or False"),
    ],
)
def test_options_that_cannot_work_are_refused_by_name(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastlloyd.kmeans(data, 2, **options)


def test_any_number_of_restarts_starts_at_once():
    class Enough(Exception):
        pass

    def init(X, k, random_state):
        if next(calls) == 20:
            raise Enough
        return X[:k]

    for options in ({"n_threads": 1}, {"n_threads": 2}, {"batch_size": 1000}):
        calls = itertools.count()
        with pytest.raises(Enough):
            fastlloyd.kmeans(blobs(4000, 16), 20, init=init, n_init=10**9, max_iter=1, **options)


@pytest.mark.slow
def test_standardize_and_vectors_on_a_cluster():
    table = pd.DataFrame({"a": pd.array(X[:, 0]), "b": X[:, 1], "c": X[:, 2]})
    vectors = pd.DataFrame({"v": pd.array(list(X), pd.ArrowDtype(pa.list_(pa.float64())))})
    chunked = da.from_array(X, ((150, 0, 250), (2, 1)))
    options = {"standardize": True, "init": X[:3], "max_iter": 2}
    expected = fastlloyd.kmeans(X, 3, **options)
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        for rows in (
            chunked,
            chunked[chunked[:, 2] > 0],
            *(dd.from_pandas(each, 2) for each in (table, vectors)),
        ):
            model = fastlloyd.KMeans(3, **options).fit(rows)
            assert_same(model.result_, expected)
            np.testing.assert_array_equal(model.scaling_, expected.scaling)
            np.testing.assert_array_equal(model.predict(rows), expected.labels)
        with pytest.raises(ValueError, match="NaN in row 400"):
            fastlloyd.kmeans(da.vstack((chunked, [[np.nan] * 3])), 3, **options)


def test_the_literal_types_list_every_choice():
    assert set(get_args(Algorithm)) == {"auto", *ALGORITHMS}
    assert (get_args(Metric), get_args(Device)) == (METRICS, DEVICES)


def test_dir_shows_the_public_names_and_no_others():
    shown = {name for name in dir(fastlloyd) if not name.startswith("__")}
    late = {"KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus", "faiss", "plots"}
    assert shown == {*fastlloyd.__all__, *late} - {"__version__"}


def test_mini_batches_take_a_tolerance():
    options = {"batch_size": 64, "random_state": 0}
    default, loose = (fastlloyd.kmeans(X, 4, tol=tol, **options) for tol in (None, 0.1))
    assert_same(default, fastlloyd.kmeans(X, 4, tol=0, **options))
    assert loose.converged and loose.n_iter < default.n_iter
    assert_same(fastlloyd.kmeans(X, **loose.settings), loose)
    estimator = fastlloyd.MiniBatchKMeans(4, tol=0.1, **options).fit(X)
    np.testing.assert_array_equal(estimator.cluster_centers_, loose.centers)


def test_mini_batches_take_a_callback():
    options, steps = {"batch_size": 64, "random_state": 0}, []
    result = fastlloyd.kmeans(X, 4, callback=steps.append, **options)
    assert_same(result, fastlloyd.kmeans(X, 4, **options))
    assert [step.iteration for step in steps] == list(range(1, result.n_iter + 1))
    assert [step.converged for step in steps[-2:]] == [False, True]
    stopped = fastlloyd.kmeans(X, 4, callback=lambda step: step.iteration == 3, **options)
    assert (stopped.n_iter, stopped.converged) == (3, False)
    np.testing.assert_array_equal(stopped.centers, steps[2].centers)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["u1", "i1", "f2", "f4", "f8", "i4"])
def test_every_call_gives_centres_of_one_type(dtype):
    rows = np.random.default_rng(0).integers(100, size=(64, 4)).astype(dtype)
    wanted, seed = "f8" if dtype in ("f8", "i4") else "f4", {"random_state": 0}

    def centers(rows):
        return [
            fastlloyd.kmeans(rows, 3, **seed).centers,
            fastlloyd.kmeans(
                sparse.csr_array(rows.astype(wanted) if dtype == "f2" else rows), 3, **seed
            ).centers,
            fastlloyd.kmeans(rows, 3, batch_size=16, **seed).centers,
            fastlloyd.hierarchy(rows, 3, **seed).centers,
            fastlloyd.kmeans_batched(rows[None], 3, **seed).centers,
            fastlloyd.kmeans_1d(rows[:, 0], 3).centers,
            fastlloyd.train_codebooks(rows, 2, 3, **seed),
            fastlloyd.ProductQuantizer(2, 3, **seed).fit(rows).codebooks,
        ]

    for found, expected in zip(centers(rows), centers(rows.astype(wanted)), strict=True):
        assert found.dtype == wanted
        np.testing.assert_array_equal(found, expected)
