"""Limits that move most rows, and limits by weight."""

import signal
import time
import tracemalloc
from functools import partial

import numpy as np

import fastlloyd

from .datasets import load
from .timing import fastest, row

#: Seconds between the signals that stand in for Ctrl-C.
TICK = 0.02


def _cases():
    random, cities = np.random.default_rng(0), load("cities")
    yield "cities", cities, 1000, {"size_max": 250}
    yield "20,000 cities", random.permutation(cities)[:20_000], 4000, {"size_min": 5}
    X = random.normal(size=(100_000, 32))
    X[:5000] += 10 * random.normal(size=(20, 32))[random.integers(20, size=5000)]
    yield "100,000 x 32, 95% in one blob", X, 100, {"size_min": 1000}
    X = random.normal(size=(100_000, 32)) * (random.random((100_000, 1)) >= 0.2)
    yield "100,000 x 32, 20% zeros", X, 1000, {"size_max": 110}
    X = random.normal(size=(1000, 3)) + 10 * np.eye(4, 3)[random.integers(4, size=1000)]
    X[7, 1] = 1e12
    yield "four blobs and a cell of 1e12", X, 5, {"size_min": 50}
    weights = np.ceil(random.lognormal(3, 1, len(cities)))
    low, high = np.round(np.array([0.95, 1.05]) * weights.sum() / 200).tolist()
    yield (
        "weighted cities",
        cities,
        200,
        {"sample_weight": weights, "weight_min": low, "weight_max": high},
    )


def _deafness(action):
    """The longest time for which a signal had to wait."""
    heard = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
    action()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return float(np.diff([*heard, time.perf_counter()]).max())


def _against_scipy():
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    X = np.random.default_rng(0).permutation(load("cities"))[:2000]
    model = fastlloyd.kmeans(X, 1000, max_iter=0, random_state=0)
    ours, labels = fastest(partial(model.predict, X, size_max=2))
    seats = np.repeat(cdist(X, model.centers, "sqeuclidean"), 2, axis=1)
    theirs, best = fastest(partial(linear_sum_assignment, seats), most=1)
    same = np.isclose(seats[np.arange(len(X)), 2 * labels].sum(), seats[best].sum(), rtol=1e-12)
    row("data", "one labelling, s", "SciPy's dense solver, s", "the same cost")
    row("2,000 cities, k = 1,000, size_max=2", ours, theirs, same)


def tight_limits():
    """Memory and the wait for Ctrl-C are those of the first two iterations, which are the worst."""
    row("data", "k", "limits", "seconds", "iterations", "peak, MB", "longest wait for Ctrl-C, s")
    for name, X, k, options in _cases():
        fit = partial(fastlloyd.kmeans, X, k, random_state=0, **options)
        tracemalloc.start()
        deaf = _deafness(partial(fit, max_iter=1))
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        seconds, result = fastest(fit, most=1)
        limits = {key: value for key, value in options.items() if key != "sample_weight"}
        row(name, k, limits, seconds, result.n_iter, peak, deaf)
    _against_scipy()
