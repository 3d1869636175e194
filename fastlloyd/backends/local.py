"""What the backends that keep their labels in this process have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Protocol, Self

import numpy as np

from ..arrays import Array
from ..data.weights import Weights
from ..kernels.exact.accumulator import accumulators, add_by_label, exact_dot, exact_total
from ..kernels.exact.duplicates import NO_COPIES, Copies
from ..kernels.exact.grouping import gather, group_sizes, interleave
from ..kernels.exact.priority_sampling import FROM_ZERO, Entrants, draw_by_priority
from ..kernels.exact.rows import ABSENT
from ..kernels.exact.weighted_sampling import WeightedSampler
from ..kernels.runtime.threads import Team
from ..loop.empty import farthest_first, without_copies
from ..loop.stopping import regrouped
from ..protocols import Distances, Outlier

#: Rows scored between two looks at whether a limit is passed.
_SCORED_AT_ONCE = 1 << 16


#: In place of a label: a row that counts in no cluster.
LEFT_OUT = -1
#: For some centres, gives the working rows' labels and the distances spent.
Labelling = Callable[[Array], tuple[Array, Distances]]


class Totals(Protocol):
    """The clusters' weights and means, which follow any labels. A row may be ``LEFT_OUT``."""

    weights: Array

    def follow(self, labels: Array) -> int:
        """Returns how many rows joined a cluster."""

    def move(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        """As :meth:`Partition.update`."""


class LocalSource(ABC):
    team: Team
    n: int
    dtype: np.dtype[Any]
    spherical: bool
    weights: Weights
    copies: Copies = NO_COPIES

    @abstractmethod
    def take(self, positions: Array) -> Array: ...

    @property
    def weighted(self) -> bool:
        return len(self.weights.values) > 0

    @property
    def working_weights(self) -> Array:
        return self.weights.values

    def weights_of(self, positions: Array) -> Array:
        return self.weights.values[positions]

    def first_copies(self, positions: Array) -> Array:
        return positions

    def unscale(self, total: Fraction) -> Fraction:
        return self.weights.unscale(total)

    def total_weight(self) -> float:
        return (
            float(self.unscale(exact_dot(self.team, ABSENT, self.weights.values)))
            if self.weighted
            else self.n
        )

    @property
    def n_with_weight(self) -> int:
        return int(np.count_nonzero(self.weights.values)) if self.weighted else self.n

    def rows_with_weight(self, ranks: Array) -> Array:
        return np.flatnonzero(self.weights.values)[ranks] if self.weighted else ranks

    def sampler_by_weight(self, excluded: Array) -> WeightedSampler:
        allowed = np.ones(self.n)
        allowed[excluded] = 0
        return WeightedSampler(self.team, allowed, self.weights.values)

    def draw_weighted(self, tickets: Array, excluded: Array) -> Array | None:
        return self.sampler_by_weight(excluded).draw(tickets)

    def deliver(self, labels: Array) -> Any:
        return labels

    def given_weights(self) -> Array:
        return np.ldexp(self.weights.values, -self.weights.exponent)

    def deliver_measures(self, distances: Array) -> tuple[Any, Any]:
        weights = self.deliver(self.given_weights()) if self.weighted else None
        return self.deliver(distances), weights

    def same_partition(self, first: Array, second: Array) -> bool:
        return not regrouped(first, second).any()

    def on_one_thread(self) -> Self | None:
        return None


class LocalCellSource(LocalSource):
    """Dense rows, which can make a hierarchy."""

    @property
    def dense(self) -> Self:
        return self

    @abstractmethod
    def _own_distances(self, centers: Array, labels: Array) -> Array: ...

    @property
    @abstractmethod
    def fingerprints(self) -> Array: ...

    def distinct(self) -> Any:
        return self

    def census(
        self, cells: Array | None, centers: Array, instead: Array | None = None
    ) -> "LocalCensus":
        cells = np.zeros(self.n, np.int32) if cells is None else cells
        distances = self._own_distances(centers, cells if instead is None else instead)
        entrants = Entrants(FROM_ZERO, cells, distances, self.fingerprints, self.weights.values)
        return LocalCensus(self.team, entrants, len(centers))

    def interleave(self, even: Array | int, odd: Array | int) -> Array:
        return interleave(self.team, self.n, self.fingerprints, even, odd)


class LocalPartition(ABC):
    """All that follows from the working rows' labels, and their distances to their centres."""

    row_labels: Array

    def __init__(self, source: LocalSource, k: int) -> None:
        self._source, self.k, self._spent = source, k, Distances()

    @abstractmethod
    def _measure(self, centers: Array, part: slice) -> Array: ...

    def distances(self, centers: Array, part: slice = slice(None)) -> Array:
        distances = self._measure(centers, part)
        self._spent += Distances(exact=len(distances))
        return distances

    def sizes(self) -> Array:
        weights = self._source.working_weights
        counts = weights > 0 if self._source.weighted else weights if len(weights) else None
        return np.bincount(self.row_labels, counts, self.k)

    def outliers(self, centers: Array) -> Iterator[Outlier]:
        source, distances = self._source, self.distances(centers)
        if source.weighted:
            distances[source.weights.values == 0] = 0

        def outlier(place: int) -> Outlier:
            row = source.first_copies(np.array([place]))
            weight = source.weights.values[place] if source.weighted else 1.0
            return Outlier(
                distances[place], int(row[0]), self.row_labels[place], source.take(row)[0], weight
            )

        return without_copies(map(outlier, farthest_first(distances, source.first_copies)))

    def inertia(self, centers: Array) -> Fraction:
        return exact_dot(self._source.team, self._source.working_weights, self.distances(centers))

    def score(self, centers: Array) -> tuple[Fraction, Array]:
        source, distances = self._source, self.distances(centers)
        inertia = exact_dot(source.team, source.working_weights, distances)
        if source.copies is not NO_COPIES:
            distances = gather(source.team, distances, source.copies.distinct_of)
        return inertia, distances

    def errors(self, centers: Array, limit: Fraction | None) -> Array | None:
        return self.errors_in_parts(centers, limit, _SCORED_AT_ONCE)

    def errors_in_parts(self, centers: Array, limit: Fraction | None, size: int) -> Array | None:
        digits, source = accumulators(self.k), self._source
        for first in range(0, len(self.row_labels), size):
            if first and limit is not None and exact_total(digits) > limit:
                return None
            part = slice(first, first + size)
            distances = self.distances(centers, part)
            add_by_label(
                source.team, source.working_weights[part], distances, self.row_labels[part], digits
            )
        return digits

    def sampler(self, centers: Array) -> WeightedSampler:
        source = self._source
        return WeightedSampler(
            source.team, self.distances(centers), source.working_weights, source.copies
        )

    def draw(self, centers: Array, tickets: Array) -> Array | None:
        return self.sampler(centers).draw(tickets)

    def left_out(self) -> Array | None:
        return None

    def spent(self) -> Distances:
        spent, self._spent = self._spent, Distances()
        return spent


class LocalCensus:
    def __init__(self, team: Team, entrants: Entrants, cells: int) -> None:
        self._team, self.entrants, self._cells = team, entrants, cells

    def errors(self) -> Array:
        (_, cells, distances, _, weights), digits = self.entrants, accumulators(self._cells)
        add_by_label(self._team, weights, distances, cells, digits)
        return digits

    def sizes(self) -> Array:
        cells, weights = self.entrants.cells, self.entrants.weights
        return group_sizes(self._team, cells[weights > 0] if len(weights) else cells, self._cells)

    def draw(self, quotas: Array, salt: int) -> Array:
        return draw_by_priority(self._team, self.entrants, quotas, salt)
