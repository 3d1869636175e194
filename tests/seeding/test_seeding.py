import numpy as np
import oracle
import pytest
from support import AWKWARD, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.seeding import potential
from fastlloyd.seeding.uniform import draw_evenly
from fastlloyd.thresholds import speed


@pytest.fixture(params=["one call", "screened", "pivots"])
def method(request, monkeypatch):
    monkeypatch.setattr(speed, "SEEDS_IN_ONE_CALL", 1 << 30 if request.param == "one call" else 0)
    monkeypatch.setattr(potential, "PIVOT_WORK", 0 if request.param == "pivots" else 1 << 60)


@pytest.mark.parametrize("d", [2, 17])
@pytest.mark.parametrize("kind", AWKWARD)
def test_pruning_never_changes_the_picks(kind, d, method, screen_kind):
    X = awkward(kind, 130, d)
    weights = np.random.default_rng(0).integers(3, size=130) * 0.3 if d == 2 else None
    picks = fastlloyd.kmeans_plusplus(X, 14, random_state=1, sample_weight=weights)[1]
    assert picks.tolist() == oracle.plus_plus(X, 14, 1, weights)


@pytest.mark.slow
def test_savings_that_differ_in_the_last_bits(method):
    pairs = np.arange(0.0, 4000, 100)[:, None] + [
        0,
        0.1,
    ]  # either row of a pair saves nearly the same
    X = pairs.reshape(-1, 1) + np.random.default_rng(0).normal(size=(80, 1)) * 1e-15
    weights = np.full(80, 0.1)
    for seed in range(4):
        picks = fastlloyd.kmeans_plusplus(
            X, 70, random_state=seed, sample_weight=weights, n_local_trials=9
        )[1]
        assert picks.tolist() == oracle.plus_plus(X, 70, seed, weights, 9)


@pytest.mark.parametrize("trials", [1, 20])
def test_number_of_trials(trials, method):
    X = blobs(100, 3)
    picks = fastlloyd.kmeans_plusplus(X, 6, random_state=2, n_local_trials=trials)[1]
    assert picks.tolist() == oracle.plus_plus(X, 6, 2, trials=trials)


def test_pivots_save_distances():
    stats = fastlloyd.kmeans(
        blobs(30_000, 2, clusters=100, spread=30), 200, max_iter=1, random_state=0
    ).stats
    assert 0 < stats.seeding_distances.total < 0.25 * 30_000 * 200 * 7


def test_a_ticket_just_below_an_edge():
    assert 1 / 3 * 3 == 1 and draw_evenly(3, np.array([1 / 3]), np.empty(0, np.int64)) == [0]


def test_scalable_seeding_is_as_good():
    X = blobs(6000, 8, clusters=200, spread=1)
    means = [
        np.mean([fastlloyd.kmeans(X, 40, init=init, random_state=s).inertia for s in range(5)])
        for init in ("k-means||", "k-means++")
    ]
    assert means[0] < 1.01 * means[1]


def test_callable_init_and_restarts():
    X, starts = blobs(500, 2, clusters=20, spread=10), []

    def init(rows, k, random_state):
        assert not rows.flags.writeable
        starts.append(rows[random_state.choice(len(rows), k, replace=False)])
        return starts[-1]

    best = fastlloyd.kmeans(X, 20, init=init, random_state=0)
    runs = [fastlloyd.kmeans(X, 20, init=start) for start in starts]
    assert len(runs) == 10
    assert_same(best, min(runs, key=lambda run: run.inertia))


def test_a_renumbered_partition_does_not_win():
    X, starts = np.array([[0.0], [2], [3], [10], [11]]), iter(([[0], [3]], [[10.5], [1.7]]))
    result = fastlloyd.kmeans(X, 2, init=lambda *_, **__: next(starts), n_init=2, max_iter=1)
    assert result.centers.ravel().tolist() == [0, 6.5]


def test_restarts_side_by_side():
    X = blobs(5000, 8, clusters=40)
    assert_same(*(fastlloyd.kmeans(X, 40, n_init=5, random_state=0, n_threads=t) for t in (1, 3)))
