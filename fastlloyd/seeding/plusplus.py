"""k-means++ (Arthur and Vassilvitskii 2007), greedy as in scikit-learn.

Each seed is the best of a few candidates, drawn in proportion to weight x distance from the
seeds so far. With one candidate it is the plain algorithm.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..data.dense import DenseData
from ..protocols import Distances, Source
from .small import seed_small


def default_trials(k: int) -> int:
    return 2 + int(math.log(k))


def plus_plus(
    source: Source, first: int, tickets: Array, advance: Callable[[], object] = lambda: None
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
        for step in range(1, k):
            candidates = potential.lottery.draw(tickets[step - 1])
            if candidates is None:  # every row is a seed already: the others repeat the first
                break
            contenders = potential.contenders(source.take(candidates))
            best = contenders[0] if len(contenders) == 1 else max(contenders, key=potential.saving)
            potential.adopt(best)
            seeds[step] = candidates[best]
            advance()
        return seeds, potential.distances()
