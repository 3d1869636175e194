"""``near_duplicates`` against its rule in plain NumPy."""

import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import awkward, blobs, peak_bytes, run_python

import fastlloyd
from fastlloyd.curation import keeping
from fastlloyd.curation import near_duplicates as workflow
from fastlloyd.curation import pair_search as kernel
from fastlloyd.kernels.screening.screen import make_screen
from fastlloyd.kernels.simd.target import BYTE_DOT
from fastlloyd.search import sketching


def squares(differences):
    """The contract's sum, for each row."""
    padded = np.pad(differences**2, ((0, 0), (0, -differences.shape[1] % 16)))
    sums = sum(np.hsplit(padded, padded.shape[1] // 16))
    while sums.shape[1] > 1:
        sums = np.add(*np.hsplit(sums, 2))
    return sums[:, 0]


def by_the_rule(X, probes, threshold, old=0):
    """``probes`` has some clusters for each row. The first ``old`` rows are a corpus."""
    units = X * (1 / np.sqrt(squares(X.astype(np.float64))))[:, None]
    found, kept, probes = np.arange(len(X)), list(range(old)), np.reshape(probes, (len(X), -1))
    for row in range(old, len(X)):
        near = squares(units[kept] - units[row]) <= max(2 - 2 * threshold, 2.0**-70)
        near &= np.isin(probes[kept], probes[row]).any(axis=1)
        if near.any():
            found[row] = kept[near.argmax()]
        else:
            kept.append(row)
    return (found[old:] - old) % len(X)


def middling_threshold(X):
    """One at which about half of the rows have a neighbour."""
    units = X / np.linalg.norm(X.astype(np.float64), axis=1)[:, None]
    return min(float(np.median((units @ units.T - 3 * np.eye(len(X))).max(axis=1))), 1.0)


@pytest.fixture
def short_rounds(monkeypatch):
    """Few rows then fill several spans and chunks, and overflow the room for pairs."""
    monkeypatch.setattr(workflow, "SPAN_ROWS", 170)
    monkeypatch.setattr(keeping, "FIRST_ROWS", 40)
    monkeypatch.setattr(kernel, "CLAIMANTS", 50)
    monkeypatch.setattr(kernel, "PAIRS", 10)
    monkeypatch.setattr(kernel, "PAIRS_EACH", 0)


@pytest.mark.parametrize("d", [1, 3, 16, 45])
@pytest.mark.parametrize(
    "kind",
    ["blobs", "ties", "near_ties", "duplicates", "offset", "heavy_tails", "unscaled", "tiny"],
)
def test_the_rule_on_awkward_rows(kind, d, short_rounds):
    X = awkward(kind, 300, d)
    X = X[X.any(axis=1)]
    model = fastlloyd.Model(X[:12])
    for threshold, probes, old in (middling_threshold(X), "all", 0), (1.0, 1, 0), (0.9, 2, 60):
        nearest = np.zeros(len(X)) if probes == "all" else fastlloyd.nearest(X, model, probes)[0]
        expected = by_the_rule(X, nearest, threshold, old)
        for n_threads in (1, 3):
            found = fastlloyd.near_duplicates(
                X[old:], model, threshold, probes, X[:old], n_threads=n_threads
            )
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.fixture
def sifted(monkeypatch):
    """Sketches, however few the rows. Returns a list that grows as they are made."""
    if not BYTE_DOT:
        pytest.skip("this CPU has no byte dot product")
    made, sketch = [], kernel.sketch_rows
    monkeypatch.setattr(kernel, "may_pay", lambda screen, *_: screen.integer)
    monkeypatch.setattr(kernel, "WORTHWHILE", np.inf)
    monkeypatch.setattr(sketching, "SHARES", (0.4,))
    monkeypatch.setattr(kernel, "sketch_rows", lambda *args: made.append(1) or sketch(*args))
    return made


@pytest.mark.parametrize("screen_kind", ["bytes"], indirect=True)
@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates", "heavy_tails", "unscaled"])
def test_sketches_lose_no_pair(kind, sifted, screen_kind, monkeypatch):
    monkeypatch.setattr(keeping, "FIRST_ROWS", 100)
    monkeypatch.setattr(kernel, "CLAIMANTS", 300)
    X = awkward(kind, 900, 40)
    for threshold in (middling_threshold(X), 1.0):
        found = fastlloyd.near_duplicates(X[100:], [0] * 800, threshold, against=X[:100])
        np.testing.assert_array_equal(found, by_the_rule(X, [0] * 900, threshold, 100))
    assert sifted


def test_similarities():
    X = blobs(300, 6)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    found, similar = fastlloyd.near_duplicates(
        X[:200], [0] * 200, 0.97, against=X[200:], return_similarity=True
    )
    np.testing.assert_allclose(similar, (units[:200] * units[found]).sum(axis=1), rtol=1e-14)
    assert similar.min() >= 0.97 and (found >= 200).any() and (found < np.arange(200)).any()


@pytest.mark.parametrize("probes", [1, 2, "auto"])
def test_identical_rows_merge_wherever_size_limits_put_them(probes):
    X = np.tile(blobs(3, 8), (40, 1))
    result = fastlloyd.kmeans(X, 12, size_max=10, random_state=0)
    for fit in (result, result.labels):
        assert fastlloyd.near_duplicates(X, fit, 1, probes).tolist() == [0, 1, 2] * 40


def test_labels_with_several_probes_stand_for_their_mean_directions():
    X = blobs(400, 6, spread=1)
    result = fastlloyd.kmeans(X, 30, metric="cosine", tol=0, random_state=0)
    found = [fastlloyd.near_duplicates(X, fit, 0.9, 2) for fit in (result, result.labels)]
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(
    ("probes", "n", "old", "k", "count"),
    [
        ("auto", 262_144, 0, 1024, None),
        ("auto", 262_145, 0, 1024, 4),
        ("auto", 10**7, 0, 128, None),
        ("auto", 5000, 10**7, 1024, 4),
        ("auto", 5000, 10**7, 8192, None),
        ("all", 10**7, 0, 1024, None),
        (7, 100, 0, 8, 7),
        (8, 100, 0, 8, None),
    ],
)
def test_the_edges_of_auto(probes, n, old, k, count):
    assert workflow.count_probes(probes, (n, 384), old, k) == count


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int8])
def test_every_type_of_row_and_a_long_list_of_kept_rows(dtype):
    X = (blobs(500, 20) * 5 + 60).astype(dtype)
    labels, threshold = np.zeros(500, int), middling_threshold(X)
    expected = by_the_rule(X, labels, threshold)
    assert 200 < len(set(expected)) < 450
    np.testing.assert_array_equal(fastlloyd.near_duplicates(X, labels, threshold), expected)


@pytest.mark.parametrize("d", [4, 64])
@pytest.mark.parametrize("rounded", ["earlier", "later"])
def test_pairs_at_the_threshold_are_left_to_the_definition(d, rounded, monkeypatch):
    """Without the margin for either row's code, pairs just inside are lost.

    One of each pair has values of one size, so its code is exact and only the other's error counts.
    """
    screen = make_screen(np.zeros(d), 1.0, integer=d > 16 and bool(BYTE_DOT))
    monkeypatch.setattr(kernel, "screen_for", lambda *_, **__: screen)
    random, angle = np.random.default_rng(0), 1e-3 if d < 16 else 0.05
    exact = random.choice([-1, 1], (300, d)) / np.sqrt(d)
    exact = exact[np.sort(np.unique(exact, axis=0, return_index=True)[1])]
    n = len(exact)
    sideways = random.normal(size=(n, d))
    sideways -= exact * (sideways * exact).sum(axis=1)[:, None]
    sideways /= np.linalg.norm(sideways, axis=1)[:, None]
    angles = angle * (1 + np.resize([-1e-7, 1e-7], (n, 1)))
    other = exact * np.cos(angles) + sideways * np.sin(angles)
    pair = (other, exact) if rounded == "earlier" else (exact, other)
    together = fastlloyd.near_duplicates(np.vstack(pair), [0] * 2 * n, np.cos(angle))
    np.testing.assert_array_equal(together[n:], np.arange(n) + np.resize([0, n], n))
    apart = fastlloyd.near_duplicates(pair[1], [0] * n, np.cos(angle), against=pair[0])
    np.testing.assert_array_equal(apart, np.arange(n) + np.resize([n, 0], n))


def test_only_kept_rows_stand_for_others():
    """The second row is near both, but the third is not near the first."""
    angles = np.array([0, 0.2, 0.4, 0.3, 0.1])
    X = np.c_[np.cos(angles), np.sin(angles)]
    assert fastlloyd.near_duplicates(X, [0] * 5, np.cos(0.25)).tolist() == [0, 0, 2, 2, 0]
    assert fastlloyd.near_duplicates(X, [7, -1, -1, 7, 9], np.cos(0.25), 1).tolist() == [
        0,
        1,
        1,
        3,
        4,
    ]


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
        np.testing.assert_array_equal(fastlloyd.near_duplicates(shuffled, fit, 0.97, 1), expected)


def test_many_near_pairs_take_little_memory():
    X = np.repeat(blobs(4, 16), 5000, axis=0) + blobs(20_000, 16) * 1e-4
    labels = np.zeros(len(X), np.int32)
    assert (fastlloyd.near_duplicates(X, labels, 0.999) == np.arange(len(X)) // 5000 * 5000).all()
    assert peak_bytes(lambda: fastlloyd.near_duplicates(X, labels, 0.999, n_threads=2)) < 8e6


@pytest.mark.parametrize("probes", ["all", 2])
def test_files_larger_than_memory(tmp_path, monkeypatch, probes):
    np.save(tmp_path / "x.npy", X := blobs(400, 20))
    model, threshold, mapped = (
        fastlloyd.Model(X[:12]),
        middling_threshold(X),
        np.load(tmp_path / "x.npy", "r"),
    )
    expected = fastlloyd.near_duplicates(X[150:], model, threshold, probes, X[:150])
    monkeypatch.setattr(workflow, "available_memory", lambda: 4 * X[:70].nbytes)
    with mock.patch.object(workflow, "unit_scales", wraps=workflow.unit_scales) as read:
        found = fastlloyd.near_duplicates(mapped[150:], model, threshold, probes, mapped[:150])
    np.testing.assert_array_equal(found, expected)
    assert max(len(call.args[1]) for call in read.call_args_list) == 70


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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probes": 0}, "probes must be at least 1"),
        ({"probes": "every"}, "probes must be one of 'auto', 'all'"),
        ({"against": with_row(0)}, "row 17 of against is all zeros"),
        ({"against": with_row(np.nan)}, "against contains NaN in row 17"),
        ({"against": blobs(9, 2)}, "against has 2 columns, but X has 3"),
        ({"against": sp.csr_array(with_row(1))}, "not work with a sparse matrix"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fastlloyd.near_duplicates(np.eye(3), [0, 1, 2], 0.9, **options)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="guard pages")
@pytest.mark.parametrize("side", ["start", "end"])
def test_the_kernel_stays_inside_its_arrays(side):
    code = """
import sys, numpy as np, fastlloyd, guard_pages, support
from fastlloyd.curation import pair_search as kernel
kernel.may_pay, kernel.WORTHWHILE = lambda screen, *_: screen.integer and screen.d > 40, np.inf
def work():
    for kernel.CLAIMANTS in (2048, 33):
        for n, d in ((2, 1), (70, 3), (131, 17), (300, 48)):
            X = support.blobs(n, d, dtype=np.float32)
            for probes in (1, 2, "all"):
                yield fastlloyd.near_duplicates(X, np.arange(n) % 7, 0.92, probes, -X[:9]).tolist()
expected = list(work())
guard_pages.guard(sys.argv[1])
print(list(work()) == expected)
"""
    assert run_python(code, side) == "True"
