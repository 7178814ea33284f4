"""A Bayesian mixture's conjugate priors, and the variational posterior under them.

The equations are those of Bishop's Pattern Recognition and Machine Learning, section 10.2, with Blei and
Jordan's stick-breaking weights for the Dirichlet process. A posterior is held as `Gaussians` whose weights
are the components' shares of the rows, and whose covariances are the inverses of the expected precisions.
"""

import math
from typing import Any, NamedTuple

import numpy as np
lazy import scipy.special

from .._runtime.threads import Workers
from .covariances import CovarianceType
from .model import Gaussians
from .moments import Statistics

LEAST_SHARE = 1e-25
_LEAST_LOG_WEIGHT = -1e25  # float32 can still add to it.


class Dirichlet(NamedTuple):
    concentrations: np.ndarray

    @classmethod
    def given(cls, prior: float, counts: np.ndarray) -> Dirichlet:
        return cls(prior + counts)

    def mean(self) -> np.ndarray:
        return self.concentrations / self.concentrations.sum()

    def mean_logs(self) -> np.ndarray:
        return scipy.special.digamma(self.concentrations) - scipy.special.digamma(self.concentrations.sum())

    def log_normaliser(self) -> float:
        return scipy.special.gammaln(self.concentrations).sum() - scipy.special.gammaln(self.concentrations.sum())


class Sticks(NamedTuple):
    """Each component takes a beta-distributed part of what the earlier ones left."""

    taken: np.ndarray
    left: np.ndarray

    @classmethod
    def given(cls, prior: float, counts: np.ndarray) -> Sticks:
        later = np.zeros(len(counts))
        later[:-1] = counts[:0:-1].cumsum()[::-1]
        return cls(1 + counts, prior + later)

    def mean(self) -> np.ndarray:
        parts = self.taken / (self.taken + self.left)
        parts[1:] *= np.cumprod(self.left / (self.taken + self.left))[:-1]
        return parts / parts.sum()

    def mean_logs(self) -> np.ndarray:
        whole = scipy.special.digamma(self.taken + self.left)
        logs = scipy.special.digamma(self.taken) - whole
        logs[1:] += np.cumsum(scipy.special.digamma(self.left) - whole)[:-1]
        return logs

    def log_normaliser(self) -> float:
        return scipy.special.betaln(self.taken, self.left).sum()


WEIGHT_PRIORS: dict[str, type[Sticks | Dirichlet]] = {"dirichlet_process": Sticks, "dirichlet_distribution": Dirichlet}


class Confidence(NamedTuple):
    """The parts of a posterior that follow from its components' counts."""

    weights: Sticks | Dirichlet
    mean_precisions: np.ndarray
    degrees_of_freedom: np.ndarray

    def _halves(self, n_columns: int) -> np.ndarray:
        return (self.degrees_of_freedom[:, None] - np.arange(n_columns)) / 2

    def log_weights(self, n_columns: int) -> np.ndarray:
        """What a component's expected log joint density adds to the log density of its mean parameters."""
        per_column = np.log(2 / self.degrees_of_freedom) - 1 / self.mean_precisions
        uncertainty = (scipy.special.digamma(self._halves(n_columns)).sum(axis=1) + n_columns * per_column) / 2
        return np.maximum(self.weights.mean_logs() + uncertainty, _LEAST_LOG_WEIGHT)

    def log_normaliser(self, model: Gaussians) -> float:
        """With the entropy of the responsibilities, this is the evidence's lower bound, less a constant."""
        n_columns, degrees = model.means.shape[1], self.degrees_of_freedom
        wisharts = degrees * (model.log_heights() + n_columns / 2 * np.log(2 / degrees))
        means = n_columns / 2 * np.log(self.mean_precisions)
        gammas = scipy.special.gammaln(self._halves(n_columns)).sum(axis=1)
        return math.fsum(wisharts - means + gammas) + self.weights.log_normaliser()


class Prior(NamedTuple):
    """The last two are None until the rows have given their defaults."""

    family: type[Sticks | Dirichlet]
    concentration: float
    mean_precision: float
    degrees_of_freedom: float
    mean: Any
    covariance: Any  # Shaped as one component's.

    def confidence(self, kind: CovarianceType, counts: np.ndarray) -> Confidence:
        pooled = np.full(len(counts), counts.mean()) if kind.shared else counts
        weights = self.family.given(self.concentration, counts)
        return Confidence(weights, self.mean_precision + counts, self.degrees_of_freedom + pooled)

    def posterior(
        self, kind: CovarianceType, statistics: Statistics, total_weight: float, workers: Workers
    ) -> Gaussians:
        shares = np.maximum(statistics.shares, LEAST_SHARE)
        counts, offsets = shares * total_weight, statistics.means - self.mean
        _, precisions, degrees = self.confidence(kind, counts)
        pull = self.mean_precision / precisions
        scatters = counts * (statistics.covariances.T + pull * statistics.scatter(offsets).T)
        sums = self.covariance + kind.constrain(scatters.T, np.full(len(counts), 1 / len(counts)))
        covariances = np.ascontiguousarray(sums / degrees[0] if kind.shared else (sums.T / degrees).T)
        means = statistics.means - pull[:, None] * offsets
        return Gaussians(kind, shares, means, covariances, kind.factorise(covariances, workers))
