"""Ranking centres, and a model's prepared centres."""

import pickle

import numpy as np
import oracle
import pytest
from scipy.sparse import csr_array
from support import AWKWARD, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.model import prepared


@pytest.mark.parametrize("m", [2, 60, 300])
@pytest.mark.parametrize("kind", AWKWARD)
def test_ranking_is_a_stable_sort_of_the_distances(kind, m, screen_kind):
    points = awkward(kind, 340, 17)
    X, centers = points[:40], points[40:]
    table = oracle.distances(X, centers)
    expected = np.argsort(table, axis=1, kind="stable")[:, :m]
    labels, distances = fastlloyd.nearest(X, centers, m)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_array_equal(distances, np.take_along_axis(table, expected, axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transform_is_the_root_of_the_distance(dtype):
    X = blobs(39, 21, dtype=dtype)
    model = fastlloyd.KMeans(35, random_state=0).fit(X)
    expected = np.sqrt(oracle.distances(X, model.cluster_centers_)).astype(dtype)
    np.testing.assert_array_equal(model.transform(X), expected, strict=True)


@pytest.mark.parametrize("hold", [np.asarray, csr_array])
def test_centres_are_prepared_once_and_again_when_they_change(hold):
    X = blobs(3000, 20, clusters=50, dtype=np.float32)
    model, rows = fastlloyd.KMeans(600, max_iter=2, random_state=0).fit(X), X[:50]

    def check():
        expected = oracle.distances(rows, model.cluster_centers_).argmin(axis=1)
        np.testing.assert_array_equal(model.predict(hold(rows)), expected)
        return prepared._PREPARED[model]

    size, first = len(pickle.dumps(model)), check()
    assert check() is first and len(pickle.dumps(model)) == size
    model.cluster_centers_[-1] = rows[0]
    assert check() is not first
    model.cluster_centers_ = np.asfortranarray(model.cluster_centers_[::-1], np.float64)
    check()
    rows = rows * np.float32(1e20)
    check()


def test_rows_far_beyond_every_centre_and_centres_far_beyond_every_row():
    X = awkward("fill_values", 600, 20)
    for centers in (X[:40], np.array([[3e36] * 20, [2e36] * 20, [4e36] * 20])):
        expected = oracle.distances(X, centers).argmin(axis=1)
        np.testing.assert_array_equal(fastlloyd.nearest(X, centers)[0], expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_few_very_wide_rows(weighted):
    X, weights = blobs(30, 3000), np.linspace(0, 1, 30) if weighted else None
    seeds = X[oracle.plus_plus(X, 3, 0, weights)]
    fits = (
        fastlloyd.kmeans(X, 3, init=init, sample_weight=weights, random_state=0)
        for init in ("auto", seeds)
    )
    assert_same(*fits)
