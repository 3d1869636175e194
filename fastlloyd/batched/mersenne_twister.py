"""``RandomState(seed).random_sample()`` inside a kernel, where each problem has its own seed.

This is the Mersenne Twister MT19937 (Matsumoto and Nishimura 1998), whose stream NumPy has frozen.
"""

import numpy as np

from ..arrays import D1, D2, Array, Int64, UInt32
from ..kernels.runtime.compiler import expect, helper, inlined, serial
from ..kernels.simd.memory import Pointer

_WORDS, _MIDDLE = 624, 397
#: A generator is its words, and then the place of the next one.
STATE_SIZE = _WORDS + 1


@serial
def _seed(seeds: Int64[D1], states: UInt32[D2]) -> None:
    expect(states.shape == (len(seeds), STATE_SIZE))
    for g in range(len(seeds)):
        word = np.int64(seeds[g])
        for place in range(_WORDS):
            states[g, place] = word
            word = 1812433253 * (word ^ word >> 30) + place + 1 & 0xFFFFFFFF
        states[g, _WORDS] = 0


def make_generators(seeds: Array) -> Array:
    """A row of state for each seed."""
    states = np.empty((len(seeds), STATE_SIZE), np.uint32)
    _seed(seeds.astype(np.int64), states)
    return states


@inlined
def _next_word(state: Pointer) -> int:
    """Twist one word, only when it is wanted, and temper it."""
    place = np.int64(state[_WORDS])
    following = (place + 1) % _WORDS
    joined = np.int64(state[place]) & 0x80000000 | np.int64(state[following]) & 0x7FFFFFFF
    word = np.int64(state[(place + _MIDDLE) % _WORDS]) ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
    state[place], state[_WORDS] = word, following
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return int(word ^ word >> 18)


@helper
def next_ticket(state: Pointer) -> float:
    """A multiple of 2**-53 in [0, 1)."""
    high = _next_word(state) >> 5
    low = _next_word(state) >> 6
    return (high << 26 | low) * 2.0**-53
