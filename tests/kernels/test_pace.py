"""Fewer threads beside other programs, on a simulated machine."""

import sys
import time

import numpy as np
import pytest

from fastlloyd.kernels.exact.measure import own_distances
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.runtime import pace, threads
from fastlloyd.kernels.runtime.pace import Pace

WORK, TIME_SLICE = 0.0004, 0.004


@pytest.fixture
def simulate(monkeypatch):
    """The seconds of some launches, each of which stalls if it has more threads than free cores."""
    now, own = [0.0], Pace()
    monkeypatch.setattr(pace.time, "monotonic", lambda: now[0])

    def run(size, free, launches=20_000):
        began = now[0]
        for launch in range(launches):
            count = own.allow(size)
            wall = WORK / count + 2e-5 * (count > 1) + TIME_SLICE * (count > free(launch))
            now[0] += wall
            if count > 1:
                own.record(count, wall, WORK / count)
        return now[0] - began

    return run


@pytest.mark.parametrize(
    ("size", "free", "best"), [(2, 1, 1), (16, 15, 15), (16, 6, 4), (64, 1, 1)]
)
def test_it_keeps_to_the_free_cores_and_takes_the_others_back(simulate, size, free, best):
    each = WORK / best + 2e-5 * (best > 1)
    assert simulate(size, lambda _: free) < 1.15 * 20_000 * each
    simulate(size, lambda _: size)
    assert simulate(size, lambda _: size) == pytest.approx(20_000 * (WORK / size + 2e-5))


def test_a_stall_now_and_then_costs_no_thread(simulate):
    seconds = simulate(2, lambda launch: 1 if launch % 500 == 0 else 2)
    assert seconds == pytest.approx(20_000 * (WORK / 2 + 2e-5) + 40 * TIME_SLICE)


@pytest.mark.skipif(sys.platform == "win32", reason="no clock for a thread")
def test_launches_are_timed_and_keep_to_the_pace(monkeypatch):
    if threads.config.NUMBA_NUM_THREADS < 2 or not threads._prange_is_safe():
        pytest.skip("Numba's threads are not in use")
    X, timings, own = np.random.RandomState(0).random_sample((100_000, 16)), [], Pace()
    monkeypatch.setattr(own, "record", lambda count, *timing: timings.append(timing))
    monkeypatch.setattr(threads, "_PACE", own)
    began = time.monotonic()
    shared = own_distances(threads.Team(2), view_rows(X), X[:1], None)
    ((wall, busiest),) = timings
    assert busiest > 0 and 0 < wall <= time.monotonic() - began
    monkeypatch.setattr(own, "allow", lambda count: 1)
    assert np.array_equal(own_distances(threads.Team(2), view_rows(X), X[:1], None), shared)
    assert len(timings) == 1
