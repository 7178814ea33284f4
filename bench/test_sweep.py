"""The sweep, ranked by the ratio to the fastest peer. A missed goal is reported, and fails nothing."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pytest

from bench.race import AVX2_TARGET
from bench.report import duration, verdict
from bench.results import Results, Table
from bench.sweep import calls
from bench.sweep.cases import CASES, Case
from bench.worker import Missing, NoResult, Worker, busy_cores

pytestmark = pytest.mark.study
_N_LISTED = 25
_NOTICEABLE = 0.01  # Seconds. Where a peer takes longer, the goal is 2x.


class Outcome(NamedTuple):
    case: Case
    seconds: dict[str, float]
    inertias: dict[str, float | None]

    @property
    def peer(self) -> str:
        return min((name for name in self.seconds if name != "ours"), key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.peer] / self.seconds["ours"]

    @property
    def standing(self) -> float:
        """The ratio over its goal: 2x the fastest peer, or just to beat scikit-learn where peers are quick."""
        quick = self.seconds[self.peer] < _NOTICEABLE
        return self.seconds["sklearn"] / self.seconds["ours"] if quick else self.ratio / 2

    def row(self) -> list[str]:
        own, theirs = self.inertias["ours"], self.inertias[self.peer]
        times = [duration(self.seconds[name]) for name in ("ours", "sklearn", self.peer)]
        ending = [f"{self.ratio:.2f}x", f"{own / theirs:.3f}" if own and theirs else "", verdict(self.standing >= 1)]
        return [self.case.title, self.case.input, *times[:2], times[2] * (self.peer != "sklearn"), *ending]


def _outcomes(cases: list[Case], condition: str, threads: int) -> Iterator[Outcome]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(busy_cores(threads * (condition == "busy cores")))
        threads, variables = 1 if condition == "one thread" else threads, AVX2_TARGET if condition == "AVX2" else {}
        if condition == "AVX2":
            variables = variables | {"OPENBLAS_CORETYPE": "Haswell"}
        workers = {
            name: stack.enter_context(Worker(threads, name, **variables)) for name in ("ours", "sklearn", "sklearnex")
        }
        for case in cases:
            outcome = Outcome(case, {}, {})
            for name in ("ours", *calls.peers_of(case)):
                with contextlib.suppress(Missing if name == "ours" else NoResult):
                    outcome.seconds[name], outcome.inertias[name] = workers[name].call(calls.measure, name, case)
            if {"ours", "sklearn"} <= set(outcome.seconds):
                print(" | ".join(outcome.row()), flush=True)
                yield outcome


def test_sweep(results: Results, threads: int) -> None:
    cases = [case for case in CASES if re.search(os.environ.get("FCJ_SWEEP", ""), f"{case.title} {case.input}")]
    outcomes = [
        outcome
        for condition in dict.fromkeys(case.condition for case in cases)
        for outcome in _outcomes([case for case in cases if case.condition == condition], condition, threads)
    ]
    outcomes.sort(key=lambda outcome: outcome.ratio)
    n_slower = sum(outcome.ratio < 1 for outcome in outcomes)
    note = (
        f"{len(outcomes)} cases cover the public calls with default settings, on inputs that the race does not use. "
        f"The median ratio to the fastest peer is {np.median([outcome.ratio for outcome in outcomes]):.1f}x, and "
        f"{n_slower} cases are slower than a peer. The table has the lowest ratios, with all of those. sklearnex is "
        "given where it is the faster peer, and inertia is ours over that peer's. The peer of a command is a script "
        "with pandas and scikit-learn, and that of saving is joblib."
    )
    goal = (
        "The goal is 2x where the fastest peer takes over 10 ms, and otherwise to be no slower than scikit-learn. "
        f"{sum(outcome.standing >= 1 for outcome in outcomes)} cases meet it."
    )
    header = ["Call", "Input", "Ours", "scikit-learn", "sklearnex", "Ratio", "Inertia", "Met"]
    rows = [outcome.row() for outcome in outcomes[: max(_N_LISTED, n_slower)]]
    results.tables["performance#sweep"]["The sweep"] = Table(note, header, rows, goal)
