from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_same, blobs

import fastlloyd
from fastlloyd.fit.checkpoint import Checkpoint
from fastlloyd.fit.kmeans import fit
from fastlloyd.inputs import Inputs
from fastlloyd.model import archive
from fastlloyd.options import Options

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


def test_the_settings_of_a_standardized_mini_batch_fit_of_version_1_repeat_it():
    model = fastlloyd.load(Path(__file__).parents[1] / "fixtures/model-v1-mini-batch.npz")
    rows = (np.arange(180.0).reshape(60, 3) ** 2 % 101) * [1, 10, 0.1]
    again = fastlloyd.kmeans(rows, **model.settings)
    np.testing.assert_array_equal(again.centers, model.centers)
    np.testing.assert_array_equal(again.scaling, model.scaling)
    assert (again.inertia, again.n_iter) == (model.inertia, model.n_iter)


def rewritten(path, kind, **changes):
    header, arrays = archive.read_archive(path, kind)
    archive.write_archive(path, kind, header, arrays | changes)
    return path


@pytest.mark.parametrize("store", [np.asfortranarray, lambda centers: centers.astype(">f4")])
def test_centres_load_as_the_kernels_read_them(tmp_path, store):
    result = fastlloyd.kmeans(X, 4)
    result.save(tmp_path / "m")
    loaded = fastlloyd.load(rewritten(tmp_path / "m", "model", centers=store(result.centers)))
    assert loaded.centers.flags.c_contiguous
    assert_same(loaded, result)


@pytest.mark.parametrize(
    "changes",
    [
        {"centers": np.full((4, 3), np.nan)},
        {"centers": np.ones(4)},
        {"labels": np.full(200, 4)},
        {"init": np.ones((4, 2))},
        {"mean": np.zeros(3)},
        {"mean": np.zeros(1), "scale": np.ones(1)},
        {"mean": np.zeros(3), "scale": np.zeros(3)},
    ],
)
def test_a_model_that_contradicts_itself_is_refused(tmp_path, changes):
    fastlloyd.kmeans(X, 4).save(tmp_path / "m")
    with pytest.raises(ValueError, match="is a damaged fastlloyd model"):
        fastlloyd.load(rewritten(tmp_path / "m", "model", **changes))


def test_a_checkpoints_centres_are_checked(tmp_path):
    def resumed(**changes):
        checkpoint = Checkpoint(rewritten(tmp_path / "c", "checkpoint", **changes), dict, 1e9)
        checkpoint.load()
        return fit(Inputs(X), options, checkpoint)

    options, first = Options(9, random_state=0), Checkpoint(tmp_path / "c", dict, 0)
    centers = fit(Inputs(X), replace(options, max_iter=1), first).centers.astype(float)
    assert_same(resumed(**{"0": np.asfortranarray(centers)}), fit(Inputs(X), options))
    for damaged in (centers[:5], centers[:, :2], centers * np.nan):
        with pytest.raises(ValueError, match=r"[/\\]c (has shape|contains NaN)"):
            resumed(**{"0": damaged})
