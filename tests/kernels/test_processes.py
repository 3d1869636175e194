"""Living in someone else's process: forks, threads, pools and Ctrl-C."""

import itertools
import os
import sys

import numba
import pytest
from support import blobs, run_python

import fastlloyd
from fastlloyd.kernels.runtime import threads

LAYERS = ["workqueue", "omp"] if sys.platform == "linux" else ["workqueue"]
FIT = """
import os, support
X = support.blobs(20_000, 8)
def fit(_=None):
    import fastlloyd
    return fastlloyd.kmeans(X, 100, random_state=0, max_iter=10, n_threads=2).inertia
"""
HOST_KERNEL = """
import numba
@numba.njit(parallel=True)
def host(x):
    for i in numba.prange(len(x)):
        x[i] = x[i] * 0.5 + 1
"""
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks")


@needs_fork
@pytest.mark.parametrize("layer", LAYERS)
def test_fit_fork_fit(layer):
    code = """
expected = fit()
if (child := os.fork()) == 0:
    os._exit(fit() != expected)
print(os.waitpid(child, 0)[1], fit() == expected)
"""
    assert run_python(FIT + code, NUMBA_THREADING_LAYER=layer) == "0 True"


@needs_fork
def test_first_import_in_a_child_of_an_openmp_host():
    code = """
host(X[:, 0].copy())
if (child := os.fork()) == 0:
    os._exit(fit() <= 0)
print(os.waitpid(child, 0)[1])
"""
    assert run_python(FIT + HOST_KERNEL + code, NUMBA_THREADING_LAYER="omp") == "0"


@pytest.mark.slow
@pytest.mark.parametrize("layer", LAYERS)
def test_four_threads_at_once(layer):
    code = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(5) as pool:
    busy = pool.submit(lambda: [host(X.ravel().copy()) for _ in range(300)])
    print(len({*pool.map(fit, range(12)), fit()}), len(busy.result()), numba.threading_layer())
"""
    assert run_python(FIT + HOST_KERNEL + code, NUMBA_THREADING_LAYER=layer) == f"1 300 {layer}"


def test_joblib_workers_share_the_cpus():
    code = """
import joblib, fastlloyd
def threads(_):
    return fastlloyd.kmeans([[0], [1]], 1).stats.n_threads
share = max(1, joblib.cpu_count() // 2)
print(joblib.Parallel(2)(map(joblib.delayed(threads), range(2))) == [share] * 2)
"""
    assert run_python(code, OMP_NUM_THREADS=None, NUMBA_NUM_THREADS=None) == "True"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="signals")
@pytest.mark.parametrize("init", ["'k-means++'", "wide[:30_000]"])
def test_ctrl_c_lands_in_the_middle_and_the_next_fit_works(init):
    """An interrupt is handled between slices, and no slice is more than a small part of a pass."""
    code = f"""
import fastlloyd, numpy as np, signal
from fastlloyd.kernels.runtime import threads
expected, share_out, slices = fit(), threads._share_out, []
wide = np.random.default_rng(0).random((100_000, 100), np.float32)
def interrupt_soon(first, count, workers):
    slices.append(first)
    if np.count_nonzero(slices) == 5 or len(slices) == 500:
        signal.raise_signal(signal.SIGINT)
    return share_out(first, count, workers)
threads._share_out = interrupt_soon
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
try:
    fastlloyd.kmeans(wide, 30_000, init={init}, n_threads=2, callback=print)
except KeyboardInterrupt:
    threads._share_out = share_out
    print(fit() == expected)
"""
    assert run_python(FIT + code) == "True"


def test_n_threads_leaves_no_trace():
    before = numba.get_num_threads(), dict(os.environ)
    for n_threads in (1, 2, 5):
        assert (
            fastlloyd.kmeans(blobs(20_000, 4), 20, max_iter=2, n_threads=n_threads).stats.n_threads
            == n_threads
        )
    assert (numba.get_num_threads(), dict(os.environ)) == before
    code = "import numba\nfit()\nprint(numba.get_num_threads(), numba.config.THREADING_LAYER)"
    assert run_python(FIT + code, NUMBA_NUM_THREADS=6, NUMBA_THREADING_LAYER=None) == "6 default"


LIMITED = """
import numba, threadpoolctl
from fastlloyd.kernels.runtime import threads
threads.container_quota = lambda: 4
threads.os.sched_getaffinity = lambda pid: range(4)
def used():
    import fastlloyd
    return fastlloyd.kmeans(X, 20, max_iter=2).stats.n_threads
"""
FOUR_THREADS = {"NUMBA_NUM_THREADS": 4, "OMP_NUM_THREADS": None}


@pytest.mark.parametrize("layer", LAYERS)
def test_the_hosts_limits_hold_while_they_are_set(layer):
    code = """
for limit, api in ((1, None), (2, "openmp"), (1, "blas")):
    with threadpoolctl.threadpool_limits(limit, api):
        print(used())
print(used())
numba.set_num_threads(1)
print(used(), fit() > 0, numba.get_num_threads())
"""
    out = run_python(FIT + LIMITED + code, NUMBA_THREADING_LAYER=layer, **FOUR_THREADS)
    assert out.split() == ["1", "2", "4", "4", "1", "True", "1"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Numba's OpenMP layer")
def test_an_openmp_limit_from_before_the_import():
    code = """
import numba, threadpoolctl
numba.get_num_threads()  # loads OpenMP
with threadpoolctl.threadpool_limits(1):
    from fastlloyd.kernels.runtime.limits import host_limit
    print(host_limit())
print(host_limit())
"""
    assert run_python(code, NUMBA_THREADING_LAYER="omp", **FOUR_THREADS).split() == ["1", "4"]


def test_a_million_threads_are_capped():
    fit = fastlloyd.kmeans(blobs(2000, 4), 20, max_iter=2, n_threads=10**6)
    assert fit.stats.n_threads == threads.MOST_THREADS


def test_side_by_side_takes_jobs_as_it_needs_them():
    jobs = itertools.count()
    results = threads.side_by_side(threads.Team(2), lambda job: -job, itertools.islice(jobs, 10**4))
    assert list(itertools.islice(results, 50)) == list(range(0, -50, -1))
    assert next(jobs) <= 60


def test_default_threads(monkeypatch):
    monkeypatch.setattr(threads.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(12), raising=False)
    monkeypatch.setattr(threads, "container_quota", lambda: 100)
    monkeypatch.setattr(threads, "host_limit", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.default_threads() == 12
    monkeypatch.setattr(threads, "container_quota", lambda: 4.5)
    assert threads.default_threads() == 5
    monkeypatch.setenv("OMP_NUM_THREADS", "3,2")
    assert threads.default_threads() == 3


@pytest.mark.parametrize(
    ("files", "quota"),
    [
        (
            {
                "cpu.max": "max 100000",
                "pod/cpu.max": "250000 100000",
                "pod/job/cpu.max": "400000 100000",
            },
            2.5,
        ),
        ({"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "100000"}, 1.5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, float("inf")),
    ],
)
def test_container_quotas(tmp_path, files, quota):
    for name, text in {
        "proc/self/cgroup": "0::/pod/job",
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.container_quota(tmp_path) == quota


def test_a_process_whose_name_is_cut_off_in_a_letter(tmp_path):
    (tmp_path / "stat").write_bytes(b"1 (" + "кластеризация".encode()[:15] + b") R 0")
    assert threads.read_system_file(tmp_path / "stat").endswith(") R 0")
