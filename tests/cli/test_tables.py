"""Tables as people save them give the clean result, or a message that names the cause."""

import csv
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlloyd

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "name": [f"Zoë {i}" for i in range(40)],
        "spend": RANDOM.uniform(10, 3000, 40).round(2),
        "visits": RANDOM.integers(0, 2000, 40) // 100 * 100,
        "joined": "31.01.2024",
        "shop": 7,
    }
)
CLEAN = TABLE.to_csv(index=False)
GERMAN = TABLE.to_csv(index=False, sep=";", decimal=",")
FORMS = {
    "clean": CLEAN,
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "decimal commas": GERMAN,
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "thousands": TABLE.to_csv(index=False, float_format="{:,.2f}".format),
    "full-width digits": CLEAN.translate(
        {ord("0") + digit: ord("０") + digit for digit in range(10)}
    ),
    "all quoted": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "BOM and CRLF": "\ufeff" + GERMAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "titles": "Customers\nExported in March\n\n" + CLEAN,
    "padded titles": "Customers;;;;\n;;;;\n" + GERMAN,
    "titles with a number": "Customers,,,,\nYear,2024,,,\n,,,,\n" + CLEAN,
    "apostrophes": CLEAN.replace("Zoë 3,", "'t Hart,").replace("Zoë 30,", "Jones',"),
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n  \n", 5) + ",,,,\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
}
EXPECTED = fastlloyd.kmeans(TABLE[["spend", "visits"]], 3, random_state=0, refine=True)


def write(text, name="t.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))


def labels(out="o"):
    return pd.read_csv(
        f"{out}/labels.csv", dtype={0: str}, keep_default_na=False, na_values={"cluster": [""]}
    )


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(cli, form):
    write(FORMS[form], "t[1].csv")
    ran = cli("fit t[1].csv -k 3 --out o")
    assert (ran.json["inertia"], ran.json["columns"]) == (EXPECTED.inertia, ["spend", "visits"])
    assert (
        ran.json["left_out"].items()
        >= {"name": "text", "joined": "text", "shop": "constant"}.items()
    )
    assert "Left out (constant): 'shop'" in ran.errors
    assert labels().cluster.tolist() == EXPECTED.labels.tolist()


def test_other_encodings_and_no_header(cli):
    write(CLEAN, encoding="cp1252")
    assert "--encoding" in cli("fit t.csv -k 3 --out o", expect=2).errors
    assert cli("fit t.csv -k 3 --out o --encoding cp1252").json["inertia"] == EXPECTED.inertia
    write(GERMAN.partition("\n")[2])
    assert cli("fit t.csv -k 3 --out p").json["inertia"] == EXPECTED.inertia


def changed(column, value, row=4):
    table = TABLE.astype(object)
    table.loc[row, column] = value
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "message", "settles"),
    [
        (changed("spend", ""), "'spend' has a missing value in data row 5", "--drop-missing"),
        (
            changed("spend", "ask"),
            "'spend' has 'ask', which is not a number, in data row 5",
            "--drop-missing",
        ),
        (changed("visits", "inf"), "'visits' has 'inf'", "--drop-missing"),
        (TABLE.to_csv(), "'unnamed1' looks like a row ID", "--exclude unnamed1"),
        (
            TABLE.assign(CustomerID=TABLE.visits).to_csv(index=False),
            "'CustomerID' looks like a row ID",
            "--id-column CustomerID",
        ),
        (
            TABLE.assign(n=RANDOM.permutation(300)[:40]).to_csv(index=False),
            "'n' looks like a row ID",
            "--columns n,spend,visits",
        ),
        (
            TABLE.assign(spend=TABLE.spend * 50).to_csv(index=False),
            "'spend' has 100.0% of the variance",
            "--standardize",
        ),
        (
            TABLE.assign(spend=TABLE.spend * 50).to_csv(index=False),
            "of the variance",
            "--no-standardize",
        ),
        (
            TABLE.assign(rate="12%").to_csv(index=False),
            "'rate' has numbers in a form",
            "--exclude rate",
        ),
        (
            'a,b\n"1,234",700\n"2,500",5\n"1,100",9\n',
            "'1,234' in column 'a' of t.csv could be decimals or thousands",
            "--decimal .",
        ),
        (
            "land,2019,2020,2022\n" + "".join(f"x,{i},{i % 3 * 4},{9 - i}.5\n" for i in range(9)),
            "column names or data",
            "--header --columns 2019,2020",
        ),
        (TABLE.assign(mass="3 kg").to_csv(index=False), "'mass' has numbers in", "--exclude mass"),
        (TABLE.assign(fee="USD 1.5").to_csv(index=False), "'fee' has numbers in", "--exclude fee"),
        (TABLE.assign(fee="1,23,450").to_csv(index=False), "'fee' has numbers in", "--exclude fee"),
        (TABLE.assign(fee="R$ 12").to_csv(index=False), "'fee' has numbers in", "--exclude fee"),
        (TABLE.assign(fee=["-"] * 38 + [1, 2]).to_csv(index=False), "such as '-'", "--exclude fee"),
        (
            "a;b;c\n1,5;2,5;0.98\n3,5;1,25;3.9\n2,5;4,5;1.5\n",
            "both decimal marks",
            "--decimal , --exclude c",
        ),
        ("a\tb\n528\t120\n1.872\t1.761\n485\t1.155\n", "'1.872' in column 'a'", "--decimal ,"),
        (
            "land,2015,2020\n" + "".join(f"x,{i * 400}.5,{i % 3 * 2000}\n" for i in range(9)),
            "column names or data",
            "--header",
        ),
        (CLEAN + "Total,5,5,,\n", "labelled 'Total'", "--keep-totals"),
        (
            CLEAN + f",{TABLE.spend.sum()},{TABLE.visits.sum()},,\n",
            "row 41 adds up",
            "--keep-totals --no-standardize",
        ),
        (
            "Year,2024,\na,b,c\n1,2,3\n3,1,2\n2,3,5\n",
            "column names or data",
            "--header --skip-lines 1",
        ),
        (CLEAN.replace(",", "\t").replace("Zoë 3\t", '"Zoë" 3\t'), "quotation marks", "--quote ''"),
        ("size\n1,5\n2,25\n7,5\n", "same number of fields", "--delimiter ;"),
        (
            pd.DataFrame(RANDOM.random((9, 3))).to_csv(index=False),
            "column names or data",
            "--header",
        ),
    ],
)
def test_doubt_stops_the_run_and_names_the_flag(cli, text, message, settles):
    write(text)
    errors = cli("fit t.csv -k 2 --out o", expect=2).errors
    assert message in errors and settles.split()[0] in errors and not Path("o").exists()
    assert cli(f"fit t.csv -k 2 --out o {settles}").json["converged"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            CLEAN + f"Sums,{TABLE.spend.sum()},0,,\nSource: a survey,,,,\n",
            "--drop-missing",
            "looks like totals",
        ),
        ("a,b\n1.5,2.5,\n3.5,1.5,\n0.5,1.5,\n", "", "most have 3, but 'a,b' has 2"),
        ("a,b\nx,2.5,1\nx,1.5,2\ny,1.5,2\n", "", "most have 3, but 'a,b' has 2"),
        ("1.5 2.5\n3.5 1.5\n0.5 0.7\n", "", "--delimiter ' '"),
        (changed("spend", "1e200"), "--no-standardize", "data row 5 has a value beyond"),
        (changed("shop", -1), "--weight-column shop", "data row 5 has a negative weight"),
        (
            "a,b\n1.5,2.5\n3.5,1.5\n2.5,2.5,0.5\n4.5,1.5,1.0\n0.5,0.7,1.5\n",
            "",
            "same number of fields",
        ),
        (CLEAN + "x,1\n", "", "most have 5, but 'x,1' has 2"),
        (CLEAN.replace("visits", "spend"), "", "more than one column named 'spend'"),
        (CLEAN, "--columns spend,cost", "no column named 'cost'"),
        (CLEAN, "--columns spend --id-column spend", "none of the columns"),
        (CLEAN, "--columns name", "'name' holds no numbers"),
        (CLEAN.partition("\n")[0], "", "no rows"),
        ("", "", "no rows"),
    ],
)
def test_tables_that_cannot_be_used(cli, text, options, message):
    write(text)
    assert message in cli(f"fit t.csv -k 2 --out o {options}", expect=2).json["error"]


def test_dropped_rows_ids_scaling_and_assigning_by_name(cli):
    write(changed("spend", "", row=0))
    cli("fit t.csv -k 3 --out o --id-column name --drop-missing --standardize")
    found, values = labels(), TABLE[["spend", "visits"]]
    assert (
        found.name.tolist() == TABLE.name.tolist()
        and found.cluster.isna().tolist() == [True] + [False] * 39
    )
    np.testing.assert_allclose(
        pd.read_csv("o/centers.csv", index_col=0), values.groupby(found.cluster).mean()
    )
    np.testing.assert_allclose(fastlloyd.load("o/model.npz").scaling.scale, values[1:].std(ddof=0))
    write(
        TABLE[TABLE.columns[::-1]][1:]
        .assign(extra=range(39))
        .to_csv(index=False, sep=";", decimal=","),
        "new.csv",
    )
    cli("assign o new.csv --out p --id-column name")
    assert labels("p").cluster.tolist() == found.cluster[1:].tolist()
    write(TABLE.drop(columns="visits").to_csv(index=False), "new.csv")
    assert "no column named 'visits'" in cli("assign o/model.npz new.csv --out q", expect=2).errors


def test_several_files_and_weights(cli):
    table = TABLE.assign(w=np.arange(40) % 3)
    write(table[:15].to_csv(index=False), "a.csv")
    table[15:][table.columns[::-1]].to_parquet("b.parquet", index=False)
    expected = fastlloyd.kmeans(
        TABLE[["spend", "visits"]], 3, random_state=0, refine=True, sample_weight=table.w
    )
    assert (
        cli("fit a.csv b.parquet -k 3 --out o --weight-column w").json["inertia"]
        == expected.inertia
    )
    write(CLEAN)
    assert "differ in the columns 'w'" in cli("fit a.csv t.csv -k 3 --out p", expect=2).errors


def test_parquet_with_a_list_column(cli):
    X = RANDOM.normal(size=(50, 6)).astype(np.float32)
    table = pd.DataFrame(
        {"id": np.arange(51) + 2**60, "vector": [None, *X], "year": 2000 + np.arange(51) % 7}
    )
    table.to_parquet("e.parquet")
    cli("fit e.parquet -k 4 --out o --cosine --id-column id --drop-missing")
    found = pd.read_parquet("o/labels.parquet")
    expected = fastlloyd.kmeans(X, 4, metric="cosine", random_state=0, refine=True)
    np.testing.assert_array_equal(np.load("o/centers.npy"), expected.centers, strict=True)
    assert (
        found.id.tolist() == table.id.tolist()
        and found.cluster[1:].tolist() == expected.labels.tolist()
    )
    table.assign(vector=[X[0, :2], *X]).to_parquet("e.parquet")
    assert "from 2 to 6 values" in cli("fit e.parquet -k 4 --out p", expect=2).errors


def test_names_and_ids_stay_text(cli):
    ids = ["=1+1", "@SUM(A1)", "+x", "-x", "-5", "007", "NA", 'a,"b"', *map(str, range(32))]
    names = {"name": "=id", "spend": "<script>alert(1)</script>", "visits": "=$x^{$"}
    write(TABLE.assign(name=ids).rename(columns=names).to_csv(index=False), "<b>.csv")
    cli("fit <b>.csv -k 3 --out o --id-column =id --report")
    assert labels()["'=id"][:8].tolist() == [
        "'=1+1",
        "'@SUM(A1)",
        "'+x",
        "'-x",
        "-5",
        "007",
        "NA",
        'a,"b"',
    ]
    assert "'=$x^{$" in pd.read_csv("o/centers.csv").columns
    report = Path("o/report.html").read_text()
    assert "&lt;script&gt;" in report and "<script" not in report and "<b>" not in report
    assert report.count('src="data:image/png') == report.count("src=") == 3
    cli("assign o <b>.csv --out p --id-column =id --labels-format parquet")
    assert pd.read_parquet("p/labels.parquet")["=id"].tolist() == ids


@pytest.mark.parametrize(("delimiter", "above"), [(";", ""), ("\t", ""), (";", "sep=;\n")])
def test_decimal_commas_in_every_field_and_another_mark_in_another_file(cli, delimiter, above):
    table = pd.DataFrame(RANDOM.uniform(1, 9, (50, 3)).round(2), columns=list("abc"))
    write(above + table[:30].to_csv(index=False, sep=delimiter, decimal=","))
    write(table[30:].to_csv(index=False, float_format="%.3f"), "u.csv")
    assert (
        cli("fit t.csv u.csv -k 3 --out o").json["inertia"]
        == fastlloyd.kmeans(table, 3, random_state=0, refine=True).inertia
    )


def test_empty_rows_keep_their_numbers(cli):
    write("a,b\n1.5,2\n,\n3,4.5\n0,0\n")
    assert "Empty rows skipped" in cli("fit t.csv -k 2 --out o").errors
    assert labels().row.tolist() == ["1", "3", "4"]
    assert "data row 4 is all zeros" in cli("fit t.csv -k 2 --out p --cosine", expect=2).errors
    assert "results of a fit" in cli("assign o t.csv --out o --force", expect=3).errors


def test_a_first_quote_far_down_the_file(cli):
    ids = [f"n{i}" for i in range(30_000)]
    ids[25_000:25_004] = "good, thanks", '5" nail', "two\n\nparagraphs", "'Heroes'"
    write(pd.DataFrame({"name": ids, "a": RANDOM.random(30_000)}).to_csv(index=False))
    cli("fit t.csv -k 2 --out o --id-column name")
    assert labels().name.tolist() == ids


def test_ids_of_different_types_in_several_files(cli):
    TABLE[:20].assign(name=range(20)).to_parquet("a.parquet")
    TABLE[20:].to_parquet("b.parquet", index=False)
    cli("fit a.parquet b.parquet -k 3 --out o --id-column name")
    assert pd.read_parquet("o/labels.parquet").name[19:21].tolist() == ["19", "Zoë 20"]


def test_a_start_is_in_the_units_of_the_file(cli):
    write(CLEAN)
    first = cli("fit t.csv -k 3 --out o --standardize").json["inertia"]
    again = "fit t.csv -k 3 --out p --standardize --max-iter 1 --init"
    assert ".npy file" in cli(f"{again} nothing", expect=2).errors
    for start in ("o/centers.npy", "o/model.npz", "o", "o --columns visits,spend"):
        assert cli(f"{again} {start} --force").json["inertia"] == pytest.approx(first)
    assert "has the columns" in cli(f"{again} o --force --columns shop,spend", expect=2).errors


def test_settings_repeat_a_standardized_fit(cli):
    write(CLEAN)
    cli("fit t.csv -k 3 --out o --standardize")
    model = fastlloyd.load("o")
    again = fastlloyd.kmeans(TABLE[model.columns], **model.settings)
    assert again.inertia == model.inertia and again.labels.tolist() == labels().cluster.tolist()


def test_batches_keep_rows_and_labels_together(cli, monkeypatch):
    write(changed("spend", "", row=30).replace("\nZoë 9,", "\n,,,," * 5 + "\nZoë 9,"))
    command = "fit t.csv t.csv -k 3 --drop-missing --out"
    cli(f"{command} whole")
    monkeypatch.setattr("fastlloyd.files.tables._BATCH_CELLS", 10)
    cli(f"{command} o")
    assert labels().equals(labels("whole"))
    assert labels().row[labels().cluster.isna()].tolist() == ["36", "81"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"a" "b"\n"Mazda RX4" 1.5 2\n"x, y" 3.5 1\n"z" 9 9\n', ["Mazda RX4", "x, y", "z"]),
        ('"a" "b"\n"3" 1,5 2\n"1" 3,5 1\n"2" 9 9\n', ["3", "1", "2"]),
        ('"a","b"\n"1",1.5,2\n"2",3.5,1\n"3",9,9\n', ["1", "2", "3"]),
        ("a\tb\n1\t1.5\t2\n2\t3.5\t1\n7\t9\t9\n", ["1", "2", "7"]),
        ("a,b\nx,1.5,2\ny,3.5,1\nz,9,9\n", ["x", "y", "z"]),
    ],
)
def test_a_header_that_leaves_out_the_rows_names_as_r_does(cli, text, names):
    write(text)
    assert fastlloyd.read("t.csv").X.tolist() == [[1.5, 2], [3.5, 1], [9, 9]]
    assert cli("fit t.csv -k 2 --out o").json["columns"] == ["a", "b"]
    assert labels().iloc[:, 0].tolist() == names


@pytest.mark.parametrize("gap", ["", "  ", '""'])
def test_a_blank_line_in_a_single_column_is_a_missing_value(cli, gap):
    write(f"\nx\n1.5\n{gap}\n2.5\n9.5\n\n\n")
    assert "missing value in data row 2" in cli("fit t.csv -k 2 --out o", expect=2).errors
    cli("fit t.csv -k 2 --out o --drop-missing")
    assert labels().row.tolist() == ["1", "2", "3", "4"]
    assert labels().cluster.isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ('id,a\n c 0, 1.5\nd ,2.5\n"e, ""f""",9\n', [" c 0", "d ", 'e, "f"']),
        ("a,id\n1.5, c 0\n2.5, d\n9,  e\n", [" c 0", " d", "  e"]),
        ("a, id\n1.5, c 0\n2.5, d\n9, e\n", ["c 0", "d", "e"]),
        ('a,id\n1.5, "c, 0"\n2.5,d\n9,e\n', ["c, 0", "d", "e"]),
    ],
)
def test_ids_keep_their_spaces_unless_those_pad_the_file(cli, text, ids):
    write(text)
    cli("fit t.csv -k 2 --out o --id-column id")
    assert labels().id.tolist() == ids


def test_a_number_with_an_exponent_has_no_thousands(cli):
    write("a;b\n1.957E+03;5\n1.954E+03;7\n")
    assert fastlloyd.read("t.csv").X.tolist() == [[1957, 5], [1954, 7]]


def test_decimals_become_the_nearest_floats(tmp_path):
    texts = [f"{value:.2f}" for value in (16.33, -56.12, *np.linspace(-99, 99, 198))]
    exact = list(map(Decimal, texts))
    pd.DataFrame({"a": exact, "v": [[x] * 3 for x in exact]}).to_parquet(tmp_path / "t.parquet")
    X = fastlloyd.read(tmp_path / "t.parquet", columns=["a", "v"]).X
    assert X.tolist() == [[float(text)] * 4 for text in texts]
