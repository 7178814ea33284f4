"""EM for Gaussian mixtures."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.threads import Workers
from .._models import moments
from .._models.covariances import CovarianceType
from .._models.gaussians import OVERFLOWED, Gaussians
from .._models.moments import Statistics
from .._sources.arrays import FLOAT32, FLOAT64
from .._sources.options import require_memory
from .._sources.points import NO_INDEX, Points
from .._sources.vetting import rows_that_count, vet
from .kmeans import require_enough_rows
from .scales import Scales, column_scales

_DEAD_SHARE = 1e-15
# float32 sums resolve a variance down to about this share of the squares that were summed.
_RESOLUTION = {FLOAT32: 1e-3, FLOAT64: 1e-6}
_FLOAT32_CONDITION = 1e5  # The most that a column's variance may exceed its variance given the others.


class Fitted(NamedTuple):
    gaussians: Gaussians
    covariances: np.ndarray
    lower_bounds: list[float]
    dtype: np.dtype  # float32 if the rows are, and if it can hold the model.


class MixtureProblem:
    """The rows of a fit, and the M step. It moves from float32 to float64 if the rows turn out to need it."""

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        kind: CovarianceType,
        n_components: int,
        reg_covar: float | None,
        workers: Workers,
    ) -> None:
        require_enough_rows(X, weights, n_components, "n_components")
        n_numbers = n_components * X.shape[1] ** (2 if kind.dense else 1)
        require_memory(96.0 * n_numbers, f"{n_components:,} components with {X.shape[1]:,} columns")
        self.kind, self.n_components, self._reg_covar = kind, n_components, reg_covar
        # Roots of weights are taken in the rows' dtype, so their scale must not matter.
        given = Points(X, workers, source_weights=None if weights is None else weights / weights.max())
        points, scale, _ = vet(given)
        if scale < 2.0**-170:
            raise ValueError("X has values beyond 1e140, whose variance float64 cannot hold. Rescale it.")
        self.points = rows_that_count(points if scale == 1 else given)[0]
        self._working_copy: Points | None = None
        if weights is not None and self.points.weights.min() < 1e-20:
            self._widen()

    @functools.cached_property
    def scales(self) -> Scales:
        return column_scales(self.points)

    def _widen(self) -> None:
        self.points, self._working_copy = self.points.but(dtype=FLOAT64), None

    def lend_points(self) -> Points:
        """For a start that may make a working copy of its own."""
        self._working_copy = None
        return self.points

    def update(self, model: Gaussians, labels: np.ndarray = NO_INDEX) -> tuple[Gaussians, np.ndarray, float, bool]:
        """One iteration: the next model, its covariances, the log-likelihood of `model`, and whether all lived."""
        if self.points.dtype == FLOAT32 and not model.fits_float32():
            self._widen()
        statistics = self._gather(model, labels)
        alive = statistics.shares > _DEAD_SHARE
        if not alive.all():
            self._revive(statistics, alive)
        covariances = statistics.covariances
        variances = self.kind.diagonals(covariances)
        variances[:] = np.maximum(variances, 0) + self._floors
        covariances = self.kind.constrain(covariances, statistics.shares)
        factors = self.kind.factorise(covariances, self.points.workers)
        updated = Gaussians(self.kind, statistics.shares, statistics.means, factors)
        if self.points.dtype == FLOAT32 and not self._float32_was_enough(updated, covariances, statistics):
            self._widen()
            return self.update(model, labels)
        if np.isnan(factors).any():
            updated = updated._replace(factors=self._repair(covariances, factors))
        return updated, covariances, statistics.log_likelihood, bool(alive.all())

    @property
    def _floors(self) -> np.ndarray | float:
        return self.scales.floors if self._reg_covar is None else self._reg_covar

    def _gather(self, model: Gaussians, labels: np.ndarray) -> Statistics:
        """Sums about the old means lose the variance of a component that moves far, so then go again."""
        mixture, anchors, dtype = model.for_kernel(self.points.dtype), model.means, self.points.dtype
        points = self._working_copy = self._working_copy or self.points.copied()
        for _ in range(4):
            statistics = moments.gather(points, model, mixture, anchors, labels)
            variances = self.kind.diagonals(statistics.covariances) + self._floors
            shifts = statistics.means.astype(dtype) - anchors.astype(dtype)
            if not (_RESOLUTION[dtype] * np.square(shifts, dtype=np.float64) > variances).any():
                break
            anchors = statistics.means
        return statistics

    def _float32_was_enough(self, model: Gaussians, covariances: np.ndarray, statistics: Statistics) -> bool:
        if np.isnan(model.factors).any() or not statistics.log_likelihood * self.points.size > OVERFLOWED:
            return False
        if self.kind.dense:
            precisions = np.einsum("...ij,...ij->...i", model.factors, model.factors)
            if (precisions * self.kind.diagonals(covariances)).max() > _FLOAT32_CONDITION:
                return False
        return model.fits_float32()

    def _revive(self, statistics: Statistics, alive: np.ndarray) -> None:
        """Give each component that has no rows half of the one that spreads the most weight the farthest."""
        _, shares, means, covariances = statistics
        for dead in np.flatnonzero(~alive):
            variances = np.maximum(self.kind.diagonals(covariances), 0)
            spreads = (shares + _DEAD_SHARE)[:, None] * (variances / self.scales.typical**2 + _DEAD_SHARE)
            donor, column = np.unravel_index(np.argmax(spreads * (shares > _DEAD_SHARE)[:, None]), spreads.shape)
            direction = (
                covariances[donor, column]
                if self.kind.dense
                else variances[donor] * (np.arange(means.shape[1]) == column)
            )
            # The halves of a normal distribution have their means 0.8 deviations out.
            step = 0.8 * direction / math.sqrt(variances[donor, column] or 1)
            means[dead], means[donor] = means[donor] + step, means[donor] - step
            covariances[dead] = covariances[donor] = covariances[donor] - (
                np.outer(step, step) if self.kind.dense else step**2
            )
            shares[dead] = shares[donor] = (shares[donor] + shares[dead]) / 2

    def _repair(self, covariances: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Raise the variances of singular covariances in place, by as little as makes them positive definite."""
        variances = self.kind.diagonals(covariances)
        floors = self.scales.floors if self.kind.scale_free else self.scales.floors.mean()
        for share in np.logspace(-14, 0, 8):
            singular = np.isnan(self.kind.diagonals(factors))
            variances += (singular[..., :1] if self.kind.dense else singular) * (floors + share * variances)
            factors = self.kind.factorise(covariances, self.points.workers)
            if not np.isnan(factors).any():
                return factors
        raise ValueError("X has values so far apart that float64 cannot hold their variance. Rescale it.")


class EM:
    """As in scikit-learn, an iteration's objective is the mean log-likelihood of the model that it began with."""

    cycling = False

    def __init__(
        self, problem: MixtureProblem, model: Gaussians, covariances: np.ndarray, tol: float, bound: float = -math.inf
    ) -> None:
        self._problem, self.gaussians, self.covariances, self._tol = problem, model, covariances, tol
        self._bound, self._bounds = bound, list[float]()
        self._undisturbed = True
        self.converged = False

    def step(self, last: bool) -> None:
        self.gaussians, self.covariances, bound, all_lived = self._problem.update(self.gaussians)
        self.converged = abs(bound - self._bound) < self._tol and all_lived and self._undisturbed
        self._bound, self._undisturbed = bound, all_lived
        self._bounds.append(bound)

    def objective(self) -> float:
        return self._bound

    def loss(self) -> float:
        return -self._bound

    def model(self) -> Fitted:
        return Fitted(self.gaussians, self.covariances, list(self._bounds), self._problem.points.dtype)
