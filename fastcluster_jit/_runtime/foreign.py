"""Machine code for a user's distance, which is made apart from the kernels and is never cached on disk.

A tile function takes the address of a strip of a panel, the bytes from one of its columns to the next, the addresses of
`HEIGHT` points, and room for `HEIGHT` rows of costs.
"""

import itertools
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from .._compiler.linking import level_context
from .._simd.block import INDEX, Block, llvm_type
from .._simd.target import REGISTER_BYTES, REGISTER_COUNT
from .._simd.tracing import TracedArray, traced

HEIGHT = 4
_WORD = cgutils.intp_t
_PROTOTYPE = ir.FunctionType(ir.VoidType(), [_WORD] * (3 + HEIGHT))
_numbers = itertools.count()


def strip_width(dtype: np.dtype) -> int:
    return REGISTER_COUNT // 8 * REGISTER_BYTES // dtype.itemsize


@traced
def call_tile(
    address: Block,
    made_for: TracedArray,
    like: Block,
    panel: TracedArray,
    lane: Block,
    points: TracedArray,
    which: Block,
) -> Block:
    builder = address.builder
    if (like.height, like.width, like.dtype) != (HEIGHT, strip_width(like.dtype), made_for.dtype):
        raise TypeError("a function's tile is one strip by four points, of the dtype that it was made for")
    out = cgutils.alloca_once(builder, llvm_type(like.dtype, like.width), HEIGHT)
    places = [*panel.pointers([lane * 0, lane]), *points.pointers([which]), out]
    strip, *others = (builder.ptrtoint(place, _WORD) for place in places)
    builder.call(builder.inttoptr(address.rows[0], _PROTOTYPE.as_pointer()), [strip, panel.strides[0].rows[0], *others])
    return like.with_rows([builder.load(builder.gep(out, [_WORD(row)])) for row in range(HEIGHT)])


class TileBuilder:
    """Emits a tile function from operations on blocks."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self._module = dtype, level_context().create_module("tile")
        self._function = ir.Function(self._module, _PROTOTYPE, f"tile.{next(_numbers)}")
        self.builder = ir.IRBuilder(self._function.append_basic_block())
        self._strip, self._stride, *self._points, self._out = (
            Block(self.builder, INDEX, [word]) for word in self._function.args
        )

    def _read(self, addresses: list[Block], width: int, dtype: np.dtype) -> Block:
        pointers = (self.builder.inttoptr(each.rows[0], llvm_type(dtype, width).as_pointer()) for each in addresses)
        return Block(self.builder, dtype, [self.builder.load(pointer, align=1) for pointer in pointers])

    def rows(self, column: Block) -> Block:
        return self._read([self._strip + column * self._stride], strip_width(self.dtype), self.dtype)

    def points(self, column: Block) -> Block:
        return self._read([point + column * self.dtype.itemsize for point in self._points], 1, self.dtype)

    def entry(self, values: np.ndarray, at: Block) -> Block:
        """The array, which has the tile's dtype, must outlive the code."""
        return self._read([at * values.itemsize + values.ctypes.data], 1, self.dtype)

    def reduce(self, count: int, start: float, fold: Callable[[Block, Block], Block]) -> Block:
        """`fold(total, column)` for each of `count` columns."""
        builder, kind = self.builder, llvm_type(self.dtype, strip_width(self.dtype))
        places = [cgutils.alloca_once_value(builder, kind([start] * kind.count)) for _ in range(HEIGHT)]
        with cgutils.for_range(builder, _WORD(count)) as loop:
            total = fold(
                Block(builder, self.dtype, list(map(builder.load, places))), Block(builder, INDEX, [loop.index])
            )
            for place, row in zip(places, total.rows, strict=True):
                builder.store(row, place)
        return Block(builder, self.dtype, list(map(builder.load, places)))

    @global_compiler_lock
    def finish(self, costs: Block) -> tuple[int, Any]:
        """The address, and what keeps it valid."""
        width = strip_width(self.dtype)
        for number, row in enumerate(costs.broadcast(HEIGHT, width)):
            place = (self._out + number * width * self.dtype.itemsize).rows[0]
            self.builder.store(row, self.builder.inttoptr(place, row.type.as_pointer()), align=1)
        self.builder.ret_void()
        library = level_context().codegen().create_library(self._function.name)
        library.add_ir_module(self._module)
        return library.get_pointer_to_function(self._function.name), library


def is_plain_function(value: Any) -> bool:
    """Numba has versions of its own of NumPy's."""
    return isinstance(value, FunctionType) and not (value.__module__ or "").startswith("numpy")


def _jitted(function: Any, done: dict[Any, Any]) -> Any:
    """A copy for Numba, which calls such copies in the place of the plain functions that it names."""
    if function not in done:
        scope, cells = (
            dict(function.__globals__),
            tuple(CellType(cell.cell_contents) for cell in function.__closure__ or ()),
        )
        done[function] = numba.njit(
            FunctionType(function.__code__, scope, None, function.__defaults__, cells), boundscheck=True
        )
        scope |= {
            name: _jitted(scope[name], done)
            for name in function.__code__.co_names
            if is_plain_function(scope.get(name))
        }
        for cell in cells:
            cell.cell_contents = (
                _jitted(cell.cell_contents, done) if is_plain_function(cell.cell_contents) else cell.cell_contents
            )
    return done[function]


def tile_by_pairs(function: Callable[..., Any], n_columns: int, dtype: np.dtype) -> tuple[int, Any]:
    """Numba compiles the function, which is called for one pair at a time. If it raises, the cost is NaN."""
    element, width = numba.from_dtype(dtype), strip_width(dtype)
    row_type, pointer = types.Array(element, 1, "C", readonly=True), types.CPointer(element)
    try:
        inner = _jitted(function, {})
        compiled = numba.njit(types.float64(row_type, row_type))(lambda row, point: inner(row, point))
    except Exception as error:  # Numba raises many kinds, and some are not its own.
        reason = " ".join(
            [line for line in str(error).splitlines() if line.strip() and "Failed in nopython" not in line][:3]
        )
        raise ValueError(
            f"Numba cannot compile the metric as a function that reads two rows and returns a number: {reason}"
        ) from error

    @numba.njit
    def cost(row: np.ndarray, point: np.ndarray) -> float:
        try:
            return compiled(row, point)
        except Exception:
            return np.nan

    @numba.cfunc(types.void(pointer, types.intp, *[pointer] * (HEIGHT + 1)))
    def tile(strip: Any, stride: int, first: Any, second: Any, third: Any, fourth: Any, out: Any) -> None:
        row = np.empty(n_columns, element)
        for lane in range(width):
            for column in range(n_columns):
                row[column] = strip[column * (stride // row.itemsize) + lane]
            for number, point in enumerate((first, second, third, fourth)):
                out[number * width + lane] = cost(row, numba.carray(point, n_columns))

    return tile.address, tile
