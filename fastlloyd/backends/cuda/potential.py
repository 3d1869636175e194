"""k-means++ on the GPU: each row's distance to its nearest seed, and what a candidate would save.

The screen rules out nearly every pair of a row and a candidate. The few that are left get the
contract's distance, and the same kernel adds up their savings.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...data.weights import Weights
from ...kernels.exact.accumulator import exact_dot
from ...kernels.exact.weighted_sampling import WeightedSampler
from ...kernels.runtime.threads import Team
from ...protocols import Distances
from ...seeding.potential import could_be_greatest
from .device import DeviceArray, cuda, launch, products, to_host
from .exact import distance, plus, times
from .rows import DeviceRows
from .screen import Points, cosine_error, lower_square


class Trial(NamedTuple):
    """Of some candidates, over all the rows."""

    weights: DeviceArray
    before: DeviceArray  # each row's distance to its nearest seed
    after: DeviceArray  # (candidates, rows): the same, if that candidate were a seed too
    savings: DeviceArray  # for each candidate, rounded
    exact: DeviceArray  # the number of distances computed, as its only element


@cuda.jit
def try_candidates(
    rows: Points,
    candidates: Points,
    products: DeviceArray,
    error: float,
    unit: float,
    first: int,
    trial: Trial,
) -> None:
    """Try the ``rows``, which start at number ``first``, on every candidate.

    ``unit`` is a square of 1 in screen space: a power of two, within 2**±750, so that scaling a
    float32 by it is exact. Where the lower bound reaches a row's distance to its seed, so does the
    contract's distance to the candidate, which then changes nothing.
    """
    for place in range(cuda.grid(1), len(rows.lengths), cuda.gridsize(1)):
        i, count = first + place, 0
        length, before = rows.lengths[place], trial.before[i]
        for t in range(len(candidates.lengths)):
            after = before
            lower = lower_square(products[t, place], length, candidates.lengths[t], error)
            if np.float64(lower) * unit < before:
                after = distance(rows.values, place, rows.scales[place], candidates.values, t)
                count += 1
            if after < before:
                cuda.atomic.add(trial.savings, t, times(plus(before, -after), trial.weights[i]))
            trial.after[t, i] = min(before, after)
        if count:
            cuda.atomic.add(trial.exact, 0, count)


class CudaPotential:
    """k-means++'s state, starting from the seed ``first``. The sampler is on the host."""

    def __init__(self, team: Team, rows: DeviceRows, weights: Weights, first: Array) -> None:
        self._team, self._rows, self._gain = team, rows, rows.gain_for(first)
        self._weights, self._closest = rows.send_weights(weights), rows.measure(first, None)
        self.sampler = WeightedSampler(team, to_host(self._closest), weights.values)
        self._spent = Distances(exact=rows.n)

    def contenders(self, candidates: Array) -> list[int]:
        rows, xp, count = self._rows, self._rows.xp, len(candidates)
        self._tried, savings = xp.empty((count, rows.n)), xp.zeros(count)
        trial = Trial(self._weights, self._closest, self._tried, savings, xp.zeros(1, np.int64))
        coded = rows.coded_centers(candidates, self._gain)
        error, unit = np.float32(cosine_error(rows.d)), self._gain**-2
        for block in rows.blocks():
            points, directions = rows.coded(block, self._gain)
            for part in rows.table_parts(len(directions), count):
                some = Points(*(array[part] for array in points))
                table = products(coded.directions, directions[part])
                args = some, coded.points, table, error, unit, block.span.start + part.start, trial
                launch(try_candidates, len(some.lengths), *args)
        self._spent += Distances(count * rows.n, int(trial.exact[0]))
        # Fewer than 2**31 positive terms, each rounded twice, are added in whatever order the
        # threads come. So a sum errs by under 2**-21 of itself, which BRACKET_MARGIN covers.
        rounded = savings.tolist()
        return could_be_greatest(rounded, rounded)

    def _improved(self, t: int) -> tuple[Array, Array]:
        rows = self._rows.xp.flatnonzero(self._tried[t] < self._closest)
        return to_host(rows), to_host(self._tried[t][rows])

    def saving(self, t: int) -> Fraction:
        (rows, after), masses = self._improved(t), self.sampler.masses
        weights = masses.weights[rows] if len(masses.weights) else masses.weights
        before = exact_dot(self._team, weights, masses.values[rows])
        return before - exact_dot(self._team, weights, after)

    def adopt(self, t: int) -> None:
        self.sampler.lower(*self._improved(t))
        self._closest = self._tried[t].copy()

    def distances(self) -> Distances:
        return self._spent
