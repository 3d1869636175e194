"""The warning that fewer clusters have rows than were asked for."""

import warnings

import numpy as np

from .arrays import Array
from .data.problems import Namer


class EmptyClusterWarning(UserWarning):
    """Fewer clusters have rows than were asked for."""


def describe_empty_clusters(k: int, empty: int, in_batches: bool, trim: float = 0.0) -> str:
    cause = "X may have too few distinct rows" + f" once trim={trim} has cut some" * (trim > 0)
    cause += ", or the batches have missed some" if in_batches else ""
    return f"only {k - empty} of the {k} clusters have rows; {cause}"


def warn_of_empty_problems(empty_clusters: Array, k: int, name_of: Namer) -> None:
    """Points at the code that called this one's caller."""
    if len(lacking := np.flatnonzero(empty_clusters)):
        others = f", and in {len(lacking) - 1} more" * (len(lacking) > 1)
        message = (
            f"fewer than {k} clusters have rows in {name_of(lacking[0])}{others}; "
            "there may be too few distinct rows"
        )
        warnings.warn(message, EmptyClusterWarning, stacklevel=3)
