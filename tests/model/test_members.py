"""What a result says about its clusters, for the rows of its fit and for others."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import blobs

import fastlloyd
from fastlloyd.data import blocks

X = blobs(300, 5, clusters=4)
FIT = fastlloyd.kmeans(X, 6, random_state=0)
RESULT = FIT.assign(X)


def with_sizes(*sizes):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    centers = np.zeros((len(sizes), 1))
    return replace(FIT, centers=centers, labels=labels, distances=np.zeros(len(labels)))


@pytest.mark.parametrize("hold", [np.asarray, sp.coo_array, pd.DataFrame])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_assigning_the_rows_of_the_fit_repeats_it(hold, metric, monkeypatch):
    fit = fastlloyd.kmeans(hold(X), 6, metric=metric, random_state=0)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 400)
    result = fit._without_rows().assign(hold(X))
    assert result.inertia == fit.inertia == math.fsum(result.distances)
    np.testing.assert_array_equal(result.labels, fit.labels, strict=True)


def test_sizes_imbalance_and_each_clusters_inertia():
    assert with_sizes(5, 5, 5).imbalance == pytest.approx(1)
    assert with_sizes(0, 9, 0).imbalance == 3 and with_sizes(1, 3).imbalance == 1.25
    assert with_sizes(2, 1, 0).sizes.tolist() == [2, 1, 0]
    weights, outliers = np.linspace(0, 2, 300), np.arange(300) % 9 == 0
    errors = np.square(X - RESULT.centers[RESULT.labels]).sum(axis=1)
    for given, counted in (
        ({}, 1),
        ({"weights": weights}, weights),
        ({"outliers": outliers}, ~outliers),
        ({"weights": weights, "outliers": outliers}, weights * ~outliers),
    ):
        found = replace(RESULT, **given).cluster_inertia
        np.testing.assert_allclose(found, np.bincount(RESULT.labels, errors * counted))


def test_examples_are_nearest_first_with_ties_to_the_lowest_row():
    result = replace(
        with_sizes(0, 0, 0), labels=np.array([2, 0, 2, 2, 2]), distances=np.array([3.0, 9, 1, 0, 1])
    )
    assert [rows.tolist() for rows in result.examples(3)] == [[1], [], [3, 2, 4]]


@pytest.mark.parametrize(
    ("m", "shares"), [(2, [0, 0, 0, 1, 1]), (12, [0, 3, 3, 3, 3]), (40, [0, 3, 10, 13, 14])]
)
def test_a_sample_is_even(m, shares):
    result = with_sizes(50, 3, 0, 10, 100)
    rows = result.sample(m)
    assert sorted(np.bincount(result.labels[rows], minlength=5)) == shares
    assert (np.diff(rows) > 0).all() and set(rows) < set(result.sample(m + 1))
    assert rows.tolist() == result.sample(m).tolist() != result.sample(m, random_state=1).tolist()


def test_a_sample_favours_no_row_and_no_cluster():
    result = with_sizes(4, 4, 8)
    drawn = np.concatenate([result.sample(2, random_state=seed) for seed in range(900)])
    np.testing.assert_allclose(np.bincount(drawn), 600 / result.sizes[result.labels], rtol=0.35)


def test_a_sample_passes_over_outliers_and_unwanted_rows():
    rows = np.arange(300)
    result = replace(RESULT, outliers=rows < 100)
    assert result.sample(100, among=rows % 2 == 0).tolist() == list(range(100, 300, 2))
    with pytest.raises(ValueError, match="201 rows: there are 200"):
        result.sample(201)
    with pytest.raises(ValueError, match="true or false for each of the 300"):
        result.sample(5, among=rows)


def test_the_model_file_keeps_what_is_known_of_the_rows(tmp_path):
    outliers = RESULT.distances > np.quantile(RESULT.distances, 0.9)
    result = replace(RESULT, weights=np.arange(300.0), outliers=outliers)
    result.save(tmp_path / "m.npz")
    for again in (fastlloyd.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(result))):
        np.testing.assert_equal(again._by_row(), result._by_row())
    result._without_rows().save(tmp_path / "m.npz")
    model = fastlloyd.load(tmp_path / "m.npz")
    for ask in (lambda: model.sizes, model.examples, lambda: model.sample(3)):
        with pytest.raises(ValueError, match=r"result\.assign\(X\)"):
            ask()
    np.testing.assert_array_equal(model.assign(X).outliers, outliers)
    assert model.assign(X).inertia == math.fsum(RESULT.distances[~outliers])


@pytest.mark.parametrize("distances", [np.zeros(299), np.full(300, np.nan), np.zeros(300, int)])
def test_damaged_distances_in_a_model_file(tmp_path, distances):
    RESULT.save(tmp_path / "good.npz")
    with np.load(tmp_path / "good.npz") as arrays:
        np.savez(tmp_path / "m.npz", **{**arrays, "distances": distances})
    with pytest.raises(ValueError, match="damaged"):
        fastlloyd.load(tmp_path / "m.npz")


def test_labels_that_were_set_by_hand_are_saved_alone(tmp_path):
    replace(RESULT, labels=RESULT.predict(X[:9])).save(tmp_path / "m.npz")
    assert list(fastlloyd.load(tmp_path / "m.npz")._by_row()) == ["labels"]


def test_a_result_with_labels_but_no_distances_asks_for_the_rows():
    """As in older model files."""
    result = replace(RESULT, distances=None)
    assert result.profile(X).sizes.tolist() == result.sizes.tolist()
    with pytest.raises(ValueError, match="no distances"):
        result.examples(2)


def test_other_rows_than_the_results_are_refused():
    for rows, message in (
        (X[::-1], "is not the result's row"),
        (X[1:], "299 rows"),
        (X[:, 1:], "4 col"),
    ):
        with pytest.raises(ValueError, match=message):
            RESULT.profile(rows)
    assert RESULT.profile(X.astype(np.float32)).sizes.sum() == 300


def test_labels_beyond_the_clusters_never_reach_a_kernel():
    with pytest.raises(ValueError, match="below 6"):
        replace(RESULT, labels=RESULT.labels + 1).examples(1)


def test_a_data_set_from_files_brings_its_names(tmp_path):
    table = pd.DataFrame(blobs(60, 3), columns=list("abc")).assign(w=np.arange(60) % 3 + 1.5)
    table.to_parquet(path := tmp_path / "rows.parquet")
    result = fastlloyd.kmeans(fastlloyd.read(path, columns=list("abc")), 3, random_state=0)
    assert result.columns == list("abc")
    for rows in (table[list("cab")], fastlloyd.read(path, columns=list("cab"))):
        np.testing.assert_array_equal(result.predict(rows), result.labels)
    with pytest.raises(ValueError, match="has weights"):
        fastlloyd.kmeans(fastlloyd.read(path, weight_column="w"), 3)


def test_assign_takes_weights():
    X, weights = blobs(60, 3), np.arange(60) % 4
    result = fastlloyd.kmeans(X, 3, sample_weight=weights, random_state=0)
    assert result.assign(X, sample_weight=weights).inertia == result.inertia


def test_a_result_without_distances_still_refuses_other_rows():
    result = replace(fastlloyd.kmeans(X := blobs(60, 3), 3, random_state=0), distances=None)
    assert result.profile(X).means.shape == (3, 3)
    with pytest.raises(ValueError, match="is not the result's row"):
        result.profile(X[::-1])
