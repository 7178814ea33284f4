"""The commands that fit. Their estimators are the public ones less scikit-learn, which is slow to import."""

import argparse
import contextlib
import copy
import dataclasses
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy from matplotlib.figure import Figure

import fastcluster_jit as fcj

from .._data.arrays import NonFiniteError
from .._estimators.kmeans import KMeans
from .._estimators.mixture import GaussianMixture
from .._estimators.prototypes import KPrototypes
from .._evaluation.description import Description
from . import tell
from .outputs import drafts
from .results import check_outputs, report, write_labelled
from .rows import FileRows, MixedRows, read_centers, read_weights, scan, without_identifiers

_LOUD_SHARE = 0.9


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
    check_outputs(arguments, stream)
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
        write_labelled(files, arguments, rows.stream, lambda: rows.labels(model))
        if arguments.command == "kmeans":
            _tell_of_loud_column(description, arguments)
        report(arguments, rows.heading, rows.count, details)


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
