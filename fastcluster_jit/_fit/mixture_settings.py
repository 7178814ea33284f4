"""Joins a start, a search and EM into one solver."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._models.gaussians import Gaussians
from .em import EM
from .mixture_problem import MixtureProblem
from .mixture_search import MixtureSearch
from .mixture_starts import Given, StartMethod, first_model


class MixtureSettings(NamedTuple):
    """What is the same for every start of a fit."""

    problem: MixtureProblem
    n_components: int
    method: StartMethod
    search: MixtureSearch | None  # None for no refinement of any kind.
    tol: float
    max_iter: int
    rng: np.random.Generator

    def searched(self, model: Gaussians) -> Gaussians:
        return self.search(self.problem, model, self.rng) if self.search else model

    def start(self, given: Given) -> Gaussians:
        """A first model, with whatever the user gave in place of what would be found."""
        weights, means, covariances = given
        if weights is None or means is None or covariances is None:
            found = first_model(self.problem, self.n_components, self.method, means, self.search is not None, self.rng)
            found = self.searched(found) if means is None else found
            weights, means = found.weights if weights is None else weights, found.means if means is None else means
            covariances = found.covariances if covariances is None else covariances
        kind = self.problem.kind
        factors = kind.factorise(covariances, self.problem.points.workers)
        return self.problem.repaired(Gaussians(kind, weights, means, covariances.copy(), factors))

    def solver(self, model: Gaussians, bound: float = -math.inf) -> EM:
        return EM(self.problem, model, self.tol, self.search is not None, bound)
