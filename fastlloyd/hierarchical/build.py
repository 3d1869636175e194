"""Hierarchical k-means: a tree of small runs, then passes among neighbouring centres.

docs/contract.md has the rules. They use only the contract's distances and exact sums.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..kernels.screening.cells import runs_of
from ..protocols import CellChoices, CellSource, Distances, SeedSource
from .cooling import BRIEF, FULL, REFINING, Effort, cool
from .emphasis import Emphasis, by_tightness, equal
from .empty import fill_empty
from .neighbours import list_neighbours
from .passes import Plan, make_passes
from .steps import Clusters, Job
from .stretch import stretch
from .tree import Level, grow_tree

#: Left to itself, it makes between these numbers of neighbour passes, or fewer if more will follow.
FEWEST_PASSES, MOST_PASSES, FEWEST_BEFORE_COOLING = 6, 64, 4


class Aim(NamedTuple):
    """What the centres are for decides what follows the tree."""

    emphasis: Emphasis = equal  #: in the swaps between neighbour passes
    cooling: Effort | None = None
    stretched: bool = False


FOR_CODEBOOK = Aim()
FOR_INDEX = Aim(by_tightness, stretched=True)
#: For ``kmeans`` without iterations, and with them.
FOR_LABELS, FOR_LLOYD = Aim(cooling=BRIEF), Aim(cooling=FULL)


class Tree(NamedTuple):
    levels: list[Level]
    labels: Any  #: of the source's distinct rows, as a search gives them
    passes: int
    empty: int  #: the clusters without weight
    spent: Distances


def dense_rows(source: SeedSource) -> CellSource:
    assert source.dense is not None, "the table of conflicts refuses sparse rows"
    return source.dense


def _finish(
    source: CellSource, levels: list[Level], clusters: Clusters, labels: Any, passes: int, job: Job
) -> Tree:
    labels = fill_empty(source, levels[-1], clusters, labels, job)
    return Tree(levels, labels, passes, int(np.count_nonzero(clusters.weights == 0)), job.spent)


def plan_hierarchy(
    k: int, passes: int | None, random: np.random.RandomState, aim: Aim
) -> Callable[[CellSource, Callable[[], object]], Tree]:
    """Draw its seed now, so that it can run at any time. ``passes`` None is as many as pay."""
    seed = random.randint(2**32, dtype=np.uint32)
    counts = range(FEWEST_BEFORE_COOLING if aim.cooling else FEWEST_PASSES, MOST_PASSES + 1)
    if (passes := passes if k > 1 else 0) is not None:
        counts = range(passes, passes + 1)

    def build(source: CellSource, advance: Callable[[], object]) -> Tree:
        job, rows = Job(np.random.RandomState(seed), advance), source.distinct()
        levels, clusters, labels = grow_tree(source, rows, k, job)
        plan = Plan(counts, aim.emphasis)
        labels, neighbours, made, stuck = make_passes(rows, levels, clusters, labels, plan, job)
        if aim.cooling and k > 1:
            effort = aim.cooling.for_stuck_rows() if stuck else aim.cooling
            labels = cool(rows, levels, clusters, (labels, neighbours), effort, job)
        tree = _finish(rows, levels, clusters, labels, made, job)
        if aim.stretched and made:
            stretch(rows, clusters, tree.labels, job)
        return tree

    return build


def refine_by_swaps(
    source: CellSource, centers: Array, labels: Any, seed: Any, advance: Callable[[], object]
) -> Tree:
    """Cool any centres, for the least inertia. ``labels`` are of all the rows, copies included."""
    job, rows, k = Job(np.random.RandomState(seed), advance), source.distinct(), len(centers)
    clusters = Clusters(rows, centers.copy())
    levels = [Level(clusters.centers, np.zeros(k, np.int32))]
    known = CellChoices(labels, runs_of(np.ones(k, np.int64)))
    anew = CellChoices(None, runs_of(np.array([k])))
    labels = clusters.step(known if rows is source else anew, 0.0, job)
    start = labels, list_neighbours(rows.team, levels, job)
    labels = cool(rows, levels, clusters, start, REFINING, job)
    return _finish(rows, levels, clusters, labels, 0, job)
