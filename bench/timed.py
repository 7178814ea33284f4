"""The part of a race that runs inside a contender's process."""

import time
from contextlib import suppress

import numpy as np

from bench.cases import Case, Start
from bench.contenders import CONTENDERS, PEERS, Answer, Call

_prepared: dict[str, Call] = {}


def prepare(contender: str, case: Case, X: np.ndarray, start: Start, threads: int) -> None:
    """Warm a contender up, and keep its call for `run`."""
    adapter = CONTENDERS[contender].adapter
    _prepared["call"] = adapter(case, X, start, threads)
    if contender in PEERS:
        sample = X[:: max(1, len(X) // max(2 * case.k, 1000))].copy()
        with suppress(ValueError, RuntimeError):  # a component may collapse on so few rows
            adapter(case, sample, start, threads)()
    else:
        _prepared["call"]()  # which kernels are compiled depends on the shape, so a slice will not do


def run() -> tuple[float, Answer]:
    began = time.perf_counter()
    answer = _prepared["call"]()
    return time.perf_counter() - began, answer
