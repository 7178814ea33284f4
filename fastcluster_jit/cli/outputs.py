"""The files that a command writes. Each takes its place only when all of them are whole."""

import contextlib
import glob
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

import numpy as np
lazy import pyarrow.parquet

from .._atomic import complete, replacing


class Drafts(NamedTuple):
    paths: dict[str, str]
    files: dict[str, BinaryIO]

    def write(self, flag: str, fill: Callable[[BinaryIO], object]) -> None:
        """Fill the flag's file, if it was given, to the end, so that no write can fail once another is in place."""
        if file := self.files.get(flag):
            try:
                fill(file)
                complete(file)
            except OSError as error:
                with contextlib.suppress(OSError):
                    file.close()
                if error.errno:
                    error.filename = error.filename or self.paths[flag]
                raise


@contextlib.contextmanager
def drafts(outputs: dict[str, str | None], inputs: list[str]) -> Iterator[Drafts]:
    """An open draft for each flag that was given. They are opened first, so that a bad path wastes no fit."""
    paths = {flag: path for flag, path in outputs.items() if path is not None}
    taken = {
        os.path.realpath(path): "an input"
        for pattern in inputs
        for path in [pattern, *glob.glob(pattern, recursive=True)]
    }
    for flag, path in paths.items():
        target = Path(os.path.realpath(path))
        owner = next((taken[str(place)] for place in (target, *target.parents) if str(place) in taken), None)
        if owner:
            raise ValueError(f"{path}: --{flag} would write over {owner}, or into it. Choose another name.")
        taken[str(target)] = f"the output of --{flag}"
    with contextlib.ExitStack() as stack:
        yield Drafts(paths, {flag: stack.enter_context(replacing(path)) for flag, path in paths.items()})


def _as_lines(labels: np.ndarray) -> bytes:
    lines = np.array([b"%d\n" % label for label in range(labels.max() + 1)])
    return lines[labels].tobytes().replace(b"\0", b"")


def write_labels(file: IO[bytes], name: str, blocks: Iterable[np.ndarray]) -> None:
    """The suffix of `name` chooses the format."""
    suffix = Path(name).suffix.lower()
    if suffix == ".npy":
        # NumPy pads the header so that the count can be filled in afterwards.
        header, n_rows = {"descr": "<i4", "fortran_order": False}, 0
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0,)})
        for labels in blocks:
            n_rows += len(labels)
            file.write(labels.astype("<i4").tobytes())
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows,)})
    elif suffix in (".parquet", ".pq"):
        schema = pyarrow.schema([("label", pyarrow.int32())])
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            for labels in blocks:
                writer.write_table(pyarrow.table([labels], schema=schema))
    else:
        file.write(b"label\n" if suffix in (".csv", ".tsv") else b"")
        file.writelines(map(_as_lines, blocks))
