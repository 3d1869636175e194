"""Each error margin of the screens and bounds, on inputs that use it up."""

from pathlib import Path

import numpy as np
import oracle
import pytest
from numba import njit
from support import AWKWARD, awkward, run_python

from fastlloyd.algorithms import boxes, elkan
from fastlloyd.algorithms.base import loosen
from fastlloyd.algorithms.bounds import widen
from fastlloyd.algorithms.cohort import Cohort
from fastlloyd.algorithms.hamerly import Hamerly
from fastlloyd.backends import local_source
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.screening import sweep
from fastlloyd.kernels.screening.coding import CodedCenters
from fastlloyd.kernels.screening.panels import make_arena, make_panels, open_panel, workspace
from fastlloyd.kernels.screening.screen import (
    CLAMP,
    FAR,
    FLOOR,
    MAX_CLAMPED_COLUMNS,
    NO_COLUMNS,
    ORDINARY,
    ROUNDING,
    make_screen,
)
from fastlloyd.kernels.screening.search import label_rows
from fastlloyd.kernels.simd.memory import at, load, store
from fastlloyd.kernels.simd.target import BYTE_DOT, LANES, ROW_BIAS
from fastlloyd.kernels.simd.tile import ERROR, OFFSET, SCALE
from fastlloyd.kernels.simd.vector import bits
from fastlloyd.search.screening import Labeller, screen_for, take_tally
from fastlloyd.seeding.potential import BRACKET_MARGIN, DensePotential, could_be_greatest

TEAM = Team(1)
needs_bytes = pytest.mark.skipif(not BYTE_DOT, reason="this CPU has no byte dot product")
SCREENS = [False, pytest.param(True, marks=needs_bytes)]


@njit
def _bounds(panels, table, arena, out):
    work, k, screen = workspace(arena, 0), len(table.exact), panels.screen
    sweep.list_every_center(work, k)
    panel = open_panel(panels, 0, work)
    sweep.score(screen, table, panel, work.listed, k, work.scores, work.errors, work)
    error, fuzz = sweep.row_errors(screen, panel)
    for c in range(k):
        score, both = load(work.scores, c * LANES, LANES), error + work.errors[c]
        store(out[0, c], 0, sweep.lower_bound(score, both, screen.slack))
        store(out[1, c], 0, sweep.upper_bound(score, fuzz, both, screen.slack))
        store(out[2, c], 0, score)
        store(out[3, c], 0, score + fuzz)


def dense(X):
    return local_source(X, None, "euclidean", TEAM)


def screen_of(X, centers, integer, step=0.0, magnitude=None, wide=NO_COLUMNS):
    magnitude = magnitude or max(np.abs(X).max(), np.abs(centers).max())
    return make_screen(np.zeros(X.shape[1]), magnitude, integer, step, wide)


def coded_for(screen, X, centers):
    return (
        make_panels(TEAM, view_rows(X), screen, stored=True),
        CodedCenters(TEAM, screen, len(centers)).update(centers),
        make_arena(TEAM, screen, len(centers), True),
    )


def coded(X, centers, *args, **options):
    return coded_for(screen_of(X, centers, *args, **options), X, centers)


def bounds_of(screen, X, centers):
    panels, table, arena = coded_for(screen, X, centers)
    out = np.empty((4, len(centers), LANES), np.float32)
    _bounds(panels, table, arena, out)
    return panels, table, out.transpose(0, 2, 1)


def screen_bounds(X, centers, *args, **options):
    return bounds_of(screen_of(X, centers, *args, **options), X, centers)


@pytest.mark.slow
@pytest.mark.parametrize("integer", SCREENS)
@pytest.mark.parametrize("d", [1, 3, 50, 3000])
@pytest.mark.parametrize("kind", [*AWKWARD, "underflow"])
def test_the_screen_brackets_the_distance(kind, d, integer):
    points = awkward("blobs" if kind == "underflow" else kind, LANES + 40, d)
    if kind == "underflow":
        points[:-1] *= 1e-37
    X, centers = points[:LANES], points[LANES:]
    panels, _, (lower, upper, _, _) = screen_bounds(X, centers, integer)
    true = np.sqrt(oracle.distances(X, centers)) * panels.screen.gain
    assert (lower <= true).all() and (true <= upper).all()


@pytest.mark.parametrize("integer", SCREENS)
def test_clamped_values_keep_their_bounds_or_give_them_up(integer):
    """Rows and centres on both sides of each limit, and far beyond a float32."""
    limits = np.outer([ORDINARY, CLAMP / 2, CLAMP], [0.99, 1.01]).ravel()
    points = np.random.default_rng(0).normal(size=(2, LANES, 20))
    points[:, :10, 0] = np.r_[limits, CLAMP * 2.0 ** np.array([1, 7, 90, 290])] / 2.0**39
    panels, _, (lower, upper, _, _) = screen_bounds(*points, integer, magnitude=1.0)
    assert panels.screen.gain == 2.0**39
    true = np.sqrt(oracle.distances(*points)) * panels.screen.gain
    assert (lower <= true).all() and ((true <= upper) | (upper == FAR)).all()
    assert (upper[10:, 10:] < FAR).all()


@pytest.mark.parametrize("integer", SCREENS)
def test_opposite_corners_of_the_clamp_are_nearer_than_far(integer):
    """Or an upper bound that was given up could rule a centre out."""
    X = np.full((LANES, MAX_CLAMPED_COLUMNS), 1e30)
    panels, _, (_, _, _, score) = screen_bounds(X, -X[:1], integer, magnitude=1.0)
    assert (np.sqrt(score) * (1 + panels.screen.slack) < FAR).all()


def test_rows_too_wide_to_clamp_find_their_centres():
    """Clamped, both centres would be more than ``FAR`` from the ordinary rows."""
    X = np.random.default_rng(0).normal(size=(7, 1 << 17))
    X[5], X[6] = 2e30, -1e30
    labeller = Labeller(TEAM, screen_for(dense(X), 2), 2)
    assert labeller.label(view_rows(X), X[5:]).tolist() == [1, 1, 1, 1, 1, 0, 1]


@needs_bytes
@pytest.mark.parametrize("kind", [*AWKWARD, "rounded"])
def test_wide_columns_keep_the_bracket(kind):
    """Where the others are all zero, only the wide values' own rounding is left."""
    points = awkward("offset" if kind == "rounded" else kind, LANES + 40, 20)
    points[:, 1:-1] *= kind != "rounded"
    X, centers = points[:LANES], points[LANES:]
    panels, _, (lower, upper, _, _) = screen_bounds(X, centers, True, wide=np.array([0, 19]))
    true = np.sqrt(oracle.distances(X, centers)) * panels.screen.gain
    assert (lower <= true).all() and (true <= upper).all()


@needs_bytes
def test_a_wide_column_is_clamped_too():
    points = np.random.default_rng(0).normal(size=(2, LANES, 20))
    points[:, :8, 0] = 2.0 ** np.array([5, 11, 12, 13, 14, 20, 100, 300])
    panels, _, (lower, upper, _, _) = screen_bounds(*points, True, 0.0, 1.0, np.array([0]))
    true = np.sqrt(oracle.distances(*points)) * panels.screen.gain
    assert (lower <= true).all() and ((true <= upper) | (upper == FAR)).all()


@needs_bytes
@pytest.mark.parametrize(("share", "value", "wide"), [(0, 0, []), (0.05, -999, [3]), (1, 0, [])])
def test_a_column_is_wide_if_it_would_coarsen_many_rows(share, value, wide):
    random = np.random.default_rng(0)
    X = random.normal(size=(4000, 64))
    X[random.random(4000) < share, 3] = value
    assert screen_for(dense(X), 20).wide.tolist() == wide


def test_float_scores_that_round_the_same_way_every_time():
    X = np.full((LANES, 4000), 1.0) * np.linspace(1, 2, LANES)[:, None] * 1e-3
    centers = np.full((8, 4000), 1.0) * np.linspace(1, 2, 8)[:, None]
    panels, _, (lower, upper, _, _) = screen_bounds(X, centers, False)
    true = np.sqrt(oracle.distances(X, centers)) * panels.screen.gain
    assert (lower <= true).all() and (true <= upper).all()


def decoded(codes, d, bias=0):
    """The points that byte codes stand for, in screen space."""
    levels = (np.ascontiguousarray(codes[:, 4:]).view(np.uint8) ^ bias).view(np.int8)
    return levels[:, :d] * codes[:, [SCALE]].astype(float)


def row_codes(panels):
    return panels.codes.reshape(-1, LANES).T


@needs_bytes
def test_integer_scores_bracket_the_distance_between_codes():
    points = 100 + np.random.default_rng(0).normal(size=(LANES + 40, 64)) * 0.2
    panels, table, (_, _, low, high) = screen_bounds(points[:LANES], points[LANES:], True)
    between = oracle.distances(decoded(row_codes(panels), 64, ROW_BIAS), decoded(table.codes, 64))
    assert (low <= between).all() and (between <= high * (1 + panels.screen.slack)).all()


@needs_bytes
@pytest.mark.parametrize("step", [0.0, 1.0])
@pytest.mark.parametrize("d", [1, 50, 3000])
@pytest.mark.parametrize("kind", AWKWARD)
def test_a_byte_codes_error_has_100_u_to_spare(kind, d, step):
    """The roundings of whatever is computed from it come out of that."""
    X = awkward(kind, LANES, d) + 1000 * step  # in steps of 1, most values do not fit a byte
    panels, table, _ = coded(X, X, True, step)
    for codes, bias in ((row_codes(panels), ROW_BIAS), (table.codes, 0)):
        lost = np.linalg.norm(decoded(codes, d, bias) - X * panels.screen.gain, axis=1)
        assert (lost * (1 + 100 * 2.0**-24) <= codes[:, ERROR]).all()


@needs_bytes
@pytest.mark.parametrize("d", [16, 3000])
def test_rows_that_are_bytes_already(d):
    """Their codes lose nothing, so only the score's own margins cover its cancellation."""
    random = np.random.default_rng(0)
    points = np.tile(random.choice([-127.0, 127.0], d), (LANES + 40, 1))
    points[:, :8] -= np.sign(points[:, :8]) * random.integers(2, size=(LANES + 40, 8))
    X, centers = points[:LANES], points[LANES:]
    X[-2:, :2] = [[-128, 127], [127, -128]]
    panels, _, (lower, upper, _, _) = screen_bounds(X, centers, True, step=1.0)
    codes, gain = row_codes(panels), panels.screen.gain
    assert (decoded(codes, d, ROW_BIAS) == X * gain).all()
    assert (codes[:, ERROR] <= 1.01 * ROUNDING * np.linalg.norm(X, axis=1) * gain).all()
    true = np.sqrt(oracle.distances(X, centers)) * gain
    assert (lower <= true).all() and (true <= upper).all()


def assert_coded_as_floats_would_be(screen, X):
    copied, computed = (
        row_codes(make_panels(TEAM, view_rows(rows[:LANES]), screen, stored=True))
        for rows in (X, X.astype(float))
    )
    np.testing.assert_allclose(copied[:, :OFFSET], computed[:, :OFFSET], rtol=1e-6)
    copied, computed = (codes[:, screen.header :].copy().view("u1") for codes in (copied, computed))
    np.testing.assert_array_equal(copied[:, : screen.d], computed[:, : screen.d])


@needs_bytes
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("d", [16, 19, 130])
@pytest.mark.parametrize("spread", [2, 40])
def test_rows_of_bytes_are_copied_into_the_codes_that_floats_would_get(dtype, d, spread):
    """The screen also serves other rows, which may lie anywhere in the type's range."""
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    middle = random.integers(limits.min, limits.max - spread, d)
    X = (middle + random.integers(spread, size=(600, d))).astype(dtype)
    screen = screen_for(dense(X), 8)
    assert screen.verbatim == view_rows(X).kind
    X[:4] = random.choice([limits.min, limits.max], (4, d))
    assert_coded_as_floats_would_be(screen, X)


@needs_bytes
@pytest.mark.parametrize("d", [16, 19, 130])
def test_float32_rows_are_copied_only_where_they_are_bytes(d):
    X = np.random.default_rng(0).integers(100, 140, (600, d)).astype("f4")
    screen = screen_for(dense(X), 8)
    assert screen.verbatim == view_rows(X.astype("u1")).kind
    X[np.arange(6), [0, 1, 5, d - 2, d - 1, d - 1]] = 120.5, -1, 256, 1e10, 1e-30, 255
    assert_coded_as_floats_would_be(screen, X)


@njit
def _may_be_near(radius, scores, errors, slack):
    gauge = sweep._gauge(load(radius, 0, LANES))
    q = sweep._least_quotients(at(scores, 0), gauge)
    return bits(sweep._may_be_near(q, load(errors, 0, 16), gauge, slack))


@pytest.mark.parametrize("error", [0.01, 0.2, 1, 100, 1e7])
def test_a_centre_just_within_its_error_of_any_lanes_radius_is_near(error):
    """The radius has slack to spare, but an error far beyond it has none."""
    random, slack = np.random.default_rng(0), 130 * 2.0**-24
    for radius in np.geomspace(1e-8, 1, 50):
        radii, errors = np.ones(LANES, "f4"), (error * random.uniform(1, 1.1, 16)).astype("f4")
        radii[1], scores = radius, np.full((16, LANES), 1e30, "f4")
        scores[:, 1] = (radius * (1 - slack) + errors.astype(float) * (1 + slack)) ** 2
        assert _may_be_near(radii, scores, errors, slack) == 0xFFFF


@njit
def _sweep(panels, table, arena, upper, gaps):
    work, k = workspace(arena, 0), len(table.exact)
    sweep.list_every_center(work, k)
    sweep.forget_upper(work)
    sweep.sweep(panels.screen, table, open_panel(panels, 0, work), work, 0, k, 0, sweep.GAPS)
    store(upper, 0, load(work.upper, 0, LANES))
    for c in range(k):
        gaps[c] = work.gaps[c]


def assert_sweep_holds(X, centers, integer, step=0.0):
    panels, table, arena = coded(X, centers, integer, step)
    upper, gaps = np.empty(LANES, np.float32), np.empty(len(centers), np.float32)
    _sweep(panels, table, arena, upper, gaps)
    true = np.sqrt(oracle.distances(X, centers)) * panels.screen.gain
    assert (upper >= true.min(axis=1)).all()
    assert (gaps <= np.maximum(true - upper[:, None], 0)).all() and (gaps > 0).any()


@pytest.mark.parametrize("radii", [(0, 1), (0.05, 1), (0.9, 1), (1e-30, 1e-30)])
def test_a_gap_holds_for_the_lane_of_any_radius(radii):
    """On a line, each centre's gap is set by the one row that it lies beyond."""
    X = np.repeat([[-1000.0 - radii[0]], [radii[1]]], LANES // 2, axis=0)
    gaps = np.geomspace(1e-3, 400, 60)
    centers = np.r_[-1000, 0, -1000 - 2 * radii[0] - gaps, 2 * radii[1] + gaps][:, None]
    assert_sweep_holds(X, centers, False)


def test_a_gap_is_finite_beside_a_radius_of_next_to_nothing():
    centers = np.outer(np.geomspace(1e-40, 1, 64), np.ones(256))
    assert_sweep_holds(np.zeros((LANES, 256)), centers, False)


def test_the_gap_to_a_far_centre_allows_for_the_error_of_its_score():
    centers = np.random.default_rng(0).normal(size=(100, 50))
    centers[0] = 0
    assert_sweep_holds(np.zeros((LANES, 50)), centers, False)


@needs_bytes
def test_upper_bounds_and_gaps_allow_for_the_centres_code_errors():
    """The rows are coded exactly, and each centre's code is nearer or farther by chance."""
    centers = np.random.default_rng(0).normal(size=(100, 4)) * 50
    for row in centers[:20].round().clip(-128, 127):
        assert_sweep_holds(np.tile(row, (LANES, 1)), centers, True, step=1.0)


@needs_bytes
def test_a_row_error_along_the_line_between_two_centres():
    """Coding rounds the second column to 0, which favours the centre that is truly farther."""
    X = np.tile([127, 0.49, 0, 0], (LANES, 1))
    centers = np.array([[0, -1, 0, 0], [0, 1.9, 0, 0]])
    panels, table, arena = coded(X, centers, True)
    labels = label_rows(TEAM, panels, table, arena)
    assert labels.tolist() == oracle.distances(X, centers).argmin(axis=1).tolist() == [1] * LANES


@needs_bytes
@pytest.mark.parametrize("d", [1, 50, 3000])
@pytest.mark.parametrize("kind", AWKWARD)
def test_a_remainders_error_covers_what_both_codes_lose(kind, d):
    centers = awkward(kind, LANES, d)
    panels, table, _ = coded(centers, centers, True, step=1.0)
    both = decoded(table.codes, d) + decoded(table.remainders, d)
    lost = np.linalg.norm(both - centers * panels.screen.gain, axis=1)
    assert (lost <= table.remainders[:, ERROR]).all()


@needs_bytes
@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("apart", [1e-5, 1e-3, 1e-2, 1e-1, 1])
@pytest.mark.parametrize("offset", [0, 120])
def test_remainders_settle_near_calls_rightly(d, apart, offset):
    """Far from the origin, the scores' roundings decide."""
    random = np.random.default_rng(0)
    X = random.integers(-3, 4, (4 * LANES, d)) + float(offset)
    centers = offset + random.normal(size=d) * (3 if offset else 60)
    centers = centers + random.normal(size=(40, d)) * apart
    panels, table, arena = coded(X, centers, True, step=1.0)
    labels = label_rows(TEAM, panels, table, arena)
    np.testing.assert_array_equal(labels, oracle.distances(X, centers).argmin(axis=1))
    spent = take_tally(arena).exact
    label_rows(TEAM, panels, table._replace(remainders=table.remainders[:0]), arena)
    assert spent <= take_tally(arena).exact / (4 if apart == 1 and d == 40 and not offset else 1)


@needs_bytes
def test_remainders_settle_rightly_where_all_their_columns_err_alike():
    """The first column sets the code's step, and the second the remainder's."""
    random, X = np.random.default_rng(0), np.tile(np.eye(64)[0] * 127, (LANES, 1))
    for _ in range(20):
        centers = np.tile(8.1 + random.normal(size=(40, 1)) * 3e-4, 64)
        centers[:, 0], centers[:, 1] = 127, random.uniform(0.3, 0.5, 40)
        label = label_rows(TEAM, *coded(X, centers, True, step=1.0))[0]
        assert label == oracle.distances(X[:1], centers).argmin()


def test_drift_is_rounded_outward():
    before, after = np.random.default_rng(0).normal(size=(2, 200, 5))
    after[0], after[1], before[1] = before[0], 1e-200, 0
    centers = CodedCenters(TEAM, make_screen(np.zeros(5), 8.0, False), 200)
    centers.update(before)
    drift = centers.update(after).drift[:200]
    assert (drift >= np.linalg.norm(after - before, axis=1) * centers.screen.gain).all()
    assert drift[0] == 0 < drift[1]


@njit
def _loosen(bounds, drifts):
    for i in range(0, len(bounds), 16):
        store(bounds, i, loosen(load(bounds, i, 16), load(drifts, i, 16)))


def test_lower_bounds_are_rounded_inward():
    bounds, drifts = np.random.default_rng(0).random((2, 256), np.float32) * np.float32(
        [[1], [1e-6]]
    )
    exact = bounds.astype(float) - drifts
    _loosen(bounds, drifts)
    assert (bounds <= exact).all()


@njit
def _widen_and_store(bounds, drifts, out):
    for i in range(len(bounds)):
        out[0, i], out[1, i] = widen(bounds[i], drifts[i]), elkan.with_travel(bounds[i], drifts[i])


def test_upper_bounds_are_rounded_outward_and_elkans_stored_bounds_inward():
    bounds, drifts = np.random.default_rng(0).random((2, 256)).astype(np.float32)
    out = np.empty((2, 256), np.float32)
    _widen_and_store(bounds, drifts, out)
    assert (out[0] >= bounds.astype(float) + drifts).all()
    assert (out[1] <= bounds.astype(float) + drifts).all()


def test_elkans_bounds_where_scores_round_the_same_way_every_time():
    """Equal columns make the sums' errors add up, far past the codes' own."""
    random = np.random.default_rng(0)
    X, centers = (np.tile(random.normal(size=(n, 1)), 20_000) for n in (8, 6))
    state = elkan.Elkan(dense(X), centers)
    state.assign(centers)
    (labels, upper, lower), gain = state.bounds, state.screen.gain
    true, apart = (np.linalg.norm(P[:, None] - centers, axis=2) * gain for P in (X, centers))
    assert (lower[:, :6] <= true).all() and (upper >= true[np.arange(8), labels[:8]]).all()
    assert ((state.geometry.halves[:, :6] <= apart / 2) | np.eye(6, dtype=bool)).all()


def test_travel_loses_no_move_however_short():
    travel, drift = np.ones(256, np.float32), np.geomspace(1e-12, 1, 256, dtype=np.float32)
    drift[0] = 0
    elkan.extend_travel(travel, drift)
    assert (travel.astype(float) - 1 >= drift).all() and travel[0] == 1


@pytest.mark.parametrize("unit", [1.0, 1e-60])
def test_hamerlys_tightened_bound_is_rounded_outward(unit):
    """Their centre jumps towards the rows, so only their own distances can save them."""
    X = np.random.default_rng(0).random((LANES, 1)) * unit
    hamerly = Hamerly(dense(X), np.array([[0.0], [40.0]]))
    hamerly.assign(np.array([[-25.0], [40.0]]))
    spent = hamerly.assign(np.array([[0.0], [40.0]]))
    assert (spent.screened, spent.exact) == (0, LANES)
    assert (hamerly.bounds.upper > X[:, 0] * hamerly.screen.gain).all()


def test_a_cohorts_gaps_allow_for_the_rounding_of_a_great_fall_in_upper():
    """In screen space, upper falls from 2**39 to 2**12, which is less than its last bit."""
    centers = np.array([[2.0**-28], [1 + 2.0**-29]])
    cohort = Cohort(dense(np.zeros((LANES, 1))), centers)
    for _ in range(2):
        cohort.assign(centers)
    gain = cohort.screen.gain
    cohort.upper[:] = gain  # true, if loose, and the far centre is 2**-29 beyond it
    cohort.gaps[0, 1] = np.float32(gain * 2.0**-30).view(np.int32) >> 16
    centers[0] *= 2
    cohort.assign(centers)
    gap = (cohort.gaps[0, 1].astype(np.int32) << 16).view(np.float32)
    assert 0.99 * gain < gap <= centers[1, 0] * gain - float(cohort.upper.max())


@pytest.mark.parametrize("apart", [0.3, 4 * FLOOR / 2.0**39])
def test_a_saving_is_bracketed_when_the_candidate_takes_all_of_it(apart):
    """Distances to seeds are stored rounded up, by a share and by a floor."""
    X = np.zeros((LANES + 1, 1))
    X[-1] = 1
    potential = DensePotential(source := dense(X), 2, 1, np.array([[apart]]))
    potential.contenders(np.zeros((1, 1)))
    low, high = potential._brackets.sum(axis=0)[0] / screen_for(source, 1).gain ** 2
    saving = float(potential.saving(0))
    assert 0 < low <= saving * (1 + BRACKET_MARGIN) and saving <= high * (1 + BRACKET_MARGIN)


@njit
def _survivors(box, source, count, kept):
    return boxes._filter(
        at(box, 0), len(box) // 2, source.shape[1], at(source, 0), count, at(kept, 0)
    )


def assert_winners_survive(low, high, centers):
    source = np.full((3, 16), np.inf)
    source[:2, :2], source[2] = np.transpose(centers), np.arange(16)
    kept = np.empty_like(source)
    count = _survivors(np.array([*low, *high], float), source, 2, kept)
    winners = oracle.distances(np.linspace(low, high, 9), centers).argmin(axis=1)
    assert set(winners) <= set(kept[2, :count])


def test_a_box_keeps_a_centre_that_ties_by_rounding_at_its_far_end():
    assert_winners_survive([1, 0], [1, 1.2e8], [[0.05, 0], [1.1, 0]])


def test_a_box_keeps_a_centre_that_ties_by_underflow():
    for corner, size, *centers in np.random.default_rng(0).random((3000, 4, 2)) * 6e-162:
        assert_winners_survive(corner, corner + size, centers)


def test_brackets_allow_for_their_own_rounding():
    rounded = [1.0, 1 - 2.0**-23, 0.5]
    assert could_be_greatest(rounded, rounded) == [0, 1]
    assert could_be_greatest([0.0, 5e-324], [0.0, 5e-324]) == [0, 1]


@pytest.mark.slow
def test_a_kernels_routines_are_hidden_from_code_compiled_later(tmp_path):
    code = """
import sys
sys.path.insert(0, sys.argv[1])
import fastlloyd, support, test_margins
fastlloyd.kmeans(support.blobs(2000, 3), 20, max_iter=1, random_state=0)
test_margins.test_the_screen_brackets_the_distance("blobs", 3, False)
print(fastlloyd.kmeans([[0], [1], [5]], 2, random_state=0).inertia)
"""
    assert run_python(code, Path(__file__).parent, NUMBA_CACHE_DIR=tmp_path) == "0.5"
