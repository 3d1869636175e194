"""What runs on a worker: some pieces of the rows, and the state that is cached beside it.

A shard is the value of a Dask future, so the cluster frees it with the future. It travels and is
recomputed without its state. Every request says which state it needs. A shard that lacks it
answers ``STALE``, and the driver asks again with the centres or seeds to rebuild it from.
"""

import threading
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np

from ...arrays import Array
from ...data.checks import as_matrix, as_numbers, as_weights
from ...data.containers import center_type
from ...data.weights import Weights, scale_weights
from ...kernels.exact.parcels import pack
from ...kernels.exact.rows import ABSENT
from ...kernels.exact.stacked import Stacked
from ...kernels.exact.weighted_sampling import WeightedSampler
from ...kernels.runtime.threads import Team
from ...protocols import Distances, Outlier
from ...seeding.potential import DensePotential
from ..dense import DensePartition, DenseSource
from .messages import (
    MIXED_TYPES,
    STALE,
    Change,
    Merge,
    Method,
    Refusal,
    Stamp,
    Survey,
    Whole,
    merge_answers,
    merge_surveys,
)

_NO_STATE = b"", 0


class _Missing(Exception):
    pass


class Shard:
    """Its pieces start at the rows ``firsts`` of the whole, and follow each other in ``X``."""

    def __init__(self, blocks: list[Array], weights: Array | None, firsts: Array) -> None:
        self.X, self.weights, self.firsts = Stacked(blocks), weights, firsts
        self._lock, self._whole = threading.Lock(), Whole(0, False)
        self._source: DenseSource | None = None
        self._stamp: tuple[bytes, int] = _NO_STATE
        self._state: Any = None
        self._guesses: dict[bytes, Array] = {}
        self._last: Any = None  # the last change, or the last candidates

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard, (self.X.blocks, self.weights, self.firsts)

    def __sizeof__(self) -> int:
        return self.X.nbytes

    def rows_at(self, places: Any) -> Any:
        """From places in ``X`` to rows of the whole."""
        pieces = np.searchsorted(self.X.edges, places, side="right") - 1
        return places - self.X.edges[pieces] + self.firsts[pieces]

    def _places(self, rows: Array) -> Array:
        """From rows of the whole to places in ``X``, leaving out those of other shards."""
        pieces = np.searchsorted(self.firsts, rows, side="right") - 1
        places = rows - self.firsts[pieces] + self.X.edges[pieces]
        return places[(pieces >= 0) & (places < self.X.edges[pieces + 1])]

    def take(self, rows: Array) -> Array:
        return self.source.take(self._places(rows))

    def weights_of(self, rows: Array) -> Array:
        return self.source.weights_of(self._places(rows))

    def subset(self, rows: Array, firsts: Array) -> "Shard":
        places = self._places(rows)
        blocks = np.split(self.X[places], np.unique(np.searchsorted(places, self.X.edges))[1:-1])
        return Shard(blocks, None if self.weights is None else self.weights[places], firsts)

    def serve(self, whole: Whole, threads: int, method: Method, *args: Any) -> Any:
        with self._lock:
            self._whole, self._threads = whole, threads
            try:
                return method(self, *args)
            except _Missing:
                return STALE
            except BaseException:
                self.forget()  # the state may be half changed
                raise

    @property
    def source(self) -> DenseSource:
        if self._source is None:
            team, whole = Team(self._threads), self._whole
            weights = scale_weights(
                team, None if self.weights is None else self.weights.copy(), whole.largest_weight
            )
            X = self.X if len(self.firsts) > 1 else self.X.blocks[0]
            self._source = DenseSource(team, X, weights, whole.spherical, known=whole.ranges)
            self._source.grid = whole.grid()
        return self._source

    def forget(self) -> None:
        self._stamp, self._state, self._last = _NO_STATE, None, None

    def survey(self) -> Survey | Refusal:
        team, surveys, largest = Team(self._threads), [], None
        for block, start, first in zip(self.X.blocks, self.X.edges[:-1], self.firsts, strict=True):
            try:
                if self.weights is not None:
                    largest = as_weights(
                        self.weights[start:][: len(block)], len(block), first
                    ).max()
                source = DenseSource(team, block, Weights(), self._whole.spherical, first)
            except ValueError as error:
                return Refusal(first, error)
            surveys.append(Survey(source.dtype, source.ranges, largest))
        return merge_surveys(surveys)

    def scaled_weights(self) -> Weights:
        assert self.weights is not None
        scaled = scale_weights(Team(1), self.weights.copy(), self._whole.largest_weight)
        return scaled._replace(values=Weights().values)

    def ask_source(self, method: Method, *args: Any) -> Any:
        return method(self.source, *args)

    def column_sums(self) -> Change:
        assert self._whole.ranges is not None
        return Change(
            pack(self.source.column_sums(self._whole.n, self._whole.ranges)), 0, Distances()
        )

    def offer_guesses(self, labels: Array, run: bytes) -> None:
        """For a run's first pass. If they are lost with the worker, it only starts later."""
        self._guesses = {run: labels}

    def _partition(self, stamp: Stamp, centers: Array | None = None) -> DensePartition:
        if self._stamp != stamp[:2]:
            start = stamp.restore if stamp.step else centers
            if start is None:
                raise _Missing
            self.forget()
            algorithm, max_iter = stamp.method
            algorithm = self.source.prepare(algorithm, len(start), max_iter)
            guesses = self._guesses.pop(stamp.run, None)
            self._state = DensePartition(self.source, algorithm, start, guesses)
            if stamp.step:
                self._change(start)
            self._stamp = stamp[:2]
        return self._state

    def _change(self, centers: Array) -> Change:
        """The sums here hold only what has not yet been reported."""
        moved = self._state.relabel(centers)
        return Change(pack(self._state.sums), moved, self._state.spent())

    def assign(self, stamp: Stamp, centers: Array) -> Change:
        """Step on from ``stamp``. A repeated request gets the same answer."""
        if self._stamp != (stamp.run, stamp.step + 1) or self._last is None:
            centers = centers.astype(np.float64, copy=False)
            self._partition(stamp, centers)
            self._last, self._stamp = self._change(centers), (stamp.run, stamp.step + 1)
        return self._last

    def ask_partition(self, stamp: Stamp, method: Method, *args: Any) -> Any:
        return method(self._partition(stamp), *args)

    def outliers(self, stamp: Stamp, centers: Array, count: int) -> list[Outlier]:
        found = islice(self._partition(stamp).outliers(centers), count)
        return [outlier._replace(row=int(self.rows_at(outlier.row))) for outlier in found]

    def _potential(self, stamp: Stamp, newest: Array) -> DensePotential:
        if self._stamp == stamp[:2]:
            return self._state
        missed, (k, trials) = newest[None], stamp.method
        if self._stamp != (stamp.run, stamp.step - 1):
            seeds = missed if stamp.step == 1 else stamp.restore
            if seeds is None:
                raise _Missing
            self.forget()
            self._state, missed = DensePotential(self.source, k, trials, seeds[:1]), seeds[1:]
        for seed in missed:
            if self._last is None or not (self._last == seed).all(axis=1).any():
                self._last = np.tile(seed, (trials, 1))
                self._state.contenders(self._last)
            self._state.adopt(int((self._last == seed).all(axis=1).argmax()))
        self._stamp = stamp[:2]
        return self._state

    def savings(self, stamp: Stamp, newest: Array, candidates: Array) -> list[Fraction]:
        potential = self._potential(stamp, newest)
        self._last = candidates.copy()
        potential.contenders(self._last)
        return [potential.saving(t) for t in range(len(candidates))]

    def seeding_distances(self) -> Distances:
        return self._state.distances() if isinstance(self._state, DensePotential) else Distances()

    def sampler_by_weight(self, excluded: Array) -> WeightedSampler:
        return self.source.sampler_by_weight(self._places(excluded))

    def even_sampler(self) -> WeightedSampler:
        """Among the rows that have weight."""
        return WeightedSampler(self.source.team, np.sign(self.source.weights.values), ABSENT)

    def sampler_by_seeds(self, stamp: Stamp, newest: Array) -> WeightedSampler:
        return self._potential(stamp, newest).sampler

    def sampler_by_centers(self, stamp: Stamp, centers: Array) -> WeightedSampler:
        return self._partition(stamp).sampler(centers)

    def masses(self, sampler: Method, *args: Any) -> list[Fraction]:
        """Each piece's total in one of the samplers above."""
        return sampler(self, *args).totals(self.X.edges)

    def draw(self, sampler: Method, *args: Any) -> Any:
        """The tickets are the last argument, as each shard has its own."""
        return self.rows_at(sampler(self, *args[:-1]).draw(args[-1]))


def _as_block(part: Any, columns: list[Any] | None, first: int) -> Array:
    try:
        if columns is not None and list(part.columns) != columns:  # Dask goes by name, too
            if set(part.columns) != set(columns):
                raise ValueError(f"X has the columns {columns}, but also {list(part.columns)}")
            part = part[columns]
        return as_matrix(part, "X")
    except (TypeError, ValueError) as error:
        raise type(error)(f"in the rows counted from row {first}, {error}") from None


def make_shard(
    columns: list[Any] | None, parts: Sequence[Any], weights: Sequence[Any], firsts: Array
) -> Shard:
    blocks = [_as_block(part, columns, first) for part, first in zip(parts, firsts, strict=True)]
    if len({block.dtype for block in blocks}) > 1:
        if len({center_type(block.dtype) for block in blocks}) > 1:
            raise TypeError(MIXED_TYPES)
        blocks = [block.astype(center_type(block.dtype), copy=False) for block in blocks]
    if weights[0] is None:
        return Shard(blocks, None, firsts)
    spread = [
        np.broadcast_to(as_numbers(own, "sample_weight"), len(block))
        for own, block in zip(weights, blocks, strict=True)
    ]
    return Shard(blocks, np.concatenate(spread, dtype=np.float64), firsts)


def _usable(arg: Any) -> Any:
    """An array that came over the network may be read-only."""
    return np.require(arg, requirements=("C", "W")) if isinstance(arg, np.ndarray) else arg


def serve_all(
    own_args: Mapping[int, tuple[Any, ...]],
    whole: Whole,
    threads: int,
    merge: Merge | None,
    method: Method,
    parts: list[Any],
    *args: Any,
) -> Any:
    """One request to all the shards of a worker. Without ``merge``, answers go by number.

    ``parts`` has each shard, followed by what the cluster held for it.
    """
    args = tuple(map(_usable, args))
    each, answers = len(parts) // len(own_args), []
    for first, own in zip(range(0, len(parts), each), own_args.values(), strict=True):
        shard, *held = map(_usable, parts[first : first + each])
        answers.append(shard.serve(whole, threads, method, *held, *args, *own))
    return merge_answers(merge or (lambda each: dict(zip(own_args, each, strict=True))), answers)
