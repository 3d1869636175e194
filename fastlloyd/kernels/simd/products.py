"""Register tiles for the bare byte products of sketches, whose codes have no header."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .dots import INTS, SHORTS, add_byte_products, add_short_products
from .target import BYTE_DOT, LANES, SHORT_SUMS, STEP
from .tile import PARTS, load_as, slot_as, spread_as
from .vector import I32, I64

#: In :func:`greatest_products` each centre has a lane, whose bytes are multiplied at once. With
#: ``SHORT_SUMS`` it is only half a word, so that no halves are left to join.
CENTER_LANE = np.int16 if SHORT_SUMS else np.int32
LANE_BYTES = np.dtype(CENTER_LANE).itemsize
#: The centres of one tile, which lie side by side, and its rows.
BUNDLE, _ROWS = (4 * LANES, STEP // 2) if SHORT_SUMS else (LANES, STEP)
_SUMS = SHORTS if SHORT_SUMS else INTS

#: Emits the addition to a total of the products of a register of lanes and a broadcast word.
Accumulate = Callable[[Any, Any, Any], Any]


def _emit_tile(
    builder: Any,
    accumulate: Accumulate,
    lines: Any,
    codes: Any,
    shape: Any,
    starts: list[list[Any]],
) -> list[list[Any]]:
    """The totals of a few codes, each with a start for every register of a line of lanes.

    The codes lie side by side. ``shape`` is their words, and the distance from one to the next.
    """
    (words, stride), kind = shape, starts[0][0].type
    parts = range(0, len(starts[0]) * kind.count, kind.count)
    totals = [[cgutils.alloca_once_value(builder, start) for start in own] for own in starts]
    builder.assume(builder.icmp_signed(">", words, I64(0)))
    with cgutils.for_range(builder, words) as word:
        line = builder.gep(lines, [builder.mul(word.index, I64(parts.stop))])
        lanes = [load_as(builder, line, part, kind) for part in parts]
        values = builder.gep(codes, [builder.mul(word.index, I64(stride))])
        for s, own_totals in enumerate(totals):
            value = spread_as(builder, values, s, INTS)
            for part, total in zip(lanes, own_totals, strict=True):
                builder.store(accumulate(builder.load(total), part, value), total)
    return [[builder.load(total) for total in own_totals] for own_totals in totals]


@intrinsic
def lane_products(_: Any, panel: Any, codes: Any, words: Any, count: Any, out: Any) -> Any:
    """Write each code's product with each lane. Codes come in bundles of ``STEP``, word by word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        panel, codes, words, count, out = args

        def accumulate(total: Any, rows: Any, code: Any) -> Any:
            return add_byte_products(builder, total, rows, code)

        with cgutils.for_range_slice(builder, I64(0), count, I64(STEP)) as (first, _):
            bundle = builder.gep(codes, [builder.mul(first, words)])
            zeros = [[INTS(None)] * len(PARTS)] * STEP
            target = builder.gep(out, [builder.mul(first, I64(LANES))])
            tile = _emit_tile(builder, accumulate, panel, bundle, (words, STEP), zeros)
            for s, totals in enumerate(tile):
                for part, total in zip(PARTS, totals, strict=True):
                    builder.store(total, slot_as(builder, target, s * LANES + part, INTS), align=4)

    signature = types.void(panel, codes, types.int64, types.int64, out)
    return signature, generate if BYTE_DOT else lambda *_: None


@intrinsic
def greatest_products(
    _: Any, rows: Any, starts: Any, centers: Any, terms: Any, words: Any, out: Any
) -> Any:
    """For each of a bundle of ``centers``, its term + the greatest start + product among ``rows``.

    Here the centres run across the lanes, so that no result needs reducing across them. The sums
    wrap around in a ``CENTER_LANE``, and the rows' words are filled with copies of one such lane.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, starts, centers, terms, words, out = args
        parts = range(0, BUNDLE, _SUMS.count)

        def accumulate(total: Any, centers: Any, row: Any) -> Any:
            add = add_short_products if SHORT_SUMS else add_byte_products
            return add(builder, total, row, centers)

        def larger(a: Any, b: Any) -> Any:
            return builder.select(builder.icmp_signed(">", a, b), a, b)

        def with_term(total: Any, part: int, now: bool) -> Any:
            """A sum that may wrap needs its term before it is compared."""
            return builder.add(total, load_as(builder, terms, part, _SUMS)) if now else total

        lowest = ir.Constant(_SUMS, [int(np.iinfo(CENTER_LANE).min)] * _SUMS.count)
        greatest = [cgutils.alloca_once_value(builder, lowest) for _ in parts]
        with cgutils.for_range_slice(builder, I64(0), I64(LANES), I64(_ROWS)) as (first, _):
            own = (spread_as(builder, builder.gep(starts, [first]), s, _SUMS) for s in range(_ROWS))
            begun = [[with_term(start, part, SHORT_SUMS) for part in parts] for start in own]
            codes = builder.gep(rows, [first])
            tile = _emit_tile(builder, accumulate, centers, codes, (words, LANES), begun)
            for top, totals in zip(greatest, zip(*tile, strict=True), strict=True):
                builder.store(reduce(larger, totals, builder.load(top)), top)
        for part, top in zip(parts, greatest, strict=True):
            wide = ir.VectorType(I32, _SUMS.count)
            result = builder.sext(with_term(builder.load(top), part, not SHORT_SUMS), wide)
            builder.store(result, slot_as(builder, out, part, wide), align=4)

    signature = types.void(rows, starts, centers, terms, types.int64, out)
    return signature, generate if BYTE_DOT else lambda *_: None
