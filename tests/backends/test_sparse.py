import tracemalloc

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from support import assert_same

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


def test_never_densified():
    fastlloyd.kmeans(documents(), 3)
    X = documents(20_000, 20_000)
    tracemalloc.start()
    fastlloyd.kmeans(X, 3, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_bad_values_name_their_row():
    X = documents()
    X.data[X.indptr[9]] = np.nan
    with pytest.raises(ValueError, match="NaN in row 9"):
        fastlloyd.kmeans(X, 3)
    with pytest.raises(MemoryError, match="dense centres"):
        fastlloyd.kmeans(sp.csr_array((5000, 2**30)), 5000)
