"""An ``init`` with fewer centres than k."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from scipy import sparse
from support import assert_same, blobs

import fastlloyd
from fastlloyd.seeding.plusplus import default_trials

X = blobs(900, 4, clusters=9, spread=30)
OLD = fastlloyd.kmeans(X[X[:, 0] > 0], 3, random_state=0).centers


def plain_seeds(centers, k, weights, seed):
    def closest(centers):
        return fastlloyd.nearest(X, np.array(centers))[1] * weights

    centers = list(centers)
    for tickets in np.random.RandomState(seed).random_sample((k - len(centers), default_trials(k))):
        running = closest(centers).cumsum()
        drawn = X[np.searchsorted(running, tickets * running[-1], side="right")]
        centers.append(min(drawn, key=lambda row: closest([*centers, row]).sum()))
    return np.array(centers)


@pytest.mark.parametrize("given", [OLD, OLD[:1], np.vstack((OLD[0] * 1e20, OLD))])
@pytest.mark.parametrize("weights", [1, np.arange(900) % 3])
@pytest.mark.parametrize("holder", [np.array, sparse.csr_array])
@pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")
def test_k_means_plus_plus_goes_on_from_the_given_centres(given, weights, holder):
    options = {"init": given, "sample_weight": weights, "max_iter": 0, "random_state": 5}
    result = fastlloyd.kmeans(holder(X), 9, **options)
    np.testing.assert_array_equal(result.centers, plain_seeds(given, 9, weights, 5))


@pytest.mark.parametrize(
    "options", [{"standardize": True}, {"metric": "cosine"}, {"batch_size": 100}, {"n_init": 3}]
)
def test_saved_settings_repeat_it(tmp_path, options):
    result = fastlloyd.kmeans(X, 9, init=OLD, **options)
    result.save(tmp_path / "model.npz")
    settings = fastlloyd.load(tmp_path).settings
    assert settings["n_init"] == options.get("n_init", 1)
    assert_same(fastlloyd.kmeans(X, **settings), result)


@pytest.mark.parametrize("trials", [None, 1])
def test_a_cluster_gives_the_same(trials):
    options = {"init": OLD, "random_state": 0, "n_local_trials": trials, "max_iter": 1}
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        result = fastlloyd.kmeans(da.from_array(X, 400), 9, **options)
        assert_same(result, fastlloyd.kmeans(X, 9, **options))


def test_rows_may_run_out():
    with pytest.warns(fastlloyd.EmptyClusterWarning):
        result = fastlloyd.kmeans(np.repeat(OLD, 5, axis=0), 5, init=OLD[:2])
    assert result.inertia == 0


def test_too_many_centres_are_refused_and_the_estimator_wants_all():
    with pytest.raises(ValueError, match=r"init has shape \(3, 4\), but n_clusters=2 needs"):
        fastlloyd.kmeans(X, 2, init=OLD)
    with pytest.raises(ValueError, match="does not match the number of clusters"):
        fastlloyd.KMeans(9, init=OLD).fit(X)


def test_a_result_starts_a_fit_in_its_own_units_and_columns():
    table = pd.DataFrame(blobs(300, 3) * 9 + 500, columns=list("abc"))
    old = fastlloyd.kmeans(table, 4, standardize=True, random_state=0)
    grown = fastlloyd.kmeans(table[list("cab")], 6, init=old, standardize=True, max_iter=0)
    np.testing.assert_allclose(grown.centers[:4], old.centers[:, [2, 0, 1]], atol=1e-12)
    with pytest.raises(ValueError, match="init has the columns"):
        fastlloyd.kmeans(table.set_axis(list("abz"), axis=1), 6, init=old)
