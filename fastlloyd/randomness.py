"""From ``random_state`` to a generator, and to a record that repeats it."""

import json
import numbers
from typing import Any

import numpy as np

from .arrays import Array

RandomStateLike = int | np.random.RandomState | np.random.Generator | dict[str, Any] | None
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def resolve_random_state(given: Any) -> tuple[np.random.RandomState, int | dict[str, Any]]:
    """A ``RandomState`` is used, and advanced, as scikit-learn would; its record is its state."""
    if isinstance(given, np.random.RandomState):
        return given, json.loads(
            json.dumps(given.get_state(legacy=False), default=np.ndarray.tolist)
        )
    if isinstance(given, dict) and given.get("bit_generator") in _BIT_GENERATORS:
        random = np.random.RandomState(getattr(np.random, given["bit_generator"])())
        random.set_state(given)
        return random, given
    if given is None:
        given = np.random.randint(2**32, dtype=np.uint32)
    elif isinstance(given, np.random.Generator):
        given = given.integers(2**32)
    if not isinstance(given, numbers.Integral):
        raise TypeError(
            f"random_state must be None, an integer or a NumPy generator, not {given!r}"
        )
    if not 0 <= int(given) < 2**32:
        raise ValueError(f"random_state must be between 0 and 2**32 - 1, not {given}")
    return np.random.RandomState(int(given)), int(given)


def draw_seeds(random: np.random.RandomState, count: int) -> Array:
    """A ``random_state`` for each of several fits, which may then run in any order."""
    return random.randint(2**32, size=count, dtype=np.uint32).astype(np.int64)
