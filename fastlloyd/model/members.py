"""What the rows' labels and distances say about the clusters. None of it needs the rows."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team
from ..data.checks import is_on_gpu, is_remote
from ..kernels.exact.accumulator import accumulators, add_by_label, rounded_totals
from ..kernels.exact.grouping import group_by
from ..kernels.exact.rows import ABSENT


def on_host(values: Any) -> Any:
    """The values in this process's memory, if they are on a cluster or a GPU."""
    if is_on_gpu(values):
        from ..backends.cuda.device import adopt, to_host

        return to_host(adopt(values))
    return np.asarray(values) if is_remote(values) else values


def as_labels(labels: Any, k: int) -> Array:
    """Checked, as the kernels use them for addresses."""
    labels = np.asarray(on_host(labels))
    if labels.ndim != 1 or labels.dtype.kind not in "iu" or ((labels < 0) | (labels >= k)).any():
        raise ValueError(f"labels must be one number below {k} for each row")
    return np.require(labels, np.int32, ["C", "W"])


def imbalance(sizes: Array) -> float:
    """faiss's factor: the work of searching a row's own cluster, against that with equal sizes."""
    return float(len(sizes) * np.square(sizes / sizes.sum()).sum())


def cluster_inertia(labels: Array, k: int, distances: Array, weights: Array | None) -> Array:
    """From exact sums."""
    digits = accumulators(k)
    add_by_label(make_team(None), ABSENT if weights is None else weights, distances, labels, digits)
    return rounded_totals(digits)


def nearest_members(labels: Array, k: int, distances: Array, m: int) -> list[Array]:
    """For each cluster, up to ``m`` of its rows: nearest first, and the lowest row on a tie."""
    order, starts = group_by(make_team(None), labels, k)
    return [
        rows[np.argsort(distances[rows], kind="stable")[:m]].astype(np.int64)
        for rows in np.split(order, starts[1:-1])
    ]


def even_sample(
    labels: Array, k: int, eligible: Array, m: int, random: np.random.RandomState
) -> Array:
    """``m`` of the ``eligible`` rows, in order.

    The clusters take turns, in a random order, to give a random row each, and one that has run
    out is passed over. So with the same random numbers a larger sample holds a smaller one.
    """
    if m > len(eligible):
        barred = len(labels) - len(eligible)
        why = f", without {barred:,} outliers, duplicates or other barred rows" * (barred > 0)
        raise ValueError(
            f"cannot sample {m:,} rows: there are {len(eligible):,} to choose from{why}"
        )
    shuffled = random.permutation(eligible)
    order, starts = group_by(make_team(None), labels[shuffled], k)
    sizes = np.diff(starts)
    rounds = np.arange(len(order)) - np.repeat(starts[:-1], sizes)
    turns = rounds * k + np.repeat(random.permutation(k), sizes)
    return np.sort(shuffled[order[np.argpartition(turns, m - 1)[:m]]])
