"""The same bits from the code for other CPUs, whichever kernel compiles first."""

import platform

import pytest
from support import run_python

from fastlloyd.kernels.simd.target import FEATURES

DIGEST = """
import hashlib, sys, warnings, numpy as np, fastlloyd, support
from numba import njit
from fastlloyd.kernels.exact import rows
from fastlloyd.kernels.simd import memory, target
warnings.simplefilter("ignore")

@njit(fastmath=True)
def careless(x):  # a caller's fast-math flags must not reach the distance
    return rows.distance(memory.at(x[0], 0), memory.at(x[1], 0), x.shape[1])

order = -1 if sys.argv[1] == "backwards" else 1
if order < 0:
    careless(np.ones((2, 40)))
found = {}
for d, dtype in [(3, "f8"), (45, "f4"), (64, "u1"), (20, "f2")][::order]:
    random = np.random.RandomState(0)
    X = random.random_sample((20, d))[random.randint(20, size=3000)] * 200
    X = (X + random.random_sample((3000, d)) * 55).astype(dtype)
    options = {"metric": "cosine", "sample_weight": random.random_sample(3000)} if d == 45 else {}
    options |= {"random_state": 0, "n_threads": int(sys.argv[2])}
    for algorithm in ["lloyd", "hamerly", "yinyang", "cohort", "boxes"][::order]:
        fit = fastlloyd.kmeans(X, 40, algorithm=algorithm, **options)
        answer = fit.centers.tobytes(), fit.labels.tobytes(), fit.inertia, fit.n_iter
        found.setdefault(d, set()).add(answer)
assert all(len(answers) == 1 for answers in found.values())
print(hashlib.sha256(repr(sorted(found.items())).encode()).hexdigest(), target.BYTE_DOT or "none")
"""
#: The digest on every machine. It changes only if the contract's arithmetic does.
EXPECTED = "3f9f372ca95cbee64d443a05c1e77901101d9e1503bb8de7ae164537e1569a02"
AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.1,+sse4.2,+popcnt"
TARGETS = {
    "generic": ("generic", "", "none"),
    "avx2": ("haswell", AVX2, "pmaddubsw"),
    "avxvnni": ("haswell", AVX2 + ",+avxvnni", "avx512.vpdpbusd.256"),
    "avx512": ("skylake-avx512", AVX2 + ",+avx512f,+avx512bw,+avx512dq,+avx512vl", "pmaddubsw"),
}


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_this_cpu(threads):
    assert run_python(DIGEST, "forwards", threads, NUMBA_NUM_THREADS=7).split()[0] == EXPECTED


@pytest.mark.parametrize("name", TARGETS)
def test_other_cpus(name, tmp_path):
    cpu, features, instruction = TARGETS[name]
    if not {feature[1:] for feature in features.split(",") if feature} <= FEATURES:
        pytest.skip(f"this {platform.machine()} CPU cannot run {name} code")
    order = "backwards" if name in ("avx2", "generic") else "forwards"
    env = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": tmp_path}
    assert run_python(DIGEST, order, 2, **env).split() == [EXPECTED, instruction]
