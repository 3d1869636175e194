"""The calls that a fitted model serves, against scikit-learn's and faiss's."""

import warnings
from functools import partial

import numpy as np

import fastlloyd

from .datasets import load
from .timing import apart, faiss_settings, fastest, row


def _fitted(estimator, X, k):
    model = estimator(k, init=X[:k], max_iter=1).fit(X[:k])
    model.cluster_centers_ = X[:k] + np.float32(0.25)
    return model


def _calls(ours):
    import faiss
    from sklearn.cluster import KMeans

    X, estimator = load("sift"), fastlloyd.KMeans if ours else KMeans
    search, rows = fastlloyd.nearest if ours else faiss.knn, X[-10_000:]
    wide = np.random.default_rng(0).standard_normal((40, 300_000), np.float32)
    return {
        "`predict`, 16 rows, k = 16,384": partial(_fitted(estimator, X, 16_384).predict, rows[:16]),
        "`nearest`, m = 1,000 of 4,096": partial(search, rows[:2000], X[:4096] + 0.25, 1000),
        "`nearest`, m = k = 4,096": partial(search, rows[:2000], X[:4096] + 0.25, 4096),
        "`transform`, 10,000 rows, k = 4,096": partial(_fitted(estimator, X, 4096).transform, rows),
        "a fit of 40 x 300,000, k = 3": partial(estimator(3, random_state=0).fit, wide),
    }


def _time(ours):
    warnings.simplefilter("ignore")
    calls = _calls(ours)
    for call in calls.values():
        call()
    return {name: fastest(call, budget=1.0, most=200)[0] for name, call in calls.items()}


def serving():
    turns = [(apart(_time, True), apart(_time, False, **faiss_settings())) for _ in range(2)]
    row("call", "ms", "the peer's", "ratio")
    for name in turns[0][0]:
        ours, theirs = (min(turn[side][name] for turn in turns) for side in (0, 1))
        row(name, 1e3 * ours, 1e3 * theirs, ours / theirs)
