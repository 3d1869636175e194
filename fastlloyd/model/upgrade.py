"""The settings of a model file of format version 1, as ``kmeans`` takes them."""

from typing import Any

import numpy as np

from ..arrays import Array
from .scaling import Scaling

#: Each halves an interval of a few roundings, and far fewer leave it within one.
_BISECTIONS = 64


def _original_units(centers: Array, scaling: Scaling) -> Array:
    """Values that ``scaling`` takes to exactly these, which ``undo`` may miss by a rounding."""
    # Applying and undoing round four times, each by half an epsilon of at most this sum.
    slack = 8 * np.finfo(np.float64).eps * (np.abs(scaling.mean) + np.abs(centers * scaling.scale))
    low, high = scaling.undo(centers) - slack, scaling.undo(centers) + slack
    for _ in range(_BISECTIONS):  # a scaling is monotonic: find the least value that reaches
        middle = (low + high) / 2
        reaches = scaling.apply(middle) >= centers
        low, high = np.where(reaches, low, middle), np.where(reaches, middle, high)
    return high


def upgrade_settings(settings: dict[str, Any], scaling: Scaling | None) -> dict[str, Any]:
    """Version 1 described the fit of rows that were already standardized."""
    settings = settings | {"standardize": scaling is not None}
    if scaling and isinstance(settings["init"], np.ndarray):
        settings["init"] = _original_units(settings["init"], scaling)
    return settings
