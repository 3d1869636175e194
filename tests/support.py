"""Data and checks that the tests share."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np

from fastlloyd.algorithms import ALGORITHMS
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.screening.sketch import sketch_rows

EVERY_ALGORITHM = ["auto", *ALGORITHMS]


def blobs(n, d, clusters=10, seed=0, dtype=np.float64, spread=3.0):
    random = np.random.default_rng(seed)
    centers = random.normal(size=(clusters, d)) * spread
    return (centers[random.integers(clusters, size=n)] + random.normal(size=(n, d))).astype(dtype)


def _far_groups(random, n, d):
    return random.normal(size=(n, d)) + 1e7 * random.integers(3, size=(n, 1))


def _sentinel(random, n, d):
    return np.vstack((random.normal(size=(n - 1, d)) * 1e-3, np.full((1, d), 1e30)))


def _fill_values(random, n, d):
    """A few cells of many sizes, around and far beyond what the screen clamps."""
    sizes = random.choice([-1, 1], (n, d)) * 2.0 ** random.choice([26, 31, 33, 37, 40, 120], (n, d))
    X = np.where(random.random((n, d)) < 0.1 / d, sizes, random.normal(size=(n, d)))
    X[-1, 0] = 9.97e36
    return X


#: Kinds of data on which screens and bounds go wrong.
AWKWARD = {
    "blobs": lambda random, n, d: blobs(n, d, seed=random.integers(1000)),
    "ties": lambda random, n, d: random.integers(3, size=(n, d)).astype(float),
    "near_ties": lambda random, n, d: (
        random.integers(3, size=(n, d)) + random.normal(size=(n, d)) * 1e-7
    ),
    "duplicates": lambda random, n, d: random.normal(size=(n // 8 + 1, d))[
        random.integers(n // 8 + 1, size=n)
    ],
    "bytes": lambda random, n, d: random.integers(256, size=(n, d)).astype(float),
    "offset": lambda random, n, d: 1e6 + random.normal(size=(n, d)),
    "far_groups": _far_groups,
    "heavy_tails": lambda random, n, d: random.standard_cauchy((n, d)) ** 3,
    "unscaled": lambda random, n, d: random.normal(size=(n, d)) * np.logspace(-20, 10, d),
    "huge": lambda random, n, d: random.normal(size=(n, d)) * 1e30,
    "tiny": lambda random, n, d: random.normal(size=(n, d)) * 1e-41,
    "sentinel": _sentinel,
    "fill_values": _fill_values,
}


def awkward(kind, n, d, seed=0, dtype=np.float64):
    return AWKWARD[kind](np.random.default_rng(seed), n, d).astype(dtype)


def sketch_centers(team, sketcher, screen, centers):
    return sketch_rows(team, sketcher, screen, view_rows(centers), np.arange(len(centers)))


def assert_same(result, expected):
    """The same bits."""
    np.testing.assert_array_equal(np.asarray(result.labels), np.asarray(expected.labels))
    np.testing.assert_array_equal(result.centers, expected.centers, strict=True)
    assert (result.inertia, result.n_iter) == (expected.inertia, expected.n_iter)


def peak_bytes(job):
    """The most that a second call holds at once. The first may compile, which allocates too."""
    job()
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def start_python(code, *args, **env):
    """Run code in a new process that can import the tests' modules. None unsets a variable."""
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parent), **env}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)],
        env={name: str(value) for name, value in env.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()


def run_python(code, *args, **env):
    return finish(start_python(code, *args, **env))
