"""How much each cluster counts in swaps, which decides where the centres go.

Inertia spends them where rows are spread out. But queries come where rows are dense, and there an
index then has its longest lists.
"""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Array

#: From the clusters' weights and errors, a factor for each one's cost and gains.
Emphasis = Callable[[Array, Array], Array]
#: No ratio counts as more than this, or as less than its reciprocal.
MOST = 4


def spreads(weights: Array, errors: Array) -> Array:
    """Each cluster's mean distance, or 0 if it has no weight."""
    return np.divide(errors, weights, out=np.zeros(len(errors)), where=weights > 0)


def equal(weights: Array, errors: Array) -> Array:
    """For the least inertia."""
    return np.ones(len(weights))


def by_weight(weights: Array, errors: Array) -> Array:
    """A little for the heavy clusters, which keeps most of the recall for little inertia."""
    ratios = weights / (math.fsum(weights.tolist()) / len(weights))
    return np.sqrt(ratios.clip(1 / MOST, MOST))


def by_tightness(weights: Array, errors: Array) -> Array:
    """Errors count against each cluster's own spread, which leads to lists of one length."""
    own = spreads(weights, errors)
    if not (usual := np.median(own)):
        return equal(weights, errors)
    return usual / own.clip(usual / MOST, usual * MOST)
