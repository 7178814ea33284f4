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
from .seeding import draw_evenly
from .silhouettes import silhouettes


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
    """A scorer that judges every fit on the same rows, so that its time does not grow with their number."""
    size = max(4096, 64 * most_clusters)
    everything = points.size <= size and not len(points.weights)
    positions = np.arange(points.size) if everything else draw_evenly(points, size, rng)
    sample = as_sample(points, positions, None)

    def score(lloyd: Lloyd) -> float:
        names, labels = np.unique(lloyd.labels[positions], return_inverse=True)
        return float(silhouettes(sample, metric, labels.astype(np.int32)).mean()) if len(names) > 1 else -1.0

    return score


def information_criterion(name: str, model: Gaussians, log_likelihood: float, total_weight: float) -> float:
    return model.n_parameters() * (2 if name == "aic" else math.log(total_weight)) - 2 * log_likelihood


def mixture_criterion(name: str, model: Gaussians, X: np.ndarray, weights: np.ndarray | None, like: Points) -> float:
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
    return information_criterion(name, model, log_likelihood, len(X) if weights is None else float(weights.sum()))
