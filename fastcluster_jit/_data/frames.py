"""Data frames of any library, as arrays. They go through Arrow, which pandas, Polars and the others all speak."""

from typing import Any

import numpy as np
lazy import pyarrow as arrow
lazy import pyarrow.compute
lazy from pyarrow import types
lazy from scipy.sparse import csc_array


class NotNumericError(ValueError, TypeError):
    """scikit-learn's callers expect a TypeError here."""


def is_frame(values: Any) -> bool:
    """Series and Arrow arrays count too."""
    kind = type(values)
    if hasattr(kind, "coords"):  # xarray offers Arrow a flat table.
        return False
    return hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__") or hasattr(kind, "iloc")


def _column_labels(frame: Any) -> list[Any] | None:
    labels = getattr(frame, "column_names" if hasattr(type(frame), "column_names") else "columns", None)
    return list(labels) if labels is not None and not _is_series(frame) else None


def _is_series(values: Any) -> bool:
    return hasattr(type(values), "dtype") or hasattr(type(values), "type")


def _is_list(kind: Any) -> bool:
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def _plain(kind: Any) -> Any:
    kind = getattr(kind, "storage_type", kind) if "tensor" in getattr(kind, "extension_name", "") else kind
    return kind.value_type if types.is_dictionary(kind) else kind


def holds_vectors(kind: Any) -> bool:
    return _is_list(_plain(kind)) and holds_numbers(_plain(kind).value_type)


def holds_numbers(kind: Any) -> bool:
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal
    return any(test(_plain(kind)) for test in tests)


def _is_primitive(kind: Any) -> bool:
    return types.is_floating(kind) or types.is_integer(kind)


def _numbers(column: Any) -> np.ndarray:
    """Nulls become NaN."""
    if column.null_count or not _is_primitive(column.type):
        column = column if types.is_floating(column.type) else column.cast(arrow.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def _vectors(column: Any, place: str, first_row: int) -> np.ndarray:
    if isinstance(column, arrow.ChunkedArray) and column.num_chunks == 1:
        column = column.chunk(0)
    column = column.cast(_plain(column.type))
    lengths = pyarrow.compute.list_value_length(column).fill_null(-1).to_numpy()
    width = lengths[0] if len(lengths) else getattr(column.type, "list_size", 0)
    if len(uneven := np.flatnonzero((lengths != width) | (lengths < 0))):
        row = uneven[0]
        found = "no vector" if lengths[row] < 0 else f"{lengths[row]} numbers, where the rows before have {width},"
        raise ValueError(f"{place} has {found} at row {first_row + row}. Remove or replace it.")
    return _numbers(pyarrow.compute.list_flatten(column)).reshape(len(lengths), width)


def _block(column: Any, place: str, first_row: int) -> np.ndarray:
    kind = _plain(column.type)
    if holds_vectors(kind):
        return _vectors(column, place, first_row)
    if holds_numbers(kind) or types.is_null(kind):
        return _numbers(column.cast(kind) if kind != column.type else column)[:, None]
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        example = next((value.as_py() for value in column if value.is_valid), "")
        raise ValueError(f"{place} holds text, such as {example!r}. Leave it out or encode it as numbers.")
    raise NotNumericError(f"{place} holds {kind}, which is not a number. Leave it out or encode it as numbers.")


def rows_of(table: Any, name: str, first_row: int = 0, labels: list[Any] | None = None) -> np.ndarray:
    """An Arrow table or batch as a matrix, in which each element of a vector is a column. One column is not copied."""
    kinds = set(table.schema.types)
    if len(table) and len(table.schema) > 1 and any(map(types.is_floating, kinds)) and all(map(_is_primitive, kinds)):
        # One call for all columns, which counts on wide tables.
        batch = table if isinstance(table, arrow.RecordBatch) else table.combine_chunks().to_batches()[0]
        if kinds not in ({arrow.float32()}, {arrow.float64()}):
            batch = batch.cast(arrow.schema([(label, arrow.float64()) for label in batch.schema.names]), safe=False)
        return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    pairs = zip(labels or table.column_names, table.columns, strict=True)
    blocks = [_block(column, f"column {label!r} of {name}", first_row) for label, column in pairs]
    if len(blocks) <= 1:
        return blocks[0] if blocks else np.empty((len(table), 0))
    dtypes, width = {block.dtype for block in blocks}, sum(block.shape[1] for block in blocks)
    order: Any = "F" if width == len(blocks) else "C"
    out = np.empty((len(table), width), dtypes.pop() if len(dtypes) == 1 else np.float64, order)
    return np.concatenate(blocks, axis=1, out=out)


def element_names(table: Any) -> list[str]:
    """The name of each column that `rows_of` gives, for a table whose first row is sound."""
    names = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if holds_vectors(column.type):
            names += [f"{name}[{at}]" for at in range(_vectors(column[:1], f"column {name!r}", 0).shape[1])]
        else:
            names.append(name)
    return names


def _from_pandas(column: Any, place: str) -> Any:
    column = column.sparse.to_dense() if hasattr(column, "sparse") else column
    try:
        return arrow.array(column, from_pandas=True)
    except (arrow.ArrowException, OverflowError) as error:
        text = next((value for value in column if isinstance(value, str | bytes)), None)
        if text is not None:
            return arrow.array([str(text)] * len(column))
        try:
            return arrow.array(column.to_numpy(np.float64, na_value=np.nan))
        except TypeError, ValueError, OverflowError:
            raise NotNumericError(f"{place} holds something that is not a number: {error}") from None


def as_table(frame: Any, name: str) -> Any:
    if hasattr(frame, "iloc"):
        # Column by column, since pandas allows repeated names and Arrow would take the index too.
        items = [(frame.name, frame)] if frame.ndim == 1 else list(frame.items())
        columns = [_from_pandas(column, f"column {label!r} of {name}") for label, column in items]
        return arrow.table(columns, [str(label) for label, _ in items])
    if _is_series(frame):
        column = frame if isinstance(frame, arrow.Array | arrow.ChunkedArray) else arrow.chunked_array(frame)
        return arrow.table([column], [getattr(frame, "name", "")])
    return frame if isinstance(frame, arrow.Table | arrow.RecordBatch) else arrow.table(frame)


def _is_sparse(kind: Any) -> bool:
    return getattr(kind, "fill_value", None) in (0,) and kind.kind in "biuf"


def _sparse_matrix(frame: Any, name: str) -> Any:
    rows, values = [], []
    for label, column in frame.items():
        if _is_sparse(column.dtype):
            rows.append(column.array.sp_index.indices)
            values.append(column.array.sp_values)
        else:
            dense = rows_of(as_table(column, name), name, labels=[label]).reshape(len(frame))
            rows.append(np.flatnonzero(dense))
            values.append(dense[rows[-1]])
    ends = np.cumsum([0, *map(len, rows)])
    return csc_array((np.concatenate(values), np.concatenate(rows), ends), frame.shape)


def frame_values(frame: Any, name: str, sparse: bool) -> Any:
    """A matrix, or one dimension for a series of single numbers. With `sparse`, sparse pandas columns stay so."""
    if hasattr(frame, "iloc"):
        kinds = set(frame.dtypes) if frame.ndim == 2 else {frame.dtype}
        if all(isinstance(kind, np.dtype) and kind.kind != "O" and kind.kind not in "mM" for kind in kinds):
            return frame.to_numpy(np.float64 if len(kinds) > 1 and all(k.kind != "c" for k in kinds) else None)
        if sparse and frame.ndim == 2 and any(map(_is_sparse, kinds)) and all(kind.kind in "biuf" for kind in kinds):
            return _sparse_matrix(frame, name)
    elif hasattr(frame, "dtypes") and len(kinds := set(frame.dtypes)) == 1 and str(*kinds) in ("Float32", "Float64"):
        return frame.to_numpy()  # Polars does this sooner than it hands over its columns, and often without a copy.
    try:
        table = as_table(frame, name)
    except arrow.ArrowException as error:
        raise NotNumericError(f"{name} holds something that is not a number: {error}") from None
    rows = rows_of(table, name, labels=_column_labels(frame))
    return rows[:, 0] if _is_series(frame) and not holds_vectors(table.schema.types[0]) else rows


def names_of(frame: Any, n_columns: int | None = None) -> list[str] | None:
    """None unless all are text. A matrix of `n_columns` may be wider than its frame, if that holds vectors."""
    names = _column_labels(frame) if is_frame(frame) else None
    if not names or not all(isinstance(name, str) for name in names):
        return None
    if n_columns in (None, len(names)):
        return names
    return element_names(as_table(frame.iloc[:1] if hasattr(frame, "iloc") else frame[:1], "X"))
