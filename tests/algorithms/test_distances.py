"""Every kind of fit gives its rows' distances, from the pass that sums its inertia."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import blobs

import fastlloyd

X = blobs(400, 5, dtype=np.float32)
WEIGHTS = np.random.default_rng(0).random(400) * 1e-3 * (np.arange(400) > 9)


def check(result, rows):
    points = np.float64(result._prepare(rows))
    if result.settings["metric"] == "cosine":
        points /= np.linalg.norm(points, axis=1)[:, None]
    expected = np.square(points - result.centers[result.labels]).sum(axis=1)
    np.testing.assert_allclose(result.distances, expected, 1e-9, 1e-12, strict=True)
    assert result.cluster_inertia.sum() == pytest.approx(result.inertia, rel=1e-12)


@pytest.mark.parametrize("hold", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_iter": 0},
        {"sample_weight": WEIGHTS, "metric": "cosine", "verify": True},
        {"n_init": 3, "refine": True},
        {"train_size": 100, "sample_weight": WEIGHTS},
        {"batch_size": 50, "sample_weight": WEIGHTS},
        {"size_max": 70},
        {"trim": 0.05, "sample_weight": WEIGHTS, "metric": "cosine"},
    ],
    ids=",".join,
)
def test_distances(hold, options):
    result = fastlloyd.kmeans(hold(X), 6, random_state=0, **options)
    check(result, X)
    np.testing.assert_array_equal(result.weights, options.get("sample_weight"))


def test_merged_rows_each_get_a_distance():
    rows = X[np.random.default_rng(0).integers(400, size=20_000)]
    result = fastlloyd.kmeans(rows, 6, algorithm="boxes", max_iter=0, random_state=0)
    assert result.stats.distances.exact < len(rows)  # so they were merged
    check(result, rows)


def test_a_fresh_result_and_an_estimators_give_examples():
    for result in (fastlloyd.kmeans(X, 4, standardize=True), fastlloyd.KMeans(4).fit(X).result_):
        check(result, X)
        np.testing.assert_equal(result.examples(3), result.assign(X).examples(3))
