"""The race, and our own scaling, as pytest-benchmark tests."""

from dataclasses import dataclass

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from bench import probes
from bench.cases import CASES, Case
from bench.contenders import OURS, PEERS
from bench.race import Race, Result
from bench.results import Results
from bench.worker import Missing, Worker


@dataclass
class WorkerClock:
    """pytest-benchmark's timer. It counts only what a worker timed, so pipes and warm-ups stay out."""

    now: float = 0.0

    def read(self) -> float:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds


CLOCK = WorkerClock()
pytestmark = pytest.mark.benchmark(timer=CLOCK.read)

THREAD_CASES = [
    "kmeans-pixels-k64",
    "kmeans-patches147-k256",
    "manhattan-patches16-k64",
    "seed-patches48-k256",
    "em-full-cytometry-k16",
]
GROWTH = [
    *(("n", Case("kmeans", "patches48", n, 64)) for n in (4000, 16_000, 64_000, 256_000)),
    *(("d", Case("kmeans", f"patches{d}", 64_000, 64)) for d in (4, 16, 64, 256)),
    *(("k", Case("kmeans", "patches48", 64_000, k)) for k in (16, 64, 256, 1024)),
]


def _record(benchmark: BenchmarkFixture, group: str, contender: str, result: Result) -> None:
    if result.problem:
        expected = contender in PEERS or isinstance(result.problem, Missing)
        (pytest.skip if expected else pytest.fail)(str(result.problem))
    benchmark.group = group
    benchmark.extra_info.update(shape=result.shape, objective=result.objective, n_iter=result.n_iter)
    benchmark.pedantic(CLOCK.advance, (result.seconds,))


def test_race(
    benchmark: BenchmarkFixture, race: Race, results: Results, threads: int, case: Case, contender: str
) -> None:
    result = results.races[case][contender] = race.run(case, contender, threads)
    _record(benchmark, case.name, contender, result)


@pytest.mark.study
def test_limits(results: Results, threads: int) -> None:
    with Worker(threads) as worker:
        results.limits = worker.call(probes.machine_limits)


@pytest.mark.study
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("name", THREAD_CASES)
def test_threads(benchmark: BenchmarkFixture, race: Race, results: Results, name: str, count: int) -> None:
    result = results.threads[CASES[name]][count] = race.run(CASES[name], OURS, count)
    _record(benchmark, f"threads {name}", OURS, result)


@pytest.mark.study
@pytest.mark.parametrize(("axis", "case"), GROWTH, ids=[f"{a}-{c.name}-n{c.n}" for a, c in GROWTH])
def test_growth(benchmark: BenchmarkFixture, race: Race, results: Results, threads: int, axis: str, case: Case) -> None:
    result = results.growth[axis][case] = race.run(case, OURS, threads)
    _record(benchmark, f"growth in {axis}", OURS, result)
