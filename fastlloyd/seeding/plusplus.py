"""k-means++ (Arthur and Vassilvitskii 2007), greedy as in scikit-learn.

Each seed is the best of a few candidates, drawn in proportion to weight x distance from the
seeds so far. With one candidate it is the plain algorithm.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..data.dense import DenseData
from ..protocols import Distances, Potential, SeedSource
from .small import seed_small


def default_trials(k: int) -> int:
    return 2 + int(math.log(k))


def _draw_seeds(
    source: SeedSource, potential: Potential, tickets: Array, advance: Callable[[], object]
) -> Array:
    """The rows of further seeds: one for each row of ``tickets``, until every row is a seed."""
    rows = []
    for batch in tickets:
        if (candidates := potential.sampler.draw(batch)) is None:
            break
        contenders = potential.contenders(source.take(candidates))
        best = contenders[0] if len(contenders) == 1 else max(contenders, key=potential.saving)
        potential.adopt(best)
        rows.append(candidates[best])
        advance()
    return np.array(rows, np.int64)


def plus_plus(
    source: SeedSource, first: int, tickets: Array, advance: Callable[[], object] = lambda: None
) -> tuple[Array, Distances]:
    """The seeds' rows. ``tickets`` has a row of random numbers for each seed after the first."""
    k, trials = len(tickets) + 1, tickets.shape[1]
    seeds = np.full(k, first)
    advance()
    if k == 1:
        return seeds, Distances()
    if isinstance(source, DenseData) and seed_small(source, tickets, seeds):
        return seeds, Distances(exact=source.n * (1 + tickets.size))
    seeds[:] = first
    with source.potential(k, trials, source.take(seeds[:1])) as potential:
        rows = _draw_seeds(source, potential, tickets, advance)
        seeds[1 : 1 + len(rows)] = rows  # if rows run out, the others repeat the first
        return seeds, potential.distances()


def complete(
    source: SeedSource, given: Array, tickets: Array, advance: Callable[[], object]
) -> tuple[Array, Distances]:
    """The ``given`` centres, and then a seed for each row of ``tickets``."""
    k, trials = len(given) + len(tickets), tickets.shape[1]
    with source.potential(k, trials, given[:1]) as potential:
        for center in given[1:]:
            potential.contenders(np.tile(center, (trials, 1)))
            potential.adopt(0)
            advance()
        rows, spent = _draw_seeds(source, potential, tickets, advance), potential.distances()
    centers = np.vstack((given, source.take(rows))) if len(rows) else given
    return np.resize(centers, (k, source.d)), spent
