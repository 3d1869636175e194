"""Sketches never overstate a distance, and the searches that rest on them are exact."""

import numpy as np
import oracle
import pytest
from numba import njit
from support import AWKWARD, assert_same, awkward, blobs, sketch_centers
from threadpoolctl import threadpool_limits

import fastlloyd
from fastlloyd.algorithms.cohort import Cohort
from fastlloyd.backends import local_source
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.runtime import limits
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.screening.coding import CodedCenters
from fastlloyd.kernels.screening.gaps import ANCHORED_QUANTA, MOST_QUANTA
from fastlloyd.kernels.screening.panels import make_arena, make_panels, open_panel, workspace
from fastlloyd.kernels.screening.screen import NO_COLUMNS, make_screen
from fastlloyd.kernels.screening.sieve import Sieve, forget_gaps, sift, sifted_gaps
from fastlloyd.kernels.screening.sketch import make_sketcher, sketch_panel, sketch_rows
from fastlloyd.kernels.screening.survey import labels_only
from fastlloyd.kernels.simd.memory import at, store
from fastlloyd.kernels.simd.target import BYTE_DOT, CENTER_LEVELS, LANES, ROW_BIAS, SHORT_SUMS, STEP
from fastlloyd.kernels.simd.vector import greatest, splat
from fastlloyd.search import guessing, sketching

pytestmark = pytest.mark.skipif(not BYTE_DOT, reason="this CPU has no byte dot product")
TEAM = Team(1)


def unbundled(codes):
    """A row of bytes for each code."""
    words = codes.reshape(-1, codes.shape[1], STEP).transpose(0, 2, 1)
    return words.reshape(codes.shape).copy().view(np.int8)


def levels_of(sketches):
    """A row of bytes for each sketch."""
    return np.vstack(sketches.codes.transpose(0, 2, 1)).copy().view(np.int8)


def assert_never_overstated(points, axes, step=0.0, wide=NO_COLUMNS):
    screen = make_screen(np.zeros(points.shape[1]), np.abs(points).max(), True, step, wide)
    found = sketch_centers(TEAM, make_sketcher(screen, axes, points), screen, points)
    levels = levels_of(found)[: len(points)]
    errors = found.errors[: len(points)].astype(float)
    lower = np.sqrt(oracle.distances(levels, levels)) * found.sketcher.step
    lower -= errors + errors[:, None]
    assert (lower <= np.sqrt(oracle.distances(points, points)) * screen.gain).all()
    return lower / screen.gain


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_sketch_is_a_lower_bound(kind):
    points = awkward(kind, 96, 20)
    for wide in (NO_COLUMNS, np.array([0, 19])):
        axes = sketching.principal_axes(points, wide)
        assert_never_overstated(points, axes[: 6 - len(wide)], wide=wide)


def test_centres_may_differ_in_the_wide_columns_alone():
    random = np.random.default_rng(0)
    X = np.c_[random.random((40_000, 60)) < 0.05, random.normal(size=(40_000, 4)) * 100]
    centers = X[:2048] * (np.arange(64) >= 60)
    expected = fastlloyd.nearest(X[:, 60:], centers[:, 60:])[0]
    np.testing.assert_array_equal(fastlloyd.nearest(X, centers)[0], expected)


def test_a_wide_column_is_an_axis():
    points = np.random.default_rng(0).normal(size=(200, 16))
    points[:, 3] = np.where(np.arange(200) % 2, 1.5, -1.5)
    points[:, 6:] = 0
    lower = assert_never_overstated(points, np.eye(16)[[0, 1, 2, 4, 5]], wide=np.array([3]))
    assert np.median(np.sqrt(oracle.distances(points, points)) - lower) < 0.2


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


def assert_errors_cover_the_loss(sketcher, screen, points):
    """Against the points' true sketches, clipped to the same box."""
    found, points = sketch_centers(TEAM, sketcher, screen, points), points * screen.gain
    leading = points @ unbundled(sketcher.axes)[:-1, : screen.d].T * sketcher.units[:-1]
    rest = np.square(points).sum(axis=1) - np.square(leading).sum(axis=1)
    true = np.c_[leading, np.sqrt(np.maximum(rest, 0))] / sketcher.step - sketcher.middles
    lost = true.clip(-CENTER_LEVELS, CENTER_LEVELS) - levels_of(found)[: len(points)]
    assert (np.linalg.norm(lost, axis=1) * sketcher.step <= found.errors[: len(points)]).all()


@pytest.mark.parametrize("size", [8, 512])
def test_the_error_of_the_rest_allows_for_its_roundings(size):
    """|x|² is just over 2**25, so each component of 1 is lost as it is taken from it.

    With few components, the rest is lost instead in what the stored |x|² lacks.
    """
    axes = np.eye(size - 2, 512 + 4096)
    axes[-1] = np.r_[np.zeros(512), np.full(4096, 4096**-0.5)]
    points = np.c_[np.tri(512)[::4], np.full((128, 4096), 91.0)]
    screen = make_screen(np.zeros(512 + 4096), 91.0, True, 1.0)
    sketcher = make_sketcher(screen, axes, np.vstack((points[0], -points[0])))
    fine = sketcher._replace(step=screen.gain / 2, middles=sketcher.middles * 0)
    assert_errors_cover_the_loss(fine, screen, points)


def test_a_point_at_the_origin_has_a_finite_error():
    points, screen = np.eye(16), make_screen(np.zeros(16), 1.0, True)
    sketcher = make_sketcher(screen, np.eye(16)[:6], points)
    assert_errors_cover_the_loss(sketcher, screen, points * np.logspace(-50, -25, 16))
    assert_errors_cover_the_loss(sketcher, screen, points * 0)


@pytest.mark.parametrize("middle", [0.0, 100.0])
def test_a_box_around_a_narrow_sample_has_steps_that_can_be_counted(middle):
    """From 2**22 steps on, rounding could carry a point at the box's edge past a byte's range."""
    axes, screen = np.eye(16)[:6], make_screen(np.zeros(16), 127.0, True, 1.0)
    points = np.outer([0, 99, 100, 101], axes[0])
    for spread in (0, *np.geomspace(1e-5, 1e-2, 100)):
        sample = np.outer([middle - spread, middle + spread], axes[0])
        assert_errors_cover_the_loss(make_sketcher(screen, axes, sample), screen, points)


@njit
def _sift_panel(panels, sketches, arena, upper, leeway, buffer, kept, out):
    """Returns how many centres are listed, and the rows' error."""
    work, screen, sketch = workspace(arena, 0), panels.screen, at(buffer, 0)
    panel, (gaps, listed) = open_panel(panels, 0, work), out
    sieve = Sieve(sketches, len(gaps), sketch, at(kept[0], 0), at(kept[1], 0), True)
    forget_gaps(sieve)
    count, widest = sift(sieve, screen, panel, work, splat(np.float32(upper) + leeway, LANES))
    for c in range(0, len(gaps), 16):
        store(gaps, c, sifted_gaps(sieve, c, widest, leeway, screen.slack))
    for slot in range(count):
        listed[slot] = work.listed[slot]
    return count, greatest(sketch_panel(sketches.sketcher, screen, panel, ROW_BIAS, sketch)[2])


class Sifting:
    """A panel of one row, and centres whose sketches are a known distance from its sketch.

    The row is coded exactly and lies at a corner of the box, so its error is under one step.
    """

    def __init__(self, seed):
        axes = 6 if SHORT_SUMS else 30  # longer sketches would mostly wrap around
        random, d = np.random.default_rng(seed), axes + 2
        screen = make_screen(np.zeros(d), 127.0, True, 1.0)
        sketcher = make_sketcher(screen, np.eye(d)[:axes], random.normal(size=(256, d)) * 20)
        points = np.full((513, d), -127.0)  # the last is the row
        points[:, axes:] *= not SHORT_SUMS
        spreads = np.geomspace(20, 170, 512)[:, None]
        points[:512, :axes] = np.rint(random.random((512, axes)) * spreads - 50)
        levels = levels_of(sketch_centers(TEAM, sketcher, screen, points))
        self.squares = oracle.distances(levels[512:513], levels[:512])[0]  # in steps
        self.sketches, self.step = (
            sketch_centers(TEAM, sketcher, screen, points[:512]),
            sketcher.step,
        )
        self.panels = make_panels(TEAM, view_rows(np.tile(points[512], (LANES, 1))), screen)
        self.arena = make_arena(TEAM, screen, 512)
        self.error = self.sift(0.0, 0.0)[2]

    def upper_for(self, square):
        """The upper bound that, with the row's error, makes a radius of sqrt(square) steps."""
        return float(np.float32(np.sqrt(square) * self.step - self.error))

    def room(self, upper):
        """By how much the sketches put each centre beyond ``upper``, before its own error."""
        return np.sqrt(self.squares) * self.step - self.error - upper

    def sift(self, upper, leeway):
        gaps, listed = np.empty(512, np.float32), np.empty(512, np.int32)
        buffers = np.empty(32 * LANES, np.int32), np.empty((2, 512), np.float32)
        args = self.panels, self.sketches, self.arena, upper, np.float32(leeway), *buffers
        count, error = _sift_panel(*args, (gaps, listed))
        return np.isin(np.arange(512), listed[:count]), gaps, float(error)

    def assert_holds(self, upper):
        true = self.room(upper) - self.sketches.errors
        for leeway in (upper / 4 * (upper > 0), 0.0):
            listed, gaps, _ = self.sift(upper, leeway)
            assert listed[true <= leeway].all() and (gaps <= true)[~listed].all()
        return listed


@pytest.mark.parametrize("seed", range(8))
def test_the_sieve_rounds_its_radius_up(seed):
    """Its square lies at or between whole numbers, just short of a centre's."""
    sifting = Sifting(seed)
    sifting.sketches.errors[:] = 0
    for square in sifting.squares[::8]:
        for short in (0, 1, 1.5):
            listed = sifting.assert_holds(sifting.upper_for(square - short))
            beyond = sifting.squares > square * 1.001 + 3
            assert not listed[beyond & (sifting.squares < 255**2 if SHORT_SUMS else True)].any()


@pytest.mark.parametrize("seed", range(8))
def test_the_sieve_allows_for_its_roundings_where_a_centre_is_far(seed):
    """One of these squares gains next to nothing from being rounded up."""
    sifting = Sifting(seed)
    for square in (1, 2):
        upper = sifting.upper_for(square * (1 - 5 * sifting.panels.screen.slack))
        for errors in (0, sifting.room(upper).clip(0)):  # the second makes every centre a tie
            sifting.sketches.errors[:] = errors
            sifting.assert_holds(upper)


@pytest.fixture
def always_sketch(monkeypatch):
    """Returns a list that grows with each set of sketches made."""
    for name in ("FEWEST_COLUMNS", "FEWEST_CENTERS", "SETUP_PAIRS", "AXES_PAIRS"):
        monkeypatch.setattr(sketching, name, 0)
    monkeypatch.setattr(sketching, "WORTHWHILE", np.inf)
    monkeypatch.setattr(sketching, "SHARES", (0.4,))
    made = []
    monkeypatch.setattr(
        sketching, "sketch_rows", lambda *args: made.append(args) or sketch_rows(*args)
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


@pytest.mark.parametrize("screen_kind", ["bytes"], indirect=True)
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("m", [2, 16])
def test_sketches_rank_as_the_definition_does(kind, m, always_sketch, screen_kind):
    """Cells of about ten centres are mostly too small for the greater m. Some are copies."""
    X = awkward(kind, 700, 20)
    centers = np.r_[(X[:90] + X[90:180]) / 2, X[:5], X[:5]]
    labels, distances = fastlloyd.nearest(X, centers, m, n_threads=2)
    table = oracle.distances(X, centers)
    np.testing.assert_array_equal(labels, np.argsort(table, axis=1, kind="stable")[:, :m])
    np.testing.assert_array_equal(distances, np.sort(table, axis=1)[:, :m])
    assert always_sketch


def test_a_guessed_radius_is_rounded_up():
    X = np.random.default_rng(0).normal(size=(500, 16)) * np.geomspace(1e-40, 1, 500)[:, None]
    screen, center = make_screen(np.zeros(16), 5.0, True), np.zeros((1, 16))
    radii = sketching.guessed_radii(TEAM, view_rows(X), screen, center, np.zeros(500, np.int32))
    assert (radii > np.sqrt(oracle.distances(X, center)[:, 0]) * screen.gain).all()


def test_blas_gets_its_threads_back():
    def blas_threads():
        return {pool.num_threads for pool in limits._BLAS.lib_controllers}

    with threadpool_limits(2, user_api="blas"):
        with limits.serial_blas(), limits.serial_blas():
            assert blas_threads() <= {1}
        assert blas_threads() <= {2}


def assert_coarse_gaps_hold(cohort, X, centers):
    """Each against today's centres and uppers, or the anchors; and what each has moved since."""
    (k, _), anchors, quantum = centers.shape, cohort.anchors, cohort.state.quantum
    counts = np.repeat(cohort.gaps[:, :k], cohort.state.span * LANES, axis=0)[: len(X)]
    for sign, unit, points, upper in (
        (1, quantum, centers, cohort.upper),
        (-1, quantum * ANCHORED_QUANTA, anchors.centers, anchors.upper),
    ):
        true = np.sqrt(oracle.distances(X[cohort.order], points)) * cohort.screen.gain
        assert (sign * unit * counts <= np.maximum(true - upper[:, None], 0)).all()
    moves = np.linalg.norm(centers - anchors.centers, axis=1) * cohort.screen.gain
    assert (np.minimum(moves / unit, MOST_QUANTA) <= anchors.away[:k]).all()


@pytest.mark.slow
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
        if step:
            assert_coarse_gaps_hold(cohort, X, centers)
        movers = random.choice(100, 100 if step % 10 == 1 else 2)
        centers[movers] += random.normal(size=(len(movers), 16)) * 0.8 ** np.arange(16) * 0.7
        assert step != 4 or (cohort.gaps[:, :100] < 0).any()
    assert (cohort.state.span > 1) == (budget < 1 << 30)


@pytest.mark.parametrize("mover", ["own", "other"])
@pytest.mark.parametrize("screen_kind", ["bytes"], indirect=True)
def test_coarse_gaps_lose_a_quantum_for_any_part_of_one(always_sketch, screen_kind, mover):
    """On a line, the rows' own centre creeps away, or the others creep closer."""
    X, centers = np.zeros((LANES, 16)), np.outer(np.linspace(1, 1.6, 40), np.eye(16)[0])
    cohort = Cohort(local_source(X, None, "euclidean", TEAM), centers)
    centers[0] *= -1
    for step in range(400):
        cohort.assign(centers)
        assert (cohort.labels == np.abs(centers[:, 0]).argmin()).all()
        if step:
            assert_coarse_gaps_hold(cohort, X, centers)
        centers[0 if mover == "own" else slice(1, None), 0] -= 0.001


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
    assert cohort.gaps[:, : len(centers)].any()
    assert_coarse_gaps_hold(cohort, X, centers)
    centers += random.normal(size=centers.shape) * 10.0 ** random.integers(-70, 0, (280, 1))
    cohort.assign(centers)
    assert_coarse_gaps_hold(cohort, X, centers)


def test_centres_far_from_the_screens_origin_are_not_sketched(always_sketch):
    centers = np.random.default_rng(0).normal(size=(64, 16))
    screen = make_screen(np.eye(16)[0] * 2.0**200, 2.0**25, True)
    panels = make_panels(TEAM, view_rows(centers), screen, np.arange(64, dtype=np.int32))
    table = CodedCenters(TEAM, screen, 64).update(centers)
    found = labels_only(np.zeros(64, np.int32), np.zeros(64, np.float32))
    assert not sketching.survey_if_it_pays(TEAM, panels, table, make_arena(TEAM, screen, 64), found)


@pytest.mark.parametrize(("decay", "pays"), [(1.0, False), (0.93, True)])
def test_a_trial_decides(monkeypatch, decay, pays):
    X = np.random.default_rng(0).normal(size=(40_000, 64)) * decay ** np.arange(64)
    made = []
    attempt = sketching.survey_if_it_pays
    monkeypatch.setattr(
        guessing, "survey_if_it_pays", lambda *args: made.append(attempt(*args)) or made[-1]
    )
    labels = fastlloyd.nearest(X, X[:2048])[0]
    assert made == [pays]
    np.testing.assert_array_equal(labels, fastlloyd.nearest(X, X[:2048], 17)[0][:, 0])
