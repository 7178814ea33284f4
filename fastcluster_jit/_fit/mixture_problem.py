"""The rows of a mixture's fit, and one iteration of EM on them."""

from __future__ import annotations

import copy
import functools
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
# Sums resolve a variance down to about this share of the squares that were summed.
_RESOLUTION = {FLOAT32: 1e-3, FLOAT64: 1e-6}
_FLOAT32_CONDITION = 1e5  # The most that a column's variance may exceed its variance given the others.


class Update(NamedTuple):
    model: Gaussians
    log_likelihood: float  # Per unit of weight, of the model that was updated.
    all_lived: bool  # False if a component had no rows and was given some.


class MixtureProblem:
    """It moves from float32 to float64 if the rows turn out to need it."""

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        kind: CovarianceType,
        most_components: int,
        reg_covar: float | None,
        workers: Workers,
    ) -> None:
        require_enough_rows(X, weights, most_components, "n_components")
        n_numbers = most_components * X.shape[1] ** (2 if kind.dense else 1)
        require_memory(200.0 * n_numbers, f"{most_components:,} components with {X.shape[1]:,} columns")
        self.kind, self._reg_covar = kind, reg_covar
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

    def on(self, sample: Points) -> MixtureProblem:
        """The same problem, with the same scales, on other rows."""
        problem = copy.copy(self)
        problem.points, problem.scales, problem._working_copy = sample, self.scales, None
        return problem

    def _widen(self) -> None:
        self.points, self._working_copy = self.points.but(dtype=FLOAT64), None

    def lend_points(self) -> Points:
        """For a start that may make a working copy of its own."""
        self._working_copy = None
        return self.points

    def update(self, model: Gaussians, labels: np.ndarray = NO_INDEX) -> Update:
        """One iteration from `model`, with hard `labels` in place of its responsibilities if they are given."""
        if self.points.dtype == FLOAT32 and not model.fits_float32():
            self._widen()
        statistics = self._gather(model, labels)
        alive = statistics.shares > _DEAD_SHARE
        for dead in np.flatnonzero(~alive):
            self._revive(statistics, int(dead))
        variances = self.kind.diagonals(statistics.covariances)
        variances[:] = np.maximum(variances, 0) + self.floors
        updated = statistics.as_model(self.kind, self.points.workers)
        if self.points.dtype == FLOAT32 and not self._float32_was_enough(updated, statistics):
            self._widen()
            return self.update(model, labels)
        return Update(self.repaired(updated), statistics.log_likelihood, bool(alive.all()))

    def from_partition(self, labels: np.ndarray, centers: np.ndarray) -> Gaussians:
        """The model of a label for each position. `centers` need only be near the clusters."""
        identity = np.zeros(self.kind.shape(*centers.shape))
        self.kind.diagonals(identity)[:] = 1
        outline = Gaussians(self.kind, np.full(len(centers), 1 / len(centers)), centers, identity, identity)
        return self.update(outline, labels).model

    @property
    def floors(self) -> np.ndarray | float:
        return self.scales.floors if self._reg_covar is None else self._reg_covar

    def _gather(self, model: Gaussians, labels: np.ndarray) -> Statistics:
        """Sums about the old means lose the variance of a component that moves far, so then go again."""
        mixture, anchors, dtype = model.for_kernel(self.points.dtype), model.means, self.points.dtype
        points = self._working_copy = self._working_copy or self.points.copied()
        for _ in range(4):
            statistics = moments.gather(points, model, mixture, anchors, labels)
            variances = self.kind.diagonals(statistics.covariances) + self.floors
            shifts = statistics.means.astype(dtype) - anchors.astype(dtype)
            if not (_RESOLUTION[dtype] * np.square(shifts, dtype=np.float64) > variances).any():
                break
            anchors = statistics.means
        return statistics

    def _float32_was_enough(self, model: Gaussians, statistics: Statistics) -> bool:
        if np.isnan(model.factors).any() or not statistics.log_likelihood * self.points.size > OVERFLOWED:
            return False
        if self.kind.dense:
            precisions = np.einsum("...ij,...ij->...i", model.factors, model.factors)
            if (precisions * self.kind.diagonals(model.covariances)).max() > _FLOAT32_CONDITION:
                return False
        return model.fits_float32()

    def _revive(self, statistics: Statistics, dead: int) -> None:
        """Give a component that has no rows half of the one that spreads the most weight the farthest."""
        variances = np.maximum(self.kind.diagonals(statistics.covariances), 0) / self.scales.typical**2
        spreads = np.where(statistics.shares > _DEAD_SHARE, statistics.shares, 0)[:, None] * (variances + _DEAD_SHARE)
        donor, column = np.unravel_index(np.argmax(spreads), spreads.shape)
        statistics.split(int(donor), int(column), dead)

    def repaired(self, model: Gaussians) -> Gaussians:
        """Raise the variances of singular covariances, by as little as makes them positive definite."""
        kind, share = self.kind, 1e-14
        while (singular := np.isnan(kind.diagonals(model.factors))).any():
            if share > 1:
                raise ValueError("X has values so far apart that float64 cannot hold their variance. Rescale it.")
            variances, floors = kind.diagonals(model.covariances), self.scales.floors
            floors = floors if kind.scale_free else floors.mean()
            variances += (singular[..., :1] if kind.dense else singular) * (floors + share * variances)
            model, share = model._replace(factors=kind.factorise(model.covariances, self.points.workers)), 100 * share
        return model
