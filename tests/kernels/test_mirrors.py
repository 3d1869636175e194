"""Far groups of rows keep the byte screen, once mirrors have turned them into wide columns."""

import numpy as np
import oracle
import pytest
from support import AWKWARD, assert_same, awkward, blobs
from test_margins import bounds_of, dense, needs_bytes

import fastlloyd
from fastlloyd.kernels.screening.screen import FAR, covers, mirrored_screen, reflected
from fastlloyd.kernels.simd.target import LANES
from fastlloyd.search import sketching
from fastlloyd.search.screening import mirrors_for, screen_for

pytestmark = needs_bytes


def far_groups(groups, n=8192, d=50, offset=1e4):
    offsets = np.random.default_rng(1).normal(size=(groups, d)) * offset
    return (blobs(n, d, clusters=128) + offsets[np.arange(n) % groups]).astype(np.float32)


@pytest.mark.parametrize("groups", [1, 2, 3, 6])
def test_each_direction_between_groups_gets_a_wide_column(groups):
    screen = screen_for(dense(X := far_groups(groups)), 128)
    assert screen.integer and len(screen.wide) == groups - 1
    assert (reflected(screen, X[:500]) - screen.origin[:50])[:, groups - 1 :].std() < 4


@pytest.mark.parametrize("d", [9, 50, 4096])
@pytest.mark.parametrize("kind", AWKWARD)
def test_mirrors_keep_the_bounds(kind, d):
    points = awkward(kind, LANES + 40, d)
    mirrors = np.random.default_rng(0).normal(size=(min(d // 8, 16), d))
    mirrors *= np.sqrt(2 / np.square(mirrors).sum(axis=1, keepdims=True))
    screen = mirrored_screen(points[0], mirrors, np.abs(points).max())
    lower, upper, _, _ = bounds_of(screen, points[:LANES], points[LANES:])[2]
    true = np.sqrt(oracle.distances(points[:LANES], points[LANES:])) * screen.gain
    assert (lower <= true).all() and (true <= upper).all() and (upper < FAR).all()


def test_a_row_that_mirrors_gather_into_one_column_is_ordinary_where_it_is_covered():
    X = np.outer(np.resize([1.0, -1.0], LANES), np.ones(4096))
    screen = mirrored_screen(np.zeros(4096), mirrors_for(X), 1.0)
    size = max(2.0**power for power in range(60) if covers(screen, 2.0**power)) * 0.99
    assert size > 16 and (bounds_of(screen, X * size, X[:1])[2][1] < FAR).all()


@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"init": "hierarchical"}])
def test_the_answer_is_that_of_plain_lloyd(options, monkeypatch):
    X, options = far_groups(3), {"random_state": 0, "max_iter": 3, **options}
    result = fastlloyd.kmeans(X, 128, verify=True, **options)
    monkeypatch.setattr("fastlloyd.search.screening._MIRRORED_PAIRS", np.inf)
    assert_same(result, fastlloyd.kmeans(X, 128, **options))


def test_sketches_see_through_mirrors(monkeypatch):
    monkeypatch.setattr(sketching, "SETUP_PAIRS", 0)
    X, surveys, survey = far_groups(2, d=128), [], sketching.survey_if_it_pays

    def watched(*args):
        surveys.append(survey(*args))
        return surveys[-1]

    monkeypatch.setattr("fastlloyd.algorithms.cohort.survey_if_it_pays", watched)
    fastlloyd.kmeans(X, 2048, init=X[:2048], max_iter=1, algorithm="cohort", verify=True)
    assert any(surveys)
