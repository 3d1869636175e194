"""``build``, against faiss's own train and add."""

import faiss
import numpy as np
import oracle
import pytest
from faiss.contrib.inspect_tools import get_invlist
from support import blobs, peak_bytes

import fastlloyd
from fastlloyd.faiss import build, building, training

L2, IP = faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT
X = blobs(3000, 16, clusters=100, dtype=np.float32, spread=1) + 0.5
FACTORIES = [
    "IVF20,Flat",
    "IVF300,PQ4",
    "IVF20,PQ8x5",
    "IVF20,SQ8",
    "IVF20,SQfp16",
    "IVF20_HNSW32,Flat",
    "OPQ2_8,IVF20,PQ2x4",
    "L2norm,PCA8,IVF20,SQ4",
]


def lists_of(index):
    return faiss.downcast_index(faiss.extract_index_ivf(index))


def entries(index):
    """(ID, list, code) for each."""
    lists = lists_of(index).invlists
    found = ((number, *get_invlist(lists, number)) for number in range(lists.nlist))
    return sorted(
        (i, number, bytes(code))
        for number, ids, codes in found
        for i, code in zip(ids, codes, strict=True)
    )


def saved(index):
    return faiss.serialize_index(index).tobytes()


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(building, "_ENCODED_VALUES", 5000)


@pytest.mark.parametrize("metric", [L2, IP])
@pytest.mark.parametrize("factory", FACTORIES)
def test_faiss_would_add_the_same_entries(factory, metric):
    index = faiss.index_factory(16, factory, metric)
    if "OPQ" in factory:
        faiss.downcast_VectorTransform(index.chain.at(0)).niter = 1
    assert build(index, X) is index and index.is_trained and index.ntotal == len(X)
    theirs = faiss.deserialize_index(faiss.serialize_index(index))
    assert (theirs.search(X[:50], 3)[1] == index.search(X[:50], 3)[1]).all()
    theirs.reset()
    theirs.add(X)
    assert len(set(entries(index)) - set(entries(theirs))) <= 3  # float32 errs on near ties


@pytest.mark.parametrize("metric", [L2, IP])
@pytest.mark.parametrize("factory", ["IVF20,PQ4x6np", "IVF20,SQ4"])
def test_its_codes_lose_no_more_than_faiss_s(factory, metric):
    ours, theirs = (faiss.index_factory(16, factory, metric) for _ in range(2))
    build(ours, X)
    theirs.train(X)
    errors = [np.square(each.sa_decode(each.sa_encode(X)) - X).sum() for each in (ours, theirs)]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("metric", [L2, IP])
def test_given_centres_are_kept_and_labels_are_exact(metric):
    centers, rows = X[:20] * np.arange(1, 21, dtype="f4")[:, None] / 10, X.copy()
    rows[7] = 0
    index = faiss.index_factory(16, "IVF20,SQ8", metric)
    index.quantizer.add(centers)
    build(index, rows)
    np.testing.assert_array_equal(index.quantizer.reconstruct_n(), centers)
    scores = oracle.distances(rows, centers) if metric == L2 else -rows.astype("f8") @ centers.T
    labels = [number for _, number, _ in entries(index)]
    np.testing.assert_array_equal(scores[np.arange(len(X)), labels], scores.min(axis=1))


def test_rows_of_zeros_are_no_fault_by_inner_product():
    rows = X * (np.arange(len(X)) % 3 > 0)[:, None]
    assert build(faiss.index_factory(16, "IVF20,Flat", IP), rows).ntotal == len(X)


@pytest.mark.parametrize("factory", ["IVF20,Flat", "IVF20,PQ4x4"])
def test_a_trained_index_is_only_added_to_and_spilled_rows_count_once(factory):
    index = build(faiss.index_factory(16, factory), X[:2000], spill=True)
    model = fastlloyd.Model(index.quantizer.reconstruct_n())
    build(index, X[2000:2500], spill=True)
    build(index, X[2500:], ids=np.arange(2500, 3000, dtype="u2"), spill=True)
    build(index, X[:0])
    homes = np.sort(np.c_[model.predict(X), model.spill(X)]).ravel()
    assert [entry[:2] for entry in entries(index)] == list(
        zip(np.arange(6000) // 2, homes, strict=True)
    )
    assert index.ntotal == 6000


def test_one_index_for_any_threads_type_and_place(tmp_path):
    rows = (X * 20 + 100).clip(0, 255).astype("u1")
    np.save(tmp_path / "x.npy", rows)
    forms = (rows.astype("f4"), 1), (rows, 3), (np.load(tmp_path / "x.npy", "r"), 2)
    built = {
        saved(build(faiss.index_factory(16, "IVF70,PQ4x5"), form, spill=True, n_threads=threads))
        for form, threads in forms
    }
    reseeded = faiss.index_factory(16, "IVF70,PQ4x5")
    reseeded.cp.seed = 5
    assert len(built) == 1 and saved(build(reseeded, rows, spill=True)) not in built


def test_a_direct_map_and_polysemous_codes_work():
    index = faiss.index_factory(16, "IVF4,PQ4x4")
    plain = build(faiss.clone_index(index), X)
    index.make_direct_map()
    index.polysemous_ht = 8
    build(index, X)
    plain.make_direct_map()
    np.testing.assert_array_equal(
        index.reconstruct_batch([5, 2999]), plain.reconstruct_batch([5, 2999])
    )
    assert entries(index) != entries(plain)  # the same points, by other codes


@pytest.mark.slow
@pytest.mark.parametrize(("factory", "metric"), [("IVF16,PQ8x4", L2), ("PCA32,IVF16,SQ4", IP)])
def test_a_mapped_file_is_not_copied(tmp_path, monkeypatch, factory, metric):
    monkeypatch.setattr(training, "TRANSFORM_ROWS", 2000)
    np.save(tmp_path / "x.npy", blobs(400_000, 64, dtype=np.float32))
    rows = np.load(tmp_path / "x.npy", "r")
    assert (
        peak_bytes(lambda: build(faiss.index_factory(64, factory, metric), rows)) < rows.nbytes / 2
    )


def with_cell(value):
    rows = X.astype(np.float64)
    rows[2900, 3] = value
    return rows


@pytest.mark.parametrize(
    ("factory", "arguments", "message"),
    [
        ("Flat", {}, "not work with IndexFlat"),
        ("HNSW8", {}, "not work with IndexHNSWFlat"),
        ("IDMap,IVF4,Flat", {}, "not work with IndexIDMap"),
        ("IVF4,PQ4x4fs", {}, "not work with IndexIVFPQFastScan"),
        ("PCA8,IVF4,PQ4+4", {}, "not work with IndexIVFPQR"),
        ("IVF4,PQ4,RFlat", {}, "not work with IndexRefineFlat"),
        ("IMI2x2,Flat", {}, "not work with MultiIndexQuantizer as the quantiser"),
        ("PCA8,IVF4,Flat", {"X": with_cell(np.nan)}, "NaN in row 2900"),
        ("PCA8,IVF4,Flat", {"X": with_cell(1e39)}, "row 2900 of X has a value too large"),
        ("PCA8,IVF4,Flat", {"X": X[:, :5]}, "X has 5 columns, but the index has 16"),
        ("PCA8,IVF4,Flat", {"X": X[:3]}, "3 rows, too few to train an index of 4 lists"),
        ("PCA8,IVF4,PQ4", {"X": X[:99]}, "256 codes in each PQ codebook"),
        ("IVF4,Flat", {"ids": np.arange(5)}, "an integer for each of the 3,000 rows"),
        ("IVF4,Flat", {"ids": np.arange(3000.0)}, "an integer for each"),
        ("IVF4,Flat", {"ids": np.arange(3000) - 2}, "-1 in row 1, which is faiss's mark"),
        ("IVF4,Flat", {"ids": np.full(3000, 2**63, "u8")}, "too large for an int64"),
        ("IVF1,Flat", {"spill": True}, "two lists or more"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_index_untouched(factory, arguments, message):
    index = faiss.index_factory(16, factory)
    before = saved(index)
    with pytest.raises(ValueError, match=message):
        build(index, **{"X": X} | arguments)
    assert saved(index) == before


def test_other_refusals():
    with pytest.raises(fastlloyd.UnsupportedError, match="METRIC_L1"):
        build(faiss.index_factory(16, "IVF4,Flat", faiss.METRIC_L1), X)
    with pytest.raises(fastlloyd.UnsupportedError, match="IndexBinaryIVF"):
        build(faiss.index_binary_factory(16, "BIVF4"), X)
    with pytest.raises(TypeError, match="index must be a faiss index, not str"):
        build("IVF4,Flat", X)
    with pytest.raises(ValueError, match="faiss cannot train a transform"):
        build(faiss.index_factory(16, "OPQ2,IVF4,PQ2x4"), X[:100])
    (partly := faiss.index_factory(16, "IVF4,Flat")).quantizer.add(X[:3])
    with pytest.raises(ValueError, match="4 lists, but 3 centres"):
        build(partly, X)
    mapped = faiss.index_factory(16, "IVF4,Flat")
    mapped.make_direct_map()
    for arguments in ({"spill": True}, {"ids": np.arange(3000)}):
        with pytest.raises(fastlloyd.UnsupportedError, match="direct map"):
            build(mapped, X, **arguments)
