"""Reading rows where they lie."""

import weakref

import numpy as np
import pytest
from support import EVERY_ALGORITHM, blobs

from fastlloyd.backends.dense import DenseSource
from fastlloyd.data.weights import Weights
from fastlloyd.kernels.exact.measure import column_ranges
from fastlloyd.kernels.exact.rows import view_rows
from fastlloyd.kernels.exact.stacked import Stacked
from fastlloyd.kernels.runtime.threads import Team


def test_a_view_keeps_its_matrix_alive():
    X = np.ones((5, 2))
    matrix, part = weakref.ref(X), view_rows(X).part(slice(1, 3))
    del X
    assert matrix() is not None
    del part
    assert matrix() is None


@pytest.mark.parametrize("algorithm", EVERY_ALGORITHM)
@pytest.mark.parametrize(("d", "dtype"), [(3, np.uint8), (37, np.float32)])
def test_stacked_blocks_act_as_one_matrix(algorithm, d, dtype):
    X = np.abs(blobs(3000, d) + 20).astype(dtype)[
        np.random.default_rng(0).integers(3000, size=20_000)
    ]
    blocks = [block.copy() for block in np.split(X, [1, 2, 1000, 1003, 9000])]
    stacked, positions, found = Stacked(blocks), np.array([19_999, 0, 1003, 2, 1002, 0]), []
    assert all(ours is given for ours, given in zip(stacked.blocks, blocks, strict=True))
    np.testing.assert_array_equal(stacked[positions], X[positions], strict=True)
    for matrix in (X, stacked):
        source = DenseSource(Team(2), matrix, Weights(), spherical=True)
        centers = source.take(np.arange(20))
        with source.partition(source.prepare(algorithm, 20, 9), centers) as partition:
            for _ in range(3):
                partition.assign(centers)
                partition.update(centers, [])
            found.append(
                (centers, partition.labels(), partition.errors_in_parts(centers, None, 999))
            )
    np.testing.assert_equal(*found)


def test_every_finite_float16_is_read_exactly():
    X = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    X = X[np.isfinite(X)][None, 3:]
    np.testing.assert_array_equal(column_ranges(Team(1), view_rows(X)).low, X[0].astype(float))


@pytest.mark.parametrize("d", [1, 7, 8, 37])
def test_float32_rows_have_the_ranges_of_the_same_float64_values(d):
    random = np.random.default_rng(d)
    X = (random.integers(-999, 999, (40, d)) * 2.0 ** random.integers(-149, 115, d)).astype("f4")
    for odd in (0, 2.0**-149, np.inf, -np.inf, np.nan):
        X[3, -1] = odd
        singles, doubles = (column_ranges(Team(2), view_rows(A)) for A in (X, X.astype(float)))
        np.testing.assert_array_equal(singles.high, doubles.high, strict=True)
        if np.isfinite(odd):
            np.testing.assert_array_equal(singles, doubles)
