"""How a cohort's gaps age after a survey.

Moves mostly undo each other, so adding them up is too cautious for the many far centres. The
centres and uppers of the survey are therefore kept as *anchors*. Until it first fails, a gap is
not aged, but set against how far its centre and the uppers now are from those.

That leaves few gaps to age, so all can be coarse. Every loss is rounded up to whole quanta, and
one that is cut off at ``MOST_QUANTA`` leaves no gap.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import D1, D2, Array, Float32, Float64, Int8, aligned, round_up
from ..kernels.exact.rows import distance
from ..kernels.runtime.compiler import expect, inlined, parallel
from ..kernels.runtime.threads import Team
from ..kernels.screening.gaps import ANCHORED_QUANTA, COARSE_ENDLESS, MOST_QUANTA, Gaps
from ..kernels.screening.screen import FAR, CenterTable, Screen, to_screen
from ..kernels.simd.memory import Pointer, append_bits, at, load, prefetch, store
from ..kernels.simd.tile import ERROR
from ..kernels.simd.vector import bits, maximum, splat, where

#: The coarse gaps that are aged at once: a cache line.
BLOCK = 64
#: About so many quanta span a far row's distance to its centre, and at most so many a code's error.
QUANTA_IN_RADIUS, QUANTA_IN_ERROR = 256, 16


class Anchors(NamedTuple):
    """All empty, unless there has been a survey."""

    centers: Float64[D2]
    upper: Float32[D1]
    drift: Int8[D1]  # each centre's last drift, in quanta
    away: Int8[D1]  # its distance from its anchor, in anchored quanta


NO_ANCHORS = Anchors(np.empty((0, 0)), np.empty(0, np.float32), *np.empty((2, 0), np.int8))


class Ageing(NamedTuple):
    """What a cohort's gaps lose."""

    grown: bool  # whether any of the rows' own centres moved
    mixed: bool  # whether some panels are settled even so
    growth: np.float32
    risen: np.float32  # at least the most that an upper is above its anchor


def quantum_for(screen: Screen, table: CenterTable, rows: Array, labels: Array) -> float:
    """A power of two that suits these rows. It changes only speed."""
    radii = np.sqrt(np.square(rows - table.exact[labels]).sum(axis=1)) * screen.gain
    by_radius = min(np.quantile(radii, 0.9), FAR) / QUANTA_IN_RADIUS
    by_error = np.median(table.codes[:, ERROR]) / QUANTA_IN_ERROR
    return 2.0 ** round(math.log2(max(by_radius, by_error)))


def drop_anchors(table: CenterTable, upper: Array) -> Anchors:
    drift, away = aligned((2, round_up(len(table.exact), BLOCK)), np.int8, zero=True)
    return Anchors(table.exact.copy(), upper.copy(), drift, away)


@inlined
def _count(length: Any, per_unit: Any) -> np.int8:
    return np.int8(np.ceil(min(max(np.float64(length) * per_unit, 0.0), MOST_QUANTA)))


@parallel
def _measure(
    task: int, worker: int, screen: Screen, table: CenterTable, anchors: Anchors, quantum: float
) -> None:
    k, d = table.exact.shape
    expect((anchors.centers.shape == (k, d)) & (len(anchors.drift) == len(anchors.away) >= k))
    for c in range(task * BLOCK, min(task * BLOCK + BLOCK, k)):
        anchors.drift[c] = _count(table.drift[c], 1 / quantum)
        if table.drift[c]:
            square = distance(at(table.exact, c * d), at(anchors.centers, c * d), d)
            anchors.away[c] = _count(to_screen(screen, square), 1 / (quantum * ANCHORED_QUANTA))


def measure_from_anchors(
    team: Team, screen: Screen, table: CenterTable, anchors: Anchors, quantum: float
) -> None:
    tasks = len(anchors.away) // BLOCK
    team.run(_measure, tasks, table.exact.size, screen, table, anchors, quantum)


@inlined
def age_coarse(
    gaps: Gaps, anchors: Anchors, blocks: Array, ageing: Ageing, lists: tuple[Pointer, Pointer]
) -> tuple[int, int]:
    """Age some blocks. List the centres that are due, and the resting ones, and count each."""
    growth = splat(_count(ageing.growth, gaps.per_quantum), BLOCK)
    risen = _count(ageing.risen, gaps.per_quantum / ANCHORED_QUANTA)
    due = resting = 0
    for c in blocks:
        prefetch(at(gaps.memory, len(anchors.away) + c))  # the next cohort's
        before, moved = load(gaps.memory, c, BLOCK), load(anchors.drift, c, BLOCK)
        anchored, away = before < 0, load(anchors.away, c, BLOCK)
        left = where(anchored, (0 - before) - away, before - moved)
        left = maximum(left, 0) - where(anchored, risen, growth)
        changed = (moved > (-1 if ageing.grown else 0)) & (before != COARSE_ENDLESS)
        failed = bits(changed & (left <= 0))
        if ageing.mixed:
            rests = bits((before | moved) == 0)
            resting, failed = append_bits(lists[1], resting, c, rests), failed ^ rests
        due = append_bits(lists[0], due, c, failed)
        store(gaps.memory, c, where(changed & (before > 0), left, before))
    return due, resting
