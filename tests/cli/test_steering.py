"""Size limits, trimming, starts and the search, on the command line."""

import numpy as np
import pandas as pd
import pytest
from support import blobs

import fastlloyd

X = blobs(600, 3, clusters=4)


@pytest.fixture(autouse=True)
def rows(cli):
    np.save("x.npy", X)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--size-min 95 --size-max 101", {"size_min": 95, "size_max": 101}),
        ("--trim 0.05", {"trim": 0.05}),
        ("--size-max 50,50,100,100,150,150", {"size_max": [50, 50, 100, 100, 150, 150]}),
        ("--size-max 96 --trim 0.05", {"size_max": 96, "trim": 0.05}),
    ],
)
def test_the_flags_give_pythons_answer(cli, flags, options):
    summary = cli(f"fit x.npy -k 6 {flags} --out o").json
    expected = fastlloyd.kmeans(X, 6, random_state=0, refine=True, **options)
    assert summary["inertia"] == expected.inertia
    np.testing.assert_array_equal(np.load("o/labels.npy"), expected.labels)
    assert fastlloyd.load("o").settings.items() >= options.items()


def test_impossible_limits_show_the_arithmetic(cli):
    assert (
        "6 clusters x 99 take 594 rows"
        in cli("fit x.npy -k 6 --size-max 99 --out o", expect=2).errors
    )


def test_an_earlier_fit_grows(cli):
    cli("fit x.npy -k 3 --out few")
    cli("fit x.npy -k 5 --init few --max-iter 0 --out more")
    grown = np.load("more/centers.npy")
    assert len(np.unique(grown, axis=0)) == 5
    np.testing.assert_array_equal(grown[:3], np.load("few/centers.npy"))


def test_a_limit_that_was_meant_for_the_weights(cli):
    np.save("w.npy", np.full(600, 500))
    for limit in ("--size-max 118000", "--size-min 9000"):
        errors = cli(f"fit x.npy -k 3 --weights w.npy {limit} --out o", expect=2).errors
        assert "counts rows, not weight" in errors
    assert max(cli("fit x.npy -k 3 --weights w.npy --size-max 210 --out o").json["sizes"]) <= 210


def test_limits_by_weight(cli):
    revenue = np.random.default_rng(0).integers(1, 50, 600)
    pd.DataFrame(X, columns=list("abc")).assign(revenue=revenue).to_csv("t.csv", index=False)
    flags = "--weight-column revenue --weight-min 2400 --weight-max 2.7e3"
    summary = cli(f"fit t.csv -k 6 {flags} --out o").json
    labels = pd.read_csv("o/labels.csv").cluster
    assert summary["cluster_weights"] == np.bincount(labels, revenue).tolist()
    assert 2400 <= min(summary["cluster_weights"]) <= max(summary["cluster_weights"]) <= 2700
    cli(f"assign o t.csv {flags} --out again")
    assert pd.read_csv("again/labels.csv").cluster.equals(labels)
    assert "--weight-min and --weight-max" in cli("assign o t.csv --out nearest").errors
    for command in "fit t.csv -k 6", "assign o t.csv":
        assert "needs --weight-column" in cli(f"{command} --weight-max 9 --out p", expect=2).errors
    with pytest.raises(SystemExit):  # it might be two limits, or one with a mark for thousands
        cli("fit t.csv -k 2 --weight-column revenue --weight-max 9,000 --out p")


def test_a_fit_inherits_from_the_model_that_starts_it(cli):
    table = pd.DataFrame(X, columns=list("abc")).assign(id=np.arange(600) + 7)
    table[:400].to_csv("old.csv", index=False)
    table[400:].to_csv("new.csv", index=False)
    cli("fit old.csv -k 4 --cosine --standardize --id-column id --exclude c --out a")
    again = "fit old.csv new.csv -k 4 --init a --force --out b"
    options = {"init": fastlloyd.load("a"), "metric": "cosine", "standardize": True}
    assert cli(again).json["inertia"] == fastlloyd.kmeans(table[["a", "b"]], 4, **options).inertia
    assert pd.read_csv("b/labels.csv").id.tolist() == table.id.tolist()
    settings = cli(f"{again} --metric euclidean --no-standardize").json["settings"]
    assert (settings["metric"], settings["standardize"]) == ("euclidean", False)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-k 9", {"refine": True}),
        ("-k 9 --no-refine", {}),
        ("-k 9 --init k-means++", {}),
        ("-k 9 --max-iter 1", {"max_iter": 1}),
        ("-k 40", {}),
    ],
)
def test_small_data_gets_a_search_unless_the_flags_ask_for_one_run(cli, flags, options):
    summary, k = cli(f"fit x.npy {flags} --out o").json, int(flags.split()[1])
    assert summary["settings"]["refine"] == ("refine" in options)
    assert summary["inertia"] == fastlloyd.kmeans(X, k, random_state=0, **options).inertia
