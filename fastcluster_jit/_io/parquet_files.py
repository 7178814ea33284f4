"""Parquet files, read a batch at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyarrow as arrow
lazy from pyarrow import parquet

from .._data.frames import element_names, holds_numbers, holds_vectors, rows_of
from .blocks import BLOCK_BYTES, rows_per_block
from .tables import PICK_COLUMNS, Batches, Choice, EmptyFileError, Heading, select_columns


def _choose(kinds: list[tuple[str, Any]], n_stored: int, choice: Choice) -> tuple[list[str], tuple[str, ...]]:
    """The names to read and those left out. Columns from `n_stored` on are keys in the names of folders."""
    names = [name for name, _ in kinds]
    vectors = {name for name, kind in kinds if holds_vectors(kind)}
    faults = {
        at: f"column {name!r} holds {kind}, not numbers. {PICK_COLUMNS}"
        for at, (name, kind) in enumerate(kinds)
        if not (holds_numbers(kind) or name in vectors)
    }
    if choice.columns is None:
        alone = choice.vectors_alone and bool(vectors)
        aside = {
            at: faults.get(at, "") for at in range(n_stored) if at in faults or (alone and names[at] not in vectors)
        }
        chosen, left_out = choice._replace(
            excluded=tuple(name for name in choice.excluded if name not in names[n_stored:])
        ).positions(names[:n_stored], aside)
        return [names[at] for at in chosen], (
            *left_out,
            *(name for name in names[n_stored:] if name not in choice.excluded),
        )
    # A model knows a vector by the names of its elements.
    owners = [re.sub(r"\[\d+\]$", "", column) if isinstance(column, str) else None for column in choice.columns]
    asked = [owner if owner in vectors else column for column, owner in zip(choice.columns, owners, strict=True)]
    chosen = choice._replace(columns=list(dict.fromkeys(asked)) if vectors else asked).positions(names, {})[0]
    if refused := [faults[at] for at in chosen if at in faults]:
        raise ValueError(refused[0])
    return [names[at] for at in chosen], ()


def read_parquet(path: Path, choice: Choice, keys: dict[str, Any]) -> Batches:
    """`keys` are the values that the names of the file's folders give, as in `year=2020`."""
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**18) as file:
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", []) if choice.columns is None else []
        kinds = [(field.name, field.type) for field in schema if field.name not in index]
        keys = {name: arrow.scalar(value) for name, value in keys.items() if name not in schema.names}
        chosen, left_out = _choose([*kinds, *((name, key.type) for name, key in keys.items())], len(kinds), choice)
        stored = [name for name in dict.fromkeys(chosen) if name not in keys]
        if stored:
            select_columns([name for name, _ in kinds], stored)  # pyarrow finds a column by name, so it must be unique.

        def batches(size: int) -> Any:
            for batch in file.iter_batches(size, columns=stored):
                for name in keys.keys() & chosen:
                    batch = batch.append_column(name, arrow.repeat(keys[name], len(batch)))
                yield batch.select(chosen)

        names, size = chosen, rows_per_block(len(chosen))
        if any(holds_vectors(schema.field(name).type) for name in stored):
            if (first := next(batches(1), None)) is None:
                raise EmptyFileError("it has no rows.")
            names = element_names(first)
            size = rows_per_block(len(names))
            elements = {name for name in choice.columns or () if str(name).endswith("]") and name not in chosen}
            if elements and elements != set(names) - set(chosen):
                raise ValueError(f"its vectors make {len(names)} columns in all, and they are only read whole.")
        heading, n_rows = Heading(len(names), names, left_out), 0
        yield heading, np.empty((0, len(names)))
        # pyarrow has a cost for each column of a batch, so wide rows come several blocks at a time.
        for batch in batches(size * min(8, 1 + len(chosen) // 32, 1 + 4096 // len(chosen))):
            rows = rows_of(batch, "the data", n_rows)
            if rows.shape[1] != len(names):
                raise ValueError(f"row {n_rows} has {rows.shape[1]} numbers, where the rows before have {len(names)}.")
            n_rows += len(rows)
            yield heading, rows


def parquet_tables(path: Path, keys: dict[str, Any]) -> Iterator[Any]:
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**18) as file:
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        row_bytes = max((group.total_byte_size / max(group.num_rows, 1) for group in groups), default=1)
        for batch in file.iter_batches(int(np.clip(4 * BLOCK_BYTES / max(row_bytes, 1), 64, 2**16))):
            for name in [name for name in keys if name not in batch.schema.names]:
                batch = batch.append_column(name, arrow.repeat(keys[name], len(batch)))
            yield arrow.table(batch)
