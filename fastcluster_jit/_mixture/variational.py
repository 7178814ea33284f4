"""Variational Bayes: another update rule over the pass of EM."""

from typing import Any

import numpy as np

from .._gaussians.model import Gaussians
from .._gaussians.moments import Statistics
from .._gaussians.priors import Prior
from .steps import MixtureSteps, Update


def _completed(prior: Prior, problem: MixtureSteps) -> Prior:
    """With the rows' own mean and unbiased covariance in place of whatever is missing."""
    kind, total = problem.kind, problem.total_weight
    if prior.mean is not None and prior.covariance is not None:
        return prior
    whole = problem.apply(
        lambda statistics: statistics.as_model(kind, problem.points.workers),
        problem.outline(problem.scales.middles[None]),
    )[0]
    unbiasing = total / (total - 1) if total >= 2 else 1
    covariance = unbiasing * (whole.covariances if kind.shared else whole.covariances[0])
    return prior._replace(
        mean=whole.means[0] if prior.mean is None else prior.mean,
        covariance=covariance if prior.covariance is None else prior.covariance,
    )


class VariationalSteps:
    """Its models are posteriors, and its objective is the evidence's lower bound for all rows together."""

    def __init__(self, problem: MixtureSteps, prior: Prior) -> None:
        self._problem, self.prior, self.total_weight = problem, _completed(prior, problem), problem.total_weight

    @property
    def points(self) -> Any:
        return self._problem.points

    def _posterior(self, statistics: Statistics) -> Gaussians:
        return self.prior.posterior(self._problem.kind, statistics, self.total_weight, self.points.workers)

    def _rule(self, statistics: Statistics) -> Gaussians:
        self._problem.add_floors(statistics)
        self._problem.resolvable_model(statistics)
        return self._posterior(statistics)

    def from_likeliest(self, model: Gaussians) -> Gaussians:
        covariances = np.array(model.kind.expand(model.covariances, *model.means.shape))
        return self._problem.repaired(self._posterior(Statistics(0, model.weights, model.means, covariances)))

    def update(self, model: Gaussians) -> Update:
        before = self.prior.confidence(model.kind, model.weights * self.total_weight)
        expected = model._replace(log_weights=before.log_weights(model.means.shape[1]))
        updated, statistics = self._problem.apply(self._rule, expected)
        after = self.prior.confidence(model.kind, updated.weights * self.total_weight)
        return Update(updated, float(statistics.entropy * self.total_weight + after.log_normaliser(updated)), True)
