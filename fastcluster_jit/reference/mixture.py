"""EM for Gaussian mixtures by its definition."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class MixtureResult(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    lower_bound: float  # The mean log-likelihood at the start of the last iteration.


def _matrix(covariances: np.ndarray, covariance_type: str, component: int, n_columns: int) -> np.ndarray:
    if covariance_type == "tied":
        return covariances
    return covariances[component] if covariance_type == "full" else covariances[component] * np.eye(n_columns)


def _patterns(rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each set of observed columns, its rows and itself."""
    observed = ~np.isnan(rows)
    return [((observed == seen).all(axis=1), seen) for seen in np.unique(observed, axis=0)]


def _moments(
    rows: np.ndarray, shares: np.ndarray, mean: np.ndarray, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One component's expected mean and scatter, where the gaps follow its distribution given the other columns."""
    filled, doubt = rows.copy(), np.zeros(matrix.shape)
    for members, seen in _patterns(rows):
        slopes = np.linalg.solve(matrix[np.ix_(seen, seen)], matrix[np.ix_(seen, ~seen)])
        filled[np.ix_(members, ~seen)] = mean[~seen] + (rows[members] - mean)[:, seen] @ slopes
        doubt[np.ix_(~seen, ~seen)] += shares[members].sum() * (
            matrix[np.ix_(~seen, ~seen)] - matrix[np.ix_(~seen, seen)] @ slopes
        )
    center = shares @ filled / shares.sum()
    return center, (filled - center).T * shares @ (filled - center) + doubt


def responsibilities(
    X: ArrayLike, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike, *, covariance_type: str = "full"
) -> tuple[np.ndarray, np.ndarray]:
    """Log responsibilities and log densities. NaN marks a gap."""
    rows, weights, means, covariances = (np.asarray(array, float) for array in (X, weights, means, covariances))
    joint = np.empty((len(rows), len(means)))
    for (component, mean), (members, seen) in itertools.product(enumerate(means), _patterns(rows)):
        matrix = _matrix(covariances, covariance_type, component, len(mean))[np.ix_(seen, seen)]
        offsets = (rows[members] - mean)[:, seen]
        squared = (offsets * np.linalg.solve(matrix, offsets.T).T).sum(axis=1)
        joint[members, component] = (
            np.log(weights[component]) - (squared + np.linalg.slogdet(2 * np.pi * matrix)[1]) / 2
        )
    log_densities = np.logaddexp.reduce(joint, axis=1)
    return joint - log_densities[:, None], log_densities


def gaussian_mixture(
    X: ArrayLike,
    weights: ArrayLike,
    means: ArrayLike,
    covariances: ArrayLike,
    *,
    covariance_type: str = "full",
    sample_weight: ArrayLike | None = None,
    reg_covar: float = 0.0,
    n_iter: int = 100,
) -> MixtureResult:
    """Exactly `n_iter` iterations from the given parameters."""
    rows = np.asarray(X, float)
    row_weights = np.ones(len(rows)) if sample_weight is None else np.asarray(sample_weight, float)
    row_weights = row_weights * ~np.isnan(rows).all(axis=1)
    model = MixtureResult(np.asarray(weights), np.asarray(means), np.asarray(covariances), -np.inf)
    for _ in range(n_iter):
        log_shares, log_densities = responsibilities(rows, *model[:3], covariance_type=covariance_type)
        shares = np.exp(log_shares) * row_weights[:, None]
        totals = shares.sum(axis=0)
        moments = [
            _moments(rows, shares[:, at], mean, _matrix(model.covariances, covariance_type, at, len(mean)))
            for at, mean in enumerate(model.means)
        ]
        centers, scatters = map(np.array, zip(*moments, strict=True))
        full = scatters / totals[:, None, None] + reg_covar * np.eye(rows.shape[1])
        diagonals = np.diagonal(full, axis1=1, axis2=2)
        tied = np.average(full, axis=0, weights=totals)
        shaped = {"full": full, "tied": tied, "diag": diagonals, "spherical": diagonals.mean(axis=1)}[covariance_type]
        model = MixtureResult(
            totals / totals.sum(), centers, shaped, float(np.average(log_densities, weights=row_weights))
        )
    return model
