from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import AWKWARD, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.batched import kmeans_batched as batched
from fastlloyd.batched import seeding as seeding
from fastlloyd.quantize import codebooks
from fastlloyd.thresholds import speed

pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")


def assert_as_alone(result, p, rows, lone):
    own = {name: getattr(result, name)[p] for name in ("centers", "inertia", "n_iter")}
    assert_same(SimpleNamespace(labels=result.labels[rows], **own), lone)
    assert result.converged[p] == lone.converged
    assert result.empty_clusters[p] == lone.stats.empty_clusters


def check(X, k, weights=None, **options):
    result = fastlloyd.kmeans_batched(X, k, sample_weight=weights, random_state=0, **options)
    for p, rows in enumerate(X):
        own = {"sample_weight": None if weights is None else weights[p]} | options
        if np.ndim(options.get("init")) == 3:
            own["init"] = options["init"][p]
        lone = fastlloyd.kmeans(rows, k, random_state=result.seeds[p], **own)
        assert_as_alone(result, p, p, lone)
    return result


@pytest.fixture
def lone_fits(monkeypatch):
    """The fits that a batch leaves to Python."""
    made, fit_source = [], batched.fit_source
    monkeypatch.setattr(batched, "fit_source", lambda *args: made.append(1) or fit_source(*args))
    return made


def every_kind(n, d, dtype=np.float64):
    return np.stack([awkward(kind, n, d, seed, dtype) for kind in AWKWARD for seed in (0, 1)])


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"), [(70, 1, 6, "f8"), (33, 2, 12, "f4"), (64, 19, 5, "f8")]
)
def test_problems_of_every_kind_share_a_batch(n, d, k, dtype, init, lone_fits):
    check(every_kind(n, d, dtype), k, init=init, n_init=2)
    assert not lone_fits


@pytest.mark.parametrize(
    "options",
    [
        {"tol": 0},
        {"tol": 0.003},
        {"tol": 0.1},
        {"max_iter": 0},
        {"max_iter": 2},
        {"n_local_trials": 1},
        {"metric": "cosine"},
        {"init": "random"},
        {"init": "random", "n_init": 1, "empty": "keep"},
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_options_mean_what_they_do_alone(options, weighted, lone_fits):
    X = np.stack([awkward(kind, 90, 3, dtype="f4") for kind in ("blobs", "duplicates", "sentinel")])
    X = np.concatenate((X, blobs(450, 3, clusters=3, dtype="f4").reshape(5, 90, 3)))
    weights = np.random.default_rng(0).integers(3, size=(8, 90)) * np.logspace(-70, 70, 8)[:, None]
    weights[3, 4:] = 0  # fewer rows with weight than clusters
    check(X, 7, weights if weighted else None, **options)
    assert not lone_fits


def test_a_restart_wins_by_less_than_a_rounding_of_its_inertia():
    square = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [50, 0], [50, 9]]) * 0.1
    X = square + np.random.default_rng(0).integers(2, size=(60, 6, 2)) * 2.0**-55
    check(X, 3, init="random", n_init=6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_given_centres_and_empty_clusters(metric):
    X = blobs(600, 2, dtype="f4").reshape(6, 100, 2)
    check(X, 5, init=X[:, [0, 0, 1, 1, 1]].astype(float) * 1.1, metric=metric)
    check(X, 3, init=[[1, 0], [1e9, 1], [0, 1]], metric=metric)


@pytest.mark.parametrize("dtype", ["u1", "f2", "i8"])
def test_small_types_and_strides(dtype):
    check(np.abs(blobs(400, 6) * 9).astype(dtype).reshape(4, 100, 6)[::-1, :, ::2], 4)


@pytest.mark.parametrize("init", ["hierarchical", "k-means||", lambda X, k, random_state: X[:k]])
def test_other_starts_are_lone_fits(init, lone_fits):
    check(blobs(300, 3).reshape(3, 100, 3), 4, init=init, n_init=1)
    assert len(lone_fits) == 3


def test_a_draw_too_close_to_call_is_left_to_a_lone_fit(monkeypatch, lone_fits):
    def doubt_the_second(*args):
        seeds = seeding.seed_each(*args)
        seeds.rows[1], seeds.sure[1] = -1, False
        return seeds

    monkeypatch.setattr(batched, "seed_each", doubt_the_second)
    check(blobs(300, 3).reshape(3, 100, 3), 4)
    assert len(lone_fits) == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_groups_of_any_size_in_any_order(threads, monkeypatch, lone_fits):
    monkeypatch.setattr(speed, "LOCKSTEP_WORK", 100 * 4 * 11)
    monkeypatch.setattr(batched, "BATCH_VALUES", 1500)
    random, sizes = np.random.default_rng(0), [4, 33, 700, 64, 5, 101, 90, 17]
    groups = random.permutation(np.repeat(list("abcdefgh"), sizes))
    X, weights = blobs(len(groups), 3), random.random(len(groups))
    result = fastlloyd.kmeans_batched(X, 4, groups=groups, sample_weight=weights, n_threads=threads)
    assert result.groups.tolist() == list("abcdefgh") and len(lone_fits) == 2
    for p, name in enumerate(result.groups):
        rows = groups == name
        lone = fastlloyd.kmeans(
            X[rows], 4, sample_weight=weights[rows], random_state=result.seeds[p]
        )
        assert_as_alone(result, p, rows, lone)


def test_a_problem_longer_than_a_task():
    check(blobs(18_000, 2, dtype="f4").reshape(2, 9000, 2), 5, n_threads=2)


def test_one_warning_for_all_problems():
    X = np.concatenate((blobs(20, 2)[None], np.ones((3, 20, 2))))
    with pytest.warns(fastlloyd.EmptyClusterWarning, match="problem 1 of X, and in 2 more") as seen:
        fastlloyd.kmeans_batched(X, 3)
    assert len(seen) == 1 and seen[0].filename == __file__


ROWS = np.arange(24.0).reshape(12, 2)
HOLED = np.where(ROWS == 15, np.nan, ROWS)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (ROWS, {}, "or come with groups"),
        (np.empty((0, 4, 2)), {}, "no problems"),
        (np.empty((2, 4, 0)), {}, "no columns"),
        (HOLED.reshape(2, 6, 2), {}, "problem 1 of X contains NaN in row 1"),
        (HOLED, {"groups": [0, 1] * 6}, "X contains NaN in row 7"),
        (ROWS.reshape(6, 2, 2), {}, "n_clusters=3 is more than the 2 rows of problem 0"),
        (ROWS, {"groups": ["a"] * 10 + ["b"] * 2}, "the 2 rows of group 'b'"),
        (ROWS, {"groups": [0, 1]}, "groups has shape"),
        (ROWS, {"groups": [0] * 11 + [np.nan]}, "missing value in row 11"),
        (ROWS, {"groups": ["a"] * 11 + [None]}, "missing values"),
        (ROWS, {"groups": [0, 1] * 6, "sample_weight": [0, 1] * 6}, "zero throughout group 0"),
        (ROWS.reshape(2, 6, 2), {"sample_weight": [1, 2]}, r"must be \(6,\) or \(2, 6\)"),
        (ROWS.reshape(2, 6, 2), {"init": ROWS[:4]}, "init has shape"),
        (ROWS.reshape(2, 6, 2) // 2, {"metric": "cosine"}, "row 0 .* is all zeros"),
    ],
)
def test_bad_input_is_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        fastlloyd.kmeans_batched(X, 3, **options)


def test_a_table_of_centres_is_matched_by_name():
    table = pd.DataFrame(blobs(60, 3), columns=list("abc"))
    start = table[list("cba")][:3]
    fit = fastlloyd.kmeans_batched(table, 3, groups=list("xy") * 30, init=start, max_iter=0)
    np.testing.assert_array_equal(fit.centers[1], table[:3])


@pytest.mark.parametrize("train_size", [None, 150])
def test_train_codebooks_gives_each_sub_space_a_lone_fit(train_size, monkeypatch):
    X = blobs(300, 15, dtype=np.float32)
    options = {"train_size": train_size, "random_state": 0, "n_threads": 2}
    books = fastlloyd.train_codebooks(X, 5, 8, **options)
    monkeypatch.setattr(codebooks, "_COPIED_VALUES", 1)
    np.testing.assert_array_equal(fastlloyd.train_codebooks(X, 5, 8, **options), books)
    if train_size is None:
        seeds = np.random.RandomState(0).randint(2**32, size=5, dtype=np.uint32).tolist()
        for columns, book, seed in zip(np.hsplit(X, 5), books, seeds, strict=True):
            options = {"init": "random", "n_init": 1, "max_iter": 25, "tol": 0}
            lone = fastlloyd.kmeans(columns, 8, random_state=seed, **options)
            np.testing.assert_array_equal(book, lone.centers, strict=True)
