import inspect
import itertools
from dataclasses import fields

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
from fastlloyd.data import blocks
from fastlloyd.model import scaling
from fastlloyd.model.upgrade import upgrade_settings
from fastlloyd.options import Options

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
        (sparse.csr_array(X), {"standardize": True}, "standardize would make a sparse matrix"),
        (X, {"batch_size": 10, "refine": True}, "refine does not apply to a mini-batch"),
        (X, {"batch_size": 10, "device": "cuda"}, "device does not apply"),
        (da.from_array(X), {"batch_size": 10}, "batch_size takes rows in this process"),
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
