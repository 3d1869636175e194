"""The contract's distance and exact sums, as CUDA kernels.

The compiler fuses a plain ``a * b + c``. It never fuses libdevice's ``dmul_rn`` and ``dadd_rn``,
so every deciding product and sum goes through those. The simulator lacks them, and has no
compiler to fuse anything.
"""

import math
import operator
from fractions import Fraction

import numpy as np

from ...kernels.screening.hartigan import LEAST_ROWS
from .device import SIMULATED, DeviceArray, cuda

if SIMULATED:
    times, plus = operator.mul, operator.add

    def fused(a: float, b: float, c: float) -> float:
        return float(Fraction(a) * Fraction(b) + Fraction(c))

else:
    times, plus, fused = cuda.libdevice.dmul_rn, cuda.libdevice.dadd_rn, cuda.libdevice.fma


@cuda.jit(device=True)
def distance(X: DeviceArray, i: int, scale: float, centers: DeviceArray, c: int) -> float:
    """As :func:`fastlloyd.kernels.exact.rows.distance`."""
    sums, d = cuda.local.array(16, np.float64), X.shape[1]
    for lane in range(16):
        sums[lane] = 0.0
    for first in range(0, d, 16):
        for lane in range(16):
            if first + lane < d:
                value = times(np.float64(X[i, first + lane]), scale)
                difference = plus(value, -centers[c, first + lane])
                sums[lane] = plus(sums[lane], times(difference, difference))
    for level in range(4):
        for lane in range(8 >> level):
            sums[lane] = plus(sums[lane], sums[lane + (8 >> level)])
    return sums[0]


@cuda.jit
def read_rows(X: DeviceArray, scales: DeviceArray, out: DeviceArray) -> None:
    """The rows as float64. CuPy's own conversion would flush float32 subnormals to zero."""
    d = X.shape[1]
    for cell in range(cuda.grid(1), len(X) * d, cuda.gridsize(1)):
        out[cell // d, cell % d] = times(np.float64(X[cell // d, cell % d]), scales[cell // d])


@cuda.jit
def own_distances(
    X: DeviceArray, scales: DeviceArray, centers: DeviceArray, labels: DeviceArray, out: DeviceArray
) -> None:
    for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        out[i] = distance(X, i, scales[i], centers, labels[i])


@cuda.jit
def all_distances(
    X: DeviceArray, scales: DeviceArray, centers: DeviceArray, out: DeviceArray
) -> None:
    """Neighbouring threads share a row, so that it is read once."""
    k = len(centers)
    for pair in range(cuda.grid(1), len(out) * k, cuda.gridsize(1)):
        out[pair // k, pair % k] = distance(X, pair // k, scales[pair // k], centers, pair % k)


@cuda.jit
def nearest_choices(
    X: DeviceArray,
    scales: DeviceArray,
    centers: DeviceArray,
    cells: DeviceArray,
    starts: DeviceArray,
    choices: DeviceArray,
    labels: DeviceArray,
) -> None:
    """Each row's nearest among its cell's choices, or -1 if there are none."""
    for i in range(cuda.grid(1), len(labels), cuda.gridsize(1)):
        best, label = math.inf, -1
        for place in range(starts[cells[i]], starts[cells[i] + 1]):
            c = choices[place]
            value = distance(X, i, scales[i], centers, c)
            if value < best or (value == best and c < label):
                best, label = value, c
        labels[i] = label


@cuda.jit
def cheapest_choices(
    X: DeviceArray,
    scales: DeviceArray,
    weights: DeviceArray,
    centers: DeviceArray,
    totals: DeviceArray,
    heat: float,
    choosing: DeviceArray,
    starts: DeviceArray,
    choices: DeviceArray,
    labels: DeviceArray,
) -> None:
    """Relabel the rows ``choosing`` as :mod:`fastlloyd.kernels.screening.hartigan` does."""
    for turn in range(cuda.grid(1), len(choosing), cuda.gridsize(1)):
        i = choosing[turn]
        own, weight = labels[i], weights[i]
        best, label = math.inf, own
        for place in range(starts[own], starts[own + 1]):
            c = choices[place]
            others = plus(totals[c], -weight) if c == own else totals[c]
            pull = weight / max(others, LEAST_ROWS * weight) if weight else 0.0
            value = distance(X, i, scales[i], centers, c)
            if c == own:
                value = times(value, plus(1.0, times(heat, pull)))
            else:
                value = value / plus(1.0, pull)
            if value < best or (value == best and c < label):
                best, label = value, c
        labels[i] = label


@cuda.jit
def move_rows(
    X: DeviceArray,
    scales: DeviceArray,
    weights: DeviceArray,
    moved: DeviceArray,
    before: DeviceArray,
    after: DeviceArray,
    cutters: DeviceArray,
    quanta: DeviceArray,
    limbs: DeviceArray,
) -> None:
    """As the CPU's ``add_row``, but a limb is an integer count of its quantum."""
    d = X.shape[1]
    for cell in range(cuda.grid(1), len(moved) * (d + 1), cuda.gridsize(1)):
        i, j = moved[cell // (d + 1)], cell % (d + 1)
        value = times(np.float64(X[i, j]), scales[i]) if j < d else 1.0
        rest = times(value, weights[i])
        lost = fused(value, weights[i], -rest)
        for limb in range(len(cutters)):
            cutter = cutters[limb, j]
            piece, lost_piece = plus(plus(rest, cutter), -cutter), plus(plus(lost, cutter), -cutter)
            rest, lost = plus(rest, -piece), plus(lost, -lost_piece)
            count = np.int64(plus(piece, lost_piece) / quanta[limb, j])
            if count:
                cuda.atomic.add(limbs, (after[i], limb, j), count)
                if before[i] >= 0:
                    cuda.atomic.add(limbs, (before[i], limb, j), -count)
