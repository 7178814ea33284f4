"""What each command does. Its estimators are the public ones less scikit-learn, which is slow to import."""

import argparse
import contextlib
import copy
import io
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy from matplotlib.figure import Figure

import fastcluster_jit as fcj

from .._estimators.kmeans import KMeans
from .._estimators.loading import load
from .._estimators.mixture import GaussianMixture
from .._io.extras import import_extra
from .._io.tables import using_temporary_folder
from . import summaries
from .outputs import drafts, write_labels
from .rows import FileRows, counted, scan, tell_omissions, without_identifiers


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


def _fitted(model: Any, count_name: str, rows: FileRows, arguments: argparse.Namespace) -> tuple[Any, dict[str, Any]]:
    """The model, and what the summary says of its fit."""
    guess = fcj.guess_k(rows.count)
    ks = arguments.k or ([guess] if arguments.command == "kmeans" else range(1, min(guess, 9) + 1))
    if ks[-1] > rows.count:
        raise ValueError(f"it has {rows.count:,} rows, which is too few for -k {ks[-1]}.")
    limits = {count_name: ks[0], "max_iter": arguments.max_iter, "n_threads": arguments.threads}
    model = model._unfitted(random_state=arguments.seed, verbose=sys.stderr.isatty(), **limits)
    details: dict[str, Any] = {}
    if len(ks) > 1:
        sample = rows.sample(arguments.seed)
        _, model, scores, criterion = fcj.select_k(model, sample, ks)
        details["selection"] = {"criterion": criterion, "n_samples": len(sample), "scores": scores}
    if len(ks) == 1 or rows.source is rows.stream:
        model.fit(rows.source)
    fit = {"k": getattr(model, count_name), "n_iter": model.n_iter_, "converged": bool(model.converged_)}
    return model, fit | details


def _fitted_labels(model: Any, rows: FileRows) -> Iterable[np.ndarray]:
    if rows.source is rows.stream:
        return counted(model.predict_chunks(rows.stream), "labelling")
    return [model.labels_ if hasattr(model, "labels_") else model.predict(rows.source)]


def _draw(file: BinaryIO, model: Any, rows: FileRows, arguments: argparse.Namespace) -> None:
    draw = fcj.plot.ellipses if hasattr(model, "means_") else fcj.plot.clusters
    figure = Figure(figsize=(8, 6), layout="constrained")
    draw(model, rows.sample(arguments.seed), ax=figure.subplots(), names=rows.heading.names)
    figure.savefig(file, format=Path(arguments.plot).suffix[1:].lower() or "png", dpi=150)


def _save(file: BinaryIO, model: Any, rows: FileRows) -> None:
    model = copy.copy(model)
    if rows.heading.names:
        model.feature_names_in_ = np.array(rows.heading.names, object)
    vars(model).pop("labels_", None)  # They belong to --labels, and would make the file as long as the rows.
    model.verbose, model.n_threads = 0, None
    model.save(file)


def _fit(arguments: argparse.Namespace, model: Any, count_name: str, describe: Any) -> None:
    stream = scan(arguments, arguments.columns)
    if arguments.plot is not None:
        import_extra("matplotlib", "plot", "--plot")  # A missing extra should not cost a fit.
        if Path(arguments.plot).suffix.lower() not in ("", ".png", ".svg", ".pdf", ".jpg", ".jpeg"):
            raise ValueError(f"{arguments.plot}: --plot writes .png, .svg, .pdf or .jpg.")
    with drafts({flag: getattr(arguments, flag) for flag in ("labels", "save", "plot")}, [arguments.file]) as files:
        rows = FileRows(stream if arguments.columns else without_identifiers(stream, arguments.file))
        with _naming(arguments.file):
            model, details = _fitted(model, count_name, rows, arguments)
            details |= describe(model, rows)
        files.write("plot", lambda file: _draw(file, model, rows, arguments))
        files.write("save", lambda file: _save(file, model, rows))
        files.write("labels", lambda file: write_labels(file, arguments.labels, _fitted_labels(model, rows)))
        _report(arguments, rows.heading, rows.count, details)


def _describe_kmeans(model: Any, rows: FileRows) -> dict[str, Any]:
    costs = {"objective": model.inertia_, "inertia": model.inertia_}
    return {"metric": model.metric, **costs, "centers": model.cluster_centers_, "sizes": model.cluster_sizes_}


def _describe_mixture(model: Any, rows: FileRows) -> dict[str, Any]:
    mean = model.score(rows.source)
    scores = {"objective": mean, "mean_log_likelihood": mean, "log_likelihood": mean * rows.count}
    parameters = {"weights": model.weights_, "means": model.means_, "covariances": model.covariances_}
    bic = model._criterion("bic", mean * rows.count, rows.count)
    return {"covariance_type": model.covariance_type, **scores, "bic": bic, **parameters}


def kmeans(arguments: argparse.Namespace) -> None:
    _fit(arguments, KMeans(metric=arguments.metric), "n_clusters", _describe_kmeans)


def gmm(arguments: argparse.Namespace) -> None:
    _fit(arguments, GaussianMixture(covariance_type=arguments.covariance), "n_components", _describe_mixture)


def _columns_for(model: Any, arguments: argparse.Namespace) -> Any:
    """The stream of the model's columns: by name if both have names, and otherwise in order."""
    stream, names = scan(arguments, arguments.columns), vars(model).pop("feature_names_in_", None)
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


def predict(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    model.n_threads = arguments.threads
    stream, is_mixture = _columns_for(model, arguments), hasattr(model, "means_")
    sizes = np.zeros(len(model.means_ if is_mixture else model.cluster_centers_), np.int64)

    def labels() -> Iterator[np.ndarray]:
        for block in counted(model.predict_chunks(stream), "labelling"):
            sizes[:] += np.bincount(block, minlength=len(sizes))
            yield block

    with drafts({"labels": arguments.labels}, [arguments.file, arguments.model]) as files:
        files.write("labels", lambda file: write_labels(file, arguments.labels, labels()))
        if not (arguments.labels or arguments.json):
            _print_labels(labels())
            return tell_omissions(arguments.file, stream.heading())
        listed = {} if arguments.labels else {"labels": np.concatenate(list(labels()))}
        score = model.score(stream)
        objective, name = (score, "mean_log_likelihood") if is_mixture else (-score, "inertia")
        details = {"k": len(sizes), "objective": objective, name: objective, "sizes": sizes, **listed}
        _report(arguments, stream.heading(), int(sizes.sum()), details)


def warmup(arguments: argparse.Namespace) -> None:
    limits = {name: getattr(arguments, name) for name in ("jobs", "metrics", "sparse", "levels")}
    fcj.warmup(arguments.dtypes, n_threads=arguments.threads, **limits)


COMMANDS = {"kmeans": kmeans, "gmm": gmm, "predict": predict, "warmup": warmup}
