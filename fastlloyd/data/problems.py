"""The intake of many problems at once: their rows one after another, and where each starts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from .checks import (
    LARGEST,
    SMALLEST,
    as_numbers,
    as_weights,
    check_magnitude,
    check_shape,
    refuse_values,
)

#: What a message calls the problem with some number.
Namer = Callable[[int], str]


@dataclass(frozen=True)
class Problems:
    X: Array  #: C-contiguous
    starts: Array  #: int64: problem p has the rows ``starts[p]:starts[p + 1]``
    weights: Array | None = None  #: as the user gave them

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def rows_of(self, chosen: Array) -> slice | Array:
        """The rows of some problems, given in increasing order."""
        if chosen[-1] - chosen[0] == len(chosen) - 1:
            return slice(self.starts[chosen[0]], self.starts[chosen[-1] + 1])
        sizes = self.starts[chosen + 1] - self.starts[chosen]
        return np.repeat(self.starts[chosen + 1] - sizes.cumsum(), sizes) + np.arange(sizes.sum())

    def part(self, chosen: Array) -> "Problems":
        rows, sizes = self.rows_of(chosen), self.starts[chosen + 1] - self.starts[chosen]
        weights = None if self.weights is None else self.weights[rows]
        return Problems(self.X[rows], np.concatenate(([0], sizes.cumsum())), weights)


def stacked(X: Array, weights: Array | None = None) -> Problems:
    """The problems of a (problems, rows, columns) array."""
    count, n, d = X.shape
    return Problems(np.ascontiguousarray(X).reshape(-1, d), np.arange(count + 1) * n, weights)


def as_stacked(X: Array, sample_weight: Any, name: str) -> Problems:
    """:func:`stacked`, for users' weights: one for each row, or the same ones for each problem."""
    count, n, d = X.shape
    if not count:
        raise ValueError(f"{name} has no problems")
    check_shape((count * n, d), name)
    if sample_weight is None:
        return stacked(X)
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.shape not in ((), (n,), (count, n)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but must be {(n,)} or {(count, n)}"
        )
    return stacked(X, as_weights(np.broadcast_to(weights, (count, n)).ravel(), count * n))


def as_groups(groups: Any, n: int) -> tuple[Array, Array, Array]:
    """The groups' names in sorted order, the rows in order of their groups, and the starts."""
    groups = np.asarray(groups)
    if groups.shape != (n,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n} rows")
    try:
        for row in np.flatnonzero(groups != groups)[:1]:
            raise ValueError(f"groups has a missing value in row {row}")
        order = np.argsort(groups, kind="stable")
    except TypeError:
        raise ValueError("groups has missing values, or names that cannot be sorted") from None
    ordered = groups[order]
    starts = np.concatenate(([0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [n]))
    return ordered[starts[:-1]], order, starts


def check_each(problems: Problems, k: int, name_of: Namer, unit: str = "rows") -> None:
    """Refuse the first problem that a lone fit would refuse."""
    X, starts, weights = problems.X, problems.starts, problems.weights
    for p in np.flatnonzero(problems.sizes < k)[:1]:
        size = problems.sizes[p]
        raise ValueError(f"n_clusters={k} is more than the {size} {unit} of {name_of(p)}")
    if X.dtype.kind == "f":
        values, firsts = X.reshape(-1), starts[:-1] * X.shape[1]
        with np.errstate(invalid="ignore"):
            high, low = np.maximum.reduceat(values, firsts), np.minimum.reduceat(values, firsts)
            sizes = np.maximum(high, -low).astype(np.float64)
        for p in np.flatnonzero(~(sizes <= LARGEST) | (sizes > 0) & (sizes < SMALLEST))[:1]:
            refuse_values(X[starts[p] : starts[p + 1]], name_of(p))
            check_magnitude(sizes[p], name_of(p))
    if weights is not None:
        for p in np.flatnonzero(np.maximum.reduceat(weights, starts[:-1]) == 0)[:1]:
            raise ValueError(f"sample_weight is zero throughout {name_of(p)}")
