"""Which row each empty cluster takes."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..arrays import Array
from ..protocols import Outlier, Partition
from .wrapper import Wrapper


class Reserved(Wrapper):
    """A partition in which only the ``fillable`` clusters can count as empty."""

    def __init__(self, inner: Partition, fillable: Array) -> None:
        super().__init__(inner)
        self._fillable = fillable

    def weights(self) -> Array:
        return np.where(self._fillable, self.inner.weights(), 1.0)


def choose_rows(partition: Partition, centers: Array) -> list[tuple[int, Outlier]]:
    """In index order, each takes the farthest row that is not its cluster's last with weight."""
    weights = partition.weights()
    taken: list[tuple[int, Outlier]] = []
    if np.count_nonzero(weights) < len(weights):
        empty, sizes = np.flatnonzero(weights == 0).tolist(), partition.sizes()
        for outlier in partition.outliers(centers):
            if sizes[outlier.label] > 1:
                sizes[outlier.label] -= 1
                taken.append((empty[len(taken)], outlier))
                if len(taken) == len(empty):
                    break
    return taken


def without_copies(outliers: Iterable[Outlier]) -> Iterator[Outlier]:
    seen = set()
    for outlier in outliers:
        if (key := (outlier.values + 0.0).tobytes()) not in seen:
            seen.add(key)
            yield outlier


def farthest_first(distances: Array, row_of: Callable[[Array], Array]) -> Iterator[int]:
    """The positions of positive distances, greatest first and then by row. Uses up the array."""
    count = 64
    while (positive := int(np.count_nonzero(distances))) > 0:
        cut = len(distances) - min(count, positive)
        batch = np.flatnonzero(distances >= np.partition(distances, cut)[cut])
        yield from batch[np.lexsort((row_of(batch), -distances[batch]))].tolist()
        distances[batch], count = 0, 8 * count
