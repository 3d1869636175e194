import itertools
import math
import sys
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog
from support import AWKWARD, assert_same, awkward, blobs, peak_bytes, run_python

import fastlloyd
from fastlloyd.backends import local_source, make_team
from fastlloyd.constraints.flow import arcs, paths
from fastlloyd.constraints.transport import approach, priced_screen, prices, sifting
from fastlloyd.data.dense import DenseData
from fastlloyd.fit.checkpoint import Checkpoint
from fastlloyd.fit.kmeans import fit
from fastlloyd.inputs import Inputs
from fastlloyd.kernels.screening.ordering import order_by_label
from fastlloyd.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")

X = blobs(1200, 3, clusters=4) * np.linspace(0.2, 2, 1200)[:, None]
WEIGHTS = np.random.default_rng(0).random(len(X)) + 0.01


def table(X, centers):
    return local_source(X, None, "euclidean", make_team(1)).table(np.array(centers, float))


def assign(X, centers, least, most, **options):
    limits = {"size_min": least, "size_max": most}
    return fastlloyd.kmeans(X, len(centers), init=centers, max_iter=0, **limits, **options).labels


def total(costs, labels):
    return math.fsum(costs[np.arange(len(costs)), labels])


def assert_within(labels, k, least, most):
    sizes = np.bincount(labels, minlength=k)
    assert (least or 0) <= sizes.min() <= sizes.max() <= (most or len(labels))


def random_limits(random, n, k):
    slack = random.integers(2, size=2) * random.integers(n // k + 1, size=2)
    least, most = n // k - int(slack[0]), -(-n // k) + int(slack[1])
    return [(least, most), (least, most), (0, most), (max(least, 1), n)][random.integers(4)]


def by_seats(costs, least, most):
    """The least total, by giving each cluster ``most`` seats, of which ``least`` must be taken."""
    n, k = costs.shape
    optional = np.tile(np.arange(most) >= least, k)
    nobody = np.tile(np.where(optional, 0, np.inf), (k * most - n, 1))
    seats = np.vstack((np.repeat(costs, most, axis=1), nobody))
    return seats[linear_sum_assignment(seats)].sum()


def by_linear_program(costs, least, most):
    n, k = costs.shape
    each_row = sparse.kron(sparse.eye(n), np.ones((1, k)))
    sizes = sparse.kron(np.ones((1, n)), sparse.eye(k))
    bounds = np.concatenate((np.broadcast_to(most, k), -np.broadcast_to(least, k)))
    return linprog(costs.ravel(), sparse.vstack((sizes, -sizes)), bounds, each_row, np.ones(n)).fun


def by_the_contract(costs, least, most):
    """Every labelling in dictionary order, at one quantum after another. None if costs drown."""
    n, k = costs.shape
    every = np.array(list(itertools.product(range(k), repeat=n)))
    sizes = (every[:, :, None] == np.arange(k)).sum(axis=1)
    allowed = every[((sizes >= least) & (sizes <= most)).all(axis=1)]
    roughly = costs[np.arange(n), allowed].sum(axis=1).min()
    exponent = (math.frexp(roughly)[1] - 80) // 8 * 8 if roughly else -1008
    while True:
        whole = [[Fraction(cost) // Fraction(2) ** exponent for cost in row] for row in costs]
        totals = np.array(whole, object)[np.arange(n), allowed].sum(axis=1)
        if totals.min() < 2**58:
            own = costs[np.arange(n), labels := allowed[totals.argmin()]]
            drowned = 2 * np.sum(own[own > 0] < 2.0 ** (exponent + 20)) > np.count_nonzero(own)
            return None if drowned else labels
        exponent += 8


@pytest.mark.parametrize("kind", AWKWARD)
def test_labels_are_the_contracts(kind):
    for seed in range(6):
        random = np.random.default_rng(seed)
        rows = awkward(kind, 7, 2, seed)
        centers = rows[random.integers(7, size=3)]
        weights = 2.0 ** random.integers(-3, 4, 7) if seed % 2 else None
        costs = table(rows, centers) * (1 if weights is None else weights[:, None])
        limits = random_limits(random, 7, 3)
        labels = assign(rows, centers, *limits, sample_weight=weights, algorithm="lloyd")
        assert_within(labels, 3, *limits)
        assert total(costs, labels) == pytest.approx(by_seats(costs, *limits), rel=1e-12, abs=0)
        if (expected := by_the_contract(costs, *limits)) is not None:
            np.testing.assert_array_equal(labels, expected)


@pytest.mark.parametrize("seed", range(40))
def test_ties_go_to_the_first_optimal_labels(seed):
    """Whole costs, so each row's number can be tried in turn by an exact solver."""
    random = np.random.default_rng(seed)
    n, k = 30, int(random.integers(2, 9))
    rows = random.integers(3, size=(n, 1 + seed % 3)).astype(float)
    centers = rows[random.integers(n, size=k)]
    costs, (least, most) = table(rows, centers), random_limits(random, n, k)
    labels, best = assign(rows, centers, least, most), by_seats(costs, least, most)
    assert_within(labels, k, least, most)
    assert total(costs, labels) == best
    for row, label in enumerate(labels):
        if label:
            earlier = costs.copy()
            earlier[row, label:] += 1e6
            assert by_seats(earlier, least, most) > best
        costs[row, np.arange(k) != label] += 1e6


@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates", "bytes", "offset"])
@pytest.mark.parametrize("d", [2, 24])
def test_the_assignment_is_optimal(kind, d):
    random = np.random.default_rng(d)
    rows, k = awkward(kind, 600, d), 6
    centers, weights = rows[random.integers(600, size=k)], random.integers(1, 5, 600)
    costs = table(rows, centers)
    equal = assign(rows, centers, 100, 100)
    assert_within(equal, k, 100, 100)
    assert total(costs, equal) == pytest.approx(by_seats(costs, 100, 100), rel=1e-12)
    costs *= weights[:, None]
    for limits in (90, 105), (0, 110), (80, 600):
        labels = assign(rows, centers, *limits, sample_weight=weights)
        assert_within(labels, k, *limits)
        assert total(costs, labels) == pytest.approx(by_linear_program(costs, *limits), rel=1e-9)


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("d", [2, 20])
def test_the_screen_changes_nothing(kind, d):
    random = np.random.default_rng([d, len(kind)])
    rows, (least, most) = awkward(kind, 700, d), random_limits(random, 700, 7)
    weights = random.random(700) + 0.1 if random.integers(2) else None
    options = {"size_min": least, "size_max": most, "sample_weight": weights, "max_iter": 6}
    result = fastlloyd.kmeans(rows, 7, verify=True, random_state=0, **options)
    assert_within(result.labels, 7, least, most)


@pytest.mark.parametrize(
    "options",
    [{}, {"sample_weight": WEIGHTS}, {"metric": "cosine"}, {"refine": True}, {"train_size": 0.3}],
)
def test_one_answer_however_it_is_found(options, monkeypatch):
    options = {"size_min": 95, "size_max": 102, "random_state": 0, "n_init": 2, **options}
    expected = fastlloyd.kmeans(X, 12, n_threads=1, **options)
    assert_within(expected.labels, 12, 95, 102)
    assert_same(fastlloyd.kmeans(X, 12, algorithm="plain", **options), expected)
    monkeypatch.setattr(approach, "_AUCTION_VALUES", 0)
    monkeypatch.setattr(prices, "_BOX", 1)
    monkeypatch.setattr(prices, "_MOST_EACH", 2)
    monkeypatch.setattr(paths, "_SLICE", 50)
    monkeypatch.setattr(sifting, "_LEAST_ROOM", 1)
    monkeypatch.setattr(arcs, "_ROOM", 1)
    monkeypatch.setattr(paths, "_ARCS_EACH", 1)
    monkeypatch.setattr(DenseData, "budget", 500)  # no stored codes, and cohorts of many panels
    assert_same(fastlloyd.kmeans(X, 12, n_threads=3, **options), expected)


def wanted(reach, wants):
    return sifting.Wanted(reach, 1000, 0.99, 0.0, np.array(wants, np.int8))


@pytest.mark.parametrize("d", [2, 24])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("spread", [10, 1e5])
def test_gaps_hide_no_wanted_pair(d, weighted, spread):
    """Centres head straight for rows or away from them, prices wander, and rows idle by turns."""
    random, rows = np.random.default_rng(d), blobs(1200, d, clusters=4, spread=spread)
    source = local_source(rows, WEIGHTS if weighted else None, "euclidean", make_team(2))
    centers, unit, weights = rows[:20].copy(), source.weights.largest, source.weights.values
    order = order_by_label(source.team, source.original, source.label(centers), centers, True)
    screened = sifting.ScreenedSieve(source, centers, order, weights)
    tabled = sifting.TabledSieve(lambda centers: [source.table(centers)], weights)
    offered, spent = np.zeros(20), 0
    for step in range(60):
        if step % 3:
            c = random.integers(20)
            centers[c] += (rows[random.integers(1200)] - centers[c]) * random.uniform(-0.5, 1)
        else:
            offered = offered + random.normal(size=20) * unit * 5 * d
        wants = wanted(unit, priced_screen.ALL * random.integers(2, size=1200))
        found, expected = (each.sift(centers, offered, wants) for each in (screened, tabled))
        np.testing.assert_array_equal(found.labels, expected.labels)
        assert sorted(zip(*found.pairs, strict=True)) == list(zip(*expected.pairs, strict=True))
        spent += found.spent.screened
    assert spent < 0.9 * 60 * 1200 * 20


def wanted_after(earlier_prices, last_prices, reach):
    """For a row that costs 0 at one centre and 1.21 at the other: which are wanted at last."""
    source = local_source(np.ones((1, 1)), None, "euclidean", make_team(1))
    centers, wants = np.array([[1.0], [2.1]]), [priced_screen.ALL]
    sieve = sifting.ScreenedSieve(source, centers, np.zeros(1, np.int32), source.weights.values)
    for offered in earlier_prices:
        sieve.sift(centers, np.array(offered), wanted(0.0, wants))
    return list(sieve.sift(centers, np.array(last_prices), wanted(reach, wants)).pairs.centers)


def test_a_gap_falls_by_steps_too_small_for_a_float32():
    steps = [[0.0, -step * 2.0**-26] for step in range(3000)]
    assert wanted_after(steps, steps[-1], 1.21 + steps[-1][1] + 1e-9) == [0, 1]


def test_a_gap_gains_nothing_from_rounding_at_great_prices():
    assert wanted_after([[2.0**53, 2.0**53]], [0.0, 0.0], 1.3) == [0, 1]


def test_a_tie_in_whole_quanta_is_seen_from_any_pool(monkeypatch):
    """The last row is nearer to centre 1, but by less than the quantum that the others set."""
    monkeypatch.setattr(prices, "_MOST_EACH", 1)
    rows, centers = np.array([[-(2.0**30)], [2.0**30], [1.25]]), np.array([[0.0], [2.0]])
    costs = table(rows, centers)
    assert list(assign(rows, centers, 0, 2)) == list(by_the_contract(costs, 0, 2)) == [0, 1, 0]


def far_from_even(kind, n, random):
    rows = random.normal(size=(n, 2 if kind == "map" else 20))
    if kind == "map":
        return rows * 10.0 ** random.integers(-2, 1, (n, 1)) + 30 * random.integers(3, size=(n, 1))
    rows[: n // 5 * (1 if kind == "zeros" else 4)] *= 0 if kind == "zeros" else 1e-3
    return random.permutation(rows)


@pytest.mark.parametrize("kind", ["map", "zeros", "blob"])
@pytest.mark.parametrize("limits", [(20, 20), (0, 22), (15, 800)])
def test_limits_that_move_most_rows(kind, limits):
    """They take samples, an auction and hubs."""
    rows = far_from_even(kind, 800, np.random.default_rng(limits))
    options = {"size_min": limits[0], "size_max": limits[1], "random_state": 0, "verify": True}
    result = fastlloyd.kmeans(rows, 40, max_iter=4, **options)
    assert_within(result.labels, 40, *limits)
    least = by_linear_program(table(rows, result.centers), *limits)
    assert result.inertia == pytest.approx(least, rel=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["map", "zeros", "blob"])
def test_memory_is_the_budget_and_256_bytes_a_row(kind):
    rows = far_from_even(kind, n := 100_000, np.random.default_rng(0))
    options = {"size_min": 480, "size_max": 520, "random_state": 0, "max_iter": 1}
    peak = peak_bytes(lambda: fastlloyd.kmeans(rows, 200, **options))
    assert peak < rows.nbytes // 2 + (64 + 256) * n


@pytest.mark.parametrize("huge", [1e12, 1e15, -1e30, 1e100])
@pytest.mark.parametrize("max_iter", [0, 300])
def test_one_huge_cell_drowns_no_other_row(huge, max_iter):
    def labels(value):
        rows = blobs(1000, 3, clusters=4)
        rows[7, 1] = value
        return fastlloyd.kmeans(rows, 5, size_min=50, max_iter=max_iter, random_state=0).labels

    np.testing.assert_array_equal(labels(huge), labels(np.sign(huge) * 1e9))


def test_rounding_does_not_pick_the_rows_for_a_remote_centre():
    """At 1e16, their distances to it differ only by noise."""
    rows, found = blobs(1000, 3, clusters=4), []
    for rows[7] in 1e9, 1e16:
        found.append(fastlloyd.kmeans(rows, 5, size_min=50, max_iter=0, random_state=0).labels)
    np.testing.assert_array_equal(*found)


def test_centres_that_only_seem_remote_stay_where_they_are():
    """Most rows lie within a hair of one point, and so their costs drown."""
    rows = np.r_[np.linspace(-1e-7, 1e-7, 60), np.linspace(0.01, 1, 40)][:, None]
    model = fastlloyd.Model(np.array([[0], [0.2], [0.6]]))
    np.testing.assert_array_equal(model.predict(rows, size_max=10**30), model.predict(rows))


def test_no_row_without_weight_drowns_another():
    rows, weights = np.array([[0], [10], [10], [9], [1], [0], [1e15]]), np.arange(7) < 2
    labels = assign(rows, rows[:2], 1, 7, sample_weight=weights)
    assert list(labels[:6]) == [0, 1, 1, 1, 0, 0]


def test_each_cluster_may_have_its_own_limits():
    least, most = np.array([0, 100, 300, 500]), np.array([50, 100, 500, 1200])
    result = fastlloyd.kmeans(X, 4, size_min=least, size_max=most, random_state=0, verify=True)
    assert (least <= result.sizes).all() and (result.sizes <= most).all()
    assert result.inertia == pytest.approx(by_linear_program(table(X, result.centers), least, most))
    assert_same(fastlloyd.kmeans(X, **result.settings), result)
    assert list(np.bincount(result.predict(X[:10], size_max=[1, 2, 3, 4]))) == [1, 2, 3, 4]


def test_the_largest_group_gets_the_largest_limit():
    sizes = [100, 600, 300]
    rows = np.repeat(np.eye(3) * 50, sizes, axis=0) + blobs(1000, 3, clusters=1)
    for seed in range(4):
        labels = fastlloyd.kmeans(rows, 3, size_max=sizes, random_state=seed).labels
        np.testing.assert_array_equal(labels, np.repeat(range(3), sizes))


def test_rows_without_weight_take_the_places_that_are_left():
    weights = np.where(np.arange(1200) % 4, WEIGHTS, 0)
    result = fastlloyd.kmeans(X, 6, sample_weight=weights, size_max=200, random_state=0)
    costs, weightless = table(X, result.centers), weights == 0
    assert_within(result.labels, 6, 200, 200)
    assert result.inertia == pytest.approx(by_seats(costs * weights[:, None], 0, 200))
    left = np.bincount(result.labels[weightless], minlength=6)
    least = by_linear_program(costs[weightless], left, left)
    assert total(costs[weightless], result.labels[weightless]) == pytest.approx(least)


@pytest.mark.parametrize("kind", ["fill_values", "sentinel"])
def test_rows_without_weight_among_remote_centres(kind):
    for seed in range(4):
        random = np.random.default_rng(seed)
        most = np.ceil(400 * random.dirichlet(np.ones(11))).astype(int)
        options = {"sample_weight": random.integers(3, size=400), "max_iter": 3, "verify": True}
        options |= {"size_max": most, "random_state": seed}
        result = fastlloyd.kmeans(awkward(kind, 400, 1, seed), 11, **options)
        assert (result.sizes <= most).all()


def test_outliers_count_in_no_limit():
    rows = np.vstack((X, np.random.default_rng(0).normal(size=(12, 3)) * 1e4))
    result = fastlloyd.kmeans(rows, 6, size_max=200, trim=0.01, random_state=0, verify=True)
    np.testing.assert_array_equal(np.flatnonzero(result.outliers), np.arange(1200, 1212))
    assert_within(result.labels[:1200], 6, 200, 200)
    assert result.inertia == pytest.approx(by_seats(table(X, result.centers), 200, 200))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_inertia_never_rises(weights):
    options = {"sample_weight": weights, "track_inertia": True, "tol": 0, "random_state": 1}
    result = fastlloyd.kmeans(X, 12, size_min=100, size_max=100, **options)
    inertias = [step.inertia for step in result.history]
    assert result.converged and len(inertias) > 5
    assert (np.diff([*inertias, result.inertia]) <= 0).all()


@pytest.mark.parametrize("rows", [X, sparse.csr_array(np.maximum(X, 0))])
def test_limits_that_never_bind_change_nothing(rows):
    expected = fastlloyd.kmeans(rows, 5, random_state=0)
    assert_same(fastlloyd.kmeans(rows, 5, size_min=1, size_max=1199, random_state=0), expected)


def test_sparse_rows_are_labelled_optimally():
    rows = sparse.random_array((200, 40), density=0.2, format="csr", random_state=0)
    result = fastlloyd.kmeans(rows, 5, size_min=38, size_max=41, random_state=0, verify=True)
    assert_within(result.labels, 5, 38, 41)
    assert result.inertia == pytest.approx(by_seats(table(rows, result.centers), 38, 41))


def test_copies_of_a_row_are_dealt_out_in_order():
    result = fastlloyd.kmeans(np.ones((20_000, 2)), 20, size_max=1000, random_state=0)
    np.testing.assert_array_equal(result.labels, np.arange(20_000) // 1000)


def test_an_empty_cluster_takes_a_row():
    start = np.vstack((X[:3], [1e6, 0, 0]))
    result = fastlloyd.kmeans(X, 4, init=start, size_max=450, verify=True)
    assert result.history[0].relocated == 1
    assert_within(result.labels, 4, 1, 450)


def test_predict_keeps_limits_only_when_asked(tmp_path):
    model = fastlloyd.KMeans(6, size_max=200, standardize=True, random_state=0).fit(X)
    np.testing.assert_array_equal(model.predict(X, size_max=200), model.labels_)
    batch = model.scaling_.apply(X[:60])
    costs = table(batch, model.cluster_centers_)
    np.testing.assert_array_equal(model.predict(X[:60]), costs.argmin(axis=1))
    labels = model.predict(X[:60], size_min=9, size_max=11)
    assert total(costs, labels) == pytest.approx(by_seats(costs, 9, 11))
    assert_within(model.predict(X[:3], size_max=1), 6, 0, 1)
    model.result_.save(tmp_path / "model.npz")
    assert_same(fastlloyd.kmeans(X, **fastlloyd.load(tmp_path).settings), model.result_)


@pytest.mark.parametrize("options", [{"size_min": 100, "size_max": 100}, {"trim": 0.05}])
def test_a_checkpoint_needs_no_prices(tmp_path, options):
    options = {"n_clusters": 12, "random_state": 0, "refine": True, **options}
    first, second = (Checkpoint(tmp_path / "checkpoint.npz", dict, every=0) for _ in range(2))
    fit(Inputs(X), Options(callback=lambda step: step.iteration == 3, **options), first)
    second.load()
    assert len(second.runs[0][1]) == 3
    assert_same(fit(Inputs(X), Options(**options), second), fastlloyd.kmeans(X, **options))


@pytest.mark.parametrize("kind", ["blobs", "duplicates", "ties", "heavy_tails"])
@pytest.mark.parametrize("most", [20, 30])
def test_a_hierarchy_keeps_size_max(kind, most):
    rows, options = awkward(kind, 2000, 3), {"size_max": most, "random_state": 0}
    tree = fastlloyd.hierarchy(rows, 100, n_threads=1, **options)
    assert_within(tree.labels, 100, 0, most)
    for c in np.unique(tree.labels):
        np.testing.assert_allclose(tree.centers[c], rows[tree.labels == c].mean(axis=0), atol=1e-6)
    again = fastlloyd.hierarchy(rows, 100, n_threads=3, **options)
    np.testing.assert_array_equal(again.labels, tree.labels)
    np.testing.assert_array_equal(again.centers, tree.centers)


def test_a_crowded_region_gets_more_centres():
    """Otherwise its rows would have to go to the far-off group's."""
    rows = np.vstack((blobs(1500, 2, clusters=1) * 1e-3, blobs(500, 2, clusters=1) + 100))
    assert np.bincount(fastlloyd.hierarchy(rows, 100, random_state=0).labels).max() > 100
    tree = fastlloyd.hierarchy(rows, 100, size_max=40, random_state=0)
    assert not set(tree.labels[:1500]) & set(tree.labels[1500:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size_max": 99}, "12 clusters x 99 take 1,188 rows, and X has 1,200.*at least 100"),
        ({"size_min": 101}, "12 clusters x 101 need 1,212 rows, and X has 1,200.*at most 100"),
        ({"size_min": 9, "size_max": 8}, "size_min=9 is more than size_max=8"),
        ({"size_max": 0}, "size_max must be at least 1"),
        ({"size_max": 150.5}, "size_max must be an integer"),
        ({"size_max": 89, "trim": 0.1}, "take 1,068 rows, and trim leaves 1,080"),
        ({"size_max": [600, 600]}, "size_max has 2 values, but there are 12 clusters"),
        ({"size_max": [99] * 12}, "its 12 clusters take 1,188 rows, and X has 1,200"),
        ({"size_min": [0] * 11 + [151], "size_max": 150}, "size_max=150 for cluster 11"),
        ({"size_max": 150, "batch_size": 10}, "batch_size does not work with size_max"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastlloyd.kmeans(X, 12, **options)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="guard pages")
@pytest.mark.parametrize("side", ["start", "end"])
def test_the_kernels_stay_inside_their_arrays(side):
    code = """
    import sys, warnings, numpy as np, fastlloyd, guard_pages, support
    warnings.simplefilter("ignore")
    guard_pages.guard(sys.argv[1])
    options = {"random_state": 0, "n_threads": 2}
    for kind, n, d, k in ("blobs", 5, 1, 5), ("ties", 1001, 3, 7), ("bytes", 700, 33, 131):
        X, most = support.awkward(kind, n, d), -(-n // k)
        fastlloyd.kmeans(X, k, size_min=n // k, size_max=most, max_iter=2, **options)
        fastlloyd.hierarchy(X, k, size_max=most, **options)
        options["sample_weight"] = np.arange(n) + 0.1
        fastlloyd.kmeans(X, k, size_max=most, max_iter=2, **options)
        fastlloyd.kmeans(X, k, trim=0.1, max_iter=2, **options)
        fastlloyd.kmeans(X, k, weight_max=n * n / k + n, max_iter=2, **options)
        del options["sample_weight"]
    print("inside")
    """
    assert run_python(code, side) == "inside"


def test_other_workflows_refuse_by_name():
    with pytest.raises(ValueError, match="size_max=99 cannot hold"):
        fastlloyd.hierarchy(X, 12, size_max=99)
    with pytest.raises(ValueError, match="choose_k does not work with"):
        fastlloyd.choose_k(X, [2, 3], size_max=900)
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        for call, name, value in (
            (fastlloyd.kmeans, "size_min", 1),
            (fastlloyd.kmeans, "trim", 0.1),
            (fastlloyd.hierarchy, "size_max", 900),
        ):
            with pytest.raises(ValueError, match=f"{name} .* a Dask collection"):
                call(da.from_array(X), 2, **{name: value})
