"""The GPU, or in a simulator (NUMBA_ENABLE_CUDASIM=1) NumPy in its place.

numba-cuda-mlir compiles the kernels. It has no simulator, so the tests use that of numba-cuda.
"""

from typing import Any

import numpy as np
from numba.core import config

from ...arrays import Array, ceil_div
from ...data.containers import exportable
from ...extras import require

#: For annotations: a CuPy array.
DeviceArray = Any

SIMULATED = bool(config.ENABLE_CUDASIM)
cuda = require("numba.cuda", "test") if SIMULATED else require("numba_cuda_mlir.cuda", "cuda")

_THREADS = 256


def arrays() -> Any:
    """The array library of the device. There is no fallback to the CPU."""
    if SIMULATED:
        return np
    if not cuda.is_available():
        raise RuntimeError("device='cuda' needs an NVIDIA GPU and its driver, and none was found")
    return require("cupy", "cuda")


def to_host(array: DeviceArray) -> Array:
    return np.array(array) if SIMULATED else array.get()


def adopt(X: Any) -> DeviceArray:
    """A view of a CuPy, PyTorch or other GPU array."""
    xp, X = arrays(), exportable(X)
    view = xp.from_dlpack(X) if hasattr(X, "__dlpack__") else xp.asarray(X)
    if not SIMULATED and view.device.id != xp.cuda.Device().id:
        raise ValueError(
            f"X is on GPU {view.device.id}, but GPU {xp.cuda.Device().id} is the current one"
        )
    return view


def free_bytes() -> int:
    if SIMULATED:
        return 1 << 30
    xp = arrays()
    return int(xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes())


def launch(kernel: Any, size: int, *args: Any) -> None:
    """Run a kernel that strides over ``size`` items, and wait: CuPy may be on another stream."""
    if size:
        blocks = min(max(ceil_div(size, _THREADS), 128), 1 << 16)  # Numba warns of fewer than 128
        kernel[(1, 2) if SIMULATED else (blocks, _THREADS)](*args)
        cuda.synchronize()


def products(centers: DeviceArray, rows: DeviceArray) -> DeviceArray:
    """``centers @ rows.T``, from float16 inputs with float32 sums and results."""
    if SIMULATED:
        return centers.astype(np.float32) @ rows.astype(np.float32).T
    cublas = require("nvmath.bindings.cublas", "cuda")
    kinds = require("nvmath", "cuda").CudaDataType
    xp, (k, d), m = arrays(), centers.shape, len(rows)
    out, one, zero = xp.empty((k, m), np.float32), np.ones(1, np.float32), np.zeros(1, np.float32)
    handle = xp.cuda.Device().cublas_handle
    cublas.set_stream(handle, xp.cuda.get_current_stream().ptr)
    # CuPy's own matmul would round the results to float16. cuBLAS is column-major: it sees
    # ``rows`` as d x m, ``centers`` as d x k, and ``out`` as m x k.
    cublas.gemm_ex(
        handle,
        *(cublas.Operation.T, cublas.Operation.N),
        *(m, k, d),
        one.ctypes.data,
        *(rows.data.ptr, kinds.CUDA_R_16F, d),
        *(centers.data.ptr, kinds.CUDA_R_16F, d),
        zero.ctypes.data,
        *(out.data.ptr, kinds.CUDA_R_32F, m),
        cublas.ComputeType.COMPUTE_32F,
        cublas.GemmAlgo.DEFAULT,
    )
    return out
