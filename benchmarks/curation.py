"""``near_duplicates``: the exact search against NumPy's products, and what probes miss."""

from functools import partial

import numpy as np

import fastlloyd

from .datasets import load
from .timing import apart, fastest, row

THRESHOLD, BLOCK = 0.9, 2000


def _products(name):
    """The rival only counts the near pairs, of rows with unit length, each block with the later."""
    X = load(name)

    def count():
        blocks = range(0, len(X), BLOCK)
        return sum(np.count_nonzero(X[i:] @ X[i : i + BLOCK].T.copy() >= THRESHOLD) for i in blocks)

    return fastest(count, most=1)[0]


def near_duplicates():
    row("data", "k", "probes", "seconds", "duplicates", "fewer than with all")
    for name, k in ("text", 1024), ("tokens", 8192):
        X, exact = load(name), None
        model = fastlloyd.kmeans(X, k, metric="cosine", max_iter=0, random_state=0)
        for probes in "all", 4, 2, 1:
            search = partial(fastlloyd.near_duplicates, X, model, THRESHOLD, probes)
            seconds, found = fastest(search)
            count = np.count_nonzero(found != np.arange(len(X)))
            exact = exact or count
            row(name, k, probes, seconds, count, f"{1 - count / exact:.2%}")
    row("text", "", "NumPy's products", apart(_products, "text"), "", "")
