"""``fastlloyd index``, and ``assign --spill``."""

from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import pytest
from support import blobs

import fastlloyd

X = blobs(300, 8, dtype=np.float32)


def own_ids(path, rows=X):
    """What each row finds nearest, which is itself."""
    index = faiss.read_index(path)
    return index.search(rows, 1, params=faiss.SearchParametersIVF(nprobe=8))[1][:, 0].tolist()


def write_shards(ids):
    Path("shards").mkdir()
    table = pd.DataFrame({"id": ids, "vector": list(X)})
    table[:100].to_parquet("shards/1.parquet", index=False)
    table[100:].to_parquet("shards/2.parquet", index=False)


def test_whole_numbers_are_faiss_s_ids(cli):
    write_shards(ids := np.arange(300) * 7 + 2**60)
    command = "index shards --factory IVF8,Flat --id-column id --out shards/made"
    assert cli(command).json["entries"] == 300
    assert own_ids("shards/made/index.faiss") == ids.tolist()
    assert "--force" in cli(command, expect=3).errors
    assert cli(f"{command} --spill --force").json["entries"] == 600  # its results are not data


@pytest.mark.parametrize(
    "ids",
    [
        [f"doc {i}" for i in range(300)],
        [f"{i:04}" for i in range(300)],
        [None, *range(299)],
        range(-1, 299),
    ],
    ids=["text", "leading zeros", "a gap", "minus one"],
)
def test_other_ids_are_kept_in_a_table(cli, ids):
    write_shards(ids)
    ran = cli("index shards --factory IVF8,SQ8 --id-column id --out vectors.faiss")
    assert "faiss's IDs count the rows" in ran.errors
    table = pd.read_parquet("vectors.ids.parquet").set_index("faiss_id")
    assert table.id[own_ids("vectors.faiss")].tolist()[1:] == list(ids)[1:]


def test_text_tables_and_arrays_with_dropped_rows(cli):
    rows = np.insert(X, 5, np.nan, axis=0)
    pd.DataFrame(rows, columns=list("abcdefgh")).assign(key=range(1000, 1301)).to_csv(
        "t.csv", index=False
    )
    np.save("a.npy", rows)
    cli("index t.csv --factory IVF8,Flat --id-column key --drop-missing --out t")
    cli("index a.npy --factory L2norm,IVF8,Flat --metric ip --drop-missing --out a")
    places = np.delete(np.arange(301), 5)
    assert own_ids("t/index.faiss") == (places + 1000).tolist()
    assert own_ids("a/index.faiss") == places.tolist()


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("IVF8,Flot", "could not parse code description Flot"),
        ("IVF8,PQ3", "faiss cannot make 'IVF8,PQ3' for 8 columns"),
        ("HNSW8", "does not work with IndexHNSWFlat"),
        ("IVF999,Flat", "too few to train"),
    ],
)
def test_what_cannot_be_built_leaves_nothing(cli, factory, message):
    np.save("a.npy", X)
    assert message in cli(f"index a.npy --factory {factory} --out o", expect=2).errors
    assert not Path("o").exists()


def test_assign_spills(cli):
    write_shards(range(300))
    np.save("a.npy", X)
    cli("fit a.npy -k 9 --out model")
    cli("assign model a.npy --spill --out a")
    cli("assign model shards --id-column id --spill --out t")
    expected = fastlloyd.load("model").spill(X)
    np.testing.assert_array_equal(np.load("a/second_labels.npy"), expected)
    np.testing.assert_array_equal(pd.read_parquet("t/labels.parquet").second_cluster, expected)
    assert "limits" in cli("assign model a.npy --spill --size-max 99 --out b", expect=2).errors
