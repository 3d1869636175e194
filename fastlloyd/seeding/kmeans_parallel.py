"""k-means|| (Bahmani et al. 2012): seeds in a few passes over the data.

Each round draws many candidates in proportion to weight x distance from those so far. They are
then weighted by the rows nearest to them, and clustered. A round draws a fixed number of rows with
replacement, rather than tossing a coin for each row, so that no random number is needed per row.
"""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..protocols import Distances, Source

#: Candidates drawn in each round, for each cluster.
ROUNDS = (0.25, 0.5, 1, 2, 4)


def draw_tickets(k: int, random: np.random.RandomState) -> list[Array]:
    return [random.random_sample(int(k * share) + 4) for share in ROUNDS]


def weighted_candidates(
    source: Source, first: int, tickets: list[Array], advance: Callable[[], object]
) -> tuple[Array, Array, Distances]:
    """The candidates, the weight of the rows nearest to each, and the distances spent."""
    candidates, spent, rounds = source.take(np.array([first])), Distances(), iter(tickets)
    while True:
        with source.partition("lloyd", candidates) as partition:
            partition.assign(candidates)
            drawn = (
                partition.draw(candidates, batch)
                if (batch := next(rounds, None)) is not None
                else None
            )
            spent += partition.spent()
            if drawn is None:
                return candidates, partition.weights().copy(), spent
        candidates = np.concatenate((candidates, source.take(np.unique(drawn))))
        advance()
