import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits, load_wine
from support import AWKWARD, EVERY_ALGORITHM, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.fit import refine


def test_finds_the_grid_that_restarts_miss():
    grid = np.array([(x, y) for x in range(8) for y in range(8)]) * 6.0
    X = np.repeat(grid, 60, axis=0) + np.random.default_rng(0).normal(size=(3840, 2))
    optimum = fastlloyd.kmeans(X, 64, init=grid).inertia
    assert fastlloyd.kmeans(X, 64, init="random", random_state=0).inertia > 1.05 * optimum
    for seed in range(3):
        assert (
            fastlloyd.kmeans(X, 64, init="random", n_init=1, refine=True, random_state=seed).inertia
            < 1.0005 * optimum
        )


def test_small_problems_are_no_worse_than_ten_restarts():
    unlucky = []
    for X in (load_digits().data[:500], np.log(load_wine().data), awkward("heavy_tails", 400, 5)):
        for k, seed in [(k, seed) for k in (3, 6, 9, 14) for seed in (0, 1)]:
            refined = fastlloyd.kmeans(X, k, refine=True, random_state=seed).inertia
            same, other = (
                fastlloyd.kmeans(X, k, n_init=10, random_state=s).inertia for s in (seed, seed + 2)
            )
            assert refined <= same
            unlucky.append(refined > other)
    assert np.mean(unlucky) <= 0.1


@pytest.mark.parametrize("k", [6, 12, 40])
def test_a_centre_that_keeps_its_rows_through_a_jump_returns_to_their_mean(k):
    X, options = blobs(600, 2, clusters=30, seed=7), {"random_state": 7, "tol": 0.01}
    assert_same(
        fastlloyd.kmeans(X, k, refine=True, verify=True, **options),
        fastlloyd.kmeans(X, k, refine=True, **options),
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_one_converged_answer_for_every_algorithm(metric):
    X, weights = blobs(1500, 16, clusters=40, dtype=np.float32), np.linspace(0, 1, 1500)
    options = {"random_state": 0, "metric": metric, "sample_weight": weights, "tol": 0}
    expected = fastlloyd.kmeans(X, 30, refine=True, verify=True, **options)
    assert expected.converged and expected.inertia < fastlloyd.kmeans(X, 30, **options).inertia
    again = fastlloyd.kmeans(X, 30, init=expected.centers, **options)
    np.testing.assert_array_equal(again.labels, expected.labels)
    for threads, algorithm in enumerate(EVERY_ALGORITHM, 1):
        assert_same(
            fastlloyd.kmeans(X, 30, refine=True, algorithm=algorithm, n_threads=threads, **options),
            expected,
        )


@pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("kind", "k"),
    [("ties", 8), ("ties", 12), ("sentinel", 2), ("heavy_tails", 39), ("tiny", 40), ("blobs", 1)],
)
def test_never_worse_on_awkward_data(kind, k, form):
    X = form(awkward(kind, 40, 2))
    assert (
        fastlloyd.kmeans(X, k, refine=True, random_state=0).inertia
        <= fastlloyd.kmeans(X, k, random_state=0).inertia
    )


@pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")
@pytest.mark.parametrize("weights", [None, np.arange(900) % 3 * 0.7])
@pytest.mark.parametrize(
    ("kind", "dtype", "k"), [("blobs", "f4", 25), ("far_groups", "f8", 3), ("ties", "u1", 5)]
)
def test_one_column_gets_its_global_optimum(kind, dtype, k, weights):
    X, options = awkward(kind, 900, 1, dtype=dtype), {"sample_weight": weights, "refine": True}
    optimum = fastlloyd.kmeans_1d(X[:, 0], k, sample_weight=weights)
    for rows, max_iter in ((X, 300), (X, 0), (csr_array(X), 300)):
        found = fastlloyd.kmeans(rows, k, max_iter=max_iter, random_state=0, **options)
        np.testing.assert_array_equal(found.centers[:, 0], optimum.centers, strict=True)
        np.testing.assert_array_equal(found.labels, optimum.labels)
        assert found.converged and (rows is not X or found.inertia == optimum.inertia)


def test_swaps_give_each_of_many_wide_blobs_its_centre():
    random = np.random.default_rng(0)
    middles = random.normal(size=(100, 24)) * 3
    X = np.repeat(middles, 40, axis=0) + random.normal(size=(4000, 24))
    optimum = fastlloyd.kmeans(X, 100, init=middles).inertia
    options = {"init": "random", "n_init": 1}
    for seed in range(3):
        assert fastlloyd.kmeans(X, 100, random_state=seed, **options).inertia > 1.2 * optimum
        refined = fastlloyd.kmeans(X, 100, random_state=seed, refine=True, **options)
        assert refined.inertia <= optimum


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_swaps_end_below_breathing_with_one_answer(metric, monkeypatch):
    X, weights = blobs(3000, 32, clusters=5, dtype=np.float32), np.linspace(0, 1, 3000)
    options = {"random_state": 0, "metric": metric, "sample_weight": weights, "refine": True}
    swapped = fastlloyd.kmeans(X, 64, verify=True, n_threads=1, **options)
    assert swapped.converged
    assert_same(fastlloyd.kmeans(X, 64, algorithm="hamerly", n_threads=3, **options), swapped)
    monkeypatch.setattr(refine, "SWAP_CLUSTERS", 65)
    assert swapped.inertia < fastlloyd.kmeans(X, 64, **options).inertia


@pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")
@pytest.mark.parametrize("n", [64, 300])
@pytest.mark.parametrize("kind", AWKWARD)
def test_swaps_are_never_worse_on_awkward_data(kind, n):
    X = awkward(kind, n, 16)
    plain = fastlloyd.kmeans(X, 64, random_state=0)
    assert fastlloyd.kmeans(X, 64, refine=True, random_state=0).inertia <= plain.inertia
