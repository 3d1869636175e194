"""The rows of a fit: taken in, brought to standard units, and sampled for training."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .data.checks import check_magnitude
from .data.intake import as_rows
from .model import scaling
from .model.scaling import Scaling
from .options import as_count_or_share
from .protocols import Source
from .seeding.uniform import draw_with_weight


class Inputs(NamedTuple):
    """The data of any number of fits."""

    X: Any  #: in standard units, if there is a scaling
    weights: Any = None
    columns: list[str] | None = None
    scaling: Scaling | None = None


def take_in(X: Any, sample_weight: Any, standardize: bool, scratch: Path | None = None) -> Inputs:
    """``scratch`` is the folder for a standardized copy that is too large for memory."""
    X, columns = as_rows(X)
    X, units = scaling.standardize(X, scratch) if standardize else (X, None)
    return Inputs(X, sample_weight, columns, units)


def check_trainable(source: Source, k: int) -> None:
    check_magnitude(source.magnitude, "X")
    if source.n < k:
        raise ValueError(f"n_clusters={k} is more than the {source.n} rows of X")


def training_positions(
    source: Source, k: int, train_size: Any, random: np.random.RandomState
) -> Array | None:
    """The rows to train on, or None for all, once it is clear that they can make ``k`` clusters."""
    check_trainable(source, k)
    if train_size is None:
        return None
    size = as_count_or_share(train_size, "train_size")
    count = size if isinstance(size, int) else round(size * source.n)
    if count < k:
        raise ValueError(f"train_size gives {count} rows, fewer than n_clusters={k}")
    return draw_with_weight(source, count, random) if count < source.n_with_weight else None
