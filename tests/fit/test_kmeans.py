"""The options and the result of ``kmeans`` and ``nearest``."""

import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from support import AWKWARD, assert_same, awkward, blobs, peak_bytes

import fastlloyd
from fastlloyd.kernels.simd.target import LANES, STEP

X = blobs(400, 3)


def spoiled(value, shape=X.shape, row=7):
    array = np.ones(shape)
    array[row:, ...] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": X[:2]}, "n_clusters=3 is more than the 2 rows of X"),
        ({"X": X[:0]}, "X has no rows"),
        ({"X": X[:, :0]}, "X has no columns"),
        ({"X": X[:, 0]}, "X must be 2-dimensional.*reshape"),
        ({"X": [[1, 2], [3]]}, "X is not a rectangular"),
        ({"X": [["1", "2"]] * 5}, "X must hold real numbers, not text"),
        (
            {"X": pd.DataFrame({"a": [1, 2, 3], "b": list("xyz")})},
            "X must hold.*'x' in row 0, column 'b'",
        ),
        ({"X": pd.DataFrame({"a": pd.array([1, None, 3]), "b": 1})}, "X .* in row 1"),
        ({"X": np.ma.masked_equal(spoiled(0), 0)}, "X has a masked .* in row 7"),
        ({"X": X * 1j}, "X must hold real numbers, not complex"),
        ({"X": spoiled(np.nan)}, "X contains NaN in row 7"),
        ({"X": spoiled(-np.inf).astype(np.float16)}, "X contains infinity in row 7"),
        ({"X": np.broadcast_to(0.0, (2**31, 2))}, "X has 2,147,483,648 rows; the limit"),
        ({"X": spoiled(0), "metric": "cosine"}, "row 7 of X is all zeros"),
        ({"n_clusters": 0}, "n_clusters must be at least 1"),
        ({"n_clusters": 2.5}, "n_clusters must be an integer"),
        ({"init": X[:4]}, r"init has shape \(4, 3\), but n_clusters=3 needs \(3, 3\)"),
        ({"init": spoiled(np.nan, (3, 3), 2)}, "init contains NaN in row 2"),
        ({"init": "best"}, "init must be one of"),
        ({"init": lambda X, k, random_state: X[:k, :2]}, "the result of init has shape"),
        ({"X": X.astype(np.float32), "init": X[:3] * 1e50}, "init has values outside the range"),
        ({"sample_weight": spoiled(-1, 400)}, "sample_weight is negative in row 7"),
        ({"sample_weight": spoiled(np.inf, 400)}, "sample_weight contains infinity in row 7"),
        ({"sample_weight": np.zeros(400)}, "sample_weight is zero for every row"),
        ({"sample_weight": [1, 2]}, "sample_weight has shape"),
        ({"sample_weight": [1e100] + [1e-300] * 399}, "too wide"),
        ({"X": X * 1e-90, "sample_weight": spoiled(1e-300, 400)}, "sample_weight spans too wide"),
        ({"X": X * 0, "init": X[:3] * 1e-200}, "X and init .* below the supported range"),
        ({"n_init": 0}, "n_init"),
        ({"max_iter": -1}, "max_iter"),
        ({"max_iter": 0, "batch_size": 5}, "max_iter"),
        ({"tol": -1}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"algorithm": "quick"}, "algorithm must be one of"),
        ({"metric": "l1"}, "metric"),
        ({"empty": "drop"}, "empty"),
        ({"device": "tpu"}, "device"),
        ({"n_threads": 0}, "n_threads"),
        ({"random_state": -1}, "random_state"),
        ({"random_state": "a"}, "random_state"),
        ({"train_size": 2}, "train_size"),
        ({"train_size": 1.5}, "train_size"),
        ({"callback": 3}, "callback"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastlloyd.kmeans(**{"X": X, "n_clusters": 3, **options})


def test_bad_input_to_predict_and_nearest():
    result = fastlloyd.kmeans(X, 3)
    with pytest.raises(ValueError, match="NaN in row 7"):
        result.predict(spoiled(np.nan))
    with pytest.raises(ValueError, match="X has 2 columns, but the centres have 3"):
        result.predict(X[:, :2])
    with pytest.raises(ValueError, match="m=4 is more than the 3"):
        fastlloyd.nearest(X, result.centers, 4)


@pytest.mark.parametrize(
    "random_state", [None, 5, np.random.RandomState(1), np.random.default_rng(1)]
)
def test_settings_repeat_the_fit(random_state):
    result = fastlloyd.kmeans(
        X, 12, init="random", n_init=2, train_size=0.5, random_state=random_state
    )
    for _ in range(2):
        assert_same(fastlloyd.kmeans(X, **result.settings), result)
    assert_same(pickle.loads(pickle.dumps(result)), result)


def test_no_seed_follows_numpys_global_state():
    seeds = []
    for state in (1, 1, 2):
        np.random.seed(state)
        seeds.append(fastlloyd.kmeans(X, 2).settings["random_state"])
    assert seeds[0] == seeds[1] != seeds[2]


def test_train_size_labels_every_row():
    weights = np.linspace(0, 1, len(X))
    result = fastlloyd.kmeans(X, 5, train_size=50, sample_weight=weights, random_state=0)
    table = oracle.distances(X, result.centers)
    assert result.history[0].moved == 50
    assert result.labels.tolist() == table.argmin(axis=1).tolist()
    assert result.inertia == float(oracle.exact(weights) @ oracle.exact(table.min(axis=1)))


def test_a_callback_stops_every_restart():
    steps = []
    result = fastlloyd.kmeans(
        X,
        20,
        n_init=5,
        random_state=0,
        callback=lambda step: steps.append(step) or step.iteration == 2,
    )
    assert [(step.restart, step.iteration) for step in steps] == [(0, 1), (0, 2)]
    assert not result.converged
    np.testing.assert_array_equal(result.centers, steps[-1].centers)
    np.testing.assert_array_equal(result.labels, result.predict(X))


def test_progress_covers_seeding_and_nothing_else_prints(capfd):
    fastlloyd.kmeans(X, 20, refine=True)
    assert capfd.readouterr() == ("", "")
    fastlloyd.kmeans(X, 20, progress=True)
    out, errors = capfd.readouterr()
    assert not out and "seeding" in errors and "iterating" in errors


def test_counts_include_wasted_lanes():
    result = fastlloyd.kmeans(X[:33], 3, init=X[:3], max_iter=1, algorithm="lloyd")
    pairs = -(-33 // LANES) * LANES * -(-3 // STEP) * STEP
    assert result.history[0].distances.screened == pairs
    assert (result.stats.distances.screened, result.stats.lloyd_distances) == (
        2 * pairs,
        2 * 33 * 3,
    )
    assert (result.stats.distances.center, result.stats.seeding_distances.total) == (3, 0)
    assert result.stats.distances.exact >= 33 and result.stats.saved < 0


@pytest.mark.parametrize("name", ["elkan", "hamerly", "yinyang", "cohort", "boxes"])
def test_pruning_saves_distances(name):
    result = fastlloyd.kmeans(blobs(10_000, 3, clusters=50), 200, algorithm=name, random_state=0)
    assert result.stats.saved > 0.5
    assert result.stats.algorithm == name and name in repr(result) and len(repr(result)) < 120


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "dtype"), [((150_000, 128), "f4"), ((300_000, 128), "u1"), ((600_000, 3), "f4")]
)
def test_memory_beyond_the_data(shape, dtype):
    rows = (blobs(*shape, clusters=100) * 8 + 128).clip(0, 255).astype(dtype)
    peak = peak_bytes(lambda: fastlloyd.kmeans(rows, 200, max_iter=4, random_state=0))
    assert peak < rows.nbytes / 2 + 64 * len(rows) + 2e6


@pytest.mark.parametrize("m", [1, 2, 30])
@pytest.mark.parametrize("kind", AWKWARD)
def test_nearest(kind, m, screen_kind):
    rows = awkward(kind, 130, 19)
    table = oracle.distances(rows[30:], rows[:30])
    labels, distances = fastlloyd.nearest(rows[30:], rows[:30], m)
    assert labels.shape == distances.shape == ((100,) if m == 1 else (100, m))
    np.testing.assert_array_equal(
        labels.reshape(100, m), table.argsort(axis=1, kind="stable")[:, :m]
    )
    np.testing.assert_array_equal(distances.reshape(100, m), np.sort(table, axis=1)[:, :m])


def test_nearest_by_cosine_and_far_centres():
    labels, distances = fastlloyd.nearest(X, X[:5] * 1e50, metric="cosine")
    np.testing.assert_allclose(
        distances, oracle.distances(oracle.unit(X), oracle.unit(X[:5])).min(axis=1), atol=1e-15
    )
    assert labels[:5].tolist() == [0, 1, 2, 3, 4]
    assert fastlloyd.nearest(X, np.vstack((X[:5] * 1e90, X[:1])))[0].tolist() == [5] * len(X)


def test_an_array_that_only_poses_as_a_dask_collection():
    class Labelled(np.ndarray):  # as xarray's are, around NumPy data
        chunks = None

        def __dask_graph__(self):
            return None

    rows = blobs(50, 2)
    assert_same(
        *(fastlloyd.kmeans(each, 3, random_state=0) for each in (rows.view(Labelled), rows))
    )
