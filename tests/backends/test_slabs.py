"""A mapped file that is larger than memory is read in order, and gives the same bits."""

import numpy as np
import pytest
from support import assert_same, blobs

import fastlloyd
from fastlloyd.backends import slabs
from fastlloyd.data import memory
from fastlloyd.search import screening


@pytest.fixture
def too_large(tmp_path, monkeypatch):
    """Gives a function that maps an array, and the list of the addresses then read in."""
    read = []
    monkeypatch.setattr(memory, "LEAST_BUDGET", 0)
    monkeypatch.setattr(memory, "_CACHED_SHARE", 0)
    monkeypatch.setattr(slabs, "_read_in", lambda X, real=slabs._read_in: read.append(X) or real(X))

    def mapped(X):
        monkeypatch.setattr(slabs, "available_memory", lambda: 2 * X.nbytes)
        np.save(tmp_path / "rows.npy", X)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    return mapped, read


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "hierarchical"},
        {"init": "hierarchical", "max_iter": 0},
        {"metric": "cosine", "n_init": 2},
        {"sample_weight": np.arange(3001) % 3, "init": "hierarchical"},
        {"refine": True},
        {"verify": True},
        {"train_size": 1000},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("method", ["auto", "lloyd", "yinyang", "hamerly"])
def test_slabs_give_the_bits_of_memory(too_large, method, options):
    X, (mapped, read) = blobs(3001, 20, dtype=np.float32), too_large
    options = {"random_state": 0, "n_threads": 2, "max_iter": 12} | options
    result = fastlloyd.kmeans(mapped(X), 150, algorithm=method, **options)
    assert_same(result, fastlloyd.kmeans(X, 150, **options))
    assert read or method == "hamerly"
    np.testing.assert_array_equal(
        fastlloyd.nearest(mapped(X), X[:9])[0], fastlloyd.nearest(X, X[:9])[0]
    )


def test_each_iteration_reads_the_slabs_once_in_order(too_large):
    X, (mapped, read) = blobs(20_000, 2), too_large
    result = fastlloyd.kmeans(mapped(X), 200, init=X[:200], max_iter=5, tol=0)
    assert result.stats.algorithm == "cohort"
    np.testing.assert_array_equal(np.concatenate(read), np.tile(X, (6, 1)))


def test_duplicates_are_merged_into_memory(too_large):
    X, (mapped, read) = np.tile(blobs(500, 2), (40, 1)), too_large
    options = {"init": X[:20], "max_iter": 5}
    assert_same(fastlloyd.kmeans(mapped(X), 20, **options), fastlloyd.kmeans(X, 20, **options))
    assert not read


def test_ranking_keeps_to_the_files_order(too_large, monkeypatch):
    X = blobs(3001, 20, dtype=np.float32)
    expected = fastlloyd.nearest(X, X[:50], 3)
    monkeypatch.setattr(screening, "rank_by_sketches", lambda *_: pytest.fail("it sorts the rows"))
    np.testing.assert_array_equal(fastlloyd.nearest(too_large[0](X), X[:50], 3), expected)
