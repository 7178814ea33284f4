"""Time one contender on one case, fairly."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bench import timed
from bench.cases import CASES, Case, Start
from bench.contenders import OURS_AVX2, Call, ours
from bench.inputs import MissingInput
from bench.objective import objective
from bench.worker import Missing, NoResult, TimedOut, Worker

AVX2_TARGET = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}
REPEATS = 3
REPEAT_BUDGET = 1.5  # seconds: a call is repeated only while the total is below this

_load = lru_cache(maxsize=1)(Case.load)  # a case's contenders run one after another


@dataclass
class Result:
    shape: tuple[int, int] | None = None
    seconds: float | None = None  # with a problem, a lower bound
    objective: float | None = None
    n_iter: int | None = None
    problem: NoResult | None = None


def our_call(name: str, threads: int | None = None) -> tuple[np.ndarray, Start, Call]:
    """Return a named case's data, its start and our timed call, for profiling in this process."""
    X, start = CASES[name].load()
    return X, start, ours(CASES[name], X, start, threads)


class Race:
    """Keeps one process for each contender and thread count. Only one of them runs at a time."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._workers: dict[tuple[str, int], Worker] = {}

    def run(self, case: Case, contender: str, threads: int) -> Result:
        try:
            X, start = _load(case)
        except MissingInput as reason:
            return Result(problem=Missing(f"input missing ({reason})"))
        worker = self._worker(contender, threads)
        try:
            worker.call(timed.prepare, contender, case, X, start, threads)
        except NoResult as problem:
            return Result(X.shape, problem=problem)
        times: list[float] = []
        try:
            while len(times) < REPEATS and sum(times) < REPEAT_BUDGET:
                seconds, answer = worker.call(timed.run, limit=self._limit)
                times.append(seconds)
        except NoResult as problem:
            return Result(X.shape, self._limit if isinstance(problem, TimedOut) else None, problem=problem)
        try:
            return Result(X.shape, min(times), objective(case, X, answer), answer.n_iter)
        except ValueError as error:  # NaN parameters, or a covariance that is not positive definite
            return Result(X.shape, problem=NoResult(f"gave an invalid model ({str(error).splitlines()[0]})"))

    def _worker(self, contender: str, threads: int) -> Worker:
        key = contender, threads
        if key not in self._workers or not self._workers[key].alive:
            self._workers[key] = Worker(threads, contender, **(AVX2_TARGET if contender == OURS_AVX2 else {}))
        return self._workers[key]

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
