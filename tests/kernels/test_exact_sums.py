"""Sums, means and draws against fractions."""

from fractions import Fraction

import numpy as np
import oracle
import pytest
from support import AWKWARD, awkward

from fastlloyd.arrays import aligned
from fastlloyd.backends import local_source
from fastlloyd.kernels.exact.accumulator import (
    accumulators,
    add_by_label,
    exact_dot,
    rounded_totals,
)
from fastlloyd.kernels.exact.parcels import Parcel, pack, unpack
from fastlloyd.kernels.exact.rows import ABSENT
from fastlloyd.kernels.exact.sums import Sums
from fastlloyd.kernels.exact.weighted_sampling import WeightedSampler
from fastlloyd.kernels.runtime.threads import Team


def assert_means(X, weights, labellings, k):
    source = local_source(X, weights, "euclidean", Team(3))
    sums = Sums(source.team, source.grid, k, source.d)
    means = source.make_means(k)
    centers = np.zeros((k, source.d))
    labels, weights = aligned((len(X),), np.int32), np.ones(len(X)) if weights is None else weights
    for labels[:] in labellings:
        sums.follow(source.rows, labels)
        means.take(sums)
        means.place(centers)
        for c in np.unique(labels):
            own = labels == c
            assert centers[c].tolist() == oracle.mean(X[own], weights[own], source.dtype).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("weighting", ["none", "equal", "spread", "extreme"])
@pytest.mark.parametrize("kind", AWKWARD)
def test_means_are_rounded_once(kind, weighting, dtype):
    random = np.random.default_rng(0)
    weights = {
        "none": None,
        "equal": np.full(63, 0.3),
        "spread": random.random(63),
        "extreme": 10.0 ** random.uniform(-300, 0, 63),
    }[weighting]
    labellings = [random.integers(count, size=63) for count in (30, 1, 30)]  # pairs often tie
    assert_means(awkward(kind, 63, 9, dtype=dtype), weights, labellings, 30)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("nudge", [0, 1e-12, -1e-12, 1e-20, -1e-20, 1e-38, -1e-38])
def test_means_beside_a_midpoint(nudge, dtype):
    odd = 1 + np.finfo(dtype).eps * np.arange(1, 9)
    X = np.array([odd * 2, (odd - np.finfo(dtype).eps) * 2, [nudge] * 8, [0] * 8], dtype)
    for weights in (None, np.full(4, 0.7)):
        assert_means(X, weights, [0], 1)


@pytest.mark.parametrize("column", [0, 1])
def test_a_float32_mean_allows_for_what_joining_its_limbs_loses(column):
    """The limbs cancel, but the second swallows most of the third first. Column 1 is the weight."""
    source = local_source(np.float32([[1e30], [1e-30]]), None, "euclidean", Team(1))
    sums, means = Sums(source.team, source.grid, 1, 1), source.make_means(1)
    sums.limbs[0, 0, 0, 1 - column], sums.touched[:] = 1, True
    sums.limbs[0, 0, :5, column] = 2.0**120, 2.0**40, 1 + 2.0**-20, -(2.0**120), -(2.0**40)
    means.take(sums)
    means.place(center := np.zeros((1, 1)))
    assert center[0, 0] == np.float32((1 + 2.0**-20) ** (-1 if column else 1))


def test_cancellation_and_subnormals():
    X = np.array([[1e30, 1, 5e-324], [1e-3, 5e-324, 0], [-1e30, -1, 1e-323], [0, 2e-323, 0]])
    assert_means(X, None, [0, [0, 0, 1, 1], 0], 2)


def test_means_that_are_subnormal():
    random = np.random.default_rng(0)
    X = random.integers(1000, size=(60, 8)) * 5e-324
    for weights in (np.full(60, 0.3), 1 + random.integers(2, size=60) * 2.0**-52):
        assert_means(X, weights, [np.arange(60) // 2], 30)


def test_limbs_have_room_for_every_row():
    X = np.full((4095, 1), np.nextafter(2, 0)) - np.random.default_rng(0).random((4095, 1)) * 1e-3
    source = local_source(X, None, "euclidean", Team(1))
    limbs = source.column_sums(source.n, source.ranges).limbs
    assert oracle.exact(limbs[0, 0, :, 0]).sum() == oracle.exact(X).sum()


def test_accumulators():
    random = np.random.default_rng(0)
    values = random.normal(size=9000) * 10.0 ** random.uniform(-100, 100, 9000)
    weights = random.random(9000)
    assert exact_dot(Team(2), weights, values) == oracle.exact(weights) @ oracle.exact(values)
    assert exact_dot(Team(1), ABSENT, np.array([1.7e308, 5e-324, -1.7e308])) == Fraction(5e-324)
    digits, labels = accumulators(4), random.integers(3, size=9000, dtype=np.int32)
    add_by_label(Team(2), weights, np.abs(values), labels, digits)
    np.testing.assert_allclose(
        rounded_totals(digits), np.bincount(labels, weights * np.abs(values), 4)
    )


@pytest.mark.parametrize("scale", [1, 1e-290])
@pytest.mark.parametrize("weighted", [False, True])
def test_tickets_on_the_edge_between_two_rows(weighted, scale):
    random = np.random.default_rng(0)
    values = random.random(200) ** 20 * (random.random(200) < 0.8) * scale
    weights = random.random(200) if weighted else ABSENT
    masses = oracle.exact(values) * (oracle.exact(weights) if weighted else 1)
    edges = (np.cumsum(masses) / masses.sum()).astype(float)
    tickets = np.concatenate(([0], edges, np.nextafter(edges, 0), np.nextafter(edges, 1)))
    tickets = tickets[tickets < 1]
    assert WeightedSampler(Team(2), values, weights).draw(tickets).tolist() == [
        oracle.winner(masses, t) for t in tickets
    ]


def test_tickets_among_a_few_rows():
    for values, weights in np.random.default_rng(0).random((300, 2, 3)):
        masses = oracle.exact(values) * oracle.exact(weights)
        tickets = (np.cumsum(masses)[:2] / masses.sum()).astype(float)
        expected = [oracle.winner(masses, ticket) for ticket in tickets]
        assert WeightedSampler(Team(1), values, weights).draw(tickets).tolist() == expected


def test_many_rows_too_light_to_count():
    values = np.concatenate((np.full(50_000, 0.9 * 2.0**-60), [1.0]))
    assert WeightedSampler(Team(1), values, ABSENT).draw(np.array([20_000.5 * 0.9 * 2.0**-60])) == [
        20_000
    ]


def exact_sums(sums):
    return np.vectorize(Fraction, otypes=[object])(sums.limbs).sum(axis=(0, 2)).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", AWKWARD)
def test_parcels_lose_nothing(kind, dtype):
    random = np.random.default_rng(0)
    weights = random.random(63) if dtype == np.float64 else None
    source = local_source(awkward(kind, 63, 9, dtype=dtype), weights, "euclidean", Team(3))
    sent, received, kept = (Sums(source.team, source.grid, 4, 9) for _ in range(3))
    labels = aligned((63,), np.int32)
    for labels[:] in random.integers(4, size=(5, 63)):
        sent.follow(source.rows, labels)
        kept.follow(source.rows, labels)
        unpack(pack(sent), received)
        assert exact_sums(received) == exact_sums(kept) and not sent.limbs.any()


def test_a_change_that_fits_takes_one_term():
    source = local_source(np.array([[1e-30], [1], [3], [1]]), None, "euclidean", Team(1))
    sums, labels = Sums(source.team, source.grid, 3, 1), aligned((4,), np.int32)
    labels[:] = 0, 0, 2, 2
    sums.follow(source.rows, labels)
    clusters = pack(sums).clusters.tolist()
    assert clusters.count(0) > 1 and clusters[-2:] == [0, 2]


def test_limbs_carry_however_many_parcels_arrive():
    source = local_source(np.array([[1.0], [2.0**-90]]), None, "euclidean", Team(1))
    sums, terms = Sums(source.team, source.grid, 1, 1), np.zeros((5000, 8))
    first, second = np.spacing(source.grid.cutters[:2, 0])
    terms[:, 0] = first / 4 + second  # all of it is cut into the second limb
    unpack(Parcel(np.zeros(5000, np.int32), terms), sums)
    assert exact_sums(sums)[0][0] == 5000 * Fraction(terms[0, 0])
