"""The GPU against the CPU's bits. Run on a GPU, or with NUMBA_ENABLE_CUDASIM=1 on small data."""

from fractions import Fraction

import numpy as np
import oracle
import pytest
from support import AWKWARD, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.arrays import round_up
from fastlloyd.backends.cuda import device, screen
from fastlloyd.backends.cuda.potential import CudaPotential
from fastlloyd.backends.cuda.rows import DeviceRows
from fastlloyd.backends.cuda.runs import DeviceSearch
from fastlloyd.data.weights import Weights, scale_weights
from fastlloyd.fit import refine
from fastlloyd.kernels.runtime.threads import Team

N, K = (30, 4) if device.SIMULATED else (50_000, 300)
pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")


def same_fit(X, **options):
    options = {
        "n_clusters": K,
        "random_state": 0,
        "max_iter": 4 if device.SIMULATED else 30,
        **options,
    }
    result = fastlloyd.kmeans(X, device="cuda", **options)
    assert_same(result, expected := fastlloyd.kmeans(X, **options))
    np.testing.assert_equal(result._by_row(), expected._by_row())
    return result


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data(kind):
    X = awkward(kind, N, 18, dtype=np.float32)
    same_fit(X, init=X[-K:])


@pytest.mark.parametrize(
    "options",
    [
        {"tol": 0.1},
        {"metric": "cosine", "sample_weight": np.linspace(0, 1, N)},
        {"init": "random", "n_init": 2, "train_size": 0.5, "algorithm": "lloyd"},
        {"init": "hierarchical", "metric": "cosine", "sample_weight": np.linspace(0, 1, N)},
        {"init": "k-means||", "n_clusters": 2},
        {"init": np.zeros((K, 3)), "verify": True},
    ],
)
def test_options(options):
    same_fit(blobs(N, 3), **options)


def test_swaps_at_their_true_cost(monkeypatch):
    monkeypatch.setattr(refine, "SWAP_CLUSTERS", K)
    same_fit(blobs(N, 16), refine=True)


def test_a_hierarchy_tells_tied_rows_apart_as_the_cpu_does():
    X = np.eye(4, dtype="f4")[np.random.default_rng(0).integers(4, size=(N, 2))].reshape(N, -1)
    X[::2] *= np.where(X[::2], 1, -1)  # a negative zero is a zero
    on_gpu, on_cpu = (
        fastlloyd.hierarchy(X, 9, passes=0, random_state=0, device=d) for d in ("cuda", "cpu")
    )
    np.testing.assert_array_equal(on_gpu.centers, on_cpu.centers)
    np.testing.assert_array_equal(on_gpu.labels, on_cpu.labels)


@pytest.mark.parametrize("dtype", ["u1", "i1", "f2"])
def test_small_types(dtype):
    same_fit((blobs(N, 3) * 5 + 60).clip(0, 127).astype(dtype))


def test_data_larger_than_the_device_streams(monkeypatch):
    X = blobs(N, 8)
    monkeypatch.setattr(device, "free_bytes", lambda: X.nbytes * 3 // 2)
    same_fit(X, metric="cosine")


@pytest.mark.parametrize(("dtype", "copied"), [("f4", False), ("f2", True)])
def test_rows_that_are_on_the_device_already_leave_their_room_to_codes(dtype, copied, monkeypatch):
    X = device.arrays().asarray(blobs(64, 8).astype(dtype))
    monkeypatch.setattr(device, "free_bytes", lambda: 2 * 4 * X.size)  # room for X as float32
    rows = DeviceRows(X, False)
    first, again = ([rows.coded(block, 1.0).directions for block in rows.blocks()] for _ in "12")
    assert {a is b for a, b in zip(first, again, strict=True)} == {not copied}


def test_nearest_and_the_estimator():
    X = awkward("ties", N, 5)
    for m in (1, 3):
        np.testing.assert_array_equal(
            fastlloyd.nearest(X, X[:K], m, device="cuda"), fastlloyd.nearest(X, X[:K], m)
        )
    model = fastlloyd.KMeans(K, init=X[:K], device="cuda").fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_spill():
    X = blobs(40, 4)
    model = fastlloyd.Model(X[:9])
    np.testing.assert_array_equal(model.spill(X, device="cuda"), model.spill(X), strict=True)


def test_bad_rows_are_named():
    X = blobs(N, 3)
    X[9] = 0
    with pytest.raises(ValueError, match="row 9 of X is all zeros"):
        fastlloyd.kmeans(X, 2, metric="cosine", device="cuda")
    X[7] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7"):
        fastlloyd.kmeans(X, 2, device="cuda")


@pytest.mark.parametrize("d", [2, 100, 4096])
def test_the_products_keep_their_error_bound(d):
    xp, points = device.arrays(), np.abs(blobs(64, d))  # one sign, so that truncation adds up
    codes = screen.encode(xp, xp.asarray(points), xp.zeros(d), 1.0).directions
    cosines = device.to_host(device.products(codes[:24], codes)) / screen.LEVEL**2
    unit = oracle.unit(points)
    assert 0 < np.abs(cosines - unit[:24] @ unit.T).max() < screen.cosine_error(d)


def test_squares_are_bracketed_when_one_point_is_far_longer():
    error, product = np.float32(screen.cosine_error(8)), np.float32(screen.LEVEL**2)
    for x, c in np.random.default_rng(0).random((200, 2)) * [1e6, 1e-3]:
        lower = screen.lower_square.py_func(product, np.float32(x), np.float32(c), error)
        upper = screen.upper_square.py_func(lower, np.float32(x), np.float32(c), error)
        assert float(lower) <= (x - c) ** 2 <= float(upper)


@pytest.mark.parametrize("kind", ["blobs", "far_groups", "sentinel", "heavy_tails"])
def test_bounds_hold_and_prune(kind):
    X = awkward(kind, 41, 3)
    rows, centers = DeviceRows(X, False), X[-5:].copy()
    search = DeviceSearch(Team(1), rows, centers, prune=True)
    for _ in range(3):
        search.assign(centers)
        labels, upper, lower = map(device.to_host, search.bounds)
        table = np.sqrt(oracle.distances(X, centers)) * rows.gain_for(centers)
        assert (labels == table.argmin(axis=1)).all()
        assert (upper >= table.min(axis=1)).all() and (lower <= np.sort(table, axis=1)[:, 1]).all()
        centers[0] += 1e-5
    clear = upper * 1.001 + 2e-5 * rows.gain_for(centers) < lower  # even after that last move
    assert clear.any()
    assert search.assign(centers).screened <= 5 * round_up(41 - clear.sum(), 8) < 5 * 41


def test_both_of_hamerlys_further_tests_keep_rows_off_the_screen():
    """A far centre's jump spoils every lower bound, and the near centre's every upper one."""
    X = np.random.default_rng(0).normal(size=(16, 3)) * 0.1
    centers = np.array([[4.0, 0, 0], [0, 10, 0], [0, 0, 50]])
    search = DeviceSearch(Team(1), DeviceRows(X, False), centers, prune=True)
    search.assign(centers)
    centers[0, 0], centers[2, 2] = -4, -50
    spent = search.assign(centers)
    assert (spent.screened, spent.exact) == (0, 16) and spent.center >= 3 * 3


def assert_exact_savings(X, first, candidates, weights):
    potential = CudaPotential(Team(1), DeviceRows(X, False), weights, first[None])
    contenders = potential.contenders(candidates)
    masses = list(map(Fraction, weights.values if len(weights.values) else np.ones(len(X))))
    before = oracle.distances(X, first[None])
    savings = [
        sum(w * (Fraction(b) - Fraction(a)) for w, b, a in zip(masses, *before.T, row, strict=True))
        for row in np.minimum(before, oracle.distances(X, candidates)).T
    ]
    assert [potential.saving(t) for t in range(len(candidates))] == savings
    assert savings.index(max(savings)) in contenders
    return contenders, potential.distances()


@pytest.mark.parametrize("kind", AWKWARD)
def test_the_screen_hides_no_saving(kind):
    X = awkward(kind, 24, 5)
    assert_exact_savings(X, X[0], X[-3:], Weights())


@pytest.mark.parametrize("unit", [1e-90, 1, 1e90])
@pytest.mark.parametrize("length", [1e-6, 1], ids=["lengths", "cosine"])
def test_a_candidate_that_is_barely_nearer_than_the_seed_is_measured(length, unit):
    """The codes cannot tell the two apart. For short rows, the cosine's margin is of no help."""
    random = np.random.default_rng(0)
    X, first = random.normal(size=(24, 5)) * length, random.normal(size=5)
    X[0], candidates = first, first + random.normal(size=(3, 5)) * 1e-9
    assert_exact_savings(X * unit, first * unit, candidates * unit, Weights())


def test_a_saving_too_small_for_the_screens_floats_is_measured():
    """In screen space the squares are subnormal, and some round up past the seed's distance."""
    X = np.random.default_rng(0).normal(size=(24, 2)) * 2.0**-113
    X[-1] = 1
    assert_exact_savings(X, X[0], X[1:6], Weights())


def test_savings_are_summed_by_weight_over_blocks_and_tables(monkeypatch):
    X, weights = blobs(60, 2, spread=30), np.geomspace(1e-6, 1, 60)
    monkeypatch.setattr(device, "free_bytes", lambda: 6400)  # blocks of 25 rows, tables of 16
    weighted, plain = (
        assert_exact_savings(X, X[0], X[1:11], given)
        for given in (scale_weights(Team(1), weights), Weights())
    )
    assert len(weighted[0]) == len(plain[0]) == 1 and weighted[0] != plain[0]


def test_seeding_measures_little_but_what_gets_nearer():
    X = blobs(40, 8)
    _, spent = assert_exact_savings(X, X[0], X[1:4], Weights())
    nearer = (oracle.distances(X, X[1:4]) < oracle.distances(X, X[:1])).sum()
    assert spent.screened == 3 * 40 and nearer <= spent.exact - 40 <= nearer + 3 < 100


@pytest.mark.parametrize(
    ("asked", "ran"), [("plain", "lloyd"), ("elkan", "hamerly"), ("auto", "hamerly")]
)
def test_stats_name_the_method_that_ran(asked, ran):
    X = blobs(N, 3)
    stats = same_fit(X, init=X[:K], algorithm=asked).stats
    assert stats.algorithm == ran and (stats.distances.center > 0) == (ran == "hamerly")


@pytest.mark.skipif(device.SIMULATED, reason="needs a GPU")
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_arrays_on_the_gpu_stay_there(library):
    module, X = pytest.importorskip(library), blobs(N, 32, dtype=np.float32)
    on_gpu = module.asarray(X) if library == "cupy" else module.from_numpy(X).cuda()
    result = fastlloyd.kmeans(on_gpu, K, random_state=0, device="cuda")
    result.labels = result.labels.get()
    assert_same(result, fastlloyd.kmeans(X, K, random_state=0))
