"""A queue of cache lines that the tile prefetches, one a step, while it computes.

A burst of prefetches stalls the core as a miss would. Spread through the tile's inner loop, they
bring in the next panel and the rows of near calls at no cost. Dropping an entry loses only time.

Only the first line of each entry is fetched at once, so that the pages are looked up side by side.
"""

import numpy as np

from ...arrays import CACHE_LINE
from ..exact.rows import Rows, row_address
from ..runtime.compiler import inlined
from ..simd.memory import Pointer, address_of, prefetch, store
from ..simd.tile import HEAD, TAIL
from ..simd.vector import convert, lane_numbers

#: The queue is an int64 buffer: the positions of its two ends, then the addresses.
FIRST = 8
CAPACITY = 2048


@inlined
def clear_queue(ahead: Pointer) -> None:
    ahead[HEAD] = ahead[TAIL] = FIRST
    ahead[FIRST] = address_of(ahead)


@inlined
def want(ahead: Pointer, address: int, size: int) -> None:
    prefetch(address)
    tail = ahead[TAIL]
    lines = min((address % CACHE_LINE + size + CACHE_LINE - 1) // CACHE_LINE, CAPACITY - 16 - tail)
    for line in range(0, lines, 8):
        store(
            ahead, tail + line, (convert(lane_numbers(8), np.int64) + line) * CACHE_LINE + address
        )
    ahead[TAIL], ahead[tail + lines] = tail + lines, address_of(ahead)


@inlined
def want_row(ahead: Pointer, rows: Rows, i: int) -> None:
    want(ahead, row_address(rows, i), rows.row_bytes)
