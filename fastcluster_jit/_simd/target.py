"""The vector registers of the CPU that Numba compiles for."""

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_PROBE = """
define {vector} @probe({vector} %x, {vector} %y) {{
  %z = {add} {vector} %x, %y
  ret {vector} %z
}}
"""


def _register_file(triple: str, cpu: str, features: str, vector: str, add: str) -> tuple[int, int]:
    """Bytes per register that adds such vectors, and the number of registers.

    A CPU's name implies features that the feature string leaves out, so ask LLVM what it emits.
    """
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    lines = machine.emit_assembly(llvm.parse_assembly(_PROBE.format(vector=vector, add=add))).splitlines()
    additions = "".join(line for line in lines if "add" in line)
    for register, shape in (("zmm", (64, 32)), ("ymm", (32, 16)), ("xmm", (16, 16))):
        if register in additions:
            return shape
    return 16, 32


with global_compiler_lock:
    MACHINE: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()
    REGISTER_BYTES, REGISTER_COUNT = _register_file(*MACHINE, "<16 x float>", "fadd")
    _SHORT_INTEGER_BYTES = _register_file(*MACHINE, "<32 x i16>", "add")[0]  # Half as many on AVX without AVX2.

_HAS_VNNI = ("+avx512vnni" if REGISTER_BYTES == 64 else "+avxvnni") in MACHINE[2].split(",")

# The integer types that the CPU has a dot product instruction for.
_HAS_DOTS = MACHINE[0].startswith("x86_64") and _SHORT_INTEGER_BYTES == REGISTER_BYTES
DOT_DIGITS = ("int16", "int8")[: 1 + _HAS_VNNI] if _HAS_DOTS else ()
