"""How everything here is timed, and printed."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

from fastlloyd.kernels.simd.target import AVX2, AVX512

ITERATIONS = 25


def fastest(action, budget=3.0, most=20):
    """The least time of as many runs as start within ``budget`` seconds, and the last result."""
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        began = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - began)
    return min(times), result


def take_turns(actions, rounds=3):
    """Each action's least time and its result. Taking turns shares out a machine's slow spells."""
    best = {}
    for _ in range(rounds):
        for name, action in actions.items():
            seconds, result = fastest(action, budget=0.2)
            best[name] = min(seconds, best.get(name, [seconds])[0]), result
    return best


def apart(function, *args, **env):
    """Call a function in a new process, so that no two libraries' threads or BLAS meet."""
    with mock.patch.dict(os.environ, env), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def faiss_settings():
    """The OpenBLAS inside faiss's wheel does not recognise recent CPUs, and needs to be told."""
    return {"OPENBLAS_CORETYPE": "SkylakeX" if AVX512 else "Haswell"} if AVX2 else {}


def fixed(start):
    """The options of a run of ``ITERATIONS`` iterations from ``start``."""
    return {"n_clusters": len(start), "init": start, "max_iter": ITERATIONS, "tol": 0}


def row(*cells):
    """A row of a Markdown table."""
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
