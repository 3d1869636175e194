"""The nearest centres of rows whose labels are roughly known.

The guessed centres give each row an upper bound. Sketches then rule out most of the others, and
only the rest are scored.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Float32, Int8, Int32, ceil_div, round_up
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Pointer, at, load, store
from ..simd.target import LANES
from ..simd.vector import total, where
from .gaps import Gaps, store_anchored
from .labelling import label_panel, settle_near_calls
from .panels import (
    Arena,
    Panels,
    Work,
    fit_together,
    open_panel,
    panel_tasks,
    want_panel,
    workspace,
)
from .screen import FAR, CenterTable
from .search import panel_cycles
from .sieve import Sieves, forget_gaps, make_sieves, sieve_of, sift, sifted_gaps
from .sketch import Sketches
from .sweep import GAPS, NOTHING, forget_upper, list_owners, sweep


class Findings(NamedTuple):
    """In the panels' order."""

    labels: Int32[D1]  # the guesses, and then the nearest centres
    upper: Float32[D1]  # before a survey, how far to look; or ``FAR``, as it must be with gaps
    gaps: Int8[D2]  # the bytes of each cohort's; with no rows, they are not wanted
    span: int  # the panels that share a row of gaps
    quantum: float = 0.0  # of coarse gaps, which are the only kind that a survey finds
    leeway: float = 0.0  # a centre is scored if its gap may be below this share of the uppers

    def part(self, cohorts: slice) -> "Findings":
        lanes = slice(cohorts.start * self.span * LANES, cohorts.stop * self.span * LANES)
        return self._replace(
            labels=self.labels[lanes], upper=self.upper[lanes], gaps=self.gaps[cohorts]
        )


@inlined
def gaps_of(found: Findings, cohort: int) -> Gaps:
    per_quantum = np.float32(1 / found.quantum if found.quantum else 0)
    return Gaps(at(found.gaps, cohort * found.gaps.shape[1]), per_quantum)


@inlined
def _bound_by_guesses(
    panels: Panels, table: CenterTable, work: Work, guesses: Array, p: int
) -> Pointer:
    """Open a panel, and leave its upper bounds in ``work.upper``."""
    want_panel(panels, p + 1, work)
    panel = open_panel(panels, p, work)
    forget_upper(work)
    owners = list_owners(work, at(guesses, p * LANES))
    sweep(panels.screen, table, panel, work, 0, owners, 0, NOTHING)
    return panel


@parallel
def _survey(
    task: int,
    worker: int,
    size: int,
    panels: Panels,
    table: CenterTable,
    sieves: Sieves,
    arena: Arena,
    found: Findings,
) -> None:
    k, screen, count = len(table.exact), panels.screen, len(found.labels) // LANES
    expect(fit_together(panels, table) & (k <= arena.room))
    expect((len(found.labels) == len(panels.order)) & (len(found.upper) == len(panels.order)))
    expect(len(found.gaps) == 0 or (found.gaps.shape[1] >= round_up(k, 16) and found.quantum > 0))
    work, sieve = workspace(arena, worker), sieve_of(sieves, worker, k, len(found.gaps) > 0)
    for cohort in range(task * size, min(task * size + size, ceil_div(count, found.span))):
        widest, least_leeway = np.float32(0), np.float32(FAR)
        if sieve.wants_gaps:
            forget_gaps(sieve)
        for p in range(cohort * found.span, min((cohort + 1) * found.span, count)):
            panel = _bound_by_guesses(panels, table, work, found.labels, p)
            given = load(found.upper, p * LANES, LANES)
            upper = where(given < FAR, given, load(work.upper, 0, LANES))
            leeway = np.float32(total(upper) * (found.leeway / LANES))
            left, radius = sift(sieve, screen, panel, work, upper + leeway)
            widest, least_leeway = max(widest, radius), min(least_leeway, leeway)
            near = sweep(
                screen, table, panel, work, 0, left, 0, GAPS if sieve.wants_gaps else NOTHING
            )
            for slot in range(left if sieve.wants_gaps else 0):
                sieve.gaps[work.listed[slot]] = min(sieve.gaps[work.listed[slot]], work.gaps[slot])
            store(found.upper, p * LANES, load(work.upper, 0, LANES))
            label_panel(panels, table, panel, work, near, at(found.labels, p * LANES), 0)
        for c in range(0, k if sieve.wants_gaps else 0, 16):
            gaps = sifted_gaps(sieve, c, widest, least_leeway, screen.slack)
            store_anchored(gaps_of(found, cohort), c, gaps)
    settle_near_calls(panels, table, work)


def survey(
    team: Team,
    panels: Panels,
    table: CenterTable,
    sketches: Sketches,
    arena: Arena,
    found: Findings,
) -> None:
    """Correct the labels, and fill in the bounds."""
    k = len(table.exact)
    cohorts = ceil_div(len(found.labels) // LANES, found.span)
    work = panel_tasks(team, cohorts, found.span * panel_cycles(panels.screen, k) / 3)
    team.run(_survey, *work, panels, table, make_sieves(team, sketches), arena, found)


def labels_only(guesses: Array, upper: Array, leeway: float = 0.0) -> Findings:
    return Findings(guesses, upper, np.empty((0, 0), np.int8), 1, leeway=leeway)
