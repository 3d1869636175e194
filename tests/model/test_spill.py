"""``spill``, against SOAR's rule as its paper writes it."""

import numpy as np
import oracle
import pytest
from scipy import sparse
from support import AWKWARD, awkward, blobs

import fastlloyd
from fastlloyd.model import spilling


def by_the_paper(X, centers):
    nearest = oracle.distances(X, centers).argsort(axis=1, kind="stable")[:, :8]
    first, others = X - centers[nearest[:, 0]], X[:, None] - centers[nearest[:, 1:]]
    along = np.einsum("nmd,nd->nm", others, first) ** 2 / (first**2).sum(axis=1, keepdims=True)
    return nearest[np.arange(len(X)), 1 + ((others**2).sum(axis=2) + along).argmin(axis=1)]


@pytest.mark.parametrize("k", [2, 5, 40])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_follows_the_rule(k, metric, monkeypatch):
    monkeypatch.setattr(spilling, "_BLOCK_ROWS", 300)
    X = blobs(1000, 20, spread=1)
    fitted = fastlloyd.KMeans(k, metric=metric, random_state=0).fit(X)
    expected = by_the_paper(oracle.unit(X) if metric == "cosine" else X, fitted.cluster_centers_)
    for rows in (X, sparse.csr_array(X)):
        np.testing.assert_array_equal(fitted.result_.spill(rows, n_threads=3), expected)
    np.testing.assert_array_equal(fitted.spill(X), expected.astype(np.int32), strict=True)
    assert k < 40 or (expected != fastlloyd.nearest(X, fitted, 2)[0][:, 1]).mean() > 0.1


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_row_at_its_centre_takes_the_second_nearest_and_none_takes_its_own(kind):
    X = awkward(kind, 200, 5)
    model = fastlloyd.Model(X[:20])
    seconds, nearest = model.spill(X), fastlloyd.nearest(X, model, 2)[0]
    assert (seconds != nearest[:, 0]).all() and (seconds[:20] == nearest[:20, 1]).all()


def test_no_rows_and_one_centre():
    assert fastlloyd.Model(np.eye(3)).spill(np.empty((0, 3))).shape == (0,)
    with pytest.raises(ValueError, match="two centres or more"):
        fastlloyd.Model([[1.0]]).spill([[2.0]])
