"""A product quantiser's codebooks as plain k-means fits, one for each sub-space."""

from typing import Any, Literal

import numpy as np

from ..arrays import Array
from ..backends import local_source, make_team
from ..batched.kmeans_batched import fit_problems
from ..compatibility import refuse_conflicts
from ..data.checks import as_choice, as_count, as_matrix
from ..data.problems import check_each, stacked
from ..inputs import training_positions
from ..kernels.exact.subspaces import split_columns
from ..options import INITS, Init, Options
from ..randomness import RandomStateLike, resolve_random_state
from ..thresholds import speed

#: For ``train_size="auto"``, as in faiss.
ROWS_A_CODE = 256
#: Sub-spaces are copied out of X about so many values at a time.
_COPIED_VALUES = 1 << 24


def subspace_width(d: int, n_subspaces: int) -> int:
    if d % n_subspaces:
        raise ValueError(f"n_subspaces={n_subspaces} does not divide the {d} columns of X")
    return d // n_subspaces


def train_codebooks(
    X: Any,
    n_subspaces: int,
    n_codes: int = 256,
    *,
    init: Init = "random",
    max_iter: int = 25,
    tol: float = 0.0,
    train_size: int | float | Literal["auto"] | None = "auto",
    random_state: RandomStateLike = None,
    n_threads: int | None = None,
) -> Array:
    """Cluster each of ``n_subspaces`` equal runs of columns into ``n_codes`` centres.

    Returns an array of shape (n_subspaces, n_codes, d / n_subspaces), laid out as faiss's
    ``ProductQuantizer.centroids``. The defaults are faiss's: ``train_size="auto"`` is 256 rows a
    code, the same ones for every sub-space. The other options are those of :func:`kmeans`.
    """
    refuse_conflicts("train_codebooks", rows=X)
    X, team, k = as_matrix(X, "X"), make_team(n_threads), as_count(n_codes, "n_codes")
    width = subspace_width(X.shape[1], as_count(n_subspaces, "n_subspaces"))
    as_choice(init, "init", INITS)
    random = resolve_random_state(random_state)[0]
    options = Options(k, init, n_init=1, max_iter=max_iter, tol=tol, random_state=random)
    size = ROWS_A_CODE * k if train_size == "auto" else train_size
    rows = training_positions(local_source(X, None, "euclidean", team), k, size, random)
    positions, books = np.arange(len(X)) if rows is None else rows, []
    side_by_side = team.size if len(positions) * k * width <= speed.SHORT_FIT else 1
    at_once = max(side_by_side, _COPIED_VALUES // (len(positions) * width))
    for first in range(0, n_subspaces, at_once):
        count = min(at_once, n_subspaces - first)
        columns = X[:, first * width : (first + count) * width]
        problems = stacked(split_columns(team, columns, positions, count))
        check_each(problems, k, lambda _: "a sub-space of X")
        books.append(fit_problems(problems, options, team).centers)
    return np.concatenate(books)
