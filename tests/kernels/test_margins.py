"""Each error margin of the screens and bounds, on inputs that use it up."""

from pathlib import Path

import numpy as np
import oracle
import pytest
from numba import njit
from support import AWKWARD, awkward, run_python

from fastlloyd.algorithms import boxes
from fastlloyd.algorithms.base import loosen
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.screening import sweep
from fastlloyd.kernels.screening.panels import make_arena, make_panels, open_panel, workspace
from fastlloyd.kernels.screening.screen import CodedCenters, make_screen
from fastlloyd.kernels.screening.search import label_rows
from fastlloyd.kernels.simd.memory import at, load, store
from fastlloyd.kernels.simd.target import BYTE_DOT, LANES, ROW_BIAS
from fastlloyd.kernels.simd.tile import ERROR, SCALE
from fastlloyd.seeding.potential import could_be_greatest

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


def coded(X, centers, integer):
    screen = make_screen(np.zeros(X.shape[1]), max(np.abs(X).max(), np.abs(centers).max()), integer)
    table = CodedCenters(TEAM, screen, len(centers)).update(centers)
    return (
        make_panels(TEAM, view_rows(X), screen, stored=True),
        table,
        make_arena(TEAM, screen, len(centers), True),
    )


def screen_bounds(X, centers, integer):
    panels, table, arena = coded(X, centers, integer)
    out = np.empty((4, len(centers), LANES), np.float32)
    _bounds(panels, table, arena, out)
    return panels, table, out.transpose(0, 2, 1)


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


def test_float_scores_that_round_the_same_way_every_time():
    X = np.full((LANES, 4000), 1.0) * np.linspace(1, 2, LANES)[:, None] * 1e-3
    centers = np.full((8, 4000), 1.0) * np.linspace(1, 2, 8)[:, None]
    panels, _, (lower, upper, _, _) = screen_bounds(X, centers, False)
    true = np.sqrt(oracle.distances(X, centers)) * panels.screen.gain
    assert (lower <= true).all() and (true <= upper).all()


@needs_bytes
def test_integer_scores_bracket_the_distance_between_codes():
    points = 100 + np.random.default_rng(0).normal(size=(LANES + 40, 64)) * 0.2
    panels, table, (_, _, low, high) = screen_bounds(points[:LANES], points[LANES:], True)
    rows = np.ascontiguousarray(panels.codes.reshape(-1, LANES).T)
    x = (rows[:, 4:].view(np.uint8) ^ ROW_BIAS).view(np.int8) * rows[:, [SCALE]].astype(float)
    c = table.codes[:, 4:].view(np.int8) * table.codes[:, [SCALE]].astype(float)
    between = oracle.distances(x, c)
    assert (low <= between).all() and (between <= high * (1 + panels.screen.slack)).all()
    assert (
        np.linalg.norm(c - points[LANES:] * panels.screen.gain, axis=1) <= table.codes[:, ERROR]
    ).all()


@needs_bytes
def test_a_row_error_along_the_line_between_two_centres():
    """Coding rounds the second column to 0, which favours the centre that is truly farther."""
    X = np.tile([127, 0.49, 0, 0], (LANES, 1))
    centers = np.array([[0, -1, 0, 0], [0, 1.9, 0, 0]])
    panels, table, arena = coded(X, centers, True)
    labels = np.empty(LANES, np.int32)
    label_rows(TEAM, panels, table, arena, labels)
    assert labels.tolist() == oracle.distances(X, centers).argmin(axis=1).tolist() == [1] * LANES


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
