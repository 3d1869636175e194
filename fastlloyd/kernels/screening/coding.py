"""Making the codes of rows and centres, and measuring what each loses."""

import math

import numpy as np

from ...arrays import D1, D2, D3, Array, Float32, Float64, Int32, aligned, ceil_div, round_up
from ..exact.measure import row_buffers
from ..exact.rows import (
    FLOAT32,
    UINT8,
    WIDTH,
    Rows,
    distance,
    expect_buffers,
    prefetch_row,
    read_row,
    row_address,
)
from ..runtime.compiler import expect, helper, inlined, parallel, serial
from ..runtime.threads import Team
from ..simd.dots import INT16_BLOCK_COLUMNS, SHORT_MOST, sums_by_half
from ..simd.memory import Lanes, Pointer, at, copy_bytes, load, load_first, pointer, store
from ..simd.target import CENTER_LEVELS, ROW_BIAS, SHORT_SUMS
from ..simd.tile import ERROR, NORM, OFFSET, SCALE, WIDE
from ..simd.vector import (
    absolute,
    bits,
    convert,
    greatest,
    lane_numbers,
    maximum,
    minimum,
    reinterpret,
    splat,
    total,
    where,
)
from .screen import (
    CLAMP,
    FAR,
    FLOOR,
    NORM_SHRINK,
    ORDINARY,
    ROUNDING,
    CenterTable,
    Screen,
    to_screen,
)

#: Rounding the 32 values of half an int16 block adds at most sqrt(32) / 2 steps to their length.
ROUNDING_STEPS = 3
_LISTED = 256  # rows in a task


@inlined
def to_whole(value: Lanes) -> Lanes:
    """The nearest integer, for small float32 values."""
    return (value + 1.5 * 2**23) - 1.5 * 2**23


@helper
def _reflect(screen: Screen, x: Pointer) -> None:
    """As :func:`reflected`, in place, for a screen with mirrors."""
    padded = len(screen.biases)
    for j in range(0, padded, WIDTH):
        store(x, j, load(x, j, WIDTH) - load(screen.origin, padded + j, WIDTH))
    for first in range(2 * padded, len(screen.origin), padded):
        mirror, products = at(screen.origin, first), splat(0.0, WIDTH)
        for j in range(0, padded, WIDTH):
            products += load(x, j, WIDTH) * load(mirror, j, WIDTH)
        product = total(products)
        for j in range(0, padded, WIDTH):
            store(x, j, load(x, j, WIDTH) - load(mirror, j, WIDTH) * product)


@inlined
def _stage(screen: Screen, x: Pointer, code: Pointer, stride: int) -> tuple[float, float, bool]:
    """Turn the point in ``x`` into float32 values in screen space, but code any wide columns.

    Returns its length, the size of the largest value left, and whether it is ordinary.
    """
    if len(screen.origin) > len(screen.biases):
        _reflect(screen, x)
    squares = peak = splat(np.float32(0), WIDTH)
    wide_squares, ordinary = np.float32(0), True
    for place, j in enumerate(screen.wide):
        single = np.float32(min(max((x[j] - screen.origin[j]) * screen.gain, -CLAMP), CLAMP))
        code[(WIDE + place) * stride], x[j] = single, screen.origin[j]
        wide_squares += single * single
        ordinary &= bool(abs(single) <= ORDINARY)
    for j in range(0, screen.d, WIDTH):
        value = convert(
            (load(x, j, WIDTH) - load(screen.origin, j, WIDTH)) * screen.gain, np.float32
        )
        value = minimum(maximum(value, -CLAMP), CLAMP)
        store(pointer(x, np.float32), j, value)
        squares += value * value
        peak = maximum(peak, absolute(value))
    length = np.sqrt(total(squares) + wide_squares)
    return length, greatest(peak), ordinary and not bits(peak > ORDINARY)


@inlined
def _longest_half(screen: Screen, x: Pointer) -> float:
    """The greatest length of the staged values in half an int16 block."""
    most = splat(np.float32(0), 2)
    for first in range(0, screen.d, INT16_BLOCK_COLUMNS):
        squares = splat(np.float32(0), WIDTH)
        for j in range(first, min(first + INT16_BLOCK_COLUMNS, screen.d), WIDTH):
            value = load(pointer(x, np.float32), j, WIDTH)
            squares += value * value
        most = maximum(most, sums_by_half(squares))
    return math.sqrt(greatest(most))


@inlined
def _fit_step(screen: Screen, x: Pointer, peak: float, is_row: bool) -> np.float32:
    """The finest at which nothing overflows in the tile.

    In half an int16 block, a row's and a centre's lengths multiply to at most ``SHORT_MOST``. By
    Cauchy and Schwarz, the sum of their products is no more.
    """
    step = (
        screen.step if is_row and screen.step else float(peak) / (127 if is_row else CENTER_LEVELS)
    )
    if SHORT_SUMS and screen.int16_blocks:
        longest = screen.longest if is_row else SHORT_MOST / screen.longest
        step = max(step, _longest_half(screen, x) / (longest - ROUNDING_STEPS))
    return np.float32(max(step, 2.0**-60))


@inlined
def _write_offsets(screen: Screen, x: Pointer, code: Pointer) -> None:
    """What takes the rows' biases out of a centre's products: in all, or by half int16 block."""
    words, levels = pointer(code, np.int32), pointer(x, np.int8)
    words[OFFSET] = 0
    for first in range(0, screen.d, INT16_BLOCK_COLUMNS):
        offsets = splat(np.int32(0), WIDTH)
        for j in range(first, min(first + INT16_BLOCK_COLUMNS, screen.d), WIDTH):
            offsets -= convert(load(levels, j, WIDTH), np.int32) * load(screen.biases, j, WIDTH)
        if SHORT_SUMS and screen.int16_blocks:
            place = screen.header - screen.int16_blocks + first // INT16_BLOCK_COLUMNS
            store(pointer(code, np.int16), 2 * place, convert(sums_by_half(offsets), np.int16))
        else:
            words[OFFSET] += total(offsets)


@inlined
def _round_to_bytes(
    screen: Screen, x: Pointer, peak: float, is_row: bool, code: Pointer, stride: int
) -> float:
    """Turn staged values into bytes in place, write their header, and bound what that loses."""
    scale = _fit_step(screen, x, peak, is_row)
    inverse = np.float32(1) / scale
    residual = splat(np.float32(0), WIDTH)
    norm = splat(np.int32(0), WIDTH)
    for j in range(0, screen.d, WIDTH):
        value, biases = load(pointer(x, np.float32), j, WIDTH), load(screen.biases, j, WIDTH)
        steps = value * inverse
        if is_row and screen.step:  # a fitted step leaves nothing to clip
            lowest = convert(ROW_BIAS - 128 - biases, np.float32)
            steps = minimum(maximum(steps, lowest), lowest + 255)
        level = to_whole(steps)
        miss = value - level * scale
        residual += miss * miss
        whole = convert(level, np.int32)
        norm += whole * whole
        store(pointer(x, np.uint8), j, convert(whole + biases if is_row else whole, np.uint8))
    code[SCALE * stride] = scale
    code[NORM * stride] = np.float64(scale) * scale * total(norm) * NORM_SHRINK
    if not is_row:
        _write_offsets(screen, x, code)
    # The residual's root errs by (d / 32 + 4) u, and ROUNDING has u |x| left over. So a byte
    # code's ERROR is at least 100 u above the truth, which covers the roundings of its uses.
    return np.sqrt(total(residual)) * (1 + screen.slack)


@inlined
def _write_words(screen: Screen, x: Pointer, code: Pointer, stride: int) -> None:
    source, words = pointer(x, np.int32), pointer(at(code, screen.header * stride), np.int32)
    for j in range(screen.words - screen.header):
        words[j * stride] = source[j]


@helper
def _encode(screen: Screen, x: Pointer, is_row: bool, code: Pointer, stride: int) -> bool:
    """Write the code of the point in ``x``, which is used up, to every ``stride``-th word.

    Returns whether it is ordinary.
    """
    length, peak, ordinary = _stage(screen, x, code, stride)
    error = length * ROUNDING + FLOOR
    if screen.integer:
        error += _round_to_bytes(screen, x, peak, is_row, code, stride)
    code[ERROR * stride] = error
    _write_words(screen, x, code, stride)
    return ordinary


@helper
def _copy_row(screen: Screen, row: Pointer, x: Pointer, code: Pointer, stride: int) -> bool:
    """Code a verbatim row, which loses nothing. Returns false if too long for int16 blocks."""
    d, norm, longest = screen.d, 0, splat(np.int32(0), 2)
    flip = ROW_BIAS ^ (128 if screen.verbatim == UINT8 else 0)
    for first in range(0, d, INT16_BLOCK_COLUMNS):
        squares = splat(np.int32(0), WIDTH)
        for j in range(first, min(first + INT16_BLOCK_COLUMNS, d), WIDTH):
            stored = load_first(row, j, d - j, WIDTH) ^ flip
            store(pointer(x, np.uint8), j, stored)
            levels = convert(stored if ROW_BIAS else reinterpret(stored, np.int8), np.int32)
            levels -= load(screen.biases, j, WIDTH)
            if j + WIDTH > d:
                levels = where(lane_numbers(WIDTH) < d - j, levels, 0)
            squares += levels * levels
        halves = sums_by_half(squares)
        norm, longest = norm + total(halves), maximum(longest, halves)
    code[ERROR * stride] = math.sqrt(norm) * screen.step * ROUNDING + FLOOR
    code[SCALE * stride], code[NORM * stride] = screen.step, screen.step**2 * norm * NORM_SHRINK
    _write_words(screen, x, code, stride)
    return not screen.int16_blocks or greatest(longest) <= screen.longest**2


@inlined
def _narrow(row: Pointer, d: int, out: Pointer) -> bool:
    """Write float32 values as unsigned bytes, and say whether that is what they all are."""
    changed = splat(np.int32(0), WIDTH)
    for j in range(0, d, WIDTH):
        value = load_first(row, j, d - j, WIDTH)
        whole = convert(minimum(maximum(value, 0), 255), np.int32)
        changed |= reinterpret(convert(whole, np.float32) - value, np.int32)
        store(out, j, convert(whole, np.uint8))
    return not bits(changed != 0)


@inlined
def encode_row(screen: Screen, rows: Rows, i: int, x: Pointer, code: Pointer, stride: int) -> None:
    """``x`` is room for a row."""
    row, kind = pointer(row_address(rows, i), np.uint8), rows.kind
    may_be_bytes = kind == FLOAT32 and screen.verbatim == UINT8
    if may_be_bytes and _narrow(pointer(row, np.float32), rows.d, pointer(x, np.uint8)):
        row, kind = pointer(x, np.uint8), UINT8
    if kind == screen.verbatim and not len(rows.scales) and _copy_row(screen, row, x, code, stride):
        return
    read_row(rows, i, x)
    if not _encode(screen, x, True, code, stride):
        code[ERROR * stride] = FAR


@inlined
def encode_center(screen: Screen, x: Pointer, code: Pointer) -> None:
    _encode(screen, x, False, code, 1)


@inlined
def _levels_at(screen: Screen, code: Pointer, j: int) -> Lanes:
    """Sixteen of a centre's. It reads past the code, which an aligned array can spare."""
    levels = convert(load(pointer(at(code, screen.header), np.int8), j, WIDTH), np.int32)
    return where(lane_numbers(WIDTH) < screen.d - j, levels, 0)


@helper
def _encode_remainder(screen: Screen, x: Pointer, code: Pointer, out: Pointer) -> None:
    """Code r, which is what a centre's ``code`` c leaves of it.

    ``NORM`` is |c + r|² - |c|², and ``ERROR`` that of c + r. That is rounded twice over.
    """
    length, staged = _stage(screen, x, out, 1)[0], pointer(x, np.float32)
    peak = splat(np.float32(0), WIDTH)
    for j in range(0, screen.d, WIDTH):
        coded = convert(_levels_at(screen, code, j), np.float32) * code[SCALE]
        remainder = load(staged, j, WIDTH) - coded
        store(staged, j, remainder)
        peak = maximum(peak, absolute(remainder))
    lost = _round_to_bytes(screen, x, greatest(peak), False, out, 1)
    out[ERROR] = lost + length * (2 * ROUNDING) + FLOOR
    _write_words(screen, x, out, 1)
    product = splat(np.int32(0), WIDTH)
    for j in range(0, screen.d, WIDTH):
        product += _levels_at(screen, code, j) * _levels_at(screen, out, j)
    out[NORM] += 2 * np.float64(code[SCALE]) * out[SCALE] * total(product)


@parallel
def _update(
    task: int,
    worker: int,
    size: int,
    screen: Screen,
    table: CenterTable,
    centers: Float64[D2],
    first_time: bool,
    errors: Float32[D2],
    buffers: Float64[D3],
) -> None:
    k, d = centers.shape
    expect((table.exact.shape == centers.shape) & (d == screen.d) & (len(table.codes) == k))
    expect((len(table.remainders) == 0) | (table.remainders.shape == table.codes.shape))
    expect(errors.shape == (round_up(k, 8), 2))
    expect_buffers(buffers, worker, 2, d)
    x, copy = at(buffers[worker, 0], 0), at(buffers[worker, 1], 0)
    for c in range(task * size, min(task * size + size, k)):
        new, old, code = at(centers, c * d), at(table.exact, c * d), at(table.codes[c], 0)
        differs = first_time
        for j in range(0, d, WIDTH):
            value = load_first(new, j, d - j, WIDTH)
            differs |= bits(value != load_first(old, j, d - j, WIDTH)) != 0
            store(x, j, value)
            store(copy, j, value)
        table.drift[c] = 0
        if not differs:
            continue
        if not first_time:
            table.drift[c] = to_screen(screen, distance(new, old, d))
        copy_bytes(pointer(old, np.uint8), pointer(new, np.uint8), 8 * d)
        encode_center(screen, x, code)
        if len(table.remainders):
            _encode_remainder(screen, copy, code, at(table.remainders[c], 0))
        if screen.integer:
            errors[c, 0], errors[c, 1] = (
                code[ERROR],
                min(code[ERROR] / np.sqrt(code[NORM]), 2.0**40),
            )
        else:
            code[ERROR] = 0  # a row's own error covers it: see ROUNDING


@serial
def _find_worst(errors: Float32[D2], worst: Float32[D1]) -> None:
    """The greatest of each of two columns."""
    expect((errors.size % 16 == 0) & (errors.shape[1] == len(worst) == 2))
    most = splat(np.float32(0), 16)
    for first in range(0, errors.size, 16):
        most = maximum(most, load(errors, first, 16))
    for column in range(2):
        worst[column] = greatest(where(lane_numbers(16) & 1 == column, most, 0))


@parallel
def _code_listed(
    task: int,
    worker: int,
    screen: Screen,
    listed: tuple[Rows, Int32[D1]],
    buffers: Float64[D3],
    codes: Float32[D2],
) -> None:
    rows, positions = listed
    expect((codes.shape == (len(positions), screen.words)) & (rows.d == screen.d))
    expect_buffers(buffers, worker, 1, rows.d)
    x = at(buffers[worker], 0)
    for place in range(task * _LISTED, min(task * _LISTED + _LISTED, len(positions))):
        prefetch_row(rows, positions[min(place + 4, len(positions) - 1)])
        read_row(rows, positions[place], x)
        encode_center(screen, x, at(codes[place], 0))


def code_as_centers(team: Team, screen: Screen, rows: Rows, positions: Array) -> CenterTable:
    """A table with nothing but the codes of some rows."""
    codes, none = aligned((len(positions), screen.words), np.float32), np.empty(0, np.float32)
    args = screen, (rows, positions), row_buffers(team, rows.d), codes
    team.run(_code_listed, ceil_div(len(codes), _LISTED), len(codes) * (2 * rows.d + 50), *args)
    return CenterTable(np.empty((0, rows.d)), codes, codes[:0], none, none)


class CodedCenters:
    """A :class:`CenterTable` that follows the centres, recoding those that move."""

    def __init__(self, team: Team, screen: Screen, k: int) -> None:
        self.team, self.screen = team, screen
        codes = aligned((k, screen.words), np.float32)
        drift = np.zeros(round_up(k, 16), np.float32)
        remainders = aligned((k if screen.step else 0, screen.words), np.float32)
        exact = aligned((k, screen.d), np.float64)
        self.table = CenterTable(exact, codes, remainders, drift, np.zeros(2, np.float32))
        self._errors = np.zeros((round_up(k, 8), 2), np.float32)  # as in ``CenterTable.worst``
        self._buffers = row_buffers(team, screen.d, 2)
        self._first_time = True

    def update(self, centers: Array) -> CenterTable:
        (k, d), table = centers.shape, self.table
        size = max(1, 4096 // (d + 16))
        args = size, self.screen, table, centers, self._first_time, self._errors, self._buffers
        self.team.run(_update, ceil_div(k, size), k * (2 * d + 50), *args)
        self._first_time = False
        if self.screen.integer:
            _find_worst(self._errors, table.worst)
        return table
