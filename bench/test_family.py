"""Sparse input, BisectingKMeans and BayesianGaussianMixture, beside scikit-learn's. A missed goal fails nothing."""

from collections.abc import Iterable
from typing import Any

import pytest

from bench import inputs, trials
from bench.report import duration, verdict
from bench.results import Results, Table
from bench.test_quality import Run, real

pytestmark = pytest.mark.study
PAGE = "migration"
HEADER = ["Data", "Shape", "Estimator", "Ours", "scikit-learn", "Ratio", "Objective", "Met"]


def _rows(run: Run, goal: float, data: str, X: Any, fits: Iterable[tuple[str, dict[str, Any]]]) -> list[list[str]]:
    rows = []
    for name, options in fits:
        (own, cost), (peer, peer_cost) = (run(trials.namesake, side, name, X, options) for side in ("ours", "sklearn"))
        shown = [str(value) for key, value in options.items() if key not in ("tol", "max_iter", "reg_covar", "init")]
        title = f"`{name}` {', '.join(shown)}{', same start' * ('init' in options)}"
        objective = f"{cost - peer_cost:+.3f}" if "Mixture" in name else f"{cost / peer_cost:.4f}"
        cells = duration(own), duration(peer), f"{peer / own:.1f}x", objective, verdict(peer >= goal * own)
        rows.append([data, "{:,} x {:,}".format(*X.shape), title, *cells])
    return rows


def test_sparse(run: Run, results: Results) -> None:
    rows = []
    for data, glosses_per_row in (("short texts", 1), ("longer texts", 12)):
        try:
            X = inputs.tfidf(glosses_per_row)
        except inputs.MissingInput as reason:
            pytest.skip(str(reason))
        starts = {k: X[:: X.shape[0] // k][:k].toarray() for k in (20, 100)}
        fits = [("KMeans", {"n_clusters": k, "init": start, "max_iter": 15, "tol": 0}) for k, start in starts.items()]
        fits += [("KMeans", {"n_clusters": k}) for k in (8, 20, 100)]
        fits += [("KMeans", {"n_clusters": 20, "metric": "cosine"})]
        fits += [(name, {"n_clusters": 50}) for name in ("MiniBatchKMeans", "BisectingKMeans")]
        rows += _rows(run, 3, data, X, fits)
    note = (
        "TF-IDF of WordNet's glosses, singly and twelve to a row. Fits have default settings and are means of three "
        "seeds, or are 15 iterations from the same start. The objective is our sum of squares about "
        "the clusters' means over scikit-learn's. For cosine, it runs Euclidean k-means on the same unit rows."
    )
    results.tables[PAGE]["Sparse input"] = Table(note, HEADER, rows, "The goal is 3x.")


def test_bisecting(run: Run, results: Results) -> None:
    rows = []
    for data, k in [("pixels", 64), ("cities", 1024), ("flights", 100), ("patches48", 256), ("embeddings", 128)]:
        rows += _rows(run, 4, data, real(data, 1_000_000), [("BisectingKMeans", {"n_clusters": k})])
    note = "Default fits, as means of three seeds."
    results.tables[PAGE]["BisectingKMeans"] = Table(note, HEADER, rows, "The goal is 4x.")


def test_bayesian(run: Run, results: Results) -> None:
    rows, limits = [], {"n_components": 16, "max_iter": 20, "tol": 0, "reg_covar": 1e-4}
    for data, kinds in [("cities", ["full"]), ("cytometry", ["full", "tied", "diag", "spherical"])]:
        fits = [("BayesianGaussianMixture", limits | {"covariance_type": kind}) for kind in kinds]
        rows += _rows(run, 15, data, real(data, 80_000), fits)
    note = (
        "The default start and 20 iterations, as means of three seeds. The objective is "
        "scikit-learn's mean log density less ours, so below 0 is better."
    )
    results.tables[PAGE]["BayesianGaussianMixture"] = Table(note, HEADER, rows, "The goal is 15x.")
