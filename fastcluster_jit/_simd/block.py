"""`Block`: a small matrix held in vector registers.

A Block exists only while a kernel compiles. Its operators emit LLVM instructions, and broadcast
as NumPy's do, so that `row - column` is a whole register tile of differences.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

I32 = ir.IntType(32)
BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)

_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_INSTRUCTIONS = {"f": ("fadd", "fsub", "fmul"), "i": ("add", "sub", "mul"), "u": ("add", "sub", "mul")}


def llvm_type(dtype: np.dtype, width: int = 1) -> ir.Type:
    element = _FLOATS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if width == 1 else ir.VectorType(element, width)


def llvm_suffix(dtype: np.dtype, width: int) -> str:
    """The type's part in the name of an overloaded LLVM intrinsic."""
    element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    return element if width == 1 else f"v{width}{element}"


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
    """Pick `lanes` from the two vectors laid end to end."""
    if len(lanes) == 1:
        source, lane = divmod(lanes[0], first.type.count)
        return builder.extract_element((first, second)[source], I32(lane))
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


class Block:
    """`height` rows of `width` lanes. A 1 x 1 block is an ordinary scalar."""

    def __init__(self, builder: ir.IRBuilder, dtype: Any, rows: Sequence[ir.Value]) -> None:
        self.builder = builder
        self.dtype = np.dtype(dtype)
        self.rows = list(rows)
        self.height = len(self.rows)
        self.width: int = getattr(self.rows[0].type, "count", 1)

    def with_rows(self, rows: Sequence[ir.Value], dtype: Any = None) -> Block:
        return Block(self.builder, self.dtype if dtype is None else dtype, rows)

    def __getitem__(self, rows: int | slice) -> Block:
        return self.with_rows(self.rows[rows] if isinstance(rows, slice) else [self.rows[rows]])

    def astype(self, dtype: Any) -> Block:
        source, target = self.dtype, np.dtype(dtype)
        grows = target.itemsize > source.itemsize or source == BOOL
        if source == target:
            return self
        if source.kind == target.kind == "f":
            name = "fpext" if grows else "fptrunc"
        elif source.kind == "f":
            name = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if grows else "trunc"
        convert = getattr(self.builder, name)
        return self.with_rows([convert(row, llvm_type(target, self.width)) for row in self.rows], target)

    def view(self, dtype: Any) -> Block:
        """The same bits, read as another type."""
        dtype = np.dtype(dtype)
        target = llvm_type(dtype, self.width * self.dtype.itemsize // dtype.itemsize)
        return self.with_rows([self.builder.bitcast(row, target) for row in self.rows], dtype)

    def broadcast(self, height: int, width: int) -> list[ir.Value]:
        if self.height not in (1, height) or self.width not in (1, width):
            raise TypeError(f"cannot broadcast {self.height} x {self.width} to {height} x {width}")
        rows = self.rows
        if self.width != width:
            blank = llvm_type(self.dtype, width)(ir.Undefined)
            rows = [self.builder.insert_element(blank, row, I32(0)) for row in rows]
            rows = [shuffle(self.builder, row, blank, [0] * width) for row in rows]
        return rows * (height // self.height)

    def _arithmetic(self, operation: int, *operands: Operand) -> Block:
        left, right = common(*operands)
        return lanewise(getattr(self.builder, _INSTRUCTIONS[left.dtype.kind][operation]), left, right)

    def _compare(self, symbol: str, other: Operand) -> Block:
        left, right = common(self, other)
        names = {"f": "fcmp_unordered" if symbol == "!=" else "fcmp_ordered", "i": "icmp_signed"}
        compare = getattr(self.builder, names.get(left.dtype.kind, "icmp_unsigned"))
        return lanewise(lambda a, b: compare(symbol, a, b), left, right, dtype=BOOL)

    def __add__(self, other: Operand) -> Block:
        return self._arithmetic(0, self, other)

    def __sub__(self, other: Operand) -> Block:
        return self._arithmetic(1, self, other)

    def __rsub__(self, other: Operand) -> Block:
        return self._arithmetic(1, other, self)

    def __mul__(self, other: Operand) -> Block:
        return self._arithmetic(2, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Block:
        return lanewise(self.builder.fdiv, *common(self, other))

    def __rtruediv__(self, other: Operand) -> Block:
        return lanewise(self.builder.fdiv, *common(other, self))

    def __and__(self, other: Operand) -> Block:
        return lanewise(self.builder.and_, *common(self, other))

    def __or__(self, other: Operand) -> Block:
        return lanewise(self.builder.or_, *common(self, other))

    def __xor__(self, other: Operand) -> Block:
        return lanewise(self.builder.xor, *common(self, other))

    def __lshift__(self, other: Operand) -> Block:
        return lanewise(self.builder.shl, *common(self, other))

    def __rshift__(self, other: Operand) -> Block:
        return lanewise(self.builder.ashr, *common(self, other))

    def __lt__(self, other: Operand) -> Block:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Block:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Block:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Block:
        return self._compare(">=", other)

    def __eq__(self, other: Operand) -> Block:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Operand) -> Block:  # type: ignore[override]
        return self._compare("!=", other)

    def __abs__(self) -> Block:
        return intrinsic_lanewise("fabs", self)


class Literal(Block):
    """An integer that is known while compiling, so it can also be a height or a width."""

    def __init__(self, builder: ir.IRBuilder, value: int) -> None:
        super().__init__(builder, np.int64, [ir.IntType(64)(value)])
        self._value = value

    def __index__(self) -> int:
        return self._value


def lane_count(like: Block | int) -> int:
    """A width, given as a number or as a block that has it."""
    if isinstance(like, Literal | int):
        return operator.index(like)
    if like.width == 1:
        raise TypeError("a width must be a block or a constant's name, not a number that is computed")
    return like.width


Operand = Any  # A Block, or a scalar that is broadcast to one.


def common(*operands: Operand) -> list[Block]:
    """Give every operand one dtype. Scalars adopt the dtype of the vectors."""
    blocks = [operand for operand in operands if isinstance(operand, Block)]
    vectors = [block for block in blocks if block.height * block.width > 1]
    lead = (vectors or [block for block in blocks if not isinstance(block, Literal)] or blocks)[0]
    if any(vector.dtype != lead.dtype for vector in vectors):
        raise TypeError(f"mixed vector dtypes: {[str(vector.dtype) for vector in vectors]}")
    number = float if lead.dtype.kind == "f" else int
    return [
        operand.astype(lead.dtype)
        if isinstance(operand, Block)
        else lead.with_rows([llvm_type(lead.dtype)(number(operand))])
        for operand in operands
    ]


def lanewise(emit: Callable[..., ir.Value], *blocks: Block, dtype: Any = None) -> Block:
    """Broadcast the blocks together and emit one instruction for each row."""
    height, width = max(block.height for block in blocks), max(block.width for block in blocks)
    operands = zip(*(block.broadcast(height, width) for block in blocks), strict=True)
    return blocks[-1].with_rows([emit(*row) for row in operands], dtype)


def intrinsic_lanewise(name: str, *operands: Operand) -> Block:
    blocks = common(*operands)
    suffix = llvm_suffix(blocks[0].dtype, max(block.width for block in blocks))
    return lanewise(lambda *row: call(blocks[0].builder, f"llvm.{name}.{suffix}", row[0].type, *row), *blocks)
