"""The vector registers of the CPU that Numba compiles for."""

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_PROBE = """
define <16 x float> @probe(<16 x float> %x) {
  %y = fadd <16 x float> %x, %x
  ret <16 x float> %y
}
"""


def _register_file(triple: str, cpu: str, features: str) -> tuple[int, int]:
    """Bytes per register and the number of registers.

    A CPU's name implies features that the feature string leaves out, so ask LLVM what it emits.
    """
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    assembly = machine.emit_assembly(llvm.parse_assembly(_PROBE))
    for register, shape in (("zmm", (64, 32)), ("ymm", (32, 16)), ("xmm", (16, 16))):
        if register in assembly:
            return shape
    return 16, 32


with global_compiler_lock:
    MACHINE: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
    REGISTER_BYTES, REGISTER_COUNT = _register_file(*MACHINE)

_HAS_VNNI = ("+avx512vnni" if REGISTER_BYTES == 64 else "+avxvnni") in MACHINE[2].split(",")

# The integer types that the CPU has a dot product instruction for.
DOT_DIGITS = ("int16", "int8")[: 1 + _HAS_VNNI] if MACHINE[0].startswith("x86_64") else ()
