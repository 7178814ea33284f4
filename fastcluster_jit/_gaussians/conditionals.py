"""A mixture over some columns, given the values of the others."""

import numpy as np

from .._data.arrays import FLOAT64
from .._runtime.threads import Workers
from .model import Gaussians


def conditioned(model: Gaussians, row: np.ndarray, workers: Workers) -> Gaussians:
    """Over the columns where `row` is NaN."""
    kind, free = model.kind, np.isnan(row)
    weights = model.posterior(row[None], workers, FLOAT64, table=True, allows_gaps=True).responsibilities[0]
    means, covariances = model.means[:, free], model.covariances
    if kind.dense:
        precisions = kind.precisions(model.factors, workers)
        covariances = kind.precisions(kind.factorise(precisions[..., free, :][..., free], workers), workers)
        slopes = kind.expand(covariances, *means.shape) @ precisions[..., free, :][..., ~free]
        means = means - np.einsum("kij,kj->ki", slopes, row[~free] - model.means[:, ~free])
    elif kind.scale_free:
        covariances = covariances[:, free]
    return Gaussians(kind, weights / weights.sum(), means, covariances, kind.factorise(covariances, workers))
