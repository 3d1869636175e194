"""How a quantiser learns its codebooks: stages of the tree's steps, on ever larger samples.

The first steps from random rows move the centres far more than a sample's noise does, so they need
few rows. A fresh sample for each stage also shakes the centres out of shallow optima. In many
columns, and above all among residuals, many random rows would stay alone in their clusters. There
the start is a hierarchy, whose swaps mend that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arrays import Array, ceil_div
from ..backends.batch import Batch
from ..backends.dense import DenseSource
from ..data.checks import check_magnitude
from ..data.containers import center_type
from ..data.problems import stacked
from ..hierarchical.build import FOR_CODEBOOK, plan_hierarchy
from ..hierarchical.steps import Clusters, Job
from ..kernels.exact.measure import Ranges
from ..kernels.exact.subspaces import split_columns
from ..kernels.runtime.jobs import run_jobs
from ..kernels.runtime.threads import Team
from ..seeding.uniform import draw_distinct, draw_with_weight
from ..thresholds import speed
from ..thresholds.answer import NARROW_CODEBOOK

# Results rest on the numbers down to MOST_REPEATS, so they are part of the contract.
#: Each stage of a warm-up has this many times fewer rows than the last, but 16 for each code.
WARM_UP, WARM_UP_ROWS, WARM_UP_STEPS = (16, 16, 16, 8, 8, 4), 16, 4
#: The same for the sample of a hierarchy, and its neighbour passes.
TREE_SAMPLE, TREE_ROWS, TREE_PASSES = 4, 64, 4
#: Of the last stage.
MOST_REPEATS = 3

#: Narrow sub-spaces make up a batch of about this many columns.
BATCH_COLUMNS = 32
#: A tree's job has a generator, but its steps have no use for one.
_NEVER_DRAWN = np.random.RandomState(0)


class Lesson(NamedTuple):
    """What to learn, and from which rows."""

    n_subspaces: int
    k: int
    steps: int  #: of the last stage
    positions: Array  #: its rows, which all have weight
    start: Array | None  #: earlier codebooks, which need no warm-up


class Subspaces(NamedTuple):
    """Some neighbouring sub-spaces of a checked data set."""

    source: DenseSource
    width: int
    numbers: range

    @property
    def span(self) -> slice:
        return slice(self.numbers.start, self.numbers.stop)

    def _of_each(self, columns: Array) -> Array:
        return columns.reshape(-1, self.width)[self.span]

    def split(self, positions: Array, team: Team) -> Array:
        """Those rows' parts, as float32 unless they need float64."""
        X, width = self.source.X, self.width
        columns = X[:, self.numbers.start * width : self.numbers.stop * width]
        parts = split_columns(team, columns, positions, len(self.numbers))
        return parts.astype(center_type(X.dtype), copy=False)

    def batch(self, positions: Array, team: Team) -> Batch:
        """A problem for each sub-space, from rows in increasing order."""
        low, high, grain = map(self._of_each, self.source.ranges)
        known = Ranges(low.min(axis=0), high.max(axis=0), grain.min(axis=0))
        weights = None
        if self.source.weighted:
            weights = np.tile(self.source.weights.values[positions], len(self.numbers))
        X = self.source.X
        whole = (len(positions), self.width) == X.shape and X.dtype == center_type(X.dtype)
        parts = X[None] if whole else self.split(positions, team)
        return Batch(team, stacked(parts, weights), known=known)


#: Gives the codebooks from which the last stage of some sub-spaces starts.
Start = Callable[[Subspaces, Team], Array]


def in_batches(source: DenseSource, count: int, columns: int) -> list[Subspaces]:
    """``count`` sub-spaces, the narrow ones up to so many columns at once. It changes no result."""
    width = source.d // count
    size = max(columns // width, 1) if width <= NARROW_CODEBOOK else 1
    return [Subspaces(source, width, range(count)[i : i + size]) for i in range(0, count, size)]


def _run_stage(batch: Batch, books: Array, steps: int) -> tuple[Array, set[int]]:
    """After its steps, each unused code moves to the row that an empty cluster would take.

    Returns the codebooks, and which of them had such a code.
    """
    (count, k, d), job = books.shape, Job(_NEVER_DRAWN, lambda: None)
    clusters = Clusters(batch, books.reshape(-1, d).astype(np.float64))
    if d <= NARROW_CODEBOOK:
        labels = clusters.iterate_in_cells(batch.cells, np.full(count, k), steps, job)
    else:  # one more half step gets as far, and the batch has only one sub-space
        labels = clusters.iterate_by_halves(batch.cells, np.full(count, k), steps + 1, job)
    taken = batch.rows_for_empty(clusters.centers, labels, clusters.weights)
    for unused, row in taken:
        clusters.centers[unused] = row.values
    return batch.by_problem(clusters.centers), {unused // k for unused, _ in taken}


def _finish(subspaces: Subspaces, team: Team, books: Array, lesson: Lesson, repeats: int) -> Array:
    """The last stage, which a sub-space repeats if it moved an unused code."""
    books, unsettled = _run_stage(subspaces.batch(lesson.positions, team), books, lesson.steps)
    for p in unsettled if repeats else ():
        alone = subspaces._replace(numbers=subspaces.numbers[p : p + 1])
        books[p : p + 1] = _finish(alone, team, books[p : p + 1], lesson, repeats - 1)
    return books


def _plan_start(source: DenseSource, lesson: Lesson, random: np.random.RandomState) -> Start:
    """Draw now all the random numbers, so that the sub-spaces can start in any order."""
    count, k, _, positions, given = lesson
    if given is not None:
        return lambda subspaces, team: given[subspaces.span]

    def sample(times_fewer: int, rows_a_code: int) -> Array:
        size = max(len(positions) // times_fewer, rows_a_code * k)
        return draw_with_weight(source, size, random) if size < len(positions) else positions

    if source.d // count > NARROW_CODEBOOK:
        rows = sample(TREE_SAMPLE, TREE_ROWS)
        builds = [plan_hierarchy(k, TREE_PASSES, random, FOR_CODEBOOK) for _ in range(count)]

        def grow(subspaces: Subspaces, team: Team) -> Array:
            (number,) = subspaces.numbers
            return (
                builds[number](subspaces.batch(rows, team), lambda: None).levels[-1].centers[None]
            )

        return grow
    seeds = draw_distinct(source, k, random)
    samples = [sample(times_fewer, WARM_UP_ROWS) for times_fewer in WARM_UP]

    def warm_up(subspaces: Subspaces, team: Team) -> Array:
        books = subspaces.split(seeds, team)
        for rows in samples:
            books = _run_stage(subspaces.batch(rows, team), books, WARM_UP_STEPS)[0]
        return books

    return warm_up


def learn(source: DenseSource, lesson: Lesson, random: np.random.RandomState) -> Array:
    """The codebooks, as (sub-spaces, k, columns of one)."""
    count, k, _, positions, _ = lesson
    for magnitudes in source.ranges.magnitudes.reshape(count, -1):
        check_magnitude(magnitudes.max(), "a sub-space of X")
    start = _plan_start(source, lesson, random)

    def learn_some(subspaces: Subspaces, team: Team) -> Array:
        books = _finish(subspaces, team, start(subspaces, team), lesson, MOST_REPEATS)
        return books.astype(center_type(source.X.dtype))

    short = len(positions) * k * source.d // count <= speed.SHORT_FIT
    for_each_thread = ceil_div(count, source.team.size) * (source.d // count)
    batches = in_batches(source, count, min(BATCH_COLUMNS, for_each_thread))
    return np.concatenate(list(run_jobs(source.team, learn_some, batches, short)))
