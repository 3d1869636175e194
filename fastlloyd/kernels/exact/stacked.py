"""Several matrices read as one, each where it lies.

Offsets run through the blocks as if they were joined. A table turns an offset into an address:
first, for each page of offsets, where to start looking; then, for each block, the offset at
which it ends and what to add to its offsets.
"""

from collections.abc import Sequence

import numpy as np

from ...arrays import Array
from ..runtime.compiler import helper
from ..simd.memory import Pointer

PAGE_BITS = 18


@helper
def translate(table: Pointer, offset: int) -> int:
    entry = table[offset >> PAGE_BITS]
    while offset >= table[entry]:
        entry += 2
    return offset + table[entry + 1]


class Stacked:
    """Blocks of one type and width. Only those that are not contiguous are copied."""

    def __init__(self, blocks: Sequence[Array]) -> None:
        self.blocks = [np.ascontiguousarray(block) for block in blocks]
        self.edges = np.cumsum([0, *map(len, blocks)])
        self.shape, self.dtype = (int(self.edges[-1]), blocks[0].shape[1]), blocks[0].dtype
        self.row_bytes = self.shape[1] * self.dtype.itemsize
        self.nbytes, offsets = self.shape[0] * self.row_bytes, self.edges * self.row_bytes
        pages = np.arange(0, self.nbytes, 1 << PAGE_BITS)
        starts = len(pages) + 2 * np.searchsorted(offsets[1:], pages, side="right")
        shifts = [block.ctypes.data for block in self.blocks] - offsets[:-1]
        self.table = np.append(starts, np.column_stack((offsets[1:], shifts)))

    def __getitem__(self, positions: Array) -> Array:
        numbers = np.searchsorted(self.edges, positions, side="right") - 1
        order = np.argsort(numbers, kind="stable")
        used, starts = np.unique(numbers[order], return_index=True)
        out = np.empty((len(positions), self.shape[1]), self.dtype)
        for number, places in zip(used, np.split(order, starts)[1:], strict=True):
            out[places] = self.blocks[number][positions[places] - self.edges[number]]
        return out
