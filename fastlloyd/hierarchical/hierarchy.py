"""Centres for an index: a hierarchy, without the exact iterations that could follow it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Array
from ..backends import make_team, open_source
from ..backends.dense import DenseSource
from ..compatibility import refuse_conflicts
from ..constraints.limits import Limits
from ..data.checks import as_choice, as_count
from ..data.containers import UnsupportedError
from ..empty_clusters import EmptyClusterWarning, describe_empty_clusters
from ..inputs import take_in, training_positions
from ..model.base import Contents, read_centers
from ..model.members import as_labels
from ..options import CountOrAuto, Device, Metric, Options
from ..progress import progress_bar
from ..randomness import RandomStateLike, resolve_random_state
from ..results import Fitted
from .build import FOR_INDEX, dense_rows, plan_hierarchy
from .size_max import cap_sizes
from .steps import Job
from .tree import Level


@dataclass(repr=False, eq=False)
class Hierarchy(Fitted):
    """The model of a tree's last level. For a few rows, ``labels`` is not the nearest centre."""

    passes: int  #: the neighbour passes that were made
    _parents: Array
    _upper: list[Level]

    _KIND: ClassVar[str] = "hierarchy"

    @property
    def levels(self) -> list[Level]:
        """From the top down, each with ``centers`` and their ``parents`` in the level above."""
        return [*self._upper, Level(self.centers, self._parents)]

    def _renumbered(self, numbers: Array) -> Self:
        return replace(super()._renumbered(numbers), _parents=self._parents[np.argsort(numbers)])

    def _contents(self) -> Contents:
        header, arrays = super()._contents()
        arrays |= {f"centers_{depth}": level.centers for depth, level in enumerate(self._upper)}
        arrays |= {f"parents_{depth}": level.parents for depth, level in enumerate(self.levels)}
        return header | {"passes": self.passes, "levels": len(self.levels)}, arrays

    @classmethod
    def _fields_in(cls, header: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
        fields, levels, above = super()._fields_in(header, arrays), list[Level](), 1
        for depth in range(header["levels"]):
            stored = arrays[f"centers_{depth}" if depth + 1 < header["levels"] else "centers"]
            centers = read_centers(stored, fields["centers"].shape[1])
            if len(as_labels(parents := arrays[f"parents_{depth}"], above)) != len(centers):
                raise ValueError("each centre needs one parent")
            levels.append(Level(centers, parents))
            above = len(centers)
        own = {"passes": int(header["passes"]), "_parents": levels.pop().parents, "_upper": levels}
        return fields | own

    def __repr__(self) -> str:
        sizes = " > ".join(f"{len(level.centers):,}" for level in self.levels)
        columns = self.centers.shape[1]
        return f"<Hierarchy: {sizes} clusters in {columns:,} columns, {self.passes} passes>"


def hierarchy(
    X: Any,
    n_clusters: int,
    *,
    passes: CountOrAuto = "auto",
    train_size: int | float | None = Options.train_size,
    size_max: int | None = Options.size_max,
    random_state: RandomStateLike = Options.random_state,
    sample_weight: Any = None,
    metric: Metric = Options.metric,
    standardize: bool = Options.standardize,
    n_threads: int | None = Options.n_threads,
    device: Device = Options.device,
    progress: bool = Options.progress,
) -> Hierarchy:
    """Find ``n_clusters`` centres for an index: by a tree of k-means runs, and then locally.

    In each of ``passes`` neighbour passes, a row looks only at the centres nearest its own. "auto"
    goes on while they pay. They aim at recall, so ``kmeans(max_iter=0)`` has the lower inertia.
    With ``size_max``, the fullest clusters are then split, and rows move to clusters with room.
    With ``train_size``, the tree grows on a sample, and every row then takes its nearest centre.
    The other arguments are those of :func:`kmeans`, and the answer is as repeatable.
    """
    options = Options.among(locals())
    limit = None
    if isinstance(passes, str):
        as_choice(passes, "passes", ["auto"])
    else:
        limit = as_count(passes, "passes", least=0)
    if isinstance(options.size_max, list):
        raise UnsupportedError("hierarchy does not work with a size_max for each cluster")
    inputs = take_in(X, sample_weight, options.standardize)
    random, team = resolve_random_state(random_state)[0], make_team(options.n_threads)
    k, size_max = options.n_clusters, options.size_max
    call = "hierarchy with size_max" if size_max else "hierarchy"
    refuse_conflicts(call, rows=inputs.X, device=options.device)
    with (
        open_source(inputs.X, inputs.weights, options.metric, team, options.device) as source,
        progress_bar(options.progress, "hierarchy", None) as advance,
    ):
        positions = training_positions(source, k, options.train_size, random)
        if size_max:
            Limits(most=size_max).check(source.n, k)
        sample = source if positions is None else source.subset(positions)
        aim = FOR_INDEX._replace(stretched=not size_max)
        tree = plan_hierarchy(k, limit, random, aim)(dense_rows(sample), advance)
        last, empty = tree.levels[-1], tree.empty
        labels = source.deliver(tree.labels) if sample is source else source.label(last.centers)
        if size_max:
            assert isinstance(source, DenseSource), "the table of conflicts refuses any other"
            labels = cap_sizes(source, last, labels, size_max, Job(random, advance))
            empty = k - int(np.count_nonzero(np.bincount(labels)))
    if empty:
        message = describe_empty_clusters(k, empty, in_batches=False)
        warnings.warn(message, EmptyClusterWarning, stacklevel=2)
    *upper, last = [
        level._replace(centers=level.centers.astype(source.dtype)) for level in tree.levels
    ]
    return Hierarchy(
        last.centers,
        tree.passes,
        last.parents,
        upper,
        labels=labels,
        metric=options.metric,
        columns=inputs.columns,
        scaling=inputs.scaling,
    )
