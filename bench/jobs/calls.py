"""Each side of each job. They run inside a worker, and import their own libraries."""

import contextlib
import importlib
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_BUDGET = 0.5  # Seconds, within which a call is repeated.


def timed(call: Callable[[Any], Any], X: Any, warm_up: Any) -> tuple[float, Any]:
    with contextlib.suppress(ValueError, RuntimeError):  # A peer may refuse so few rows.
        call(warm_up)
    times: list[float] = []
    while sum(times) < _BUDGET and len(times) < 30:
        began, result = time.perf_counter(), call(X)
        times.append(time.perf_counter() - began)
    return min(times), result


def fitted(module: str, name: str, wanted: str, X: Any, *arguments: Any, **options: Any) -> Any:
    """One attribute of an estimator's fit, or several, divided by spaces."""
    model = getattr(importlib.import_module(module), name)(*arguments, **options).fit(X)
    return [getattr(model, each) for each in wanted.split()] if " " in wanted else getattr(model, wanted)


def our_fit(name: str, wanted: str, k: int, X: Any, **options: Any) -> Any:
    return fitted("fastcluster_jit", name, wanted, X, k, random_state=0, **options)


def our_call(name: str, part: int, second: Any, X: Any, **options: Any) -> Any:
    return getattr(importlib.import_module("fastcluster_jit"), name)(X, second, **options)[part]


def our_loop(k: int, problems: list[np.ndarray]) -> list[np.ndarray]:
    from fastcluster_jit import k_means

    return [k_means(X, k, random_state=0)[0] for X in problems]


def rabitq(name: str, k: int, X: np.ndarray) -> np.ndarray:
    model = getattr(importlib.import_module("rabitqlib"), name)(X.shape[1], k, niter=10, min_points_per_centroid=1)
    model.train(X)
    return np.reshape(model.centroids, (k, -1))


def superkmeans(k: int, X: np.ndarray, **options: Any) -> np.ndarray:
    from superkmeans import SuperKMeans

    flat = {"iters": 10, "hierarchical": False, "early_termination": False, "max_points_per_cluster": 10**6}
    return SuperKMeans(k, X.shape[1], sampling_fraction=1.0, **options or flat).train(X)


def faiss_search(centers: np.ndarray, count: int, X: np.ndarray) -> np.ndarray:
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(centers)
    return np.sqrt(index.search(X, count)[0].clip(0))


def _quantiser(subspaces: np.ndarray) -> tuple[Any, np.ndarray]:
    import faiss

    X = np.ascontiguousarray(subspaces.transpose(1, 0, 2)).reshape(subspaces.shape[1], -1)
    return faiss.ProductQuantizer(X.shape[1], len(subspaces), 8), X


def our_codebooks(X: np.ndarray) -> np.ndarray:
    return our_call("k_means_batch", 0, 256, X.transpose(1, 0, 2), max_iter=25, random_state=0)


def our_codes(codebooks: np.ndarray, X: np.ndarray) -> np.ndarray:
    return our_call("assign", 0, codebooks, X.transpose(1, 0, 2))


def faiss_codebooks(X: np.ndarray) -> np.ndarray:
    import faiss

    quantiser, rows = _quantiser(X.transpose(1, 0, 2))
    quantiser.train(rows)
    return faiss.vector_to_array(quantiser.centroids).reshape(X.shape[1], 256, -1)


def faiss_codes(codebooks: np.ndarray, X: np.ndarray) -> np.ndarray:
    import faiss

    quantiser, rows = _quantiser(X.transpose(1, 0, 2))
    faiss.copy_array_to_vector(codebooks.ravel(), quantiser.centroids)
    return quantiser.compute_codes(rows).T


def flash(k: int, X: np.ndarray) -> list[np.ndarray]:
    from flash1dkmeans import kmeans_1d

    return [kmeans_1d(row[:, 0], k)[0][:, None] for row in X]


def stepmix(k: int, X: np.ndarray) -> list[np.ndarray]:
    options = {"max_iter": 10, "abs_tol": 0, "rel_tol": 0, "verbose": 0, "progress_bar": 0, "random_state": 0}
    found = fitted("stepmix", "StepMix", "get_parameters", X, k, measurement="gaussian_diag_nan", **options)()
    return [found["weights"], found["measurement"]["means"], found["measurement"]["covariances"]]


def on_other_rows(call: Callable[[Any], Any], others: np.ndarray, X: np.ndarray) -> Any:
    return call(others[: len(X)])


def constrained(k: int, X: np.ndarray) -> np.ndarray:
    sizes = {"size_min": len(X) // k, "size_max": -(-len(X) // k)}
    return fitted("k_means_constrained", "KMeansConstrained", "labels_", X, k, n_init=1, random_state=0, **sizes)


def fasterpam(k: int, metric: str, X: np.ndarray) -> np.ndarray:
    import kmedoids
    from sklearn.metrics import pairwise_distances

    return kmedoids.fasterpam(pairwise_distances(X, metric=metric), k, random_state=0).medoids


def faster_prototypes(k: int, gamma: float, categorical: list[int], X: np.ndarray) -> np.ndarray:
    from FasterKModes import FasterKPrototypes

    model = FasterKPrototypes(k, gamma=gamma, print_log=False, random_state=0)
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(X, categorical=categorical)
    return np.hstack([model.Cnum, model.Ccat])


def largest_gap(a: np.ndarray, b: np.ndarray) -> float:
    return np.abs(a - b).max()


def scipy_nearest(centers: np.ndarray, X: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    return cdist(X, centers, largest_gap).min(axis=1)


def _segments_by_hand(frame: Any, k: int) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    labels = make_pipeline(StandardScaler(), SimpleImputer(), KMeans(k, random_state=0)).fit_predict(frame)
    frame.groupby(labels).agg(["mean", "std", "size"])
    return labels


def segments(library: str, form: str, k: int, place: Any) -> np.ndarray:
    """Scales a table with gaps, clusters it and describes the clusters. `place` is a frame, or the path of a file."""
    import pandas as pd

    if library == "sklearn":
        return _segments_by_hand({"CSV": pd.read_csv, "Parquet": pd.read_parquet}.get(form, pd.DataFrame)(place), k)
    import dask.dataframe

    import fastcluster_jit as fcj

    forms = {"array": np.asarray, "frame": pd.DataFrame, "Dask": lambda frame: dask.dataframe.from_pandas(frame, 4)}
    X = forms.get(form, fcj.scan)(place)
    model = fcj.KMeans(k, scale="standard", missing="ignore", random_state=0)
    labels = np.asarray(model.fit_predict(X))
    model.describe(X)
    return labels


_SCRIPT = """
import sys, pandas
from bench.jobs.calls import _segments_by_hand
frame = pandas.read_csv(sys.argv[1])
frame.assign(label=_segments_by_hand(frame, int(sys.argv[2]))).to_csv(sys.argv[3], index=False)
"""


def command(library: str, k: int, path: Path) -> Path:
    out, flags = path.with_name("out.csv"), ["-k", k, "--scale", "standard", "--missing", "ignore", "--output"]
    line = (
        ["-m", "fastcluster_jit", "kmeans", path, *flags, out] if library == "ours" else ["-c", _SCRIPT, path, k, out]
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run([sys.executable, *map(str, line)], check=True, capture_output=True, env=environment)
    return out


def ivf_figures(X: np.ndarray, queries: np.ndarray, k: int, centers: np.ndarray | None) -> list[str]:
    """Recall and rows scanned at some numbers of probes, and the lists' sizes. Without centres, FAISS trains them."""
    import faiss

    quantiser = faiss.IndexFlatL2(X.shape[1])
    quantiser.add(X[:0] if centers is None else centers)
    index = faiss.IndexIVFFlat(quantiser, X.shape[1], k)
    index.train(X)
    index.add(X)
    sizes, truth, cells = np.array(list(map(index.invlists.list_size, range(k)))), faiss.knn(queries, X, 10)[1], []
    for index.nprobe in (1, 4, 16):
        recall = (index.search(queries, 10)[1][:, :, None] == truth[:, None]).any(axis=2).mean()
        cells.append(f"{recall:.3f} of {sizes[quantiser.search(queries, index.nprobe)[1]].sum(axis=1).mean():,.0f}")
    return [*cells, f"{index.invlists.imbalance_factor():.2f}", f"{sizes.max():,}"]
