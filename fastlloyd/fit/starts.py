"""Starting centres. Random numbers are drawn here, in scikit-learn's order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.checks import as_centers, check_magnitude
from ..data.dense import unit_scales
from ..hierarchical.build import FOR_LABELS, FOR_LLOYD, Tree, dense_rows, plan_hierarchy
from ..protocols import Distances, RowStore, Source
from ..seeding.kmeans_parallel import draw_tickets, weighted_candidates
from ..seeding.plusplus import complete, default_trials, plus_plus
from ..seeding.uniform import draw_distinct
from ..thresholds.answer import TREE_CLUSTERS, TREE_COLUMNS, TREE_PAIRS, TREE_ROWS_EACH, TREE_VALUES


@dataclass
class Start:
    centers: Array
    spent: Distances = Distances()
    guesses: Any = None  #: a cell search's labels for these centres

    @classmethod
    def of(cls, tree: Tree) -> "Start":
        return cls(tree.levels[-1].centers, tree.spent, tree.labels)

    def take_guesses(self) -> Any:
        """They are as many as the rows, so nothing keeps them beyond the first pass."""
        guesses, self.guesses = self.guesses, None
        return guesses


#: It calls its second argument at each step.
Seeding = Callable[[Source, Callable[[], object]], Start]
#: Gives k centres for some weighted points, from a seed.
Recluster = Callable[[Array, Array, int, int], Array]


def resolve_init(init: Any, source: Source, k: int, trials: int | None = None) -> Any:
    """In place of "auto", the hierarchy where it is sooner than k-means++, and no worse.

    Sparse rows have no hierarchy, and ``trials`` are a way of asking for k-means++.
    """
    if not (isinstance(init, str) and init == "auto"):
        return init
    many = k >= TREE_CLUSTERS and k * max(source.d, TREE_COLUMNS) >= TREE_VALUES
    large = source.n >= TREE_ROWS_EACH * k and source.n * k >= TREE_PAIRS
    return "hierarchical" if many and large and source.dense and not trials else "k-means++"


def given_centers(value: Any, name: str, source: RowStore, k: int | None) -> Array:
    centers = as_centers(value, name, source.d, k, source.dtype)
    check_magnitude(source.magnitude, f"X and {name}", centers)
    if source.spherical:
        centers *= unit_scales(source.team, centers, name)[:, None]
    return centers


def plan_seeding(
    init: Any,
    source: Source,
    k: int,
    trials: int | None,
    random: np.random.RandomState,
    recluster: Recluster,
    iterated: bool = False,
) -> Seeding:
    """Draw now all the random numbers that one start needs, so that it can run at any time.

    If Lloyd's iterations follow, a hierarchy cools for longer, which spares most of them.
    """
    init = resolve_init(init, source, k, trials)
    if isinstance(init, str) and init == "hierarchical":
        build = plan_hierarchy(k, None, random, FOR_LLOYD if iterated else FOR_LABELS)
        return lambda source, advance: Start.of(build(dense_rows(source), advance))
    if isinstance(init, str) and init == "k-means++":
        first = int(draw_distinct(source, 1, random)[0])
        tickets = random.random_sample((k - 1, trials or default_trials(k)))

        def seed(source: Source, advance: Callable[[], object]) -> Start:
            rows, distances = plus_plus(source, first, tickets, advance)
            return Start(source.take(rows), distances)

        return seed
    if isinstance(init, str) and init == "k-means||":
        first, rounds = int(draw_distinct(source, 1, random)[0]), draw_tickets(k, random)
        last_seed = int(random.randint(2**32, dtype=np.uint32))

        def oversample(source: Source, advance: Callable[[], object]) -> Start:
            points, weights, distances = weighted_candidates(source, first, rounds, advance)
            if np.count_nonzero(weights) <= k:
                return Start(np.resize(points[weights > 0], (k, source.d)), distances)
            centers = recluster(points, weights, k, last_seed)
            return Start(given_centers(centers, "init", source, k), distances)

        return oversample
    if isinstance(init, str):
        centers = source.take(draw_distinct(source, k, random))
    elif callable(init):
        returned = init(source.user_view(), k, random_state=random)
        centers = given_centers(returned, "the result of init", source, k)
    else:
        centers = given_centers(init, "init", source, None if np.shape(init)[:1] < (k,) else k)
    if len(centers) < k:
        tickets = random.random_sample((k - len(centers), trials or default_trials(k)))
        return lambda source, advance: Start(*complete(source, centers, tickets, advance))
    return lambda source, advance: Start(centers)
