"""Each case as our call and as the peers' nearest equivalent. This runs inside a worker."""

import importlib
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.sweep import rows
from bench.sweep.cases import Case

Call = Callable[[], Any]
_BUDGET = 0.4  # Seconds, within which a call is repeated.

_PEER_SCRIPT = """
import sys, joblib, pandas
command, k = sys.argv[1], int(sys.argv[2])
X = pandas.read_csv("rows.csv")
if command == "predict":
    model = joblib.load("model")
elif command == "gmm":
    from sklearn.mixture import GaussianMixture
    model = GaussianMixture(k, random_state=0).fit(X)
else:
    from sklearn.cluster import KMeans
    model = KMeans(k, random_state=0).fit(X)
pandas.DataFrame({"label": model.predict(X)}).to_csv("labels.csv", index=False)
"""


def peers_of(case: Case) -> list[str]:
    """sklearnex runs scikit-learn's own code for everything else."""
    return (
        ["sklearn", "sklearnex"]
        if case.call in ("KMeans.fit", "KMeans.predict") and case.condition == ""
        else ["sklearn"]
    )


def _estimator(library: str, name: str, case: Case) -> Any:
    mixture = "Mixture" in name
    home = "fastcluster_jit" if library == "ours" else f"{library}.{'mixture' if mixture else 'cluster'}"
    options = {"n_components" if mixture else "n_clusters": case.k, "random_state": 0, **dict(case.options)}
    return getattr(importlib.import_module(home), name)(**options)


def _roughly_fitted(library: str, name: str, case: Case, X: Any) -> Any:
    return _estimator(library, name, case).set_params(max_iter=2).fit(X[: max(20_000, 2 * case.k)])


def _saver(library: str, model: Any, path: Path) -> Call:
    import joblib

    return partial(model.save, path) if library == "ours" else partial(joblib.dump, model, path)


def _method(library: str, case: Case, X: Any, extra: dict[str, Any], folder: Path) -> Call:
    name, method = case.call.split(".")
    if method == "fit":
        return lambda: _estimator(library, name, case).fit(X, **extra)
    if method == "save":
        return _saver(library, _estimator(library, name, case).set_params(max_iter=1).fit(X), folder / "model")
    return partial(getattr(_roughly_fitted(library, name, case, X), method), case.n if method == "sample" else X)


def _command(library: str, case: Case, X: np.ndarray, folder: Path) -> Call:
    import pandas as pd

    command, frame = case.call.split()[1], pd.DataFrame(X).add_prefix("c")
    frame.to_csv(folder / "rows.csv", index=False)
    _saver(library, _roughly_fitted(library, "KMeans", case, frame.astype(float)), folder / "model")()
    words = ["model", "rows.csv"] if command == "predict" else ["rows.csv", "-k", str(case.k)]
    ours = ["-m", "fastcluster_jit", command, *words, "--labels", "labels.csv"]
    line = [sys.executable, *(ours if library == "ours" else ["-c", _PEER_SCRIPT, command, str(case.k)])]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return partial(subprocess.run, line, cwd=folder, env=environment, check=True, capture_output=True)


def _plot(library: str, case: Case, X: np.ndarray, folder: Path) -> Call:
    from matplotlib.figure import Figure

    model = _roughly_fitted(library, "KMeans", case, X)

    def draw() -> None:
        axes = Figure().subplots()
        if library == "ours":
            importlib.import_module("fastcluster_jit.plot").clusters(model, X, ax=axes)
        else:
            axes.scatter(*X.T, 2, model.predict(X))
        axes.figure.savefig(folder / "plot.png")

    return draw


def _function(library: str, case: Case, X: Any, folder: Path) -> Call:
    import joblib
    from sklearn import cluster, metrics

    ours, options = library == "ours", dict(case.options)
    fcj = importlib.import_module("fastcluster_jit")
    match case.call:
        case "assign":
            return partial(fcj.assign if ours else metrics.pairwise_distances_argmin_min, X, X[: case.k] + 1, **options)
        case "kmeans_plusplus":
            return partial((fcj if ours else cluster).kmeans_plusplus, X, case.k, random_state=0)
        case "silhouette_score":
            return partial((fcj if ours else metrics).silhouette_score, X, np.arange(case.n) % case.k, **options)
        case "responsibilities":
            model = _roughly_fitted(library, "GaussianMixture", case, X)
            parameters = model.weights_, model.means_, model.covariances_
            return partial(fcj.responsibilities, X, *parameters, **options) if ours else partial(model.predict_proba, X)
        case "select_k" if ours:
            return partial(fcj.select_k, fcj.KMeans(random_state=0), X, range(2, case.k))
        case "select_k":
            fits = [cluster.KMeans(k, random_state=0) for k in range(2, case.k)]
            return lambda: [metrics.calinski_harabasz_score(X, fit.fit_predict(X)) for fit in fits]
        case "load":
            _saver(library, _estimator(library, "KMeans", case).set_params(max_iter=1).fit(X), folder / "model")()
            return partial(fcj.load if ours else joblib.load, folder / "model")
        case "10,000 fits":
            cls, tables = (
                type(_estimator(library, "KMeans", case)),
                X + np.random.default_rng(0).random((10_000, *X.shape)),
            )
            return lambda: [cls(case.k, random_state=0).fit(table).inertia_ for table in tables]
    raise ValueError(f"no such call: {case.call}")


def prepared(library: str, case: Case, folder: Path) -> Call:
    X, extra = rows.make(case.data, case.n, case.d, case.form)
    if case.call.startswith("fastcluster-jit"):
        return _command(library, case, X, folder)
    if case.call.startswith("plot"):
        return _plot(library, case, X, folder)
    return _method(library, case, X, extra, folder) if "." in case.call else _function(library, case, X, folder)


def measure(library: str, case: Case) -> tuple[float, float | None]:
    """The least time, and the inertia of a k-means fit. Only our first call is never counted, as it may compile."""
    with tempfile.TemporaryDirectory() as folder:
        call, results = prepared(library, case, Path(folder)), []
        first = timeit.timeit(lambda: results.append(call()), number=1)
        times = [first] if library != "ours" and first > 3 else [timeit.timeit(call, number=1)]
        while sum(times) < _BUDGET and len(times) < 200:
            times.append(timeit.timeit(call, number=1))
    return min(times), getattr(results[0], "inertia_", None) if case.call.endswith(".fit") else None
