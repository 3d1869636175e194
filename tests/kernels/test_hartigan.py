"""The screen for Hartigan's rule, against every cost by the definition."""

import numpy as np
import oracle
import pytest
from plain_hierarchy import hartigan_costs
from support import AWKWARD, awkward

from fastlloyd.backends import local_source
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.screening.cells import rows_of
from fastlloyd.kernels.screening.screen import CLAMP, ORDINARY, make_screen
from fastlloyd.kernels.simd.target import BYTE_DOT
from fastlloyd.protocols import CellChoices, Turn
from fastlloyd.search import screening

HEAT = 6.0


def check_turns(X, centers, labels, totals, weights=None):
    """Returns the exact distances that were left for each row."""
    source, k, exact = local_source(X, weights, "euclidean", Team(2)), len(centers), 0
    scale = 1.0 if weights is None else source.weights.values.max() / weights.max()
    weights = np.ones(len(X)) if weights is None else weights
    rows = zip(oracle.distances(X, centers), weights, labels, strict=True)
    cheapest = [hartigan_costs(*row, totals, HEAT).argmin() for row in rows]
    choices = rows_of(np.tile(np.arange(k, dtype=np.int32)[::-1], (k, 1)))
    for parity in (0, 1):
        turn = Turn(parity, HEAT, totals * scale)
        search = source.search_cells(
            CellChoices(labels.astype(np.int32), choices, True, turn), centers
        )
        exact += search.assign(centers).exact
        expected = np.where(source.fingerprints & 1 == parity, cheapest, labels)
        np.testing.assert_array_equal(search.labels(), expected)
    return exact / len(X)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", AWKWARD)
def test_each_row_takes_its_cheapest_cluster(kind, weighted, screen_kind):
    X, random = awkward(kind, 340, 20), np.random.default_rng(0)
    X, centers = X[40:], X[:40]
    weights = random.random(300) ** 6 * 9 * (random.random(300) > 0.1) if weighted else None
    labels = oracle.distances(X, centers).argmin(axis=1)
    check_turns(X, centers, labels, np.bincount(labels, weights, 40).astype(float), weights)


def tying_centers(random, point, reach):
    """Centres that all cost a row of cluster 0 at ``point`` the same, and their weights."""
    totals, ways = random.integers(8, 60, 24).astype(float), random.normal(size=(24, len(point)))
    ways *= reach / np.linalg.norm(ways, axis=1, keepdims=True)
    factors = hartigan_costs(np.ones(24), 1.0, 0, totals, HEAT)
    return point + ways / np.sqrt(factors)[:, None], totals


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("nudge", [0, 1e-15, 1e-7, 1e-3])
def test_costs_that_all_but_tie(nudge, weighted, screen_kind):
    random = np.random.default_rng(0)
    centers, totals = tying_centers(random, point := random.normal(size=32), 1)
    X = point + random.normal(size=(200, 32)) * nudge
    X[:50] = random.normal(size=(50, 32))  # so that the screen's origin is elsewhere
    check_turns(X, centers, np.zeros(200, int), totals, np.ones(200) if weighted else None)


@pytest.mark.skipif(not BYTE_DOT, reason="this CPU has no byte dot product")
def test_remainders_settle_the_near_calls_of_whole_numbers():
    random = np.random.default_rng(0)
    X = random.integers(256, size=(4000, 64)).astype(float)
    labels = oracle.distances(X, X[:60]).argmin(axis=1)
    centers = np.array([X[labels == c].mean(axis=0) for c in range(60)])
    assert 0 < check_turns(X, centers, labels, np.bincount(labels).astype(float)) < 0.05


@pytest.mark.parametrize("reach", [0.01, 1, 100])
def test_remainders_leave_the_ties_of_whole_numbers_open(reach):
    random = np.random.default_rng(0)
    X = random.integers(256, size=(2000, 64)).astype(float)
    X[:60] = X[0]
    centers, totals = tying_centers(random, X[0], reach)
    centers, totals = np.r_[centers, X[-200:] + 0.3], np.r_[totals, np.full(200, 20.0)]
    check_turns(X, centers, np.zeros(2000, int), totals)


def test_the_cheapest_centres_own_rounding_is_allowed_for():
    """The rows are coded exactly. One column decides, so a centre's error lies along its way."""
    random = np.random.default_rng(0)
    X, centers = np.zeros((4000, 16)), np.zeros((24, 16))
    X[:, 0], X[0, 0], centers[:, 0] = 255, 0, 255
    X[:, 1], centers[:, 1] = random.integers(256, size=4000), random.uniform(0, 255, 24)
    for labels in random.integers(24, size=(3, 4000)):
        check_turns(X, centers + [0, random.random(), *[0] * 14], labels, np.full(24, 30.0))


def test_a_clamped_centre_is_not_made_to_look_near_by_its_discount(monkeypatch):
    """The other centre would be the cheaper, if it lay where its code does."""
    screen = make_screen(np.zeros(2), 2.0**39, integer=False)
    monkeypatch.setattr(screening, "_choose", lambda *_: screen)
    X = np.random.default_rng(0).random((64, 2)) * ORDINARY / 4
    centers = np.array([[CLAMP * 0.9, 0], [0, CLAMP * 1e6]])
    check_turns(X, centers, np.zeros(64, int), np.array([2.0, 1.0]))
