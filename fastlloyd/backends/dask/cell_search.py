"""The steps of a hierarchy on Dask. No row travels: each shard searches for its own.

A search's labels are futures, one for each shard, and every step is a function of those before
it. So Dask can compute them again if a worker is lost.
"""

from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...arrays import Array, aligned
from ...kernels.exact.parcels import pack, unpack
from ...kernels.exact.priority_sampling import Entrants, draw_by_priority
from ...kernels.exact.rows import NATURAL
from ...kernels.exact.sums import Sums
from ...kernels.runtime.threads import Team
from ...kernels.screening.cells import UNLABELLED, Choices
from ...protocols import CellChoices, Distances
from .cluster import Cluster
from .messages import Change, Held, add_distances, merge_changes, narrowed
from .shard import Shard


def _search(
    shard: Shard, cells: Array | None, centers: Array, *choices: Array
) -> tuple[Array, Distances]:
    centers = centers.astype(np.float64, copy=False)
    search = shard.source.search_cells(CellChoices(cells, Choices(*choices)), centers)
    spent = search.assign(centers)
    return search.labels(), spent


def _move(shard: Shard, before: Array | None, after: Array, k: int) -> Change:
    source, labels = shard.source, aligned((2, len(after)), np.int32)
    labels[0], labels[1] = UNLABELLED if before is None else before, after
    sums = Sums(source.team, source.grid, k, source.d)
    sums.move(source.original, NATURAL, *labels)
    return Change(pack(sums), 0, Distances())


def _count(shard: Shard, cells: Array | None, centers: Array) -> tuple[Array, Array]:
    census = shard.source.census(cells, centers)
    return census.errors(), census.sizes()


def _add_counts(counts: list[tuple[Array, Array]]) -> tuple[Any, ...]:
    return tuple(map(sum, zip(*counts, strict=True)))


def _pick(entrants: Entrants, places: Array) -> Entrants:
    return Entrants(*(part[places] if len(part) else part for part in entrants))


def _finalists(team: Team, entrants: Entrants, quotas: Array, salt: int) -> Entrants:
    drawn = draw_by_priority(team, entrants, quotas, salt)
    return _pick(entrants, np.sort(drawn[drawn >= 0]))


def _nominate(
    shard: Shard, cells: Array | None, centers: Array, quotas: Array, salt: int
) -> Entrants:
    source = shard.source
    numbers = shard.rows_at(np.arange(source.n)).astype(np.int64, copy=False)
    entrants = source.census(cells, centers).entrants._replace(numbers=numbers)
    return _finalists(source.team, entrants, quotas, salt)


def _merge_finalists(quotas: Array, salt: int, parts: list[Entrants]) -> Entrants:
    joined = Entrants(*map(np.concatenate, zip(*parts, strict=True)))
    return _finalists(Team(1), _pick(joined, np.argsort(joined.numbers)), quotas, salt)


def interleave(shard: Shard, even: Array | int, odd: Array | int) -> Array:
    return shard.source.interleave(even, odd)


class DaskCellSearch:
    def __init__(self, cluster: Cluster, within: CellChoices) -> None:
        self._cluster, self._cells, self._choices = cluster, within.cells, within.choices
        self._labels = within.cells if within.counted else None

    def assign(self, centers: Array, sums: Sums | None = None) -> Distances:
        cluster, before = self._cluster, self._labels
        found = cluster.leave(_search, Held(self._cells), narrowed(centers), *self._choices)
        self._labels, spent = (cluster.apply(itemgetter(part), found) for part in (0, 1))
        if sums is not None:
            merge = partial(merge_changes, sums.grid, *centers.shape)
            args = Held(before), Held(self._labels), len(centers)
            for change in cluster.collect(_move, *args, merge=merge):
                unpack(change.parcel, sums)
        return add_distances(cluster.client.gather(spent))

    def labels(self) -> Any:
        return self._labels


class DaskCensus:
    def __init__(self, cluster: Cluster, cells: list[Any] | None, centers: Array) -> None:
        self._cluster, self._args = cluster, (Held(cells), centers.copy())

    @cached_property
    def _counts(self) -> tuple[Array, Array]:
        return self._cluster.ask(_count, *self._args, merge=_add_counts)

    def errors(self) -> Array:
        return self._counts[0]

    def sizes(self) -> Array:
        return self._counts[1]

    def draw(self, quotas: Array, salt: int) -> Array:
        merge = partial(_merge_finalists, quotas, salt)
        best = self._cluster.ask(_nominate, *self._args, quotas, salt, merge=merge)
        drawn = draw_by_priority(Team(1), best, quotas, salt)
        return np.append(best.numbers, -1)[drawn]
