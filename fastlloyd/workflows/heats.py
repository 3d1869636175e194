"""Small restarts as the problems of one batch, which spares each the Python of its iterations.

A batch keeps no history, so it only finds the winning start. That is then run again, alone.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..backends.batch import Batch
from ..backends.dense import DenseSource
from ..data.problems import stacked
from ..kernels.exact.accumulator import exact_total
from ..kernels.runtime.clock import working_time
from ..loop.iterate import Rules
from ..protocols import Distances, Source
from ..seeding import Seeding
from .lockstep import BATCH_VALUES, batch_values, run_in_lockstep
from .restarts import beats
from .result import Stats

#: Heats pay from this many restarts on, up to this many columns and rows x k x (d + 8).
FEWEST_RESTARTS, MOST_COLUMNS, MOST_WORK = 4, 64, 1 << 22


class _Entry(NamedTuple):
    start: Array
    inertia: Fraction
    labels: Array


def heats_pay(source: DenseSource, k: int, restarts: int) -> bool:
    small = source.d <= MOST_COLUMNS and source.n * k * (source.d + 8) <= MOST_WORK
    return small and restarts >= FEWEST_RESTARTS and source.n_with_weight > 0


def _run_heat(
    source: DenseSource, starts: list[Array], rules: Rules, stats: Stats
) -> Iterator[_Entry]:
    count, k, began = len(starts), len(starts[0]), working_time()
    weights = np.tile(source.given_weights(), count) if source.weighted else None
    problems = stacked(np.broadcast_to(source.X, (count, source.n, source.d)), weights)
    batch = Batch(source.team, problems, source.spherical, known=source.ranges)
    runs = run_in_lockstep(batch, np.vstack(starts), rules)
    pairs = source.n * k * int(runs.n_iter.sum() + count)
    stats.distances += Distances(screened=pairs)
    stats.lloyd_distances += pairs
    stats.add_time("iterating", working_time() - began)
    labels = batch.by_problem(batch.within_problem(runs.labels, k))
    return map(_Entry, starts, map(exact_total, runs.errors[:, None]), labels)


def _seed(source: Source, seeding: Seeding, stats: Stats) -> Array:
    began = working_time()
    start, spent = seeding(source, lambda: None)
    stats.seeding_distances += spent
    stats.add_time("seeding", working_time() - began)
    return start


def winning_start(
    source: DenseSource, k: int, seedings: Iterable[Seeding], rules: Rules, stats: Stats
) -> Seeding:
    starts = (_seed(source, seeding, stats) for seeding in seedings)
    size, best = max(1, BATCH_VALUES // batch_values(source.n, k, source.d)), None
    while heat := list(islice(starts, size)):
        for entry in _run_heat(source, heat, rules, stats):
            if best is None or beats(source, entry, best):
                best = entry
    assert best is not None
    return lambda source, advance: (best.start, Distances())
