import importlib.util

import faiss
import numpy as np
import pytest
from support import blobs, run_python

import fastlloyd

X = blobs(3000, 16, clusters=40, dtype=np.float32, spread=5)


def test_defaults_are_faisss():
    ours, theirs = fastlloyd.faiss.Kmeans(16, 8).cp, faiss.ClusteringParameters()
    assert all(getattr(ours, name) == getattr(theirs, name) for name in ours.__slots__)


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, 3000, dtype=np.float32)])
@pytest.mark.parametrize(
    "options", [{}, {"spherical": True}, {"int_centroids": True}, {"early_stop_threshold": 0.05}]
)
def test_same_meanings_from_the_same_start(options, weights):
    ours, theirs = (
        module.Kmeans(16, 20, niter=4, **options) for module in (fastlloyd.faiss, faiss)
    )
    start = fastlloyd.kmeans_plusplus(X, 20, random_state=0)[0]  # so that no cluster empties
    last = [model.train(X, weights, start) for model in (ours, theirs)]
    assert last[0] == ours.obj[-1] == pytest.approx(last[1], rel=1e-4)
    np.testing.assert_allclose(ours.obj, theirs.obj[: len(ours.obj)], rtol=1e-4)
    assert len(theirs.obj) - len(ours.obj) in (0, 1)  # faiss takes one more to see convergence
    np.testing.assert_allclose(ours.centroids, theirs.centroids, atol=1e-3, strict=True)
    assert ours.iteration_stats[0].keys() == theirs.iteration_stats[0].keys()
    assert ours.iteration_stats[0]["imbalance_factor"] == pytest.approx(
        theirs.iteration_stats[0]["imbalance_factor"]
    )
    for ask in (
        lambda m: m.assign(X[:50]),
        lambda m: m.index.search(X[:5], 25),
        lambda m: m.index.search(X[:0], 2),
    ):
        (scores, names), (their_scores, their_names) = ask(ours), ask(theirs)
        np.testing.assert_array_equal(names, their_names, strict=True)
        np.testing.assert_allclose(scores, their_scores, rtol=1e-3, strict=True)


@pytest.mark.parametrize("options", [{}, {"spherical": True}, {"frozen_centroids": True}])
def test_each_redo_goes_on_from_the_given_centroids(options):
    rows = np.random.default_rng(0).normal(size=(3000, 16)).astype(np.float32)
    ours, theirs = (
        module.Kmeans(16, 20, niter=3, nredo=2, **options) for module in (fastlloyd.faiss, faiss)
    )
    last = [model.train(rows, init_centroids=rows[:20]) for model in (ours, theirs)]
    assert last[0] == pytest.approx(last[1], rel=1e-4)
    np.testing.assert_allclose(ours.centroids, theirs.centroids, atol=1e-3)
    if "frozen_centroids" not in options:  # which converges at once
        assert len(ours.obj) == 6
        np.testing.assert_allclose(ours.obj, theirs.obj, rtol=1e-4)


def test_sampling_restarts_and_frozen_centroids():
    one, five = (fastlloyd.faiss.Kmeans(16, 40, nredo=n) for n in (1, 5))
    assert five.train(X) < one.train(X)
    few = fastlloyd.faiss.Kmeans(16, 1, max_points_per_centroid=100)
    assert few.train(X) == pytest.approx(100 * X.var(axis=0).sum(), rel=0.2)
    frozen = fastlloyd.faiss.Kmeans(16, 10, frozen_centroids=True)
    frozen.train(X, init_centroids=X[:3])
    assert (frozen.centroids[:3] == X[:3]).all() and not np.isin(frozen.centroids[3:], X).any()
    with pytest.warns(UserWarning, match="min_points_per_centroid"):
        one.train(X[:100])


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, 3000, dtype=np.float32)])
@pytest.mark.parametrize("spherical", [False, True])
def test_a_frozen_centroid_that_no_row_is_near_stays_empty(spherical, weights):
    rows = X + np.float32(10)
    start = fastlloyd.kmeans_plusplus(rows, 6, random_state=0)[0]
    start[0] = -1000
    ours, theirs = (
        module.Kmeans(16, 6, niter=5, frozen_centroids=True, spherical=spherical)
        for module in (fastlloyd.faiss, faiss)
    )
    for model in (ours, theirs):
        model.cp.max_points_per_centroid = 1000
    assert ours.train(rows, weights, start) == pytest.approx(
        theirs.train(rows, weights, start), rel=1e-4
    )
    np.testing.assert_allclose(ours.centroids, theirs.centroids, rtol=1e-6)
    # With the others free, it still takes no row from them.
    ours.train(rows, weights, start[:1])
    assert not any(step["nsplit"] for step in ours.iteration_stats)
    assert (np.diff(ours.obj) * (-1 if spherical else 1) < 0).all() or weights is not None
    np.testing.assert_allclose(ours.centroids[0], theirs.centroids[0], rtol=1e-6)


def assert_greatest_products(model, rows, m):
    index = faiss.IndexFlatIP(model.d)
    index.add(model.centroids)
    (scores, names), expected = model.index.search(rows, m), index.search(rows, m)[0]
    reach = 1e-5 * np.abs(expected).max()
    np.testing.assert_allclose(scores, expected, atol=reach)
    products = np.take_along_axis(rows @ model.centroids.T, names, axis=1)
    np.testing.assert_allclose(products, expected, atol=reach)


@pytest.mark.parametrize("scale", [1, 0.01, 1e-7])
@pytest.mark.parametrize("every", [100, 2])
def test_spherical_with_rows_of_zeros(every, scale):
    rows = X * np.float32(scale)
    rows[::every] = 0
    for seed in range(5):
        model = fastlloyd.faiss.Kmeans(16, 40, spherical=True, seed=seed, niter=100)
        objective = model.train(rows)
        np.testing.assert_allclose(np.linalg.norm(model.centroids, axis=1), 1, rtol=1e-6)
        assert objective == pytest.approx((rows @ model.centroids.T).max(axis=1).sum(), rel=1e-5)
        assert_greatest_products(model, rows[:300], 3)


def test_spherical_centroids_always_have_a_direction():
    model = fastlloyd.faiss.Kmeans(2, 1, spherical=True, min_points_per_centroid=1)
    for rows in ([[0, 0], [0, 0]], [[3, 4], [-3, -4]]):
        assert model.train(rows) == pytest.approx(0, abs=1e-12)
        assert np.linalg.norm(model.centroids) == pytest.approx(1)
    model.cp.frozen_centroids = True
    with pytest.raises(RuntimeError, match="frozen centroid 0 is all zeros"):
        model.train(rows, init_centroids=np.zeros((1, 2)))


def test_spherical_search_among_centroids_of_any_length():
    model = fastlloyd.faiss.Kmeans(16, 30, spherical=True)
    model.centroids = X[:30] * np.arange(30, dtype=np.float32)[:, None]
    assert_greatest_products(model, X[:200], 30)


def test_k_is_truncated_and_errors_are_caught_as_faisss_are():
    assert fastlloyd.faiss.Kmeans(16, np.sqrt(3000)).k == faiss.Kmeans(16, np.sqrt(3000)).k == 54
    for rows in (X[:5], np.vstack((X, np.full((1, 16), np.nan)))):
        for module in (faiss, fastlloyd.faiss):
            with pytest.raises(RuntimeError):
                module.Kmeans(16, 8).train(rows)
    with pytest.raises(ValueError, match="k=8 is more than the 5 rows"):
        fastlloyd.faiss.Kmeans(16, 8).train(X[:5])


@pytest.mark.parametrize("k", [3, 8])
def test_the_sample_is_drawn_from_rows_with_weight(k):
    weights = (np.arange(3000) % 600 == 0).astype(np.float32)
    model = fastlloyd.faiss.Kmeans(16, k, max_points_per_centroid=40)
    model.train(X, weights, X[::600][:k])
    expected = fastlloyd.kmeans(X[::600], min(k, 5), init=X[::600][:k])
    np.testing.assert_array_equal(model.centroids[:5], expected.centers)


ON_A_GPU = """
import numpy as np, fastlloyd
from support import blobs
X, weights = blobs(60, 3, dtype=np.float32), np.linspace(1, 2, 60)
for options, given in [({}, None), ({"spherical": True}, weights)]:
    options |= {"niter": 3, "max_points_per_centroid": 15, "min_points_per_centroid": 1}
    cpu, gpu = (fastlloyd.faiss.Kmeans(3, 3, gpu=asked, **options) for asked in (False, True))
    cpu.train(X, given), gpu.train(X, given)
    np.testing.assert_array_equal(gpu.centroids, cpu.centroids)
    np.testing.assert_allclose(gpu.obj, cpu.obj, rtol=1e-12)
    np.testing.assert_array_equal(gpu.index.search(X, 2), cpu.index.search(X, 2))
print(gpu.gpu, gpu.device)
"""


def test_gpu_means_the_cpu_where_there_is_none():
    assert run_python(ON_A_GPU, NUMBA_ENABLE_CUDASIM=None, CUDA_VISIBLE_DEVICES="") == "0 cpu"


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda")
def test_gpu_gives_the_same_centroids():
    assert run_python(ON_A_GPU, NUMBA_ENABLE_CUDASIM=1) == "1 cuda"


@pytest.mark.parametrize(
    "option",
    [{"progressive_dim_steps": 3}, {"init_method": 2}, {"use_super_kmeans": True}, {"nitre": 3}],
)
def test_other_options_are_refused_by_name(option):
    with pytest.raises(NotImplementedError, match=next(iter(option))):
        fastlloyd.faiss.Kmeans(16, 8, **option)


def test_codebooks_drop_into_a_product_quantiser():
    books = fastlloyd.train_codebooks(X, 4, 16, random_state=0)
    np.testing.assert_array_equal(
        books, fastlloyd.train_codebooks(X, 4, 16, random_state=0, n_threads=1), strict=True
    )
    ours, theirs = faiss.ProductQuantizer(16, 4, 4), faiss.ProductQuantizer(16, 4, 4)
    faiss.copy_array_to_vector(books.ravel(), ours.centroids)
    theirs.train(X)
    errors = [np.square(pq.decode(pq.compute_codes(X)) - X).sum() for pq in (ours, theirs)]
    assert books.shape == (4, 16, 4) and errors[0] < 1.1 * errors[1]
    with pytest.raises(ValueError, match="n_subspaces=3 does not divide"):
        fastlloyd.train_codebooks(X, 3)
