"""Start-up, latency and memory, each beside its goal. A missed goal is reported, and fails nothing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from bench import inputs, probes
from bench.contenders import OURS
from bench.report import duration
from bench.results import Figure, Results
from bench.worker import Missing, Worker

pytestmark = pytest.mark.study
estimators = pytest.mark.parametrize("name", ["KMeans", "GaussianMixture"])
Probe = Callable[..., Any]


@pytest.fixture
def probe(request: pytest.FixtureRequest, results: Results, threads: int) -> Probe:
    """Run a function of `probes` in a new process."""

    def run(function: Probe, *args: Any, **variables: str) -> Any:
        with Worker(threads, **variables) as worker:
            try:
                return worker.call(function, *args)
            except Missing as reason:
                results.figures.append(Figure(request.node.name.removeprefix("test_"), "missing"))
                pytest.skip(str(reason))

    return run


def _saved(folder: Path, name: str, n: int | None = None) -> Path:
    try:
        np.save(folder / "X.npy", inputs.load(name, n))
    except inputs.MissingInput as reason:
        pytest.skip(str(reason))
    return folder / "X.npy"


def _under(title: str, seconds: float, goal: float, whose: str = "") -> Figure:
    return Figure(title, duration(seconds), f"under {whose}{duration(goal)}", seconds < goal)


def _megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"


def test_import(probe: Probe, results: Results) -> None:
    seconds = min(probe(probes.import_time) for _ in range(3))
    results.figures.append(_under("`import fastcluster_jit`", seconds, 0.3))


def test_first_assign(probe: Probe, results: Results) -> None:
    seconds = min(probe(probes.first_assign) for _ in range(3))  # the first may fill the cache
    results.figures.append(_under("A new process's first `assign`, warm cache", seconds, 1))


@pytest.mark.parametrize("title", probes.FIRST_JOBS)
def test_compile_time(probe: Probe, results: Results, tmp_path: Path, title: str) -> None:
    cold, warm = (probe(probes.first_job, title, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    results.figures.append(_under(f"Compiling for a first fit, as cold less warm: {title}", cold - warm, 4))


def test_warmup(probe: Probe, results: Results, tmp_path: Path) -> None:
    results.figures.append(_under("`warmup()`, empty cache", probe(probes.warmup, NUMBA_CACHE_DIR=str(tmp_path)), 45))


def test_one_row(probe: Probe, results: Results) -> None:
    assign, predict = (probe(probes.one_row, OURS, job) for job in ("assign", "predict"))
    rival = probe(probes.one_row, "sklearn", "predict")
    results.figures.append(_under("One-row `assign`, d=40, k=16", assign, 15e-6))
    results.figures.append(_under("One-row `predict`, d=40, k=16", predict, rival, "scikit-learn's "))
    results.figures.append(Figure("The same in scikit-learn", duration(rival)))


@estimators
def test_interrupt(probe: Probe, results: Results, name: str) -> None:
    results.figures.append(
        _under(f"Ctrl-C during `{name}.fit`, 4,000,000 x 32", probe(probes.interrupt_delay, name), 0.5)
    )


@estimators
def test_memory_growth(probe: Probe, results: Results, tmp_path: Path, name: str) -> None:
    sizes = 100_000, 1_000_000
    runs = []
    for n in sizes:
        np.save(tmp_path / "X.npy", np.random.default_rng(0).standard_normal((n, 16), np.float32))
        runs.append(probe(probes.footprint, name, tmp_path / "X.npy", None))
    measures = ("time", duration), ("memory", _megabytes)
    for (what, show), small, large in zip(measures, *runs, strict=True):
        title = f"`{name}` {what}, {sizes[0]:,} then {sizes[1]:,} x 16"
        value = f"{show(small)}, {show(large)}: {large / small:.1f}x"
        results.figures.append(Figure(title, value, "at most 10x", round(large / small, 1) <= 10))


@estimators
def test_memory_map(probe: Probe, results: Results, tmp_path: Path, name: str) -> None:
    path = _saved(tmp_path, "patches48")
    peak, size = probe(probes.footprint, name, path, "r")[1], path.stat().st_size
    title = f"`{name}` memory, read-only map of {_megabytes(size)}"
    results.figures.append(Figure(title, _megabytes(peak), "no full copy", peak < size))


@estimators
def test_memory_uint8(probe: Probe, results: Results, tmp_path: Path, name: str) -> None:
    path = _saved(tmp_path, "pixels")
    pixels = np.rint(255 * np.load(path)).astype(np.uint8)
    np.save(path, pixels)
    peak = probe(probes.footprint, name, path, None)[1]
    title = f"`{name}` memory, uint8 image of {len(pixels):,} pixels"
    results.figures.append(Figure(title, f"{_megabytes(peak)}: {peak / len(pixels):.0f} bytes a row"))
