"""Seeding and iterating several times over the same prepared data, and keeping the best."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Protocol, cast

import numpy as np

from ..arrays import Array
from ..backends.dense import DenseSource
from ..constraints.partition import SteeredPartition, Steering
from ..data.checks import as_centers
from ..kernels.runtime.clock import working_time
from ..kernels.runtime.threads import Team, side_by_side
from ..loop.iterate import Iteration, Outcome, Rules, iterate
from ..loop.verify import Verified
from ..progress import progress_bar
from ..protocols import REFERENCE, Distances, Partition, Source
from ..results import Stats
from .checkpoint import Checkpoint
from .refine import Breathing, best_on_line
from .starts import Seeding

#: Runs of this size (n x k x d) gain more from a thread each than from sharing all the threads.
SIDE_BY_SIDE = range(1 << 20, 1 << 26)


@dataclass(frozen=True)
class Step(Iteration):
    """What a callback receives after each iteration."""

    restart: int  #: counted from 0
    centers: Array  #: a copy, after the update


@dataclass
class Run:
    outcome: Outcome
    labels: Any
    occupied: int
    seeding_distances: Distances
    seconds: dict[str, float]
    outliers: Array | None = None

    @property
    def inertia(self) -> Fraction:
        return self.outcome.inertia


def _on_one_thread(source: Source) -> Source:
    own = copy.copy(source)
    own.team = Team(1)
    return own


@dataclass(frozen=True)
class Runner:
    k: int
    algorithm: str
    rules: Rules
    verify: bool = False
    progress: bool = False
    callback: Callable[[Step], object] | None = None
    checkpoint: Checkpoint | None = None
    seeding_steps: int | None = None  #: for its progress bar, where they are known
    steering: Steering | None = None
    #: The rows to seed on, if not all: the same data, with some weights set to zero.
    inliers: Source | None = None

    def _open(
        self, source: Source, algorithm: str, centers: Array
    ) -> AbstractContextManager[Partition]:
        if not self.steering:
            return source.partition(algorithm, centers)
        rows = self.steering.check(source, len(centers))
        return nullcontext(SteeredPartition(rows, algorithm, centers, self.steering))

    @contextmanager
    def partition(
        self, source: Source, centers: Array, wrap: Callable[[Partition], Partition] = lambda p: p
    ) -> Iterator[Partition]:
        with ExitStack() as stack:
            partition = wrap(stack.enter_context(self._open(source, self.algorithm, centers)))
            if self.verify:
                plain = wrap(stack.enter_context(self._open(source, REFERENCE, centers)))
                partition = cast(Partition, Verified(partition, plain, self.rules.relocate))
            yield partition

    def run(self, source: Source, seeding: Seeding, restart: int = 0) -> Run:
        began, past = working_time(), list[Iteration]()
        if self.checkpoint and restart in self.checkpoint.runs:
            (centers, past), spent = self.checkpoint.runs[restart], Distances()
            centers = as_centers(centers, str(self.checkpoint.path), source.d, self.k)
        else:
            with progress_bar(self.progress, "seeding", self.seeding_steps) as advance:
                centers, spent = seeding(self.inliers or source, advance)
        seeded = working_time()
        run = self.run_from(source, centers, restart, past)
        run.seeding_distances, run.seconds["seeding"] = spent, seeded - began
        return run

    def run_from(
        self, source: Source, centers: Array, restart: int = 0, past: Sequence[Iteration] = ()
    ) -> Run:
        """Iterate on ``centers``, which are used up."""
        began = working_time()
        centers = centers.astype(source.dtype, copy=False).astype(np.float64, copy=False)
        with (
            progress_bar(self.progress, "iterating", self.rules.max_iter) as advance,
            self.partition(source, centers) as partition,
        ):

            def watch(step: Iteration, centers: Array) -> object:
                advance()
                if self.checkpoint:
                    self.checkpoint.record(restart, centers, step)
                return self.callback and self.callback(
                    Step(**vars(step), restart=restart, centers=centers.astype(source.dtype))
                )

            outcome = iterate(source, partition, centers, self.rules, watch, past)
            sizes = partition.weights() if outcome.n_iter else partition.sizes()
            labels, occupied = partition.labels(), int(np.count_nonzero(sizes))
            outcome.distances += partition.spent()
            trimmed = self.steering and self.steering.trim
            outliers = cast(SteeredPartition, partition).left_out() if trimmed else None
        seconds = {"iterating": working_time() - began}
        return Run(outcome, labels, occupied, Distances(), seconds, outliers)

    def refine(self, source: Source, run: Run, random: np.random.RandomState) -> Run:
        """A converged run from better centres, if the search finds any.

        The search changes the number of clusters, so only that last run keeps any size limits.
        """
        began = working_time()
        breathing = Breathing(self.inliers or source, run.outcome.centers, random)
        free = replace(self, steering=None) if self.steering and self.steering.limits else self
        with (
            progress_bar(self.progress, "refining", None) as advance,
            free.partition(source, breathing.centers, breathing.disguise) as partition,
        ):
            centers = breathing.search(partition, advance)
        refined = self._converge(source, run, centers, began)
        refined.outcome.distances += breathing.distances
        refined.outcome.passes += breathing.passes
        return refined

    def refine_line(self, source: Source, run: Run) -> Run:
        """A run from the global optimum of one column."""
        began = working_time()
        return self._converge(source, run, best_on_line(source, self.k), began)

    def _converge(self, source: Source, run: Run, centers: Array, began: float) -> Run:
        """The last run of a refinement, whose history follows that of ``run``."""
        past = [replace(step, converged=False) for step in run.outcome.history]
        rules = replace(self.rules, tol=self.rules.tol / 100, max_iter=len(past) + 1000)
        refined = replace(self, rules=rules, callback=None, checkpoint=None).run_from(
            source, centers, past=past
        )
        refined.seconds = {"refining": working_time() - began}
        return refined

    @property
    def watched(self) -> bool:
        """Whether its runs must come one after another, a step at a time."""
        return bool(self.callback or self.progress or self.checkpoint)

    def run_all(self, source: Source, seedings: Iterable[Seeding], count: int) -> Iterator[Run]:
        """The runs in order."""
        small = isinstance(source, DenseSource) and source.n * source.d * self.k in SIDE_BY_SIDE
        if not small or self.watched or not 1 < source.team.size <= count:
            for restart, seeding in enumerate(seedings):
                yield self.run(source, seeding, restart)
            return

        def alone(seeding: Seeding) -> Run:
            inliers = self.inliers and _on_one_thread(self.inliers)
            return replace(self, inliers=inliers).run(_on_one_thread(source), seeding)

        yield from side_by_side(source.team, alone, seedings)

    def best_of(self, source: Source, seedings: Iterable[Seeding], count: int, stats: Stats) -> Run:
        runs = self.run_all(source, seedings, count)
        best = last = count_work(stats, source, next(runs))
        while not last.outcome.stopped and (run := next(runs, None)):
            best, last = better(source, best, count_work(stats, source, run)), run
        best.outcome.stopped = last.outcome.stopped
        return best


def count_work(stats: Stats, source: Source, run: Run) -> Run:
    stats.distances += run.outcome.distances
    stats.seeding_distances += run.seeding_distances
    stats.lloyd_distances += source.n * len(run.outcome.centers) * run.outcome.passes
    for phase, seconds in run.seconds.items():
        stats._add_time(phase, seconds)
    return run


class Finish(Protocol):
    @property
    def inertia(self) -> Fraction: ...

    @property
    def labels(self) -> Any: ...


def beats(source: Source, later: Finish, best: Finish) -> bool:
    """A later run wins only with lower inertia and a different partition."""
    return later.inertia < best.inertia and not source.same_partition(later.labels, best.labels)


def better(source: Source, best: Run, run: Run) -> Run:
    return run if beats(source, run, best) else best
