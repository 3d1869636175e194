"""Several files make one data set: no field, file or row is lost, and errors say where."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from support import blobs

import fastlloyd

X = blobs(400, 4).astype(np.float32)
HALVES = X[:200], X[200:]
FIT = "fit in -k 2 --out o"


@pytest.fixture(autouse=True)
def folder(cli):
    Path("in").mkdir()


def shards(first, second, halves=HALVES):
    """Two files of vectors, each with its further columns."""
    for name, rows, columns in zip("ab", halves, (first, second), strict=True):
        pq.write_table(pa.table({"v": list(rows), **columns}), f"in/{name}.parquet")


def repeated(value, kind=None):
    return {"m": pa.array([value] * 200, kind)}


def required(name):
    return pa.struct([pa.field(name, pa.string(), nullable=False)])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (repeated([]), repeated(["news"]), [[], ["news"]]),
        (repeated(None), repeated({"url": "b"}), [None, {"url": "b"}]),
        ({}, repeated("b"), [None, "b"]),
        (repeated(2**60 + 1), repeated(12345678901273.0), [2**60 + 1, 12345678901273]),
        (repeated(1), repeated(0.5), [1, 0.5]),
        (repeated(1), repeated(2**64 - 1, pa.uint64()), [1, 2**64 - 1]),
        (repeated("a"), repeated(12345678901273.0), ["a", "12345678901273"]),
        (repeated("a", pa.dictionary(pa.int8(), pa.string())), repeated("b"), ["a", "b"]),
        (repeated(Decimal("1.5")), repeated(Decimal("100.25")), [1.5, 100.25]),
    ],
)
def test_a_kept_column_gets_one_type(cli, first, second, expected):
    shards(first, second)
    cli(f"{FIT} --keep-columns m")
    assert pq.read_table("o/labels.parquet")["m"][199:201].to_pylist() == expected


def test_a_struct_gets_the_fields_of_every_shard(cli):
    pytest.importorskip("pyarrow", "21", reason="it cannot reorder a struct's fields")
    shards(repeated({"url": "a"}, required("url")), repeated({"licence": "cc", "url": "b"}))
    cli(f"{FIT} --keep-columns m")
    expected = [{"url": "a", "licence": None}, {"url": "b", "licence": "cc"}]
    assert pq.read_table("o/labels.parquet")["m"][199:201].to_pylist() == expected


@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [
        (repeated(2**60 + 1), repeated(0.5), ""),
        (repeated(-1), repeated(2**64 - 1, pa.uint64()), ""),
        (repeated(Decimal("0.12345678901234567890123")), repeated(0.5), ""),
        (repeated({"a": 1}), repeated({"a": "x"}), ""),
        (repeated("a"), {"m": pa.array([b"\xff"] * 200).view(pa.string())}, ""),
        (repeated(1, pa.date32()), repeated(10**8, pa.date32()), "--labels-format csv"),
    ],
)
@pytest.mark.parametrize("flag", ["--keep-columns", "--id-column"])
def test_what_cannot_be_written_is_refused_first(cli, monkeypatch, first, second, flags, flag):
    shards(first, second)
    monkeypatch.setattr("fastlloyd.cli.fit.fit", None)
    assert "column 'm' cannot be" in cli(f"{FIT} --columns v {flag} m {flags}", expect=2).errors


def test_whole_ids_stay_whole(cli):
    ids = 12345678901273 + np.arange(400)
    shards({"id": ids[:200]}, {"id": ids[200:].astype(float)})
    cli(f"{FIT} --id-column id --labels-format csv")
    assert pd.read_csv("o/labels.csv", dtype=str).id.tolist() == list(map(str, ids))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("count", [100, 200])
def test_ids_that_are_categories(cli, ordered, count):
    for name in "ab":
        ids = pd.Categorical([f"{name}{i}" for i in range(count)], ordered=ordered)
        pd.DataFrame({"id": ids, "v": list(X[:count])}).to_parquet(f"in/{name}.parquet")
    cli(f"{FIT} --cosine --id-column id --report")
    cli("dedupe o in --threshold 1 --out o")
    found = pd.read_parquet("o/representatives.parquet").representative.tolist()
    assert found == [f"a{i}" for i in range(count)] * 2 and Path("o/report.html").exists()


def test_empty_shards_and_unused_columns_do_not_count():
    shards({"text": ["x"] * 200}, {"text": ["y"] * 200, "__index_level_0__": range(200)})
    pd.DataFrame({"v": [], "text": [], "other": []}).to_parquet("in/0.parquet")
    pd.DataFrame().to_parquet("in/1.parquet")
    Path("in/2.csv").touch()
    data = fastlloyd.read("in")
    np.testing.assert_array_equal(data.X, X, strict=True)
    assert data.file_rows == [0, 0, 0, 200, 200] and "(no rows): 'in/0.parquet'" in repr(data)


def test_a_column_of_numbers_that_a_shard_lacks(cli):
    table = pd.DataFrame(X, columns=list("abcd"))
    table[:200].to_parquet("in/a.parquet", index=False)
    table[200:].assign(note="x").to_parquet("in/b.parquet", index=True)
    np.testing.assert_array_equal(fastlloyd.read("in").X, X)
    table[200:].drop(columns="d").to_parquet("in/b.parquet")
    assert "differ in the columns 'd'" in cli(f"{FIT} --drop-missing", expect=2).errors
    assert "differ in the columns 'd'" in cli(f"{FIT} --id-column d", expect=2).errors
    np.testing.assert_array_equal(fastlloyd.read("in", exclude="d").X, X[:, :3])


def test_a_shard_whose_vectors_are_all_empty():
    shards({}, {}, ([[]] * 200, X[200:]))
    np.testing.assert_array_equal(fastlloyd.read("in", drop_missing=True).X, X[200:], strict=True)


def test_empty_arrays_are_passed_over(cli):
    for name, rows in {"0": np.empty((0, 4)), "1": np.array([]), "2": X}.items():
        np.save(f"in/{name}.npy", rows)
    Path("in/3.fvecs").touch()
    sp.save_npz("in/4.npz", sp.csr_array((0, 4)))
    np.testing.assert_array_equal(fastlloyd.read("in").X, X, strict=True)
    assert "has no rows" in cli("fit in/0.npy in/1.npy -k 1 --out o", expect=2).errors


def test_files_of_one_vector_each(cli):
    for number, row in enumerate(X[:60]):
        np.save(f"in/{number}.npy", row)
    assert "a row or a part of one column" in cli(FIT, expect=2).errors
    np.testing.assert_array_equal(fastlloyd.read("in", model=fastlloyd.kmeans(X, 2)).X, X[:60])
    assert fastlloyd.read("in/0.npy").X.shape == (4, 1)
    np.save("in/60.npy", X[60:])
    np.testing.assert_array_equal(fastlloyd.read("in").X, X)


def test_no_data_is_passed_over_in_silence():
    used = ["LICENSES_2023.csv", "README_survey.tsv", "labels.csv", "permits.csv", "sample.csv"]
    for name in (*used, "_old.csv", "LICENSE", "LICENSE-MIT", "README.txt", "README.de.md"):
        Path("in", name).write_text("a,b\n1.5,2\n3,4.5\n")
    data = fastlloyd.read("in")
    assert [path.name for path in data.files] == used and "_old.csv" in data.notes[0]


@pytest.mark.parametrize("form", ["npy", "csv", "parquet"])
def test_results_are_never_read_as_input(cli, form):
    table = pd.DataFrame(X, columns=list("abcd"))
    if form == "npy":
        np.save("in/x.npy", X)
    else:
        getattr(table, f"to_{form}")(f"in/x.{form}", index=False)
    for command in (
        "fit in -k 2 --trim 0.1 --report --out in/o",
        "assign in/o in --out in/p",
        "dedupe in/o in --threshold 0.9 --out in/q",
        "sample in/o in -n 5 --out in/q",
        "fit in -k 2 --out in",
        "fit in -k 2 --out in --force",
    ):
        assert cli(command).json["file_rows"] == [400]


def with_row(value):
    """In the second half, row 7 from 0."""
    return np.where(np.arange(400)[:, None] == 207, np.float32(value), X)


def test_an_embedding_of_zeros_in_a_table(cli):
    shards({}, {}, np.split(with_row(0), 2))
    cli("fit in -k 2 --out plain")
    for command, name in {
        f"{FIT} --cosine": "labels",
        "dedupe plain in --threshold 0.9 --out o": "representatives",
    }.items():
        assert "b.parquet, data row 8 is all zeros" in cli(command, expect=2).errors
        cli(f"{command} --drop-missing")
        assert np.flatnonzero(pd.read_parquet(f"o/{name}.parquet").cluster.isna()) == [207]


@pytest.mark.parametrize("value", [0, np.nan])
def test_such_rows_in_arrays(cli, value):
    for name, rows in zip("ab", np.split(with_row(value), 2), strict=True):
        np.save(f"in/{name}.npy", rows)
    kept = np.delete(np.arange(400), 207)
    expected = fastlloyd.kmeans(X[kept], 2, metric="cosine", random_state=0, refine=True)
    for command in (
        f"{FIT} --cosine --report",
        "dedupe o in --threshold 0.9 --out o",
        "sample o in -n 399 --out o",
    ):
        errors = cli(command, expect=2).errors
        assert "b.npy, " in errors and "row 7" in errors
        assert cli(f"{command} --drop-missing").json["dropped_rows"] == 1
    standing_for = kept[fastlloyd.near_duplicates(X[kept], expected, 0.9)]
    np.testing.assert_array_equal(np.load("o/labels.npy"), np.insert(expected.labels, 207, -1))
    np.testing.assert_array_equal(
        np.load("o/representatives.npy"), np.insert(standing_for, 207, -1)
    )
    np.testing.assert_array_equal(np.load("o/sample.npy"), kept)


@pytest.mark.parametrize(
    ("weight", "flags", "message"),
    [
        (999, "--drop-missing --weight-max 800", "data row 8 alone weighs 999"),
        (-1, "--drop-missing", "data row 8 has a negative weight"),
        (np.nan, "--exclude a", "missing value in data row 8"),
    ],
)
def test_an_error_names_the_file_and_its_row(cli, weight, flags, message):
    table = pd.DataFrame(X, columns=list("abcd")).assign(w=1.0)
    table.loc[[3, 4, 202], "a"], table.loc[207, "w"] = np.nan, weight
    table[:200].to_csv("in/a.csv", index=False)
    table[200:].to_csv("in/b.csv", index=False)
    errors = cli(f"{FIT} --weight-column w {flags}", expect=2).json["error"]
    assert "b.csv, " in errors and message in errors
