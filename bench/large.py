"""Measurements on files and on Dask, each run inside a worker."""

import time
import timeit
from pathlib import Path

import numpy as np


def _seconds_per_pass(X: object, start: np.ndarray) -> float:
    import fastcluster_jit as fcj

    steps = fcj.KMeans(len(start), init=start, tol=0).iterate(X)
    return min(timeit.repeat(lambda: next(steps), number=1, repeat=6))


def limited_fit(path: Path, limit: int) -> tuple[float, int]:
    """Seconds and peak resident bytes of a default fit of three iterations, with `limit` bytes of data allowed."""
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    import fastcluster_jit as fcj

    began = time.perf_counter()
    fcj.KMeans(64, max_iter=3, tol=0, random_state=0).fit(fcj.scan(path))
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return time.perf_counter() - began, 1024 * int(peak.split()[1])


def pass_times(npy: Path, parquet: Path, k: int) -> tuple[float, ...]:
    """Seconds for a pass in memory with no pruning, over the .npy, over the Parquet, and for reading that alone."""
    import pyarrow.parquet

    import fastcluster_jit as fcj
    from fastcluster_jit._assignment.nearest import nearest
    from fastcluster_jit._centers.sums import ClusterSums
    from fastcluster_jit._data.points import Points, Workers
    from fastcluster_jit._distances.kernels.norms import Squared

    X = np.load(npy)
    points, start = Points(X, Workers(None)), X[:k].copy()

    def in_memory() -> None:
        ClusterSums(points, start, nearest(points, Squared(), start, False, with_costs=False)[0])

    def read() -> None:
        for _ in pyarrow.parquet.ParquetFile(parquet).iter_batches():
            pass

    computing, reading = (min(timeit.repeat(call, number=1, repeat=6)) for call in (in_memory, read))
    return computing, _seconds_per_pass(fcj.scan(npy), start), _seconds_per_pass(fcj.scan(parquet), start), reading


def on_cluster(library: str, X: np.ndarray, k: int, given_start: bool) -> tuple[float, float]:
    """Seconds and the sum of squares of a fit on two worker processes with a thread each."""
    import dask.array
    import distributed

    from bench.trials import sum_of_squares

    if library == "ours":
        from fastcluster_jit import KMeans
    else:
        from dask_ml.cluster import KMeans
    options = {"init": X[:k], "max_iter": 20, "tol": 0} if given_start else {"random_state": 0}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        chunks = client.scatter(np.array_split(X, 4))
        parts = [
            dask.array.from_delayed(chunk, part.shape, X.dtype)
            for chunk, part in zip(chunks, np.array_split(X, 4), strict=True)
        ]
        rows = dask.array.concatenate(parts).persist()
        KMeans(n_clusters=k, **options | {"max_iter": 1}).fit(rows if library == "ours" else rows[::100])
        began = time.perf_counter()
        model = KMeans(n_clusters=k, **options).fit(rows)
        return time.perf_counter() - began, sum_of_squares(X, np.asarray(model.cluster_centers_))
