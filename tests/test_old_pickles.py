"""Old pickles open whole, and new ones name nothing that could move."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from fixtures.make_pickles import TABLE, X, everything
from support import run_python

import fastlloyd

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def old():
    return pickle.loads((FIXTURES / "everything-0.3.0.pickle").read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["everything-0.3.0.pickle", "estimators-0.2.0.pickle"])
def test_they_open_in_a_process_that_has_imported_nothing(name):
    code = "import pickle, sys; print(*pickle.load(open(sys.argv[1], 'rb')))"
    assert "kmeans" in run_python(code, FIXTURES / name).lower()


@pytest.mark.parametrize("name", ["result", "cosine result", "hierarchy", "cosine hierarchy"])
def test_old_models_predict_and_save(old, name):
    model = old[name]
    assert model.metric == ("cosine" if "cosine" in name else "euclidean")
    np.testing.assert_array_equal(model.predict(TABLE), model.labels)
    model.save(file := io.BytesIO())
    loaded = fastlloyd.load(io.BytesIO(file.getvalue()))
    np.testing.assert_equal({name: getattr(loaded, name) for name in vars(model)}, vars(model))


def test_the_rest_goes_on(old):
    np.testing.assert_array_equal(old["KMeans"].result_.predict(TABLE), old["KMeans"].labels_)
    steps = old["MiniBatchKMeans"].n_steps_
    assert old["MiniBatchKMeans"].partial_fit(X).n_steps_ == steps + 1
    assert max(old[name].error(X) for name in ("product", "residual")) < X.var(axis=0).sum()
    expected = fastlloyd.nearest(X, old["faiss"].centroids)[0]
    np.testing.assert_array_equal(old["faiss"].assign(X)[1], expected)
    np.testing.assert_array_equal(fastlloyd.nearest(X, old["faiss"])[0], expected)
    np.testing.assert_array_equal(old["optimum"].predict(X[:, 0]), old["optimum"].labels)
    assert old["choice"].results[2].metric == "euclidean"
    for name in ("array", "table"):
        np.testing.assert_array_equal(old[name].X, X)
    assert old["table"]._reading["header"] is True


@pytest.mark.slow
def test_new_pickles_name_only_public_paths(old, tmp_path, monkeypatch):
    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("fastlloyd"):
                assert module in ("fastlloyd", "fastlloyd.faiss") and not name.startswith("_")
            return super().find_class(module, name)

    monkeypatch.chdir(tmp_path)
    new = everything()
    for made in (old, new):
        again = Strict(io.BytesIO(pickle.dumps(made))).load()
        assert list(map(type, again.values())) == list(map(type, new.values()))
    assert again["table"].take([1], "a").to_pylist() == [{"a": "17.0"}]
