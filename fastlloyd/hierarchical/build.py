"""Hierarchical k-means: a tree of small runs, then passes among neighbouring centres.

docs/contract.md has the rules. They use only the contract's distances and exact sums.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..protocols import CellSource, Distances, SeedSource
from .empty import fill_empty
from .passes import make_passes
from .steps import Job
from .tree import Level, grow_tree

__all__ = ["Level", "Tree", "plan_hierarchy"]


class Tree(NamedTuple):
    levels: list[Level]
    labels: Any  #: of the source's distinct rows, as a search gives them
    passes: int
    empty: int  #: the clusters without weight
    spent: Distances


def dense_rows(source: SeedSource) -> CellSource:
    assert source.dense is not None, "the table of conflicts refuses sparse rows"
    return source.dense


def plan_hierarchy(
    k: int, passes: int | None, random: np.random.RandomState
) -> Callable[[CellSource, Callable[[], object]], Tree]:
    """Draw its seed now, so that it can run at any time. ``passes`` None is as many as pay."""
    seed = random.randint(2**32, dtype=np.uint32)

    def build(source: CellSource, advance: Callable[[], object]) -> Tree:
        job = Job(np.random.RandomState(seed), advance)
        rows = source.distinct()
        levels, clusters, labels = grow_tree(source, rows, k, job)
        labels, made = make_passes(rows, levels, clusters, labels, passes if k > 1 else 0, job)
        labels = fill_empty(rows, levels[-1], clusters, labels, job)
        return Tree(levels, labels, made, int(np.count_nonzero(clusters.weights == 0)), job.spent)

    return build
