"""The register tile for bare byte products: a panel against a run of codes that have no header.

Codes come in bundles of ``STEP``, word by word, so that the tile reads them as one stream.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .target import BYTE_DOT, LANES, REGISTER_LANES, STEP
from .tile import INTS, PARTS, add_byte_products, load_as, reduce_each, slot_as, spread_as
from .vector import I64, Vector, shuffle

#: Emits what becomes of one code's totals, given where its results go.
Finish = Callable[[Any, Any, list[Any]], None]


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _keep_lanes(builder: Any, out: Any, totals: list[Any]) -> None:
    for part, total in zip(PARTS, totals, strict=True):
        builder.store(total, slot_as(builder, out, part, INTS), align=4)


def _keep_greatest(builder: Any, out: Any, totals: list[Any]) -> None:
    greatest = totals[0]
    for total in totals[1:]:
        greatest = _larger(builder, greatest, total)
    builder.store(greatest, slot_as(builder, out, 0, INTS), align=4)


def _tile(finish: Finish, results: int) -> Any:
    """``products(panel, codes, words, count, start, out)``, for a multiple of ``STEP`` codes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        panel, codes, words, count, start, out = args
        starts = [shuffle(builder, start, start, range(p, p + REGISTER_LANES)) for p in PARTS]
        totals = [[cgutils.alloca_once(builder, INTS) for _ in PARTS] for _ in range(STEP)]
        with cgutils.for_range_slice(builder, I64(0), count, I64(STEP)) as (first, _):
            numbers = [builder.add(first, I64(s)) for s in range(STEP)]
            bundle = builder.gep(codes, [builder.mul(first, words)])
            for own_totals in totals:
                for total, value in zip(own_totals, starts, strict=True):
                    builder.store(value, total)
            with cgutils.for_range(builder, words) as word:
                line = builder.gep(panel, [builder.mul(word.index, I64(LANES))])
                rows = [load_as(builder, line, part, INTS) for part in PARTS]
                values = builder.gep(bundle, [builder.mul(word.index, I64(STEP))])
                for s, own_totals in enumerate(totals):
                    value = spread_as(builder, values, s, INTS)
                    for x, total in zip(rows, own_totals, strict=True):
                        builder.store(
                            add_byte_products(builder, builder.load(total), x, value), total
                        )
            for number, own_totals in zip(numbers, totals, strict=True):
                target = builder.gep(out, [builder.mul(number, I64(results))])
                finish(builder, target, [builder.load(total) for total in own_totals])

    @intrinsic
    def products(
        _: Any, panel: Any, codes: Any, words: Any, count: Any, start: Any, out: Any
    ) -> Any:
        signature = types.void(panel, codes, types.int64, types.int64, start, out)
        return signature, generate if BYTE_DOT else lambda *_: None

    return products


#: Write, for each code, ``start`` plus its product with each lane.
lane_products = _tile(_keep_lanes, LANES)
#: The same, but only a register's worth, which holds the greatest over the lanes.
top_products = _tile(_keep_greatest, REGISTER_LANES)


@intrinsic
def greatest_products(_: Any, tops: Any) -> Any:
    """The greatest for each of 16 codes, from what :func:`top_products` wrote."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [load_as(builder, args[0], i * REGISTER_LANES, INTS) for i in range(16)]
        repeated = [lane % REGISTER_LANES for lane in range(16)]
        return reduce_each(builder, [shuffle(builder, v, v, repeated) for v in vectors], _larger)

    return Vector(types.int32, 16)(tops), generate
