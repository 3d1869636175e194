"""k-means++'s state on a few dense rows, however wide: every distance, with no screen to set up."""

from fractions import Fraction

import numpy as np

from ..arrays import Array
from ..data.dense import DenseData
from ..kernels.exact.accumulator import exact_dot
from ..kernels.exact.measure import all_distances
from ..kernels.exact.weighted_sampling import WeightedSampler
from ..protocols import Distances


class PlainPotential:
    def __init__(self, data: DenseData, first: Array) -> None:
        self._team, self._rows, self._count = data.team, data.original, 0
        self.contenders(first)
        self.sampler = WeightedSampler(data.team, self._tried[:, 0].copy(), data.original.weights)

    def contenders(self, candidates: Array) -> list[int]:
        self._tried = all_distances(self._team, self._rows, candidates)
        self._count += self._tried.size
        return list(range(len(candidates)))

    def _closest(self, t: int) -> Array:
        return np.minimum(self.sampler.masses.values, self._tried[:, t])

    def saving(self, t: int) -> Fraction:
        return self.sampler.total() - exact_dot(self._team, self._rows.weights, self._closest(t))

    def adopt(self, t: int) -> None:
        self.sampler.lower(np.arange(self._rows.n), self._closest(t))

    def distances(self) -> Distances:
        return Distances(exact=self._count)
