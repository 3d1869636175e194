"""The search for a batch: each run of rows against its own k centres, when k x d is small.

There a sweep spends more on keeping its scores than on making them. This keeps only each row's two
least, in registers. Each run has an origin of its own, so runs may lie any distance apart.

With y and z a row and a centre, shifted and scaled, the score is |y|² + |z|² - 2 y·z in float32:
nearly their squared distance, D.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, D3, Array, Float32, Float64, Int32, Int64, aligned, ceil_div, round_up
from ..exact.measure import row_buffers
from ..exact.rows import Rows, distance, expect_buffers, expect_rows, read_row
from ..runtime.compiler import expect, helper, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, Pointer, at, load, load_first, stack, store
from ..simd.target import FUSED, LANES
from ..simd.transpose import SIDE, transpose_codes
from ..simd.vector import (
    bits,
    convert,
    fma,
    lane_numbers,
    lowest_bit,
    maximum,
    minimum,
    reinterpret,
    splat,
    where,
)

#: Up to this width, no score overflows and d² u is small, as :func:`_is_clear` assumes.
MOST_COLUMNS = 1024
#: The largest value is scaled to about 2**48, which leaves room for centres that overshoot.
_TOP_EXPONENT = 48
#: A run's origin is the median of this many of its centres, which a few far ones cannot move.
_ORIGIN_CENTERS = 15
_PIECE_ROWS = 128 * LANES
#: Centres that are scored together.
_GROUP = 4
_SQUARE, _TURNED = SIDE * SIDE, SIDE * LANES
#: The columns of a piece, which is one task's part of a run.
RUN, _FIRST, _STOP, _PANEL = range(4)


class _Slack(NamedTuple):
    rounding: float = 2.0**-24  # u
    #: A value that underflows loses under 2**-149, and a score adds 2**10 such, times under 2**55.
    underflow: float = 2.0**-78


_SLACK = _Slack()


class CodedRuns(NamedTuple):
    rows: Rows
    pieces: Int64[D2]
    origins: Float64[D2]  # (runs, d)
    scale: float
    panels: Float32[D3]  # (panels, d, LANES); a piece's last row fills up its last panel


def _cut_into_pieces(starts: Array) -> tuple[Array, int]:
    """Also returns the number of panels."""
    counts = (np.diff(starts) + _PIECE_ROWS - 1) // _PIECE_ROWS
    runs = np.repeat(np.arange(len(counts)), counts)
    firsts = starts[runs] + (np.arange(len(runs)) - (counts.cumsum() - counts)[runs]) * _PIECE_ROWS
    stops = np.minimum(firsts + _PIECE_ROWS, starts[runs + 1])
    panels = (stops - firsts + LANES - 1) // LANES
    return np.column_stack((runs, firsts, stops, panels.cumsum() - panels)), int(panels.sum())


@inlined
def _open_piece(runs: CodedRuns, task: int) -> tuple[int, int, int, Pointer]:
    """Its run, its first row, the row after its last, and its panels."""
    piece, d = runs.pieces[task], runs.rows.d
    run, first, stop, panel = piece[RUN], piece[_FIRST], piece[_STOP], piece[_PANEL]
    expect_rows(runs.rows)
    expect((run < len(runs.origins)) & (stop <= runs.rows.n) & (d <= MOST_COLUMNS))
    expect(panel + ceil_div(stop - first, LANES) <= len(runs.panels))
    expect((runs.origins.shape[1] == d) & (runs.panels.shape[1:] == (d, LANES)))
    return run, first, stop, at(runs.panels, panel * d * LANES)


@inlined
def _code_panel(
    runs: CodedRuns, run: int, start: int, stop: int, buffers: Array, panel: Pointer
) -> None:
    """The rows from ``start`` on, a square of rows and columns at a time."""
    d, origin, width = runs.rows.d, at(runs.origins[run], 0), buffers.shape[1]
    block, in_order = at(buffers, 0), stack(SIDE, np.int32)
    square, turned = stack(_SQUARE, np.float32), stack(_TURNED, np.float32)
    store(in_order, 0, lane_numbers(SIDE))
    for lane in range(0, LANES, SIDE):
        for i in range(SIDE):
            read_row(runs.rows, min(start + lane + i, stop - 1), at(block, i * width))
        for j in range(0, d, SIDE):
            shift = load_first(origin, j, d - j, SIDE)
            for i in range(SIDE):
                y = (load(block, i * width + j, SIDE) - shift) * runs.scale
                store(square, i * SIDE, convert(y, np.float32))
            transpose_codes(square, SIDE, in_order, turned)
            for column in range(min(SIDE, d - j)):
                store(panel, (j + column) * LANES + lane, load(turned, column * LANES, SIDE))


@parallel
def _code_rows(task: int, worker: int, runs: CodedRuns, buffers: Float64[D3]) -> None:
    expect_buffers(buffers, worker, SIDE, runs.rows.d)
    run, first, stop, panel = _open_piece(runs, task)
    for start in range(first, stop, LANES):
        _code_panel(runs, run, start, stop, buffers[worker], panel)
        panel = at(panel, runs.rows.d * LANES)


def code_runs(team: Team, rows: Rows, starts: Array, centers: Array, magnitude: float) -> CodedRuns:
    """``centers`` are (runs, k, d). No later one may be over 16 times ``magnitude`` or these."""
    some = np.sort(centers[:, :_ORIGIN_CENTERS], axis=1)
    origins = np.ascontiguousarray(some[:, some.shape[1] // 2])
    largest = max(magnitude, centers.max(), -centers.min(), 2.0**-400)
    scale = math.ldexp(1, _TOP_EXPONENT - math.frexp(largest)[1])
    pieces, panels = _cut_into_pieces(starts)
    runs = CodedRuns(rows, pieces, origins, scale, aligned((panels, rows.d, LANES), np.float32))
    team.run(_code_rows, len(pieces), rows.n * (10 + rows.d), runs, row_buffers(team, rows.d, SIDE))
    return runs


@inlined
def _code_centers(runs: CodedRuns, run: int, centers: Pointer, k: int, table: Pointer) -> None:
    """For each group of centres, their |z|², and then their -2 z, column by column."""
    d, origin = runs.rows.d, at(runs.origins[run], 0)
    for c in range(round_up(k, _GROUP)):
        code, square = at(table, (c - c % _GROUP) * (d + 1) + c % _GROUP), 0.0
        for j in range(d):
            z = (centers[min(c, k - 1) * d + j] - origin[j]) * runs.scale
            code[(j + 1) * _GROUP] = -2 * z
            square += z * z
        code[0] = square if c < k else np.inf


class _Best(NamedTuple):
    """Of a series of scores, for each lane. They are compared as integers, off the multipliers.

    That puts those below zero in reverse order, but any two such make a near call anyway.
    """

    age: Lanes  # how many came after the leader
    score: Lanes
    runner_up: Lanes


@inlined
def _multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return fma(a, b, c) if FUSED else a * b + c


@inlined
def _squares(panel: Pointer, d: int) -> Lanes:
    squares = splat(np.float32(0), LANES)
    for j in range(d):
        y = load(panel, j * LANES, LANES)
        squares = _multiply_add(y, y, squares)
    return squares


@inlined
def _enter(best: _Best, key: Lanes) -> _Best:
    runner_up = minimum(best.runner_up, maximum(best.score, key))
    return _Best(where(key < best.score, 0, best.age + 1), minimum(key, best.score), runner_up)


@inlined
def _score_group(panel: Pointer, squares: Lanes, code: Pointer, d: int) -> tuple[Lanes, ...]:
    first, second = squares + code[0], squares + code[1]
    third, fourth = squares + code[2], squares + code[3]
    for j in range(d):
        y, z = load(panel, j * LANES, LANES), at(code, (j + 1) * _GROUP)
        first, second = _multiply_add(y, z[0], first), _multiply_add(y, z[1], second)
        third, fourth = _multiply_add(y, z[2], third), _multiply_add(y, z[3], fourth)
    first, second = reinterpret(first, np.int32), reinterpret(second, np.int32)
    return first, second, reinterpret(third, np.int32), reinterpret(fourth, np.int32)


@inlined
def _score(panel: Pointer, squares: Lanes, table: Pointer, k: int, d: int) -> _Best:
    """The runner-up is in another group than the leader, or has another place in its group.

    So it is enough to enter the least score of each group, and of each place.
    """
    one = two = three = four = unbeaten = reinterpret(splat(np.float32(np.inf), LANES), np.int32)
    groups = nobody = _Best(splat(np.int32(0), LANES), unbeaten, unbeaten)
    for c in range(0, k, _GROUP):
        first, second, third, fourth = _score_group(panel, squares, at(table, c * (d + 1)), d)
        groups = _enter(groups, minimum(minimum(first, second), minimum(third, fourth)))
        one, two = minimum(one, first), minimum(two, second)
        three, four = minimum(three, third), minimum(four, fourth)
    places = _enter(_enter(_enter(_enter(nobody, one), two), three), four)
    runner_up = minimum(groups.runner_up, places.runner_up)
    return _Best(groups.age * _GROUP + places.age, groups.score, runner_up)


@inlined
def _is_clear(best: _Best, squares: Lanes, d: int, slack: _Slack) -> Lanes:
    """Whether no other centre can win or tie.

    The error of |y|² is common to a row's scores. Otherwise, each term is rounded at most d + 3
    times, so with g = (d + 3) u a score errs by at most g (|y| + |z|)². As |z| <= |y| + sqrt(D),
    that is at most g (6 |y|² + 3 D). A rival's D is no greater than the leader's, so their scores
    are within twice that. Taking d + 8 covers the score's standing in for D, the roundings here,
    and those of the definition.
    """
    score, runner_up = reinterpret(best.score, np.float32), reinterpret(best.runner_up, np.float32)
    margin = (squares * 2 + score) * (6 * (d + 8) * slack.rounding) + slack.underflow
    return runner_up - score > margin


@helper
def _nearest_by_definition(x: Pointer, centers: Pointer, k: int, d: int) -> int:
    nearest, least = 0, np.inf
    for c in range(k):
        value = distance(x, at(centers, c * d), d)
        if value < least:
            nearest, least = c, value
    return nearest


@parallel
def _label(
    task: int,
    worker: int,
    runs: CodedRuns,
    centers: Float64[D3],
    slack: _Slack,
    tables: Float32[D2],
    buffers: Float64[D3],
    labels: Int32[D1],
) -> None:
    count, k, d = centers.shape
    expect((count == len(runs.origins)) & (d == runs.rows.d) & (len(labels) == runs.rows.n))
    expect((worker < len(tables)) & (tables.shape[1] >= round_up(k, _GROUP) * (d + 1)))
    expect_buffers(buffers, worker, 1, d)
    run, first, stop, panel = _open_piece(runs, task)
    own, table, x = at(centers[run], 0), at(tables[worker], 0), at(buffers[worker], 0)
    found = stack(LANES, np.int32)
    _code_centers(runs, run, own, k, table)
    for start in range(first, stop, LANES):
        squares, real = _squares(panel, d), min(LANES, stop - start)
        best = _score(panel, squares, table, k, d)
        store(found, 0, round_up(k, _GROUP) - 1 - best.age)
        near_calls = ~bits(_is_clear(best, squares, d, slack)) & (1 << real) - 1
        while near_calls:
            lane = lowest_bit(near_calls)
            read_row(runs.rows, start + lane, x)
            found[lane] = _nearest_by_definition(x, own, k, d)
            near_calls &= near_calls - 1
        if real == LANES:
            store(labels, start, load(found, 0, LANES) + run * k)
        else:
            for lane in range(real):
                labels[start + lane] = found[lane] + run * k
        panel = at(panel, d * LANES)


def label_runs(team: Team, runs: CodedRuns, centers: Array, labels: Array) -> None:
    """Label the rows of the pieces. ``centers`` are (runs, k, d), and are numbered throughout."""
    _, k, d = centers.shape
    tables = aligned((team.size, round_up(round_up(k, _GROUP) * (d + 1), 16)), np.float32)
    rows = int((runs.pieces[:, _STOP] - runs.pieces[:, _FIRST]).sum())
    args = runs, centers, _SLACK, tables, row_buffers(team, d), labels
    team.run(_label, len(runs.pieces), rows * (4 + k * (d + 4) / 32), *args)
