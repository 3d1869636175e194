"""What threads gain: on this machine, beside a busy process, and by estimate on 16 cores."""

import contextlib
import statistics
import subprocess
import sys
import time
from functools import partial
from unittest import mock

import numpy as np

import fastlloyd
from fastlloyd.kernels.runtime.compiler import NEXT, QUEUE_WIDTH, STOP
from fastlloyd.kernels.runtime.threads import WORTH_SHARING, Team, default_threads

from .datasets import CLUSTERS, LARGE_CLUSTERS, load
from .timing import row, take_turns

MANY_CORES = 16
#: With this many tasks each, workers that finish early even out the load.
TASKS_TO_STEAL = 4


def time_on_many_cores(fit):
    """An estimate, and a floor: it leaves out memory bandwidth and the waking of threads.

    The workers of each launch take turns, and only the slowest counts.
    """
    saved, run = 0.0, Team.run

    def by_turns(team, kernel, tasks, cycles, *args):
        nonlocal saved
        if cycles < WORTH_SHARING or (workers := min(team.size, tasks)) <= 1:
            return run(team, kernel, tasks, cycles, *args)
        entered, times = time.perf_counter(), []
        for worker in range(workers):
            began, queues = time.perf_counter(), np.zeros((workers, QUEUE_WIDTH), np.int64)
            queues[worker, NEXT] = worker * tasks // workers
            queues[worker, STOP] = (worker + 1) * tasks // workers
            kernel(0, worker, queues, args)
            times.append(time.perf_counter() - began)
        taken = statistics.fmean(times) if tasks >= TASKS_TO_STEAL * workers else max(times)
        saved += time.perf_counter() - entered - taken
        return None

    with mock.patch.object(Team, "run", by_turns):
        began = time.perf_counter()
        fit(n_threads=MANY_CORES)
        return time.perf_counter() - began - saved


def _default_fits(clusters):
    for name, k in clusters.items():
        yield name, partial(fastlloyd.kmeans, load(name), k, random_state=0)


def threads():
    counts = sorted({min(2**power, default_threads()) for power in range(9)})
    row("default fit", *(f"{count} threads" for count in counts), f"{MANY_CORES}, estimated")
    for name, fit in _default_fits(CLUSTERS | {"sift1m": LARGE_CLUSTERS["sift1m"]}):
        runs = take_turns({count: partial(fit, n_threads=count) for count in counts}, 2)
        alone, many = runs[1][0], min(time_on_many_cores(fit) for _ in range(2))
        measured = (f"{seconds:.3g} s ({alone / seconds:.2f}x)" for seconds, _ in runs.values())
        row(name, *measured, f"at most {alone / many:.1f}x")


@contextlib.contextmanager
def _busy_process():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def _mean_seconds(action, budget=1.5):
    """The least would hide the stalls."""
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < budget:
        action()
        count += 1
    return (time.perf_counter() - began) / count


def beside_a_busy_process():
    jobs = dict(_default_fits(CLUSTERS))
    rows = np.random.default_rng(0).normal(size=(4000, 16))
    jobs["2,000 x 16, k = 8"] = partial(fastlloyd.kmeans, rows[:2000], 8, random_state=0)
    jobs["choose_k"] = partial(fastlloyd.choose_k, rows, range(2, 9), random_state=0)
    row("job", "one thread, s", "default threads, s", "ratio")
    for name, job in jobs.items():
        job()
        with _busy_process():
            turns = [
                [_mean_seconds(partial(job, n_threads=n)) for n in (1, None)] for _ in range(2)
            ]
        alone, together = np.mean(turns, axis=0)
        row(name, alone, together, together / alone)
