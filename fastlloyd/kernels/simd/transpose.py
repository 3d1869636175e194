"""Turning codes that lie row by row into the lanes of a panel."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .target import LANES
from .tile import load_as, slot_as
from .vector import I32, I64, shuffle

#: The side of the square that is turned at once.
SIDE = 16
_WORDS = ir.VectorType(I32, SIDE)


@intrinsic
def transpose_square(_: Any, codes: Any, words: Any, members: Any, out: Any) -> Any:
    """``out[j * LANES + i] = codes[members[i] * words + j]``, for i and j below ``SIDE``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        codes, words, members, out = args
        rows = (builder.sext(load_as(builder, members, i, I32), I64) for i in range(SIDE))
        vectors = [load_as(builder, codes, builder.mul(row, words), _WORDS) for row in rows]
        halves = [[p // 2 + first + p % 2 * SIDE for p in range(SIDE)] for first in (0, SIDE // 2)]
        for _ in range(4):  # each perfect shuffle moves one bit of a row's number into the lane's
            pairs = zip(vectors[: SIDE // 2], vectors[SIDE // 2 :], strict=True)
            vectors = [shuffle(builder, a, b, half) for a, b in pairs for half in halves]
        for j, vector in enumerate(vectors):
            builder.store(vector, slot_as(builder, out, j * LANES, _WORDS), align=4)

    return types.void(codes, types.int64, members, out), generate
