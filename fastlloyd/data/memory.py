"""How much memory a fit may use."""

import mmap
import sys
from collections.abc import Iterator
from typing import Any

from ..kernels.runtime.threads import control_groups, read_system_file

#: Even the smallest data set may use this much.
LEAST_BUDGET = 8 << 20
#: A memory-mapped file may be larger than memory, so its budget does not grow with it.
MAPPED_BUDGET = 384 << 20
_CACHED_SHARE = 0.6


def _container_limits() -> Iterator[int]:
    for new, old in control_groups("memory"):
        for file in (new / "memory.max", old / "memory.limit_in_bytes"):
            if (text := read_system_file(file).strip()).isdigit():
                yield int(text)


def available_memory() -> int:
    """The least of free memory and, on Linux, the container's limit and the address space left."""
    import psutil

    limits = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        import resource

        limits += _container_limits()
        if (space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(space - psutil.Process().memory_info().vms)
    return min(limits)


def is_mapped(array: Any) -> bool:
    while array is not None and not isinstance(array, mmap.mmap):
        array = getattr(array, "base", None)
    return array is not None


def exceeds_memory(array: Any) -> bool:
    """Whether it is a mapped file that the system cannot keep in its cache during a fit."""
    large = is_mapped(array) and array.nbytes > LEAST_BUDGET
    return large and array.nbytes > _CACHED_SHARE * available_memory()


def spare_bytes(wanted: int, mapped: bool) -> int:
    """What stored codes and bounds may take together."""
    if wanted <= LEAST_BUDGET:
        return LEAST_BUDGET
    return min(wanted, MAPPED_BUDGET if mapped else wanted, available_memory() // 2)


def check_room(needed: int, purpose: str) -> None:
    """Raise before an allocation that cannot succeed."""
    if needed > LEAST_BUDGET and needed > 0.9 * (available := available_memory()):
        raise MemoryError(
            f"{purpose} would need {needed / 1e9:.3g} GB of memory, "
            f"and {available / 1e9:.3g} GB is available"
        )
