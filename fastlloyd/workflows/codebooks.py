"""All the codebooks of a product quantiser in one call."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import local_source, make_team
from ..data.checks import as_choice, as_count, as_matrix, check_magnitude
from ..kernels.runtime.threads import Team, side_by_side
from ..seeding import INITS, plan_seeding
from .options import Options
from .randomness import RandomStateLike, resolve_random_state
from .restarts import Runner
from .training import recluster_with, training_positions

#: Sub-spaces of up to this size (rows x codes x columns) take a thread each.
_SIDE_BY_SIDE = 1 << 29


def train_codebooks(
    X: Any,
    n_subspaces: int,
    n_codes: int = 256,
    *,
    init: str = "random",
    max_iter: int = 25,
    tol: float = 0.0,
    train_size: int | float | str | None = "auto",
    random_state: RandomStateLike = None,
    n_threads: int | None = None,
) -> Array:
    """Cluster each of ``n_subspaces`` equal runs of columns into ``n_codes`` centres.

    Returns an array of shape (n_subspaces, n_codes, d / n_subspaces), laid out as faiss's
    ``ProductQuantizer.centroids``. The defaults are faiss's: ``train_size="auto"`` is 256 rows a
    code, the same ones for every sub-space. The other options are those of :func:`kmeans`.
    """
    X, team, k = as_matrix(X, "X"), make_team(n_threads), as_count(n_codes, "n_codes")
    if X.shape[1] % as_count(n_subspaces, "n_subspaces"):
        raise ValueError(f"n_subspaces={n_subspaces} does not divide the {X.shape[1]} columns of X")
    init, random = as_choice(init, "init", INITS), resolve_random_state(random_state)[0]
    size = 256 * k if train_size == "auto" else train_size
    rows = training_positions(local_source(X, None, "euclidean", team), k, size, random)
    rules = replace(Options(k, max_iter=max_iter, tol=tol).rules, score=False, label=False)
    seeds = random.randint(2**32, size=n_subspaces, dtype=np.uint32)
    work = (len(X) if rows is None else len(rows)) * k * X.shape[1] // n_subspaces
    small = n_subspaces >= team.size > 1 and work <= _SIDE_BY_SIDE

    def train(job: tuple[Array, int]) -> Array:
        columns, own = job[0], Team(1) if small else team
        source = local_source(
            columns.copy() if rows is None else columns[rows], None, "euclidean", own
        )
        check_magnitude(source.magnitude, "a sub-space of X")
        runner = Runner(k, source.prepare("auto", k, rules.max_iter), rules)
        seeding = plan_seeding(
            init, source, k, None, np.random.RandomState(job[1]), recluster_with(own)
        )
        return runner.run(source, seeding).outcome.centers.astype(source.dtype)

    jobs = zip(np.hsplit(X, n_subspaces), seeds, strict=True)
    return np.stack(list(side_by_side(team, train, jobs) if small else map(train, jobs)))
