"""Permuting arrays in parallel: a stable counting sort, gather, scatter and interleave."""

import numpy as np

from ...arrays import D1, D2, Array, Float32, Float64, Int32, aligned, ceil_div, round_up
from ..runtime.compiler import expect, parallel
from ..runtime.threads import Team
from ..simd.memory import at, load_first, store
from ..simd.vector import splat, where
from .rows import absent_or_holds

_BLOCK = 1 << 14
_Values = Int32[D1] | Float32[D1] | Float64[D1]


@parallel
def _count_or_place(
    task: int, worker: int, size: int, keys: Int32[D1], cursors: Int32[D2], order: Int32[D1]
) -> None:
    expect((task < len(cursors)) & absent_or_holds(order, len(keys)))
    key, cursor, placed = at(keys, 0), at(cursors[task], 0), at(order, 0)
    for i in range(task * size, min(task * size + size, len(keys))):
        if len(order):
            placed[cursor[key[i]]] = i
        cursor[key[i]] += 1


def _count(team: Team, keys: Array, groups: int) -> tuple[int, Array]:
    """The keys in a task, and each task's count of each group."""
    tasks = min(team.size, 1 + len(keys) // _BLOCK)
    size, counts = (
        ceil_div(len(keys), tasks),
        np.zeros((tasks, round_up(groups, 16) + 16), np.int32),
    )
    team.run(_count_or_place, tasks, 3 * len(keys), size, keys, counts, np.empty(0, np.int32))
    return size, counts


def group_sizes(team: Team, keys: Array, groups: int) -> Array:
    return _count(team, keys, groups)[1][:, :groups].sum(axis=0, dtype=np.int64)


def group_by(
    team: Team, keys: Array, groups: int, sequence: Array | None = None, multiple: int = 1
) -> tuple[Array, Array]:
    """The positions of ``keys`` sorted by key, and where each group starts and the last ends.

    The groups follow one another in ``sequence`` if given. The order is padded to a ``multiple``
    with copies of its last entry.
    """
    n, (size, cursors) = len(keys), _count(team, keys, groups)
    tasks, order = len(cursors), np.empty(round_up(n, multiple), np.int32)
    counts, places = cursors[:, :groups], np.empty(groups, np.int32)
    in_turn = slice(None) if sequence is None else sequence
    starts = np.concatenate(([0], counts.sum(axis=0, dtype=np.int32)[in_turn].cumsum()))
    places[in_turn] = starts[:-1]
    for cursor in counts:
        cursor[:], places = places, places + cursor
    team.run(_count_or_place, tasks, 6 * n, size, keys, cursors, order)
    order[n:] = order[n - 1 : n]
    return order, starts


@parallel
def _permute(
    task: int, worker: int, values: _Values, places: Int32[D1], inverse: bool, out: _Values
) -> None:
    expect((len(places) >= len(out)) & ((len(values) >= len(out)) | (not inverse)))
    source, place, target = at(values, 0), at(places, 0), at(out, 0)
    for i in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, len(out))):
        if inverse:
            target[place[i]] = source[i]
        else:
            target[i] = source[place[i]]


def gather(team: Team, values: Array, places: Array) -> Array:
    """``values[places]``."""
    out = aligned(places.shape, values.dtype)
    team.run(_permute, ceil_div(len(out), _BLOCK), 3 * len(out), values, places, False, out)
    return out


def scatter(team: Team, values: Array, order: Array, n: int) -> Array:
    """From the first ``n`` values in ``order`` to the natural order."""
    out = np.empty(n, np.int32)
    team.run(_permute, ceil_div(n, _BLOCK), 3 * n, values, order, True, out)
    return out


@parallel
def _interleave(
    task: int, worker: int, keys: Int32[D1], even: Int32[D1], odd: Int32[D1], out: Int32[D1]
) -> None:
    """``even`` and ``odd`` have a value for each place, or one for all."""
    n = len(out)
    expect(absent_or_holds(keys, n))
    expect(((len(even) == 1) | (len(even) == n)) & ((len(odd) == 1) | (len(odd) == n)))
    for first in range(task * _BLOCK, min(task * _BLOCK + _BLOCK, n), 16):
        count = n - first
        values = load_first(even, first, count, 16) if len(even) > 1 else splat(even[0], 16)
        if len(keys):
            others = load_first(odd, first, count, 16) if len(odd) > 1 else splat(odd[0], 16)
            values = where(load_first(keys, first, count, 16) & 1 == 0, values, others)
        store(out, first, values)


def interleave(team: Team, n: int, keys: Array, even: Array | int, odd: Array | int) -> Array:
    """For each of ``n`` places, its value in ``even`` or in ``odd``, by the parity of its key."""
    out, choices = (
        aligned((n,), np.int32),
        (np.array(v, np.int32, copy=None, ndmin=1) for v in (even, odd)),
    )
    team.run(_interleave, ceil_div(n, _BLOCK), n, keys, *choices, out)
    return out


def filled(team: Team, n: int, values: Array | int) -> Array:
    """``np.full``, with the fresh pages shared among the threads."""
    return interleave(team, n, np.empty(0, np.int32), values, values)
