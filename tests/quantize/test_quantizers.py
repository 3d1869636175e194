import json
import pickle

import dask.array
import faiss
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support import AWKWARD, awkward, blobs

import fastlloyd
from fastlloyd import ProductQuantizer, ResidualQuantizer
from fastlloyd.quantize import quantizers

X = blobs(3000, 12, clusters=100, dtype=np.float32, spread=1)
WIDE = blobs(3000, 60, clusters=100, dtype=np.float32, spread=1)
both = pytest.mark.parametrize("kind", [ProductQuantizer, ResidualQuantizer])


def twin(quantizer):
    """faiss's quantiser of the same shape, greedy if residual."""
    count, bits = len(quantizer.codebooks), quantizer.n_codes.bit_length() - 1
    if isinstance(quantizer, ProductQuantizer):
        return faiss.ProductQuantizer(quantizer.d, count, bits)
    theirs = faiss.ResidualQuantizer(quantizer.d, count, bits)
    theirs.train_type, theirs.max_beam_size = faiss.ResidualQuantizer.Train_default, 1
    return theirs


@both
@pytest.mark.parametrize("n_codes", [2, 16, 32, 256, 2048])
def test_faiss_decodes_our_codes_to_the_same_vectors(kind, n_codes):
    ours = kind(3, n_codes, train_size=2500, steps=2, random_state=0).fit(X)
    theirs, codes = twin(ours), ours.encode(X)
    if kind is ProductQuantizer:
        faiss.copy_array_to_vector(ours.codebooks.ravel(), theirs.centroids)
    else:
        faiss.copy_array_to_vector(ours.codebooks.ravel(), theirs.codebooks)
        theirs.is_trained = True
    np.testing.assert_array_equal(theirs.decode(ours.pack(codes)), ours.decode(codes), strict=True)
    np.testing.assert_array_equal(ours.unpack(ours.pack(codes)), codes, strict=True)
    assert codes.dtype == (np.uint8 if n_codes <= 256 else np.uint16)


@both
@pytest.mark.parametrize("rows", [X, WIDE], ids=["narrow", "wide"])
def test_the_error_is_as_low_as_faiss(kind, rows):
    ours = kind(2, 32, random_state=0).fit(rows)
    (theirs := twin(ours)).train(rows)
    error = np.square(theirs.decode(theirs.compute_codes(rows)) - rows).sum(axis=1).mean()
    assert ours.error(rows) < 1.005 * error


@pytest.mark.parametrize("data", AWKWARD)
@pytest.mark.parametrize(("d", "n_codes"), [(6, 9), (60, 210)])
def test_each_code_is_the_nearest(data, d, n_codes, monkeypatch):
    monkeypatch.setattr(quantizers, "_BLOCK_ROWS", 200)
    rows = awkward(data, 300, d)
    product, residual = (
        ProductQuantizer(2, n_codes).fit(rows),
        ResidualQuantizer(2, n_codes).fit(rows),
    )
    for codes, book, part in zip(
        product.encode(rows).T, product.codebooks, np.hsplit(rows, 2), strict=True
    ):
        np.testing.assert_array_equal(codes, fastlloyd.nearest(part, book)[0])
    for codes, book in zip(residual.encode(rows).T, residual.codebooks, strict=True):
        np.testing.assert_array_equal(codes, fastlloyd.nearest(rows, book)[0])
        rows = rows - book[codes]


@both
@pytest.mark.parametrize("rows", [X, WIDE], ids=["narrow", "wide"])
def test_threads_change_nothing(kind, rows):
    options = {"train_size": 2000, "random_state": 0}
    one, *others = (kind(2, 16, n_threads=t, **options).fit(rows) for t in (1, 2, 5))
    for other in others:
        np.testing.assert_array_equal(other.codebooks, one.codebooks, strict=True)
        np.testing.assert_array_equal(other.encode(rows), one.encode(rows), strict=True)
        assert other.error(rows) == one.error(rows)


@both
def test_weights_steer_the_codebooks_and_the_error(kind):
    weights = np.where(X[:, 0] > 1, 1e3, 1.0) * (np.arange(len(X)) % 3 > 0)
    plain, weighted = (kind(2, 16, random_state=0).fit(X, w) for w in (None, weights))
    assert weighted.error(X, weights) < 0.95 * plain.error(X, weights)
    squares = np.square(X.astype(float) - plain.decode(plain.encode(X))).sum(axis=1)
    assert plain.error(X, weights) == pytest.approx(np.average(squares, weights=weights), rel=1e-12)
    junk = np.where(weights[:, None] > 0, X, 1e6)
    np.testing.assert_array_equal(
        kind(2, 16, random_state=0).fit(junk, weights).codebooks, weighted.codebooks
    )


@both
@pytest.mark.parametrize("d", [4, 60])
def test_no_code_is_wasted_on_copies(kind, d):
    distinct = blobs(16, d, dtype=np.float32)
    rows = distinct[np.repeat(np.arange(16), [3000] + [7] * 15)]
    assert kind(2, 16, random_state=0).fit(rows).error(rows) == 0
    assert kind(2, 16).fit(np.zeros((16, d))).error(np.zeros((1, d))) == 0


@both
def test_a_start_from_earlier_codebooks(kind):
    earlier, drifted = kind(2, 16, random_state=0).fit(X), X * np.float32(1.1)
    kept = earlier.codebooks.copy()
    later = kind(2, 16).fit(drifted, init=earlier)
    assert later.error(drifted) < earlier.error(drifted)
    assert np.mean(later.encode(drifted) == earlier.encode(X)) > 0.8
    np.testing.assert_array_equal(kind(2, 16).fit(drifted, init=kept).codebooks, later.codebooks)
    np.testing.assert_array_equal(earlier.codebooks, kept)


@both
@pytest.mark.parametrize(("given", "kept"), [("u1", "f4"), ("f2", "f4"), ("f8", "f8")])
def test_the_type_of_the_codebooks(kind, given, kept):
    rows = np.abs(X * 20).astype(given)
    rows.flags.writeable = False
    ours, same = (kind(2, 8, random_state=0).fit(r) for r in (rows, rows.astype(kept)))
    np.testing.assert_array_equal(ours.codebooks, same.codebooks.astype(kept), strict=True)
    assert ours.decode(ours.encode(rows)).dtype == kept


@both
def test_saved_and_pickled_with_its_columns(kind, tmp_path):
    table = pd.DataFrame(X, columns=list("abcdefghijkl"))
    ours = kind(2, 16, steps=5, train_size=0.5, random_state=np.random.default_rng(0)).fit(table)
    ours.save(tmp_path / "books")
    for copy in (kind.load(str(tmp_path / "books")), pickle.loads(pickle.dumps(ours))):
        np.testing.assert_array_equal(copy.codebooks, ours.codebooks, strict=True)
        np.testing.assert_array_equal(copy.encode(table.iloc[:, ::-1]), ours.encode(X))
        assert (copy.steps, copy.train_size) == (5, 0.5)


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": 99}, {}, "upgrade fastlloyd"),
        ({"format": "fastlloyd residual quantizer"}, {}, "not a fastlloyd product quantizer"),
        ({"columns": ["a"]}, {}, "damaged.*needs 4 names"),
        ({"steps": "many"}, {}, "damaged.*steps"),
        ({}, {"codebooks": np.ones((2, 2))}, "damaged.*shape"),
        ({}, {"codebooks": np.full((2, 2, 2), np.nan)}, "damaged.*NaN"),
        ({}, {"codebooks": np.array([{}])}, "damaged"),
    ],
)
def test_a_file_is_checked(header, arrays, message, tmp_path):
    ProductQuantizer.from_codebooks(np.ones((2, 3, 2))).save(path := tmp_path / "books.npz")
    with np.load(path) as saved:
        header, arrays = json.loads(saved["header"].tobytes()) | header, dict(saved) | arrays
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match=message):
        ProductQuantizer.load(path)


@both
def test_bad_input_is_named(kind):
    ours = kind.from_codebooks(np.ones((2, 5, 6)))
    holed = np.where(np.arange(20)[:, None] == 7, np.nan, np.ones((20, ours.d)))
    for call, message in [
        (lambda: kind(2).encode(X), "call fit first"),
        (lambda: kind(2, 1 << 17), "at most 65,536"),
        (lambda: kind(2).fit(X[:9]), "n_codes=256 is more than the 9 rows"),
        (lambda: kind(2, 4).fit(X, init=ours), "init has shape"),
        (lambda: ours.encode(X[:, :5]), "X has 5 columns"),
        (lambda: ours.encode(holed), "NaN in row 7"),
        (lambda: ours.decode([[0, 1], [5, 0]]), "codes has 5 in row 1"),
        (lambda: ours.decode([[0, -1]]), "codes has -1 in row 0"),
        (lambda: ours.decode([0, 1]), r"must be \(rows, 2\)"),
        (lambda: ours.decode([[0.0, 1.0]]), "must hold integers"),
        (lambda: ours.unpack([[7]]), "codes has 7"),
        (lambda: ProductQuantizer(5).fit(X), "does not divide"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


class OnGpu:
    __cuda_array_interface__ = {}


@pytest.mark.parametrize(
    ("held", "name"),
    [(csr_array(X), "sparse"), (dask.array.from_array(X), "Dask"), (OnGpu(), "GPU")],
)
def test_what_is_not_dense_is_refused_by_name(held, name):
    for call in (
        lambda: fastlloyd.kmeans_1d(held, 2),
        lambda: fastlloyd.kmeans_batched(held, 2, groups=np.zeros(len(X))),
        lambda: ProductQuantizer(2).fit(held),
        lambda: ResidualQuantizer.from_codebooks(np.ones((1, 2, 12))).encode(held),
    ):
        with pytest.raises(TypeError, match=f"does not work with .*{name}"):
            call()


def test_train_codebooks_is_a_lone_fit_of_each_subspace():
    books = fastlloyd.train_codebooks(X, 3, 16, random_state=0)
    seeds = np.random.RandomState(0).randint(2**32, size=3, dtype=np.uint32)
    for book, part, seed in zip(books, np.hsplit(X, 3), seeds, strict=True):
        options = {"init": "random", "n_init": 1, "max_iter": 25, "tol": 0, "random_state": seed}
        np.testing.assert_array_equal(book, fastlloyd.kmeans(part, 16, **options).centers)


def test_with_no_iteration_the_centres_are_rows():
    model = fastlloyd.faiss.Kmeans(12, 10, niter=0)
    model.train(X)
    for centers in (model.centroids, fastlloyd.train_codebooks(X, 1, 10, max_iter=0)[0]):
        assert not fastlloyd.nearest(centers, X)[1].any()
