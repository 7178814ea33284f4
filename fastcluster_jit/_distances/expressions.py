"""Runs a user's function once on symbols, and turns the array expression that it builds into vector code.

So ``np.abs(a - b).max()`` becomes one loop over the columns for a whole tile of pairs, with no arrays at all.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._runtime.foreign import TileBuilder
from .._simd.block import Block, Literal, intrinsic_lanewise
from .._simd.lanes import where

_MOST_NODES = 400
_INTRINSICS = {"absolute": "fabs", "fabs": "fabs", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_INTRINSICS |= {name: name for name in ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tanh", "floor", "ceil")}
_COMPARISONS = {
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}


def _choose(beats: Callable[[Block, Block], Block]) -> Callable[[Block, Block], Block]:
    """NaN wins, as in NumPy."""
    return lambda first, second: where(beats(first, second) | (first != first), first, second)


def _as_number(compare: Callable[[Block, Block], Block]) -> Callable[[Block, Block], Block]:
    return lambda first, second: compare(first, second).astype(first.dtype)


_OPERATIONS: dict[str, Callable[..., Block]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": lambda value: 0 - value,
    "square": lambda value: value * value,
    "maximum": _choose(operator.gt),
    "minimum": _choose(operator.lt),
    "power": lambda base, exponent: intrinsic_lanewise("pow", base, exponent),
    "where": lambda condition, chosen, other: where(condition != 0, chosen, other),
    **{name: _as_number(getattr(operator, short)) for name, short in _COMPARISONS.items()},
    **{name: lambda value, short=short: intrinsic_lanewise(short, value) for name, short in _INTRINSICS.items()},
}
_REDUCTIONS = {
    "sum": ("add", 0.0),
    "prod": ("multiply", 1.0),
    "max": ("maximum", -math.inf),
    "min": ("minimum", math.inf),
}


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A number or a vector that depends on the two rows. What it cannot stand for raises an error."""

    def __init__(self, operation: str, parts: tuple[Any, ...], length: int | None = None) -> None:
        self.operation, self.parts, self._length = operation, parts, length
        self.n_nodes: int = 1 + sum(part.n_nodes for part in parts if isinstance(part, Symbol))
        if self.n_nodes > _MOST_NODES:
            raise NotImplementedError("the expression is too long")

    @classmethod
    def of(cls, value: Any) -> Symbol:
        if isinstance(value, Symbol):
            return value
        values = np.array(value, np.float64)
        return (
            cls("constant", (float(values),))
            if not values.ndim
            else cls("table", (values.reshape(len(values)),), len(values))
        )

    @classmethod
    def apply(cls, operation: str, *operands: Any) -> Symbol:
        parts = tuple(map(cls.of, operands))
        (length,) = {part._length for part in parts} - {None} or {None}
        is_flag = [part.operation in _COMPARISONS for part in parts]
        if operation not in _OPERATIONS or (all(is_flag) and operation not in _COMPARISONS):
            raise NotImplementedError(operation)  # Booleans do not add up as numbers do.
        if operation == "power" and parts[1].operation == "constant" and (power := parts[1].parts[0]) in (0.5, 2, 3):
            return (
                np.sqrt(parts[0])
                if power == 0.5
                else np.square(parts[0]) * parts[0]
                if power == 3
                else np.square(parts[0])
            )  # type: ignore[return-value]
        return cls(operation, parts, length)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        target = options.pop("out", (None,))[0]
        # A vector that is changed in place may have another name too.
        if method != "__call__" or options or not (target is None or target._length is None):
            return NotImplemented
        return Symbol.dot(*operands) if ufunc is np.matmul else self.apply(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        name = {"amax": "max", "amin": "min", "inner": "dot", "count_nonzero": "_count"}.get(
            function.__name__, function.__name__
        )
        return self.apply("where", *operands) if name == "where" else getattr(Symbol, name)(*operands, **options)

    def _reduced(self, name: str) -> Symbol:
        return Symbol(name, (self, len(self)))

    def sum(self) -> Symbol:
        return self._reduced("sum")

    def prod(self) -> Symbol:
        return self._reduced("prod")

    def max(self) -> Symbol:
        return self._reduced("max")

    def min(self) -> Symbol:
        return self._reduced("min")

    def mean(self) -> Symbol:
        return self.sum() / len(self)

    def _count(self) -> Symbol:
        return Symbol.apply("not_equal", self, 0).sum()

    def dot(self, other: Any) -> Symbol:
        return Symbol.apply("multiply", self, other).sum()

    def norm(self, ord: float = 2) -> Symbol:
        if ord <= 0:
            raise NotImplementedError("norm")
        return (
            abs(self).max()
            if ord == math.inf
            else abs(self).sum()
            if ord == 1
            else (abs(self) ** ord).sum() ** (1 / ord)
        )

    def clip(self, low: Any, high: Any) -> Symbol:
        return Symbol.apply("minimum", Symbol.apply("maximum", self, low), high)

    def __len__(self) -> int:
        if self._length is None:
            raise TypeError("a number has no length")
        return self._length

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self._length is None else (self._length,)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: int | slice) -> Symbol:
        chosen = range(len(self))[key]
        if isinstance(chosen, range):
            return Symbol("part", (self, chosen.start, chosen.step), len(chosen))
        return Symbol("part", (self, chosen, 0))

    def __bool__(self) -> NoReturn:
        raise NotImplementedError("a branch on a value")


class Emitter:
    def __init__(self, tile: TileBuilder) -> None:
        self._tile, self.tables = tile, list[np.ndarray]()
        self._numbers: dict[int, Block] = {}

    def number(self, symbol: Symbol) -> Block:
        """Numbers are found before the loop of any vector that uses them, and once."""
        if id(symbol) not in self._numbers:
            self._prepare(symbol)
            self._numbers[id(symbol)] = self._value(symbol, Literal(self._tile.builder, 0))
        return self._numbers[id(symbol)]

    def _prepare(self, symbol: Symbol) -> None:
        for part in symbol.parts:
            if isinstance(part, Symbol):
                self._prepare(part) if part.shape else self.number(part)

    def _at(self, symbol: Symbol, column: Block) -> Block:
        return self._value(symbol, column) if symbol.shape else self.number(symbol)

    def _value(self, symbol: Symbol, column: Block) -> Block:
        tile, parts = self._tile, symbol.parts
        match symbol.operation:
            case "row":
                return tile.rows(column)
            case "point":
                return tile.points(column)
            case "constant" | "table":
                self.tables.append(np.array(parts[0], tile.dtype, ndmin=1))
                return tile.entry(self.tables[-1], column)
            case "part":
                return self._value(parts[0], column * parts[2] + parts[1])
            case name if name in _REDUCTIONS:
                combine, start = _OPERATIONS[_REDUCTIONS[name][0]], _REDUCTIONS[name][1]
                return tile.reduce(parts[1], start, lambda total, at: combine(self._value(parts[0], at), total))
        return _OPERATIONS[symbol.operation](*(self._at(part, column) for part in parts))
