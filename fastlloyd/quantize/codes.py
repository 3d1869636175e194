"""A quantiser's codes: their type, their checks, and their bits as faiss packs them."""

from typing import Any

import numpy as np

from ..arrays import Array, ceil_div
from ..data.containers import real_array

MOST_CODES = 1 << 16


def code_dtype(n_codes: int) -> np.dtype[Any]:
    return np.dtype(np.uint8 if n_codes <= 256 else np.uint16)


def _as_table(value: Any, name: str, width: int, limit: int) -> Array:
    """Rows of ``width`` integers, each from 0 to ``limit - 1``."""
    table = real_array(value, name)
    if table.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {table.dtype}")
    if table.ndim != 2 or table.shape[1] != width:
        raise ValueError(f"{name} has shape {table.shape}, but must be (rows, {width})")
    if table.size and not 0 <= int(table.min()) <= int(table.max()) < limit:
        row, column = np.argwhere((table < 0) | (table >= limit))[0]
        raise ValueError(f"{name} has {table[row, column]} in row {row}, outside 0 to {limit - 1}")
    return table.astype(code_dtype(limit), copy=False)


def as_codes(value: Any, count: int, n_codes: int) -> Array:
    """For each row, an entry of each of ``count`` codebooks."""
    return _as_table(value, "codes", count, n_codes)


def _bits_each(n_codes: int) -> int:
    return max(1, (n_codes - 1).bit_length())


def _overlaps(count: int, bits: int) -> list[tuple[int, int, int]]:
    """Each code, a byte that it reaches, and how far left of that byte's lowest bit it starts."""
    return [
        (code, byte, code * bits - 8 * byte)
        for code in range(count)
        for byte in range(code * bits // 8, ceil_div((code + 1) * bits, 8))
    ]


def _shifted(column: Array, left: int) -> Array:
    return column.astype(np.uint32) << left if left >= 0 else column.astype(np.uint32) >> -left


def pack_codes(codes: Array, n_codes: int) -> Array:
    """A row's codes follow one another from the lowest bit of its first byte."""
    (n, count), bits = codes.shape, _bits_each(n_codes)
    if bits == 8:
        return codes.copy()
    packed = np.zeros((n, ceil_div(count * bits, 8)), np.uint8)
    for code, byte, left in _overlaps(count, bits):
        packed[:, byte] |= _shifted(codes[:, code], left).astype(np.uint8)
    return packed


def unpack_codes(value: Any, count: int, n_codes: int) -> Array:
    bits = _bits_each(n_codes)
    packed = _as_table(value, "packed", ceil_div(count * bits, 8), 256)
    codes = np.zeros((len(packed), count), code_dtype(n_codes))
    for code, byte, left in _overlaps(count, bits):
        codes[:, code] |= (_shifted(packed[:, byte], -left) & (1 << bits) - 1).astype(codes.dtype)
    return as_codes(codes, count, n_codes)
