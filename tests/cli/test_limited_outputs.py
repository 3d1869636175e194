"""Size limits, trimming and a growing k, in the commands' outputs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import blobs

import fastlloyd

X = blobs(200, 3, clusters=3)
X[:4] = 100 * blobs(4, 3, seed=1)


@pytest.fixture(autouse=True)
def rows(cli):
    np.save("x.npy", X)
    pd.DataFrame(X, columns=list("abc")).to_csv("x.csv", index=False)


def test_the_outputs_keep_the_limits(cli):
    summary = cli("fit x.npy -k 5 --size-min 35 --size-max 42 --standardize --report --out o").json
    fit = fastlloyd.kmeans(
        X, 5, size_min=35, size_max=42, standardize=True, random_state=0, refine=True
    )
    assert (fit.labels != fit.predict(X)).any()
    np.testing.assert_array_equal(np.load("o/labels.npy"), fit.labels)
    assert np.load("o/distances.npy").sum() == pytest.approx(summary["inertia"])
    assert f"{min(fit.sizes)} to {max(fit.sizes)}</strong>" in Path("o/report.html").read_text(
        "utf-8"
    )
    assert fastlloyd.kmeans(X, **fastlloyd.load("o").settings).inertia == fit.inertia


def test_limits_for_a_new_batch(cli):
    cli("fit x.csv -k 5 --size-max 42 --out o")
    model = fastlloyd.load("o")
    assert cli("assign o x.csv --out p").json["sizes"] == np.bincount(model.predict(X)).tolist()
    assert cli("assign o x.csv --size-max 40 --out q").json["sizes"] == [40] * 5
    found, labels = pd.read_csv("q/labels.csv"), model.predict(X, size_max=40)
    assert found.cluster.tolist() == labels.tolist()
    np.testing.assert_allclose(found.squared_distance, np.square(X - model.centers[labels]).sum(1))
    assert cli("sample o x.csv -n 200 --size-min 40 --out q").json["sizes"] == [40] * 5
    assert "200" in cli("assign o x.csv --size-max 39 --out r", expect=2).errors


def test_outliers_are_marked_by_the_fit_and_by_its_model(cli):
    expected = [True] * 4 + [False] * 196
    assert cli("fit x.npy -k 3 --trim 0.02 --out o").json["outliers"] == 4
    cli("fit x.csv -k 3 --trim 0.02 --report --out p")
    cli("assign o x.csv --out q")
    cli("sample o x.npy -n 196 --out q")
    assert np.load("o/outliers.npy").tolist() == expected
    for folder in "pq":
        found = pd.read_csv(f"{folder}/labels.csv")
        assert found.outlier.tolist() == expected and found.squared_distance[:4].min() > 1000
    assert np.load("q/sample.npy").tolist() == list(range(4, 200))
    assert "<strong>4</strong>outliers" in Path("p/report.html").read_text("utf-8")
    cli("fit x.npy -k 3 --force --out o")
    assert not Path("o/outliers.npy").exists()


@pytest.mark.parametrize("scaling", ["", "--standardize"])
def test_a_start_with_fewer_centres(cli, scaling):
    cli(f"fit x.csv -k 3 {scaling} --out o")
    cli(f"fit x.csv -k 7 {scaling} --init o --max-iter 0 --out p")
    grown = np.load("p/centers.npy")
    np.testing.assert_allclose(grown[:3], np.load("o/centers.npy"))
    assert len(np.unique(grown, axis=0)) == 7
