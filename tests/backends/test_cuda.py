"""What can be checked without a GPU. The simulator and the compiler need processes of their own."""

import importlib.util
import json
import re
from pathlib import Path

import pytest
from support import run_python

ATOMIC_SUM = r"(atom|red)[.\w]*\.add\.f64"


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


@pytest.mark.slow
@needs("numba_cuda")
def test_the_kernels_in_the_simulator():
    code = (
        "import sys, pytest; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', sys.argv[1]]))"
    )
    assert "passed" in run_python(
        code, Path(__file__).with_name("cuda_checks.py"), NUMBA_ENABLE_CUDASIM=1
    )


@pytest.mark.slow
@needs("numba_cuda_mlir")
def test_the_deciding_distance_compiles_without_fused_operations():
    """As a launch compiles and links each kernel, and again with link-time optimisation."""
    code = """
import json
from numba_cuda_mlir import cuda, tools, types as t
from numba_cuda_mlir.numba_cuda.types import NamedTuple
tools.get_gpu_compute_capability = lambda kind=str: (9, 0) if kind is tuple else "sm_90a"
from fastlloyd.backends.cuda import exact, potential, screen
f8, f4, i8, i4 = t.float64[::1], t.float32[::1], t.int64[::1], t.int32[::1]
F8, F4 = t.float64[:, ::1], t.float32[:, ::1]
rows = NamedTuple((F8, f8, f4), screen.Points)
bounds = NamedTuple((i4, f4, f4), screen.Bounds)
trial = NamedTuple((f8, f8, F8, f8, i8), potential.Trial)
def careless(out):
    out[0] = out[1] * out[2] + out[3]
kernels = {
    "own": (exact.own_distances, (F4, f8, F8, i4, f8)),
    "all": (exact.all_distances, (t.uint8[:, ::1], f8, F8, F8)),
    "decide": (screen.decide, (rows, rows, i8, F4, t.float32, bounds, i8)),
    "seeds": (potential.try_candidates, (rows, rows, F4, t.float32, t.float64, t.int64, trial)),
    "choices": (exact.nearest_choices, (F4, f8, F8, i4, i8, i4, i4)),
    "costs": (exact.cheapest_choices, (F4, f8, f8, F8, f8, t.float64, i8, i8, i4, i4)),
    "sums": (exact.move_rows, (F4, f8, f8, i8, i4, i4, F8, F8, t.int64[:, :, ::1])),
    "read": (exact.read_rows, (F4, f8, F8)),
    "careless": (cuda.jit(careless), (f8,)),
}
launched, optimised = {}, {}
for name, (kernel, signature) in kernels.items():
    assert kernel.compile(signature).metadata["cubin"]
    launched[name] = kernel.inspect_asm(signature)
    optimised[name] = kernel.inspect_lto_ptx(signature)
print(json.dumps([launched, optimised]))
"""
    for ptx in json.loads(run_python(code, NUMBA_ENABLE_CUDASIM=None)):
        assert "fma.rn.f64" in ptx["careless"]
        assert re.search(ATOMIC_SUM, ptx["seeds"])
        ptx["seeds"] = re.sub(ATOMIC_SUM, "", ptx["seeds"])  # savings, which decide nothing alone
        for name in ("own", "all", "choices", "costs", "decide", "seeds"):
            assert "mul.rn.f64" in ptx[name] and "add.rn.f64" in ptx[name]
            # Without a rounding mode, a sum may still be fused when the PTX is assembled.
            for inexact in ("fma.rn.f64", "mad.rn.f64", "add.f64", "sub.f64", "cvt.rn.f32.f64"):
                assert inexact not in ptx[name]
        assert "cvt.rn.f64.u16" in ptx["all"]
        assert "cvt.f64.f32" in ptx["read"] and "ftz" not in ptx["read"]
        assert ".add.u64" in ptx["sums"] and "add.f64" not in ptx["sums"]


@needs("numba_cuda_mlir")
def test_no_gpu_is_an_error():
    code = """
import fastlloyd
try:
    fastlloyd.kmeans([[0], [1]], 1, device="cuda")
except RuntimeError as error:
    print(error)
"""
    assert "needs an NVIDIA GPU" in run_python(
        code, NUMBA_ENABLE_CUDASIM=None, CUDA_VISIBLE_DEVICES=""
    )
