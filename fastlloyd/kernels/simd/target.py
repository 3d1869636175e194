"""The shape of the vector code, chosen from the features of the CPU's class."""

from llvmlite import binding as llvm

from ..runtime.cpu import ARM, CPU

LLVM_VERSION = llvm.llvm_version_info[0]
FEATURES = CPU.enabled

AVX512 = {"avx512f", "avx512bw"} <= FEATURES
AVX2 = "avx2" in FEATURES

#: 32-bit lanes in one register.
REGISTER_LANES = 16 if AVX512 else 8 if AVX2 else 4
#: Rows in a panel. Vectors run across rows, so this is the width of a score vector.
LANES = 32 if AVX512 else 16
#: Centres that a tile scores at once: as many as leave its accumulators in registers.
STEP = 8 if AVX512 else 4 if AVX2 or ARM else 2

#: The instruction behind the integer screen; empty where there is none.
if AVX512 and "avx512vnni" in FEATURES:
    BYTE_DOT = "avx512.vpdpbusd.512"
elif not AVX512 and "avxvnni" in FEATURES:
    BYTE_DOT = "avx512.vpdpbusd.256"
elif AVX2:
    BYTE_DOT = "pmaddubsw"
elif "dotprod" in FEATURES:
    BYTE_DOT = "sdot"
else:
    BYTE_DOT = ""

#: x86 multiplies unsigned bytes by signed ones, so rows are stored with this added.
ROW_BIAS = 0 if BYTE_DOT == "sdot" else 128
#: pmaddubsw saturates the sum of two products at 32767, and 2 * 255 * 64 is below that.
CENTER_LEVELS = 64 if BYTE_DOT == "pmaddubsw" else 127
#: Whether products are added up in half words: see dots.py.
SHORT_SUMS = BYTE_DOT == "pmaddubsw"
#: Whether one instruction widens float16 values. Otherwise LLVM would call a library for it.
HALF_FLOATS = "f16c" in FEATURES and AVX2 or ARM
#: Whether one instruction multiplies and adds.
FUSED = "fma" in FEATURES or ARM
