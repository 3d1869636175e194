"""The register tile: a panel of rows against a list of centres, written once over LLVM vectors.

Rows run across the lanes and each centre's words are broadcast, so the centres may be any list
and no result needs reducing across lanes. A score is the squared distance between two codes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .dots import INT16_BLOCK, INTS, add_byte_products, add_short_products, join_halves
from .memory import emit_prefetch
from .target import BYTE_DOT, LANES, REGISTER_LANES, SHORT_SUMS, STEP
from .vector import I32, I64, Vector, broadcast, call, shuffle, smaller, suffix

#: The header words of a code. A float code has only ``ERROR``, and only centres use ``OFFSET``.
#: ``NORM`` is that of the bytes alone. The values of any wide columns start at ``WIDE``.
#: After them, each int16 block has the offsets of its two halves, which stand in for ``OFFSET``.
ERROR, SCALE, NORM, OFFSET, WIDE = range(5)
#: Where the prefetch queue keeps the positions of its two ends.
HEAD, TAIL = 0, 1
#: The lines that are prefetched in each int16 block.
_INT16_BLOCK_LINES = 4

_F32 = ir.FloatType()
_FLOATS = ir.VectorType(_F32, REGISTER_LANES)
_SHAPE = types.UniTuple(types.int64, 3)
PARTS = range(0, LANES, REGISTER_LANES)


def slot_as(builder: Any, start: Any, offset: Any, kind: Any) -> Any:
    offset = I64(offset) if isinstance(offset, int) else offset
    return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())


def load_as(builder: Any, start: Any, offset: Any, kind: Any) -> Any:
    return builder.load(slot_as(builder, start, offset, kind), align=4)


def spread_as(builder: Any, start: Any, offset: Any, kind: Any) -> Any:
    return broadcast(builder, load_as(builder, start, offset, kind.element), kind.count)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"llvm.fmuladd.{suffix(a.type)}", a.type, a, b, c)


def _add_square(builder: Any, total: Any, x: Any, c: Any) -> Any:
    """The difference form: unlike |x|² + |c|² - 2 x·c, its error is relative to the distance."""
    difference = builder.fsub(x, c)
    return _multiply_add(builder, difference, difference, total)


def _integer_score(builder: Any, total: Any, panel: Any, part: int, code: Any) -> Any:
    scale, norm = (load_as(builder, panel, word * LANES + part, _FLOATS) for word in (SCALE, NORM))
    scale = builder.fmul(scale, ir.Constant(_FLOATS, [-2.0] * REGISTER_LANES))
    cross = builder.fmul(builder.sitofp(total, _FLOATS), scale)
    score = _multiply_add(builder, cross, spread_as(builder, code, SCALE, _FLOATS), norm)
    return builder.fadd(score, spread_as(builder, code, NORM, _FLOATS))


def _emit_step(
    builder: Any, accumulate: Callable[..., Any], panel: Any, word: Any, tile: list[Any]
) -> None:
    """Add one word to the totals. ``tile`` has each centre's code with its totals."""
    kind, line = tile[0][1][0].type.pointee, builder.gep(panel, [builder.mul(word, I64(LANES))])
    rows = [load_as(builder, line, part, kind) for part in PARTS]
    for code, totals in tile:
        value = spread_as(builder, code, word, kind)
        for x, total in zip(rows, totals, strict=True):
            builder.store(accumulate(builder, builder.load(total), x, value), total)


class _Panel(NamedTuple):
    """The rows' side of a tile, and the places at which the parts of any code start."""

    start: Any
    ahead: Any  # the prefetch queue
    int16_blocks: Any
    header: Any
    words: Any


def _emit_fetches(builder: Any, ahead: Any, count: Any) -> Callable[[Any], None]:
    """Take ``count`` lines off the prefetch queue. Returns what fetches the one at a position."""
    head, tail = (load_as(builder, ahead, end, I64) for end in (HEAD, TAIL))
    builder.store(builder.add(head, count), slot_as(builder, ahead, HEAD, I64))

    def fetch(position: Any) -> None:
        wanted = call(builder, "llvm.smin.i64", I64, builder.add(head, position), tail)
        emit_prefetch(builder, load_as(builder, ahead, wanted, cgutils.voidptr_t))

    return fetch


def _emit_words(
    builder: Any, accumulate: Callable[..., Any], panel: _Panel, tile: list[Any]
) -> None:
    """Add all the words after the header to the totals, and prefetch a line with each."""
    fetch = _emit_fetches(builder, panel.ahead, builder.sub(panel.words, panel.header))
    with cgutils.for_range(builder, panel.words, start=panel.header) as word:
        fetch(builder.sub(word.index, panel.header))
        _emit_step(builder, accumulate, panel.start, word.index, tile)


def _emit_int16_blocks(builder: Any, panel: _Panel, tile: list[Any], coming: list[Any]) -> None:
    """:func:`_emit_words` in int16 blocks, each of which fetches a line of ``coming`` codes."""

    def fetch_coming(word: Any) -> None:
        for code in coming:
            emit_prefetch(builder, slot_as(builder, code, word, ir.IntType(8)))

    fetch_coming(0)
    with cgutils.for_range(builder, builder.sub(panel.header, panel.int16_blocks)) as int16_block:
        first = builder.add(panel.header, builder.mul(int16_block.index, I64(INT16_BLOCK)))
        stop = call(
            builder, "llvm.smin.i64", I64, builder.add(first, I64(INT16_BLOCK)), panel.words
        )
        fetch = _emit_fetches(builder, panel.ahead, I64(_INT16_BLOCK_LINES))
        for line in range(_INT16_BLOCK_LINES):
            fetch(I64(line))
        fetch_coming(stop)
        halves = []
        for code, _ in tile:
            offsets = spread_as(
                builder, code, builder.add(panel.int16_blocks, int16_block.index), INTS
            )
            halves.append((code, [cgutils.alloca_once_value(builder, offsets) for _ in PARTS]))
        with cgutils.for_range(builder, stop, start=first) as word:
            _emit_step(builder, add_short_products, panel.start, word.index, halves)
        for (_, totals), (_, sums) in zip(tile, halves, strict=True):
            for total, own in zip(totals, sums, strict=True):
                joined = join_halves(builder, builder.load(own))
                builder.store(builder.add(builder.load(total), joined), total)


def _emit_integer_scores(builder: Any, panel: _Panel, tile: list[Any]) -> list[Any]:
    """From a tile of byte products to one of scores, the wide columns included."""
    scored = []
    for code, totals in tile:
        scores = (
            _integer_score(builder, builder.load(total), panel.start, part, code)
            for part, total in zip(PARTS, totals, strict=True)
        )
        scored.append((code, [cgutils.alloca_once_value(builder, score) for score in scores]))
    with cgutils.for_range(builder, panel.int16_blocks, start=I64(WIDE)) as word:
        _emit_step(builder, _add_square, panel.start, word.index, scored)
    return scored


def _emit_tiles(builder: Any, integer: bool, args: Any, lowest: list[Any]) -> None:
    _, rows, codes, shape, listed, count, scores, errors, ahead = args
    panel = _Panel(rows, ahead, *cgutils.unpack_tuple(builder, shape))
    kind, accumulate = (INTS, add_byte_products) if integer else (_FLOATS, _add_square)
    totals = [[cgutils.alloca_once(builder, kind) for _ in PARTS] for _ in range(STEP)]
    last = builder.sub(count, I64(1))

    def codes_from(first: Any) -> list[Any]:
        places = (builder.add(first, I64(s)) for s in range(STEP))
        places = (call(builder, "llvm.smin.i64", I64, place, last) for place in places)
        names = (builder.sext(load_as(builder, listed, place, I32), I64) for place in places)
        return [builder.gep(codes, [builder.mul(name, panel.words)]) for name in names]

    with cgutils.for_range_slice(builder, I64(0), count, I64(STEP)) as (first, _):
        centers = codes_from(first)
        for code, own_totals in zip(centers, totals, strict=True):
            start = spread_as(builder, code, OFFSET, kind) if integer else kind(None)
            for total in own_totals:
                builder.store(start, total)
        tile = list(zip(centers, totals, strict=True))
        if integer and SHORT_SUMS:
            has_int16_blocks = builder.icmp_signed("<", panel.int16_blocks, panel.header)
            with builder.if_else(has_int16_blocks) as (in_int16_blocks, word_by_word):
                with in_int16_blocks:
                    _emit_int16_blocks(
                        builder, panel, tile, codes_from(builder.add(first, I64(STEP)))
                    )
                with word_by_word:
                    _emit_words(builder, accumulate, panel, tile)
        else:
            _emit_words(builder, accumulate, panel, tile)
        if integer:
            tile = _emit_integer_scores(builder, panel, tile)
        out = builder.gep(scores, [builder.mul(first, I64(LANES))])
        for s, (code, own_totals) in enumerate(tile):
            error = slot_as(builder, errors, builder.add(first, I64(s)), _F32)
            builder.store(load_as(builder, code, ERROR, _F32), error)
            for part, total, low in zip(PARTS, own_totals, lowest, strict=True):
                score = builder.load(total)
                builder.store(score, slot_as(builder, out, s * LANES + part, _FLOATS), align=4)
                builder.store(smaller(builder, score, builder.load(low)), low)


@intrinsic
def score_tiles(
    _: Any,
    integer: Any,
    panel: Any,
    codes: Any,
    shape: Any,
    listed: Any,
    count: Any,
    scores: Any,
    errors: Any,
    ahead: Any,
) -> Any:
    """Score ``count`` listed centres and return each lane's least score.

    ``shape`` is where a code's wide columns end, and its header, and all of it. Writes a vector of
    ``scores`` and one of ``errors`` for each centre, repeating the last up to a multiple of
    ``STEP``. Meanwhile it prefetches lines from the queue ``ahead``.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        infinity = ir.Constant(_FLOATS, [float("inf")] * REGISTER_LANES)
        lowest = [cgutils.alloca_once_value(builder, infinity) for _ in PARTS]
        with builder.if_else(args[0]) as (as_bytes, as_floats):
            with as_bytes:
                if BYTE_DOT:
                    _emit_tiles(builder, True, args, lowest)
            with as_floats:
                _emit_tiles(builder, False, args, lowest)
        parts = [builder.load(low) for low in lowest]
        while len(parts) > 1:
            lanes = range(2 * parts[0].type.count)
            parts = [
                shuffle(builder, parts[i], parts[i + 1], lanes) for i in range(0, len(parts), 2)
            ]
        return parts[0]

    arguments = types.boolean, panel, codes, _SHAPE, listed, types.int64, scores, errors, ahead
    return Vector(types.float32, LANES)(*arguments), generate


def _least_of_each(builder: Any, vectors: list[Any]) -> Any:
    """Reduce each of 16 vectors of 16 to one lane of the result."""
    for half in (8, 4, 2, 1):  # lanes with this bit clear reduce one vector, the rest another
        kept = [lane + 16 * bool(lane & half) for lane in range(16)]
        crossed = [pick ^ half for pick in kept]
        vectors = [
            smaller(builder, shuffle(builder, a, b, kept), shuffle(builder, a, b, crossed))
            for a, b in zip(vectors[:half], vectors[half:], strict=True)
        ]
    return vectors[0]


@intrinsic
def least_excess(_: Any, scores: Any, weights: Any, limits: Any) -> Any:
    """For each of 16 score vectors, the least of ``score * weights - limits`` over its lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors, (scores, weights, limits) = [], args
        for i in range(16):
            score = load_as(builder, scores, i * LANES, limits.type)
            value = _multiply_add(builder, score, weights, builder.fneg(limits))
            if LANES == 32:
                halves = (shuffle(builder, value, value, range(h, h + 16)) for h in (0, 16))
                value = smaller(builder, *halves)
            vectors.append(value)
        return _least_of_each(builder, vectors)

    return Vector(types.float32, 16)(scores, weights, limits), generate
