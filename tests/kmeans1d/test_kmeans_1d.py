from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np
import pytest
from support import AWKWARD, awkward, peak_bytes

import fastlloyd
from fastlloyd.kmeans1d import kmeans_1d as line

pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")


def exact_cost(x, weights):
    pairs = [(Fraction(float(v)), Fraction(float(w))) for v, w in zip(x, weights, strict=True)]
    if not (weight := sum(w for _, w in pairs)):
        return 0
    return sum(w * v * v for v, w in pairs) - sum(w * v for v, w in pairs) ** 2 / weight


def cost_of_labels(x, weights, labels):
    return sum(exact_cost(x[labels == c], weights[labels == c]) for c in np.unique(labels))


def stretches(x, weights):
    """The exact cost of each stretch of the sorted values."""
    x, weights = x[order := np.argsort(x)], weights[order]
    return {(i, j): exact_cost(x[i:j], weights[i:j]) for i, j in combinations(range(len(x) + 1), 2)}


def least_costs(x):
    """The optimum for 1, 2, ... clusters, by the textbook table."""
    x = np.sort(x) - np.median(x)
    sums, squares, sizes = (np.cumsum(np.append(0, x**power)) for power in (1, 2, 0))
    apart = sizes - sizes[:, None]
    table = squares - squares[:, None] - (sums - sums[:, None]) ** 2 / np.maximum(apart, 1)
    table[apart <= 0] = np.inf
    best = table[0]
    while True:
        yield best[-1]
        best = (best[:, None] + table).min(axis=0)


WEIGHTS = {
    "even": lambda random, n: np.ones(n),
    "some zero": lambda random, n: np.append(random.integers(3, size=n - 1), 1) * 0.3,
    "wide": lambda random, n: 10.0 ** random.uniform(-20, 20, n),
}


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("kind", AWKWARD)
def test_no_way_to_cut_is_better(kind, weighting):
    n = 11
    x, weights = awkward(kind, n, 1)[:, 0], WEIGHTS[weighting](np.random.default_rng(0), n)
    costs = stretches(x, weights)
    for k in range(1, n + 1):
        ways = (pairwise((0, *cuts, n)) for cuts in combinations(range(1, n), k - 1))
        least = min(sum(map(costs.get, way)) for way in ways)
        labels = fastlloyd.kmeans_1d(x, k, sample_weight=weights).labels
        assert cost_of_labels(x, weights, labels) <= least * (1 + Fraction(1, 10**13))


LONGER = {
    "normal": lambda random: random.normal(size=500),
    "skewed": lambda random: random.lognormal(size=500),
    "even steps, so many optima tie": lambda random: np.arange(120.0),
    "equal clumps": lambda random: np.add.outer(np.arange(30) * 50.0, np.arange(7)).ravel(),
    "rounded": lambda random: random.normal(size=500).round(1),
}


@pytest.mark.parametrize("kind", LONGER)
def test_every_k_reaches_the_textbook_optimum(kind):
    x = LONGER[kind](np.random.default_rng(0))
    for k, least in zip(range(1, 101), least_costs(x), strict=False):
        found = fastlloyd.kmeans_1d(x, k)
        assert found.inertia == pytest.approx(least, rel=1e-9, abs=1e-10)
        assert len(np.unique(found.labels)) == min(k, len(np.unique(x)))


def test_offsets_and_far_groups_change_no_cut():
    x = np.random.default_rng(0).normal(size=3000).round(3) * 1000 // 1 / 1024
    labels = fastlloyd.kmeans_1d(x, 9).labels
    np.testing.assert_array_equal(fastlloyd.kmeans_1d(x + 2.0**33, 9).labels, labels)
    far = fastlloyd.kmeans_1d(np.concatenate(([-1e90], x, x + 2.0**33, [1e30])), 20)
    np.testing.assert_array_equal(far.labels, np.concatenate(([0], labels + 1, labels + 10, [19])))


def test_a_far_value_of_tiny_weight_does_not_mislead_the_search():
    for n in range(100, 140):
        x, weights = np.random.default_rng(n).random(n), np.append(np.ones(n), 1e-25)
        found = fastlloyd.kmeans_1d(np.append(x, 1e30), 5, sample_weight=weights)
        assert found.inertia == fastlloyd.kmeans_1d(x, 4).inertia


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "i8"])
def test_it_is_a_fixed_point_of_kmeans_to_the_bit(dtype):
    random = np.random.default_rng(0)
    x, weights = random.gamma(9, 9, 2000).astype(dtype), random.integers(3, size=2000) * 0.7
    found = fastlloyd.kmeans_1d(x, 12, sample_weight=weights)
    again = fastlloyd.kmeans(x[:, None], 12, init=found.centers[:, None], sample_weight=weights)
    np.testing.assert_array_equal(found.centers, again.centers[:, 0], strict=True)
    np.testing.assert_array_equal(found.labels, again.labels, strict=True)
    np.testing.assert_array_equal(found.labels, np.searchsorted(found.breaks, x))
    assert found.inertia == again.inertia and (np.diff(found.centers) > 0).all()


@pytest.mark.parametrize("offset", [0, 1e5, 4.2e6, -3e7])
def test_float32_far_from_the_origin_is_cut_as_float64_is(offset):
    X = (offset + 2 * np.random.default_rng(0).normal(size=(20, 500))).astype(np.float32)
    found, expected = fastlloyd.kmeans_1d(X, 7), fastlloyd.kmeans_1d(X.astype(float), 7)
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_array_equal(found.breaks, expected.breaks)
    np.testing.assert_array_equal(found.centers, expected.centers.astype(np.float32), strict=True)
    errors = X.astype(float) - np.take_along_axis(found.centers, found.labels, axis=1)
    np.testing.assert_allclose(found.inertia, np.square(errors).sum(axis=1))


def test_a_row_without_any_weight_is_fitted_without_weights():
    X, weights = np.random.default_rng(0).random((2, 3, 50))
    weights[1] = 0
    found = fastlloyd.kmeans_1d(X, 4, sample_weight=weights)
    for p, own in enumerate((weights[0], None, weights[2])):
        for name, value in vars(fastlloyd.kmeans_1d(X[p], 4, sample_weight=own)).items():
            np.testing.assert_array_equal(getattr(found, name)[p], value)
    assert not weights[1].any()


def test_a_break_between_neighbouring_floats():
    x = 1 + np.arange(6) * 2.0**-52
    found = fastlloyd.kmeans_1d(x, 6)
    assert found.labels.tolist() == list(range(6)) and found.inertia == 0


def test_both_zeros_are_one_value():
    for zeros in ([-0.0, 0.0], [0.0, -0.0]):
        assert fastlloyd.kmeans_1d([*zeros, 1], 2).centers.tolist() == [0, 1]


def test_fewer_distinct_values_than_clusters():
    with pytest.warns(fastlloyd.EmptyClusterWarning, match="fewer than 4 clusters have rows in x"):
        found = fastlloyd.kmeans_1d([3, 1, 3, 1, 1], 4)
    assert found.centers.tolist() == [1, 3, 3, 3] and found.breaks.tolist() == [2, 3, 3]
    assert found.labels.tolist() == [1, 0, 1, 0, 0] and found.inertia == 0


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [(), (60,), (len(AWKWARD), 60)])
def test_each_row_of_a_matrix_gets_its_own_answer(shape, threads, monkeypatch):
    monkeypatch.setattr(line, "BATCH_VALUES", 500)
    X = np.hstack([awkward(kind, 60, 1) for kind in AWKWARD]).T
    weights = np.random.default_rng(0).random(shape) * 1e-3
    found = fastlloyd.kmeans_1d(X, 5, sample_weight=weights, n_threads=threads)
    for p, own in enumerate(np.broadcast_to(weights, X.shape)):
        for name, value in vars(fastlloyd.kmeans_1d(X[p], 5, sample_weight=own)).items():
            np.testing.assert_array_equal(getattr(found, name)[p], value)


def test_memory_does_not_grow_with_k():
    x = np.random.default_rng(0).normal(size=50_000)
    few, many = (peak_bytes(lambda k=k: fastlloyd.kmeans_1d(x, k)) for k in (2, 2000))
    assert many < 1.2 * few < 200 * len(x)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, np.nan, 2], {}, "x contains NaN in row 1"),
        ([[1, 2, 3], [4, 5, np.inf]], {}, r"x\[1\] contains infinity in row 2"),
        ([[1, 2, 3], [1e-200, 0, 0]], {}, r"largest value of x\[1\] is 1e-200"),
        ([1], {}, "n_clusters=2 is more than the 1 values of x"),
        ([[1], [2], [3]], {}, "x is a column"),
        ([], {}, "with some values"),
        (1, {}, "a vector or an array"),
        ([[[1, 2], [3, np.nan]]], {}, r"x\[0, 1\] contains NaN"),
        ([1, 2], {"sample_weight": [1, -1]}, "negative in row 1"),
        ([1, 2], {"sample_weight": [1, 1, 1]}, "sample_weight has shape"),
        ([[1, 2], [3, 4]], {"sample_weight": [0, 0]}, r"zero throughout x\[0\]"),
        ([1, 2], {"sample_weight": [0, 0]}, "zero throughout x"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        fastlloyd.kmeans_1d(x, 2, **options)


@pytest.mark.parametrize("weights_shape", [None, (20,), (2, 3, 20)])
def test_any_leading_axes(weights_shape):
    random = np.random.default_rng(0)
    x, new = random.normal(size=(2, 3, 20)), random.normal(size=(2, 3, 7))
    weights = weights_shape and random.random(weights_shape)
    whole = fastlloyd.kmeans_1d(x, 4, sample_weight=weights)
    for place in np.ndindex(2, 3):
        own = weights_shape and np.broadcast_to(weights, x.shape)[place]
        alone = fastlloyd.kmeans_1d(x[place], 4, sample_weight=own)
        for name, value in vars(alone).items():
            np.testing.assert_array_equal(getattr(whole, name)[place], value)
        expected = np.abs(new[place][:, None] - alone.centers).argmin(axis=1)
        np.testing.assert_array_equal(whole.predict(new)[place], expected)
        np.testing.assert_array_equal(alone.predict(new)[place], expected)
    np.testing.assert_array_equal(whole.predict(x), whole.labels, strict=True)


def test_new_values_are_checked():
    optimum = fastlloyd.kmeans_1d([0, 1, 10, 11], 2)
    assert (optimum.predict(5.5), optimum.predict(5.6), optimum.predict([]).shape) == (0, 1, (0,))
    assert fastlloyd.kmeans_1d([0, 1], 1).predict([5]).tolist() == [0]
    with pytest.raises(ValueError, match="NaN in row 1"):
        optimum.predict([0, np.nan])
    with pytest.raises(ValueError, match="must begin with"):
        fastlloyd.kmeans_1d(np.eye(3), 2).predict(np.eye(2))
