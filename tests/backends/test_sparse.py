import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from support import assert_same, peak_bytes

import fastlloyd


def documents(n=600, d=300, dtype=np.float64, whole=False):
    random = np.random.default_rng(0)
    columns = (random.zipf(1.3, (n, 6)) + random.integers(10, size=(n, 1)) * 25) % d
    values = random.integers(1, 4, columns.size) if whole else random.random(columns.size)
    return sp.coo_array(
        (values.astype(dtype), (np.repeat(np.arange(n), 6), columns.ravel())), (n, d)
    ).tocsr()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_same_as_dense_away_from_ties(dtype, metric):
    X, weights = documents(dtype=dtype), np.linspace(0, 1, 600)
    X = sp.hstack([X, np.random.default_rng(1).random((600, 1)).astype(dtype)], format="csr")
    options = {"random_state": 0, "metric": metric, "sample_weight": weights, "tol": 1e-3}
    ours, dense = fastlloyd.kmeans(X, 12, **options), fastlloyd.kmeans(X.toarray(), 12, **options)
    assert (ours.labels.tolist(), ours.n_iter) == (dense.labels.tolist(), dense.n_iter)
    np.testing.assert_allclose(
        ours.centers, dense.centers, rtol=0 if metric == "euclidean" else 1e-6
    )
    assert ours.inertia == pytest.approx(dense.inertia)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("init", ["k-means++", "random", "k-means||"])
def test_one_answer_with_and_without_pruning(init, whole):
    X = documents(3000, whole=whole)
    options = {"init": init, "n_init": 1, "random_state": 0, "tol": 0}
    expected = fastlloyd.kmeans(X, 80, algorithm="lloyd", n_threads=1, **options)
    result = fastlloyd.kmeans(X, 80, verify=True, n_threads=3, **options)
    assert_same(result, expected)
    assert result.stats.distances.total < 0.8 * expected.stats.distances.total
    np.testing.assert_array_equal(result.predict(X), result.labels)


def test_formats_and_untidy_indices():
    X = documents(whole=True)
    untidy = sp.csr_matrix(
        (
            np.repeat(X.data / 2, 2)[::-1],
            np.repeat(X.indices, 2)[::-1],
            2 * (X.nnz - X.indptr[::-1]),
        ),
        X.shape,
    )
    before, expected = untidy.indices.copy(), fastlloyd.kmeans(X[::-1], 7, random_state=0)
    for form in (untidy, X[::-1].tocsc(), X[::-1].tocoo(), X[::-1].astype(np.int64)):
        assert_same(fastlloyd.kmeans(form, 7, random_state=0), expected)
    np.testing.assert_array_equal(untidy.indices, before)


def test_empty_documents_have_no_say_under_cosine():
    X = documents()
    padded = sp.vstack([X, sp.csr_array((5, 300))], format="csr")
    expected, result = (
        fastlloyd.kmeans(rows, 8, metric="cosine", random_state=0) for rows in (X, padded)
    )
    np.testing.assert_array_equal(result.centers, expected.centers)
    assert result.inertia == expected.inertia
    assert result.labels[-5:].tolist() == result.predict(padded)[-5:].tolist() == [0] * 5


def test_nearest_several():
    X = documents(whole=True)
    table = oracle.distances(X.toarray(), X[:20].toarray())
    labels, distances = fastlloyd.nearest(X, X[:20], 3)
    np.testing.assert_array_equal(labels, table.argsort(axis=1, kind="stable")[:, :3])
    np.testing.assert_array_equal(distances, np.sort(table, axis=1)[:, :3])


def test_far_from_the_origin():
    X = 1.7e9 + np.array([[0.0], [1], [10], [11]])
    result = fastlloyd.kmeans(sp.csr_array(X), 2, init=X[[0, -1]])
    assert (result.labels.tolist(), result.inertia) == ([0, 0, 1, 1], 1)


@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "plain"])
@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
@pytest.mark.parametrize("offset", [1.7e9, -1.7e18])
def test_a_column_of_timestamps_gives_the_dense_bits(offset, init, algorithm):
    stamps = offset + np.random.default_rng(1).integers(4, size=(300, 1))
    X = sp.hstack([documents(300, 40), stamps, documents(300, 7)], format="csr")
    options = {"init": init, "random_state": 0, "tol": 0.03}
    expected = fastlloyd.kmeans(X.toarray(), 11, **options)
    assert_same(fastlloyd.kmeans(X, 11, algorithm=algorithm, **options), expected)
    np.testing.assert_array_equal(expected.predict(X), expected.labels)
    for m in (1, 3):
        np.testing.assert_array_equal(
            *(fastlloyd.nearest(rows, expected.centers, m) for rows in (X, X.toarray()))
        )
    model = fastlloyd.KMeans(11, **options).fit(X)
    np.testing.assert_array_equal(model.transform(X), model.transform(X.toarray()))


@pytest.mark.parametrize("offset", 10.0 ** np.arange(0, 10))
def test_distances_are_within_their_bound_at_any_offset(offset):
    X = documents(200, 8).toarray()
    X[:, 3] += offset
    centers = (X[:10] + X[10:20]) / 2
    labels, distances = fastlloyd.nearest(sp.csr_array(X), centers, 10)
    expected = np.take_along_axis(oracle.distances(X, centers), labels, axis=1)
    np.testing.assert_allclose(distances, expected, rtol=(8 + 2) * 2.0**-26)


@pytest.mark.parametrize(
    ("asked", "ran"),
    [("plain", "plain"), ("lloyd", "lloyd"), ("auto", "inverted"), ("elkan", "inverted")],
)
def test_stats_name_the_method_that_ran(asked, ran):
    stats = fastlloyd.kmeans(documents(), 40, algorithm=asked, random_state=0, tol=0).stats
    assert stats.algorithm == ran
    assert (stats.distances.exact < stats.lloyd_distances) == (ran == "inverted")


def test_never_densified():
    X = documents(20_000, 20_000)
    peak = peak_bytes(lambda: fastlloyd.kmeans(X, 3, random_state=0))
    assert peak < 50e6


def test_bad_values_name_their_row():
    X = documents()
    X.data[X.indptr[9]] = np.nan
    with pytest.raises(ValueError, match="NaN in row 9"):
        fastlloyd.kmeans(X, 3)
    with pytest.raises(MemoryError, match="dense centres"):
        fastlloyd.kmeans(sp.csr_array((5000, 2**30)), 5000)
