"""The contract in plain Python and fractions. It shares no code with fastlloyd."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


def distances(X, centers):
    """The n x k table: 16 interleaved partial sums, joined by halves."""
    X, centers = np.asarray(X, np.float64), np.asarray(centers, np.float64)
    sums = np.zeros((len(X), len(centers), 16))
    for j in range(X.shape[1]):
        sums[:, :, j % 16] += np.square(X[:, None, j] - centers[None, :, j])
    for half in (8, 4, 2, 1):
        sums = sums[:, :, :half] + sums[:, :, half:]
    return sums[:, :, 0]


def exact(values):
    """An object array of fractions."""
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values, np.float64))


def rounded(value, dtype):
    if dtype == np.float64:
        return float(value)
    near = np.float32(float(value))
    choices = near, np.nextafter(near, np.float32("inf")), np.nextafter(near, np.float32("-inf"))
    return float(
        min(choices, key=lambda c: (abs(Fraction(float(c)) - value), c.view(np.int32) & 1))
    )


def mean(X, weights, dtype):
    weights = exact(weights)
    return np.array([rounded(total / weights.sum(), dtype) for total in weights @ exact(X)])


def unit(X):
    return X * (1 / np.sqrt(distances(X, np.zeros((1, X.shape[1])))))


def relocate(X, weights, labels, own, k):
    labels, taken = labels.copy(), []
    candidates = iter(sorted(np.flatnonzero((own > 0) & (weights > 0)), key=lambda i: (-own[i], i)))
    for empty in [c for c in range(k) if not weights[labels == c].any()]:
        for i in candidates:
            last = np.count_nonzero(weights[labels == labels[i]]) == 1
            if not last and not any((X[i] == X[j]).all() for j in taken):
                labels[i] = empty
                taken.append(i)
                break
    return labels, bool(taken)


class Answer(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int


def lloyd(X, init, weights=None, max_iter=300, tol=0.0, cosine=False):
    dtype = np.float32 if X.dtype in ("f4", "f2", "u1", "i1") else np.float64
    X, centers = X.astype(np.float64), np.array(init, dtype).astype(np.float64)
    if cosine:
        X, centers = unit(X), unit(centers).astype(dtype).astype(np.float64)
    weights, rows, k = np.ones(len(X)) if weights is None else weights, np.arange(len(X)), len(init)

    def inertia(labels):
        return float(exact(weights) @ exact(distances(X, centers)[rows, labels]))

    n_iter = 0
    while n_iter < max_iter:
        table, before, n_iter = distances(X, centers), centers.copy(), n_iter + 1
        labels = table.argmin(axis=1)
        members, relocated = relocate(X, weights, labels, table[rows, labels], k)
        for c in range(k):
            if weights[own := members == c].any():
                center = mean(X[own], weights[own], np.float64 if cosine else dtype)
                if center.any() or not cosine:
                    centers[c] = unit(center[None])[0].astype(dtype) if cosine else center
        shifts = distances(centers, before).diagonal()
        small = not relocated and math.fsum(shifts) <= tol * X.var(axis=0).mean()
        if small and np.bincount(labels, weights, k) @ shifts <= 10 * tol * inertia(labels):
            break
    labels = distances(X, centers).argmin(axis=1)
    return Answer(centers.astype(dtype), labels, inertia(labels), n_iter)


def winner(masses, ticket):
    running = np.cumsum(masses)
    return int(np.argmax(running > Fraction(ticket) * running[-1]))


def plus_plus(X, k, seed, weights=None, trials=None):
    random = np.random.RandomState(seed)
    weights = exact(np.ones(len(X)) if weights is None else weights)
    seeds = [winner(weights, random.random_sample())]
    closest = distances(X, X[seeds])[:, 0]
    for tickets in random.random_sample((k - 1, trials or 2 + int(math.log(k)))):
        if not (masses := weights * exact(closest)).any():
            return seeds + seeds[:1] * (k - len(seeds))
        candidates = [winner(masses, ticket) for ticket in tickets]
        options = np.minimum(closest, distances(X, X[candidates]).T)
        best = np.argmin(exact(options) @ weights)
        seeds.append(candidates[best])
        closest = options[best]
    return seeds
