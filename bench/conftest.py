"""The benchmark's options, its choice of races and its final report."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import joblib
import pytest

from bench import cases, report
from bench.cases import Case
from bench.contenders import CONTENDERS, OURS, OURS_AVX2, PEERS
from bench.race import Race
from bench.results import Results
from bench.worker import ROOT, Missing, Worker

RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("bench").addoption
    add("--quick", action="store_true", help="race fewer cases on fewer rows, and skip the studies")
    add("--data", type=Path, help="race on this 2-D .npy file only")
    add("--clusters", type=int, default=16, help="k for --data (default: 16)")
    add("--contenders", help=f"comma-separated: {', '.join(CONTENDERS)}, peers (a case's usual ones) or all")
    add("--avx2", action="store_true", help="also run fastcluster_jit compiled for AVX2")
    add("--limit", type=float, default=20, help="seconds allowed for one timed call (default: 20)")
    add("--threads", type=int, default=joblib.cpu_count(), help="threads for every contender (default: all)")
    add("--publish", action="store_true", help="write the results into docs/")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[RESULTS] = Results()
    config.addinivalue_line("markers", "study: measures fastcluster_jit alone, in a full run")
    config.option.benchmark_columns = config.option.benchmark_columns or ["min"]
    if unknown := set(_requested(config)) - {*CONTENDERS, "peers", "all"}:
        raise pytest.UsageError(f"unknown contenders {sorted(unknown)}: choose from {', '.join(CONTENDERS)}")
    _cases(config)  # refuse a bad --data before collection, where the message would be buried


def _requested(config: pytest.Config) -> list[str]:
    names = (config.option.contenders or f"{OURS},peers").split(",")
    return [*names, OURS_AVX2] if config.option.avx2 else names


def _entrants(case: Case, config: pytest.Config) -> list[str]:
    names = set(_requested(config))
    if "peers" in names:
        names.update(case.peers or PEERS)
    if "all" in names:
        names.update((OURS, *PEERS))
    return [name for name, contender in CONTENDERS.items() if name in names and contender.does(case)]


def _cases(config: pytest.Config) -> list[Case]:
    if config.option.data:
        try:
            return cases.user_cases(config.option.data, config.option.clusters)
        except (OSError, ValueError) as error:
            raise pytest.UsageError(f"--data: {error}") from error
    return cases.quick_cases() if config.option.quick else list(cases.CASES.values())


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "contender" in metafunc.fixturenames:
        config = metafunc.config
        pairs = [(case, name) for case in _cases(config) for name in _entrants(case, config)]
        metafunc.parametrize(("case", "contender"), pairs, ids=[f"{c.name}-{name}" for c, name in pairs])


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.option.quick or config.option.data or not {OURS, "all"} & set(_requested(config)):
        items[:] = [item for item in items if not item.get_closest_marker("study")]


@pytest.fixture
def results(pytestconfig: pytest.Config) -> Results:
    return pytestconfig.stash[RESULTS]


@pytest.fixture
def threads(pytestconfig: pytest.Config) -> int:
    return pytestconfig.option.threads


@pytest.fixture(scope="module")
def race(pytestconfig: pytest.Config) -> Iterator[Race]:
    race = Race(pytestconfig.option.limit)
    yield race
    race.close()


@pytest.fixture(scope="module")
def run(pytestconfig: pytest.Config) -> Iterator[Callable[..., Any]]:
    """Run a function of `trials` in the library's own process."""
    workers: dict[str, Worker] = {}

    def call(function: Callable[..., Any], library: str, *args: Any) -> Any:
        if library not in workers:
            workers[library] = Worker(pytestconfig.option.threads, library)
        try:
            return workers[library].call(function, library, *args)
        except Missing as reason:
            pytest.skip(f"{library}: {reason}")

    yield call
    for worker in workers.values():
        worker.close()


@pytest.hookimpl(trylast=True)  # after pytest-benchmark's own tables
def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    results = config.stash[RESULTS]
    threads, docs = config.option.threads, ROOT / "docs"
    if dataclasses.replace(results, tables={}) != Results():
        terminalreporter.write_line("\n" + report.markdown(results, threads) + "\n")
        if config.option.publish:
            from bench import chart

            report.publish(report.markdown(results, threads, published=True), docs / "performance.md")
            report.publish(report.headline(results), ROOT / "README.md")
            chart.draw(results, docs / "performance.png")
    for place, tables in results.tables.items():
        page, _, part = place.partition("#")
        terminalreporter.write_line(f"\n{report.tables_markdown(tables)}\n")
        if config.option.publish:
            report.publish(report.tables_markdown(tables, published=True), docs / f"{page}.md", part or "bench")
