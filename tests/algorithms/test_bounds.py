"""The bounds that each algorithm keeps hold after every iteration, and after any jump."""

import numpy as np
import oracle
import pytest
from support import AWKWARD, awkward

from fastlloyd.algorithms import hamerly
from fastlloyd.backends import local_source, make_team
from fastlloyd.backends.dense import DensePartition


def apart(state, centers):
    """The distances between centres in screen space, with infinity on the diagonal."""
    table = np.sqrt(oracle.distances(centers, centers)) * state.screen.gain
    return table + np.diag(np.full(len(centers), np.inf))


def check_hamerly(state, centers, own, others):
    assert (state.bounds.upper > own).all() and (state.bounds.lower <= others.min(axis=1)).all()
    assert (state.safe_radii(state._centers.table) <= apart(state, centers).min(axis=1) / 2).all()


def check_elkan(state, centers, own, others):
    k, geometry = len(centers), state.geometry
    lower = state.bounds.lower[:, :k].astype(float) - geometry.travel[:k]
    assert (state.bounds.upper > own).all() and (lower <= others).all()
    assert (lower[np.isinf(others)] <= own).all()
    assert (geometry.halves[:, :k] <= apart(state, centers) / 2).all()


def check_yinyang(state, centers, own, others):
    lower = state.bounds.lower.transpose(0, 2, 1).reshape(len(own), -1)
    assert (state.bounds.upper > own).all() and (lower[:, state.groups.group_of] <= others).all()


def check_cohort(state, centers, own, others):
    assert (state.upper > own).all()
    gaps = (state.gaps.astype(np.int32) << 16).view(np.float32)[:, : others.shape[1]]
    gaps = np.repeat(gaps, len(own) // len(gaps), axis=0)
    everyone = np.where(np.isinf(others), own[:, None], others)
    assert (gaps <= np.maximum(everyone - state.upper[:, None], 0)).all()


CHECKS = {
    "hamerly": check_hamerly,
    "elkan": check_elkan,
    "yinyang": check_yinyang,
    "cohort": check_cohort,
}


@pytest.mark.parametrize("name", CHECKS)
@pytest.mark.parametrize("d", [1, 20])
@pytest.mark.parametrize("kind", AWKWARD)
def test_bounds_hold(kind, d, name, screen_kind, monkeypatch):
    monkeypatch.setattr(hamerly, "_BYTE_COLUMNS", 0)
    X, k = awkward(kind, 320, d), 40
    centers, random = X[-k:].copy(), np.random.default_rng(0)
    partition = DensePartition(local_source(X, None, "euclidean", make_team(2)), name, centers)
    state = partition.algorithm
    for iteration in range(12):
        partition.assign(centers)
        table = oracle.distances(X[state.order] if len(state.order) else X, centers)
        assert state.labels.tolist() == table.argmin(axis=1).tolist()
        if iteration:
            others = np.sqrt(table) * state.screen.gain
            own = others[np.arange(len(X)), state.labels]
            others[np.arange(len(X)), state.labels] = np.inf
            CHECKS[name](state, centers, own, others)
        partition.update(centers, [])
        if iteration == 6:
            centers[:3] = X[random.integers(len(X), size=3)]
