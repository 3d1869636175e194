"""Finding rows that are copies of one another, byte for byte."""

from typing import NamedTuple

import numpy as np

from ...arrays import D1, D2, Array, Bool, Float64, Int32, Int64, UInt8, ceil_div
from ..runtime.compiler import expect, inlined, parallel
from ..runtime.threads import Team
from ..simd.memory import Lanes, at, copy_bytes, load_first, pointer
from ..simd.vector import bits, lane_numbers, total, where
from .grouping import group_by
from .rows import Rows, prefetch_row, row_address, view_rows

_MIX = 0x2545F4914F6CDD1D
_BLOCK, _COMPARED_WORDS = 8192, 1 << 16


class Copies(NamedTuple):
    """Distinct row ``u`` stands for the rows ``members[starts[u]:starts[u + 1]]``, in order."""

    distinct_of: Int32[D1]
    members: Int32[D1]
    starts: Int32[D1]


class _Buckets(NamedTuple):
    """Bucket ``b`` holds the rows ``order[edges[b]:edges[b + 1]]``. Copies share a bucket."""

    order: Int32[D1]
    edges: Int64[D1]
    numbers: Int32[D1]  # for each place in ``order``, which of its bucket's distinct rows is there


NO_COPIES = Copies(*np.empty((3, 0), np.int32))


@inlined
def _words(rows: Rows, i: int, first: int) -> Lanes:
    """16 words of a row; past its end, zeros."""
    start, left = row_address(rows, i) + 4 * first, rows.row_bytes - 4 * first
    words = load_first(pointer(start, np.int32), 0, left >> 2, 16)
    if left < 64 and left & 3:
        tail = 0
        for byte in range(left & -4, left):
            tail = tail << 8 | pointer(start, np.int8)[byte] & 255
        words = where(lane_numbers(16) == left >> 2, tail, words)
    return words


@inlined
def _hash(rows: Rows, i: int) -> int:
    state = lane_numbers(16) * 0x3C6EF372
    for first in range(0, rows.row_bytes + 3 >> 2, 16):
        state = (state ^ _words(rows, i, first)) * 0x2C1B3C6D
        state ^= state >> 15 & 0x1FFFF
    return total(state * (lane_numbers(16) * 0x1B873592 + 1)) * _MIX >> 16 & (1 << 47) - 1


@inlined
def _same(rows: Rows, a: int, b: int) -> bool:
    for first in range(0, rows.row_bytes + 3 >> 2, 16):
        if bits(_words(rows, a, first) != _words(rows, b, first)):
            return False
    return True


@inlined
def _expect_bucket(buckets: _Buckets, bucket: int, n: int) -> None:
    expect(bucket + 1 < len(buckets.edges))
    expect((len(buckets.order) == n) & (len(buckets.numbers) == n))


@parallel
def _hash_rows(task: int, worker: int, rows: Rows, shift: int, keys: Int32[D1]) -> None:
    expect(len(keys) == rows.n)
    for i in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, rows.n)):
        at(keys, i)[0] = _hash(rows, i) >> shift


def row_hashes(team: Team, rows: Rows, width: int = 31) -> Array:
    keys = np.empty(rows.n, np.int32)
    team.run(
        _hash_rows, ceil_div(rows.n, _BLOCK), rows.n * (rows.row_bytes + 8), rows, 47 - width, keys
    )
    return keys


@parallel
def _number_rows(
    bucket: int, worker: int, rows: Rows, buckets: _Buckets, tables: Int32[D2], found: Int64[D1]
) -> None:
    """Number a bucket's distinct rows from 0, in order of first appearance."""
    _expect_bucket(buckets, bucket, rows.n)
    start, stop, size, count = buckets.edges[bucket], buckets.edges[bucket + 1], 16, 0
    while size < 2 * (stop - start):
        size *= 2
    expect((bucket < len(found)) & (worker < len(tables)) & (size <= tables.shape[1]))
    listed, number, table = at(buckets.order, 0), at(buckets.numbers, 0), at(tables[worker], 0)
    for slot in range(size):
        table[slot] = -1
    for place in range(start, stop):
        prefetch_row(rows, listed[min(place + 16, stop - 1)])
        i = listed[place]
        slot = _hash(rows, i) & size - 1
        while table[slot] >= 0 and not _same(rows, listed[table[slot]], i):
            slot = slot + 1 & size - 1
        if table[slot] < 0:
            table[slot], number[place] = place, count
            count += 1
        else:
            number[place] = number[table[slot]]
    found[bucket] = count


@parallel
def _gather_copies(
    bucket: int,
    worker: int,
    rows: Rows,
    buckets: _Buckets,
    firsts: Int64[D1],
    copies: Copies,
    counts: Float64[D1],
    out: UInt8[D2],
) -> None:
    """List the copies of a bucket's distinct rows, which are numbered from ``firsts[bucket]``."""
    _expect_bucket(buckets, bucket, rows.n)
    order, edges, numbers = buckets
    expect((len(firsts) == len(edges)) & (len(copies.starts) > len(counts)))
    expect((len(copies.members) == rows.n) & (len(copies.distinct_of) == rows.n))
    expect((len(counts) == firsts[-1]) & (out.size == len(counts) * rows.row_bytes))
    first, stop, starts = firsts[bucket], firsts[bucket + 1], at(copies.starts, 0)
    listed, number, count = at(order, 0), at(numbers, 0), at(counts, first)
    for place in range(edges[bucket], edges[bucket + 1]):
        count[number[place]] += 1
    end = edges[bucket]
    for u in range(first, stop):
        end += int(count[u - first])
        starts[u] = end
    for place in range(edges[bucket + 1] - 1, edges[bucket] - 1, -1):
        u = first + number[place]
        starts[u] -= 1
        at(copies.members, starts[u])[0] = listed[place]
        at(copies.distinct_of, listed[place])[0] = u
    for u in range(first, stop):
        prefetch_row(rows, copies.members[starts[min(u + 8, stop - 1)]])
        source = row_address(rows, copies.members[starts[u]])
        copy_bytes(at(out, u * rows.row_bytes), pointer(source, np.uint8), rows.row_bytes)


def merge_rows(team: Team, rows: Rows, at_most: int) -> tuple[Array, Array, Copies] | None:
    """The bytes of the distinct rows, their counts and their copies, unless there are too many."""
    width = max(rows.n >> 14, 8 * team.size).bit_length()
    count, cycles = 1 << width, rows.n * (rows.row_bytes + 20)
    keys = row_hashes(team, rows, width)
    order, edges = group_by(team, keys, count)
    buckets, found = _Buckets(order, edges, np.empty_like(order)), np.empty(count, np.int64)
    tables = np.empty((team.size, 4 * int(np.diff(edges).max()) + 16), np.int32)
    team.run(_number_rows, count, cycles, rows, buckets, tables, found)
    firsts = np.concatenate(([0], found.cumsum()))
    if firsts[-1] > at_most:
        return None
    copies = Copies(keys, np.empty_like(order), np.full(firsts[-1] + 1, rows.n, np.int32))
    counts, out = np.zeros(firsts[-1]), np.empty((firsts[-1], rows.row_bytes), np.uint8)
    team.run(_gather_copies, count, cycles, rows, buckets, firsts, copies, counts, out)
    return out, counts, copies


@parallel
def _compare(task: int, worker: int, first: Rows, second: Rows, differs: Bool[D1]) -> None:
    expect((first.n == second.n == 1) & (first.row_bytes == second.row_bytes))
    words = first.row_bytes + 3 >> 2
    for word in range(task * _COMPARED_WORDS, min((task + 1) * _COMPARED_WORDS, words), 16):
        if bits(_words(first, 0, word) != _words(second, 0, word)):
            differs[0] = True
            return


def same_bytes(team: Team, first: Array, second: Array) -> bool:
    """Whether two contiguous arrays are the same in type, shape and every byte."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    differs, rows = np.zeros(1, np.bool_), (view_rows(x.reshape(1, -1)) for x in (first, second))
    tasks = ceil_div(first.nbytes, 4 * _COMPARED_WORDS)
    team.run(_compare, tasks, first.nbytes / 16, *rows, differs)
    return not differs[0]
