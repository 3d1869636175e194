"""A table's rows and its meant columns are never lost or misread without a stop."""

import base64
import hashlib
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastlloyd

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(40, 6)).round(4)
STARS = RANDOM.integers(1, 6, 40)
A, B = VECTORS.T[:2]
FIT = "fit t.csv -k 2 --out o"


def write(lines, name="t.csv"):
    Path(name).write_text(lines.replace(" / ", "\n") + "\n", encoding="utf-8")


def save(name, **columns):
    if name.endswith(".csv"):
        pd.DataFrame(columns).to_csv(name, index=False)
    else:
        pq.write_table(pa.table(columns), name)
    return name


def inertia(X):
    return fastlloyd.kmeans(X, 2, random_state=0, refine=True).inertia


@pytest.mark.parametrize(
    "lines",
    [
        'n,a,b / tv,1.5,2.5 / ",1.1,2.1 / radio,9.5,8.5 / ",9.1,8.1 / hifi,1.2,2.2',
        'n;a;b / tv;1,5;2,5 / ";1,1;2,1 / ";9,5;8,5 / radio;9,1;8,1 / hifi;1,2;2,2',
        'a,b,n / 1.5,2.5,tv / 1.1,2.1," / 9.5,8.5," / 9.1,8.1,radio / 1.2,2.2,hifi',
        'a,n,b / 1.5,tv,2.5 / 1.1,"big,2.1 / 9.5,pc,8.5 / 9.1,24",8.1 / 1.2,hifi,2.2',
        'a,b,n / 1.5,2.5,tv / 1.1,2.1," / 9.5,8.5,pc / 9.1,8.1,radio / 1.2,2.2,hifi',
    ],
)
def test_stray_quotes_swallow_no_rows(cli, lines):
    write(lines)
    errors = cli(FIT, expect=2).errors
    assert "line 3 of t.csv" in errors and "--quote ''" in errors
    assert cli(f"{FIT} --quote ''").json["rows"] == 5


def test_fields_that_truly_span_lines(cli):
    notes = ["12 Main St, Apt 4\nSpringfield, IL", "Dear all\r\n\r\nfine, thanks"] * 20
    save("t.csv", a=A, note=notes, b=B)
    assert cli(FIT).json["rows"] == 40
    save("t.csv", a=A, note=["see\n1,2,3\n4,5,6"] * 40, b=B)
    assert """--quote '"'""" in cli(f"{FIT} --force", expect=2).errors
    assert cli(f"{FIT} --force", "--quote", '"').json["rows"] == 40


@pytest.mark.parametrize(
    ("lines", "first"),
    [
        ("a;w / 48.980;1,5 / 47.250;9,5", None),
        ("a;w / 48,980;1.5 / 47,250;9.5", None),
        ("a\tw / 48.980\t1,5 / 47\t9,5", None),
        ("a;w / 48.980;1,5 / 47.250;1.009,5", 48980),
        ("a;w / 48.980;1,5 / 1.047.250;9,5", 48980),
        ("a;w / 48.980;1.5 / 47.250;9.5", 48.98),
    ],
)
def test_a_mark_groups_thousands_only_where_something_shows_it(cli, lines, first):
    write(lines)
    ran = cli(f"{FIT} --no-standardize", expect=0 if first else 2)
    assert first in np.load("o/centers.npy") if first else "--decimal" in ran.errors


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("date", 45001 + STARS * 7),
        ("OrderDate", 45001.25 + STARS),
        ("Lieferdatum", 45001 + STARS),
        ("purchase", 39001 + STARS * 901),
        ("b", 15_003 + STARS * 3001),
        ("t", 45001 + STARS * 1234 / 86400),
        ("t", 1_700_000_000.25 + STARS * 1000),
        ("created_at", 1_700_000_000_000 + STARS * 10**9),
        ("month", 202400 + STARS),
        ("x", 20240101 + STARS * 100),
        ("x", 9_012_024 + STARS * 10**6),
        ("x", 20240101120000 + STARS),
    ],
)
@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_dates_written_as_numbers(cli, name, values, file):
    command = f"fit {save(file, a=A, **{name: values})} -k 2 --standardize --out o"
    assert f"{name!r} looks like dates" in cli(command, expect=2).errors
    assert cli(f"{command} --columns a,{name}").json["columns"] == ["a", name]
    assert cli(f"{command} --include {name} --force").json["columns"] == ["a", name]


def test_numbers_that_are_no_dates(cli):
    columns = {"salary": 45000 + STARS * 50, "days": STARS, "birth_year": 1950 + STARS}
    columns |= {"last_salary": 30_000 + STARS * 3000, "amount_requested": 11_000 * STARS}
    columns |= {"price_at": 19_999 + STARS * 5000, "date_fee": 20_000.17 + STARS * 4000}
    columns |= {"created": 45_000 + A * 100, "updated": 60_001 + STARS}
    assert cli(f"fit {save('t.csv', **columns)} -k 2 --standardize --out o").json["left_out"] == {}


def each(form):
    return [form(vector) for vector in VECTORS]


READABLE = {
    "JSON.csv": each(lambda v: json.dumps(v.tolist())),
    "NumPy.csv": each(lambda v: np.array2string(v, max_line_width=30)),
    "Postgres.csv": each(lambda v: "{" + ",".join(map(str, v)) + "}"),
    "text.parquet": each(lambda v: str(tuple(v.tolist()))),
    "tensor.parquet": pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS.reshape(40, 2, 3)),
    "large.parquet": pa.array(VECTORS.tolist(), pa.large_list(pa.float64())),
}
UNREADABLE = {
    "spaces.csv": each(lambda v: " ".join(map(str, v))),
    "bars.csv": each(lambda v: "|".join(map(str, (v * 99).astype(int)))),
    "shortened.csv": each(lambda v: np.array2string(v, threshold=3, edgeitems=2)),
    "repr.csv": each(repr),
    "object.csv": each(lambda v: json.dumps(dict(zip("uvwxyz", v, strict=True)))),
    "nested.csv": each(lambda v: str([v.tolist()])),
    "base64.csv": each(lambda v: base64.b64encode(v.astype("f4").tobytes()).decode()),
    "hexadecimal.csv": each(lambda v: v.tobytes().hex()),
    "quantized.parquet": each(lambda v: (np.tile(v, 20) * 30).astype("i1").tobytes()),
    "bytes.csv": each(np.ndarray.tobytes),
    "bytes.parquet": each(np.ndarray.tobytes),
    "nested.parquet": each(lambda v: [v.tolist()]),
    "struct.parquet": each(lambda v: {"type": 1, "values": v.tolist()}),
    "counts.parquet": each(lambda v: dict(zip("uvwxyz", (v * 99).astype(int), strict=True))),
    "bits.parquet": each(lambda v: (v > 0).tolist()),
    "commas.csv": each(lambda v: np.array2string(v).replace(".", ",")),
    "strings.parquet": each(lambda v: list(map(str, v))),
}


@pytest.mark.parametrize("file", READABLE)
def test_vectors_are_used(cli, file):
    ran = cli(f"fit {save(file, stars=STARS, e=READABLE[file])} -k 2 --out o")
    assert (ran.json["columns"], ran.json["inertia"]) == (["e"], inertia(VECTORS))


@pytest.mark.parametrize("file", UNREADABLE)
def test_vectors_in_other_forms_stop_the_run(cli, file):
    command = f"fit {save(file, stars=STARS, e=UNREADABLE[file])} -k 2 --out o"
    assert "'e' may hold vectors" in cli(command, expect=2).errors
    assert cli(f"{command} --exclude e").json["columns"] == ["stars"]


def test_a_short_list_does_not_displace_the_other_columns(cli):
    command = f"fit {save('t.parquet', a=A, b=B, place=VECTORS[:, 2:4].tolist())} -k 2 --out o"
    assert "vectors in 'place', and numbers in 'a', 'b'" in cli(command, expect=2).errors
    assert cli(f"{command} --columns a,b,place").json["inertia"] == inertia(VECTORS[:, :4])


@pytest.mark.parametrize("vector", [None, [], [np.nan] * 6])
def test_vectors_that_are_all_missing_stop_the_run(cli, vector):
    save("t.parquet", stars=STARS, e=pa.array([vector] * 40, pa.list_(pa.float32())))
    assert "'e'" in cli("fit t.parquet -k 2 --out o", expect=2).errors


@pytest.mark.parametrize(
    "names", ["7,3,5", "-1,0,1", "0.3,0.2,0.1", "400.5,410,450.5", "0.5,0.9,0.99"]
)
def test_names_that_are_numbers(cli, names):
    write(" / ".join([names, *(",".join(map(str, row)) for row in VECTORS[:, :3])]))
    assert "--header" in cli(FIT, expect=2).errors
    assert cli(f"{FIT} --header").json["columns"] == names.split(",")


@pytest.mark.parametrize("names", ["0.05,0.25,0.5,0.75,0.95", "0.025,0.25,0.5,0.75,0.975"])
def test_names_that_are_quantiles(cli, names):
    rows = np.sort(np.random.default_rng(1).random((30, 5))).round(3)
    write(" / ".join([names, *(",".join(map(str, row)) for row in rows)]))
    assert "--header" in cli(FIT, expect=2).errors
    write(" / ".join(",".join(map(str, row)) for row in rows))
    assert cli(FIT).json["rows"] == 30


def test_a_table_above_another_is_no_title(cli):
    write("a,b / 1.5,2 / c,d,e / 7,8,1 / 2,3,4 / 5,6,1.5")
    assert "--skip-lines" in cli(FIT, expect=2).errors


def test_ordinary_text_is_no_vector(cli):
    texts = [
        "31.01.2024 10.30",
        "10.0.0.1",
        "+33 1 23 45 67 89",
        "d41d8cd98f00b204e9800998ecf8427e",
    ]
    texts += [
        "2024-01-31T10:00:00.5",
        "https://example.org/a/1.5/2.5?x=",
        "Home/Garden/Tools/Spades",
    ]
    texts += ["48.8566, 2.3522", "POINT (2.35 48.85)", "a-long-slug-" * 3]
    columns = {f"t{j}": [text] * 40 for j, text in enumerate(texts)}
    for name in ("md5", "sha256", "sha384", "sha512"):
        digests = each(lambda v, name=name: hashlib.new(name, v.tobytes()).digest())
        columns |= {name: digests, f"{name} hex": [digest.hex() for digest in digests]}
        columns[f"{name} b64"] = [base64.b64encode(digest).decode() for digest in digests]
    columns |= {"features": ["wifi, pool"] * 40, "embedding": ["yes"] * 40}
    columns |= {"place": [{"point": "x", "lat": 48.8, "lon": 2.3}] * 40}
    for file in ("t.csv", "t.parquet"):
        assert fastlloyd.read(save(file, a=A, **columns)).columns == ["a"]


def test_including_a_column_leaves_the_others_as_they_were(cli):
    save("t.parquet", id=range(40), a=A, member=STARS > 2, note=["x"] * 40, day=45001 + STARS)
    with pytest.raises(ValueError, match="'day' looks like dates") as raised:
        fastlloyd.read("t.parquet", include="id")
    assert "'id'" not in str(raised.value) and "--include" in str(raised.value)
    data = fastlloyd.read("t.parquet", include=["member", "day"], id_column="id")
    np.testing.assert_array_equal(data.X, np.c_[A, STARS > 2, 45001 + STARS])
    save("v.parquet", e=VECTORS.tolist(), a=A, b=B)
    np.testing.assert_array_equal(fastlloyd.read("v.parquet", include="b").X, np.c_[VECTORS, B])
    for flags, message in {"a --exclude a": "which is excluded", "c": "no column named"}.items():
        assert message in cli(f"fit v.parquet -k 2 --out o --include {flags}", expect=2).errors


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([Decimal(10**40 + i) for i in range(40)], pa.decimal256(41, 0)),
        pa.array([2**64 - 1 - i for i in range(40)], pa.uint64()),
        pa.array([bytes([i] * 16) for i in range(40)], pa.uuid()),
        pa.array(range(40), pa.timestamp("ns", "Asia/Tokyo")),
        pa.array([f" {i:03}" for i in range(40)]).dictionary_encode(),
    ],
    ids=lambda ids: str(ids.type),
)
def test_ids_pass_through_untouched(cli, ids):
    command = f"fit {save('t.parquet', key=ids, a=A)} -k 2 --id-column key --out"
    cli(f"{command} o")
    assert pq.read_table("o/labels.parquet")["key"].combine_chunks().equals(ids)
    cli(f"{command} p --labels-format csv")
    written = pd.read_csv("p/labels.csv", dtype=str).key
    assert written.tolist() == list(map(str, ids.to_pylist()))


@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_names_that_differ_by_case_and_true_or_false(cli, file):
    save(file, a=A, A=B, member=STARS > 2)
    assert cli(f"fit {file} -k 2 --out o").json["left_out"] == {"member": "true or false"}
    ran = cli(f"fit {file} -k 2 --out p --columns a,A,member")
    assert ran.json["inertia"] == inertia(np.c_[A, B, STARS > 2])


def test_a_folder_of_shards(cli):
    Path("shards/more").mkdir(parents=True)
    for number, rows in enumerate(np.split(np.arange(40), [0, *range(3, 36, 3)])):
        save(f"shards/more/part.{number}.parquet", a=A[rows], b=B[rows])
    for name in ("_SUCCESS", "more/.part.0.parquet.crc", "README.md"):
        Path("shards", name).touch()
    cli("fit shards -k 2 --out o")
    expected = fastlloyd.kmeans(np.c_[A, B], 2, random_state=0, refine=True).labels
    assert pd.read_parquet("o/labels.parquet").cluster.tolist() == expected.tolist()
    Path("shards/part.13.gz").touch()
    assert "part.13.gz" in cli("fit shards -k 2 --out p", expect=2).errors


@pytest.mark.parametrize("lines", ["a,b / 1.5, / ,2.5", "a,b / 1.5, / 2.5,"])
def test_assigning_rows_that_all_have_gaps(cli, lines):
    cli(f"fit {save('t.parquet', a=A, b=B)} -k 2 --standardize --out o")
    write(lines)
    assert cli("assign o t.csv --out p --drop-missing").json["dropped_rows"] == 2
    assert Path("p/labels.csv").read_text().split()[1:] == ["1,,", "2,,"]


def test_all_doubts_come_in_one_message(cli):
    gaps = np.where(STARS == 1, np.nan, A)
    save(
        "t.csv", id=range(40), a=gaps, pay=B * 1e4, date=45000 + STARS, fee="3 kg", e="0.5 0.2 0.1"
    )
    message = cli(FIT, expect=2).json["error"]
    for part in ("'id' looks", "'a' has a missing", "'pay' has 100", "'date'", "'fee'", "'e' may"):
        assert part in message
    settled = cli(f"{FIT} --id-column id --drop-missing --standardize --exclude date,fee,e")
    assert settled.json["columns"] == ["a", "pay"]


def test_the_model_keeps_its_tables_decimal_mark(cli):
    write("a\tb / 1.100\t1,5 / 40.100,5\t2,5")
    cli(f"{FIT} --decimal , --no-standardize")
    far = fastlloyd.load("o").predict([[40_200, 2]])[0]
    for lines in ("a\tb / 40.200\t2", "a\tb / 40.200\t2,5", "a,b / 40200.5,2"):
        write(lines, "new.csv")
        cli("assign o new.csv --out p --force")
        assert pd.read_csv("p/labels.csv").cluster.tolist() == [far]
    write("a,b / 40.200,2", "new.csv")  # saved in another way, so the model's mark may not hold
    assert "--decimal" in cli("assign o new.csv --out q", expect=2).errors


def test_a_model_that_saw_no_thousands_settles_none(cli):
    write("a;b / 48,98;1,5 / 47,25;9,5")
    cli(f"{FIT} --no-standardize")
    write("a;b / 48.980;1,5", "new.csv")
    assert "--decimal" in cli("assign o new.csv --out p", expect=2).errors


def test_the_model_keeps_its_id_column_delimiter_and_header(cli):
    write("id 2019 2020 / x 1.5 2.5 / y 9.5 8.5")
    cli(f"{FIT} --id-column id --header", "--delimiter", " ")
    cli("assign o t.csv --out p")
    assert Path("p/labels.csv").read_text() == Path("o/labels.csv").read_text()
    write("2019,2020 / 1.5,2.5", "new.csv")
    assert "'id' is absent" in cli("assign o new.csv --out q").errors
    assert pd.read_csv("q/labels.csv").row.tolist() == [1]
