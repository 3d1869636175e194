"""Elkan's and Hamerly's algorithms compute the distances that their papers do, and no others."""

import numpy as np
import oracle
import pytest
from support import assert_same, awkward, blobs

import fastlloyd
from fastlloyd.algorithms import hamerly
from fastlloyd.data import memory
from fastlloyd.kernels.simd.target import LANES

pytestmark = pytest.mark.filterwarnings("ignore::fastlloyd.EmptyClusterWarning")


def passes(X, path):
    """For each set of centres: the distances to rows, the last moves, and the half distances."""
    for before, centers in zip([path[0], *path], path, strict=False):
        halves = np.sqrt(oracle.distances(centers, centers)) / 2
        np.fill_diagonal(halves, np.inf)
        yield (
            np.sqrt(oracle.distances(X, centers)),
            np.linalg.norm(centers - before, axis=1),
            halves,
        )


def elkans_counts(X, path):
    rows, own, upper = np.arange(len(X)), np.zeros(len(X), int), np.full(len(X), np.inf)
    lower = np.zeros((len(X), len(path[0])))
    for table, moves, halves in passes(X, path):
        upper, lower, measured = upper + moves[own], lower - moves, np.zeros(table.shape, bool)
        for c in range(len(moves)):
            due = upper > np.maximum(lower[:, c], halves[own, c])
            measured[due, own[due]] = True
            upper[due] = lower[due, own[due]] = table[due, own[due]]
            due &= upper > np.maximum(lower[:, c], halves[own, c])
            measured[due, c], lower[due, c] = True, table[due, c]
            won = rows[due & (table[:, c] < upper)]
            own[won], upper[won] = c, table[won, c]
        yield measured.sum()


def hamerlys_counts(X, path):
    own, upper, lower = np.zeros(len(X), int), np.full(len(X), np.inf), np.zeros(len(X))
    for number, (table, moves, halves) in enumerate(passes(X, path)):
        upper += moves[own]
        lower -= np.where(np.isinf(halves), 0, moves).max(axis=1)[own]
        limit = np.maximum(lower, halves.min(axis=1)[own])
        doubtful = (upper > limit) & (number > 0)
        upper[doubtful] = table[doubtful, own[doubtful]]
        due = upper > limit
        own[due], (upper[due], lower[due]) = table[due].argmin(axis=1), np.sort(table[due]).T[:2]
        yield doubtful.sum() + due.sum() * len(moves)


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize(
    ("name", "counts"), [("elkan", elkans_counts), ("hamerly", hamerlys_counts)]
)
def test_every_pass_counts_as_the_paper_does(name, counts, d):
    X, k = blobs(4000, d, clusters=30), 40
    path = [X[:k]]
    options = {"init": X[:k], "max_iter": 12, "empty": "keep"}  # relocating measures every row
    result = fastlloyd.kmeans(
        X, k, algorithm=name, callback=lambda step: path.append(step.centers), **options
    )
    ours = [step.distances.screened + step.distances.exact for step in result.history]
    last_panel = LANES * k if name == "hamerly" else 0
    np.testing.assert_allclose(ours, list(counts(X, path[:-1])), rtol=0.01, atol=last_panel)
    assert all(step.distances.center >= k * (k - 1) / 2 for step in result.history[1:])


@pytest.mark.slow
def test_hamerlys_bounds_on_bytes_prune_nearly_as_the_papers_do():
    X, k = np.rint(blobs(4000, 96, clusters=30, spread=0.6) * 20), 100
    path = [X[:k]]
    options = {"init": X[:k], "max_iter": 25, "empty": "keep", "algorithm": "hamerly"}
    result = fastlloyd.kmeans(X, k, callback=lambda step: path.append(step.centers), **options)
    ours = sum(step.distances.screened + step.distances.exact for step in result.history)
    assert ours <= 1.2 * sum(hamerlys_counts(X, path[:-1]))


@pytest.mark.parametrize("k", [1, 2, 33])
@pytest.mark.parametrize("name", ["elkan", "hamerly"])
def test_ties_copies_of_a_centre_and_several_slabs(name, k, monkeypatch):
    monkeypatch.setattr(hamerly, "_SLAB_BYTES", 0)
    X = awkward("ties", 5001, 3)
    options = {"init": X[:k], "max_iter": 6, "n_threads": 2, "empty": "keep"}
    expected = fastlloyd.kmeans(X, k, algorithm="plain", **options)
    assert_same(fastlloyd.kmeans(X, k, algorithm=name, **options), expected)


def test_elkans_table_of_centres_counts_towards_its_memory(monkeypatch):
    X, k = blobs(2000, 2), 2000
    monkeypatch.setattr(memory, "available_memory", lambda: 1.5 * 4 * len(X) * k)
    with pytest.raises(MemoryError, match="algorithm='elkan'"):
        fastlloyd.kmeans(X, k, init=X, algorithm="elkan")
