"""Labels on a line, where the clusters are the stretches between sorted breaks."""

import numpy as np

from ..arrays import D1, D2, Array, Float64, Int32, aligned, ceil_div
from ..kernels.runtime.compiler import expect, parallel
from ..kernels.runtime.threads import Team
from ..kernels.simd.memory import at
from ..kernels.simd.vector import reinterpret

_BLOCK = 1 << 14


def breaks_between(centers: Array) -> Array:
    """For sorted float64 centres, the greatest value that each of a pair keeps from the next."""
    lower, upper = centers[..., :-1], centers[..., 1:]
    middle = (lower + upper) / 2
    return np.where(middle - lower > upper - middle, np.nextafter(middle, -np.inf), middle)


@parallel
def _label(
    task: int, worker: int, values: Float64[D2], breaks: Float64[D2], labels: Int32[D1]
) -> None:
    (count, n), k = values.shape, breaks.shape[1] + 1
    p, block = divmod(task, ceil_div(n, _BLOCK))
    expect((p < count) & (len(breaks) == count) & (len(labels) == count * n))
    own, x, out = at(breaks, p * (k - 1)), at(values, p * n), at(labels, p * n)
    for i in range(block * _BLOCK, min(block * _BLOCK + _BLOCK, n)):
        label, choices = 0, k
        while choices > 1:
            half = choices >> 1
            # A comparison would compile to a branch, which is mispredicted half the time.
            label += half & reinterpret(own[label + half - 1] - x[i], np.int64) >> 63
            choices -= half
        out[i] = p * k + label


def label_by_breaks(team: Team, values: Array, breaks: Array) -> Array:
    """``searchsorted`` of each row's values in its breaks. Clusters are numbered throughout."""
    (count, n), labels = values.shape, aligned((values.size,), np.int32)
    breaks = breaks + 0.0  # or a break of -0.0 would seem to lie below 0.0
    team.run(_label, count * ceil_div(n, _BLOCK), 20 * values.size, values, breaks, labels)
    return labels
