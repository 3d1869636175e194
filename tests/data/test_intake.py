"""The same values give the same bits and the same errors, whatever holds them."""

import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pytest import importorskip
from scipy import sparse
from support import assert_same, blobs, peak_bytes

import fastlloyd
from fastlloyd.data import containers
from fastlloyd.data.checks import as_matrix
from fastlloyd.data.intake import as_rows

NAMES = list("abcd")


def sample(seed):
    """float32 values that bfloat16 holds too."""
    bits = blobs(90, 4, clusters=5, seed=seed, dtype=np.float32).view(np.uint32)
    return (bits & 0xFFFF0000).view(np.float32)


def by_column(X):
    return dict(zip(NAMES, np.ascontiguousarray(X.T), strict=True))


def speaking(inner, *methods):
    """Offers nothing but some methods of another object.

    They are true methods, as NumPy 2.0 calls ``__dlpack__`` through the class.
    """

    def forward(name):
        return lambda self, *args, **options: getattr(inner, name)(*args, **options)

    return type("Only", (), {name: forward(name) for name in methods})()


def tensor(X):
    return importorskip("torch").from_numpy(X.copy())


def polars():
    return importorskip("polars")


def arrow_vectors(X):
    return pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])


TABLES = {
    "pandas": lambda X: pd.DataFrame(by_column(X)),
    "pandas nullable": lambda X: pd.DataFrame(by_column(X)).astype("Float32"),
    "pandas on Arrow": lambda X: pd.DataFrame(by_column(X)).astype("float32[pyarrow]"),
    "polars": lambda X: polars().DataFrame(by_column(X)),
    "polars lazy": lambda X: polars().LazyFrame(by_column(X)),
    "Arrow": lambda X: pa.table(by_column(X)),
    "Arrow batch": lambda X: pa.record_batch(by_column(X)),
    "Arrow reader, read once": lambda X: pa.table(by_column(X)).to_reader(7),
    "Arrow structs": lambda X: pa.record_batch(by_column(X)).to_struct_array(),
    "polars structs": lambda X: polars().DataFrame(by_column(X)).to_struct(),
    "Arrow dictionaries": lambda X: pa.table(
        {name: pa.array(column).dictionary_encode() for name, column in by_column(X).items()}
    ),
    "Arrow stream": lambda X: speaking(pa.table(by_column(X)), "__arrow_c_stream__"),
}
CONTAINERS = TABLES | {
    "column-major": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": lambda X: X.astype(">f4"),
    "masked": lambda X: np.ma.array(X, mask=False),
    "list of rows": list,
    "DLPack": lambda X: speaking(X, "__dlpack__", "__dlpack_device__"),
    "bfloat16": lambda X: X.astype(importorskip("ml_dtypes").bfloat16),
    "torch": tensor,
    "torch bfloat16": lambda X: tensor(X).bfloat16(),
    "torch with gradients": lambda X: tensor(X).requires_grad_(),
    "list of tensors": lambda X: list(tensor(X).bfloat16().requires_grad_()),
    "pandas numbered": pd.DataFrame,
    "pandas vectors": lambda X: pd.Series(list(X), index=range(len(X), 0, -1)),
    "pandas vectors and numbers": lambda X: pd.DataFrame({"v": list(X[:, :3]), "x": X[:, 3]}),
    "polars Array": lambda X: polars().Series(X),
    "polars List": lambda X: polars().Series(X).arr.to_list(),
    "polars table of vectors": lambda X: polars().DataFrame({"v": X}),
    "Arrow list": lambda X: pa.chunked_array([list(X[:1]), list(X[1:])]),
    "Arrow vectors": lambda X: arrow_vectors(np.vstack((X, X)))[len(X) :],
    "Arrow export": lambda X: speaking(arrow_vectors(X), "__arrow_c_array__"),
}


def fitted(model, hold):
    results = model.cluster_centers_, model.labels_, model.inertia_
    return *results, model.predict(hold()), model.transform(hold()), model.score(hold())


def with_kmeans(hold, **options):
    result = fastlloyd.kmeans(hold(), 4, random_state=0, **options)
    return result.centers, result.labels, result.inertia, result.predict(hold())


def with_faiss(hold):
    model = fastlloyd.faiss.Kmeans(4, 2, niter=3)
    return model.train(hold()), model.centroids, *model.index.search(hold(), 2)


def with_choose_k(hold):
    choice = fastlloyd.choose_k(hold(), [2], n_repeats=1, refine=False, random_state=0)
    return *choice.table.values(), choice.results[2].centers


def with_partial_fit(hold):
    model = fastlloyd.MiniBatchKMeans(4, random_state=0)
    return fitted(model.partial_fit(hold()).partial_fit(hold()), hold)


#: Each takes a function that gives the data, as some containers can be read only once.
ENTRY_POINTS = {
    "kmeans": with_kmeans,
    "standardize": lambda hold: with_kmeans(hold, standardize=True),
    "batches": lambda hold: with_kmeans(hold, batch_size=32, max_iter=2),
    "nearest": lambda hold: fastlloyd.nearest(hold(), hold(), 2),
    "KMeans": lambda hold: fitted(fastlloyd.KMeans(4, random_state=0).fit(hold()), hold),
    "MiniBatchKMeans": lambda hold: fitted(
        fastlloyd.MiniBatchKMeans(4, max_iter=2, random_state=0).fit(hold()), hold
    ),
    "fit_transform": lambda hold: [fastlloyd.KMeans(4, random_state=0).fit_transform(hold())],
    "fit_predict": lambda hold: [
        fastlloyd.MiniBatchKMeans(4, compute_labels=False, random_state=0).fit_predict(hold())
    ],
    "partial_fit": with_partial_fit,
    "k_means": lambda hold: fastlloyd.k_means(hold(), 4, random_state=0),
    "kmeans_plusplus": lambda hold: fastlloyd.kmeans_plusplus(hold(), 4, random_state=0),
    "faiss": with_faiss,
    "choose_k": with_choose_k,
    "codebooks": lambda hold: [fastlloyd.train_codebooks(hold(), 2, 4, random_state=0)],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_bits_through_every_entry_point(container):
    X = sample(seed=list(CONTAINERS).index(container))
    for name, call in ENTRY_POINTS.items():
        found, expected = call(lambda: CONTAINERS[container](X)), call(lambda: X)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_error_through_every_entry_point(container):
    X = sample(0)
    X[7, 2] = np.nan
    message = "NaN in row 7" + ", column 'c'" * (container in TABLES)
    for call in ENTRY_POINTS.values():
        with pytest.raises(ValueError, match=message):
            call(lambda: CONTAINERS[container](X))


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_holds_centres(container):
    X, hold = sample(0), CONTAINERS[container]
    expected = fastlloyd.kmeans(X, 4, init=X[:4])
    assert_same(fastlloyd.kmeans(X, 4, init=hold(X[:4])), expected)
    assert_same(fastlloyd.KMeans(4, init=hold(X[:4])).fit(X).result_, expected)


@pytest.mark.parametrize(
    "hold",
    [
        lambda w: w.astype(">i2"),
        lambda w: pd.Series(w, dtype="Int64"),
        lambda w: [decimal.Decimal(int(each)) for each in w],
        lambda w: pa.chunked_array([w]),
        lambda w: polars().Series(w),
        lambda w: tensor(w).bfloat16().requires_grad_(),
    ],
)
def test_every_container_holds_weights(hold):
    X, weights = sample(0), np.arange(90) % 7
    assert_same(
        *(fastlloyd.kmeans(X, 4, sample_weight=w, random_state=0) for w in (hold(weights), weights))
    )


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_masked_and_tiny_values_are_refused_everywhere(entry):
    masked = np.ma.masked_equal(np.int16([10, 12, 90, 92, 255, 255]).repeat(4).reshape(6, 4), 255)
    for held in (masked, list(masked)):
        with pytest.raises(ValueError, match=r"masked \(missing\) value in row 4"):
            ENTRY_POINTS[entry](lambda held=held: held)
    if entry != "faiss":  # which takes float32
        with pytest.raises(ValueError, match="below the supported range"):
            ENTRY_POINTS[entry](lambda: blobs(90, 4) * 1e-170)


@pytest.mark.parametrize("library", [pd.DataFrame, pa.table, lambda d: polars().DataFrame(d)])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["x", "y", "z"], "must hold real numbers, .* column 'odd'"),
        ([1, None, 3], "NaN in row 1, column 'odd'"),
        ([True, None, False], "NaN in row 1, column 'odd'"),
        ([1.0, 2.0, np.inf], "infinity in row 2, column 'odd'"),
        (np.arange(3).astype("M8[ms]"), r"not datetime64\[ms\] in column 'odd'"),
        ([[1, 2], [3, 4], [5]], "2 values in row 0, but 1 in row 2, column 'odd'"),
        ([[1, 2], None, [5, 6]], "None for a vector in row 1, column 'odd'"),
        ([None, [1, 2], [5, 6]], "None for a vector in row 0, column 'odd'"),
        ([[1, 2], [3, None], [5, 6]], "NaN in row 1, column 'odd'"),
    ],
)
def test_errors_name_the_column(library, values, message):
    for fit in (lambda X: fastlloyd.kmeans(X, 1), fastlloyd.KMeans(1).fit):
        with pytest.raises(ValueError, match=message):
            fit(library({"fine": [1, 2, 3], "odd": values}))


#: Each keeps the rows of a column of numbers, or of vectors.
ENCODINGS = {
    "dictionary": lambda column: pa.DictionaryArray.from_arrays(
        pa.array(np.arange(len(column)), mask=np.array(column.is_null())), column
    ),
    "null in the dictionary": lambda column: pa.DictionaryArray.from_arrays([0, 1, 2, 3], column),
    "runs": lambda column: pc.run_end_encode(column),
    "extension": lambda column: pa.ExtensionArray.from_storage(
        pa.opaque(pa.dictionary(pa.int64(), column.type), "some", "one"),
        ENCODINGS["dictionary"](column),
    ),
    "struct": lambda column: pa.StructArray.from_arrays(
        [column.take([0, 0, 2, 3]) if column.null_count else column], ["x"], mask=column.is_null()
    ),
    "lists of dictionaries": lambda column: pa.ListArray.from_arrays(
        range(5), ENCODINGS["dictionary"](column)
    ),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("kind", [pa.float32(), pa.int8(), pa.list_(pa.float64(), 1)])
def test_encoded_arrow_columns_keep_their_values_and_their_nulls(encoding, kind):
    vectors = pa.types.is_fixed_size_list(kind)
    if vectors and encoding.startswith(("lists", "struct")):
        kind, vectors = pa.float64(), False

    def table(*values):
        values = [[value] if vectors and value else value for value in values]
        column = ENCODINGS[encoding](pa.array(values, kind))
        return pa.table({"a": pa.chunked_array([column[:1], column[1:]])})

    assert as_rows(table(10, 11, 30, 20))[0].tolist() == [[10], [11], [30], [20]]
    with pytest.raises(ValueError, match=r"(NaN|None for a vector) in row 1, column 'a'"):
        fastlloyd.kmeans(table(10, None, 30, 20), 1)


def test_a_null_of_a_dictionary_is_no_weight_or_value_on_a_line():
    column = pa.chunked_array([pa.array([10.0, None, 30, 20]).dictionary_encode()])
    with pytest.raises(ValueError, match="sample_weight contains NaN in row 1"):
        fastlloyd.kmeans(np.eye(4), 1, sample_weight=column)
    with pytest.raises(ValueError, match="x contains NaN in row 1"):
        fastlloyd.kmeans_1d(column, 1)


def test_a_null_struct_is_a_missing_row():
    structs = pa.StructArray.from_arrays([[1, 2, 3]], ["a"], mask=pa.array([False, False, True]))
    with pytest.raises(ValueError, match="NaN in row 1, column 'a'"):
        fastlloyd.kmeans(structs[1:], 1)


@pytest.mark.parametrize("hold", [pa.table, pa.record_batch, lambda *a: pa.table(*a).to_reader()])
def test_arrow_tables_may_repeat_a_name(hold):
    X, names = sample(0), list("aabc")
    columns = list(by_column(X).values())
    result = fastlloyd.kmeans(hold(columns, names), 4, random_state=0)
    assert_same(result, fastlloyd.kmeans(X, 4, random_state=0))
    assert result.columns == names
    np.testing.assert_array_equal(result.predict(hold(columns, names)), result.labels)
    with pytest.raises(ValueError, match="several are called 'a'"):
        result.predict(hold(columns[::-1], names[::-1]))


def answers_for_new_rows(X, hold, standardize):
    options = {"random_state": 0, "standardize": standardize}
    model, batches = fastlloyd.KMeans(4, **options), fastlloyd.MiniBatchKMeans(4, **options)
    result = model.fit(X).result_
    yield from (result.predict(hold()), model.predict(hold()), batches.fit(X).predict(hold()))
    yield from (result.predict(hold(), size_max=50), model.transform(hold()))
    for limits in ({}, {"size_max": 50}):
        yield from result.assign(hold(), **limits)._by_row().values()
    for m in (1, 3):
        yield from fastlloyd.nearest(hold(), X[:5], m)
    for quantizer in (fastlloyd.ProductQuantizer(2, 4), fastlloyd.ResidualQuantizer(3, 4)):
        yield (codes := quantizer.fit(X).encode(hold()))
        yield from (quantizer.decode(codes), quantizer.unpack(quantizer.pack(codes)))


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "hold",
    [
        np.array,
        list,
        *(CONTAINERS[name] for name in ("pandas", "polars", "Arrow", "Arrow reader, read once")),
        *(CONTAINERS[name] for name in ("pandas vectors", "polars table of vectors")),
        arrow_vectors,
    ],
)
def test_no_rows_give_empty_answers_of_the_usual_form(hold, standardize):
    X = sample(0)
    found = answers_for_new_rows(X, lambda: hold(X[:0]), standardize)
    for ours, usual in zip(found, answers_for_new_rows(X, lambda: X, standardize), strict=True):
        np.testing.assert_array_equal(ours, usual[:0], strict=True)


def test_no_rows_must_still_have_the_columns_and_cannot_be_fitted():
    X = sample(0)
    result, pq = fastlloyd.kmeans(TABLES["pandas"](X), 4), fastlloyd.ProductQuantizer(2, 4).fit(X)
    assert result.predict(sparse.csr_array((0, 4))).shape == (0,)
    for call in (result.predict, result.assign, pq.encode, lambda rows: fastlloyd.nearest(rows, X)):
        with pytest.raises(ValueError, match=r"X has 3 columns|must be \(n_clusters, 3\)"):
            call(X[:0, :3])
    with pytest.raises(ValueError, match="lacks the columns 'd'"):
        result.predict(pd.DataFrame(columns=NAMES[:3]))
    score = fastlloyd.KMeans(2).fit(X).score
    for call in (lambda rows: fastlloyd.kmeans(rows, 1), pq.fit, pq.error, score):
        with pytest.raises(ValueError, match="X has no rows"):
            call(X[:0])


@pytest.mark.parametrize("container", TABLES)
def test_tables_of_any_library_are_matched_by_name(container):
    X = sample(0)
    result = fastlloyd.kmeans(TABLES[container](X), 4, random_state=0)
    shuffled = {"note": ["text"] * len(X), **dict(reversed(by_column(X).items()))}
    for table in (pd.DataFrame(shuffled), pa.table(shuffled), pa.record_batch(shuffled)):
        np.testing.assert_array_equal(result.predict(table), result.labels)
    with pytest.raises(ValueError, match="lacks the columns 'b'"):
        result.predict(pa.table(shuffled).drop_columns("b"))


@pytest.mark.parametrize(
    "names",
    [
        range(4),
        [2020, 2021, 2022, 2023],
        pd.date_range("2020", periods=4),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]]),
    ],
)
def test_names_of_any_kind_are_matched(names, tmp_path):
    table = pd.DataFrame(sample(0), columns=names)
    backwards = table.iloc[:, ::-1]
    model = fastlloyd.KMeans(4, random_state=0).fit(table)
    model.result_.save(tmp_path / "model")
    for predictor in (model, fastlloyd.load(tmp_path / "model")):
        np.testing.assert_array_equal(predictor.predict(backwards), model.labels_)
    assert_same(*(fastlloyd.kmeans(table, 4, init=start[:4]) for start in (table, backwards)))
    assert fastlloyd.nearest(table, backwards[:4])[0][:4].tolist() == [0, 1, 2, 3]


def test_unnamed_columns_go_by_position_and_repeated_names_only_as_they_were():
    X = sample(0)
    numbered, named = (
        pd.DataFrame(X),
        pd.DataFrame(X, columns=list("aabc")).astype({"c": "Float32"}),
    )
    for fitted_on, given in ((numbered, named), (named, numbered), (named, named)):
        result = fastlloyd.kmeans(fitted_on, 4, random_state=0)
        np.testing.assert_array_equal(result.predict(given), result.labels)
    with pytest.raises(ValueError, match="several are called 'a'"):
        result.predict(named.iloc[:, ::-1])
    with pytest.raises(ValueError, match="X has 5 columns"):
        fastlloyd.kmeans(numbered, 4).predict(pd.DataFrame(np.c_[X[:, :1], X]))


def test_nullable_and_boolean_columns_are_never_boxed(monkeypatch):
    monkeypatch.delattr(containers, "_unbox")
    flags = np.arange(9000) % 3 == 0
    table = pd.DataFrame(
        {
            "a": flags,
            "b": pd.array(flags),
            "c": pd.array(np.arange(9000), "Int16"),
            "d": np.float32(2),
        }
    )
    expected = np.c_[flags, flags, np.arange(9000), np.full(9000, 2)].astype(np.float32)
    np.testing.assert_array_equal(as_matrix(table, "X"), expected, strict=True)


def test_sparse_columns_stay_sparse():
    X = sparse.random_array((50, 8), density=0.3, format="csr", random_state=0)
    table = pd.DataFrame(X.toarray()).astype(pd.SparseDtype(float, 0))
    assert (as_rows(table)[0] != X).nnz == 0
    with pytest.raises(ValueError, match="infinity in row 0, column 'z'"):
        as_rows(table.assign(z=pd.arrays.SparseArray([np.inf] * 50, fill_value=0)))


def test_the_estimator_reads_a_tensor_in_place():
    X = blobs(20_000, 200, dtype=np.float32)
    held, model = tensor(X), fastlloyd.KMeans(2, init=X[:2], max_iter=1, algorithm="plain").fit(X)
    peak = peak_bytes(lambda: model.fit(held))
    assert peak < X.nbytes / 2


def test_a_gpu_tensor_is_known_by_dlpack_and_may_hold_centres():
    class OnGpu:
        def __dlpack_device__(self):
            return 2, 0

        @property
        def __cuda_array_interface__(self):
            raise RuntimeError("as for a tensor that requires a gradient")

        def cpu(self):
            return X[:4]

    X = sample(0)
    model = fastlloyd.KMeans(4, init=OnGpu()).fit(X)
    assert_same(model.result_, fastlloyd.kmeans(X, 4, init=X[:4]))
    with pytest.raises(TypeError, match="X is on a GPU"):
        fastlloyd.kmeans(OnGpu(), 2)
    with pytest.raises(ValueError, match="standardize does not work with a GPU array"):
        fastlloyd.kmeans(OnGpu(), 2, standardize=True, device="cuda")


def test_an_inertia_is_never_lost_to_the_scaling_of_weights():
    weights = [1e100, 1e-100, 1e-100]
    with pytest.raises(ValueError, match="too wide"):
        fastlloyd.kmeans(
            [[1e-90], [0], [2e-100]], 2, init=[[1e-90], [1e-100]], sample_weight=weights
        )
    result = fastlloyd.kmeans([[9], [0], [2]], 2, init=[[9], [1]], sample_weight=weights)
    assert result.inertia == 2e-100
    assert fastlloyd.kmeans([[9], [0]], 2, sample_weight=[1e100, 1]).inertia == 0
