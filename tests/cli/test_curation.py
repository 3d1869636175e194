"""``dedupe``, ``sample``, the columns that outputs carry, and the same reading from Python."""

import gc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import blobs, peak_bytes

import fastlloyd
from fastlloyd.data import blocks
from fastlloyd.files import tables

RANDOM = np.random.default_rng(0)
X = (blobs(40, 8)[RANDOM.integers(40, size=90)] + RANDOM.normal(0, 0.01, (90, 8))).astype("f4")
FIT = fastlloyd.kmeans(X, 4, metric="cosine", random_state=0, refine=True)
STANDING_FOR = fastlloyd.near_duplicates(X, FIT, 0.999)
DUPLICATE = np.arange(90) != STANDING_FOR
#: Row 5 has no vector.
TABLE = pd.DataFrame(
    {"key": [f"k{i}" for i in range(91)], "text": [f"=text {i}" for i in range(91)]}
).assign(vector=[*X[:5], None, *X[5:]])
WHOLE = np.delete(np.arange(91), 5)


@pytest.fixture
def shards(cli, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_CELLS", 40)
    Path("shards").mkdir()
    for name, part in {"1": TABLE[:30], "2": TABLE[:0], "10": TABLE[30:]}.items():
        part.to_parquet(f"shards/{name}.parquet", index=False)
    cli("fit shards -k 4 --cosine --drop-missing --out model")


@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.parametrize("name", ["key", "row"])
def test_dedupe(cli, shards, form, name):
    command = f"dedupe model shards --threshold 0.999 --drop-missing --labels-format {form} --out o"
    summary = cli(command + " --id-column key" * (name == "key")).json
    found = getattr(pd, f"read_{form}")(f"o/representatives.{form}")
    assert summary["duplicates"] == DUPLICATE.sum() > 40
    assert found.duplicate[WHOLE].tolist() == DUPLICATE.tolist()
    assert found.representative[WHOLE].tolist() == found[name][WHOLE[STANDING_FOR]].tolist()
    assert found.loc[5, ["cluster", "duplicate", "representative"]].isna().all()
    if name == "key":
        assert found.representative_row[WHOLE].tolist() == found.row[WHOLE[STANDING_FOR]].tolist()
    assert ("file" in found) == (name == "row")
    assert "--force" in cli(command, expect=3).errors


@pytest.mark.parametrize("name", ["key", "row"])
def test_a_batch_against_a_corpus(cli, shards, name):
    command = "dedupe model shards/10.parquet --threshold 0.999 --drop-missing --out o --against"
    ran = cli(f"{command} shards/1.parquet" + " --id-column key" * (name == "key"))
    found = pd.read_parquet("o/representatives.parquet")
    expected, similar = fastlloyd.near_duplicates(
        X[29:], FIT, 0.999, against=X[:29], return_similarity=True
    )
    assert (ran.json["probes"], ran.json["against"]["rows"], len(found)) == ("all", 29, 61)
    assert found.in_corpus.tolist() == (expected >= 61).tolist() and 10 < found.in_corpus.sum() < 50
    np.testing.assert_array_equal(found.similarity, similar)
    rows = np.r_[np.arange(30, 91), WHOLE[:29]][expected]
    numbers = (rows + np.where(found.in_corpus, 1, -29)).tolist()
    assert found.representative.tolist() == (TABLE.key[rows].tolist() if name == "key" else numbers)
    assert name == "row" or found.representative_row.tolist() == numbers
    assert "is in --against too" in cli(f"{command} shards --force", expect=2).errors


def test_a_corpus_of_another_kind(cli, shards):
    np.save("old.npy", X[:29])
    np.save("new.npy", X[29:])
    expected = fastlloyd.near_duplicates(X[29:], FIT, 0.999, against=X[:29])
    cli("dedupe model new.npy --threshold 0.999 --against old.npy --out a")
    np.testing.assert_array_equal(np.load("a/representatives.npy"), expected)
    assert (np.load("a/similarities.npy") >= 0.999).all()
    cli(
        "dedupe model shards/10.parquet --id-column key --threshold 0.999 --against old.npy --out t"
    )
    names = np.array([*TABLE.key[30:], *map(str, range(29))])
    assert pd.read_parquet("t/representatives.parquet").representative.tolist() == list(
        names[expected]
    )


def test_the_kept_rows_are_written_as_shards(cli, shards):
    command = "dedupe model shards --threshold 0.999 --drop-missing --out o --write"
    cli(command)
    assert [path.name for path in sorted(Path("o/kept").iterdir())] == [
        "kept-00000.parquet",
        "kept-00002.parquet",
    ]
    pd.testing.assert_frame_equal(
        pd.read_parquet("o/kept"), TABLE.loc[WHOLE[~DUPLICATE]].reset_index(drop=True)
    )
    assert cli("dedupe model o/kept --threshold 0.999 --out p").json["duplicates"] == 0
    np.save("a.npy", X)
    cli("dedupe model a.npy --threshold 0.999 --probes 3 --force --out o --write")
    assert [path.name for path in Path("o/kept").iterdir()] == ["kept-00000.npy"]
    np.testing.assert_array_equal(np.load("o/kept/kept-00000.npy"), X[~DUPLICATE], strict=True)
    assert (
        "already holds"
        in cli("dedupe model a.npy --threshold 1 --out q --write o/kept", expect=3).errors
    )


def test_kept_text_stays_text(cli):
    Path("t.csv").write_text("id,a,b,note\n007,1,0,=1+1\n\n008,2,0,x\n009,0,1.50,-3\n")
    cli("fit t.csv -k 2 --id-column id --columns a,b --no-standardize --out model")
    cli("dedupe model t.csv --threshold 1 --out o --write elsewhere")
    lines = Path("elsewhere/kept-00000.csv").read_text().split()
    assert lines == ["id,a,b,note", "007,1,0,'=1+1", "009,0,1.50,-3"]


def test_a_sample_names_its_files_and_keeps_columns(cli, shards):
    command = "sample model shards --drop-missing --keep-columns text,vector --force --out o -n"
    for more, options in {
        "": {},
        "--seed 3": {"random_state": 3},
        "--threshold 0.999": {"among": ~DUPLICATE},
    }.items():
        summary, rows = cli(f"{command} 22 {more}").json, FIT.sample(22, **options)
        found = pd.read_parquet("o/sample.parquet")
        assert found.text.tolist() == TABLE.text[WHOLE[rows]].tolist()
        assert summary["sizes"] == np.bincount(found.cluster).tolist()
        np.testing.assert_array_equal(np.stack(found.vector), X[rows], strict=True)
        for file, number, text in zip(found.file, found.file_row, found.text, strict=True):
            assert pd.read_parquet(file).text[number - 1] == text
    assert "there are 90 to choose from" in cli(f"{command} 91", expect=2).errors


def test_arrays(cli):
    np.save("a.npy", X[:30])
    np.save("b.npy", X[30:])
    cli("fit a.npy b.npy -k 4 --cosine --out o")
    assert cli("dedupe o a.npy b.npy --threshold 0.999 --out o").json["file_rows"] == [30, 60]
    cli("sample o a.npy b.npy -n 9 --out o")
    np.testing.assert_array_equal(np.load("o/representatives.npy"), STANDING_FOR)
    np.testing.assert_array_equal(np.load("o/sample.npy"), FIT.sample(9))
    for flag in ("--keep-columns", "--show-columns"):
        assert "is for tables" in cli(f"fit a.npy -k 2 {flag} x --out p", expect=2).errors
    assert "from -1 to 1" in cli("dedupe o missing.npy --threshold 95 --out p", expect=2).errors


def test_kept_columns_reach_labels_and_report_as_text(cli, shards):
    cli("fit shards -k 4 --drop-missing --keep-columns text --labels-format csv --report --out o")
    cli("assign o shards --drop-missing --keep-columns text,key --id-column key --out p")
    assert pd.read_csv("o/labels.csv").text.tolist() == ("'" + TABLE.text).tolist()
    found = pd.read_parquet("p/labels.parquet")
    assert list(found) == ["key", "cluster", "squared_distance", "text"]
    assert found.text.tolist() == TABLE.text.tolist()
    row = WHOLE[np.argmax(pd.read_csv("o/labels.csv").squared_distance[WHOLE])]
    place = f"{row + 1} of 1.parquet" if row < 30 else f"{row - 29} of 10.parquet"
    assert f"<p>=text {row} <i>row {place}</i>" in Path("o/report.html").read_text("utf-8")
    cli("fit shards -k 4 --drop-missing --show-columns key --report --out q")
    assert f"<p>k{row} <i>" in Path("q/report.html").read_text("utf-8")
    for flag in ("--keep-columns", "--show-columns"):
        errors = cli(f"fit shards -k 4 --drop-missing {flag} txet --out r", expect=2).errors
        assert "no column named 'txet'" in errors


def test_keeping_a_column_settles_its_doubts_but_changes_no_cluster(cli):
    table = pd.DataFrame({"a": X[:, 0], "cluster": X[:, 1], "user_id": range(90), "fee": "3 kg"})
    table.to_csv("t.csv", index=False)
    ran = cli("fit t.csv -k 3 --keep-columns user_id,fee,cluster --out o")
    assert ran.json["columns"] == ["a", "cluster"]
    assert list(pd.read_csv("o/labels.csv"))[3:] == ["user_id", "fee", "cluster_kept"]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(map(Decimal, range(90)), pa.decimal128(9, 0)),
        pa.array([bytes([i] * 16) for i in range(90)], pa.uuid()),
        pa.array([f"k{i}" for i in range(90)]).dictionary_encode(),
        pa.array([f"k{i}" for i in range(90)], pa.string_view()),
    ],
    ids=lambda ids: str(ids.type),
)
def test_representatives_are_ids_of_any_type(cli, ids):
    if ids.type == pa.string_view():
        pytest.importorskip("pyarrow", "21", reason="it cannot write these to Parquet")
    pq.write_table(pa.table({"id": ids, "vector": list(X)}), "t.parquet")
    cli("fit t.parquet -k 4 --cosine --id-column id --out o")
    for threshold, expected in ((0.999, STANDING_FOR), (1, range(90))):
        cli(f"dedupe o t.parquet --threshold {threshold} --force --out p")
        found = pq.read_table("p/representatives.parquet")["representative"].to_pylist()
        assert found == [ids[row].as_py() for row in expected]


def test_a_column_that_cannot_be_kept_is_found_before_the_fit(cli):
    for name, tags in (("a", [["x"]] * 90), ("b", [1] * 90), ("c", [None] * 90)):
        pq.write_table(pa.table({"tags": tags, "vector": list(X)}), f"{name}.parquet")
    command = "-k 2 --keep-columns tags --columns vector --out o"
    assert "cannot be kept" in cli(f"fit a.parquet b.parquet {command}", expect=2).errors
    cli(f"fit c.parquet a.parquet {command}")
    assert pq.read_table("o/labels.parquet")["tags"][89:91].to_pylist() == [None, ["x"]]


def test_a_column_that_only_the_report_reads_cannot_lose_the_fit(cli):
    broken = pa.array([b"\xff"] * 90).view(pa.string())
    pq.write_table(pa.table({"vector": list(X), "text": broken}), "t.parquet")
    ran = cli("fit t.parquet -k 2 --columns vector --report --out o")
    assert "No report was written: cannot read t.parquet" in ran.errors
    assert len(pd.read_parquet("o/labels.parquet")) == 90


def test_shards_are_never_in_memory_together(cli, monkeypatch):
    Path("shards").mkdir()
    for shard in range(40):
        vectors = RANDOM.standard_normal(250 * 512, np.float32)
        table = pa.table({"vector": pa.FixedSizeListArray.from_arrays(vectors, 512)})
        pq.write_table(table, f"shards/{shard}.parquet", use_dictionary=False)
    cli("fit shards/0.parquet -k 20 --out model")
    monkeypatch.setattr(blocks, "IN_MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 1 << 17)
    monkeypatch.setattr("fastlloyd.curation.near_duplicates.available_memory", lambda: 4 << 20)
    command = "-n 50 --threshold 0.2 --keep-columns vector --threads 1 --force --out o"
    peak = peak_bytes(lambda: cli(f"sample model shards {command}"))
    assert peak < 40 * vectors.nbytes / 2


def test_reading_from_python(shards):
    with pytest.raises(ValueError, match="missing value in data row 6") as raised:
        fastlloyd.read("shards")
    assert "drop_missing=True" in raised.value.__notes__[0]
    data = fastlloyd.read("shards", drop_missing=True, id_column="key")
    np.testing.assert_array_equal(data.X, X, strict=True)
    assert data.take([70, 5, 70], "key")["key"].to_pylist() == ["k71", "k6", "k71"]
    assert data.take(DUPLICATE).to_pandas().key.tolist() == TABLE.key[WHOLE[DUPLICATE]].tolist()
    assert "90 rows of 8 numbers from 3 files" in repr(data)


def test_reading_for_a_model_from_python(cli):
    Path("t.csv").write_text("a;b\n1,5;2\n3;4,5\n9;9\n")
    cli("fit t.csv -k 2 --out o")
    Path("u.csv").write_text("b;c;a\n2;7;1,500\n")
    Path("scratch").mkdir()
    data = fastlloyd.read(["u.csv"], model=fastlloyd.load("o"), scratch="scratch")
    assert data.X.tolist() == [[1.5, 2]] and list(Path("scratch").iterdir())
    del data
    gc.collect()
    assert not list(Path("scratch").iterdir())
    with pytest.raises(ValueError, match="model=result"):
        fastlloyd.load("o").profile(fastlloyd.read("t.csv", columns=["b", "a"]))
