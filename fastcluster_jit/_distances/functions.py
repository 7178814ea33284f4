"""A user's function of two rows, as a norm."""

import copyreg
import functools
import math
import types
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._runtime.foreign import TileBuilder, is_plain_function, tile_by_pairs
from .expressions import Emitter, Symbol
from .kernels.norms import Norm
from .kernels.opaque import Opaque

_FUNCTIONS: dict[int, tuple[Callable[..., Any], Any]] = {}  # By the id of a norm's `culprits`, with its machine code.


class _Keyed:
    """A value that a cache knows by its key."""

    def __init__(self, key: Any, value: Any) -> None:
        self.key, self.value = key, value

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: Any) -> bool:
        return self.key == other.key


def _structure(part: Any) -> Any:
    if isinstance(part, Symbol):
        return part.operation, part.shape, *map(_structure, part.parts)
    return part.tobytes() if isinstance(part, np.ndarray) else part


def _expression(function: Callable[..., Any], n_columns: int) -> Symbol | None:
    """None unless the function is one array expression."""
    try:
        found = Symbol.of(function(Symbol("row", (), n_columns), Symbol("point", (), n_columns)))
    except Exception:  # Numba gets its turn, and the function's own errors show there.
        return None
    return None if found.shape else found


@functools.lru_cache(64)
def _from_expression(expression: _Keyed, dtype: np.dtype) -> tuple[int, Any]:
    tile = TileBuilder(dtype)
    emitter = Emitter(tile)
    address, library = tile.finish(emitter.number(expression.value))
    return address, (library, emitter.tables)


def _names(code: types.CodeType) -> list[str]:
    inner = (part for part in code.co_consts if isinstance(part, types.CodeType))
    return [*code.co_names, *(name for part in inner for name in _names(part))]


def _state(value: Any, names: list[str], depth: int = 0) -> Any:
    """A jitted function that is defined anew is another object, whereas an array may be changed in place."""
    if isinstance(value, types.ModuleType):
        return tuple(_state(vars(value)[name], names, depth + 1) for name in names if name in vars(value) and depth < 3)
    if isinstance(value, tuple):
        return tuple(_state(part, names, depth) for part in value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if is_plain_function(value) and depth < 6:
        return _contents(value, depth + 1)
    return value if callable(value) else repr(value)


def _contents(function: Any, depth: int = 0) -> Any:
    """The code and the values that it reads, which Numba takes as constants."""
    names, cells = _names(function.__code__), [cell.cell_contents for cell in function.__closure__ or ()]
    return function.__code__, _state(
        (function.__defaults__, *cells, *map(function.__globals__.get, names)), names, depth
    )


@functools.lru_cache(64)
def _from_code(function: _Keyed, n_columns: int, dtype: np.dtype) -> tuple[int, Any]:
    return tile_by_pairs(function.value, n_columns, dtype)


def norm_of_function(given: Any, n_columns: int, dtype: np.dtype) -> Opaque:
    function = getattr(given, "py_func", given)
    if (expression := _expression(function, n_columns)) is not None:
        address, code = _from_expression(_Keyed(_structure(expression), expression), dtype)
    elif not hasattr(function, "__code__") or hasattr(function, "__self__"):
        raise ValueError(f"Numba cannot compile the metric {given!r}. Pass a plain function of two rows.")
    else:
        address, code = _from_code(_Keyed(_contents(function), function), n_columns, dtype)
    norm = Opaque(address, np.zeros((3, n_columns), dtype), getattr(given, "triangle_inequality", False) is True)
    _FUNCTIONS[id(norm.culprits)] = function, code
    weakref.finalize(norm.culprits, _FUNCTIONS.pop, id(norm.culprits))
    return norm


def _recipe(norm: Opaque) -> tuple[Any, ...]:
    """An address means nothing in another process."""
    return norm_of_function, (_FUNCTIONS[id(norm.culprits)][0], norm.culprits.shape[1], norm.culprits.dtype)


copyreg.pickle(Opaque, _recipe)


def refuse_culprits(norm: Norm) -> NoReturn:
    """Calls the function again, in Python, for the pair on which it failed."""
    culprits = norm.culprits
    function, (_, row, center) = _FUNCTIONS[id(culprits)][0], culprits
    pair = " and ".join(np.array2string(each, threshold=8, separator=", ") for each in (row, center))
    try:
        with np.errstate(all="ignore"):
            value = float(function(row.copy(), center.copy()))
    except Exception as error:
        raise ValueError(f"The metric raised {type(error).__name__}: {error}, for the rows {pair}.") from error
    shown = "NaN" if math.isnan(value) else f"{value:g}"
    fault = f"returned {shown}" if not 0 <= value < 1e28 else f"returned {shown} in Python, but failed once compiled,"
    raise ValueError(
        f"The metric {fault} for the rows {pair}. A distance must be finite and not negative, and leave room for sums."
    )
