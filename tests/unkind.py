"""Families of data that are unkind to a start: ties, copies, heavy tails and fill values.

Each is a function of a generator, n, d and k. The benchmarks use them too.
"""

import math

import numpy as np


def zipf(count):
    shares = 1 / np.arange(1, count + 1)
    return shares / shares.sum()


def with_copies(random, rows, n, shares=None):
    """``n`` rows, among which each of these is found."""
    further = random.choice(len(rows), n - len(rows), p=shares)
    return rows[random.permutation(np.r_[np.arange(len(rows)), further])]


def _normal(random, n, d):
    return random.standard_normal((n, d), np.float32)


def blobs(random, n, d, count):
    return 3 * _normal(random, count, d)[random.integers(count, size=n)] + _normal(random, n, d)


def one_hot(random, n, categories, levels):
    drawn = random.integers(levels, size=(n, categories))
    return np.eye(levels, dtype=np.float32)[drawn].reshape(n, -1)


def _copies(random, n, d, distinct, shares=None):
    return with_copies(random, _normal(random, distinct, d), n, shares)


def _filled(random, n, d, cells, value):
    X = blobs(random, n, d, 50)
    X[random.integers(n, size=cells), random.integers(d, size=cells)] = value
    return X


FAMILIES = {
    "binary": lambda r, n, d, k: r.random((n, d)) < 0.5,
    "rare ones": lambda r, n, d, k: r.random((n, d)) < 2 / d,
    "one-hot pairs": lambda r, n, d, k: one_hot(r, n, 2, max(math.isqrt(2 * k), d // 2)),
    "one-hot eights": lambda r, n, d, k: one_hot(r, n, d // 8, 8),
    "a grid": lambda r, n, d, k: np.pad(r.integers(13, size=(n, 3)), ((0, 0), (0, d - 3))),
    "counts": lambda r, n, d, k: r.poisson(2 / np.arange(1, d + 1) ** 1.5, (n, d)),
    "Cauchy tails": lambda r, n, d, k: r.standard_cauchy((n, d)),
    "log-normal lengths": lambda r, n, d, k: _normal(r, n, d) * r.lognormal(0, 1.5, (n, 1)),
    "300 cells of 1e20": lambda r, n, d, k: _filled(r, n, d, 300, 1e20),
    "many cells of -999": lambda r, n, d, k: _filled(r, n, d, n // 4, -999),
    "mostly rows of zeros": lambda r, n, d, k: blobs(r, n, d, 50) * (r.random((n, 1)) < 0.1),
    "copies by Zipf's law": lambda r, n, d, k: _copies(r, n, d, 5 * k, zipf(5 * k)),
    "twice k distinct rows": lambda r, n, d, k: _copies(r, n, d, 2 * k),
    "barely k distinct rows": lambda r, n, d, k: _copies(r, n, d, k + k // 20),
    "near copies": lambda r, n, d, k: _copies(r, n, d, k + k // 10) + _normal(r, n, d) / 100,
    "two blobs a cluster": lambda r, n, d, k: blobs(r, n, d, 2 * k),
}


def unkind(family, n, d, k, seed=0):
    return FAMILIES[family](np.random.default_rng(seed), n, d, k).astype(np.float32)
