"""Rows drawn without replacement, in proportion to their weights."""

from fractions import Fraction

import numpy as np

from ..arrays import Array
from ..protocols import WeightedRows


def draw_evenly(n: int, tickets: Array, excluded: Array) -> Array:
    """For each ticket u, the row at place floor(u m) among the m that are not ``excluded``."""
    left = n - len(excluded)
    product = tickets * left
    places = product.astype(np.int64)
    for t in np.flatnonzero(places == product):  # the product may have rounded up to an integer
        places[t] = int(Fraction(tickets[t]) * left)
    skipped = np.sort(excluded) - np.arange(len(excluded))
    return places + np.searchsorted(skipped, places, side="right")


def draw_distinct(source: WeightedRows, count: int, random: np.random.RandomState) -> Array:
    """``count`` distinct rows, using ``random`` as ``RandomState.choice`` does when given ``p``.

    If too few rows have weight, they are repeated.
    """
    found = np.empty(0, np.int64)
    while len(found) < count:
        tickets = random.random_sample(count - len(found))
        if source.weighted:
            drawn = source.draw_weighted(tickets, found)
        else:
            drawn = draw_evenly(source.n, tickets, found)
        if drawn is None:
            return np.resize(found, count)
        found = np.concatenate((found, drawn[np.sort(np.unique(drawn, return_index=True)[1])]))
    return found


def draw_sample(n: int, count: int, random: np.random.RandomState) -> Array:
    """``count`` of ``n`` rows, in increasing order and without regard to weight."""
    found = np.empty(0, np.int64)
    while len(found) < count:
        drawn = draw_evenly(n, np.sort(random.random_sample(count - len(found))), found)
        found = np.sort(np.concatenate((found, drawn[np.diff(drawn, prepend=-1) > 0])))
    return found


def draw_with_weight(source: WeightedRows, count: int, random: np.random.RandomState) -> Array:
    """Up to ``count`` of the rows that have weight, all equally likely, in increasing order."""
    n = source.n_with_weight
    return source.rows_with_weight(draw_sample(n, min(count, n), random))
