"""Costs as whole numbers, so that optimal labels and their ties are found without rounding.

A cost is rounded down to a multiple of the *quantum*, 2**exponent. That is the least power of 256,
in the user's units, in which the least total is below ``TOTAL``. Relative to the inertia it is
about as fine as a float64.
"""

import math

import numpy as np

from ...arrays import Array
from ...kernels.exact.accumulator import exact_dot
from ...kernels.exact.rows import ABSENT
from ...kernels.runtime.threads import Team

TOTAL_BITS, QUANTUM_BITS, LEAST_EXPONENT = 58, 8, -1008
TOTAL = 1 << TOTAL_BITS
#: Some optimal prices are no larger than the least total: they are sums along paths, and no path
#: saves more than its rows cost. So no price needs to get this far, and nor does a box's radius.
WALL = 2 * TOTAL
#: A wanted pair costs at most 4 WALL and a margin more than any other of its row. So with one this
#: dear, every total is beyond ``TOTAL``. Below it, no sum in the flow overflows.
DEAREST = 10 * TOTAL
#: In quanta: covers rounding two costs down, and half a dozen float64 roundings below 2**62.
MARGIN = 1 << 13


def exponent_for(total: float, weight_exponent: int) -> int:
    """That of a least total. The weights are the user's times 2**weight_exponent."""
    least = max(math.frexp(total)[1] - TOTAL_BITS, LEAST_EXPONENT) if total else LEAST_EXPONENT
    return least + (weight_exponent - least) % QUANTUM_BITS


def in_quanta(amounts: Array, exponent: int) -> Array:
    """Rounded down, and kept within the walls."""
    wall = math.ldexp(WALL, exponent)
    return np.floor(np.ldexp(np.clip(amounts, -wall, wall), -exponent)).astype(np.int64)


def total_in_quanta(team: Team, costs: Array, exponent: int) -> int:
    """Exact, unless it is beyond the wall."""
    return int(exact_dot(team, ABSENT, in_quanta(costs, exponent).astype(np.float64)))
