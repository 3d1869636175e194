"""``near_duplicates`` against its rule in plain NumPy."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import awkward, blobs, peak_bytes, run_python

import fastlloyd
from fastlloyd.curation import near_duplicates as workflow
from fastlloyd.curation import pair_search as kernel


def squares(differences):
    """The contract's sum, for each row."""
    padded = np.pad(differences**2, ((0, 0), (0, -differences.shape[1] % 16)))
    sums = sum(np.hsplit(padded, padded.shape[1] // 16))
    while sums.shape[1] > 1:
        sums = np.add(*np.hsplit(sums, 2))
    return sums[:, 0]


def by_the_rule(X, labels, threshold):
    units = X * (1 / np.sqrt(squares(X.astype(np.float64))))[:, None]
    found, kept = np.arange(len(X)), {label: [] for label in labels}
    for row, label in enumerate(labels):
        near = squares(units[kept[label]] - units[row]) <= max(2 - 2 * threshold, 2.0**-70)
        if near.any():
            found[row] = kept[label][near.argmax()]
        else:
            kept[label].append(row)
    return found


def middling_threshold(X):
    """One at which about half of the rows have a neighbour."""
    units = X / np.linalg.norm(X.astype(np.float64), axis=1)[:, None]
    return min(float(np.median((units @ units.T - 3 * np.eye(len(X))).max(axis=1))), 1.0)


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(kernel, "HEAD", 40)
    monkeypatch.setattr(kernel, "TAIL", 50)


@pytest.mark.parametrize("d", [1, 3, 16, 45])
@pytest.mark.parametrize(
    "kind",
    ["blobs", "ties", "near_ties", "duplicates", "offset", "heavy_tails", "unscaled", "tiny"],
)
def test_the_rule_on_awkward_rows(kind, d, short_rounds):
    X = awkward(kind, 300, d)
    X = X[X.any(axis=1)]
    labels = np.random.default_rng(0).choice(5, len(X), p=[0.7, 0.2, 0.09, 0, 0.01])
    for threshold in (middling_threshold(X), 1.0):
        expected = by_the_rule(X, labels, threshold)
        for n_threads in (1, 3):
            found = fastlloyd.near_duplicates(X, labels, threshold, n_threads=n_threads)
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int8])
def test_every_type_of_row_and_a_long_list_of_kept_rows(dtype):
    X = (blobs(500, 20) * 5 + 60).astype(dtype)
    labels, threshold = np.zeros(500, int), middling_threshold(X)
    expected = by_the_rule(X, labels, threshold)
    assert 200 < len(set(expected)) < 450
    np.testing.assert_array_equal(fastlloyd.near_duplicates(X, labels, threshold), expected)


@pytest.mark.parametrize("d", [4, 64])
@pytest.mark.parametrize("rounded", ["earlier", "later"])
def test_pairs_at_the_threshold_are_left_to_the_definition(d, rounded):
    """Without the margin for either row's code, pairs just inside are lost.

    Each cluster has a far row, which is its screen's origin, and then a pair. One of the two lies
    along an axis from the origin, so that its code is exact and only the other's error counts.
    """
    random, angle = np.random.default_rng(0), 1e-3 if d < 16 else 0.05
    origins = random.normal(size=(300, d))
    origins[:, 0] = 3
    origins /= np.linalg.norm(origins, axis=1)[:, None]
    exact = origins * np.r_[-1, np.ones(d - 1)]
    sideways = random.normal(size=(300, d))
    sideways -= exact * (sideways * exact).sum(axis=1)[:, None]
    sideways /= np.linalg.norm(sideways, axis=1)[:, None]
    angles = angle * (1 + np.resize([-1e-7, 1e-7], (300, 1)))
    other = exact * np.cos(angles) + sideways * np.sin(angles)
    pair = (other, exact) if rounded == "earlier" else (exact, other)
    found = fastlloyd.near_duplicates(
        np.vstack((origins, *pair)), np.arange(900) % 300, np.cos(angle)
    )
    np.testing.assert_array_equal(found[600:], np.arange(600, 900) - np.resize([300, 0], 300))


def test_only_kept_rows_stand_for_others():
    """The second row is near both, but the third is not near the first."""
    angles = np.array([0, 0.2, 0.4, 0.3, 0.1])
    X = np.c_[np.cos(angles), np.sin(angles)]
    assert fastlloyd.near_duplicates(X, [0] * 5, np.cos(0.25)).tolist() == [0, 0, 2, 2, 0]
    assert fastlloyd.near_duplicates(X, [7, -1, -1, 7, 9], np.cos(0.25)).tolist() == [0, 1, 1, 3, 4]


def test_multiples_of_a_row_have_a_similarity_of_one():
    X = blobs(1, 30) * np.random.default_rng(0).uniform(0.1, 10, (50, 1))
    assert not fastlloyd.near_duplicates(X, np.zeros(50, int), 1).any()


def test_results_models_estimators_and_tables():
    X = blobs(200, 6)
    table = pd.DataFrame(X + 50, columns=list("abcdef"))
    result = fastlloyd.kmeans(table, 4, standardize=True, random_state=0)
    expected = by_the_rule(result._prepare(table), result.labels, 0.97)
    assert 20 < len(set(expected)) < 180
    estimator = fastlloyd.KMeans(4, standardize=True, random_state=0).fit(table)
    shuffled = table[list("fedcba")].assign(note="text")
    for fit in (result, result._without_rows(), estimator):
        np.testing.assert_array_equal(fastlloyd.near_duplicates(shuffled, fit, 0.97), expected)


def test_a_giant_cluster_takes_little_memory():
    X = np.random.default_rng(0).standard_normal((12_000, 16), np.float32)
    X[-1] = 2 * X[5000]
    labels = np.zeros(len(X), np.int32)
    found = fastlloyd.near_duplicates(X, labels, 0.9999)
    peak = peak_bytes(lambda: fastlloyd.near_duplicates(X, labels, 0.9999, n_threads=2))
    assert found.tolist() == [*range(11_999), 5000] and peak < 3e6


def test_a_file_larger_than_memory(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", X := blobs(400, 20))
    labels = np.random.default_rng(0).choice(12, 400, p=[0.05] * 5 + [0.5] + [0.05] * 5 + [0])
    expected = by_the_rule(X, labels, threshold := middling_threshold(X))
    monkeypatch.setattr(workflow, "available_memory", lambda: 2 * X[:70].nbytes)
    search, in_memory = workflow._search, []

    def watched(team, rows, *others):
        in_memory.append(0 if workflow.is_mapped(rows) else len(rows))
        return search(team, rows, *others)

    monkeypatch.setattr(workflow, "_search", watched)
    found = fastlloyd.near_duplicates(np.load(tmp_path / "x.npy", "r"), labels, threshold)
    np.testing.assert_array_equal(found, expected)
    assert 40 < max(in_memory) <= 70 and in_memory.count(0) == 1


def with_row(value):
    X = blobs(40, 3)
    X[17] = value
    return X


@pytest.mark.parametrize(
    ("X", "labels", "threshold", "message"),
    [
        (with_row(1), [0] * 40, 95, "from -1 to 1, not 95"),
        (with_row(1), [0] * 40, np.nan, "from -1 to 1"),
        (with_row(1), [0] * 40, "0.9", "must be a number"),
        (with_row(1), [0] * 39, 0.9, "each of the 40 rows"),
        (with_row(1), [0.5] * 40, 0.9, "an integer"),
        (with_row(0), [0] * 40, 0.9, "row 17 of X is all zeros"),
        (with_row(np.nan), [0] * 40, 0.9, "NaN in row 17"),
        (with_row(np.inf), [0] * 40, 0.9, "infinity in row 17"),
        (with_row(1e200), [0] * 40, 0.9, "outside the supported range"),
        (sp.csr_array(with_row(1)), [0] * 40, 0.9, "not work with a sparse matrix"),
    ],
)
def test_bad_input(X, labels, threshold, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastlloyd.near_duplicates(X, labels, threshold)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="guard pages")
@pytest.mark.parametrize("side", ["start", "end"])
def test_the_kernel_stays_inside_its_arrays(side):
    code = """
import sys, numpy as np, fastlloyd, guard_pages, support
from fastlloyd.curation import pair_search as kernel
def work():
    for kernel.HEAD in (2048, 33):
        for n, d in ((1, 1), (70, 3), (131, 17), (300, 48)):
            X = support.blobs(n, d, dtype=np.float32)
            yield fastlloyd.near_duplicates(X, np.arange(n) % 7 // 6, 0.92).tolist()
expected = list(work())
guard_pages.guard(sys.argv[1])
print(list(work()) == expected)
"""
    assert run_python(code, side) == "True"
