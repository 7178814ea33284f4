"""Files, mini-batches and Dask, each beside its goal. A missed goal is reported, and fails nothing."""

import sys
from pathlib import Path

import numpy as np
import pytest

from bench import large, trials
from bench.report import duration, verdict
from bench.results import Results, Table
from bench.test_quality import Run, mean_time, real
from bench.worker import Worker

pytestmark = pytest.mark.study
PAGE = "large-data"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_file_beyond_memory(results: Results, threads: int, tmp_path: Path) -> None:
    limit, path, rng = 2**30, tmp_path / "rows.npy", np.random.default_rng(0)
    block = (rng.normal(0, 2, (64, 32))[rng.integers(64, size=2**17)] + rng.standard_normal((2**17, 32))).astype("f4")
    rows, peaks = [], []
    for n_blocks in (26, 26, 260):  # The first run may compile.
        with path.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (n_blocks * len(block), 32)}
            np.lib.format.write_array_header_1_0(file, header)
            for number in range(n_blocks):
                (block + np.float32(number / 1000)).tofile(file)
        with Worker(threads) as worker:
            seconds, peak = worker.call(large.limited_fit, path, limit)
        peaks.append(peak)
        met = peak < 500e6 and peak < 1.1 * peaks[min(1, len(peaks) - 1)]
        rows.append([f"{path.stat().st_size / 1e9:.2f} GB", duration(seconds), f"{peak / 1e6:.0f} MB", verdict(met)])
    path.unlink()
    note = (
        "A default start and three iterations on a `.npy` file with 32 columns, k=64, in a process that may allocate "
        "1 GiB. Peak memory is the whole process's, libraries included."
    )
    results.tables[PAGE]["A file beyond memory"] = Table(
        note, ["File", "Time", "Peak memory", "Met"], rows[1:], "The goal is under 500 MB, and flat."
    )


def test_pass_times(results: Results, threads: int, tmp_path: Path) -> None:
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = []
    for name, copies, k in [("flights", 12, 64), ("patches48", 6, 64), ("embeddings", 3, 256)]:
        X, paths = np.tile(real(name), (copies, 1)), (tmp_path / "rows.npy", tmp_path / "rows.parquet")
        np.save(paths[0], X)
        parquet.write_table(arrow.table(dict(zip(map(str, range(X.shape[1])), X.T, strict=True))), paths[1])
        with Worker(threads) as worker:
            computing, npy, table, reading = worker.call(large.pass_times, *paths, k)
        ratios = npy / computing, table / max(computing, reading)
        cells = [
            duration(computing),
            f"{duration(npy)}, {ratios[0]:.2f}x",
            verdict(ratios[0] <= 1.5),
            duration(reading),
        ]
        rows.append(
            [
                name,
                "{:,} x {}".format(*X.shape),
                str(k),
                *cells,
                f"{duration(table)}, {ratios[1]:.2f}x",
                verdict(ratios[1] <= 1.3),
            ]
        )
    note = (
        "One iteration on a cached file. The ratio for `.npy` is to an unpruned pass in memory, and for Parquet to "
        "the slower of that and pyarrow's reading alone. The inputs are repeated to make them large."
    )
    header = ["Data", "Shape", "k", "In memory", "`.npy`", "Met", "Reading Parquet", "Parquet", "Met"]
    results.tables[PAGE]["The time of a pass"] = Table(note, header, rows, "The goals are 1.5 and 1.3.")


def test_minibatch(run: Run, results: Results) -> None:
    rows = []
    for name, n, k in [
        ("pixels", 1_000_000, 64),
        ("flights", None, 100),
        ("patches48", None, 256),
        ("cytometry", None, 64),
        ("embeddings", None, 128),
    ]:
        X = real(name, n)
        ours, peer = (run(trials.kmeans, library, X, k, 3, {}, "MiniBatchKMeans") for library in ("ours", "sklearn"))
        ratio, cost = mean_time(peer) / mean_time(ours), sum(fit.cost for fit in ours) / sum(fit.cost for fit in peer)
        cells = duration(mean_time(ours)), duration(mean_time(peer)), f"{ratio:.1f}x", f"{cost:.4f}"
        rows.append([name, "{:,} x {}".format(*X.shape), str(k), *cells, verdict(ratio >= 5 and cost <= 1)])
    note = "Default fits, as means of three seeds. The objective is ours over that of scikit-learn."
    header = ["Data", "Shape", "k", "Ours", "scikit-learn", "Ratio", "Objective", "Met"]
    results.tables[PAGE]["MiniBatchKMeans"] = Table(note, header, rows, "The goal is 5x at an objective no higher.")


def test_dask(run: Run, results: Results) -> None:
    X, rows = np.tile(real("flights"), (4, 1)), []
    for title, given_start in (("20 iterations from one start", True), ("Defaults", False)):
        (own, cost), (peer, peer_cost) = (
            run(large.on_cluster, library, X, 32, given_start) for library in ("ours", "dask-ml")
        )
        rows.append(
            [
                title,
                duration(own),
                duration(peer),
                f"{peer / own:.1f}x",
                f"{cost / peer_cost:.4f}",
                verdict(peer >= 5 * own),
            ]
        )
    note = "`KMeans` on {:,} x {} rows, k=32, on a `LocalCluster` of two worker processes.".format(*X.shape)
    results.tables[PAGE]["Dask"] = Table(
        note, ["Fit", "Ours", "dask-ml", "Ratio", "Objective", "Met"], rows, "The goal is 5x."
    )
