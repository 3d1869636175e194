from fractions import Fraction

import numpy as np
import oracle
import pytest
from scipy import sparse
from support import EVERY_ALGORITHM, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.backends import local_source
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.search.screening import rank_rows

CLEAN = blobs(1980, 2, clusters=12, spread=30)
WEIGHTS = np.random.default_rng(0).integers(4, size=2000) / 3
NOISES = {
    "scattered": np.random.default_rng(1).uniform(-1, 1, (20, 2)) * 1e4,
    "a clump": np.random.default_rng(1).normal(size=(20, 2)) + 5e3,
    "copies": np.full((20, 2), 999_999.0),
}
X = np.vstack((CLEAN, NOISES["scattered"]))


def plain_outliers(distances, weights, share):
    left_out, allowance = np.zeros(len(distances), bool), share * sum(map(Fraction, weights))
    for row in np.argsort(-distances, kind="stable"):
        allowance -= Fraction(weights[row])
        if allowance < 0 or not distances[row]:
            break
        left_out[row] = True
    return left_out


@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates", "heavy_tails"])
@pytest.mark.parametrize("weights", [None, WEIGHTS[:300]])
@pytest.mark.parametrize("holder", [np.array, sparse.csr_array])
def test_each_iteration_leaves_out_the_farthest_share(kind, weights, holder):
    rows, steps = awkward(kind, 300, 3), []
    centers = np.unique(rows, axis=0)[[0, 9, -9, -1]]
    options = {"init": centers, "sample_weight": weights, "empty": "keep", "verify": True}
    result = fastlloyd.kmeans(holder(rows), 4, trim=0.29, callback=steps.append, **options)
    weights = np.ones(300) if weights is None else weights
    for step in [*steps, None]:
        labels, distances = fastlloyd.nearest(holder(rows), centers)
        outliers = plain_outliers(distances, weights, Fraction(29, 100))
        if step:
            shares = (labels == np.arange(4)[:, None]) * weights * ~outliers
            filled, centers = shares.any(axis=1), step.centers
            means = shares[filled] @ rows / shares[filled].sum(axis=1)[:, None]
            np.testing.assert_allclose(centers[filled], means, atol=1e-9)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_array_equal(result.outliers, outliers, strict=True)
    assert result.inertia == pytest.approx(weights[~outliers] @ distances[~outliers])


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "hierarchical", "random"])
def test_no_seed_is_an_outlier(noise, init):
    rows = np.vstack((CLEAN, NOISES[noise]))
    for seed in range(3):
        result = fastlloyd.kmeans(rows, 12, trim=0.01, init=init, max_iter=0, random_state=seed)
        assert np.abs(result.centers).max() <= 2 * np.abs(CLEAN).max()
        np.testing.assert_array_equal(result.outliers, np.arange(2000) >= 1980)


def test_refining_finds_the_clean_optimum():
    expected = fastlloyd.kmeans(CLEAN, 12, refine=True, random_state=0)
    result = fastlloyd.kmeans(X, 12, trim=0.01, refine=True, verify=True, random_state=0)
    assert expected.outliers is None
    assert result.inertia == pytest.approx(expected.inertia, rel=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"sample_weight": WEIGHTS}, {"metric": "cosine"}, {"train_size": 0.5}]
)
def test_one_answer(options):
    options = {"trim": 0.02, "random_state": 0, "n_init": 2, **options}
    expected = fastlloyd.kmeans(X, 20, n_threads=1, **options)
    assert expected.outliers.shape == (2000,)
    for algorithm in EVERY_ALGORITHM:
        result = fastlloyd.kmeans(X, 20, algorithm=algorithm, n_threads=3, **options)
        assert_same(result, expected)
        np.testing.assert_array_equal(result.outliers, expected.outliers)


def test_merged_copies_are_told_apart():
    rows = np.random.default_rng(0).integers(12, size=(20_000, 2)).astype(float)
    result = fastlloyd.KMeans(5, trim=0.013, random_state=0, verify=True).fit(rows).result_
    assert result.outliers.sum() == 260


def mostly_zeros(n, d):
    return blobs(n, d, dtype=np.float32) * (np.random.default_rng(0).random((n, 1)) < 0.1)


COPIES = {
    "mostly zeros": mostly_zeros(20_000, 3),
    "a grid, so distinct rows tie": np.random.default_rng(0).integers(1, 9, (20_000, 3)) / 1,
    "a few of each": awkward("duplicates", 20_000, 3),
}


@pytest.mark.slow
@pytest.mark.parametrize("trim", [1e-5, 0.013, 0.3, 0.95])
@pytest.mark.parametrize("kind", COPIES)
@pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")
def test_merged_copies_give_the_answer_of_the_rows_themselves(kind, trim):
    rows = COPIES[kind]
    start = np.vstack((np.unique(rows, axis=0)[[0, 9, 99, -1]], [1e3] * 3))  # the last is empty
    for options in ({"init": start}, {"init": start, "metric": "cosine"}, {"refine": True}):
        given = rows + 1 if "metric" in options else rows
        options |= {"trim": trim, "max_iter": 6, "random_state": 0, "n_threads": 3}
        merged, plain = (
            fastlloyd.kmeans(given, 5, algorithm=name, **options) for name in ("auto", "lloyd")
        )
        assert_same(merged, plain)
        np.testing.assert_equal(merged._by_row(), plain._by_row())
        assert [step.moved for step in merged.history] == [step.moved for step in plain.history]


def test_an_iteration_measures_only_the_distinct_rows():
    rows = COPIES["mostly zeros"]
    result = fastlloyd.kmeans(rows, 5, trim=0.05, random_state=0, max_iter=3, tol=0)
    assert result.history[1].distances.exact < 0.2 * len(rows)


@pytest.mark.parametrize("merged", [False, True])
def test_ranking_spares_the_copies_among_landmarks_and_rows(merged):
    rows = COPIES["mostly zeros"]
    source, landmarks = local_source(rows, None, "euclidean", Team(1)), rows[:100].astype(float)
    if merged:
        source.merge_duplicates()
    (labels, distances), spent = rank_rows(source, landmarks, 4)
    table = oracle.distances(rows, landmarks)
    np.testing.assert_array_equal(labels, np.argsort(table, axis=1, kind="stable")[:, :4])
    np.testing.assert_array_equal(distances, np.sort(table, axis=1)[:, :4])
    assert spent.exact < (1 if merged else 6) * len(rows)


def test_inertia_never_rises():
    result = fastlloyd.kmeans(X, 30, trim=0.1, track_inertia=True, tol=0, random_state=0)
    assert (np.diff([*(step.inertia for step in result.history), result.inertia]) <= 0).all()


def test_an_empty_cluster_takes_no_outlier():
    start = np.vstack((CLEAN[:3], [1e9, 0]))
    result = fastlloyd.kmeans(X, 4, init=start, trim=0.01, max_iter=1, verify=True)
    assert result.history[0].relocated == 1
    assert (result.centers[3] == CLEAN).all(axis=1).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trim": 1}, r"trim must be a share in \[0, 1\)"),
        ({"trim": float("nan")}, "trim must be a share"),
        ({"trim": "0.1"}, "trim must be a number"),
        ({"trim": 0.1, "batch_size": 10}, "batch_size does not work with trim"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastlloyd.kmeans(X, 2, **options)
