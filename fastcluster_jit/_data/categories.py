"""Tables with columns of categories, as matrices in which each category is a code."""

import math
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as arrow

from .arrays import FLOAT32, FLOAT64, as_array, as_matrix, common_dtype, require_matrix_shape
from .frames import NotNumericError, as_table, holds_numbers, is_frame, names_of, rows_of
from .kernels.columns import CODE_UNIT

_UNSEEN = -1


def _is_gap(value: Any) -> bool:
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or type(value).__name__ in ("NAType", "NaTType")
    )


def _as_arrow(column: Any, place: str) -> Any:
    try:
        return arrow.array(column, from_pandas=True)
    except arrow.ArrowException, OverflowError:
        if strangers := [value for value in column if isinstance(value, dict | list | set)]:
            raise NotNumericError(
                f"{place} holds {strangers[0]!r}. Each argument must be a string or a number."
            ) from None
        return arrow.array([None if _is_gap(value) else str(value) for value in column])


class Table:
    """Rows in memory, by column."""

    def __init__(self, X: Any) -> None:
        self.names, self._array = names_of(X), None
        if hasattr(X, "__dask_graph__"):
            raise ValueError("X must be in memory here, but is a Dask collection. Pass X.compute().")
        if hasattr(X, "iloc") and X.ndim == 2:
            self._columns = [_as_arrow(column, f"column {label!r} of X") for label, column in X.items()]
        elif is_frame(X) and self.names:
            self._columns = [column.combine_chunks() for column in as_table(X, "X").columns]
        else:
            self._array = as_array(X, "X")
            require_matrix_shape(self._array.shape)
            native = self._array.astype(self._array.dtype.newbyteorder("="), copy=False)
            self._columns = list(native.astype(FLOAT32).T if native.dtype.char in "eE" else native.T)
        self.shape = len(self._columns[0]) if self._columns else 0, len(self._columns)
        require_matrix_shape(self.shape)

    @property
    def is_text(self) -> bool:
        return self._array is not None and self._array.dtype.kind in "US"

    def _place(self, at: int) -> str:
        return f"column {self.names[at] if self.names else at!r} of X"

    def _arrow(self, at: int) -> Any:
        return self._columns[at] if self._array is None else _as_arrow(self._columns[at], self._place(at))

    def holds_categories(self, at: int) -> bool:
        """Text, flags, and whatever a frame calls categorical."""
        if self._array is not None and self._array.dtype.kind in "iuf":
            return False
        kind, types = self._arrow(at).type, arrow.types
        is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
        return is_text or types.is_dictionary(kind) or types.is_boolean(kind)

    def numbers(self, at: int) -> np.ndarray:
        column = self._columns[at]
        if self._array is not None and self._array.dtype.kind in "biuf":
            return column
        if self.is_text:
            try:
                return column.astype(FLOAT64)
            except ValueError as error:
                raise ValueError(f"{self._place(at)} is not named as categorical, and {error}.") from None
        column = self._arrow(at)
        return rows_of(arrow.table([column], ["column"]), "X", labels=[self.names[at] if self.names else at]).reshape(
            self.shape[0]
        )

    def categories(self, at: int) -> tuple[list[Any], np.ndarray]:
        """The distinct values, and each row's place among them. A gap's is one past the end."""
        column = self._arrow(at)
        if arrow.types.is_nested(column.type):
            raise NotNumericError(f"{self._place(at)} holds {column.type}. Each argument must be a string or a number.")
        encoded = column if arrow.types.is_dictionary(column.type) else column.dictionary_encode()
        levels = encoded.dictionary
        keeps_type = (holds_numbers(levels.type) and not arrow.types.is_decimal(levels.type)) or not len(levels)
        values = (levels if keeps_type else levels.cast(arrow.large_string())).to_pylist()
        return values, encoded.indices.cast(arrow.int32()).fill_null(len(values)).to_numpy()


def _texts(value: Any) -> list[str]:
    """How a file may spell a category."""
    text = str(value)
    if isinstance(value, bool):
        return [text, text.lower(), text.upper()]
    return [text, text.removesuffix(".0")] if isinstance(value, float) else [text]


def _code(value: Any, known: dict[Any, int]) -> float:
    if _is_gap(value) or value in (math.inf, -math.inf):
        return math.nan if _is_gap(value) else value
    return known[value] if value in known else next((known[text] for text in _texts(value) if text in known), _UNSEEN)


class Coding(NamedTuple):
    categorical: np.ndarray  # A flag for each column.
    levels: list[np.ndarray]  # For each column of categories, its values in order. A code is a place among them.

    @classmethod
    def learned(cls, table: Table, categorical: np.ndarray) -> tuple[Coding, np.ndarray]:
        """The coding, and the matrix of the rows."""
        found = [table.categories(at) for at in np.flatnonzero(categorical).tolist()]
        used = [
            (values, np.flatnonzero(np.bincount(places, minlength=len(values))[: len(values)]))
            for values, places in found
        ]
        coding = cls(
            categorical,
            [
                np.array(sorted({values[at] for at in places if not _is_gap(values[at])}), object)
                for values, places in used
            ],
        )
        return coding, coding._matrix(table, found)

    def encode(self, table: Table) -> np.ndarray:
        return self._matrix(table, [table.categories(at) for at in np.flatnonzero(self.categorical).tolist()])

    def _matrix(self, table: Table, found: list[tuple[list[Any], np.ndarray]]) -> np.ndarray:
        numbers = {at: table.numbers(at) for at in np.flatnonzero(~self.categorical).tolist()}
        is_narrow = (
            all(common_dtype(column) == FLOAT32 for column in numbers.values())
            and max(map(len, self.levels), default=0) < 2**24
        )
        columns = np.empty(table.shape[::-1], FLOAT32 if numbers and is_narrow else FLOAT64)
        for at, column in numbers.items():
            columns[at] = column
        for at, levels, (values, places) in zip(
            np.flatnonzero(self.categorical).tolist(), self.levels, found, strict=True
        ):
            known = {level: code for code, level in enumerate(levels.tolist())}
            if not known.keys() >= set(values):
                known = {text: code for level, code in known.items() for text in _texts(level)} | known
            codes = [_code(value, known) for value in values]
            np.take(np.array([*codes, np.nan], columns.dtype) * CODE_UNIT, places, out=columns[at], mode="clip")
        return as_matrix(np.ascontiguousarray(columns.T))

    def decode(self, matrix: np.ndarray) -> np.ndarray:
        """Floats if they can hold every category exactly, and otherwise objects."""
        rows = matrix.astype(object)
        for at, levels in zip(np.flatnonzero(self.categorical), self.levels, strict=True):
            rows[:, at] = np.array([*levels, None], object)[(matrix[:, at] / CODE_UNIT).astype(np.intp)]
        limit = 2 ** np.finfo(matrix.dtype).nmant
        is_exact = all(
            type(level) in (int, float) and abs(level) <= limit and float(matrix.dtype.type(level)) == level
            for levels in self.levels
            for level in levels
        )
        return rows.astype(matrix.dtype) if is_exact else rows
