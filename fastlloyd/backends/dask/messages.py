"""What the driver and the shards tell each other, and how answers are merged."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Array
from ...data.weights import Weights
from ...kernels.exact.measure import Ranges
from ...kernels.exact.parcels import Parcel, pack, unpack
from ...kernels.exact.sums import Grid, Sums, make_grid
from ...kernels.runtime.threads import Team
from ...protocols import Distances


class Answer(Enum):
    STALE = "stale"


STALE = Answer.STALE

#: A function of a class, such as ``Shard.assign``. Pickle sends it by name.
Method = Callable[..., Any]
Merge = Callable[[list[Any]], Any]


class Whole(NamedTuple):
    """What a shard must know of the whole data set."""

    n: int
    spherical: bool
    ranges: Ranges | None = None
    largest_weight: float | None = None  # in the user's units
    weights: Weights = Weights()  # with no values

    def grid(self) -> Grid:
        assert self.ranges is not None
        return make_grid(self.n, self.ranges, self.weights.largest, self.weights.grain)


class Stamp(NamedTuple):
    """A state: after ``step`` assignments of a run, or ``step`` seeds of a seeding."""

    run: bytes  # a UUID
    step: int
    method: Any  # the algorithm, or k and the number of trials
    restore: Array | None = None  # the centres last assigned to, or all the seeds


class Held(NamedTuple):
    """An argument of which each shard gets its own, from the cluster. These come first."""

    futures: list[Any] | None  # by shard; or None, which each then gets


class Refusal(NamedTuple):
    """Why the piece that starts at row ``first`` is bad input."""

    first: int
    error: Exception


class Survey(NamedTuple):
    dtype: Any  # of the centres
    ranges: Ranges
    largest_weight: float | None


class Change(NamedTuple):
    """What an assignment did to the exact sums."""

    parcel: Parcel
    moved: int
    spent: Distances


MIXED_TYPES = "the chunks of X differ in type: some are float32 or smaller, and some are not"


def merge_surveys(surveys: Sequence[Any]) -> Survey | Refusal:
    if refusals := [survey for survey in surveys if isinstance(survey, Refusal)]:
        return min(refusals)
    dtypes, ranges, weights = zip(*surveys, strict=True)
    if len(set(dtypes)) > 1:
        raise TypeError(MIXED_TYPES)
    low, high, grain = np.stack(ranges, axis=1)
    whole = Ranges(low.min(axis=0), high.max(axis=0), grain.min(axis=0))
    return Survey(dtypes[0], whole, None if weights[0] is None else max(weights))


def merge_changes(grid: Grid, k: int, d: int, changes: Sequence[Change]) -> Change:
    if len(changes) == 1:
        return changes[0]
    sums = Sums(Team(1), grid, k, d)
    for change in changes:
        unpack(change.parcel, sums)
    spent = add_distances([change.spent for change in changes])
    return Change(pack(sums), sum(change.moved for change in changes), spent)


def add_distances(parts: Sequence[Distances]) -> Distances:
    return sum(parts, Distances())


def merge_answers(merge: Merge, answers: list[Any]) -> Any:
    return STALE if any(answer is STALE for answer in answers) else merge(answers)


def narrowed(centers: Array) -> Array:
    """In half the bytes, if that loses nothing."""
    with np.errstate(over="ignore"):
        single = centers.astype(np.float32)
    return single if np.array_equal(single, centers) else centers
