"""Arithmetic on blocks, lane by lane."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from .block import Block, Operand, call, common, intrinsic_lanewise, lanewise, llvm_type, shuffle
from .target import REGISTER_BYTES
from .tracing import traced


@traced
def cast(block: Block, dtype: Any) -> Block:
    """Convert to a dtype, or to that of another block."""
    return block.astype(dtype.dtype if isinstance(dtype, Block) else dtype)


@traced
def as_float32(words: Block) -> Block:
    return words.view(np.float32)


@traced
def as_integer(values: Block) -> Block:
    return values.view(f"i{values.dtype.itemsize}")


@traced
def where(mask: Block, chosen: Operand, other: Operand) -> Block:
    return lanewise(mask.builder.select, mask, *common(chosen, other))


@traced
def minimum(first: Operand, second: Operand) -> Block:
    """`second` where either is NaN."""
    return where(first < second, first, second)


@traced
def maximum(first: Operand, second: Operand) -> Block:
    """`second` where either is NaN."""
    return where(first > second, first, second)


@traced
def multiply_add(first: Operand, second: Operand, total: Operand) -> Block:
    return intrinsic_lanewise("fmuladd", first, second, total)


@traced
def sqrt(block: Block) -> Block:
    return intrinsic_lanewise("sqrt", block)


@traced
def magnitude_bits(block: Block) -> Block:
    """Integers in the order of the absolute values, with NaN above infinity."""
    return as_integer(abs(block))


def polynomial(x: Block, coefficients: list[float]) -> Block:
    total: Operand = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(x, total, coefficient)
    return total


def _rounding_shift(x: Block) -> float:
    return 1.5 * 2.0 ** np.finfo(x.dtype).nmant


def _round(x: Block) -> tuple[Block, Block]:
    """The nearest integers, as floats and in the low bits of an integer block."""
    shifted = x + _rounding_shift(x)
    return shifted - _rounding_shift(x), shifted.view(f"i{x.dtype.itemsize}")


@traced
def round_to_integers(x: Block) -> tuple[Block, Block]:
    """The nearest integers, as floats and as integers."""
    whole, low_bits = _round(x)
    return whole, low_bits - int(np.array(_rounding_shift(x), x.dtype).view(low_bits.dtype))


@traced
def pack_digits(integers: Block, digits: Any) -> Block:
    """In the dtype of `digits`, packed into int32 lanes. Beyond its range, they stop at its ends."""
    limits = np.iinfo(digits.dtype)
    return minimum(maximum(integers, limits.min), limits.max).astype(digits.dtype).view(np.int32)


@traced
def exp2(x: Block) -> Block:
    """2 to the power `x`, to rounding, for `x` up to 0. It is 0 where it would be subnormal."""
    info = np.finfo(x.dtype)
    whole, low_bits = _round(x)
    degree = 6 if x.dtype.itemsize == 4 else 12
    fraction = polynomial(x - whole, [math.log(2) ** n / math.factorial(n) for n in range(degree + 1)])
    power = (fraction.view(low_bits.dtype) + (low_bits << info.nmant)).view(x.dtype)
    return where(x > info.minexp + 1, power, 0)


@traced
def log(x: Block) -> Block:
    """The natural logarithm of positive normal numbers."""
    integers, mantissa_bits = f"i{x.dtype.itemsize}", np.finfo(x.dtype).nmant
    root_half = int(np.array(math.sqrt(0.5), x.dtype).view(integers))
    exponent = (x.view(integers) - root_half) >> mantissa_bits
    mantissa = (x.view(integers) - (exponent << mantissa_bits)).view(x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    terms = 5 if x.dtype.itemsize == 4 else 10
    series = ratio * polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(terms)])
    return multiply_add(exponent.astype(np.int32).astype(x.dtype), math.log(2), series)


@traced
def bits(mask: Block) -> Block:
    """A row of booleans as an integer, with lane 0 in the lowest bit."""
    packed = mask.builder.bitcast(mask.rows[0], ir.IntType(mask.width))
    return mask.with_rows([mask.builder.zext(packed, ir.IntType(64))], np.int64)


@traced
def count_bits(word: Block) -> Block:
    return intrinsic_lanewise("ctpop", word)


@traced
def lowest_bit(word: Block) -> Block:
    return lanewise(lambda row: word.builder.cttz(row, ir.IntType(1)(0)), word)


_MULTIPLY_PAIRS = {16: "llvm.x86.sse2.pmadd.wd", 32: "llvm.x86.avx2.pmadd.wd", 64: "llvm.x86.avx512.pmaddw.d.512"}


@traced
def add_dots(digits: Any, total: Block, first: Block, second: Block) -> Block:
    """Add to each int32 lane the dot product of the digits packed in it. See `target.DOT_DIGITS`.

    The int8 digits of `first` are unsigned.
    """
    builder, lanes = total.builder, REGISTER_BYTES // 4
    register, halves = llvm_type(total.dtype, lanes), llvm_type(np.dtype(np.int16), 2 * lanes)

    def emit_register(sums: ir.Value, *factors: ir.Value) -> ir.Value:
        if digits.dtype == np.int8:
            return call(builder, f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}", register, sums, *factors)
        pairs = [builder.bitcast(factor, halves) for factor in factors]
        return builder.add(sums, call(builder, _MULTIPLY_PAIRS[REGISTER_BYTES], register, *pairs))

    def emit(*rows: ir.Value) -> ir.Value:
        spans = [range(start, start + lanes) for start in range(0, total.width, lanes)]
        parts = [emit_register(*(shuffle(builder, row, row, span) for row in rows)) for span in spans]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, low, high, range(2 * low.type.count)) for low, high in pairs]
        return parts[0]

    return lanewise(emit, total, first, second)
