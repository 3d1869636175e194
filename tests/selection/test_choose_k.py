import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import metrics
from support import assert_same, blobs

import fastlloyd
from fastlloyd import plots
from fastlloyd.selection.criteria import elbow_strength

RANDOM = np.random.default_rng(0)
TRUTH = np.repeat(np.arange(5), 100)
X = np.array([(0, 0), (12, 0), (0, 12), (12, 12), (24, 6)])[TRUTH] + RANDOM.normal(size=(500, 2))


@pytest.fixture(scope="module")
def choice():
    return fastlloyd.choose_k(X, range(1, 9), labels=TRUTH, random_state=0)


def test_every_criterion_finds_clear_clusters(choice):
    assert choice.best == 5 and set(choice.picks.values()) == {5} and not choice.notes
    assert "inertia" not in choice.picks and "Suggested k: 5" in repr(choice)


def test_measures_are_scikit_learns(choice):
    for row, k in enumerate(range(2, 9), 1):
        labels = choice.results[k].labels
        assert choice.table["davies_bouldin"][row] == pytest.approx(
            metrics.davies_bouldin_score(X, labels), rel=1e-3
        )
        assert choice.table["silhouette"][row] == pytest.approx(metrics.silhouette_score(X, labels))


@pytest.mark.parametrize(
    "cloud", [RANDOM.random((400, 2)), RANDOM.normal(size=(400, 3)) * [1, 2, 6]]
)
def test_one_cloud_has_no_structure(cloud):
    choice = fastlloyd.choose_k(cloud, range(2, 6), random_state=0, refine=False)
    assert choice.best is None and "No cluster structure" in repr(choice)


def test_a_score_decides_and_sampling_and_disagreement_are_said():
    choice = fastlloyd.choose_k(
        X,
        [3, 5, 7],
        score=lambda fit: -len(fit.centers),
        sample_size=200,
        random_state=0,
        refine=False,
    )
    assert choice.best == 3
    assert "sample of 200" in repr(choice) and "score picks 3" in repr(choice)


def test_sparse_and_weighted_rows():
    choice = fastlloyd.choose_k(
        csr_array(X), [4, 5, 6], sample_weight=1 + TRUTH, random_state=0, refine=False
    )
    assert choice.best == 5 and choice.picks["gap"] is None


@pytest.mark.slow
def test_a_row_does_not_depend_on_the_range():
    rows, options = blobs(300, 6, clusters=25, spread=1), {"random_state": 3, "n_repeats": 2}
    wide, narrow = (
        fastlloyd.choose_k(rows, ks, sample_size=20, **options) for ks in ([2, 5, 9], [5])
    )
    for name, column in wide.table.items():
        assert column[1] == narrow.table[name][0], name
    for k, result in wide.results.items():
        assert_same(result, fastlloyd.kmeans(rows, k, refine=True, random_state=3))


@pytest.mark.parametrize(
    "options",
    [
        {"random_state": 1, "refine": True},
        {"random_state": None, "metric": "cosine", "n_init": 2, "train_size": 0.5},
        {"random_state": np.random.RandomState(0), "sample_weight": 1 + TRUTH},
    ],
)
def test_the_printed_call_repeats_a_fit(options):
    choice = fastlloyd.choose_k(X, [7], sample_size=50, **{"refine": False, **options})
    call = repr(choice).rpartition(" or ")[2].rstrip(".")
    names = {"fastlloyd": fastlloyd, "X": X, "k": 7, "choice": choice, **options}
    assert_same(eval(call, names), choice.results[7])


def test_a_rise_is_no_elbow():
    inertia = {1: 100, 2: 90, 3: 40, 4: 41, 5: 30, 6: 28, 7: 0, 8: 0}.get
    strengths = [elbow_strength(k, 8, inertia) for k in range(1, 9)]
    assert np.flatnonzero(np.isnan(strengths)).tolist() == [0, 2, 3, 7]
    assert np.nanargmax(strengths) + 1 == 7


def test_a_rise_is_said():
    def poor_at_five(rows, k, random_state):
        return X[:k] if k == 5 else X[np.arange(k) * 100 % 499]

    options = {"init": poor_at_five, "n_init": 1, "max_iter": 1, "refine": False}
    choice = fastlloyd.choose_k(X, [3, 4, 5], random_state=0, **options)
    assert "Inertia rises at k = 5" in repr(choice) and choice.picks["elbow"] == 3


def test_centres_for_one_k_are_refused():
    with pytest.raises(ValueError, match="not work with centres as init"):
        fastlloyd.choose_k(X, [3], init=X[:3])


def test_few_rows_have_weight():
    weights, classes = np.zeros(200), np.arange(200) % 7
    rows = blobs(200, 2)
    rows[::40], weights[::40] = [[0, 0], [0, 1], [1, 0], [50, 0], [50, 1]], 1
    classes[::40] = [0, 0, 0, 1, 1]
    choice = fastlloyd.choose_k(
        rows, range(2, 7), sample_weight=weights, labels=classes, random_state=0, refine=False
    )
    assert choice.table["inertia"][0] == pytest.approx(4 / 3 + 1 / 2)
    assert choice.table["ari"][0] == 1 and np.isfinite(choice.table["stability"][:3]).all()


def test_standardize_judges_in_standard_units_and_keeps_names():
    table = pd.DataFrame(X * [1, 1024], columns=["a", "b"])
    options = {"random_state": 0, "refine": False, "sample_size": 100}
    choice = fastlloyd.choose_k(table, [4, 5], standardize=True, **options)
    scaled = fastlloyd.choose_k(
        choice.results[5].scaling.apply(table.to_numpy()), [4, 5], **options
    )
    np.testing.assert_equal(choice.table, scaled.table)
    assert choice.results[5].columns == ["a", "b"] and "standardize=True" in repr(choice)
    np.testing.assert_array_equal(
        choice.results[5].predict(table[["b", "a"]]), choice.results[5].labels
    )


def test_match_results():
    first, second, more = (
        fastlloyd.kmeans(X, k, random_state=seed) for seed, k in enumerate((5, 5, 6))
    )
    assert (first.labels != second.labels).any()
    np.testing.assert_array_equal(fastlloyd.match_clusters(first, second).labels, first.labels)
    matched = fastlloyd.match_clusters(first, more)
    np.testing.assert_array_equal(matched.predict(X), matched.labels)
    assert set(matched.labels[matched.labels != first.labels]) == {5}


def test_match_labels():
    assert fastlloyd.match_clusters([7, 7, 3, 3, 3], [0, 0, 1, 1, 2]).tolist() == [7, 7, 3, 3, 8]


@pytest.mark.parametrize(("d", "k"), [(1, 1), (5, 4), (5, 60)])
def test_plots_show_the_result(d, k):
    rows = blobs(300, d)
    result = fastlloyd.kmeans(rows, k, track_inertia=True, random_state=0)
    assert plots.convergence(result).lines[0].get_ydata().tolist() == [
        step.moved for step in result.history
    ]
    assert plots.pca(result, rows).collections[0].get_offsets().shape == (300, 2)
    assert plots.sizes(result).dataLim.ymax == np.bincount(result.labels).max()
    plt.close("all")


def test_criteria_plot_marks_the_picks(choice):
    assert [ax.get_legend().get_texts()[0].get_text() for ax in plots.criteria(choice)] == [
        "k = 5"
    ] * 7
    plt.close("all")


def test_plotting_the_wrong_columns_is_an_error():
    with pytest.raises(ValueError, match="centers has shape"):
        plots.pca(fastlloyd.kmeans(X, 3), X[:, :1])
    plt.close("all")
