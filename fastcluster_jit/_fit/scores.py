"""Criteria that compare fits with different numbers of clusters."""

import math
from collections.abc import Callable

import numpy as np

from .._models.gaussians import Gaussians
from .._models.metrics import Metric
from .._sources.arrays import weighted_sum
from .._sources.points import SMALL, Points, ceil_div
from .coresets import as_sample
from .lloyd import Lloyd
from .scales import Scales
from .silhouettes import silhouettes

_ROWS_OF_A_SMALL_CLUSTER = 32


def calinski_harabasz(lloyd: Lloyd) -> float:
    """Scatter between clusters over scatter within, each per degree of freedom. Weights count as rows."""
    weights, means, scatters = lloyd.sums.moments()
    offsets = means - np.average(means, axis=0, weights=weights)
    between, within = np.einsum("k,kd,kd", weights, offsets, offsets), scatters.sum()
    if within <= 0:
        return math.inf if between else 0.0
    n_rows = max(weights.sum(), lloyd.points.size)
    return float(between * (n_rows - len(weights)) / (within * max(len(weights) - 1, 1)))


def sampled_silhouette(
    points: Points, metric: Metric, most_clusters: int, rng: np.random.Generator
) -> Callable[[Lloyd], float]:
    """A scorer that judges every fit on much the same sample, in which even the smallest cluster has rows.

    Unequal whole-number weights count as repeated rows. Under any others, a row is not its own neighbour.
    """
    size, weights = max(4096, 64 * most_clusters), points.weighted(np.ones(points.size))
    repeats = weights.min() < weights.max() and (weights % 1 == 0).all()
    shares, keys = weights * (size / points.total_weight), rng.random(points.size)

    def score(lloyd: Lloyd) -> float:
        least = _ROWS_OF_A_SMALL_CLUSTER / np.maximum(lloyd.sums.counts, 1) if points.size > size else 1
        chances = np.minimum(np.maximum(shares, np.broadcast_to(least, len(lloyd.centers))[lloyd.labels]), 1)
        positions = np.flatnonzero(keys < chances)
        names, labels = np.unique(lloyd.labels[positions], return_inverse=True)
        if len(names) == 1:
            return -1.0
        stands_for = weights[positions] / chances[positions]
        unit = stands_for.max()
        copies = (weights[positions] - 1) / unit if repeats else 0.0
        sample = as_sample(points, positions, stands_for / unit)
        return float(np.average(silhouettes(sample, metric, labels.astype(np.int32), copies), weights=stands_for))

    return score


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
            X[start : start + slab_size], like.workers, like.dtype, name == "icl", logarithms=True
        )
        terms = posterior.log_densities.astype(np.float64)
        if name == "icl":
            terms += posterior.responsibilities[np.arange(len(terms)), posterior.labels]
        log_likelihood += weighted_sum(terms, None if weights is None else weights[start : start + slab_size])[0]
    return information_criterion(
        name, model, log_likelihood, len(X) if weights is None else float(weights.sum()), excess
    )
