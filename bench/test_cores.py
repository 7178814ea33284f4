"""Calls on cores that other processes hold, and an estimate for many cores. A missed goal fails nothing."""

import pytest

from bench import amdahl, inputs, probes
from bench.report import duration, verdict
from bench.results import Results, Table
from bench.worker import Worker, busy_cores

pytestmark = pytest.mark.study
PAGE = "performance#cores"
CALLS = [("assign", 5000), ("assign", 200_000), ("KMeans", 20_000), ("KMeans", 200_000), ("GaussianMixture", 20_000)]
FITS = [
    ("k-means", "cities", 60_000, 16),
    ("k-means", "cities", None, 1000),
    ("k-means", "pixels", 1_000_000, 64),
    ("k-means", "flights", None, 32),
    ("k-means", "patches16", None, 100),
    ("k-means", "patches48", None, 64),
    ("k-means", "embeddings", None, 16),
    ("k-means", "embeddings", None, 1000),
    ("k-medians", "cities", None, 64),
    ("k-medians", "patches48", 100_000, 32),
    ("mixture", "cities", None, 16),
    ("mixture", "cytometry", None, 16),
    ("mixture", "patches48", 100_000, 32),
]


def test_busy_cores(results: Results, threads: int) -> None:
    rows = []
    for job, n in CALLS:
        with Worker(threads) as worker:
            idle = worker.call(probes.default_and_one_thread, job, n)
            with busy_cores(threads):
                busy = worker.call(probes.default_and_one_thread, job, n)
        ratios = [f"{default / alone:.2f}" for default, alone in (idle, busy)]
        rows.append([f"`{job}`", f"{n:,} x 16", duration(idle[0]), *ratios, verdict(busy[0] <= 1.25 * busy[1])])
    note = (
        "The mean time with default threads over that with `n_threads=1`, on an idle machine and with a spinning "
        "process on every core."
    )
    header = ["Call", "Shape", "Time when idle", "Idle", "Busy", "Met"]
    results.tables[PAGE]["Busy cores"] = Table(note, header, rows, "The goal is 1.25 when busy.")


def test_many_cores(results: Results) -> None:
    rows = []
    with Worker(1) as worker:
        for model, name, n, k in FITS:
            try:
                shape = inputs.load(name, n).shape
            except inputs.MissingInput:
                continue
            seconds, parts = worker.call(amdahl.default_fit, model, name, n, k)
            limit, most = seconds / parts.total(), parts.most_common(1)[0][0]
            cells = duration(seconds), f"{limit:.1f}x", most, verdict(limit >= 10)
            rows.append([model, name, "{:,} x {}".format(*shape), f"{k:,}", *cells])
    note = (
        f"An estimate, by Amdahl's law, of the most that {amdahl.CORES} cores can speed a default fit up. It comes "
        "from timing one thread: work outside tasks is serial, and a task takes as many rounds as its chunks need. "
        "It leaves out memory bandwidth, so a real machine gains less."
    )
    header = ["Fit", "Data", "Shape", "k", "One thread", "Estimate", "Longest part then", "Met"]
    results.tables[PAGE]["Many cores"] = Table(note, header, rows, "The goal is 10x.")
