"""Without VNNI, products are added up in half words, which must never overflow."""

import numpy as np
import oracle
import pytest
from support import AWKWARD, awkward, blobs, run_python, sketch_centers
from test_machines import settings_for
from test_margins import TEAM, bounds_of, coded_for, dense, row_codes
from test_sketches import levels_of

from fastlloyd.kernels.screening.screen import (
    FAR,
    LONGEST_HALF,
    ROUNDING,
    make_screen,
    with_int16_blocks,
)
from fastlloyd.kernels.screening.sketch import make_sketcher
from fastlloyd.kernels.screening.survey import labels_only, survey
from fastlloyd.kernels.simd.target import LANES, SHORT_SUMS
from fastlloyd.kernels.simd.tile import ERROR
from fastlloyd.search.screening import screen_for

needs_halves = pytest.mark.skipif(not SHORT_SUMS, reason="this CPU adds in whole words")


@pytest.mark.slow
@pytest.mark.skipif(SHORT_SUMS, reason="the other tests run as they are")
def test_as_if_this_cpu_had_only_avx2():
    run_python(f"import pytest; exit(pytest.main([{__file__!r}]))", **settings_for("avx2"))


def assert_brackets(X, centers, longest, step=0.0, shifts=0):
    d, magnitude = X.shape[1], max(np.abs(X).max(), np.abs(centers).max())
    screen = make_screen(np.zeros(d), magnitude, True, step)
    screen = with_int16_blocks(screen, longest, np.zeros(d) + shifts)
    panels, _, (lower, upper, _, _) = bounds_of(screen, X, centers)
    true = np.sqrt(oracle.distances(X, centers)) * screen.gain
    assert (lower <= true).all() and (true <= upper).all()
    return row_codes(panels)[:, ERROR].astype(float) / screen.gain


@needs_halves
@pytest.mark.parametrize("d", [1, 63, 64, 65, 3000])
@pytest.mark.parametrize("kind", AWKWARD)
def test_the_screen_brackets_the_distance(kind, d):
    assert_brackets(*np.split(awkward(kind, LANES + 40, d), [LANES]), 224.0)


@needs_halves
@pytest.mark.parametrize("step", [0.0, 1.0])
def test_rows_along_their_centres(step):
    """Every level is rounded the same way, and every product has the same sign."""
    signs = np.random.default_rng(0).choice([-120.0, 120.0], (LANES, 150))
    signs[0] = 120
    for longest in np.arange(64.0, LONGEST_HALF, 2.0):
        assert_brackets(signs, np.vstack((signs, -signs)), longest, step)


@needs_halves
def test_shifted_bytes_stay_exact_unless_they_are_too_long():
    random = np.random.default_rng(0)
    shifts = np.r_[-128, 127, random.integers(-128, 128, 98)]
    X = (shifts + random.integers(-30, 31, (LANES, 100))).clip(-128, 127).astype(float)
    X[0, :2], X[1] = (127, -128), np.where(shifts < 0, 127, -128)
    errors = assert_brackets(X, X + random.normal(size=X.shape), 400.0, 1.0, shifts)
    exact = errors <= 1.01 * ROUNDING * np.linalg.norm(X - shifts, axis=1)
    assert np.flatnonzero(~exact).tolist() == [1]


def survey_copies(screen, sketches, row, centers, guess):
    panels, table, arena = coded_for(screen, np.tile(row, (LANES, 1)), centers)
    panels = panels._replace(order=np.arange(LANES, dtype=np.int32))
    found = labels_only(np.full(LANES, guess, np.int32), np.full(LANES, FAR, np.float32))
    survey(TEAM, panels, table, sketches, arena, found)
    return found.labels


@needs_halves
@pytest.mark.parametrize("guess", [0, 50, 63])
def test_sums_that_wrap_around_lose_no_centre(guess):
    """The sketches reach the corners of their box, and so do the radii."""
    random, screen = np.random.default_rng(0), make_screen(np.zeros(64), 127.0, True)
    sketcher = make_sketcher(screen, np.eye(64)[:62], random.normal(size=(256, 64)) * 5)
    centers = random.choice([-1, 1], (64, 64)) * np.geomspace(1, 60, 64)[:, None]
    sketches = sketch_centers(TEAM, sketcher, screen, centers)
    for c in range(64):
        assert (survey_copies(screen, sketches, centers[c], centers, guess) == c).all()


@needs_halves
def test_a_radius_too_wide_for_the_sums_rules_nothing_out():
    random, screen = np.random.default_rng(0), make_screen(np.zeros(64), 127.0, True)
    sketcher = make_sketcher(screen, np.eye(64)[:62], random.normal(size=(256, 64)) * 5)
    centers = random.choice([-9.0, 9.0], (64, 64))
    sketches = sketch_centers(TEAM, sketcher, screen, centers)
    for row in random.uniform(-20, 20, (20, 64)):
        nearest = oracle.distances([row], centers).argmin()
        assert (survey_copies(screen, sketches, row, centers, 0) == nearest).all()


@needs_halves
def test_many_wide_columns_leave_sketches_short_enough():
    points, wide = blobs(512, 128), np.arange(16)
    points[:, wide] *= 100
    screen = make_screen(np.zeros(128), np.abs(points).max(), True, wide=wide)
    sketcher = make_sketcher(screen, np.eye(128)[16:46], points)
    levels = levels_of(sketch_centers(TEAM, sketcher, screen, points))
    assert (oracle.distances(levels, levels) > 256**2).mean() < 0.05


@needs_halves
def test_int16_blocks_are_for_rows_that_they_leave_finely_coded():
    rough = blobs(2000, 200)
    assert screen_for(dense(rough), 20).int16_blocks == 4
    smooth = np.repeat(np.random.default_rng(0).choice([0.0, 255.0], (2000, 10)), 20, axis=1)
    screen = screen_for(dense(smooth), 20)
    assert screen.integer and not screen.int16_blocks
