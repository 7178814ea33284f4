"""The feature level that kernels are compiled for. All CPUs of one level run the same machine code."""

from typing import NamedTuple

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class Level(NamedTuple):
    cpu: str  # These two are as LLVM names them.
    features: str
    register_bytes: int = 16
    register_count: int = 16
    dot_digits: tuple[str, ...] = ("int16",)  # The integer types that it has a dot product instruction for.


# The levels of the x86-64 ABI, and the last two with int8 dot products as well.
_X86_LEVELS = {
    "sse2": Level("x86-64", ""),
    "sse4": Level("x86-64-v2", ""),
    "avx2": Level("x86-64-v3", "", 32),
    "avx2-vnni": Level("x86-64-v3", "+avxvnni,+fast-dpwssd", 32, 16, ("int16", "int8")),
    "avx512": Level("x86-64-v4", "-prefer-256-bit", 64, 32),
    "avx512-vnni": Level("x86-64-v4", "-prefer-256-bit,+avx512vnni,+fast-dpwssd", 64, 32, ("int16", "int8")),
}

# What each level adds to the one before: words of which the probe then compiles to one, and its features.
_X86_STEPS = (
    ("sse4", "popcnt", "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2"),
    ("avx2", "ymm zmm", "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"),
    ("avx512", "zmm", "avx512f avx512bw avx512cd avx512dq avx512vl"),
)
_PROBE = """
declare i64 @llvm.ctpop.i64(i64)
define i64 @probe(ptr %at, i64 %word) {
  %x = load <32 x i16>, ptr %at
  %y = mul <32 x i16> %x, %x
  store <32 x i16> %y, ptr %at
  %count = call i64 @llvm.ctpop.i64(i64 %word)
  ret i64 %count
}
"""


def _x86_level(triple: str, cpu: str, features: str) -> str:
    """A CPU's name implies features that the feature string leaves out, so this asks LLVM what it emits."""
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    lines = machine.emit_assembly(llvm.parse_assembly(_PROBE)).splitlines()
    emitted, flags, level = (
        "".join(line for line in lines if "mul" in line or "popcnt" in line),
        features.split(","),
        "sse2",
    )
    for name, words, needed in _X86_STEPS:
        if not any(word in emitted for word in words.split()) or any(
            f"-{feature}" in flags for feature in needed.split()
        ):
            break
        level = name
    return f"{level}-vnni" if {"avx2": "+avxvnni", "avx512": "+avx512vnni"}.get(level) in flags else level


def _levels(triple: str, cpu: str, features: str) -> tuple[dict[str, Level], str]:
    """The levels of this architecture, and the name of the best that the CPU has."""
    if triple.startswith("x86_64"):
        return _X86_LEVELS, _x86_level(triple, cpu, features)
    if triple.startswith(("aarch64", "arm64")):
        return {"neon": Level("generic", "+neon", 16, 32, ())}, "neon"
    return {cpu: Level(cpu, features, 16, 32, ())}, cpu


with global_compiler_lock:
    TRIPLE, _cpu, _features = cpu_target.target_context.codegen().magic_tuple()
    LEVELS, LEVEL_NAME = _levels(TRIPLE, _cpu, _features)

LEVEL = LEVELS[LEVEL_NAME]
REGISTER_BYTES, REGISTER_COUNT, DOT_DIGITS = LEVEL.register_bytes, LEVEL.register_count, LEVEL.dot_digits
