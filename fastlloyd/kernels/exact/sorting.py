"""Sorting a row's centres by their distances, ties to the lowest index."""

import numpy as np

from ..runtime.compiler import helper, inlined
from ..simd.memory import Pointer, at, pointer, stack

_DIGIT_BITS, _BUCKETS = 8, 256
#: Radix passes. An even number leaves the pairs where they began.
_PASSES = 4
#: Fewer pairs than this are sorted by insertion alone.
_FEW = 48


@inlined
def _sort_roughly(keys: Pointer, names: Pointer, count: int) -> None:
    """A stable radix sort on the leading digits in which the keys differ."""
    lowest = highest = keys[0]
    for place in range(count):
        lowest, highest = min(lowest, keys[place]), max(highest, keys[place])
    shift = 0
    while highest - lowest >> shift >> _PASSES * _DIGIT_BITS:
        shift += 1
    cursors, other_keys, other_names = stack(_BUCKETS, np.int32), at(keys, count), at(names, count)
    for _ in range(_PASSES):
        for bucket in range(_BUCKETS):
            cursors[bucket] = 0
        for place in range(count):
            cursors[keys[place] - lowest >> shift & _BUCKETS - 1] += 1
        start = 0
        for bucket in range(_BUCKETS):
            cursors[bucket], start = start, start + cursors[bucket]
        for place in range(count):
            bucket = keys[place] - lowest >> shift & _BUCKETS - 1
            target = cursors[bucket]
            other_keys[target], other_names[target] = keys[place], names[place]
            cursors[bucket] = target + 1
        keys, other_keys, names, other_names = other_keys, keys, other_names, names
        shift += _DIGIT_BITS


@helper
def sort_by_distance(distances: Pointer, names: Pointer, count: int) -> None:
    """Sort in place. Both buffers have room for twice ``count``."""
    keys = pointer(distances, np.int64)  # floats that are not negative sort as their bits do
    if count >= _FEW:
        _sort_roughly(keys, names, count)
    for last in range(1, count):
        key, name, place = keys[last], names[last], last
        while place and (keys[place - 1], names[place - 1]) > (key, name):
            keys[place], names[place] = keys[place - 1], names[place - 1]
            place -= 1
        keys[place], names[place] = key, name
