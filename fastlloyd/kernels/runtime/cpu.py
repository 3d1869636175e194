"""The classes of CPU that kernels are compiled for, and this machine's.

A class has all the instructions that the kernels can use and no others, so one compiled kernel
serves every CPU in it. A CPU in no class is compiled for by its own name.
"""

import platform
from typing import NamedTuple

from llvmlite import binding as llvm
from numba import config

ARM = platform.machine().lower() in ("aarch64", "arm64")


class Cpu(NamedTuple):
    """In LLVM's words."""

    model: str
    features: str

    @property
    def enabled(self) -> frozenset[str]:
        return frozenset(name[1:] for name in self.features.split(",") if name.startswith("+"))


_AVX2 = "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.1,+sse4.2"
_AVX512 = _AVX2 + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
_X86_CLASSES = {
    "avx512-vnni": Cpu("x86-64-v4", _AVX512 + ",+avx512vnni"),
    "avx512": Cpu("x86-64-v4", _AVX512),
    "avx2-vnni": Cpu("x86-64-v3", _AVX2 + ",+avxvnni"),
    "avx2": Cpu("x86-64-v3", _AVX2),
}
#: Those of this architecture, the best first. Each has a byte screen.
CLASSES = {"neon-dotprod": Cpu("generic", "+dotprod")} if ARM else _X86_CLASSES

_DOT_PRODUCT = """
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %x = sext <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
"""


def has_sdot(triple: str, cpu: Cpu) -> bool:
    """Whether LLVM has ARM's byte dot product for this CPU, going by whether it uses it.

    LLVM's list of a host's features is no guide: on Linux it leaves ``dotprod`` out, and on macOS
    the CPU's name stands for it. Nor is the system's: LLVM aborts on an instruction that it does
    not know the CPU to have.
    """
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(*cpu)
    return "\tsdot" in machine.emit_assembly(llvm.parse_assembly(_DOT_PRODUCT))


def _host_features() -> str:
    try:
        listed = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM has no list on this system
        return ""
    return listed if config.ENABLE_AVX else listed.replace("+avx", "-avx")


def class_of(cpu: Cpu) -> Cpu:
    """The best class whose instructions it has, or the CPU itself."""
    enabled = cpu.enabled
    if ARM and has_sdot(llvm.get_process_triple(), cpu):
        enabled |= {"dotprod"}
    return next((member for member in CLASSES.values() if member.enabled <= enabled), cpu)


#: What kernels are compiled for. Numba's settings may stand in for the host's name and features.
CPU = class_of(
    Cpu(
        llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME,
        _host_features() if config.CPU_FEATURES is None else config.CPU_FEATURES,
    )
)
