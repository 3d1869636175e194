"""``near_duplicates`` against a NumPy product for each cluster."""

from functools import partial

import numpy as np

import fastlloyd

from .datasets import load
from .timing import apart, fastest, row

THRESHOLDS = 0.9, 0.95, 0.99


def _clusters(labels):
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _products(X, labels, threshold):
    """The rival's timed work: each cluster's near pairs, for rows of unit length, and no rule."""
    pairs = []
    for rows in _clusters(labels):
        members = X[rows]
        pairs.append(np.flatnonzero(members @ members.T >= threshold))
    return pairs


def _by_the_rule(X, labels, threshold):
    """From float64 products, as float32 ones put a few pairs on the wrong side."""
    representatives = np.arange(len(X))
    for rows in _clusters(labels):
        units = X[rows].astype(np.float64)
        units /= np.linalg.norm(units, axis=1)[:, None]
        # Without the copy, NumPy calls syrk, which can crash OpenBLAS at this size.
        near, undecided = units @ units.T.copy() >= threshold, np.ones(len(rows), np.bool_)
        for first in range(len(rows)):
            if undecided[first]:
                representatives[rows[undecided & near[first]]] = rows[first]
                undecided &= ~near[first]
    return representatives


def _time(ours, name, labels):
    X, find = load(name), fastlloyd.near_duplicates if ours else _products
    find(X[:100], labels[:100], 0.9)
    return [fastest(partial(find, X, labels, threshold))[0] for threshold in THRESHOLDS]


def near_duplicates(workloads=(("tokens", 8192), ("tokens", 1024), ("text", 1024))):
    row("data", "k", "threshold", "duplicates", "seconds", "NumPy's", "times faster", "the same")
    for name, k in workloads:
        X = load(name)
        labels = fastlloyd.kmeans(X, k, metric="cosine", max_iter=0, random_state=0).labels
        times = zip(
            apart(_time, True, name, labels), apart(_time, False, name, labels), strict=True
        )
        for threshold, (ours, theirs) in zip(THRESHOLDS, times, strict=True):
            found = fastlloyd.near_duplicates(X, labels, threshold)
            share = f"{np.mean(found != np.arange(len(X))):.1%}"
            same = np.array_equal(found, _by_the_rule(X, labels, threshold))
            row(name, k, threshold, share, ours, theirs, theirs / ours, same)
