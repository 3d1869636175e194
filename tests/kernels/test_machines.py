"""The same bits from the code for other CPUs, whichever kernel compiles first."""

import platform

import pytest
from digest import EXPECTED
from llvmlite.binding import get_host_cpu_features
from support import run_python

from fastlloyd.kernels.runtime.cpu import ARM, CLASSES, CPU, Cpu, class_of, has_sdot

DIGEST = "import digest; digest.main()"
TARGETS = CLASSES | {"generic": Cpu("generic", "")}
BYTE_DOTS = {
    "generic": "none",
    "avx2": "pmaddubsw",
    "avx2-vnni": "avx512.vpdpbusd.256",
    "avx512": "pmaddubsw",
    "avx512-vnni": "avx512.vpdpbusd.512",
    "neon-dotprod": "sdot",
}


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_this_cpu(threads):
    assert run_python(DIGEST, "--threads", threads, NUMBA_NUM_THREADS=7).split()[0] == EXPECTED


def settings_for(name):
    """Numba's, to compile for another CPU. The cache keeps each CPU's kernels apart."""
    at_hand = CPU.enabled if ARM else Cpu("", get_host_cpu_features().flatten()).enabled
    if name not in TARGETS or not TARGETS[name].enabled <= at_hand:
        pytest.skip(f"this {platform.machine()} CPU cannot run {name} code")
    return {"NUMBA_CPU_NAME": TARGETS[name].model, "NUMBA_CPU_FEATURES": TARGETS[name].features}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in TARGETS if TARGETS[name] != CPU])
def test_other_cpus(name, tmp_path):
    order = ["--backwards"] if name in ("avx2", "generic") else []
    found = run_python(DIGEST, *order, NUMBA_CACHE_DIR=tmp_path, **settings_for(name))
    assert found.split() == [EXPECTED, BYTE_DOTS[name]]


@pytest.mark.skipif(ARM, reason="x86's classes")
def test_a_cpu_is_in_the_best_class_that_it_can_run():
    for cpu in CLASSES.values():
        assert class_of(Cpu("of-the-future", cpu.features + ",+sha,-sse4a")) == cpu
    both = Cpu("znver5", CLASSES["avx512-vnni"].features + ",+avxvnni")
    assert class_of(both) == CLASSES["avx512-vnni"]
    masked = Cpu("haswell", CLASSES["avx2"].features.replace("+fma", "-fma"))
    assert class_of(masked) == masked


@pytest.mark.parametrize(
    ("triple", "cpu", "features", "expected"),
    [
        ("arm64-apple-darwin", "apple-m1", "", True),
        ("aarch64-linux-gnu", "neoverse-n1", "+neon,+crc,+lse", True),  # Graviton 2
        ("aarch64-linux-gnu", "neoverse-v1", "+neon,+sve", True),  # Graviton 3
        ("aarch64-linux-gnu", "neoverse-v2", "+neon,+sve,+sve2", True),  # Graviton 4
        ("aarch64-linux-gnu", "cortex-a72", "+neon,+crc", False),  # Raspberry Pi 4
        ("aarch64-linux-gnu", "generic", "+neon", False),
        ("aarch64-linux-gnu", "generic", "+neon,+dotprod", True),
    ],
)
def test_which_arm_cpus_get_the_byte_screen(triple, cpu, features, expected):
    assert has_sdot(triple, Cpu(cpu, features)) == expected
