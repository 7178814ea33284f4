"""Turns what users pass into numeric arrays, or says what is wrong with it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .csr import Csr
from .frames import NotNumericError, frame_values, is_frame, names_of

MOST_ROWS = 2**31 - 2**20  # Row numbers are int32, and kernels count a little past the end.

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def common_dtype(first: np.ndarray, second: np.ndarray | None = None) -> np.dtype:
    """The dtype to compute in: float32 if the arrays are that or bfloat16, and otherwise float64."""
    return FLOAT32 if first.dtype.char in "fE" and (second is None or second.dtype.char in "fE") else FLOAT64


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    numbers = np.empty(array.shape, np.float64)
    for column, values in enumerate(array.T):
        place = f"column {column} of {name}"
        text = next((value for value in values if isinstance(value, str | bytes)), None)
        if text is not None:
            raise ValueError(f"{place} holds text, such as {str(text)!r}. Leave it out or encode it as numbers.")
        try:
            numbers[:, column] = values
        except (TypeError, ValueError, OverflowError) as error:
            raise NotNumericError(f"{place} holds something that is not a number: {error}") from None
    return numbers


def as_array(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "tocsr"):
        if name == "X" or name.startswith("chunk"):
            raise NotNumericError(f"{name} is sparse, and dense data is required. Convert it with .toarray().")
        values = values.toarray()  # Centres and other parameters are dense in any case.
    if hasattr(values, "for_one_call"):
        raise ValueError(f"{name} must be in memory here, but is a stream. Loop over it to get its blocks as arrays.")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    elif is_frame(values):
        values = frame_values(values, name, sparse=False)
    elif str(getattr(values, "dtype", "")) == "torch.bfloat16":
        values = values.float()  # PyTorch will not hand this dtype to NumPy.
    elif hasattr(values, "collect") and hasattr(type(values), "collect_schema"):
        raise ValueError(f"{name} is a lazy frame. Pass {name}.collect(), or give its files to scan.")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and array.ndim == 1 and len(array) and np.ndim(array[0]) == 1:
            array = np.array(array.tolist())  # A vector in each cell.
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: {error}") from None
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.array(values, dtype=object)  # NumPy has turned the numbers into text as well.
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if array.dtype.isbuiltin == 2 and np.can_cast(array.dtype, FLOAT32):  # The narrow floats of ml_dtypes.
        return array if array.dtype.name == "bfloat16" else array.astype(FLOAT32)
    if array.dtype.kind not in "biufOUST":
        raise ValueError(f"{name} must hold numbers, not dtype {array.dtype}.")
    return array


def _reshaping_advice(shape: tuple[int, ...], name: str) -> str:
    reshape = f"np.asarray({name}).reshape"
    if len(shape) < 2:
        return f"{reshape}(-1, 1) if it has one column, or {reshape}(1, -1) if it is one row"
    return (
        f"{reshape}({shape[0]}, -1) to cluster its {shape[0]} items, such as whole images, or with "
        f"{reshape}(-1, {shape[-1]}) to cluster what lies along its last axis, such as the colours of pixels"
    )


def require_matrix_shape(shape: tuple[int, ...], name: str = "X") -> None:
    if len(shape) != 2 and shape != (0,):
        raise ValueError(
            f"{name} must be 2-D, with a row for each point, but is {len(shape)}-D with shape {shape}. "
            f"Reshape your data with {_reshaping_advice(shape, name)}."
        )
    if 0 in shape:
        missing, counted = ("columns", "feature") if shape[0] else ("rows", "sample")
        raise ValueError(
            f"{name} has no {missing}: found 0 {counted}(s) (shape={shape}) while a minimum of 1 is required."
        )


def as_matrix(values: Any, name: str = "X", sparse: bool = False) -> Any:
    """A 2-D numeric array with at least one row and column, or a `Csr`. Arrays keep their memory and layout."""
    if type(values) is not np.ndarray and is_frame(values):
        values = frame_values(values, name, sparse)
    if type(values) is np.ndarray and values.dtype.char in "fd":
        array: Any = values
    elif sparse and hasattr(values, "tocsr"):
        require_matrix_shape(values.shape, name)
        as_array(np.empty(0, values.dtype), name)
        array = Csr(values)
    else:
        array = as_array(values, name)
    if array.ndim != 2 or not array.size:
        require_matrix_shape(array.shape, name)
    if len(array) > MOST_ROWS:
        raise ValueError(f"{name} has {len(array):,} rows, and one call takes at most {MOST_ROWS:,}.")
    if array.dtype.kind in "OUST":
        return _from_objects(array, name)
    return array.astype(np.float64) if array.dtype.char == "g" and not isinstance(array, Csr) else array


class NonFiniteError(ValueError):
    """Its `args` are the array's name, the value, the row and the column, and perhaps advice."""

    def __str__(self) -> str:
        return "{} contains {} at row {}, column {!r}. Remove or replace it{}.".format(*self.args, "")

    def named(self, names: list[str] | None, may_ignore: bool = False) -> NonFiniteError:
        name, value, row, column = self.args[:4]
        column = names[column] if names and name == "X" and isinstance(column, int) else column
        advice = ', or pass missing="ignore"' * (may_ignore and value == "NaN" and name in ("X", "the data"))
        return type(self)(name, value, row, column, advice or "".join(self.args[4:]))


class EmptyColumnError(NonFiniteError):
    def __str__(self) -> str:
        return f"column {self.args[3]!r} of X has no observed value. Leave it out."


def _width_of(frame: Any) -> int | None:
    """None for a frame with categories, which holds no vectors."""
    try:
        return as_matrix(frame, sparse=True).shape[1]
    except ValueError:
        return None


def naming_columns[Function: Callable[..., Any]](function: Function) -> Function:
    """Makes an error of a value in the function's `X` give the column's name. Kernels see only its number."""

    @functools.wraps(function)
    def wrapper(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except NonFiniteError as error:
            given = inspect.signature(function).bind(*args, **options).arguments
            X, estimator = given["X"], given.get("self", given.get("estimator"))
            in_memory = is_frame(X) and not hasattr(X, "dask")
            names = names_of(X, _width_of(X)) if in_memory else None
            raise error.named(names, getattr(estimator, "missing", None) == "error") from None

    return cast(Function, wrapper)


def require_finite(
    array: Any, name: str, first_row: int = 0, column_names: list[str] | None = None, allows_gaps: bool = False
) -> None:
    entries = array.matrix.data if isinstance(array, Csr) else array
    finite = ~np.isinf(entries) if allows_gaps else np.isfinite(entries)
    if not finite.all():
        at: Any = np.unravel_index(np.argmin(finite), entries.shape)
        value = "NaN" if np.isnan(entries[at]) else "infinity"
        if isinstance(array, Csr):
            at = np.searchsorted(array.matrix.indptr, at[0], side="right") - 1, array.matrix.indices[at]
        if array.ndim != 2:
            raise ValueError(f"{name} contains {value} at index {list(map(int, at))}. Remove or replace it.")
        raise NonFiniteError(name, value, first_row + int(at[0]), column_names[at[1]] if column_names else int(at[1]))


def subject(name: str, title: str | None) -> str:
    """`title` is what scikit-learn's messages call a parameter, and what programs look for in them."""
    return name if title is None else f"{name}: The parameter '{title}'"


def as_parameter(values: Any, name: str, shape: tuple[int, ...], title: str | None = None) -> np.ndarray:
    """A finite float64 array of exactly this shape, which may share memory with `values`."""
    array = as_array(values, name)
    if array.shape != shape:
        raise ValueError(f"{subject(name, title)} should have the shape of {shape}, but got {array.shape}.")
    if array.dtype.kind in "OUST":
        array = _from_objects(array.reshape(-1, shape[-1] if len(shape) > 1 else 1), name).reshape(shape)
    array = np.asarray(array, np.float64, order="C")
    array = array if array.flags.aligned else array.copy()
    require_finite(array, name)
    return array


def require_weight(largest: float) -> None:
    if largest == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be a non-zero number.")
    if not 1e-100 <= largest <= 1e100:
        raise ValueError(f"the largest sample_weight is {largest:g}, outside 1e-100 to 1e100. Rescale the weights.")


def as_weights(values: Any, n_rows: int, part: bool = False) -> np.ndarray | None:
    """A `part` of the weights may be all zero."""
    if values is None:
        return None
    weights = as_parameter(np.full(n_rows, values) if np.isscalar(values) else values, "sample_weight", (n_rows,))
    if weights.min(initial=0) < 0:
        at = int(np.argmax(weights < 0))
        raise ValueError(f"sample_weight must not be negative, but is {weights[at]} at index {at}.")
    if not part:
        require_weight(weights.max(initial=0))
    return weights


def weighted_sum(values: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """The sum in float64, and the total weight."""
    if weights is None:
        return float(values.sum(dtype=np.float64)), len(values)
    return float((values * weights).sum()), float(weights.sum())


def at_least(n_rows: int, count: int) -> np.ndarray:
    """Row numbers, repeated if need be until there are `count`."""
    return np.arange(max(n_rows, count)) % n_rows


def as_centers(values: Any, name: str, X: np.ndarray) -> np.ndarray:
    centers = as_matrix(values, name)
    if centers.shape[1] != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns (features), but {name} has {centers.shape[1]}.")
    require_finite(centers, name)
    return centers


def require_same_order(names: list[str] | None, centers: Any, name: str) -> None:
    """Refuses a frame of centres that has columns of X in other places."""
    found = names_of(centers) if names else None
    if names and found and found != names and set(found) & set(names):
        raise ValueError(f"{name} has the columns {found}, but X has {names}, in that order.")


def as_labels(values: Any, n_rows: int) -> np.ndarray:
    """int32 labels that count up from 0."""
    array = np.asarray(values)
    if array.shape != (n_rows,):
        raise ValueError(f"labels must have shape {(n_rows,)}, but has shape {array.shape}.")
    if array.dtype.kind == "f":
        require_finite(array, "labels")
    names, labels = np.unique(array.astype(str) if array.dtype.kind == "O" else array, return_inverse=True)
    if not 1 < len(names) < n_rows:
        raise ValueError(f"Number of labels is {len(names)}. Valid values are 2 to n_samples - 1 (inclusive).")
    return labels.astype(np.int32)
