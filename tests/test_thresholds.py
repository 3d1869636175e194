import numpy as np
import pytest
from support import blobs

import fastlloyd
from fastlloyd.thresholds import speed


def answers():
    X = blobs(1200, 6)
    fit = fastlloyd.kmeans(X, 20, n_init=2, random_state=0, n_threads=2)
    batch = fastlloyd.kmeans_batched(X.reshape(4, -1, 6), 5, random_state=0, n_threads=2)
    return fit.centers, fit.labels, fit.predict(X[:5]), fit.predict(X), batch.centers, batch.labels


@pytest.mark.parametrize("size", [0, 1 << 40])
@pytest.mark.parametrize("name", [name for name in vars(speed) if name.isupper()])
def test_a_threshold_of_speed_changes_no_answer(name, size, monkeypatch):
    expected = answers()
    monkeypatch.setattr(speed, name, range(size) if name == "SIDE_BY_SIDE" else size)
    for found, wanted in zip(answers(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
