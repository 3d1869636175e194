"""The screen on the tensor cores, and Hamerly's bounds to keep rows off them.

A point in screen space is coded as its length and its direction, the direction as float16 values
times 2**10. Rounding moves a direction by at most 2**-11 (and by sqrt(d) 2**-24 if a unit flushes
subnormals). Tensor cores multiply float16 exactly, and each of the d additions, even if it
truncates, loses at most 2**-22 of the products' total size. So the computed cosine errs by less
than ``cosine_error``, and a squared distance by less than that times 2 |x| |c|.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...algorithms.bounds import Bounds
from ...arrays import ceil_div
from ...kernels.screening.screen import FLOOR, OUTWARD
from .device import DeviceArray, cuda
from .exact import distance

LEVEL = 2.0**10
#: Of |x|² + |c|²: float32 lengths and the few float32 steps below err by under 2**-20 of it.
LENGTH_ERROR = 2.0**-18
_FAR = np.float32(2.0**120)


def cosine_error(d: int) -> float:
    return 2.0**-10 * (1 + 2.0**-9) + (d + 8) * 2.0**-21


class Codes(NamedTuple):
    directions: DeviceArray  # float16, padded to 8 columns for the tensor cores
    lengths: DeviceArray  # float32


class Points(NamedTuple):
    """Rows or centres, as the kernels read them."""

    values: DeviceArray
    scales: DeviceArray  # a factor for each; 1 for centres
    lengths: DeviceArray  # of their codes


class Coded(NamedTuple):
    points: Points
    directions: DeviceArray


def encode(xp: Any, points: DeviceArray, origin: DeviceArray, gain: float) -> Codes:
    """``points`` are float64. A point shorter than ``FLOOR`` counts as the origin."""
    shifted, (n, d) = (points - origin) * gain, points.shape
    lengths = xp.sqrt((shifted * shifted).sum(axis=1))
    directions = xp.zeros((n, ceil_div(d, 8) * 8), np.float16)
    directions[:, :d] = (shifted * (LEVEL / xp.maximum(lengths, FLOOR * 2.0**-20))[:, None]).astype(
        np.float16
    )
    return Codes(directions, lengths.astype(np.float32))


@cuda.jit(device=True)
def lower_square(product: float, x: float, c: float, error: float) -> Any:
    """At most the squared distance, from the codes' product and the two lengths."""
    cosine = product * np.float32(LEVEL**-2) + error
    return (
        (x * x + c * c) * np.float32(1 - LENGTH_ERROR)
        - np.float32(2) * x * c * cosine
        - np.float32(FLOOR**2)
    )


@cuda.jit(device=True)
def upper_square(lower: float, x: float, c: float, error: float) -> Any:
    """At least the squared distance: the lower bound, with twice each allowance added back."""
    return (
        lower
        + (x * x + c * c) * np.float32(2 * LENGTH_ERROR)
        + np.float32(4) * x * c * error
        + np.float32(2 * FLOOR**2)
    )


@cuda.jit
def decide(
    rows: Points,
    centers: Points,
    due: DeviceArray,
    products: DeviceArray,
    error: float,
    bounds: Bounds[Any],
    exact: DeviceArray,
) -> None:
    """Label the ``due`` rows and renew their bounds. A thread reads a column of ``products``."""
    (labels, upper, lower), lengths = bounds, centers.lengths
    for place in range(cuda.grid(1), len(due), cuda.gridsize(1)):
        i = due[place]
        x, first, second, third, label, rival = rows.lengths[i], _FAR, _FAR, _FAR, 0, 0
        for c in range(len(lengths)):
            value = lower_square(products[c, place], x, lengths[c], error)
            if value < first:
                first, second, third, label, rival = value, first, second, c, label
            elif value < second:
                second, third, rival = value, second, c
            elif value < third:
                third = value
        radius, leader, count = upper_square(first, x, lengths[label], error), label, 0
        if second <= radius:
            best = math.inf
            # Most near calls are between two centres, and need no second look at the others.
            for turn in range(len(lengths) if third <= radius else 2):
                c = turn if third <= radius else rival if turn else leader
                if lower_square(products[c, place], x, lengths[c], error) <= radius:
                    value64 = distance(rows.values, i, rows.scales[i], centers.values, c)
                    count += 1
                    if value64 < best or (value64 == best and c < label):
                        best, label = value64, c
            cuda.atomic.add(exact, 0, count)
        labels[i], upper[i] = label, math.sqrt(radius) * OUTWARD
        lower[i] = math.sqrt(max(second if label == leader else first, np.float32(0))) / OUTWARD
