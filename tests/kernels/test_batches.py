"""The kernels under a batch, each against its plain twin."""

from fractions import Fraction

import numpy as np
import pytest
from numba import njit
from support import AWKWARD, awkward

from fastlloyd.backends.batch import Batch
from fastlloyd.backends.dense import DenseSource
from fastlloyd.batched.mersenne_twister import make_generators, next_ticket
from fastlloyd.data.problems import stacked
from fastlloyd.data.weights import Weights
from fastlloyd.kernels.exact.accumulator import accumulators, add_by_label, exact_total
from fastlloyd.kernels.exact.across import block_distances
from fastlloyd.kernels.exact.measure import all_distances
from fastlloyd.kernels.exact.rows import ABSENT, view_rows
from fastlloyd.kernels.exact.totals import are_lower, nearest_floats
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.screening import batch_search as runs
from fastlloyd.kernels.simd.memory import at, store
from fastlloyd.kernels.simd.target import LANES
from fastlloyd.seeding.small import seed_small

TEAM = Team(1)


def test_the_twister_is_numpys():
    tickets = njit(lambda state, count: [next_ticket(at(state, 0)) for _ in range(count)])
    seeds = np.array([0, 1, 2**31, 2**32 - 1])
    for seed, state in zip(seeds, make_generators(seeds), strict=True):
        assert tickets(state, 1000) == np.random.RandomState(seed).random_sample(1000).tolist()


def test_a_block_has_the_contracts_distances():
    measure = njit(lambda b, x, out: store(out, 0, block_distances(at(b, 0), at(x, 0), len(x))))
    for d in (*range(1, 19), 33, 50):
        X, found = np.random.default_rng(d).normal(size=(LANES + 1, d)), np.empty(LANES)
        measure(X[1:].T.copy(), X[0], found)
        np.testing.assert_array_equal(found, all_distances(TEAM, view_rows(X[1:]), X[:1])[:, 0])


def sums_of(table):
    digits, rows = accumulators(len(table)), np.arange(len(table), dtype=np.int32)
    add_by_label(TEAM, ABSENT, table.ravel(), np.repeat(rows, table.shape[1]), digits)
    return digits


@pytest.mark.parametrize(
    ("divisor", "exponent"), [(1, 0), (3, 0), (2**23 - 1, 0), (1, 270), (1, -9)]
)
def test_totals_round_as_fractions_do(divisor, exponent):
    random = np.random.default_rng(0)
    sizes = random.choice([-1074, -1060, -1022, -800, 0, 900], (600, 1)) + random.integers(30)
    below = random.choice([0, 1, 52, 53, 54, 55, 200], (600, 3))  # ties, and ties just broken
    digits = sums_of(np.ldexp(random.integers(4, size=(600, 3)), sizes - below))
    exact = [exact_total(one[None]) for one in digits]
    expected = [float(total / divisor / Fraction(2) ** exponent) for total in exact]
    assert nearest_floats(digits, divisor, exponent).tolist() == expected
    assert are_lower(digits[1:], digits[:-1]).tolist() == list(np.less(exact[1:], exact[:-1]))


def mislabelled(X, centers):
    """How many rows of some problems the search of runs gets wrong."""
    batch = Batch(TEAM, stacked(X))
    labels = batch.within_problem(batch.label_each(np.vstack(centers)), len(centers[0]))
    tables = (all_distances(TEAM, view_rows(x), c) for x, c in zip(X, centers, strict=True))
    return np.count_nonzero(labels != np.concatenate([table.argmin(axis=1) for table in tables]))


@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 7), (8, 50), (17, 4), (40, 33)])
def test_the_search_of_runs_is_exact(d, k):
    X = np.stack([awkward(kind, 101, d) for kind in AWKWARD])
    centers = (X[:, :k] + X[:, k : 2 * k]) / 2
    assert not mislabelled(X, centers)
    assert not any(mislabelled(X[p, None], centers[p, None]) for p in range(len(X)))


@pytest.mark.parametrize("far", [0, 1e3])
def test_it_needs_its_margin_for_rounding(far, monkeypatch):
    random = np.random.default_rng(0)
    centers = random.normal(size=(1, 2, 8))
    across = random.normal(size=(1, 2000, 8)) * (1 + far)  # rows near the plane between the two
    normal = centers[0, 1] - centers[0, 0]
    X = centers.mean(axis=1) + across - (across @ normal)[..., None] * normal / (normal @ normal)
    X += random.normal(size=X.shape) * 1e-8
    assert not mislabelled(X, centers)
    monkeypatch.setattr(runs, "_SLACK", runs._SLACK._replace(rounding=0.0))
    assert mislabelled(X, centers)


def test_it_needs_its_margin_for_underflow(monkeypatch):
    X = np.random.default_rng(0).normal(size=(2, 2000, 3)) * [[[1e-36]], [[1.0]]]
    assert not mislabelled(X, X[:, :9].copy())
    monkeypatch.setattr(runs, "_SLACK", runs._SLACK._replace(underflow=0.0))
    assert mislabelled(X, X[:, :9].copy())


def test_small_seeding_gives_up_where_rounding_would_pick_another_row():
    X = np.array([0.0] + [1.0] * 18)[:, None]
    weights = Weights(
        np.array([1, 1] + [2.0**-54] * 16 + [1])
    )  # a running sum loses the small ones
    source, seeds = DenseSource(TEAM, X, weights, False), np.zeros(2, np.int64)
    assert not seed_small(source, np.array([[0.5 + 2.0**-53]]), seeds)
    assert seed_small(source, np.array([[0.51]]), seeds) and seeds[1] == 18
