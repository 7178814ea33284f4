"""One iteration of EM, for rows in memory or in passes."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import FLOAT32, FLOAT64
from .._data.memory import require_memory
from .._gaussians import moments
from .._gaussians.covariances import CovarianceType
from .._gaussians.model import OVERFLOWED, Gaussians
from .._gaussians.moments import Statistics

_DEAD_SHARE = 1e-15
# Sums resolve a variance down to about this share of the squares that were summed.
_RESOLUTION = {FLOAT32: 1e-3, FLOAT64: 1e-6}
_SHARE_OF_OWN = 1e-3  # A floor adds no more than this share to a variance, unless the component has few rows.
_FEW_ROWS = 4
_DEEPEST = 1e-8  # With each further row a floor may fall tenfold, down to this share of itself.
_FLOAT32_CONDITION = 1e5  # The most that a column's variance may exceed its variance given the others.


class Update(NamedTuple):
    model: Gaussians
    objective: float
    all_lived: bool  # False if a component had no rows and was given some.


def require_room(kind: CovarianceType, n_components: int, n_columns: int) -> None:
    n_numbers = n_components * n_columns ** (2 if kind.dense else 1)
    require_memory(200.0 * n_numbers, f"{n_components:,} components with {n_columns:,} columns")


def require_variance(scale: float) -> None:
    """Refuse rows that had to be multiplied by so small a `scale`."""
    if scale < 2.0**-170:
        raise ValueError("X has values beyond 1e140, whose variance float64 cannot hold. Rescale it.")


class MixtureSteps(ABC):
    """The M step, for rows anywhere. It moves from float32 to float64 if they turn out to need it."""

    scales: Any  # `Scales`, found when first needed.
    total_weight: float  # In the user's units.

    def __init__(self, points: Any, kind: CovarianceType, reg_covar: float | None, weight_ratio: float) -> None:
        """Roots of weights are taken in the rows' dtype. So the greatest weight is 1, and the least `weight_ratio`."""
        self.points, self.kind, self._reg_covar = points, kind, reg_covar
        if weight_ratio < 1e-20:
            self._widen()

    @abstractmethod
    def _totals(self, model: Gaussians, anchors: np.ndarray, partition: Any) -> moments.Totals: ...

    def _widen(self) -> None:
        self.points = self.points.but(dtype=FLOAT64)

    def update(self, model: Gaussians, partition: Any = None) -> Update:
        """One iteration from `model`, with a hard `partition` in place of its responsibilities if one is given.

        The objective is the mean log-likelihood of `model`.
        """
        dead: list[int] = []

        def likeliest(statistics: Statistics) -> Gaussians:
            dead[:] = [at for at, share in enumerate(statistics.shares.tolist()) if not share > _DEAD_SHARE]
            for component in dead:
                self._revive(statistics, component)
            self.add_floors(statistics)
            return self.resolvable_model(statistics)

        updated, statistics = self.apply(likeliest, model, partition)
        return Update(updated, statistics.log_likelihood, not dead)

    def apply(
        self, rule: Callable[[Statistics], Gaussians], model: Gaussians, partition: Any = None
    ) -> tuple[Gaussians, Statistics]:
        """The model that `rule` makes of a pass, and that pass's statistics."""
        statistics = self.statistics(model, partition)
        updated = rule(statistics)
        if self.points.dtype == FLOAT32 and not self.float32_was_enough(updated, statistics):
            self._widen()
            return self.apply(rule, model, partition)
        return self.repaired(updated), statistics

    def from_partition(self, partition: Any, centers: np.ndarray) -> Gaussians:
        """The model of a partition of the rows. `centers` need only be near the clusters."""
        model = self.update(self.outline(centers), partition).model
        return (
            self.update(model, partition).model if self.points.has_gaps else model
        )  # Gaps take the last model's values.

    def outline(self, centers: np.ndarray) -> Gaussians:
        kind, weights = self.kind, np.full(len(centers), 1 / len(centers))
        covariances = np.zeros(kind.shape(*centers.shape))
        kind.diagonals(covariances)[:] = 1
        if not self.points.has_gaps:
            return Gaussians(kind, weights, centers, covariances, covariances)
        variances = self.scales.typical**2 / len(centers)
        kind.diagonals(covariances)[:] = variances if kind.scale_free else variances.mean()
        return Gaussians(kind, weights, centers, covariances, kind.factorise(covariances, self.points.workers))

    @property
    def floors(self) -> np.ndarray | float:
        return self.scales.floors if self._reg_covar is None else self._reg_covar

    @functools.cached_property
    def least(self) -> np.ndarray:
        """The least variance that a component can have in each column."""
        return self.scales.least if self.kind.scale_free else np.median(self.scales.least, keepdims=True)

    @functools.cached_property
    def _least_floors(self) -> np.ndarray | float:
        return self.scales.floors * _DEEPEST + self.least if self._reg_covar is None else self._reg_covar

    def statistics(self, model: Gaussians, partition: Any = None) -> Statistics:
        """Sums about the old means lose the variance of a component that moves far, so then go again."""
        if self.points.dtype == FLOAT32 and not model.fits_float32():
            self._widen()
        dtype, means, slack = self.points.dtype, model.means, self._least_floors
        if model.log_weights is not None:
            # A prior keeps a posterior wide, however few its rows.
            slack = slack + self.kind.diagonals(self.kind.expand(model.covariances, *means.shape))
        for _ in range(4):
            anchors = means.astype(dtype, order="C")
            statistics = self._totals(model, anchors, partition).statistics(anchors)
            means, variances = statistics.means, self.kind.diagonals(statistics.covariances) + slack
            squared_shifts = np.square(means.astype(dtype, copy=False) - anchors, dtype=np.float64)
            if not np.count_nonzero(_RESOLUTION[dtype] * squared_shifts > variances):
                break
        return statistics

    def add_floors(self, statistics: Statistics) -> None:
        """The automatic floor keeps a few rows from forming a spike, and gives way to a tight cluster of many."""
        variances, floors = self.kind.diagonals(statistics.covariances), self.floors
        np.maximum(variances, 0, out=variances)
        if self._reg_covar is None and np.count_nonzero(variances * _SHARE_OF_OWN < floors):
            n_rows = statistics.shares[:, None] * max(self.total_weight, self.points.size)
            depths = np.maximum(0.1 ** np.clip(n_rows - _FEW_ROWS, 0, 20), _DEEPEST)
            floors = np.clip(variances * _SHARE_OF_OWN, floors * depths, floors)
        variances += floors

    def resolvable_model(self, statistics: Statistics) -> Gaussians:
        """The model, once no column has less variance, given those before it, than its steps can show."""
        kind, workers = self.kind, self.points.workers
        model = statistics.as_model(kind, workers)
        if self._reg_covar is None:
            lacking = self.least - model.pivots()
            if not lacking.max() <= 0:
                # A singular covariance has NaN for its factor.
                kind.diagonals(statistics.covariances)[:] += np.fmin(np.maximum(lacking, 0), self.least)
                return statistics.as_model(kind, workers)
        return model

    def float32_was_enough(self, model: Gaussians, statistics: Statistics) -> bool:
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
        while np.count_nonzero(singular := np.isnan(kind.diagonals(model.factors))):
            if share > 1:
                raise ValueError("X has values so far apart that float64 cannot hold their variance. Rescale it.")
            variances, floors = kind.diagonals(model.covariances), self.scales.floors
            floors = floors if kind.scale_free else floors.mean()
            variances += (singular[..., :1] if kind.dense else singular) * (floors + share * variances)
            model, share = model._replace(factors=kind.factorise(model.covariances, self.points.workers)), 100 * share
        return model
