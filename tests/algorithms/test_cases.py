"""Small inputs with known answers, for every algorithm."""

from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array
from support import blobs, run_python

import fastlloyd
from fastlloyd import EmptyClusterWarning

POINTS = np.array([(1, 1), (1.5, 2), (3, 4), (5, 7), (3.5, 5), (4.5, 5), (3.5, 4.5)])
A, B, C, D, E, F, G = range(7)


def column(values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


@pytest.fixture
def fit(algorithm):
    def run(X, init, **options):
        k, init = (init, "k-means++") if isinstance(init, int) else (len(init), init)
        return fastlloyd.kmeans(
            X, k, **{"init": init, "tol": 0, "random_state": 0, **options}, algorithm=algorithm
        )

    return run


def test_worked_example_step_by_step(fit):
    steps = []
    result = fit(POINTS, POINTS[[A, D]], track_inertia=True, callback=steps.append)
    first = fastlloyd.nearest(POINTS, POINTS[[A, D]])
    assert (first[0][C], first[1][C]) == (0, 13)
    assert np.square(POINTS - steps[0].centers[first[0]]).sum() == pytest.approx(12.21, abs=0.005)
    assert [step.inertia for step in result.history] == pytest.approx(
        [33.25, 11.23, 8.525], abs=0.005
    )
    assert result.centers.tolist() == [[1.25, 1.5], [3.9, 5.1]]


@pytest.mark.parametrize(
    ("start", "labels", "inertia"),
    [
        ([A, B, C], [0, 1, 2, 2, 2, 2, 2], 7.90),
        ([A, D, E], [0, 0, 2, 1, 2, 2, 2], 2.50),
        ([A], [0] * 7, 37.07),
    ],
)
def test_worked_example_minima(fit, start, labels, inertia):
    result = fit(POINTS, POINTS[start])
    assert result.labels.tolist() == labels
    assert result.inertia == pytest.approx(inertia, abs=0.005)


def test_plain_plus_plus_draws_in_proportion_to_distance():
    from fastlloyd.backends import local_source, make_team
    from fastlloyd.seeding.plusplus import plus_plus

    source = local_source(POINTS, None, "euclidean", make_team(1))
    tickets = (np.arange(541) + 0.5) / 541
    counts = np.bincount([plus_plus(source, A, np.array([[ticket]]))[0][1] for ticket in tickets])
    assert (counts[A], counts[B], counts[D]) == (0, 4 * 1.25, 4 * 52)


def test_exact_tie_between_centres(fit):
    result = fit(column([-3, -1, 0, 4]), column([-4, 2]))
    assert result.centers.ravel().tolist() == [-4 / 3, 4]
    assert result.inertia == pytest.approx(14 / 3, rel=1e-15)


def test_large_offset_in_float32(fit):
    X = column([0, 1, 4, 5], np.float32) + np.float32(1e5)
    result = fit(X, X[[0, 3]])
    assert result.labels.tolist() == result.predict(X).tolist() == [0, 0, 1, 1]
    assert [result.predict(row[None])[0] for row in X] == [0, 0, 1, 1]
    assert result.predict(np.tile(X, (50, 1))).tolist() == [0, 0, 1, 1] * 50
    assert result.predict(X.astype(np.float64)).tolist() == [0, 0, 1, 1]


def test_offset_that_centring_cannot_remove(fit):
    X = column([-1e5, 1e5, 1e5 + 1, 1e5 + 4, 1e5 + 5], np.float32)
    result = fit(X, X[[0, 1, 4]])
    assert (result.labels.tolist(), result.inertia) == ([0, 1, 1, 2, 2], 1)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e20), ("f4", 1e-25), ("f8", 1e99), ("f8", 1e-99)]
)
def test_extreme_scales(fit, dtype, scale):
    X = (column([1, 2, 8, 9]) * scale).astype(dtype)
    assert fit(X, X[[0, 3]]).labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_scales_out_of_range(fit, scale):
    X = column([1, 2, 8, 9]) * scale
    with pytest.raises(ValueError, match="supported range"):
        fit(X, X[[0, 3]])


def test_light_rows_beside_a_heavy_one(fit):
    result = fit(column([0] + [1] * 1001, np.float32), 1, sample_weight=[2**24] + [1] * 1001)
    assert result.centers[0, 0] == np.float32(1001 / (2**24 + 1001))


def test_small_rows_beside_a_huge_one(fit):
    X = column([0.001, 0.002, 0.008, 0.009, 1e30])
    assert fit(X, X[[0, 3, 4]]).centers.ravel() == pytest.approx([0.0015, 0.0085, 1e30], rel=1e-15)


@pytest.mark.parametrize("weight", [None, 0.3])
def test_a_mean_is_rounded_once(fit, weight):
    with pytest.warns(EmptyClusterWarning):
        result = fit(column([0.1] * 3 + [0.7] * 3), column([0.1, 0.7, 0.7]), sample_weight=weight)
    assert (result.inertia, result.n_iter) == (0, 1)


@pytest.mark.parametrize("n", [1, 100])
def test_computed_distances_tie(n):
    assert not fastlloyd.nearest(column([1e17] * n), column([0, 1]))[0].any()


@pytest.mark.parametrize(("dtype", "value"), [(np.float16, 100), (np.uint8, 250), (np.int8, -120)])
def test_small_types_do_not_overflow(fit, dtype, value):
    assert fit(column([value] * 1000, dtype), 1).centers.tolist() == [[value]]


def test_starting_on_rows_is_not_convergence(fit):
    assert fit(column([0, 1, 10, 11]), column([0, 10])).centers.ravel().tolist() == [0.5, 10.5]


def test_labels_belong_to_the_final_centres(fit):
    result = fit(column([0, 2, 3, 10]), column([0, 3]), max_iter=1)
    assert (result.centers.ravel().tolist(), result.labels.tolist()) == ([0, 5], [0, 0, 1, 1])
    assert (result.inertia, result.converged) == (33, False)


def test_a_sentinel_row_does_not_end_the_fit(fit):
    grid = np.array([(x, y) for x in range(10) for y in range(10)]) * 4.0
    X = np.repeat(grid, 100, axis=0) + np.random.default_rng(0).normal(size=(10_000, 2))
    X = np.vstack((X, [[99999999999] * 2]))
    assert (
        fit(X, 101, tol=1e-4).inertia < 1.02 * fit(X, 101).inertia < fit(X, 101, max_iter=1).inertia
    )


@pytest.mark.parametrize(
    ("X", "init"),
    [(column([0, 1, 50]), [0, 20, 900]), (csr_array(column([10, 20, 30])), [40, 0, 10])],
)
def test_empty_clusters_take_rows(fit, X, init):
    result = fit(X, column(init))
    assert (sorted(result.labels), result.inertia) == ([0, 1, 2], 0)


def test_empty_clusters_can_be_kept(fit):
    with pytest.warns(EmptyClusterWarning):
        result = fit(column([0, 1, 50]), column([0, 20, 900]), empty="keep")
    assert result.centers.ravel().tolist() == [0.5, 50, 900]


@pytest.mark.parametrize("values", [[2, 5, 9] * 4, [7] * 12, [0] * 12])
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_too_few_distinct_rows(algorithm, values, init):
    with pytest.warns(EmptyClusterWarning) as warned:
        result = fastlloyd.kmeans(column(values), 5, init=init, algorithm=algorithm, random_state=0)
    assert (len(warned), result.inertia) == (1, 0)
    assert result.n_iter <= 3 and np.isfinite(result.centers).all()


def test_weights(fit):
    result = fit(column([0, 4]), 1, sample_weight=[3, 1])
    assert (result.centers.tolist(), result.inertia) == ([[1]], 12)


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random", column([900, 901])])
def test_rows_without_weight_are_never_centres(algorithm, init):
    run = partial(fastlloyd.kmeans, column([0, 4, 900]), 2, init=init, sample_weight=[1, 1, 0])
    for seed in range(5):
        assert sorted(run(algorithm=algorithm, random_state=seed).centers.ravel()) == [0, 4]


def test_cosine_ignores_length(fit):
    assert fit([[100, 0], [0, 1]], 1, metric="cosine").centers[0] == pytest.approx([0.5**0.5] * 2)


@pytest.mark.parametrize(("n", "d", "k"), [(40, 2, 40), (1, 1, 1), (3, 500, 2)])
def test_odd_shapes(fit, n, d, k):
    X = blobs(n, d)
    result = fit(X, k)
    assert len(set(result.labels)) == k
    assert result.inertia == pytest.approx(np.square(X - result.centers[result.labels]).sum())


def test_read_only_inputs_are_left_alone(fit):
    arrays = blobs(300, 5), blobs(4, 5), np.linspace(0, 1, 300)
    before = [array.tobytes() for array in arrays]
    for array in arrays:
        array.flags.writeable = False
    for metric in ("euclidean", "cosine"):
        assert fit(arrays[0], arrays[1], sample_weight=arrays[2], metric=metric).converged
    assert [array.tobytes() for array in arrays] == before


def test_more_pairs_than_an_int32_holds():
    X = np.random.default_rng(0).random((70_000, 1))
    result = fastlloyd.kmeans(X, 32_768, init=X[:32_768], max_iter=5)
    assert (
        result.labels[-50:].tolist() == np.abs(X[-50:] - result.centers.T).argmin(axis=1).tolist()
    )


@pytest.mark.slow
def test_more_values_than_an_int32_holds(tmp_path):
    X = np.memmap(tmp_path / "rows", np.uint8, "w+", shape=(2**21 + 100, 1024))  # a sparse file
    X[-3:] = 200
    result = fastlloyd.kmeans(
        np.memmap(X.filename, np.uint8, "r", shape=X.shape), 2, init=X[[0, -1]] + 1, max_iter=1
    )
    assert (result.labels[-4:].tolist(), result.inertia) == ([0, 1, 1, 1], 0)


def test_many_clusters_in_little_memory():
    out = run_python("""
        import fastlloyd, support
        from fastlloyd.data import memory
        memory.available_memory = lambda: 1 << 30
        X = support.blobs(100_000, 2)
        peak = support.peak_bytes(lambda: fastlloyd.kmeans(X, 5000, max_iter=5))
        try:
            fastlloyd.kmeans(X, 5000, algorithm="elkan")
        except MemoryError as error:
            print(peak < 50e6, error)
    """)
    assert out.startswith("True the bounds of algorithm='elkan'") and "would need 2.1" in out
