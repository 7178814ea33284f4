"""The command that labels rows with a saved model."""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._estimators.loading import load
from .._estimators.prototypes import KPrototypes
from .._io.tables import select_columns, using_temporary_folder
from .outputs import drafts, write_labels
from .results import check_outputs, report, write_labelled
from .rows import MixedRows, counted, scan, tell_omissions, without_identifiers


def _columns_for(model: Any, arguments: argparse.Namespace) -> Any:
    """The stream of the model's columns: by name if both have names, and otherwise in order."""
    stream, names = scan(arguments, arguments.columns, arguments.exclude), vars(model).pop("feature_names_in_", None)
    found = stream.heading().names
    if names is not None and found is not None and (arguments.columns is None or set(found) == set(names)):
        stream = scan(arguments, list(names))
        # `scan` takes digits that name no column for a position.
        if missing := sorted(set(names) - set(stream.heading().names)):
            raise ValueError(f"{arguments.file}: it has no column {missing[0]!r}, which the model needs.")
    elif arguments.columns is None and stream.heading().n_columns > model.n_features_in_:
        stream = without_identifiers(stream, arguments.file)
    if (n_columns := stream.heading().n_columns) != model.n_features_in_:
        raise ValueError(
            f"{arguments.file}: it has {n_columns} columns of numbers, and the model has {model.n_features_in_}. "
            "Choose them with --columns."
        )
    return stream


def _print_labels(blocks: Iterable[np.ndarray]) -> None:
    """Nothing is printed until every row is known to be good."""
    with tempfile.SpooledTemporaryFile(2**24) as spool:
        for block in blocks:
            with using_temporary_folder():
                write_labels(spool, "", [block])
                spool.flush()
        spool.seek(0)
        sys.stdout.buffer.writelines(iter(lambda: spool.read(2**20), b""))


def _mixed_rows_for(model: KPrototypes, arguments: argparse.Namespace) -> MixedRows:
    names = list(getattr(model, "feature_names_in_", arguments.columns or map(str, range(model.n_features_in_))))
    categorical = [name for name, flag in zip(names, model.categorical_, strict=True) if flag]
    arguments.columns = names
    rows = MixedRows(arguments, categorical, scan(arguments, names, categorical))
    vars(model).pop("feature_names_in_", None)
    rows.source = rows.source.select(select_columns(rows.source.column_names, names))
    return rows


def predict(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    vars(model).pop("labels_", None)
    model.n_threads = arguments.threads
    model.missing = arguments.missing = arguments.missing or getattr(model, "missing", "error")
    if isinstance(model, KPrototypes):
        rows = _mixed_rows_for(model, arguments)
        stream, source, heading, blocks = rows.stream, rows.source, rows.heading, lambda: rows.labels(model)
    else:
        stream = source = _columns_for(model, arguments)
        heading, blocks = stream.heading(), lambda: counted(model.predict_chunks(stream), "labelling")
    check_outputs(arguments, stream)
    sizes = np.zeros(model._count(), np.int64)

    def labels() -> Iterator[np.ndarray]:
        sizes[:] = 0
        for block in blocks():
            sizes[:] += np.bincount(block, minlength=len(sizes))
            yield block

    outputs = {"output": arguments.output, "labels": arguments.labels}
    with drafts(outputs, [arguments.file, arguments.model]) as files:
        write_labelled(files, arguments, stream, labels)
        if not (files.paths or arguments.json):
            _print_labels(labels())
            return tell_omissions(arguments.file, heading)
        listed = {} if files.paths else {"labels": np.concatenate(list(labels()))}
        score = model.score(source)
        objective, name = (score, "mean_log_likelihood") if hasattr(model, "means_") else (-score, "inertia")
        details = {"k": len(sizes), "objective": objective, name: objective, "sizes": sizes, **listed}
        report(arguments, heading, int(sizes.sum()), details)
