"""Parquet files, read a batch at a time."""

from pathlib import Path

import numpy as np
lazy from pyarrow import parquet, types

from .blocks import rows_per_block
from .tables import PICK_COLUMNS, Batches, Choice, Heading, as_rows, select_columns


def read_parquet(path: Path, choice: Choice) -> Batches:
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**18) as file:
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", []) if choice.columns is None else []
        fields = [field for field in schema if field.name not in index]
        tests = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal
        faults = {
            at: f"column {field.name!r} holds {field.type}, not numbers. {PICK_COLUMNS}"
            for at, field in enumerate(fields)
            if not any(test(field.type) for test in tests)
        }
        every_name = [field.name for field in fields]
        chosen, left_out = choice.positions(every_name, faults)
        if refused := [faults[at] for at in chosen if at in faults]:
            raise ValueError(refused[0])
        names = [every_name[at] for at in chosen]
        select_columns(every_name, names)  # pyarrow finds a column by its name, which must then be its alone.
        heading = Heading(len(names), names, left_out)
        yield heading, np.empty((0, len(names)))
        # pyarrow has a cost for each column of a batch, so wide rows come several blocks at a time.
        batch_size = rows_per_block(len(names)) * min(8, 1 + len(names) // 32, 1 + 4096 // len(names))
        for batch in file.iter_batches(batch_size, columns=names):
            yield heading, as_rows(batch.select(names))
