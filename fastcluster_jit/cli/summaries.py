"""What a command prints: one dictionary, as JSON or as tables."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._evaluation.description import Description
from .._printable import aligned, printable

_MOST_COLUMNS = 12
_TITLES = {
    "n_samples": "rows",
    "n_features": "columns",
    "k": "k",
    "metric": "metric",
    "scale": "scale",
    "gamma": "gamma",
    "covariance_type": "covariance",
    "n_iter": "iterations",
    "converged": "converged",
    "inertia": "inertia",
    "log_likelihood": "log-likelihood",
    "mean_log_likelihood": "per row",
    "bic": "BIC",
}


def _for_json(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Description):
        spreads = [[_for_json(spread) for spread in row] for row in value.spreads.tolist()]
        value = {
            "sizes": value.sizes,
            "shares": value.shares,
            "spreads": spreads,
            "contrasts": value.contrasts,
            "distinguishing": value.distinguishing,
        }
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(summary: dict[str, Any]) -> str:
    return json.dumps(_for_json(summary), allow_nan=False)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.7g}" if isinstance(value, float | np.floating) else printable(str(value))


def _table(rows: Iterable[Iterable[Any]]) -> str:
    return aligned(map(_cell, row) for row in rows)


def _by_cluster(first_columns: dict[str, Any], values: np.ndarray, names: list[str]) -> str:
    rows = enumerate(zip(*first_columns.values(), *values.T[: len(names)], strict=True))
    return _table([["cluster", *first_columns, *names], *((number, *row) for number, row in rows)])


def _covariances(kind: str, covariances: np.ndarray, names: list[str]) -> Iterator[str]:
    if kind in ("diag", "spherical"):
        titles = names if kind == "diag" else ["every column"]
        yield "Variances\n" + _by_cluster({}, covariances.reshape(len(covariances), -1), titles)
        return
    for number, matrix in enumerate(covariances.reshape(-1, *covariances.shape[-2:])):
        rows = ([name, *row[: len(names)]] for name, row in zip(names, matrix, strict=False))
        owner = "every cluster" if kind == "tied" else f"cluster {number}"
        yield f"Covariance of {owner}\n" + _table([["", *names], *rows])


def _sections(summary: dict[str, Any]) -> Iterator[str]:
    yield "\n".join(f"{title:<16}{_cell(summary[key])}" for key, title in _TITLES.items() if key in summary)
    if selection := summary.get("selection"):
        rows = ([k, score, "chosen" * (k == summary["k"])] for k, score in selection["scores"].items())
        table = _table([["k", selection["criterion"], ""], *rows])
        yield f"Choice of k, on {selection['n_samples']} rows\n" + "\n".join(map(str.rstrip, table.split("\n")))
    names = (summary["columns"] or list(map(str, range(summary["n_features"]))))[:_MOST_COLUMNS]
    if "description" not in summary:
        yield _by_cluster({"size": summary["sizes"]}, np.empty((summary["k"], 0)), [])
        return
    yield "Centres and spreads\n" + summary["description"].to_text()
    if "means" in summary:
        yield "Means\n" + _by_cluster({"weight": summary["weights"]}, summary["means"], names)
        yield from _covariances(summary["covariance_type"], summary["covariances"], names)
    if summary["n_features"] > len(names):
        yield f"Each table has only {len(names)} of the columns. --json gives them all."


def as_text(summary: dict[str, Any]) -> str:
    return "\n\n".join(_sections(summary))
