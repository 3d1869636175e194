"""Seeding and iterating several times over the same prepared data, and keeping the best."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..constraints.partition import SteeredPartition, Steering
from ..data.checks import as_centers
from ..hierarchical.build import refine_by_swaps
from ..kernels.runtime.clock import working_time
from ..kernels.runtime.threads import side_by_side
from ..loop.iterate import Iteration, Outcome, Rules, iterate
from ..loop.verify import Verified
from ..progress import progress_bar
from ..protocols import REFERENCE, CellSource, Distances, Partition, Source
from ..results import Stats
from ..thresholds import speed
from .checkpoint import Checkpoint
from .refine import Breathing, best_on_line, suits_swaps
from .starts import Seeding, Start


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


#: As :meth:`Source.partition`, which it may wrap.
Opener = Callable[[Source, str, Array, Any], AbstractContextManager[Partition]]


def open_partition(
    source: Source, algorithm: str, centers: Array, guesses: Any
) -> AbstractContextManager[Partition]:
    return source.partition(algorithm, centers, guesses)


@dataclass(frozen=True)
class Runner:
    k: int
    algorithm: str
    rules: Rules
    verify: bool = False
    progress: bool = False
    callback: Callable[[Step], object] | None = None
    checkpoint: Checkpoint | None = None
    opener: Opener = open_partition
    seeding_steps: int | None = None  #: for its progress bar, where they are known
    steering: Steering | None = None
    #: The rows to seed on, if not all: the same data, with some weights set to zero.
    inliers: Source | None = None
    #: Whether a start's centres may be put in the order that suits the limits.
    arranges: bool = True

    def _open(
        self, source: Source, algorithm: str, centers: Array, guesses: Any = None
    ) -> AbstractContextManager[Partition]:
        if not self.steering:
            return self.opener(source, algorithm, centers, guesses)
        rows = self.steering.check(source, len(centers))
        return nullcontext(SteeredPartition(rows, algorithm, centers, self.steering))

    @contextmanager
    def partition(
        self,
        source: Source,
        centers: Array,
        wrap: Callable[[Partition], Partition] = lambda p: p,
        guesses: Any = None,
    ) -> Iterator[Partition]:
        with ExitStack() as stack:
            partition = wrap(
                stack.enter_context(self._open(source, self.algorithm, centers, guesses))
            )
            del guesses  # this frame lasts as long as the run
            if self.verify:
                plain = wrap(stack.enter_context(self._open(source, REFERENCE, centers)))
                partition = Verified(partition, plain, self.rules.relocate)
            yield partition

    def _arranged(self, source: Source, start: Start) -> Start:
        if self.steering and self.arranges:  # such a run has no use for the guesses
            start.centers = self.steering.arrange(source, start.centers)
        return start

    def run(self, source: Source, seeding: Seeding, restart: int = 0) -> Run:
        began, past = working_time(), list[Iteration]()
        if self.checkpoint and restart in self.checkpoint.runs:
            centers, past = self.checkpoint.runs[restart]
            start = Start(as_centers(centers, str(self.checkpoint.path), source.d, self.k))
        else:
            with progress_bar(self.progress, "seeding", self.seeding_steps) as advance:
                start = self._arranged(source, seeding(self.inliers or source, advance))
        seeded = working_time()
        run = self.run_from(source, start, restart, past)
        run.seeding_distances, run.seconds["seeding"] = start.spent, seeded - began
        return run

    def run_from(
        self, source: Source, start: Start, restart: int = 0, past: Sequence[Iteration] = ()
    ) -> Run:
        """Iterate on the centres, which are used up."""
        began = working_time()
        centers = start.centers.astype(source.dtype, copy=False).astype(np.float64, copy=False)
        with (
            progress_bar(self.progress, "iterating", self.rules.max_iter) as advance,
            self.partition(source, centers, guesses=start.take_guesses()) as partition,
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
            outliers = partition.left_out()
        seconds = {"iterating": working_time() - began}
        return Run(outcome, labels, occupied, Distances(), seconds, outliers)

    def refine(self, source: Source, run: Run, random: np.random.RandomState) -> Run:
        """A converged run from better centres, if the search finds any."""
        if not self.steering and source.dense and suits_swaps(source, self.k):
            return self._swap(source, source.dense, run, random)
        return self._breathe(source, run, random)

    def _swap(
        self, source: Source, rows: CellSource, run: Run, random: np.random.RandomState
    ) -> Run:
        began, seed = working_time(), random.randint(2**32, dtype=np.uint32)
        with progress_bar(self.progress, "refining", None) as advance:
            start = Start.of(refine_by_swaps(rows, run.outcome.centers, run.labels, seed, advance))
        return self._converge(source, run, start, began)

    def _breathe(self, source: Source, run: Run, random: np.random.RandomState) -> Run:
        """It changes the number of clusters, so only its last run keeps any limits."""
        began = working_time()
        breathing = Breathing(self.inliers or source, run.outcome.centers, random)
        trim = self.steering.trim if self.steering else 0.0
        free = replace(self, steering=Steering(trim=trim) if trim else None)
        with (
            progress_bar(self.progress, "refining", None) as advance,
            free.partition(source, breathing.centers, breathing.disguise) as partition,
        ):
            centers = breathing.search(partition, advance)
        start = self._arranged(source, Start(centers, breathing.distances))
        refined = self._converge(source, run, start, began)
        refined.outcome.passes += breathing.passes
        return refined

    def refine_line(self, source: Source, run: Run) -> Run:
        """A run from the global optimum of one column."""
        began = working_time()
        return self._converge(source, run, Start(best_on_line(source, self.k)), began)

    def _converge(self, source: Source, run: Run, start: Start, began: float) -> Run:
        """The last run of a refinement, whose history follows that of ``run``."""
        past = [replace(step, converged=False) for step in run.outcome.history]
        rules = replace(self.rules, tol=self.rules.tol / 100, max_iter=len(past) + 1000)
        refined = replace(self, rules=rules, callback=None, checkpoint=None).run_from(
            source, start, past=past
        )
        refined.outcome.distances += start.spent
        refined.seconds = {"refining": working_time() - began}
        return refined

    @property
    def watched(self) -> bool:
        """Whether its runs must come one after another, a step at a time."""
        return bool(self.callback or self.progress or self.checkpoint)

    def run_all(self, source: Source, seedings: Iterable[Seeding], count: int) -> Iterator[Run]:
        """The runs in order."""
        pays = source.n * source.d * self.k in speed.SIDE_BY_SIDE and 1 < source.team.size <= count
        if self.watched or not (pays and source.on_one_thread()):
            for restart, seeding in enumerate(seedings):
                yield self.run(source, seeding, restart)
            return

        def alone(seeding: Seeding) -> Run:
            inliers = self.inliers and self.inliers.on_one_thread()
            return replace(self, inliers=inliers).run(source.on_one_thread() or source, seeding)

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


def better(source: Source, best: Run, later: Run) -> Run:
    """A later run wins only with lower inertia and a different partition."""
    lower = later.outcome.inertia < best.outcome.inertia
    return later if lower and not source.same_partition(later.labels, best.labels) else best
