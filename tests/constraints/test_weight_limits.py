import math

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from support import AWKWARD, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.constraints.flow.ties import Pieces
from fastlloyd.constraints.transport import approach, prices
from fastlloyd.constraints.whole_rows import round_pieces

pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")

X = blobs(1500, 3, clusters=4) * np.linspace(0.2, 2, 1500)[:, None]
WEIGHTS = {
    "whole": lambda random, n: random.integers(1, 100, n),
    "real": lambda random, n: random.random(n),
    "skewed": lambda random, n: random.lognormal(0, 1, n),
    "cents": lambda random, n: random.integers(0, 500, n) / 100,
}
REVENUE = WEIGHTS["whole"](np.random.default_rng(0), len(X))


def around_the_mean(weights, k, low, high):
    mean = weights.sum() / k
    return {"weight_min": low and low * mean, "weight_max": high and high * mean}


def assert_within(labels, weights, k, weight_min=None, weight_max=None):
    loads = np.array([math.fsum(weights[labels == c]) for c in range(k)])
    assert weight_min is None or (loads >= np.multiply(weight_min, 1 - 1e-13)).all()
    assert weight_max is None or (loads <= np.multiply(weight_max, 1 + 1e-13)).all()


def bound(rows, centers, weights, weight_min, weight_max):
    """The least inertia if rows could be split."""
    n, k = len(rows), len(centers)
    costs = cdist(rows, centers, "sqeuclidean") * weights[:, None]
    loads = sparse.kron(weights[None], sparse.eye(k))
    limits = np.repeat([weight_max or weights.sum(), -(weight_min or 0)], k)
    each_row = sparse.kron(sparse.eye(n), np.ones((1, k)))
    return linprog(costs.ravel(), sparse.vstack((loads, -loads)), limits, each_row, np.ones(n)).fun


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("shares", [(None, 1.02), (0.95, None), (0.99, 1.01)])
def test_light_rows_cost_within_a_hundredth_of_the_bound(kind, shares):
    weights = WEIGHTS[kind](np.random.default_rng(1), len(X))
    limits = around_the_mean(weights, 6, *shares)
    result = fastlloyd.kmeans(X, 6, sample_weight=weights, random_state=0, **limits)
    assert_within(result.labels, weights, 6, **limits)
    assert 1 - 1e-9 <= result.inertia / bound(X, result.centers, weights, **limits) <= 1.01


@pytest.mark.parametrize("kind", AWKWARD)
def test_the_limits_hold_on_awkward_rows(kind):
    for seed, draw in enumerate(WEIGHTS.values()):
        rows, weights = (
            awkward(kind, 400, 2 + 6 * seed, seed),
            draw(np.random.default_rng(seed), 400),
        )
        options = {"sample_weight": weights, "random_state": 0, "max_iter": 3, "verify": True}
        limits = around_the_mean(weights, 5, 0.9, 1.1)
        assert_within(fastlloyd.kmeans(rows, 5, **options, **limits).labels, weights, 5, **limits)


@pytest.mark.parametrize("seed", range(10))
def test_heavy_rows_are_fitted_in(seed):
    """Like the populations of towns: a few are a good part of a cluster."""
    weights = np.minimum(np.ceil(np.random.default_rng(seed).pareto(1, len(X))), 500)
    limits = around_the_mean(weights, 8, 0.98, 1.02)
    result = fastlloyd.kmeans(X, 8, sample_weight=weights, random_state=0, max_iter=5, **limits)
    assert_within(result.labels, weights, 8, **limits)


@pytest.mark.parametrize("seed", range(30))
def test_rounding_leaves_no_cluster_off_by_a_row(seed):
    random, pieces, k = np.random.default_rng(seed), [], 1
    for row in range(30):  # each joins a cluster so far to some new ones
        centers = [random.integers(k), *range(k, k := k + int(random.integers(1, 4)))]
        cuts = np.sort(random.choice(np.arange(1, 100), len(centers) - 1, replace=False))
        shares = np.diff(cuts, prepend=0, append=100)
        pieces += [(row, c, share) for c, share in zip(centers, shares, strict=True)]
    rows, centers, shares = np.array(pieces).T
    centers, labels = random.permutation(k)[centers], np.zeros(30, np.int32)
    round_pieces(Pieces(rows, centers, shares), np.full(30, 100), labels)
    assert np.abs(100 * np.bincount(labels, minlength=k) - np.bincount(centers, shares)).max() < 100


@pytest.mark.parametrize("weight", [1, 3, 0.1])
def test_equal_weights_give_the_labels_of_size_limits(weight):
    options = {"init": X[:6], "max_iter": 0, "sample_weight": np.full(len(X), weight)}
    by_weight = fastlloyd.kmeans(X, 6, weight_min=250 * weight, weight_max=250 * weight, **options)
    np.testing.assert_array_equal(
        by_weight.labels, fastlloyd.kmeans(X, 6, size_max=250, **options).labels
    )


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine"}, {"refine": True}, {"train_size": 0.5}, {"trim": 0.01}]
)
def test_one_answer_however_it_is_found(options, monkeypatch):
    limits = around_the_mean(REVENUE, 9, 0.97, 1.01)
    options = {"sample_weight": REVENUE, "random_state": 0, **limits, **options}
    expected = fastlloyd.kmeans(X, 9, n_threads=1, **options)
    counted = REVENUE if expected.outliers is None else REVENUE * ~expected.outliers
    assert expected.converged
    assert_within(expected.labels, counted, 9, **limits)
    np.testing.assert_array_equal(expected.cluster_weights, np.bincount(expected.labels, counted))
    assert_same(fastlloyd.kmeans(X, 9, algorithm="plain", **options), expected)
    monkeypatch.setattr(approach, "_AUCTION_VALUES", 0)
    monkeypatch.setattr(prices, "_MOST_EACH", 2)
    assert_same(fastlloyd.kmeans(X, 9, n_threads=3, **options), expected)


def test_many_decimal_weights_add_up():
    rows, weights = blobs(40_000, 1), np.full(40_000, 0.1)
    result = fastlloyd.kmeans(rows, 2, sample_weight=weights, weight_max=2000, random_state=0)
    assert list(result.sizes) == [20_000, 20_000]


def test_limits_finer_than_the_units_are_refused():
    model, rows = fastlloyd.Model(np.array([[0.0], [100.0]])), np.arange(11.0)[:, None]
    limits = {"weight_min": [0, 5], "weight_max": [2e20, 200]}
    with pytest.raises(ValueError, match="cluster 1 got 1.*too fine"):
        model.predict(rows, sample_weight=[1e20] + [1] * 10, **limits)


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_can_keep_its_limits(seed):
    weights = np.where(np.arange(len(X)) % 100, 1, 50)
    options = {"sample_weight": weights, "train_size": 100, "random_state": seed}
    assert_within(fastlloyd.kmeans(X, 10, weight_max=230, **options).labels, weights, 10, None, 230)


def test_a_batch_may_be_empty():
    labelled = fastlloyd.Model(X[:3]).assign(X[:0], sample_weight=[], weight_max=5)
    assert list(labelled.cluster_weights) == [0, 0, 0]


def test_sparse_rows():
    rows = sparse.random_array((300, 40), density=0.2, format="csr", random_state=0)
    limits = around_the_mean(weights := REVENUE[:300], 4, 0.97, 1.03)
    result = fastlloyd.kmeans(rows, 4, sample_weight=weights, random_state=0, verify=True, **limits)
    assert_within(result.labels, weights, 4, **limits)


def test_depots_of_different_capacity(tmp_path):
    capacities = np.array([0.1, 0.2, 0.3, 0.42]) * REVENUE.sum()
    model = fastlloyd.KMeans(4, weight_max=capacities, random_state=0).fit(X, sample_weight=REVENUE)
    assert_within(model.labels_, REVENUE, 4, weight_max=capacities)
    batch = {"sample_weight": REVENUE, "weight_max": capacities}
    np.testing.assert_array_equal(model.predict(X, **batch), model.labels_)
    model.result_.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(fastlloyd.load(tmp_path).assign(X, **batch).labels, model.labels_)
    again = fastlloyd.kmeans(X, sample_weight=REVENUE, **fastlloyd.load(tmp_path).settings)
    assert_same(again, model.result_)


def test_a_row_without_weight_takes_its_nearest_centre():
    weights = REVENUE * (np.arange(len(X)) % 5 > 0)
    limits = around_the_mean(weights, 6, 0, 1.01)
    result = fastlloyd.kmeans(X, 6, sample_weight=weights, random_state=0, **limits)
    np.testing.assert_array_equal(result.labels[::5], result.predict(X[::5]))


@pytest.mark.parametrize(
    ("weights", "limits", "message"),
    [
        ([1, 2, 3, 4], {"weight_max": 4.5}, "2 clusters x 4.5 take 9 in weight, and X has 10"),
        ([1, 2, 3, 4], {"weight_min": [5, 6]}, "its 2 clusters need 11 in weight, and X has 10"),
        ([1, 1, 1, 7], {"weight_max": 6}, "row 3 alone weighs 7"),
        ([2, 2, 2, 4], {"weight_max": 5}, "every weight is a multiple of 2"),
        ([3, 3, 3, 1], {"weight_max": 5}, "no labels were found .* gave it [67]"),
        ([1, 2, 3, 4], {"weight_min": 6, "weight_max": 5}, "weight_min=6 is more than"),
        ([1, 2, 3, 4], {"weight_max": 0}, "weight_max must be above 0"),
        ([1, 2, 3, 4], {"weight_max": 6, "size_max": 3}, "weight_max does not work with size_max"),
    ],
)
def test_what_cannot_hold_is_refused_with_the_arithmetic(weights, limits, message):
    with pytest.raises(ValueError, match=message):
        fastlloyd.kmeans(X[:4], 2, sample_weight=weights, random_state=0, **limits)
