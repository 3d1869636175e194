import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.fixes import parse_version
from support import assert_same, blobs, finish, start_python

import fastlloyd

ESTIMATORS = [fastlloyd.KMeans, fastlloyd.MiniBatchKMeans]
RANDOM_ORDER = "seeding draws rows, so weights and repeats differ, as in scikit-learn"
FAILS_FOR_SKLEARN_TOO = {
    f"check_sample_weight_equivalence_on_{kind}_data": RANDOM_ORDER for kind in ("dense", "sparse")
}
#: scikit-learn's tests that do not apply. docs/scikit-learn.md gives the reasons.
DELIBERATE = {
    "test_warning_elkan_1_cluster",
    "test_kmeans_plusplus_sparse_int64_indices",
    "test_kmeans_tol_scaled_by_mean_feature_variance",
    "test_kmeans_blas_limited_in_openmp_loop",
}


@parametrize_with_checks(
    [cls(n_clusters=2, n_init=2) for cls in ESTIMATORS],
    expected_failed_checks=lambda _: FAILS_FOR_SKLEARN_TOO,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_scikit_learns_own_tests(tmp_path):
    code = """
import sys, pytest, sklearn.cluster, fastlloyd
for name in ("KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"):
    setattr(sklearn.cluster, name, getattr(fastlloyd, name))
pytest.main([sys.argv[1], "-q", "-rfE", "--tb=no", "--rootdir", sys.argv[2]])
"""
    theirs = Path(sklearn.cluster.__file__).parent / "tests/test_k_means.py"
    out = finish(start_python(code, theirs, tmp_path))
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", out, re.MULTILINE))
    assert failed == DELIBERATE & set(re.findall(r"def (\w+)", theirs.read_text("utf-8"))), out
    assert int(re.search(r"(\d+) passed", out)[1]) > 250


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_has_all_of_scikit_learns_interface(cls):
    X, theirs = blobs(200, 3), getattr(sklearn.cluster, cls.__name__)
    different = {
        name for name, value in theirs().get_params().items() if cls().get_params()[name] != value
    }
    assert different <= {"algorithm"}
    assert {name for name in dir(theirs(3).fit(X)) if name[0] != "_"} <= set(dir(cls(3).fit(X)))


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_pipelines_searches_names_and_pickles(cls):
    table = pd.DataFrame(blobs(300, 3, clusters=4), columns=list("abc"))
    pipeline = make_pipeline(StandardScaler(), cls(random_state=0)).set_output(transform="pandas")
    step = cls.__name__.lower()
    best = GridSearchCV(pipeline, {f"{step}__n_clusters": [2, 4]}, cv=2).fit(table).best_estimator_
    assert best.transform(table).columns.tolist() == [f"{step}{c}" for c in range(4)]
    assert best[-1].feature_names_in_.tolist() == list("abc")
    for twin in (pickle.loads(pickle.dumps(best)), clone(best).fit(table)):
        np.testing.assert_array_equal(
            twin.predict(table), best.transform(table).to_numpy().argmin(axis=1)
        )
    with pytest.raises(ValueError, match="feature names"):
        best[-1].predict(table[list("cba")])


def test_our_own_options():
    X = blobs(500, 6)
    options = {"metric": "cosine", "refine": True, "train_size": 300, "random_state": 0}
    model = fastlloyd.KMeans(7, verify=True, n_threads=3, **options).fit(X)
    assert_same(model.result_, fastlloyd.kmeans(X, 7, **options))
    assert model.score(X * 2) == -model.inertia_


@pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"), reason="it drew batches another way"
)
@pytest.mark.parametrize("weighted", [False, True])
def test_mini_batch_follows_scikit_learn(weighted):
    X = blobs(5000, 5, clusters=12)
    weights = np.random.default_rng(0).random(5000) if weighted else None
    ours, theirs = (
        module.MiniBatchKMeans(12, batch_size=200, random_state=0).fit(X, sample_weight=weights)
        for module in (fastlloyd, sklearn.cluster)
    )
    assert ours.n_steps_ == theirs.n_steps_
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)


def test_partial_fit_is_a_running_mean():
    X, weights, model = blobs(90, 2), np.geomspace(1e-3, 1e3, 90), fastlloyd.MiniBatchKMeans(1)
    for part in np.split(np.arange(90), 3):
        model.partial_fit(X[part], sample_weight=weights[part])
    np.testing.assert_allclose(model.cluster_centers_[0], np.average(X, axis=0, weights=weights))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_mini_batch_repeats_across_threads(metric):
    X = blobs(8000, 40, clusters=100, dtype=np.float32)
    fits = [
        fastlloyd.MiniBatchKMeans(100, metric=metric, random_state=0, n_threads=t).fit(X)
        for t in (1, 2, 7)
    ]
    assert len({(fit.cluster_centers_.tobytes(), fit.inertia_) for fit in fits}) == 1
