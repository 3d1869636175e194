"""Centres as soon as possible: a hierarchy, without the exact iterations that could follow it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends import make_team, open_source
from ..backends.dense import DenseSource
from ..constraints.sizes import SizeLimits
from ..data.checks import as_choice, as_count
from ..empty_clusters import EmptyClusterWarning, describe_empty_clusters
from ..inputs import check_trainable, take_in
from ..model.scaling import Scaling
from ..options import Options
from ..progress import progress_bar
from ..protocols import Source
from ..randomness import RandomStateLike, resolve_random_state
from .build import Level, dense_rows, plan_hierarchy
from .size_max import cap_sizes
from .steps import Job


@dataclass(repr=False, eq=False)
class Hierarchy:
    levels: list[Level]  #: from the top down, each with ``centers`` and their ``parents``
    labels: Any  #: int32: each row's cluster, which for a few rows is not the nearest
    passes: int  #: the neighbour passes that were made
    columns: list[str] | None  #: the names of a table's columns
    scaling: Scaling | None  #: with ``standardize=True``, the centres are in standard units

    @property
    def centers(self) -> Array:
        """(k, d): those of the last level."""
        return self.levels[-1].centers

    def __repr__(self) -> str:
        sizes = " > ".join(f"{len(level.centers):,}" for level in self.levels)
        columns = self.centers.shape[1]
        return f"<Hierarchy: {sizes} clusters in {columns:,} columns, {self.passes} passes>"


def _limited(source: Source, k: int, size_max: int) -> DenseSource:
    """The same source, once it is clear that the limit can hold."""
    if not isinstance(source, DenseSource):
        raise ValueError(
            "size_max of a hierarchy takes dense rows in this process's memory, not a sparse "
            "matrix, a Dask collection or device='cuda'"
        )
    SizeLimits(most=size_max).check(source.n, k)
    return source


def hierarchy(
    X: Any,
    n_clusters: int,
    *,
    passes: int | str = "auto",
    size_max: int | None = Options.size_max,
    random_state: RandomStateLike = Options.random_state,
    sample_weight: Any = None,
    metric: str = Options.metric,
    standardize: bool = Options.standardize,
    n_threads: int | None = Options.n_threads,
    device: str = Options.device,
    progress: bool = Options.progress,
) -> Hierarchy:
    """Find ``n_clusters`` centres by a tree of k-means runs, and then improve them locally.

    In each of ``passes`` neighbour passes, a row looks only at the centres nearest its own. "auto"
    goes on while they pay, and gives the centres that ``kmeans(init="hierarchical")`` starts from.
    With ``size_max``, the fullest clusters are then split, and rows move to clusters with room.
    The other arguments are those of :func:`kmeans`, and the answer is as repeatable.
    """
    options = Options.among(locals())
    limit = None
    if isinstance(passes, str):
        as_choice(passes, "passes", ["auto"])
    else:
        limit = as_count(passes, "passes", least=0)
    inputs = take_in(X, sample_weight, options.standardize)
    random, team = resolve_random_state(random_state)[0], make_team(options.n_threads)
    with (
        open_source(inputs.X, inputs.weights, options.metric, team, options.device) as source,
        progress_bar(options.progress, "hierarchy", None) as advance,
    ):
        check_trainable(source, options.n_clusters)
        dense = options.size_max and _limited(source, options.n_clusters, options.size_max)
        tree = plan_hierarchy(options.n_clusters, limit, random)(dense_rows(source), advance)
        labels, empty = source.deliver(tree.labels), tree.empty
        if dense and options.size_max:
            job = Job(random, advance)
            labels = cap_sizes(dense, tree.levels[-1], labels, options.size_max, job)
            empty = options.n_clusters - int(np.count_nonzero(np.bincount(labels)))
    if empty:
        message = describe_empty_clusters(options.n_clusters, empty, in_batches=False)
        warnings.warn(message, EmptyClusterWarning, stacklevel=2)
    levels = [level._replace(centers=level.centers.astype(source.dtype)) for level in tree.levels]
    return Hierarchy(levels, labels, tree.passes, inputs.columns, inputs.scaling)
