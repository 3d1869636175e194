"""Assign, update, and decide whether to stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from ..arrays import Array
from ..kernels.exact.totals import rounded_sum
from ..kernels.runtime.clock import working_time
from ..protocols import Distances, LloydSource, Partition
from .empty import choose_rows
from .stopping import gain_is_small, has_stalled, shifts_are_small


@dataclass(frozen=True)
class Iteration:
    """What one iteration did."""

    iteration: int  #: counted from 1
    moved: int  #: rows whose label changed; every row, in the first iteration
    shift: float  #: the sum of the centres' squared shifts
    relocated: int  #: empty clusters that took a row
    converged: bool
    distances: Distances
    seconds: float
    inertia: float | None  #: of these labels, before the update; only with ``track_inertia=True``


@dataclass(frozen=True)
class Rules:
    max_iter: int
    tol: float
    relocate: bool = True
    track_inertia: bool = False
    score: bool = True  #: whether the outcome needs its inertia
    label: bool = True  #: whether it needs the labels of its final centres
    may_cycle: bool = False  #: if so it also ends once the tracked inertia stops falling


@dataclass
class Outcome:
    """A finished run. The partition's labels are those of these centres."""

    centers: Array
    inertia: Fraction = Fraction(0)  #: in the data's scaled units of weight
    n_iter: int = 0
    converged: bool = False
    stopped: bool = False
    passes: int = 0
    distances: Distances = field(default_factory=Distances)
    history: list[Iteration] = field(default_factory=list)
    row_distances: Any = None  #: whose sum the inertia is


def _settled(
    source: LloydSource,
    partition: Partition,
    centers: Array,
    shifts: Array,
    shift: float,
    tol: float,
) -> bool:
    # No variance is above magnitude², so twice that often spares two passes over the rows.
    return bool(
        shifts_are_small(shift, tol, 2 * source.magnitude**2)
        and shifts_are_small(shift, tol, source.mean_variance)
        and gain_is_small(
            rounded_sum(partition.weights() * shifts), tol, float(partition.inertia(centers))
        )
    )


def iterate(
    source: LloydSource,
    partition: Partition,
    centers: Array,
    rules: Rules,
    watch: Callable[[Iteration, Array], object] | None = None,
    past: Sequence[Iteration] = (),
) -> Outcome:
    """Run Lloyd's iteration on ``centers`` in place, after ``past`` iterations made elsewhere.

    If no label changes then no centre moves, so stopping depends on the centres alone, and a run
    resumed from them ends where an unbroken one does. ``watch`` stops the run by returning true.
    """
    outcome = Outcome(centers, n_iter=len(past), converged=bool(past and past[-1].converged))
    moving = True
    while outcome.n_iter < rules.max_iter and not (outcome.converged or outcome.stopped):
        began = working_time()
        moved = partition.assign(centers)
        inertia = float(source.unscale(partition.inertia(centers))) if rules.track_inertia else None
        taken = choose_rows(partition, centers) if rules.relocate else []
        shifts = partition.update(centers, taken)
        shift = rounded_sum(shifts)
        moving = bool(moved or taken or shift)
        outcome.converged = not taken and (
            shift == 0 or _settled(source, partition, centers, shifts, shift, rules.tol)
        )
        if rules.may_cycle:
            inertias = [step.inertia for step in (*past, *outcome.history)]
            outcome.converged |= has_stalled([*inertias, inertia])
        outcome.n_iter += 1
        spent, seconds = partition.spent(), working_time() - began
        outcome.history.append(
            Iteration(
                outcome.n_iter, moved, shift, len(taken), outcome.converged, spent, seconds, inertia
            )
        )
        outcome.stopped = bool(watch and watch(outcome.history[-1], centers))
    if moving := moving and rules.label:
        partition.assign(centers)
    outcome.passes = len(outcome.history) + moving
    if rules.score:
        outcome.inertia, outcome.row_distances = partition.score(centers)
    outcome.distances = sum((step.distances for step in outcome.history), partition.spent())
    outcome.history[:0] = past
    return outcome
