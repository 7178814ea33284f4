"""What each command does. Its estimators are the public ones less scikit-learn, which is slow to import."""

import argparse
import contextlib
import copy
import dataclasses
import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy from matplotlib.figure import Figure

import fastcluster_jit as fcj

from .._data.arrays import NonFiniteError
from .._estimators.kmeans import KMeans
from .._estimators.loading import load
from .._estimators.mixture import GaussianMixture
from .._estimators.prototypes import KPrototypes
from .._evaluation.description import Description
from .._io.extras import import_extra
from .._io.tables import select_columns, using_temporary_folder
from . import summaries, tell
from .labelled import check_output, write_output
from .outputs import Drafts, drafts, write_labels
from .rows import FileRows, MixedRows, counted, read_centers, read_weights, scan, tell_omissions, without_identifiers

_LOUD_SHARE = 0.9


def _report(arguments: argparse.Namespace, heading: Any, n_rows: int, details: dict[str, Any]) -> None:
    tell_omissions(arguments.file, heading)
    described = {"n_features": heading.n_columns, "columns": heading.names, "columns_left_out": list(heading.left_out)}
    text = (summaries.as_json if arguments.json else summaries.as_text)({"n_samples": n_rows} | described | details)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A reader that has seen enough, as head does, is no reason to discard the outputs. `main` meets it again.
    with contextlib.suppress(BrokenPipeError):
        print(text, flush=True)


@contextlib.contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(error if file in str(error) else f"{file}: {error}") from None


def _fitted(
    model: Any, count_name: str, rows: FileRows, weights: np.ndarray | None, arguments: argparse.Namespace
) -> tuple[Any, dict[str, Any]]:
    """The model, and what the summary says of its fit."""
    guess = fcj.guess_k(rows.count)
    ks = arguments.k or ([guess] if arguments.command == "kmeans" else range(1, min(guess, 9) + 1))
    if ks[-1] > rows.count:
        raise ValueError(f"it has {rows.count:,} rows, which is too few for -k {ks[-1]}.")
    limits = {count_name: ks[0], "max_iter": arguments.max_iter, "n_threads": arguments.threads}
    model = model._unfitted(
        random_state=arguments.seed, verbose=sys.stderr.isatty(), missing=arguments.missing or "error", **limits
    )
    details: dict[str, Any] = {}
    try:
        if len(ks) > 1:
            sample, sample_weights = rows.sample(arguments.seed, weights)
            _, model, scores, criterion = fcj.select_k(model, sample, ks, sample_weight=sample_weights)
            details["selection"] = {"criterion": criterion, "n_samples": len(sample), "scores": scores}
        if len(ks) == 1 or not rows.is_held:
            model.fit(rows.source, sample_weight=weights)
    except NonFiniteError as error:
        raise error.named(rows.heading.names) from None
    fit = {"k": getattr(model, count_name), "n_iter": model.n_iter_, "converged": bool(model.converged_)}
    return model, fit | details


def _draw(file: BinaryIO, model: Any, rows: FileRows, description: Description, arguments: argparse.Namespace) -> None:
    figure = Figure(figsize=(8, 6), layout="constrained")
    if isinstance(rows, MixedRows):
        fcj.plot.profiles(description, ax=figure.subplots())
    else:
        draw = fcj.plot.ellipses if hasattr(model, "means_") else fcj.plot.clusters
        draw(model, rows.sample(arguments.seed)[0], ax=figure.subplots(), names=rows.heading.names)
    figure.savefig(file, format=Path(arguments.plot).suffix[1:].lower() or "png", dpi=150)


def _save(file: BinaryIO, model: Any, rows: FileRows) -> None:
    model = copy.copy(model)
    if rows.heading.names:
        model.feature_names_in_ = np.array(rows.heading.names, object)
    vars(model).pop("labels_", None)  # They belong to --labels, and would make the file as long as the rows.
    model.verbose, model.n_threads = 0, None
    model.save(file)


def _check_outputs(arguments: argparse.Namespace, stream: Any) -> None:
    """A mistake in them should not cost a fit."""
    if arguments.output is not None:
        check_output(stream._choosing(allows_words=True), arguments.output, arguments.label_column)
    if getattr(arguments, "plot", None) is not None:
        import_extra("matplotlib", "plot", "--plot")
        if Path(arguments.plot).suffix.lower() not in ("", ".png", ".svg", ".pdf", ".jpg", ".jpeg"):
            raise ValueError(f"{arguments.plot}: --plot writes .png, .svg, .pdf or .jpg.")


def _write_labelled(
    files: Drafts, arguments: argparse.Namespace, stream: Any, labels: Callable[[], Iterable[np.ndarray]]
) -> None:
    files.write("labels", lambda file: write_labels(file, arguments.labels, labels()))
    files.write(
        "output",
        lambda file: write_output(file, arguments.output, stream, labels(), arguments.label_column, arguments.decimal),
    )


def _tell_of_loud_column(description: Description, arguments: argparse.Namespace) -> None:
    spreads = np.nan_to_num(description.deviations)
    if np.count_nonzero(spreads) > 1 and arguments.scale is None and arguments.metric != "geographic":
        parts = (spreads / spreads.max()) ** (1 if arguments.metric == "manhattan" else 2)
        if parts.sum() * _LOUD_SHARE < 1:
            loudest = f"column {description.columns[spreads.argmax()]!r} has {1 / parts.sum():.1%} of the spread"
            tell("note", f"{arguments.file}: {loudest}, so it decides the fit. To let all count, add --scale standard.")


def _fit(arguments: argparse.Namespace, make_model: Callable[[FileRows], Any], count_name: str, summarise: Any) -> None:
    categorical, has_limits = getattr(arguments, "categorical", []), _has_limits(arguments)
    weights_column = [] if arguments.weights is None else [arguments.weights]
    stream = scan(arguments, arguments.columns, [*arguments.exclude, *weights_column, *categorical])
    _check_outputs(arguments, stream)
    inputs = [arguments.file, *filter(None, [getattr(arguments, "fixed_centers", None)])]
    with drafts({flag: getattr(arguments, flag) for flag in ("output", "labels", "save", "plot")}, inputs) as files:
        if categorical:
            rows: FileRows = MixedRows(arguments, categorical, stream)
        else:
            rows = FileRows(stream if arguments.columns else without_identifiers(stream, arguments.file), has_limits)
        weights, model = read_weights(arguments), make_model(rows)
        with _naming(arguments.file):
            model._described_columns(rows.heading.names, rows.heading.n_columns)
            model, details = _fitted(model, count_name, rows, weights, arguments)
            names = rows.heading.names or list(map(str, range(rows.heading.n_columns)))
            description = dataclasses.replace(model.describe(rows.source, weights), columns=names)
            details |= summarise(model, rows, weights) | {"description": description}
        files.write("plot", lambda file: _draw(file, model, rows, description, arguments))
        files.write("save", lambda file: _save(file, model, rows))
        _write_labelled(files, arguments, rows.stream, lambda: rows.labels(model))
        if arguments.command == "kmeans":
            _tell_of_loud_column(description, arguments)
        _report(arguments, rows.heading, rows.count, details)


def _summarise_kmeans(model: Any, rows: FileRows, weights: np.ndarray | None) -> dict[str, Any]:
    kind = {"gamma": model.gamma_} if isinstance(model, KPrototypes) else {"metric": model.metric}
    costs = {"objective": model.inertia_, "inertia": model.inertia_}
    return {
        **kind,
        **({"scale": model.scale} if model.scale else {}),
        **costs,
        "centers": model.cluster_centers_,
        "sizes": model.cluster_sizes_,
    }


def _summarise_mixture(model: Any, rows: FileRows, weights: np.ndarray | None) -> dict[str, Any]:
    mean, total = (
        model.score(rows.source, sample_weight=weights),
        rows.count if weights is None else float(weights.sum()),
    )
    scores = {"objective": mean, "mean_log_likelihood": mean, "log_likelihood": mean * total}
    parameters = {"weights": model.weights_, "means": model.means_, "covariances": model.covariances_}
    bic = model._criterion("bic", mean * total, total)
    return {"covariance_type": model.covariance_type, **scores, "bic": bic, **parameters}


def _has_limits(arguments: argparse.Namespace) -> bool:
    return arguments.command == "kmeans" and (arguments.size_min, arguments.size_max) != (None, None)


def kmeans(arguments: argparse.Namespace) -> None:
    if arguments.categorical and (_has_limits(arguments) or arguments.fixed_centers or arguments.metric != "euclidean"):
        raise ValueError("--categorical has a metric of its own, and takes no size limits or fixed centres.")
    if arguments.gamma is not None and not arguments.categorical:
        raise ValueError("--gamma is the cost of a category that differs, so it needs --categorical.")

    def make_model(rows: FileRows) -> Any:
        if isinstance(rows, MixedRows):
            return KPrototypes(gamma=arguments.gamma, categorical=rows.categorical, scale=arguments.scale)
        options = {name: getattr(arguments, name) for name in ("metric", "scale", "size_min", "size_max")}
        return KMeans(fixed_centers=arguments.fixed_centers and read_centers(arguments, rows.heading.names), **options)

    _fit(arguments, make_model, "n_clusters", _summarise_kmeans)


def gmm(arguments: argparse.Namespace) -> None:
    _fit(
        arguments,
        lambda rows: GaussianMixture(covariance_type=arguments.covariance),
        "n_components",
        _summarise_mixture,
    )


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
    _check_outputs(arguments, stream)
    sizes = np.zeros(model._count(), np.int64)

    def labels() -> Iterator[np.ndarray]:
        sizes[:] = 0
        for block in blocks():
            sizes[:] += np.bincount(block, minlength=len(sizes))
            yield block

    outputs = {"output": arguments.output, "labels": arguments.labels}
    with drafts(outputs, [arguments.file, arguments.model]) as files:
        _write_labelled(files, arguments, stream, labels)
        if not (files.paths or arguments.json):
            _print_labels(labels())
            return tell_omissions(arguments.file, heading)
        listed = {} if files.paths else {"labels": np.concatenate(list(labels()))}
        score = model.score(source)
        objective, name = (score, "mean_log_likelihood") if hasattr(model, "means_") else (-score, "inertia")
        details = {"k": len(sizes), "objective": objective, name: objective, "sizes": sizes, **listed}
        _report(arguments, heading, int(sizes.sum()), details)


def warmup(arguments: argparse.Namespace) -> None:
    limits = {name: getattr(arguments, name) for name in ("jobs", "metrics", "sparse", "levels")}
    fcj.warmup(arguments.dtypes, n_threads=arguments.threads, **limits)


COMMANDS = {"kmeans": kmeans, "gmm": gmm, "predict": predict, "warmup": warmup}
