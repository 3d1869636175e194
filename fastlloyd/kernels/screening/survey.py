"""The nearest centres of rows whose labels are roughly known.

The guessed centres give each row an upper bound. Sketches then rule out most of the others, and
only the rest are scored.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Array, aligned, ceil_div, round_up
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, append_bits, at, load, stack, store
from ..simd.products import BUNDLE, CENTER_LANE, greatest_products
from ..simd.target import LANES, ROW_BIAS, SHORT_SUMS
from ..simd.vector import bits, convert, greatest, maximum, minimum, splat, total, where
from .gaps import Gaps, store_anchored
from .labelling import label_panel, settle_near_calls
from .panels import (
    SKETCHED,
    Arena,
    Panels,
    Work,
    fit_together,
    open_panel,
    panel_tasks,
    want_panel,
    workspace,
)
from .screen import FAR, Screen, Table
from .search import panel_cycles
from .sketch import SIFTED, Sketches, sketch_panel
from .sweep import GAPS, NOTHING, forget_upper, gap_from_excess, horizon, list_owners, sweep

#: In steps: half its square fits a centre's lane. A radius this wide rules nothing out.
_WIDEST = 255.0 if SHORT_SUMS else 2.0**14
#: Beyond any squared distance between sketches.
_ENDLESS = 2.0**42


class Findings(NamedTuple):
    """In the panels' order."""

    labels: Array  # the guesses, and then the nearest centres
    upper: Array  # with gaps, the bounds that they go with; without, any that are known already
    gaps: Array  # the bytes of each cohort's; with no rows, they are not wanted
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


class _Sieve(NamedTuple):
    """One worker's. It keeps, for each centre, the least over a cohort's panels so far."""

    sketches: Sketches
    k: int
    sketch: Pointer  # of the panel
    excesses: Pointer  # float32: of distance² over radius², in steps, where that ruled it out
    gaps: Pointer  # float32: where it was scored
    wants_gaps: bool


@inlined
def _still_possible(sieve: _Sieve, tops: Pointer, first: int, widest: float, slack: float) -> int:
    """As bits, which of 64 centres the sketches do not rule out. The others' excesses are kept."""
    sketches, chosen = sieve.sketches, 0
    allowance = np.float32(0 if widest < _WIDEST else np.inf)
    for place in range(0, 64, 16):
        c, excess = first + place, convert(load(tops, place, 16) * -2, np.float32)
        # Whether the gap from this excess is at most the centre's error, solved for the excess.
        error = load(sketches.errors, c, 16) * (1 / (sketches.sketcher.step * (1 - 2 * slack)))
        left = excess <= error * (error + 2 * widest) + allowance
        if sieve.wants_gaps:
            least = load(sieve.excesses, c, 16)
            store(sieve.excesses, c, where(left, least, minimum(excess, least)))
        chosen |= bits(left) << place
    return chosen if first + 64 <= sieve.k else chosen & (1 << sieve.k - first) - 1


@inlined
def _sift(
    sieve: _Sieve, screen: Screen, panel: Pointer, work: Work, reach: Lanes
) -> tuple[int, np.float32]:
    """List the centres that the sketches cannot put beyond every lane's ``reach``.

    Also returns the widest radius, in steps. The tile finds each centre's greatest

        (radius² - distance²) / 2  =  x·c - |c|² / 2 + (radius² - |x|²) / 2,

    with both halves rounded up. That is never too high for the centre's lane. If it is too low, it
    wraps around to something greater, which only rules out less.
    """
    sketches, k, sketch = sieve.sketches, sieve.k, sieve.sketch
    sketcher, words = sketches.sketcher, sketches.codes.shape[1]
    _, squares, error = sketch_panel(sketcher, screen, panel, ROW_BIAS, sketch)
    radius = minimum(horizon(reach, error, screen.slack) * (1 / sketcher.step), _WIDEST)
    starts, tops = stack(LANES, CENTER_LANE), stack(SIFTED, np.int32)
    store(starts, 0, convert((convert(radius * radius, np.int32) - squares + 2) >> 1, CENTER_LANE))
    widest, count = greatest(radius), 0
    for first in range(0, k, SIFTED):
        stop = min(first + SIFTED, k)
        for c in range(first, round_up(stop, 64), BUNDLE):
            codes, terms = at(sketches.codes, c * words), at(sketches.terms, c)
            greatest_products(sketch, starts, codes, terms, words, at(tops, c - first))
        for c in range(first, stop, 64):
            chosen = _still_possible(sieve, at(tops, c - first), c, widest, screen.slack)
            count = append_bits(work.listed, count, c, chosen)
    work.tally[SKETCHED] += k * LANES
    return count, widest


@inlined
def _forget_gaps(sieve: _Sieve) -> None:
    for c in range(0, round_up(sieve.k, SIFTED), 16):
        store(sieve.excesses, c, splat(np.float32(_ENDLESS), 16))
        store(sieve.gaps, c, splat(np.float32(np.inf), 16))


@inlined
def _gaps(sieve: _Sieve, c: int, widest: np.float32, leeway: np.float32, slack: float) -> Lanes:
    """Of 16 centres, given the widest radius and the least leeway among the panels."""
    beyond = gap_from_excess(load(sieve.excesses, c, 16), widest, slack)
    beyond = beyond * sieve.sketches.sketcher.step - load(sieve.sketches.errors, c, 16)
    return minimum(maximum(beyond, 0) + leeway, maximum(load(sieve.gaps, c, 16), 0))


@inlined
def _bound_by_guesses(panels: Panels, table: Table, work: Work, guesses: Array, p: int) -> Pointer:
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
    table: Table,
    sketches: Sketches,
    arena: Arena,
    buffers: tuple[Array, Array],
    found: Findings,
) -> None:
    k, screen, count = len(table.exact), panels.screen, len(found.labels) // LANES
    expect(
        fit_together(panels, table)
        & (k <= arena.room)
        & (len(sketches.terms) == round_up(k, SIFTED))
    )
    expect((len(found.labels) == len(panels.order)) & (len(found.upper) == len(panels.order)))
    expect(len(found.gaps) == 0 or (found.gaps.shape[1] >= round_up(k, 16) and found.quantum > 0))
    expect(buffers[1].shape[1:] == (2, round_up(k, SIFTED)))
    work, sketch, kept = workspace(arena, worker), at(buffers[0][worker], 0), buffers[1][worker]
    sieve = _Sieve(sketches, k, sketch, at(kept[0], 0), at(kept[1], 0), len(found.gaps) > 0)
    for cohort in range(task * size, min(task * size + size, ceil_div(count, found.span))):
        widest, least_leeway = np.float32(0), np.float32(FAR)
        if sieve.wants_gaps:
            _forget_gaps(sieve)
        for p in range(cohort * found.span, min((cohort + 1) * found.span, count)):
            panel = _bound_by_guesses(panels, table, work, found.labels, p)
            upper = load(work.upper, 0, LANES)
            if not sieve.wants_gaps:
                upper = minimum(upper, load(found.upper, p * LANES, LANES))
            leeway = np.float32(total(upper) * (found.leeway / LANES))
            left, radius = _sift(sieve, screen, panel, work, upper + leeway)
            widest, least_leeway = max(widest, radius), min(least_leeway, leeway)
            near = sweep(
                screen, table, panel, work, 0, left, 0, GAPS if sieve.wants_gaps else NOTHING
            )
            for slot in range(left if sieve.wants_gaps else 0):
                sieve.gaps[work.listed[slot]] = min(sieve.gaps[work.listed[slot]], work.gaps[slot])
            store(found.upper, p * LANES, load(work.upper, 0, LANES))
            label_panel(panels, table, panel, work, near, at(found.labels, p * LANES), 0)
        for c in range(0, k if sieve.wants_gaps else 0, 16):
            gaps = _gaps(sieve, c, widest, least_leeway, screen.slack)
            store_anchored(gaps_of(found, cohort), c, gaps)
    settle_near_calls(panels, table, work)


def survey(
    team: Team, panels: Panels, table: Table, sketches: Sketches, arena: Arena, found: Findings
) -> None:
    """Correct the labels, and fill in the bounds."""
    k = len(table.exact)
    buffers = (
        aligned((team.size, sketches.sketcher.size * LANES), np.int32),
        aligned((team.size, 2, round_up(k, SIFTED)), np.float32),
    )
    cohorts = ceil_div(len(found.labels) // LANES, found.span)
    work = panel_tasks(team, cohorts, found.span * panel_cycles(panels.screen, k) / 3)
    team.run(_survey, *work, panels, table, sketches, arena, buffers, found)


def labels_only(guesses: Array, upper: Array, leeway: float = 0.0) -> Findings:
    return Findings(guesses, upper, np.empty((0, 0), np.int8), 1, leeway=leeway)
