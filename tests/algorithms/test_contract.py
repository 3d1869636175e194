"""Every algorithm gives the bits of an independent, exact Lloyd."""

import numpy as np
import oracle
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from support import AWKWARD, EVERY_ALGORITHM, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.algorithms import cohort
from fastlloyd.data import memory
from fastlloyd.kernels.exact import sums

pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")


def assert_all_give(expected, X, **options):
    for algorithm in EVERY_ALGORITHM:
        assert_same(
            fastlloyd.kmeans(X, len(expected.centers), algorithm=algorithm, **options), expected
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [3, 18])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data(kind, d, dtype, screen_kind):
    X = awkward(kind, 150, d, dtype=dtype)
    assert_all_give(oracle.lloyd(X, X[-20:], max_iter=5), X, init=X[-20:], max_iter=5, tol=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("spread", [0, 1, 40])
def test_weights_and_cosine(spread, metric, dtype):
    random, X = np.random.default_rng(1), blobs(120, 9, dtype=dtype)
    weights = 0.3 * np.exp(random.normal(size=120) * spread) * (random.random(120) < 0.9)
    init = np.vstack((X[:8], X[:2]))
    expected = oracle.lloyd(X, init, weights, max_iter=6, cosine=metric == "cosine")
    assert_all_give(expected, X, init=init, sample_weight=weights, metric=metric, max_iter=6, tol=0)


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-3])
def test_stopping(tol):
    X = blobs(400, 2, spread=1)
    assert_all_give(oracle.lloyd(X, X[:6], tol=tol), X, init=X[:6], tol=tol)


@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(n, 2, 7) for n in (15, 16, 17, 31, 32, 33, 255, 257, 1023, 1025, 2047, 2049)]
    + [(100, d, 7) for d in (1, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65)]
    + [(600, 5, k) for k in (1, 2, 8, 9, 15, 16, 17, 33, 127, 128, 129, 257)],
)
def test_block_edges(n, d, k, screen_kind):
    X = blobs(n, d, seed=n + d + k)
    expected = fastlloyd.kmeans(X, k, init=X[:k], max_iter=6, algorithm="plain")
    assert expected.labels.tolist() == oracle.distances(X, expected.centers).argmin(axis=1).tolist()
    assert_all_give(expected, X, init=X[:k], max_iter=6)


@pytest.mark.slow
@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("kind", AWKWARD)
def test_larger_runs_verify_and_never_gain_inertia(kind, d):
    X = awkward(kind, 3000, d, dtype=np.float32)
    expected = fastlloyd.kmeans(
        X, 150, random_state=0, max_iter=12, verify=True, track_inertia=True
    )
    inertias = np.array([step.inertia for step in expected.history])
    assert (inertias[1:] <= inertias[:-1] * (1 + 1e-14)).all()
    assert_all_give(expected, X, random_state=0, max_iter=12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("d", "dtype"), [(3, np.uint8), (2, np.float32), (21, np.float64)])
def test_merged_duplicates(d, dtype, metric):
    X = (blobs(900, d) * 5 + 100).astype(dtype)[np.random.default_rng(0).integers(900, size=20_000)]
    for init in ("k-means++", "k-means||", X[[0] * 40]):
        options = {"init": init, "max_iter": 8, "random_state": 0, "metric": metric}
        expected = fastlloyd.kmeans(X, 40, algorithm="lloyd", **options)
        for algorithm in ("boxes", "cohort"):
            result = fastlloyd.kmeans(X, 40, algorithm=algorithm, verify=True, **options)
            assert_same(result, expected)
            assert [step.moved for step in result.history] == [
                step.moved for step in expected.history
            ]
            assert result.stats.saved > 0.8


@pytest.mark.parametrize("budget", [1, 3000, 40_000])
@pytest.mark.parametrize("d", [3, 20])
def test_with_little_memory(d, budget, monkeypatch):
    X = blobs(2000, d, clusters=50)
    expected = fastlloyd.kmeans(X, 100, random_state=0)
    monkeypatch.setattr(memory, "LEAST_BUDGET", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 2 * budget)
    for algorithm in ("lloyd", "yinyang", "cohort", "boxes"):
        assert_same(fastlloyd.kmeans(X, 100, random_state=0, algorithm=algorithm), expected)


@pytest.mark.parametrize("private_bytes", [0, sums.PRIVATE_BYTES])
def test_thread_counts(algorithm, private_bytes, monkeypatch):
    X = blobs(20_000, 20, dtype=np.float32)
    options = {"random_state": 0, "max_iter": 6, "algorithm": algorithm}
    expected = fastlloyd.kmeans(X, 30, n_threads=1, **options)
    monkeypatch.setattr(sums, "PRIVATE_BYTES", private_bytes)
    for threads in (2, 7):
        assert_same(fastlloyd.kmeans(X, 30, n_threads=threads, **options), expected)


def test_layouts_and_types():
    X = np.random.default_rng(0).integers(100, size=(700, 37))
    expected = fastlloyd.kmeans(X.astype(np.float64), 9, random_state=0)
    wide = np.zeros((1400, 80))
    wide[::-2, 3:40] = wide[::2, :74:2] = X
    unaligned = np.frombuffer(b"." + X.astype(np.float64).tobytes(), offset=1).reshape(X.shape)
    forms = [
        X.tolist(),
        pd.DataFrame(X),
        np.asfortranarray(X, float),
        wide[::-2, 3:40],
        wide[::2, :74:2],
        unaligned,
    ]
    for form in forms + [X.astype(kind) for kind in ("i2", "u8", ">f8", object)]:
        assert_same(fastlloyd.kmeans(form, 9, random_state=0), expected)
    single = fastlloyd.kmeans(X.astype("f4"), 9, random_state=0)
    for kind in ("u1", "i1", "f2"):
        assert_same(fastlloyd.kmeans(X.astype(kind), 9, random_state=0), single)


def test_every_half_is_read_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    X = halves[np.isfinite(halves)][None]
    np.testing.assert_array_equal(fastlloyd.kmeans(X, 1).centers, X)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d", "k"), [(150, 4, 5), (4000, 2, 30), (3000, 40, 20)])
def test_same_clustering_as_scikit_learn(n, d, k, weighted, init):
    X, weights = blobs(n, d), np.random.default_rng(0).random(n) if weighted else None
    for seed in range(3):
        theirs = KMeans(k, init=init, n_init=2, random_state=seed).fit(X, sample_weight=weights)
        ours = fastlloyd.kmeans(
            X, k, init=init, n_init=2, random_state=seed, sample_weight=weights, tol=1e-4
        )
        if ours.n_iter != theirs.n_iter_:  # only the second stopping test may make it longer
            assert ours.history[theirs.n_iter_ - 1].shift <= 1e-4 * X.var(axis=0).mean()
            theirs = KMeans(k, init=init, n_init=2, random_state=seed, tol=0).fit(
                X, sample_weight=weights
            )
            ours = fastlloyd.kmeans(
                X, k, init=init, n_init=2, random_state=seed, sample_weight=weights, tol=0
            )
        assert (ours.labels.tolist(), ours.n_iter) == (theirs.labels_.tolist(), theirs.n_iter_)


def test_verify_catches_a_broken_bound(monkeypatch):
    prune = cohort.Cohort._prune

    def forget_the_drift(self, table, first_time):
        table.drift[:] = 0
        prune(self, table, first_time)

    monkeypatch.setattr(cohort.Cohort, "_prune", forget_the_drift)
    with pytest.raises(fastlloyd.VerificationError, match=r"iteration 3, row \d+: label"):
        fastlloyd.kmeans(blobs(2000, 5), 30, algorithm="cohort", verify=True, random_state=0)


def test_verify_catches_a_wrong_sum(monkeypatch):
    follow = sums.Sums.follow

    def lose_a_row(self, rows, *args):
        if len(self._counted):
            self.add(np.array([3]), np.ones((1, 5)), np.array([1.0]))
        return follow(self, rows, *args)

    monkeypatch.setattr(sums.Sums, "follow", lose_a_row)
    with pytest.raises(fastlloyd.VerificationError, match="iteration 2, row 3 of the centres"):
        fastlloyd.kmeans(blobs(2000, 5), 30, verify=True, random_state=0)
