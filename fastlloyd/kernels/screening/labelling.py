"""From a panel's near centres to its labels. The definition settles the near calls."""

import numpy as np

from ..exact.rows import distance, read_row
from ..runtime.compiler import helper, inlined
from ..simd.memory import Lanes, Pointer, address_of, at, load, pointer, stack, store
from ..simd.target import LANES
from ..simd.tile import ERROR, NORM
from ..simd.vector import bits, lane_numbers, lowest_bit, minimum, splat, sqrt, where
from .panels import CONTESTED, DESTINATION, EXACT, RIVALS, Panels, Work
from .prefetch import clear_queue, want_row
from .screen import FAR, CenterTable, Screen
from .sweep import FUZZ, horizon, score, upper_bound

#: See :func:`_winning_radius`.
RIVALRY = 4.0
#: Of a panel's rivals, so many are looked at closer.
_MOST_RIVALS = 48
_RIVALS_SCORES = _MOST_RIVALS * LANES
EVERY_LANE = (1 << LANES) - 1


@inlined
def _winning_radius(
    screen: Screen, table: CenterTable, panel: Pointer, work: Work, near: int
) -> Lanes:
    """A near centre with sqrt(score) > this + f loses to another."""
    upper, error = load(work.upper, 0, LANES), load(panel, ERROR * LANES, LANES)
    radius = horizon(upper, error, screen.slack)
    if near < 2 or not screen.integer:
        return radius
    # A row's error is the same for two rivals c and w, and changes the difference of their
    # squared distances by at most 2 e |c - w| <= 4 e longest. Without that error, the
    # distance to the best rival is at most upper - e. Neither term needs a margin: e has 100 u
    # to spare for the 12 u that ``longest`` may lack, and upper - e has 90 u of upper.
    # ``longest`` leaves wide columns out. The row's rounding there, at most u (|c| + distance),
    # counts as part of each centre's error, which has 3 u |c| to spare, and of the slack.
    norm = own_error = np.float32(0)
    for slot in range(near):
        norm = max(norm, at(table.codes, work.near[slot] * screen.words)[NORM])
        own_error = max(own_error, work.near_errors[slot])
    longest, coded = np.sqrt(norm) + own_error, upper - error
    narrower = minimum(radius, sqrt(coded * coded + error * (RIVALRY * longest)))
    return where(upper < FAR, narrower, radius)


@inlined
def as_mask(lanes: int) -> Lanes:
    return (splat(np.int32(lanes), LANES) >> lane_numbers(LANES) & 1) == 1


@inlined
def closer_bracket(
    panel: Pointer, score: Lanes, addition: Lanes, norm: float
) -> tuple[Lanes, Lanes]:
    """Bounds on |x - c - r|², from the scores of a centre's code c and of its remainder r.

    The first is low by at most 25 u (|x|² + |c|²). The second is |x|² - 2 x·r + |c + r|² - |c|²,
    where |r|² <= 2 |c|², as c is 64 steps long and r half a step in each of 2**15 columns at
    most. With the additions here, it errs by under 80 u (|x|² + |c|²).
    """
    own = load(panel, NORM * LANES, LANES)
    closer, doubt = score + (addition - own), (own + norm) * FUZZ
    return closer - doubt, closer + doubt


@helper
def _look_closer(
    screen: Screen, table: CenterTable, panel: Pointer, work: Work, near: int, contested: int
) -> None:
    """Take from each rival the contested lanes that it loses once its remainder is scored too."""
    slots, listed, count = stack(_MOST_RIVALS, np.int32), stack(_MOST_RIVALS, np.int32), 0
    for slot in range(near):
        if count == _MOST_RIVALS:
            break
        slots[count], listed[count] = slot, work.rivals[slot]
        count += work.rival_lanes[slot] & contested != 0
    scores, errors = stack(_RIVALS_SCORES, np.float32), stack(_MOST_RIVALS, np.float32)
    remainders = CenterTable(
        table.exact, table.remainders, table.remainders, table.drift, table.worst
    )
    score(screen, remainders, panel, listed, count, scores, errors, work)
    best, theirs = splat(np.float32(np.inf), LANES), np.float32(0)
    for i in range(count):
        norm = at(table.codes, listed[i] * screen.words)[NORM]
        first = load(work.near_scores, slots[i] * LANES, LANES)
        low, high = closer_bracket(panel, first, load(scores, i * LANES, LANES), norm)
        store(scores, i * LANES, low)
        best, theirs = minimum(best, high), max(theirs, errors[i])
    error = load(panel, ERROR * LANES, LANES) + theirs
    radius = horizon(upper_bound(best, error * 0, error, screen.slack), error, screen.slack)
    for i in range(count):
        lost = bits(load(scores, i * LANES, LANES) > radius * radius)
        work.rival_lanes[slots[i]] &= ~(lost & contested)


@inlined
def choose_winners(work: Work, near: int, labels: Pointer) -> int:
    """Give each lane one of its rivals, and return the lanes that have several."""
    winners, seen, contested = splat(np.int32(0), LANES), 0, 0
    for slot in range(near):
        lanes = work.rival_lanes[slot]
        winners = where(as_mask(lanes), work.rivals[slot], winners)
        contested |= seen & lanes
        seen |= lanes
    store(labels, 0, winners)
    return contested & EVERY_LANE


@inlined
def label_panel(
    panels: Panels,
    table: CenterTable,
    panel: Pointer,
    work: Work,
    near: int,
    labels: Pointer,
    settled: int,
) -> None:
    """Label the lanes that only one near centre can win. The others wait for the next call.

    Their rows are fetched meanwhile, as the next panel is scored. After a task's last panel, call
    :func:`settle_near_calls`.

    The lanes ``settled`` have labels whose centres stood still. Such a centre still beats every
    other that stood still.
    """
    if work.waiting[CONTESTED]:
        settle_near_calls(panels, table, work)
    radius = _winning_radius(panels.screen, table, panel, work, near)
    before, unsettled = load(labels, 0, LANES), as_mask(~settled)
    for slot in range(near):
        limit = radius + work.near_errors[slot]
        possible = load(work.near_scores, slot * LANES, LANES) <= limit * limit
        if settled and table.drift[work.near[slot]] == 0:
            possible &= unsettled | (before == work.near[slot])
        work.rivals[slot], work.rival_lanes[slot] = work.near[slot], bits(possible)
    contested = choose_winners(work, near, labels)
    if contested and len(table.remainders):
        _look_closer(panels.screen, table, panel, work, near, contested)
        contested = choose_winners(work, near, labels)
    work.waiting[RIVALS], work.waiting[CONTESTED] = near, contested
    work.waiting[DESTINATION] = address_of(labels)
    want_contested(panels, work, contested)


@inlined
def want_contested(panels: Panels, work: Work, contested: int) -> None:
    """Remember the panel's members, and queue the rows of these lanes."""
    store(work.doubted, 0, load(work.members, 0, LANES))
    clear_queue(work.ahead)
    while contested:
        want_row(work.ahead, panels.rows, work.members[lowest_bit(contested)])
        contested &= contested - 1


@inlined
def rivals_of_lane(work: Work, lane: int, block: int, count: int) -> int:
    """A bit for each of the 16 rivals from ``block`` on that may win the lane."""
    wanted = (load(work.rival_lanes, block, 16) & (1 << lane)) != 0
    return bits(wanted & (lane_numbers(16) < count - block))


@helper
def settle_near_calls(panels: Panels, table: CenterTable, work: Work) -> None:
    """Label the waiting lanes by the definition, ties to the lowest index."""
    rows, count, contested = panels.rows, work.waiting[RIVALS], work.waiting[CONTESTED]
    labels, work.waiting[CONTESTED] = pointer(work.waiting[DESTINATION], np.int32), 0
    while contested:
        lane = lowest_bit(contested)
        contested &= contested - 1
        read_row(rows, work.doubted[lane], work.row)
        best, label = np.inf, 0
        for block in range(0, count, 16):
            rivals = rivals_of_lane(work, lane, block, count)
            while rivals:
                center = work.rivals[block + lowest_bit(rivals)]
                rivals &= rivals - 1
                value = distance(work.row, at(table.exact, center * rows.d), rows.d)
                work.tally[EXACT] += 1
                if (value < best) | (value == best) & (center < label):
                    best, label = value, center
        labels[lane] = label


@inlined
def decide(
    panels: Panels, table: CenterTable, panel: Pointer, work: Work, near: int, labels: Pointer
) -> None:
    """:func:`label_panel`, for a caller who needs the labels at once."""
    label_panel(panels, table, panel, work, near, labels, 0)
    settle_near_calls(panels, table, work)
