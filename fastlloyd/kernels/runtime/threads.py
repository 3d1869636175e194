"""How many threads to use, and how to use them safely in someone else's process.

Kernels run under Numba's ``prange`` where that is safe, and on plain Python threads where it is
not: GNU OpenMP kills a forked child, and the workqueue layer aborts when two threads enter it.
"""

import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba import config

from .compiler import BUSIEST, NEXT, QUEUE_WIDTH, STOP, WALL, fan_out_address
from .limits import host_limit
from .pace import Pace

#: Below this many cycles, waking other threads costs more than they save.
WORTH_SHARING = 60_000
#: A worker returns to Python, where Ctrl-C can land, after about this many cycles.
SLICE = 60_000_000
#: Each thread has its own scratch memory, so no team is larger than this.
MOST_THREADS = max(os.cpu_count() or 1, 32)

#: For each thread: enough that one slow job leaves none of the others idle.
_JOBS_AHEAD = 4

T = TypeVar("T")
#: The workers' queues, and the kernel's own arguments.
_Job = tuple[Any, tuple[Any, ...]]
_IMPORTED_BY = os.getpid()
_PF_FORKNOEXEC = 0x40
_PACE = Pace()


def read_system_file(path: Path) -> str:
    """They may hold names in any encoding, even cut off in the middle of a letter."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


@functools.cache
def _forked(pid: int) -> bool:
    """Whether this process is a fork. Linux can tell even if the fork came before our import."""
    status = read_system_file(Path("/proc/self/stat")).rpartition(")")[2].split()
    return pid != _IMPORTED_BY or bool(status and int(status[6]) & _PF_FORKNOEXEC)


def control_groups(controller: str, root: Path = Path("/")) -> list[tuple[Path, Path]]:
    """The folders, in cgroup version 2 and version 1, of each group that holds this process."""
    lines = read_system_file(root / "proc/self/cgroup").splitlines()
    own = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    groups = {Path(), *own, *(parent for group in own for parent in group.parents)}
    mount = root / "sys/fs/cgroup"
    return [(mount / group, mount / controller / group) for group in groups]


@functools.cache
def container_quota(root: Path = Path("/")) -> float:
    """The number of CPUs that the control groups allow."""
    quota = math.inf
    for new, old in control_groups("cpu", root):
        files = new / "cpu.max", old / "cpu.cfs_quota_us", old / "cpu.cfs_period_us"
        limit = " ".join(map(read_system_file, files)).split()
        if len(limit) >= 2 and limit[0].isdigit():
            quota = min(quota, int(limit[0]) / int(limit[1]))
    return quota


def default_threads() -> int:
    """The least that the CPU affinity, the container, the environment and the host allow."""
    limits = [config.NUMBA_NUM_THREADS, container_quota(), host_limit()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdigit() and int(asked):
        limits.append(int(asked))
    return max(1, math.ceil(min(limits)))


def _prange_is_safe() -> bool:
    if _forked(os.getpid()):
        return False
    fan_out_address()
    return numba.threading_layer() != "workqueue" or threading.active_count() == 1


@functools.lru_cache(256)
def _share_out(first: int, count: int, workers: int) -> Any:
    """Each worker's range of tasks."""
    edges = first + np.arange(workers + 1) * count // workers
    queues = np.zeros((workers, QUEUE_WIDTH), np.int64)
    queues[:, NEXT], queues[:, STOP] = edges[:-1], edges[1:]
    return queues


class Team:
    """The threads of one call. A team is used from one Python thread at a time."""

    def __init__(self, size: int | None = None) -> None:
        self.asked = size
        self.size = default_threads() if size is None else min(size, MOST_THREADS)
        self._pool: tuple[int, ThreadPoolExecutor] | None = None

    def run(self, kernel: Any, tasks: int, cycles: float, *args: Any) -> None:
        """Call ``kernel(task, worker, *args)`` for every task; ``cycles`` guesses the total."""
        if cycles < WORTH_SHARING:
            kernel(0, 0, _share_out(0, tasks, 1).copy(), args)
            return
        first = 0
        while first < tasks:
            threads = _PACE.allow(self.size)
            workers = min(threads, tasks)
            count = min(max(workers, int(tasks * workers * SLICE / cycles)), tasks - first)
            job = _share_out(first, count, workers).copy(), args
            if workers == 1:
                kernel(0, 0, *job)
            elif _prange_is_safe():
                self._on_numba_threads(kernel, threads, workers, job)
            else:
                self._on_python_threads(kernel, workers, job)
            first += count

    @functools.cached_property
    def _hosts_numba_threads(self) -> int:
        return int(numba.get_num_threads())

    def _on_numba_threads(self, kernel: Any, threads: int, workers: int, job: _Job) -> None:
        """OpenMP ends and starts threads when their number changes, so it ignores ``workers``."""
        before = threads = min(threads, config.NUMBA_NUM_THREADS)
        try:
            if threads != self._hosts_numba_threads:
                before = numba.get_num_threads()  # local to the calling thread
                numba.set_num_threads(threads)
            kernel(fan_out_address(), workers, *job)
        finally:
            if threads != before:
                numba.set_num_threads(before)
        if workers <= threads:  # or some had to wait their turn
            queues = job[0]
            _PACE.record(threads, queues.item(WALL) * 1e-9, queues.item(BUSIEST) * 1e-9)

    def _on_python_threads(self, kernel: Any, workers: int, job: _Job) -> None:
        if self._pool is None or self._pool[0] != os.getpid():
            self._pool = os.getpid(), ThreadPoolExecutor(self.size - 1, "fastlloyd")
        others = [self._pool[1].submit(kernel, 0, worker, *job) for worker in range(1, workers)]
        try:
            kernel(0, 0, *job)
            others = [other for other in others if not other.cancel()]  # no task is left for them
            wait(others)
        finally:
            wait(others)  # even after Ctrl-C: they are reading the caller's memory
        for other in others:
            other.result()


def side_by_side(team: Team, function: Callable[[Any], T], jobs: Iterable[Any]) -> Iterator[T]:
    """Map over short jobs in order, one on each of the team's threads.

    Only a few jobs are taken ahead of the results, so there may be any number of them.
    """
    started: deque[Future[T]] = deque()
    with ThreadPoolExecutor(team.size, "fastlloyd") as pool:
        try:
            for job in jobs:
                started.append(pool.submit(function, job))
                if len(started) >= _JOBS_AHEAD * team.size:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
