"""The contract's rules for ending a run and for comparing runs: each on numbers, or on arrays."""

from typing import Any

import numpy as np

from ..arrays import Array

#: The second test is this much looser than the first, so that it seldom decides.
_LEEWAY = 10
#: Where inertia may rise, a run ends after so many iterations without a new least one.
PATIENCE = 5


def shifts_are_small(shift: Any, tol: float, mean_variance: Any) -> Any:
    """scikit-learn's test, of the sum of the centres' squared shifts."""
    return shift <= tol * mean_variance


def gain_is_small(weighted_shift: Any, tol: float, inertia: Any) -> Any:
    """The second test, which a far-off row cannot satisfy by inflating the variance."""
    return weighted_shift <= _LEEWAY * tol * inertia


def has_stalled(inertias: list[Any]) -> bool:
    return len(inertias) - 1 - inertias.index(min(inertias)) >= PATIENCE


def regrouped(first: Array, second: Array) -> Array:
    """Marks rows of two labellings. None is marked if only their clusters' numbers differ."""
    marked = np.zeros(len(first), np.bool_)
    for one, other in ((first, second), (second, first)):
        renamed = np.empty(one.max() + 1, other.dtype)
        renamed[one] = other
        marked |= renamed[one] != other
    return marked
