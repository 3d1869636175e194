"""Makes NumPy put each new array against a protected page, so that a stray access kills."""

import ctypes
import mmap
from ctypes import c_char_p, c_int, c_int64, c_void_p, py_object

import numpy as np
from numba import carray, cfunc, njit, types

from fastlloyd.kernels.simd.memory import copy_bytes, pointer

PAGE = mmap.PAGESIZE
READ_WRITE, ANONYMOUS = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
#: Its place in NumPy's C API, which is stable.
SET_HANDLER = 304

_libc = ctypes.CDLL(None)
_mmap = ctypes.CFUNCTYPE(c_int64, c_int64, c_int64, c_int, c_int, c_int, c_int64)(("mmap", _libc))
_mprotect = ctypes.CFUNCTYPE(c_int, c_int64, c_int64, c_int)(("mprotect", _libc))
_munmap = ctypes.CFUNCTYPE(c_int, c_int64, c_int64)(("munmap", _libc))


@njit
def _header(address):
    """A mapping is a page that holds (its length, the array's size), a guard, data and a guard."""
    return address // PAGE * PAGE - 2 * PAGE


@njit
def _allocate(at_end, size):
    room = (size + PAGE - 1) // PAGE * PAGE
    start = _mmap(0, room + 3 * PAGE, 0, ANONYMOUS, -1, 0)
    if start == -1 or _mprotect(start, PAGE, READ_WRITE):
        return 0
    if _mprotect(start + 2 * PAGE, room, READ_WRITE):
        return 0
    header = carray(pointer(start, np.int64), 2)
    header[0], header[1] = room + 3 * PAGE, size
    return start + 2 * PAGE + (room - size if at_end else 0)


@njit
def _release(address):
    if address:
        _munmap(_header(address), pointer(_header(address), np.int64)[0])


@cfunc(types.int64(types.int64, types.int64))
def _malloc(at_end, size):
    return _allocate(at_end, size)


@cfunc(types.int64(types.int64, types.int64, types.int64))
def _calloc(at_end, count, size):
    return _allocate(at_end, count * size)


@cfunc(types.int64(types.int64, types.int64, types.int64))
def _realloc(at_end, old, size):
    new = _allocate(at_end, size)
    if old and new:
        kept = min(size, pointer(_header(old), np.int64)[1])
        copy_bytes(pointer(new, np.uint8), pointer(old, np.uint8), kept)
        _release(old)
    return new


@cfunc(types.void(types.int64, types.int64, types.int64))
def _free(at_end, address, size):
    _release(address)


class _Handler(ctypes.Structure):
    """NumPy's PyDataMem_Handler. Each function is called with the context first."""

    _fields_ = [
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", c_void_p),
        ("functions", c_void_p * 4),
    ]


def _python_api(name, returns, *arguments):
    return ctypes.PYFUNCTYPE(returns, *arguments)((name, ctypes.pythonapi))


def guard(side):
    """From now on, on this thread, guard each array's "start" or "end"."""
    functions = tuple(function.address for function in (_malloc, _calloc, _realloc, _free))
    handler, name = _Handler(b"guarded", 1, int(side == "end"), functions), b"mem_handler"
    for lasting in (handler, name, _malloc, _calloc, _realloc, _free):  # as arrays may, to the end
        _python_api("Py_IncRef", None, py_object)(lasting)
    new_capsule = _python_api("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
    open_capsule = _python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
    table = open_capsule(np._core._multiarray_umath._ARRAY_API, None)
    address = ctypes.cast(table, ctypes.POINTER(c_void_p))[SET_HANDLER]
    set_handler = ctypes.PYFUNCTYPE(py_object, py_object)(address)
    set_handler(new_capsule(ctypes.addressof(handler), name, None))
