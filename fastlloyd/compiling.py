"""Compiling ahead of time."""

import functools
import importlib

from .kernels.runtime.cache import PACKAGE, kernel_sources
from .kernels.runtime.compiler import KERNELS, Kernel


@functools.cache
def every_kernel() -> dict[str, Kernel]:
    """The package's CPU kernels by name, those of one module together."""
    for path in kernel_sources():
        if path.stem != "__init__":
            module = path.relative_to(PACKAGE.parent).with_suffix("")
            importlib.import_module(".".join(module.parts))
    own = (kernel for kernel in KERNELS if kernel.name.startswith(f"{PACKAGE.name}."))
    return {kernel.name: kernel for kernel in own}


def precompile() -> None:
    """Compile the CPU kernels that are neither shipped nor cached, as while building an image.

    They serve every CPU of this one's class. ``NUMBA_CACHE_DIR`` says where they go.
    """
    for kernel in every_kernel().values():
        kernel.compile()
