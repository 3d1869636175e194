"""The driver: it draws the random numbers, merges exact sums, and holds nothing of size n."""

import uuid
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from fractions import Fraction
from functools import cached_property, partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np

from ...algorithms import ALGORITHMS
from ...arrays import Array
from ...data.checks import as_choice
from ...data.dense import mean_of
from ...kernels.exact.means import Means
from ...kernels.exact.parcels import unpack
from ...kernels.exact.sums import Grid, Sums, make_grid
from ...kernels.runtime.threads import Team
from ...loop.empty import without_copies
from ...loop.stopping import regrouped
from ...protocols import REFERENCE, CellChoices, Distances, Outlier, Partition, Potential
from ..dense import DensePartition, DenseSource, move_centers
from .cell_search import DaskCellSearch, DaskCensus, interleave
from .cluster import Cluster
from .distribute import as_dask_array, distribute
from .messages import (
    Held,
    Method,
    Refusal,
    Stamp,
    add_distances,
    merge_changes,
    merge_surveys,
    narrowed,
)
from .shard import Shard


def _draw(cluster: Cluster, tickets: Array, sampler: Method, *args: Any) -> Array | None:
    """A ticket picks its piece by exact running totals, and goes on as a fraction of its shard."""
    owners, masses = cluster.layout.owners.tolist(), cluster.ask_each(Shard.masses, sampler, *args)
    totals, unread = [Fraction()] * len(masses), list(map(iter, masses))
    ends, own_ends, shares = [Fraction()], [], dict[int, dict[int, Fraction]]()
    for shard in owners:
        mass = next(unread[shard])
        totals[shard] += mass
        ends.append(ends[-1] + mass)
        own_ends.append(totals[shard])
    if ends[-1] == 0:
        return None
    for place, ticket in enumerate(tickets.tolist()):
        target = Fraction(ticket) * ends[-1]
        piece = bisect_right(ends, target) - 1
        shard, own_target = owners[piece], own_ends[piece] - (ends[piece + 1] - target)
        shares.setdefault(shard, {})[place] = own_target / totals[shard]
    own = {number: (list(share.values()),) for number, share in shares.items()}
    winners = np.empty(len(tickets), np.int64)
    winners[list(chain(*shares.values()))] = np.concatenate(
        cluster.ask_each(Shard.draw, sampler, *args, own=own)
    )
    return winners


class DaskPotential:
    def __init__(self, cluster: Cluster, k: int, trials: int, first: Array) -> None:
        self._cluster, self._seeds = cluster, np.repeat(first, k, axis=0)
        self._stamp = Stamp(uuid.uuid4().bytes, 1, (k, trials), self._seeds[:1])
        self.sampler = self

    def draw(self, tickets: Array) -> Array | None:
        newest = self._seeds[self._stamp.step - 1]
        return _draw(self._cluster, tickets, Shard.sampler_by_seeds, self._stamp, newest)

    def contenders(self, candidates: Array) -> list[int]:
        self._candidates = candidates
        if len(candidates) > 1:
            savings = self._cluster.ask_each(
                Shard.savings, self._stamp, self._seeds[self._stamp.step - 1], candidates
            )
            self._savings = [sum(parts, Fraction()) for parts in zip(*savings, strict=True)]
        return list(range(len(candidates)))

    def saving(self, t: int) -> Fraction:
        return self._savings[t]

    def adopt(self, t: int) -> None:
        """The shards hear of it with the next request."""
        step = self._stamp.step + 1
        self._seeds[step - 1] = self._candidates[t]
        self._stamp = self._stamp._replace(step=step, restore=self._seeds[:step])

    def distances(self) -> Distances:
        return self._cluster.ask(Shard.seeding_distances, merge=add_distances)


class DaskPartition:
    def __init__(self, source: "DaskSource", algorithm: str, k: int, guesses: Any) -> None:
        self._cluster, self._spent = source.cluster, Distances()
        grid = source.grid
        self._merge = partial(merge_changes, grid, k, source.d)
        self._sums = Sums(source.team, grid, k, source.d)
        self._means = Means(
            source.team, grid, k, source.d, source.dtype == np.float32, source.spherical
        )
        self._stamp = Stamp(uuid.uuid4().bytes, 0, (algorithm, source.max_iter))
        if guesses is not None:
            self._cluster.ask_each(Shard.offer_guesses, Held(guesses), self._stamp.run)

    def assign(self, centers: Array) -> int:
        centers = centers.copy()
        changes = self._cluster.collect(
            Shard.assign, self._stamp, narrowed(centers), merge=self._merge
        )
        self._stamp = self._stamp._replace(step=self._stamp.step + 1, restore=centers)
        for change in changes:
            unpack(change.parcel, self._sums)
            self._spent += change.spent
        self._means.take(self._sums)
        return sum(change.moved for change in changes)

    def _total(self, method: Method, *args: Any) -> Any:
        return self._cluster.ask(Shard.ask_partition, self._stamp, method, *args, merge=sum)

    def weights(self) -> Array:
        return self._means.weights

    def sizes(self) -> Array:
        return self._total(DensePartition.sizes)

    def outliers(self, centers: Array) -> Iterator[Outlier]:
        given, count = 0, 16
        while True:  # the first few of the whole are among the first few of the shards
            found = chain(*self._cluster.ask_each(Shard.outliers, self._stamp, centers, count))
            ordered = without_copies(
                sorted(found, key=lambda outlier: (-outlier.distance, outlier.row))
            )
            first = list(islice(ordered, count))
            yield from first[given:]
            if len(first) < count:
                return
            given, count = count, 8 * count

    def update(self, centers: Array, taken: Sequence[tuple[int, Outlier]]) -> Array:
        return move_centers(self._sums, self._means, centers, taken)

    def inertia(self, centers: Array) -> Fraction:
        return self._total(DensePartition.inertia, centers)

    def score(self, centers: Array) -> tuple[Fraction, list[Any]]:
        pairs = self._cluster.leave(Shard.ask_partition, self._stamp, DensePartition.score, centers)
        inertias, distances = (self._cluster.apply(itemgetter(i), pairs) for i in (0, 1))
        return sum(self._cluster.client.gather(inertias), Fraction()), distances

    def errors(self, centers: Array, limit: Fraction | None) -> Array | None:
        return self._total(DensePartition.errors, centers, None)

    def draw(self, centers: Array, tickets: Array) -> Array | None:
        return _draw(self._cluster, tickets, Shard.sampler_by_centers, self._stamp, centers)

    def labels(self) -> list[Any]:
        self._spent += self._cluster.ask(
            Shard.ask_partition, self._stamp, DensePartition.spent, merge=add_distances
        )
        return self._cluster.leave(Shard.ask_partition, self._stamp, DensePartition.labels)

    def left_out(self) -> None:
        return None

    def spent(self) -> Distances:
        spent, self._spent = self._spent, Distances()
        return spent


def _label_pairs(first: Array, second: Array) -> Array:
    return np.unique(first.astype(np.int64) << 32 | second)


class DaskSource:
    def __init__(self, cluster: Cluster, chunks: tuple[int, ...], dtype: Any, team: Team) -> None:
        self.cluster, self._chunks, self.dtype, self.team = cluster, chunks, dtype, team
        self.n, self.spherical, ranges, largest_weight, _ = cluster.whole
        assert ranges is not None
        self.ranges, self.d, self.weighted = ranges, len(ranges.low), largest_weight is not None
        self.magnitude, self.max_iter = float(ranges.magnitudes.max()), 0
        self.clusters = [cluster]  # with those of its subsets

    @cached_property
    def mean_variance(self) -> float:
        sums = Sums(self.team, make_grid(self.n, self.ranges, 1.0, 1.0), 1, self.d)
        merge = partial(merge_changes, sums.grid, 1, self.d)
        unpack(self.cluster.ask(Shard.column_sums, merge=merge).parcel, sums)
        return float(
            self.cluster.ask(Shard.ask_source, DenseSource.scatter, mean_of(sums), merge=sum)
            / (self.n * self.d)
        )

    def unscale(self, total: Fraction) -> Fraction:
        return self.cluster.whole.weights.unscale(total)

    def user_view(self) -> Any:
        raise AssertionError("the table of conflicts refuses a function as init")

    def _fetch(self, method: Method, positions: Array, tail: tuple[int, ...]) -> Array:
        parts, out = self.cluster.layout.split(positions), np.empty((len(positions), *tail))
        own = {shard: (positions[at],) for shard, at in parts.items()}
        for at, rows in zip(parts.values(), self.cluster.ask_each(method, own=own), strict=True):
            out[at] = rows
        return out

    def take(self, positions: Array) -> Array:
        return self._fetch(Shard.take, positions, (self.d,))

    def weights_of(self, positions: Array) -> Array:
        return self._fetch(Shard.weights_of, positions, ())

    def subset(self, positions: Array) -> "DaskSource":
        self.clusters.append(self.cluster.subset(positions))
        return DaskSource(self.clusters[-1], (), self.dtype, self.team)

    @cached_property
    def n_with_weight(self) -> int:
        if not self.weighted:
            return self.n
        return int(sum(chain(*self.cluster.ask_each(Shard.masses, Shard.even_sampler))))

    def rows_with_weight(self, ranks: Array) -> Array:
        if self.n_with_weight == self.n:
            return ranks
        rows = _draw(self.cluster, (ranks + 0.5) / self.n_with_weight, Shard.even_sampler)
        assert rows is not None  # some row has weight
        return rows

    def draw_weighted(self, tickets: Array, excluded: Array) -> Array | None:
        return _draw(self.cluster, tickets, Shard.sampler_by_weight, excluded)

    def prepare(self, algorithm: str, k: int, max_iter: int) -> str:
        """With "auto", each shard chooses for itself."""
        self.max_iter = max_iter
        return as_choice(algorithm, "algorithm", ("auto", *ALGORITHMS))

    def potential(self, k: int, trials: int, first: Array) -> AbstractContextManager[Potential]:
        return nullcontext(DaskPotential(self.cluster, k, trials, first))

    def partition(
        self, algorithm: str, centers: Array, guesses: Any = None
    ) -> AbstractContextManager[Partition]:
        assert algorithm != REFERENCE, "the table of conflicts refuses verify"
        return nullcontext(DaskPartition(self, algorithm, len(centers), guesses))

    @property
    def grid(self) -> Grid:
        return self.cluster.whole.grid()

    def search_cells(self, within: CellChoices, centers: Array) -> DaskCellSearch:
        return DaskCellSearch(self.cluster, within)

    @property
    def dense(self) -> "DaskSource":
        return self

    def distinct(self) -> "DaskSource":
        return self

    def census(
        self, cells: list[Any] | None, centers: Array, instead: list[Any] | None = None
    ) -> DaskCensus:
        return DaskCensus(self.cluster, cells, instead, centers)

    def interleave(self, even: list[Any] | int, odd: list[Any] | int) -> list[Any]:
        shards = len(self.cluster.shards)
        held = (Held([part] * shards if isinstance(part, int) else part) for part in (even, odd))
        return self.cluster.leave(interleave, *held)

    def on_one_thread(self) -> None:
        return None

    def deliver(self, parts: list[Any], tail: tuple[int, ...] = (), dtype: Any = np.int32) -> Any:
        """A Dask array with the row chunks of the input."""
        return as_dask_array(self.cluster.layout, parts, self._chunks, tail, dtype)

    def deliver_measures(self, distances: list[Any]) -> tuple[Any, Any]:
        deliver = partial(self.deliver, dtype=np.float64)
        if not self.weighted:
            return deliver(distances), None
        weights = self.cluster.leave(Shard.ask_source, DenseSource.given_weights)
        return deliver(distances), deliver(weights)

    def label(self, centers: Array) -> Any:
        return self.deliver(self.cluster.leave(Shard.ask_source, DenseSource.label, centers))

    def nearest(self, centers: Array, m: int) -> tuple[Any, Any]:
        pairs, tail = (
            self.cluster.leave(Shard.ask_source, DenseSource.nearest, centers, m),
            (m,) * (m > 1),
        )
        labels, distances = (self.cluster.apply(itemgetter(i), pairs) for i in (0, 1))
        return self.deliver(labels, tail), self.deliver(distances, tail, np.float64)

    def same_partition(self, first: list[Any], second: list[Any]) -> bool:
        found = self.cluster.client.map(_label_pairs, first, second, pure=False)
        pairs = np.unique(np.concatenate(self.cluster.client.gather(found)))
        return not regrouped(pairs >> 32, pairs & 0xFFFFFFFF).any()


def _survey(cluster: Cluster) -> Any:
    """Tell the cluster about the whole data set, and return the type of its centres."""
    survey = cluster.ask(Shard.survey, merge=merge_surveys)
    if isinstance(survey, Refusal):
        raise survey.error
    dtype, ranges, largest = survey
    cluster.whole = cluster.whole._replace(ranges=ranges, largest_weight=largest)
    if largest is not None:
        scaled = min(cluster.ask_each(Shard.scaled_weights), key=lambda part: part.grain)
        cluster.whole = cluster.whole._replace(weights=scaled)
    return dtype


@contextmanager
def open_source(X: Any, sample_weight: Any, spherical: bool, team: Team) -> Iterator[DaskSource]:
    cluster, chunks = distribute(X, sample_weight, spherical, team.asked)
    clusters, failed = [cluster], True
    try:
        source = DaskSource(cluster, chunks, _survey(cluster), team)
        clusters = source.clusters
        yield source
        failed = False
    finally:
        for each in clusters:
            each.close(failed)
