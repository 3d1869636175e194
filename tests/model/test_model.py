"""Every kind of model does the same things, and goes wherever any other does."""

import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from support import blobs

import fastlloyd
from fastlloyd import plots
from fastlloyd.cli import main
from fastlloyd.model import archive
from fastlloyd.seeding.uniform import draw_sample

X = blobs(300, 3) * [1, 100, 0.01]
TABLE = pd.DataFrame(X, columns=list("abc"))
SHUFFLED = TABLE[list("cab")]
OPTIONS = {"standardize": True, "metric": "cosine", "random_state": 0}
MODELS, ESTIMATORS = ["kmeans", "hierarchy", "Model"], ["KMeans", "MiniBatchKMeans", "sklearn"]


@cache
def fitted(kind):
    if kind == "Model":
        return fastlloyd.Model(TABLE[:5], metric="cosine")
    if kind == "sklearn":
        return sklearn.cluster.KMeans(5, random_state=0).fit(TABLE)
    call = getattr(fastlloyd, kind)
    return call(TABLE, 5, **OPTIONS) if kind in MODELS else call(5, **OPTIONS).fit(TABLE)


def reloaded(model, **options):
    model.save(file := io.BytesIO(), **options)
    file.seek(0)
    return fastlloyd.load(file)


@pytest.mark.parametrize("kind", MODELS)
def test_predict_and_assign_by_the_rule(kind):
    model = fitted(kind)
    rows = model.scaling.apply(X) if model.scaling else X
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    squares = np.square(rows[:, None] - model.centers).sum(axis=2)
    np.testing.assert_allclose(np.linalg.norm(model.centers, axis=1), 1)
    np.testing.assert_array_equal(model.predict(SHUFFLED), squares.argmin(axis=1))
    assigned = model.assign(SHUFFLED)
    assert isinstance(model, fastlloyd.Model) and type(assigned) is type(model)
    np.testing.assert_array_equal(assigned.labels, squares.argmin(axis=1))
    assert assigned.inertia == pytest.approx(squares.min(axis=1).sum())
    assert model.assign(X, size_max=60).sizes.tolist() == [60] * 5


@pytest.mark.parametrize("kind", MODELS)
def test_a_file_object_keeps_all_of_it_or_leaves_out_the_rows(kind):
    model = fitted(kind).assign(X, sample_weight=np.arange(300))
    loaded, bare = reloaded(model), reloaded(model, rows=False)
    assert type(loaded) is type(bare) is type(model)
    np.testing.assert_equal(vars(loaded), vars(model))
    assert bare.labels is bare.distances is bare.weights is None
    np.testing.assert_array_equal(bare.predict(SHUFFLED), model.labels)


def test_a_hierarchy_keeps_its_levels():
    tree = fastlloyd.hierarchy(X.astype("f4"), 100, random_state=0)
    assert len(tree.levels) > 1
    np.testing.assert_equal(reloaded(tree).levels, tree.levels)
    reference = fastlloyd.Model(tree.centers[::-1])
    matched = fastlloyd.match_clusters(reference, tree)
    np.testing.assert_equal(matched.levels[-1], [part[::-1] for part in tree.levels[-1]])
    np.testing.assert_array_equal(matched.labels, 99 - tree.labels)
    header, arrays = tree._contents()
    archive.write_archive(file := io.BytesIO(), "hierarchy", header, arrays | {"parents_1": [0]})
    with pytest.raises(ValueError, match="damaged fastlloyd hierarchy"):
        fastlloyd.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("cls", [fastlloyd.ProductQuantizer, fastlloyd.ResidualQuantizer])
def test_load_opens_a_quantiser(cls):
    quantizer = cls(3, 4, random_state=0).fit(TABLE)
    assert type(loaded := reloaded(quantizer)) is cls
    np.testing.assert_array_equal(loaded.encode(SHUFFLED), quantizer.encode(TABLE))


@pytest.mark.parametrize("kind", MODELS + ESTIMATORS)
def test_any_model_stands_for_centres(kind):
    model = fitted(kind)
    centers = model.centers if kind in MODELS else model.cluster_centers_
    scaling = getattr(model, "scaling", getattr(model, "scaling_", None))
    start, labels = (
        (scaling.undo(centers) if scaling else centers)[:, [2, 0, 1]],
        model.predict(TABLE),
    )
    for found in (
        fastlloyd.kmeans(SHUFFLED, 5, init=model, max_iter=0).centers,
        fastlloyd.KMeans(5, init=model, max_iter=0).fit(SHUFFLED).cluster_centers_,
        fastlloyd.kmeans_batched(SHUFFLED, 5, groups=[0] * 300, init=model, max_iter=0).centers[0],
    ):
        np.testing.assert_array_equal(found, start)
    np.testing.assert_array_equal(fastlloyd.nearest(SHUFFLED, model, 2)[0][:, 0], labels)
    np.testing.assert_array_equal(fastlloyd.match_clusters(model, model).predict(TABLE), labels)
    labels = labels if getattr(model, "labels", None) is None else model.labels
    np.testing.assert_array_equal(
        fastlloyd.near_duplicates(SHUFFLED, model, 0.99),
        fastlloyd.near_duplicates(scaling.apply(X) if scaling else X, labels, 0.99),
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hierarchy", *ESTIMATORS])
def test_plots_take_any_model(kind):
    from matplotlib.figure import Figure

    model, (bars, points) = fitted(kind), Figure().subplots(2)
    assert sum(bar.get_height() for bar in plots.sizes(model, bars).patches) == 300
    assert len(plots.pca(model, SHUFFLED, points).collections[0].get_offsets()) == 300
    if kind != "KMeans":
        with pytest.raises(fastlloyd.UnsupportedError, match="history"):
            plots.convergence(model)


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS)
def test_the_commands_take_any_model(tmp_path, kind):
    fitted(kind).save(model := tmp_path / "model.npz")
    SHUFFLED.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert main(["assign", str(model), str(rows), "--out", str(tmp_path / "out")]) == 0
    labels = pd.read_csv(tmp_path / "out/labels.csv")["cluster"]
    np.testing.assert_array_equal(labels, fitted(kind).predict(X))
    flags = "-k", "5", "--init", str(model), "--no-report", "--out", str(tmp_path / "fit")
    assert main(["fit", str(rows), *flags]) == 0
    assert fastlloyd.load(tmp_path / "fit").metric == "cosine"
    assert fastlloyd.read(rows, model=fitted("KMeans")).columns == list("abc")


@pytest.mark.slow
def test_a_hierarchy_reports_on_embeddings_with_the_topics_first(tmp_path):
    rows = blobs(300, 32)
    tree = fastlloyd.hierarchy(rows, 10, size_max=32, random_state=0)
    tree.report(tmp_path / "r.html", rows, show=[f"text {i}" for i in range(300)])
    html = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert html.index("Examples") < min(map(html.index, ("<img", "Outliers", "The imbalance")))
    with pytest.raises(ValueError, match="is not the result's row"):
        tree.profile(rows[::-1])


def test_a_hierarchy_trains_on_a_sample_and_labels_all_rows():
    options = {"train_size": 0.5, "random_state": 0}
    tree = fastlloyd.hierarchy(X, 20, **options)
    random = np.random.RandomState(0)
    sample = X[draw_sample(len(X), len(X) // 2, random)]
    np.testing.assert_array_equal(
        tree.centers, fastlloyd.hierarchy(sample, 20, random_state=random).centers
    )
    np.testing.assert_array_equal(tree.labels, tree.predict(X))
    assert fastlloyd.hierarchy(X, 20, size_max=15, **options).sizes.tolist() == [15] * 20


def test_what_is_no_model_is_refused():
    with pytest.raises(ValueError, match="KMeans has no cluster_centers_: give a fitted"):
        fastlloyd.kmeans(X, 5, init=fastlloyd.KMeans(5))
    with pytest.raises(ValueError, match="the model's is 'cosine'"):
        fastlloyd.nearest(X, fitted("kmeans"), metric="euclidean")
    with pytest.raises(ValueError, match="centers contains NaN"):
        fastlloyd.Model([[np.nan]])
