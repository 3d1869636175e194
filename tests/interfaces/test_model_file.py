from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_same, blobs

import fastlloyd
from fastlloyd.workflows import archive

X = blobs(200, 3, dtype=np.float32)


@pytest.mark.parametrize(
    "options", [{}, {"init": X[:4], "metric": "cosine"}, {"random_state": np.random.RandomState(3)}]
)
def test_round_trip(tmp_path, options):
    result = fastlloyd.kmeans(X, 4, track_inertia=True, **options)
    result.save(tmp_path / "model")
    loaded = fastlloyd.load(tmp_path / "model")
    assert_same(loaded, result)
    assert_same(fastlloyd.kmeans(X, **loaded.settings), result)
    assert (loaded.history, loaded.stats) == (result.history, result.stats)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_version_1_opens():
    model = fastlloyd.load(Path(__file__).parents[1] / "fixtures/model-v1.npz")
    assert (model.columns, model.n_iter, model.converged) == (["height", "weight"], 2, True)
    assert (model.settings["random_state"], model.settings["tol"], len(model.history)) == (
        0,
        1e-4,
        2,
    )
    assert sorted(model.scaling.undo(model.centers).round(9).tolist()) == [[151, 51], [191, 91]]
    labels = model.predict(
        pd.DataFrame({"weight": [50, 90], "note": ["a", "b"], "height": [150, 190]})
    )
    np.testing.assert_allclose(model.scaling.undo(model.centers[labels]), [[151, 51], [191, 91]])
    with pytest.raises(ValueError, match="lacks the columns 'height'"):
        model.predict(pd.DataFrame({"weight": [50], "age": [3]}))


def test_a_newer_version_and_pickles_are_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT_VERSION", 3)
        fastlloyd.kmeans(X, 2).save(tmp_path / "new.npz")
    with pytest.raises(ValueError, match="format version 3; upgrade"):
        fastlloyd.load(tmp_path / "new.npz")
    np.savez(tmp_path / "pickled.npz", header=np.array([{}]))
    with pytest.raises(ValueError, match="not a fastlloyd model"):
        fastlloyd.load(tmp_path / "pickled.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path):
    result = fastlloyd.kmeans(X, 2)
    result.save(tmp_path / "model.npz")
    broken = fastlloyd.kmeans(X, 3)
    broken.centers = [[1], [2, 3]]
    with pytest.raises(ValueError):
        broken.save(tmp_path / "model.npz")
    assert_same(fastlloyd.load(tmp_path / "model.npz"), result)
    assert len(list(tmp_path.iterdir())) == 1


def test_an_estimators_result_matches_columns_by_name(tmp_path):
    table = pd.DataFrame(blobs(200, 3), columns=list("abc"))
    model = fastlloyd.KMeans(5, random_state=0).fit(table)
    model.result_.save(tmp_path / "m.npz")
    found = fastlloyd.load(tmp_path / "m.npz").predict(table[list("cab")])
    np.testing.assert_array_equal(found, model.labels_)
    with pytest.raises(FileNotFoundError, match=r"[/\\]m\.npz'"):
        model.result_.save(tmp_path / "missing/m.npz")
