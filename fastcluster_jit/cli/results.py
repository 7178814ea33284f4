"""What fitting and predicting both end with: the labelled files, and the summary."""

import argparse
import contextlib
import io
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .._io.extras import import_extra
from . import summaries
from .labelled import check_output, write_output
from .outputs import Drafts, write_labels
from .rows import tell_omissions


def report(arguments: argparse.Namespace, heading: Any, n_rows: int, details: dict[str, Any]) -> None:
    tell_omissions(arguments.file, heading)
    described = {"n_features": heading.n_columns, "columns": heading.names, "columns_left_out": list(heading.left_out)}
    text = (summaries.as_json if arguments.json else summaries.as_text)({"n_samples": n_rows} | described | details)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A reader that has seen enough, as head does, is no reason to discard the outputs. `main` meets it again.
    with contextlib.suppress(BrokenPipeError):
        print(text, flush=True)


def check_outputs(arguments: argparse.Namespace, stream: Any) -> None:
    """A mistake in them should not cost a fit."""
    if arguments.output is not None:
        check_output(stream._choosing(allows_words=True), arguments.output, arguments.label_column)
    if getattr(arguments, "plot", None) is not None:
        import_extra("matplotlib", "plot", "--plot")
        if Path(arguments.plot).suffix.lower() not in ("", ".png", ".svg", ".pdf", ".jpg", ".jpeg"):
            raise ValueError(f"{arguments.plot}: --plot writes .png, .svg, .pdf or .jpg.")


def write_labelled(
    files: Drafts, arguments: argparse.Namespace, stream: Any, labels: Callable[[], Iterable[np.ndarray]]
) -> None:
    files.write("labels", lambda file: write_labels(file, arguments.labels, labels()))
    files.write(
        "output",
        lambda file: write_output(file, arguments.output, stream, labels(), arguments.label_column, arguments.decimal),
    )
