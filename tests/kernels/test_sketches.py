"""Sketches never overstate a distance, and the searches that rest on them are exact."""

import numpy as np
import oracle
import pytest
from support import AWKWARD, assert_same, awkward, blobs

import fastlloyd
from fastlloyd.algorithms.cohort import Cohort
from fastlloyd.backends import local_source
from fastlloyd.data import guessing, sketching
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.screening.panels import make_panels
from fastlloyd.kernels.screening.screen import CodedCenters, make_screen
from fastlloyd.kernels.screening.sketch import make_sketcher, sketch_centers
from fastlloyd.kernels.screening.survey import survey
from fastlloyd.kernels.simd.target import BYTE_DOT, STEP

pytestmark = pytest.mark.skipif(not BYTE_DOT, reason="this CPU has no byte dot product")
TEAM = Team(1)


def assert_never_overstated(points, axes, step=0.0):
    screen = make_screen(np.zeros(points.shape[1]), np.abs(points).max(), True, step)
    found = sketch_centers(TEAM, make_sketcher(screen, axes, points), screen, points)
    words = found.codes.reshape(-1, found.codes.shape[1], STEP).transpose(0, 2, 1)
    levels = words.reshape(found.codes.shape).copy().view(np.int8)[: len(points)]
    errors = found.errors[: len(points)].astype(float)
    lower = np.sqrt(oracle.distances(levels, levels)) * found.sketcher.step
    lower -= errors + errors[:, None]
    assert (lower <= np.sqrt(oracle.distances(points, points)) * screen.gain).all()
    return lower / screen.gain


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_sketch_is_a_lower_bound(kind):
    points = awkward(kind, 96, 20)
    assert_never_overstated(points, sketching.principal_axes(points)[:6])


def test_it_is_tight_where_the_axes_hold_everything():
    """So it fails without the error of rounding to whole steps."""
    points = np.zeros((200, 16))
    points[:, :2] = np.random.default_rng(0).integers(-100, 100, (200, 2))
    lower = assert_never_overstated(points, np.eye(16)[:6], step=1.0)
    assert np.median(np.sqrt(oracle.distances(points, points)) - lower) < 3


def test_the_codes_own_error_counts():
    points = np.zeros((200, 16))
    points[:, 0], points[:, 1] = 127, np.random.default_rng(0).random(200)
    assert_never_overstated(points, np.eye(16)[:6])


def test_axes_need_not_be_orthonormal():
    random = np.random.default_rng(0)
    axes = np.ones((6, 16)) / 4 + random.normal(size=(6, 16)) * 0.01
    assert_never_overstated(random.normal(size=(96, 1)) * np.ones(16), axes)


def test_the_rest_may_be_lost_in_cancellation():
    """Far from the origin and along the axes, |x|² - |Ax|² is nothing but rounding."""
    axes, points = np.zeros((6, 2048)), np.full((64, 2048), 120.0)
    axes[0] = 2048**-0.5
    points[np.arange(64), np.arange(64)] += np.arange(64) % 2
    points[::4, 100] -= 1
    assert_never_overstated(points, axes, step=1.0)


@pytest.fixture
def always_sketch(monkeypatch):
    """Returns a list that grows with each set of sketches made."""
    for name in ("FEWEST_COLUMNS", "FEWEST_CENTERS", "SETUP_PAIRS", "AXES_PAIRS"):
        monkeypatch.setattr(sketching, name, 0)
    monkeypatch.setattr(sketching, "WORTHWHILE", np.inf)
    monkeypatch.setattr(sketching, "SHARES", (0.4,))
    made = []
    monkeypatch.setattr(
        sketching, "sketch_centers", lambda *args: made.append(args) or sketch_centers(*args)
    )
    return made


@pytest.mark.parametrize("screen_kind", ["bytes"], indirect=True)
@pytest.mark.parametrize("kind", AWKWARD)
def test_surveys_give_plain_lloyds_bits(kind, always_sketch, screen_kind):
    X = awkward(kind, 700, 20)
    options = {"init": "hierarchical", "max_iter": 8, "random_state": 0, "n_threads": 2}
    expected = fastlloyd.kmeans(X, 50, algorithm="plain", **options)
    for algorithm in ("lloyd", "cohort"):
        assert_same(fastlloyd.kmeans(X, 50, algorithm=algorithm, **options), expected)
    np.testing.assert_array_equal(fastlloyd.nearest(X, expected.centers)[0], expected.labels)
    assert len(always_sketch) == 3


@pytest.mark.parametrize("budget", [1 << 30, 4000])
@pytest.mark.parametrize("screen_kind", ["bytes"], indirect=True)
def test_anchored_gaps_hold_as_centres_wander_and_rest(always_sketch, screen_kind, budget):
    random = np.random.default_rng(0)
    X = blobs(1024, 16, clusters=60) * 0.8 ** np.arange(16)
    data, centers = local_source(X, None, "euclidean", TEAM), X[:100].copy()
    data.budget = budget
    cohort = Cohort(data, centers)
    for step in range(60):
        cohort.assign(centers)
        table = oracle.distances(X[cohort.order], centers)
        np.testing.assert_array_equal(cohort.labels, table.argmin(axis=1))
        movers = random.choice(100, 100 if step % 10 == 1 else 2)
        centers[movers] += random.normal(size=(len(movers), 16)) * 0.8 ** np.arange(16) * 0.7
    assert (cohort.gaps < 0).any() and (cohort.span > 1) == (budget < 1 << 30)


@pytest.mark.parametrize("screen_kind", ["bytes"], indirect=True)
@pytest.mark.parametrize("spread", [0, 1e-3, 1])
def test_a_survey_leaves_true_bounds(always_sketch, screen_kind, spread):
    """With no spread, a panel's rows are one point, so that its gaps are tight."""
    random = np.random.default_rng(0)
    points = random.normal(size=(300, 16)) * 0.3 ** np.arange(16)
    X = np.repeat(points[:20], 64, axis=0) + random.normal(size=(1280, 16)) * spread
    cohort = Cohort(local_source(X, None, "euclidean", TEAM), centers := points[20:].copy())
    cohort.assign(centers)
    cohort.assign(centers)  # the first only puts the rows in order
    true = np.sqrt(oracle.distances(X[cohort.order], centers)) * cohort.screen.gain
    assert always_sketch and (true.min(axis=1) <= cohort.upper).all()
    gaps = np.abs((cohort.gaps.astype(np.int32) << 16).view(np.float32))[:, : len(centers)]
    least = (true - cohort.upper[:, None]).reshape(len(gaps), -1, len(centers)).min(axis=1)
    assert gaps.any() and (gaps <= np.maximum(least, 0)).all()
    centers += random.normal(size=centers.shape) * 10.0 ** random.integers(-70, 0, (280, 1))
    cohort.assign(centers)
    moves = np.sqrt(oracle.distances(centers, points[20:]).diagonal()) * cohort.screen.gain
    assert (moves <= cohort.anchors.away[: len(centers)]).all()


def test_centres_far_from_the_screens_origin_are_not_sketched(always_sketch):
    centers = np.random.default_rng(0).normal(size=(64, 16))
    screen = make_screen(np.eye(16)[0] * 2.0**200, 2.0**25, True)
    panels = make_panels(TEAM, view_rows(centers), screen, np.arange(64, dtype=np.int32))
    table = CodedCenters(TEAM, screen, 64).update(centers)
    assert sketching.choose_sketches(TEAM, panels, table, np.zeros(64, np.int32)) is None


@pytest.mark.parametrize(("decay", "surveys"), [(1.0, 0), (0.93, 1)])
def test_a_trial_decides(monkeypatch, decay, surveys):
    X = np.random.default_rng(0).normal(size=(40_000, 64)) * decay ** np.arange(64)
    made = []
    monkeypatch.setattr(guessing, "survey", lambda *args: made.append(survey(*args)))
    labels = fastlloyd.nearest(X, X[:2048])[0]
    assert len(made) == surveys
    np.testing.assert_array_equal(labels, fastlloyd.nearest(X, X[:2048], 2)[0][:, 0])
