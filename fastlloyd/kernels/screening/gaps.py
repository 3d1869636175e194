"""Gaps in 16 bits: the upper half of a float32.

That rounds a gap down. Zero says that its centre may be the nearest, and a minus sign marks a gap
that is still measured from the anchors (see ``algorithms/cohort.py``).
"""

import numpy as np

from ..runtime.compiler import inlined
from ..simd.memory import Lanes, Pointer, load, store
from ..simd.vector import convert, reinterpret

#: An infinite gap, as stored.
ENDLESS = 0x7F80


@inlined
def load_gaps(gaps: Pointer, c: int) -> Lanes:
    return reinterpret(convert(load(gaps, c, 16), np.int32) << 16, np.float32)


@inlined
def store_gaps(gaps: Pointer, c: int, values: Lanes) -> None:
    store(gaps, c, convert(reinterpret(values, np.int32) >> 16, np.int16))


@inlined
def store_gap(gaps: Pointer, c: int, value: float) -> None:
    gaps[c] = max(reinterpret(value, np.int32) >> 16, 0)
