"""The bounds that Elkan, Hamerly and Yinyang keep for each row.

They are distances in screen space, unsquared, as float32. Each holds with room to spare for the
contract's own rounding, and every test on them is strict, so a tie always reaches the definition.
"""

from typing import Generic, NamedTuple

import numpy as np

from ..arrays import D1, Array, Float32, Int32, Shape
from ..data.dense import DenseData
from ..kernels.exact.rows import Rows, expect_rows
from ..kernels.runtime.compiler import expect, inlined
from ..kernels.screening.screen import OUTWARD, Screen, make_screen

#: A float screen's origin is the median of so many rows.
_ORIGIN_ROWS = 128


class Bounds(NamedTuple, Generic[Shape]):
    labels: Int32[D1]
    upper: Float32[D1]  # at least the distance to the row's own centre
    lower: Float32[Shape]  # on the distances to the others, in each algorithm's own shape


@inlined
def widen(upper: float, drift: float) -> np.float32:
    """An upper bound after a move of at most ``drift``. Adding 16 u covers both roundings."""
    return np.float32(upper + drift) * np.float32(OUTWARD)


@inlined
def expect_bounds(bounds: Bounds[Shape], rows: Rows) -> None:
    """Each row has a label and bounds."""
    expect_rows(rows)
    expect(min(len(bounds.labels), len(bounds.upper), len(bounds.lower)) >= rows.n)


def float_screen(data: DenseData, centers: Array) -> Screen:
    """A screen whose brackets are narrow enough to prune as exact distances would."""
    origin = np.median(data.sample(_ORIGIN_ROWS), axis=0)
    return make_screen(origin, max(data.magnitude, np.abs(centers).max()), integer=False)
