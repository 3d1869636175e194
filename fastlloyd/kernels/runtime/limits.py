"""The limits on threads that a host program sets while it runs: Numba's and threadpoolctl's."""

import contextlib
import threading
import warnings
from collections.abc import Iterator

import numba
import threadpoolctl

from ...version import __version__

# A limit that was set before this import reached only the OpenMP libraries loaded by then.
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # about clashes between the host's libraries
    _EARLIER = threadpoolctl.ThreadpoolController()
_EARLIER_OPENMP, _BLAS = _EARLIER.select(user_api="openmp"), _EARLIER.select(user_api="blas")
#: A limit on BLAS holds for the whole process, so two threads would restore each other's.
_BLAS_LOCK = threading.Lock()


class _Limit(threading.local):
    """As in OpenMP, each thread has its own, so overlapping limits cannot undo one another."""

    threads: int = numba.config.NUMBA_NUM_THREADS


_LIMIT = _Limit()


class _Controller(threadpoolctl.LibController):
    """Lets threadpoolctl limit fastlloyd whichever threading layer Numba uses, or will load.

    threadpoolctl finds a pool by a shared library, and LLVM is the one that is always loaded.
    """

    user_api, internal_api = "openmp", "fastlloyd"
    filename_prefixes = ("libllvmlite", "llvmlite")

    def get_num_threads(self) -> int:
        return _LIMIT.threads

    def set_num_threads(self, num_threads: int) -> None:
        _LIMIT.threads = num_threads

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_Controller)


def host_limit() -> int:
    """The most threads that the host allows the calling thread just now."""
    limits = [_LIMIT.threads, *(pool.num_threads for pool in _EARLIER_OPENMP.lib_controllers)]
    with contextlib.suppress(ValueError):
        numba.threading_layer()  # raises if there is none yet; get_num_threads would start one
        limits.append(numba.get_num_threads())
    return min(limits)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """After a call, OpenBLAS's threads spin for a tenth of a second, on cores that kernels need."""
    with contextlib.ExitStack() as undo:
        if _BLAS_LOCK.acquire(blocking=False):  # a fork could wait for ever
            undo.callback(_BLAS_LOCK.release)
            undo.enter_context(_BLAS.limit(limits=1))
        yield
