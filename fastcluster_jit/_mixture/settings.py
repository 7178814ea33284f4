"""Joins a start, a search and EM into one solver."""

import math
from typing import NamedTuple

import numpy as np

from .._gaussians.covariances import CovarianceType
from .._gaussians.model import Gaussians
from .._gaussians.priors import Prior
from .._io.passes import Passes
from .._loop import Loop
from .._runtime.threads import Workers
from .em import EM, Fitted
from .pass_problem import PassMixtureProblem
from .problem import MixtureProblem
from .search import MixtureSearch
from .starts import Given, StartMethod, first_partition
from .steps import MixtureSteps
from .variational import VariationalSteps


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
    prior: Prior | None = None  # For variational Bayes.

    def problem(self, X: np.ndarray, weights: np.ndarray | None, fill: np.ndarray | None) -> MixtureProblem:
        return MixtureProblem(X, weights, self.kind, self.n_components, self.reg_covar, self.workers, fill)

    def searched(self, problem: MixtureProblem, model: Gaussians) -> Gaussians:
        return self.search(problem, model, self.rng) if self.search else model

    def solver(self, problem: MixtureSteps | VariationalSteps, model: Gaussians, bound: float = -math.inf) -> EM:
        return EM(problem, model, self.tol, self.search is not None, bound)

    def _steps(self, problem: MixtureSteps) -> MixtureSteps | VariationalSteps:
        return problem if self.prior is None else VariationalSteps(problem, self.prior)

    def loop(self, problem: MixtureProblem, given: Given, bound: float = -math.inf) -> Loop[Fitted]:
        steps = self._steps(problem)

        def find() -> Gaussians:
            partition = first_partition(
                problem, self.n_components, self.method, given.means, bool(self.search), self.rng
            )
            found = problem.from_partition(*partition)
            found = self.searched(problem, found) if given.means is None else found
            return steps.from_likeliest(found) if isinstance(steps, VariationalSteps) else found

        n_starts = self.n_starts if given.means is None else 1
        return Loop([lambda: self.solver(steps, given.completed(problem, find), bound)] * n_starts, self.max_iter)

    def pass_loop(self, passes: Passes, given: Given, bound: float) -> Loop[Fitted]:
        """Without given means, starts and searches run on a sample. The best then converges on every row."""
        problem, centers = PassMixtureProblem(passes, self.kind, self.n_components, self.reg_covar), given.means
        steps = self._steps(problem)
        if centers is None:
            on_sample = self._replace(prior=steps.prior) if isinstance(steps, VariationalSteps) else self
            model = on_sample.loop(problem.on_sample(self.n_components, self.rng), given).run().solver.model()[0]
        else:
            model = given.completed(problem, lambda: problem.from_nearest(centers))
        return Loop([lambda: self.solver(steps, model, bound)], self.max_iter)
