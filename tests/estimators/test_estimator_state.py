"""An estimator has one state, which its attributes show."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.exceptions import ConvergenceWarning
from support import assert_same, blobs

import fastlloyd
from fastlloyd import KMeans, MiniBatchKMeans

X = blobs(300, 3) * [1, 100, 0.01]


@pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
def test_they_are_scikit_learns_classes(cls):
    assert isinstance(cls(), getattr(sklearn.cluster, cls.__name__))


def test_the_result_follows_the_attributes():
    model = KMeans(5, random_state=0).fit(X)
    model.cluster_centers_ = np.asfortranarray(model.cluster_centers_[::-1])
    np.testing.assert_array_equal(model.predict(X), 4 - model.labels_)
    for metric in ("euclidean", "cosine"):
        model.set_params(metric=metric)
        np.testing.assert_array_equal(model.result_.predict(X), model.predict(X))
    assert not hasattr(KMeans(), "result_")


def test_the_result_refuses_changes_that_would_be_lost():
    result = KMeans(5, random_state=0).fit(X).result_
    for name in ("columns", "centers", "labels", "scaling"):
        with pytest.raises(AttributeError, match=f"cannot set {name}"):
            setattr(result, name, None)
    twins = copy.copy(result), pickle.loads(pickle.dumps(result)), replace(result), result.assign(X)
    for twin in twins:
        twin.columns = list("abc")
        assert twin.columns == list("abc") and result.columns is None


def test_partial_fit_goes_on_from_centres_that_were_set():
    model = MiniBatchKMeans(3, random_state=0)
    model.cluster_centers_ = X[:3].tolist()
    expected = MiniBatchKMeans(3, init=X[:3], random_state=0).partial_fit(X)
    np.testing.assert_array_equal(model.partial_fit(X).cluster_centers_, expected.cluster_centers_)
    assert (model.n_steps_, model.counts_.sum(), model.n_features_in_) == (1, 300, 3)


def test_partial_fit_with_more_centres_than_before():
    rows, model = blobs(4000, 3), MiniBatchKMeans(3, reassignment_ratio=0).partial_fit(X)
    model.cluster_centers_ = rows[:3000]
    with pytest.raises(ValueError, match=r"cluster_centers_ has shape \(3000, 3\), but n_clusters"):
        model.partial_fit(rows)
    model.set_params(n_clusters=3000).partial_fit(rows)
    expected = fastlloyd.kmeans(rows, 3000, init=rows[:3000], max_iter=1)
    np.testing.assert_allclose(model.cluster_centers_, expected.centers)


def test_parameters_count_between_batches():
    start = np.vstack((X[:2], [[1e9] * 3]))
    model = MiniBatchKMeans(3, init=start, reassignment_ratio=0).partial_fit(X).partial_fit(X)
    assert model.cluster_centers_[2, 0] == 1e9
    assert model.set_params(reassignment_ratio=0.1).partial_fit(X).cluster_centers_[2, 0] in X
    with pytest.raises(ValueError, match="reassignment_ratio"):
        model.set_params(reassignment_ratio=-1).partial_fit(X)
    model.set_params(reassignment_ratio=0, compute_labels=False).partial_fit(X)
    assert not hasattr(model, "labels_")


def test_a_shallow_copy_is_not_changed_by_the_next_batch():
    model = MiniBatchKMeans(3, random_state=0).partial_fit(X)
    twin, centers = copy.copy(model), model.cluster_centers_.copy()
    model.partial_fit(X[:50])
    assert twin.counts_.sum() == 300 and (twin.cluster_centers_ == centers).all()


@pytest.mark.parametrize("category", [fastlloyd.EmptyClusterWarning, ConvergenceWarning])
def test_mini_batches_warn_of_empty_clusters(category):
    with pytest.warns(category, match=r"only \d+ of the 16 clusters have rows"):
        MiniBatchKMeans(16, random_state=0).fit(np.arange(32.0).reshape(16, 2))
    with pytest.warns(fastlloyd.EmptyClusterWarning, match="only 2 of the 3"):
        fastlloyd.kmeans([[0], [0], [1]], 3, batch_size=3)


@pytest.mark.parametrize("cls", [KMeans, MiniBatchKMeans])
def test_standardize(cls):
    model = cls(4, init=X[:4], standardize=True, random_state=0).fit(X)
    scaled = model.scaling_.apply(X)
    expected = cls(4, init=scaled[:4], random_state=0).fit(scaled)
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    for method in ("predict", "transform", "score"):
        np.testing.assert_array_equal(getattr(model, method)(X), getattr(expected, method)(scaled))
    if cls is KMeans:
        assert_same(fastlloyd.kmeans(X, **model.result_.settings), model.result_)
    else:
        assert model.partial_fit(X).inertia_ == expected.partial_fit(scaled).inertia_
        with pytest.raises(ValueError, match="standardize needs all the rows"):
            cls(standardize=True).partial_fit(X)
    assert model.set_params(standardize=False).fit(X).scaling_ is None


def test_estimators_pickled_by_version_0_2_go_on():
    rows = (np.arange(180.0).reshape(60, 3) ** 2 % 101) * [1, 10, 0.1]
    saved = pickle.loads(
        (Path(__file__).parents[1] / "fixtures/estimators-0.2.0.pickle").read_bytes()
    )
    model, table = saved["kmeans"], pd.DataFrame(rows, columns=list("abc"))
    np.testing.assert_array_equal(model.predict(table), model.labels_)
    np.testing.assert_array_equal(model.result_.predict(table[list("cab")]), model.labels_)
    assert_same(model.result_, sklearn.base.clone(model).fit(table).result_)
    assert_same(model.result_, model.fit(table).result_)
    for batch in (rows[30:45], rows[45:], rows[:40]):
        saved["minibatch"].partial_fit(batch)
    np.testing.assert_array_equal(
        saved["minibatch"].cluster_centers_, saved["minibatch_went_on_to"]
    )
