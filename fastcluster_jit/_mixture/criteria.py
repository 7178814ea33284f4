"""Information criteria, which compare mixtures with different numbers of components."""

import math

import numpy as np

from .._data.arrays import weighted_sum
from .._data.points import SMALL, Points, ceil_div
from .._gaussians.model import Gaussians
from .scales import Scales


def excess_density(model: Gaussians, scales: Scales) -> float:
    """The log-likelihood per row that narrow components gain only because columns are recorded in steps.

    A density that is summed over the steps comes to more than 1 if a narrow one sits on a step. Poisson's
    summation formula gives that sum. A component along a diagonal of the steps is taken to sit on them.
    """
    stepped = scales.least > scales.floors
    variances = model.kind.diagonals(model.kind.expand(model.covariances, *model.means.shape))
    squared_steps = 12 * scales.least[stepped]
    own, given = (np.exp(-2 * np.pi**2 * v[:, stepped] / squared_steps) for v in (variances, model.pivots()))
    phases = np.cos(2 * np.pi * (model.means - scales.middles)[:, stepped] / np.sqrt(squared_steps))
    return float(np.einsum("k,kd->", model.weights, np.log1p(2 * (given - own + own * np.maximum(phases, 0)))))


def information_criterion(
    name: str, model: Gaussians, log_likelihood: float, total_weight: float, excess: float
) -> float:
    penalty = model.n_parameters() * (2 if name == "aic" else math.log(total_weight))
    return penalty - 2 * (log_likelihood - excess * total_weight)


def mixture_criterion(
    name: str, model: Gaussians, X: np.ndarray, weights: np.ndarray | None, like: Points, excess: float
) -> float:
    """BIC, AIC, or ICL, which is BIC with each row counted under its likeliest component alone."""
    log_likelihood, slab_size = 0.0, ceil_div(SMALL, len(model.weights))
    for start in range(0, len(X), slab_size):
        posterior = model.posterior(
            X[start : start + slab_size], like.workers, like.dtype, name == "icl", True, like.has_gaps
        )
        terms = posterior.log_densities.astype(np.float64)
        if name == "icl":
            terms += posterior.responsibilities[np.arange(len(terms)), posterior.labels]
        log_likelihood += weighted_sum(terms, None if weights is None else weights[start : start + slab_size])[0]
    return information_criterion(
        name, model, log_likelihood, len(X) if weights is None else float(weights.sum()), excess
    )
