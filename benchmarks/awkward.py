"""Data that is marred in a few places, or stored in a small type, against the same data plain."""

from functools import partial

import numpy as np

import fastlloyd
from tests.unkind import FAMILIES, unkind

from .datasets import common_start, load
from .timing import fixed, row, take_turns

ROWS, COLUMNS, CLUSTERS = 50_000, 64, 256


def _blobs(random):
    centers = 3 * random.standard_normal((CLUSTERS, COLUMNS), np.float32)
    noise = random.standard_normal((ROWS, COLUMNS), np.float32)
    return centers[random.integers(CLUSTERS, size=ROWS)] + noise


def _with(X, places, values):
    marred = X.copy()
    marred[places] = values
    return marred


def cases():
    random = np.random.default_rng(0)
    X, some = _blobs(random), random.random(ROWS)
    one_hot = np.eye(8, dtype=np.float32)[random.integers(8, size=(ROWS, COLUMNS // 8))]
    return X, {
        "one cell of 9.97e36": _with(X, (7, 3), 9.97e36),
        "9.97e36 in 1% of one column": _with(X, (some < 0.01, 3), 9.97e36),
        "one cell of 1e9": _with(X, (7, 3), 1e9),
        "-999 in 5% of one column": _with(X, (some < 0.05, 3), -999),
        "-999 in 5% of the rows": _with(X, some < 0.05, -999),
        "one column 100 times wider": _with(X, (slice(None), 3), 100 * X[:, 3]),
        "half of the rows zero": _with(X, some < 0.5, 0),
        "an offset of 1e4": X + np.float32(1e4),
        "an offset of 1e4 in every other row": _with(X, slice(None, None, 2), X[::2] + 10_000),
        "one-hot columns": one_hot.reshape(ROWS, COLUMNS),
    }


def _against(name, plain, awkward):
    runs = take_turns({0: plain, 1: awkward}, 2)
    row(name, runs[1][0], runs[1][0] / runs[0][0])


def _marred_fits():
    """k-means++ and ten iterations."""
    fit = partial(fastlloyd.kmeans, init="k-means++", max_iter=10, tol=0, random_state=0)
    clean, marred = cases()
    row("data", "seconds", "times the clean data's")
    for name, X in marred.items():
        _against(name, partial(fit, clean, CLUSTERS), partial(fit, X, CLUSTERS))


def _rows_of_zeros():
    """Trimming against none, for ten iterations, and a size limit against that on clean data."""
    random = np.random.default_rng(0)
    X = _with(random.standard_normal((500_000, 32), np.float32), random.random(500_000) < 0.9, 0)
    start = X[X.any(axis=1)][:CLUSTERS]
    fit = partial(fastlloyd.kmeans, X, CLUSTERS, init=start, max_iter=10, tol=0, random_state=0)
    row("job", "seconds", "times the plain job's")
    _against("trim=0.05, with 90% of the rows zero", fit, partial(fit, trim=0.05))
    tree, sift = partial(fastlloyd.hierarchy, size_max=30, random_state=0), load("sift")
    third = _with(sift, slice(None, None, 3), 0)
    name = "a hierarchy with size_max=30, with a third of the rows zero"
    _against(name, partial(tree, sift, 8192), partial(tree, third, 8192))


def _default_starts(k=1024):
    """Whole fits from a hierarchy, which should take at most twice as long as from k-means++."""
    row("data", "seconds", "times k-means++'s", "inertia against its")
    for family in FAMILIES:
        fit = partial(fastlloyd.kmeans, unkind(family, ROWS, COLUMNS, k), k, random_state=0)
        runs = take_turns({0: partial(fit, init="k-means++"), 1: fit}, 2)
        (theirs, rival), (ours, result) = runs.values()
        row(family, ours, ours / theirs, f"{result.inertia / rival.inertia - 1:+.1%}")


def cliffs():
    for table in _marred_fits, _rows_of_zeros, _default_starts:
        table()
        print()


def small_types():
    """The race on rows whose codes do not fit in the memory budget, against float32."""
    row("data", "seconds", "times float32's")
    for name, dtype in (("sift", np.uint8), ("text", np.float16)):
        fit = partial(fastlloyd.kmeans, **fixed(common_start(X := load(name), 1024)))
        _against(f"{name} as {dtype.__name__}", partial(fit, X), partial(fit, X.astype(dtype)))
