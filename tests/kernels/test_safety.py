"""Kernels refuse arrays that they would misread, report what goes wrong, and stay in bounds."""

import re
import signal
import sys

import numpy as np
import pytest
from numba import TypingError, njit
from support import blobs, run_python, start_python

from fastlloyd.arrays import aligned
from fastlloyd.backends import local_source
from fastlloyd.kernels.exact.accumulator import exact_dot
from fastlloyd.kernels.exact.grouping import scatter
from fastlloyd.kernels.exact.measure import all_distances, own_distances
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.exact.sums import Sums
from fastlloyd.kernels.exact.weighted_sampling import WeightedSampler
from fastlloyd.kernels.runtime.threads import Team
from fastlloyd.kernels.simd.memory import at, load, load_first, store
from fastlloyd.kernels.simd.vector import splat, total

needs_mmap = pytest.mark.skipif(sys.platform == "win32", reason="protects pages")


@pytest.mark.parametrize(
    "access",
    [
        lambda x: at(x, 0)[0],
        lambda x: total(load(x, 0, 8)),
        lambda x: total(load_first(x, 0, 3, 8)),
        lambda x: store(x, 0, splat(0.0, 8)),
    ],
)
def test_other_layouts_do_not_compile(access):
    for array in (np.ones((8, 8), order="F"), np.ones(16)[::2]):
        with pytest.raises(TypingError, match="C-contiguous"):
            njit(access)(array)


def test_column_major_rows_are_refused():
    with pytest.raises(ValueError, match="not contiguous"):
        view_rows(np.ones((5, 3), order="F"))


def test_shapes_that_do_not_fit_are_refused():
    team, X = Team(2), blobs(50, 3)
    source, labels = local_source(X, None, "euclidean", team), aligned((50,), np.int32, zero=True)
    rows, sums, means = source.rows, Sums(team, source.grid, 2, 3), source.make_means(2)
    for misuse in (
        lambda: own_distances(team, rows, np.zeros((2, 2)), labels),
        lambda: own_distances(team, rows, X, labels[:49]),
        lambda: all_distances(team, view_rows(X, weights=np.ones(49)), X),
        lambda: exact_dot(team, np.ones(4), np.ones(5)),
        lambda: scatter(team, labels[:49], labels, 50),
        lambda: WeightedSampler(team, np.ones(5), np.ones(4)).draw([0.5]),
        lambda: sums.follow(rows, labels[:49]),
        lambda: sums.follow(view_rows(blobs(50, 30)), labels),
        lambda: sums.add(np.array([2]), X[:1], np.ones(1)),
        lambda: means.take(Sums(team, source.grid, 3, 3)),
        lambda: means.place(np.zeros((3000, 3))),
    ):
        with pytest.raises(ValueError, match="shapes do not fit"):
            misuse()


RAISING = """
import numpy as np
from numba import types
from numba.extending import intrinsic
from fastlloyd.kernels.runtime import threads
from fastlloyd.kernels.runtime.compiler import expect, helper, parallel, serial

@helper
def mark(done, place):
    expect(place >= 0)
    done[place] = 1

@serial
def single(done, place):
    mark(done, place)

@parallel
def kernel(task, worker, done, failing_worker, place):
    if worker == failing_worker:
        done[0] = 1
        mark(done, place)
    while not peek(done):  # leave a task for the failing worker
        pass

@intrinsic
def peek(_, done):
    def generate(context, builder, signature, args):
        start = context.make_array(done)(context, builder, args[0]).data
        return builder.load_atomic(start, "monotonic", 8)
    return types.int64(done), generate

def outcome(call, *args):
    try:
        call(*args)
    except (ValueError, IndexError) as error:
        return type(error).__name__

threads._PACE.allow = lambda size: size  # on a busy machine, a team would shed a worker
for place in (-1, 2, 1):
    found = {outcome(single, np.zeros(2, np.int64), place)}
    for size, numba_threads in ((1, False), (2, True), (2, False)):
        threads._prange_is_safe = lambda: numba_threads
        for worker in range(size):
            args = np.zeros(2, np.int64), worker, place
            found.add(outcome(threads.Team(size).run, kernel, 2, 1e6, *args))
    print(*found)
"""


def test_exceptions_reach_the_caller_from_every_thread(tmp_path):
    env = {"NUMBA_BOUNDSCHECK": 1, "NUMBA_NUM_THREADS": 2, "NUMBA_CACHE_DIR": tmp_path}
    for _ in ("compiled", "from the cache"):
        assert run_python(RAISING, **env).split() == ["ValueError", "IndexError", "None"]


def test_a_routine_that_cannot_raise_costs_no_test(tmp_path):
    code = """
    import numpy as np
    from fastlloyd.kernels.exact.rows import distance
    from fastlloyd.kernels.runtime.compiler import parallel
    from fastlloyd.kernels.runtime.threads import Team
    from fastlloyd.kernels.simd.memory import at

    @parallel
    def kernel(task, worker, x):
        x[0] = distance(at(x, 0), at(x, 1), len(x) - 1)

    Team(1).run(kernel, 1, 0, np.arange(9.0))
    print(*kernel.inspect_llvm().values())
    """
    out = run_python(code, NUMBA_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=None)
    assert "fmul" in out and "store atomic" not in out  # which would hand an exception over
    assert not re.search(r"define linkonce_odr .*distance", out)


@pytest.mark.slow
@needs_mmap
@pytest.mark.parametrize(("side", "offset"), [("start", -1), ("end", 100)])
def test_every_algorithm_stays_inside_its_arrays(side, offset):
    """The last access is astray, to show that the guard works."""
    code = """
    import ctypes, resource, sys, warnings, numpy as np, scipy.sparse
    import fastlloyd, guard_pages, support
    warnings.simplefilter("ignore")
    guard_pages.guard(sys.argv[1])
    options = {"max_iter": 3, "random_state": 0, "n_threads": 2}
    for n, d, k, dtype in (
        (5, 1, 5, "f8"), (1001, 3, 17, "f4"), (513, 16, 32, "f8"), (700, 33, 131, "u1"),
        (20_001, 2, 40, "i1"), (1100, 130, 1025, "f4"), (300, 65, 9, "f2"),
    ):
        X = np.abs(support.blobs(n, d)).astype(dtype) + 1
        for algorithm in support.EVERY_ALGORITHM:
            fit = fastlloyd.kmeans(X, k, algorithm=algorithm, init="random", **options)
        for rows in (X, scipy.sparse.csr_array(X.astype("f4"))):
            weights = np.arange(n) + 0.1
            fastlloyd.kmeans(rows, min(k, 9), sample_weight=weights, metric="cosine", **options)
            fastlloyd.nearest(rows, fit.centers, 3)
    fastlloyd.kmeans(X, 3, init="k-means||", verify=True, **options)
    print("inside", flush=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    small = np.zeros(100, np.uint8)
    ctypes.string_at(small.ctypes.data + int(sys.argv[2]), 2)
    """
    process = start_python(code, side, offset, PYTHONFAULTHANDLER=1)
    out, errors = process.communicate(timeout=600)
    assert out.strip() == "inside", errors
    assert -process.returncode in (signal.SIGSEGV, signal.SIGBUS)
