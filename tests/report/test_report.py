"""Profiles and reports, from Python."""

import re
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.metrics import silhouette_score
from support import blobs

import fastlloyd
from fastlloyd import plots
from fastlloyd.data import blocks
from fastlloyd.report import page

RANDOM = np.random.default_rng(0)
RICH = np.arange(120) % 3 == 0
TABLE = pd.DataFrame(
    {
        "name": [f"n{i}" for i in range(120)],
        "income": RANDOM.normal(50, 2, 120) + 500 * RICH,
        "age": RANDOM.normal(40, 1, 120) - 10 * RICH,
        "town": np.where(RICH, "Bath", np.where(np.arange(120) % 12 == 1, None, "Hull")),
    }
)
NUMBERS = TABLE[["income", "age"]]
FIT = fastlloyd.kmeans(NUMBERS, 2, standardize=True, random_state=0)
TAGS = """html head meta title style body h1 h2 p i div strong section img table caption col thead
tbody tr th td details summary wbr"""


def report(tmp_path, result, X, **options):
    result.report(tmp_path / "r.html", X, **options)
    html, tags, parser = (tmp_path / "r.html").read_text("utf-8"), set(), HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed(html)
    assert tags <= set(TAGS.split())
    return html


def section(html, title):
    return re.search(f"<h2>{title}</h2>(.*?)</section>", html, re.DOTALL)[1]


def from_file(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    return fastlloyd.read(folder / "t.csv")


@pytest.mark.parametrize(
    "hold",
    [
        lambda table, _: table,
        lambda table, _: table.astype({"town": "category"}).set_index(np.arange(120)[::-1]),
        lambda table, _: pl.from_pandas(table),
        lambda table, _: pa.Table.from_pandas(table),
        from_file,
    ],
)
def test_the_profile_of_a_table(hold, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 50)
    profile, rich = FIT.profile(hold(TABLE, tmp_path)), FIT.labels[0]
    np.testing.assert_allclose(profile.means, NUMBERS.groupby(FIT.labels).mean())
    np.testing.assert_allclose(profile.overall, NUMBERS.mean())
    assert list(profile.commonest) == ["town"]
    assert profile.commonest["town"].by_cluster[rich] == [("Bath", 1)]
    assert profile.commonest["town"].by_cluster[1 - rich] == [("Hull", 7 / 8), ("(blank)", 1 / 8)]
    frame = pd.DataFrame(profile.table)
    assert frame.loc[rich, ["cluster", "rows", "town"]].tolist() == [rich, 40, "Bath"]
    assert repr(profile).split()[:5] == ["cluster", "rows", "income", "age", "town"]


@pytest.mark.parametrize("hold", [np.asarray, sp.csc_array])
def test_means_are_weighted_and_leave_out_outliers(hold):
    X, weights, outliers = blobs(90, 3), np.arange(90.0), np.arange(90) % 7 == 0
    result = fastlloyd.kmeans(hold(X), 3, metric="cosine", random_state=0)
    centers = np.vstack((result.centers, [1, 0, 0]))
    profile = replace(result, centers=centers, weights=weights, outliers=outliers).profile(hold(X))
    for cluster in range(3):
        expected = np.average(X, 0, weights * ~outliers * (result.labels == cluster))
        np.testing.assert_allclose(profile.means[cluster], expected)
    assert np.isnan(profile.means[3]).all()


def test_the_report_of_a_table(tmp_path):
    table = TABLE.assign(age=TABLE.age.where(TABLE.name != "n7", 47))
    result = fastlloyd.kmeans(table[["income", "age"]], 2, standardize=True, random_state=0)
    html = report(tmp_path, result, table)
    score = silhouette_score(result._prepare(table), result.labels)
    assert f"<strong>{score:.2f}</strong>silhouette" in html
    assert "Bath <i>100%" in section(html, "Profiles")
    assert re.match(".*?<p>n7 · Hull <i>row 7</i><p>age is 47,", section(html, "Outliers"))
    for title in ("Profiles", "Examples"):
        assert re.findall("--c:(#......)", section(html, title)) == plots.cluster_colors(2)


def test_the_plots_have_the_reports_colours():
    from matplotlib.colors import to_hex
    from matplotlib.figure import Figure

    result, colors = (
        fastlloyd.kmeans(X := blobs(300, 3), 30, random_state=0),
        plots.cluster_colors(30),
    )
    bars, points = Figure().subplots(2)
    assert [to_hex(bar.get_facecolor()) for bar in plots.sizes(result, bars).patches] == colors
    dots = plots.pca(result, X, points, labels=29 - result.labels).collections[0].get_facecolors()
    assert list(map(to_hex, dots)) == [colors[29 - label] for label in result.labels]
    assert len(set(colors)) == 30


def test_the_report_of_embeddings(tmp_path):
    X, texts = blobs(200, 32), [f"text {i}." for i in range(200)]
    result = fastlloyd.kmeans(X, 5, metric="cosine", random_state=0).assign(X)
    html = report(tmp_path, result, X, show=texts)
    shown = re.findall(r"text (\d+)\.", section(html, "Examples"))
    assert list(map(int, shown)) == np.concatenate(result.examples(5)).tolist()
    shown = re.findall(r"text (\d+)\.", section(html, "Outliers"))
    assert list(map(int, shown)) == np.argsort(-result.distances)[:20].tolist()
    assert "Profiles" not in html and f"<strong>{result.imbalance:.2f}</strong>imbalance" in html
    with pytest.raises(ValueError, match="199 values, but X has 200 rows"):
        result.report(tmp_path / "r.html", X, show=texts[1:])
    with pytest.raises(ValueError, match="no column named 'text'"):
        result.report(tmp_path / "r.html", X, show="text")


def test_sixteen_thousand_clusters_of_long_texts_fit_in_5_mb(tmp_path):
    k, X = 16_384, RANDOM.standard_normal((3 * 16_384, 16), np.float32)
    labels = np.arange(3 * k) % k
    result = replace(fastlloyd.kmeans(X[:9], 2)._without_rows(), centers=X[:k], labels=labels)
    result.distances = np.square(X - X[labels]).sum(axis=1, dtype=float)
    html = report(tmp_path, result, X, show=["<長い&文>" * 200] * len(X))
    assert (tmp_path / "r.html").stat().st_size < 5e6
    examples = section(html, "Examples")
    assert len(set(re.findall(r"<th>(\d+)<td>3<td><p>&lt;長い", examples))) == k
    assert examples.count("<details open>") == 1 < examples.count("<details>")


def test_users_text_stays_text(tmp_path):
    evil = "</td></table><script>&amp;<!--"
    table = TABLE.assign(name=evil, town=evil).rename(columns=lambda name: name + evil)
    result = fastlloyd.kmeans(table.iloc[:, 1:3], 2, random_state=0)
    html = report(tmp_path, result, table, show=["name" + evil, "age" + evil])
    for title in ("Profiles", "Outliers", "Examples"):
        assert evil in unescape(section(html, title)) and evil not in html


def test_cut_text_ends_between_characters():
    for size in range(4, 40):
        cut = page.text("é<&長\ud800" * 9, size)
        assert len(cut.encode()) <= size and ("é<&長?" * 9).startswith(unescape(cut[:-1]))


@pytest.mark.parametrize(("n", "k"), [(1, 1), (4, 4), (30, 1)])
def test_reports_with_nothing_to_compare(tmp_path, n, k):
    X = blobs(n, 1)
    html = report(tmp_path, fastlloyd.kmeans(X, k)._without_rows(), X)
    assert "silhouette" not in html and ">nan" not in html
