"""The pytest plugin that swaps the names, and notes what each case really did."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import pytest
import sklearn.cluster
import sklearn.mixture

import fastcluster_jit as fcj

REPLACED = {
    sklearn.cluster: ["KMeans", "MiniBatchKMeans", "BisectingKMeans", "k_means", "kmeans_plusplus"],
    sklearn.mixture: ["GaussianMixture", "BayesianGaussianMixture"],
}
PACKAGE = str(Path(fcj.__file__).parent)


@dataclass
class Outcome:
    case: str
    function: str
    private_names: set[str]
    exercises: bool = False
    result: str = "passed"
    reason: str = ""


def private_names(function: Any) -> set[str]:
    """The underscored attributes, and underscored names from the cluster and mixture packages, that a test uses."""
    nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for name in {node.id for node in nodes if isinstance(node, ast.Name)}:
        home = getattr(inspect.unwrap(function).__globals__.get(name), "__module__", None) or ""
        if home.startswith(("sklearn.cluster._", "sklearn.mixture._")):
            names.add(name)
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


class Substitution:
    def __init__(self) -> None:
        self.outcomes: dict[str, Outcome] = {}

    def pytest_sessionstart(self) -> None:
        for module, names in REPLACED.items():
            for name in names:
                setattr(module, name, getattr(fcj, name))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            self.outcomes[item.nodeid] = Outcome(item.name, item.originalname, private_names(item.function))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        def watch(frame: FrameType, event: str, argument: Any) -> None:
            if frame.f_code.co_filename.startswith(PACKAGE):
                self.outcomes[item.nodeid].exercises = True
                sys.setprofile(None)

        sys.setprofile(watch)
        try:
            return (yield)
        finally:
            sys.setprofile(None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            outcome = self.outcomes[report.nodeid]
            crash = getattr(report.longrepr, "reprcrash", None)
            outcome.result, outcome.reason = report.outcome, " ".join(getattr(crash, "message", "").split())[:300]
