"""Joins a start, a search and EM into one solver."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.threads import Workers
from .._models.covariances import CovarianceType
from .._models.gaussians import Gaussians
from .._sources.passes import Passes
from .em import EM, Fitted
from .loop import Loop
from .mixture_problem import MixtureProblem, MixtureSteps
from .mixture_search import MixtureSearch
from .mixture_starts import Given, StartMethod, first_partition
from .pass_mixtures import PassMixtureProblem


class MixtureSettings(NamedTuple):
    """An estimator's parameters, checked."""

    kind: CovarianceType
    n_components: int
    reg_covar: float | None  # None for the floors that follow the data.
    method: StartMethod
    search: MixtureSearch | None  # None for no refinement of any kind.
    tol: float
    max_iter: int
    n_starts: int
    rng: np.random.Generator
    workers: Workers

    def problem(self, X: np.ndarray, weights: np.ndarray | None) -> MixtureProblem:
        return MixtureProblem(X, weights, self.kind, self.n_components, self.reg_covar, self.workers)

    def searched(self, problem: MixtureProblem, model: Gaussians) -> Gaussians:
        return self.search(problem, model, self.rng) if self.search else model

    def solver(self, problem: MixtureSteps, model: Gaussians, bound: float = -math.inf) -> EM:
        return EM(problem, model, self.tol, self.search is not None, bound)

    def loop(
        self, problem: MixtureProblem, given: Given, bound: float = -math.inf, report_every: int = 0
    ) -> Loop[Fitted]:
        def find() -> Gaussians:
            refine = self.search is not None
            found = problem.from_partition(
                *first_partition(problem, self.n_components, self.method, given.means, refine, self.rng)
            )
            return self.searched(problem, found) if given.means is None else found

        n_starts = self.n_starts if given.means is None else 1
        return Loop(
            lambda: self.solver(problem, given.completed(problem, find), bound), n_starts, self.max_iter, report_every
        )

    def pass_loop(self, passes: Passes, given: Given, bound: float, report_every: int) -> Loop[Fitted]:
        """Without given means, starts and searches run on a sample. The best then converges on every row."""
        problem, centers = PassMixtureProblem(passes, self.kind, self.n_components, self.reg_covar), given.means
        if centers is None:
            model = self.loop(problem.on_sample(self.n_components, self.rng), given).finish().solver.model().gaussians
        else:
            model = given.completed(problem, lambda: problem.from_nearest(centers))
        return Loop(lambda: self.solver(problem, model, bound), 1, self.max_iter, report_every)
